"""Titles, mentions, pins and reactions, from the API and from an export."""

from contextlib import closing

import pytest

from backscroll.connectors.exports import open_export
from backscroll.connectors.mattermost.annotations import mentions
from backscroll.connectors.mattermost.connector import MattermostConnector
from backscroll.records import Message
from tests.support import mattermost_site
from tests.support.mattermost_site import load, night
from tests.support.slack_exports import jsonl

server, dev, site = mattermost_site.server, mattermost_site.dev, mattermost_site.site


@pytest.fixture
def yielded(monkeypatch):
    """The latest form of each message that the connector has given to a sync."""
    messages, read = {}, MattermostConnector.read

    def watched(*arguments, **options):
        for record in read(*arguments, **options):
            if isinstance(record, Message):
                messages[record.id] = record
            yield record

    monkeypatch.setattr(MattermostConnector, "read", watched)
    return messages


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@Mina님, @joon.park. 그리고@mina", ("mina", "joon.park")),
        ("(@dev_bot) @a-b", ("dev_bot", "a-b")),
        ("mina@example.com https://example.com/@joon", ()),
        ("@channel @here @all", ()),
        ("`@code` @mina\n```\n@Override\n```\n@joon", ("mina", "joon")),
    ],
)
def test_mentions(text, names):
    assert mentions(text) == names


def test_an_ordinary_sync_sees_reactions_and_pins_change(server, dev, site, yielded):
    (old,) = load(server, dev, 1)
    night(server, site)
    for user, emoji in [("mina", "eyes"), ("joon", "eyes"), ("joon", "+1")]:
        server.react(old, emoji, user)
    night(server, site)
    assert yielded[old].reactions == (("+1", 1), ("eyes", 2)) and not yielded[old].pinned
    server.edit(old, pinned=True)
    night(server, site)
    assert yielded[old].pinned
    server.edit(old, pinned=False)
    server.react(old, "+1", "joon")
    night(server, site)
    assert yielded[old].reactions == (("eyes", 2),) and not yielded[old].pinned
    assert yielded[old].text == "note 0"


def test_a_title_is_the_accounts_but_not_its_webhooks(server, dev, site, yielded):
    server.add_user("mina", "민아", "김", position="부장")
    own = server.post(dev, "@joon 확인 바랍니다")
    hook = server.post(dev, "built", props={"from_webhook": "true", "override_username": "ci"})
    night(server, site)
    assert (yielded[own].author.title, yielded[hook].author.title) == ("부장", "")
    assert yielded[own].mentions == ("joon",)


def test_an_export_gives_the_same(tmp_path):
    post = {"user": "mina", "message": "@joon 확인", "create_at": 1_700_000_000_000}
    post |= {"is_pinned": True, "reactions": [{"user": u, "emoji_name": "eyes"} for u in "ab"]}
    lines = [
        {"type": "version", "version": 1},
        {"type": "user", "user": {"username": "mina", "position": "부장"}},
        {"type": "post", "post": {"team": "acme", "channel": "dev", **post, "replies": [post]}},
    ]
    (path := tmp_path / "x.jsonl").write_text(jsonl(lines), encoding="utf-8")
    with closing(open_export(path)) as export:
        messages = [record for _, record in export.read(frozenset(export.sources()))]
    found = [(m.text, m.author.title, m.mentions, m.pinned, m.reactions) for m in messages]
    assert found == [("@joon 확인", "부장", ("joon",), True, (("eyes", 2),))] * 2
