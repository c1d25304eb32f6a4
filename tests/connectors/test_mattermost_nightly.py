"""Ordinary syncs, through the real driver and the sync engine."""

import json

import pytest

from tests.support import mattermost_site
from tests.support.loopback import Response
from tests.support.mattermost_site import configuration, load, night, on_page, pages

server, dev, site = mattermost_site.server, mattermost_site.dev, mattermost_site.site


@pytest.fixture
def ids(server, dev, site):
    """Twenty old posts, already synced."""
    ids = load(server, dev, 20)
    night(server, site)
    return ids


def test_a_night_of_changes_needs_no_walk(server, dev, site, ids):
    server.post(dev, "new")
    server.edit(ids[0], "edited")
    server.edit(ids[1], pinned=True)
    server.react(ids[2])
    server.delete(ids[3])
    late = server.reply(ids[4], "a late reply about quasars", "joon")
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert site.search("quasars", "dev")["hits"][0]["items"] == [ids[4], late]
    assert not pages(server)


def test_a_deleted_root_takes_its_replies(server, dev, site, ids):
    server.reply(ids[0], "reply")
    night(server, site)
    server.delete(ids[0])
    night(server, site)
    assert set(site.messages("dev")) == set(ids[1:])


def test_a_moved_thread(server, dev, site, ids):
    server.reply(ids[0], "reply")
    night(server, site)
    server.move_thread(ids[0], server.add_channel("acme/other"))
    night(server, site)
    assert set(site.messages("dev")) == set(ids[1:])


def test_an_edit_is_seen_though_its_time_was_set_back(server, dev, site, ids):
    old_ms = server.posts[ids[0]].create_at
    replies = [server.reply(ids[0], "reply", at=old_ms + n) for n in (1, 2)]
    night(server, site, full=True)
    server.edit(ids[0], "edited")
    server.delete(replies[1])
    assert server.posts[ids[0]].update_at == old_ms + 1
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


@pytest.mark.parametrize("count", [999, 1000, 1001])
def test_the_cap_on_changes(server, dev, site, ids, count):
    for number in range(count):
        server.post(dev, f"burst {number}")
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert bool(pages(server)) == (count >= 1000)


def test_thousands_of_edits_and_deletions_in_a_night(server, dev, site):
    ids = load(server, dev, 1500)
    night(server, site)
    for post in ids[:900]:
        server.edit(post, "edited")
    for post in ids[1100:]:
        server.delete(post)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    night(server, site)
    assert not pages(server)


def test_a_false_empty_answer_only_delays(server, dev, site, ids):
    server.edit(ids[0], "edited")
    server.stale_cache = True
    night(server, site)
    night(server, site)
    assert site.messages("dev")[ids[0]] == "note 0"
    server.stale_cache = False
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


def test_a_full_read_needs_no_since(server, dev, site, ids):
    server.stale_cache = True
    server.edit(ids[0], "edited")
    server.delete(ids[1])
    night(server, site, full=True)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


def test_a_change_during_a_walk_is_caught_next_time(server, dev, site):
    ids = load(server, dev, 500)
    on_page(server, 2, lambda _: (server.edit(ids[-1], "edited"), server.advance(minutes=90)))
    night(server, site)
    night(server, site)
    assert site.messages("dev")[ids[-1]] == "edited"


def test_the_cursor_follows_the_servers_clock(server, dev, site):
    server.advance(days=-400)
    server.post(dev, "first")
    night(server, site)
    server.post(dev, "from a node that runs slow", at=server.now_ms - 9 * 60_000)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert not pages(server)


def test_a_clock_set_back(server, dev, site, ids):
    server.advance(days=-5)
    server.edit(ids[0], "edited")
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


def test_a_change_behind_the_history_limit_causes_one_walk(server, dev, site, ids):
    server.visible_from_ms = server.posts[ids[10]].create_at
    server.react(ids[0])
    night(server, site)
    assert pages(server) and set(site.messages("dev")) == set(ids)
    night(server, site)
    assert not pages(server)


@pytest.mark.parametrize("joined", [True, False])
@pytest.mark.parametrize("by_pattern", [True, False])
def test_a_quiet_night_costs_one_request_a_channel(server, deploy, joined, by_pattern):
    paths = [f"acme/room-{number}" for number in range(12)]
    for path in paths:
        load(server, server.add_channel(path, joined=joined), 2)
    site = deploy(configuration(server, *["acme/*"] if by_pattern else paths), env=server.env)
    night(server, site)
    night(server, site)
    assert len(site.messages("dev")) == 24
    assert len(server.requests) <= 12 + 6


def test_a_renamed_channel_keeps_syncing(server, dev, site, ids):
    server.rename(dev, "platform", "플랫폼팀")
    server.post(server.add_channel("acme/dev"), "in a newcomer with the old name")
    server.post(dev, "after the rename")
    report = night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert any("acme/platform" in warning for warning in report.warnings)


def test_an_archived_channel_stays(server, dev, site, ids):
    server.archive(dev)
    night(server, site, full=True)
    assert site.search("note", "dev")["hits"]


def test_lost_access_withdraws_until_it_returns(server, dev, site, ids):
    server.leave(dev)
    assert "add that account" in site.sync().failures[0][2]
    assert site.search("note", "dev")["hits"] == []
    server.edit(ids[0], "edited meanwhile")
    server.join(dev)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert site.search("note", "dev")["hits"]


def test_a_channel_that_is_listed_but_closed_is_withdrawn(server, dev, site, ids):
    server.archive(dev)
    server.archives_readable = False
    assert "may not read acme/dev" in site.sync().failures[0][2]
    assert site.search("note", "dev")["hits"] == []


@pytest.mark.parametrize("status", [401, 403, 404, 500])
@pytest.mark.parametrize("ending", ["/me", "/teams", "/channels", "/posts"])
def test_a_proxys_refusal_withdraws_nothing(server, site, ids, status, ending):
    refusal = Response("<html>No</html>", status)
    server.before_request = lambda request: request.path.endswith(ending) and refusal
    assert not site.sync().ok
    assert site.search("note", "dev")["hits"]


def test_a_revoked_token_withdraws_nothing(server, site, ids):
    server.tokens.clear()
    assert "MATTERMOST_TOKEN" in site.sync().failures[0][2]
    assert site.search("note", "dev")["hits"]


@pytest.mark.parametrize("full", [False, True])
def test_a_deletion_names_the_post_as_an_export_would(server, dev, site, ids, full, tmp_path):
    post = server.posts[server.post(dev, "sent by mistake", "joon")]
    line = {"team": "acme", "channel": "dev", "user": "joon", "message": post.message}
    lines = [
        {"type": "version", "version": 1},
        {"type": "channel", "channel": {"team": "acme", "name": "dev", "type": "P"}},
        {"type": "post", "post": line | {"create_at": post.create_at}},
    ]
    export = tmp_path / "export.jsonl"
    export.write_text("\n".join(map(json.dumps, lines)))
    site.import_(export)
    assert "sent by mistake" in site.messages("dev").values()
    server.delete(post.id)
    night(server, site, full=full)
    site.import_(export)
    assert site.messages("dev") == server.truth(dev)
