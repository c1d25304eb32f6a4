import pytest

from backscroll.connectors import web


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("7", 7),
        ("0.5", 0.5),
        ("-3", 0),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("", None),
        ("nan", None),
        ("soon", None),
    ],
)
def test_retry_after_in_each_form(monkeypatch, written, seconds):
    monkeypatch.setattr(web.time, "time", lambda: 100)
    assert web.retry_after_seconds({"retry-after": written}) == seconds
