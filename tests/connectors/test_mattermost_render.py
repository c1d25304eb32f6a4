import pytest

from backscroll.connectors.mattermost.render import post_author, post_text
from backscroll.records import Author


@pytest.mark.parametrize("kind", ["", None, "me", "slack_attachment", "custom_poll"])
def test_kinds_that_people_and_integrations_write_are_kept(kind):
    assert post_text({"type": kind, "message": "hello", "props": None}) == "hello"


@pytest.mark.parametrize("kind", ["system_join_channel", "system_header_change", "burn_on_read"])
def test_other_kinds_are_skipped(kind):
    assert post_text({"type": kind, "message": "hello"}) is None


def test_every_part_of_an_attachment_is_read():
    attachment = {
        "pretext": "Nightly",
        "author_name": "CI",
        "title": "Build 7",
        "title_link": "https://ci.example.com/7",
        "text": "Two tests failed",
        "fields": [{"title": "Minutes", "value": 12}, {"title": None, "value": "arm64"}],
        "fallback": "Two tests failed",
        "footer": "runner 3",
    }
    post = {"message": "", "props": {"attachments": [attachment, {"fallback": "only this"}]}}
    assert post_text(post).splitlines() == [
        "Nightly",
        "CI",
        "Build 7 (https://ci.example.com/7)",
        "Two tests failed",
        "Minutes: 12",
        "arm64",
        "runner 3",
        "only this",
    ]


@pytest.mark.parametrize("attachments", ["text", 3, {"a": 1}, [None, "x"], [{"fields": "x"}]])
def test_misshapen_attachments_cost_nothing(attachments):
    assert post_text({"message": "hello", "props": {"attachments": attachments}}) == "hello"


def test_a_preview_of_another_channel_is_left_out():
    preview = {"type": "permalink", "data": {"post": {"message": "from a private channel"}}}
    assert post_text({"message": "see", "metadata": {"embeds": [preview]}}) == "see"


@pytest.mark.parametrize(
    ("first", "last", "name"),
    [("민아", "김", "김민아"), ("김", "민아", "김민아"), ("Ada", "Park", "Ada Park"), ("", "", "")],
)
def test_full_names(first, last, name):
    user = {"username": "u", "first_name": first, "last_name": last}
    assert post_author({}, user) == Author("", "u", name)


def test_only_a_webhook_may_choose_its_name():
    user = {"id": "1", "username": "mina", "first_name": "Mina"}
    props = {"override_username": "Jenkins"}
    assert post_author({"props": props}, user).label == "Mina"
    hooked = post_author({"props": props | {"from_webhook": "true"}}, user)
    assert hooked == Author("1", "mina", "Jenkins")
