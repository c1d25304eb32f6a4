import unicodedata
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from backscroll.clock import parse_time
from backscroll.config.erp import _read_date
from backscroll.errors import UsageError

SEOUL = ZoneInfo("Asia/Seoul")
DAYS = [
    *("2026-01-31", "20260131", "2026-1-31", "2026/01/31", "2026.1.31", "2026. 1. 31."),
    *("2026년 1월 31일", "2026년1월31일", "2026년 1월 31일 토요일", "2026. 1. 31.(토)"),
    *(" ２０２６／１／３１\u00a0", unicodedata.normalize("NFD", "2026년 1월 31일")),
]


@pytest.mark.parametrize("written", DAYS)
def test_a_day_is_read_as_people_type_it(written):
    midnight = datetime(2026, 1, 31, tzinfo=SEOUL)
    assert parse_time("after", written, SEOUL) == midnight.timestamp() * 1000
    assert _read_date(written) == midnight.date()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2026/01/31 9:30", "2026-01-31T09:30+09:00"),
        ("2026. 1. 31. 오후 3:05:07", "2026-01-31T15:05:07+09:00"),
        ("2026년 1월 31일 오전 12시 5분", "2026-01-31T00:05+09:00"),
        ("2026년 1월 31일 오후 12시", "2026-01-31T12:00+09:00"),
        ("2026-01-31T09:30Z", "2026-01-31T09:30+00:00"),
    ],
)
def test_a_time_may_follow_the_day(written, meant):
    assert parse_time("after", written, SEOUL) == datetime.fromisoformat(meant).timestamp() * 1000
    with pytest.raises(ValueError, match="write a date"):
        _read_date(written)


@pytest.mark.parametrize("written", ["1/2/2026", "26.1.31", "2026. 2. 30.", "2026년 1월", "3/27"])
def test_an_ambiguous_or_impossible_day_is_refused(written):
    with pytest.raises(UsageError, match="`after` is not a date"):
        parse_time("after", written, SEOUL)
