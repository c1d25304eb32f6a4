"""A channel that was permanently deleted, and what only looks like one."""

import pytest

from tests.support import mattermost_site
from tests.support.loopback import Response
from tests.support.mattermost_site import configuration, load, night
from tests.support.slack_exports import jsonl

server = mattermost_site.server
ENTRIES = pytest.mark.parametrize("entry", ["acme/dev", "acme/*"])


def synced(deploy, server, entry, posts):
    channel = server.add_channel("acme/dev")
    load(server, channel, posts - 1)
    server.post(channel, "zebrafish", files=[server.upload("a.txt", "quasar")])
    site = deploy(configuration(server, entry), env=server.env)
    night(server, site)
    return site


def is_erased(site):
    return not (site.messages("dev") or site.holding("zebrafish") or site.holding("quasar"))


@ENTRIES
def test_a_small_channel_is_erased_at_once(deploy, server, entry):
    site = synced(deploy, server, entry, 9)
    server.delete_channel("acme/dev")
    site.sync(dry_run=True)
    assert len(site.messages("dev")) == 9
    assert "permanently deleted, so it is erased" in str(night(server, site).warnings)
    assert is_erased(site)
    assert ("take it out of" in str(night(server, site).warnings)) == (entry == "acme/dev")
    night(server, site)
    assert any("/v4/channels/" in each.path for each in server.requests) == (entry == "acme/dev")


@ENTRIES
@pytest.mark.parametrize("command", ["sync", "backfill"])
def test_a_larger_one_is_withdrawn_until_its_removal_is_allowed(deploy, server, entry, command):
    site = synced(deploy, server, entry, 10)
    server.delete_channel("acme/dev")
    for _ in range(2):
        (failure,) = site.sync().failures
        assert "permanently deleted" in failure.reason
        assert "backfill mattermost:acme/dev --allow-removal" in failure.reason
        assert len(site.messages("dev")) == 10 and not site.found("zebrafish", "dev")
    arguments = ["mattermost:acme/dev"] if command == "backfill" else []
    assert getattr(site, command)(*arguments, allow_removal=True).ok
    assert is_erased(site) and not site.status()["departments"]["dev"]["failures"]
    night(server, site)


def test_allowing_one_sources_removal_spares_the_others(deploy, server):
    load(server, server.add_channel("acme/ops"), 12)
    site = synced(deploy, server, "acme/*", 10)
    server.delete_channel("acme/dev")
    server.delete_channel("acme/ops")
    site.backfill("mattermost:acme/dev", allow_removal=True)
    assert len(site.messages("dev")) == 12


def test_a_channel_that_comes_back_before_its_removal_loses_nothing(deploy, server):
    site = synced(deploy, server, "acme/dev", 10)
    channels, posts = dict(server.channels), dict(server.posts)
    server.delete_channel("acme/dev")
    assert not site.sync().ok
    server.channels, server.posts = channels, posts
    night(server, site)
    assert site.found("zebrafish", "dev") and len(site.messages("dev")) == 10


def test_deletion_in_mid_read_is_reported_as_such(deploy, server):
    site = synced(deploy, server, "acme/dev", 2)
    server.before_request = lambda request: (
        request.path.endswith("/posts") and server.channels and server.delete_channel("acme/dev")
    )
    assert "permanently deleted" in site.sync().failures[0].reason
    assert not site.found("zebrafish", "dev")
    night(server, site)
    assert is_erased(site)


def test_an_old_export_does_not_bring_it_back(deploy, server, tmp_path):
    site = synced(deploy, server, "acme/dev", 1)
    (post,) = server.channel("acme/dev").timeline
    fields = {"user": "mina", "message": post.message, "create_at": post.create_at}
    line = {"type": "post", "post": {"team": "acme", "channel": "dev", **fields}}
    (export := tmp_path / "old.jsonl").write_text(jsonl([{"type": "version", "version": 1}, line]))
    server.delete_channel("acme/dev")
    night(server, site)
    assert site.import_(export).skipped == {"deleted since the export": 1}
    assert is_erased(site)


@pytest.mark.parametrize(
    "body",
    [
        "<html>404 Not Found</html>",
        {"message": "no Route matched with those values"},
        {"id": "not_found", "message": "The resource could not be found."},
        {"id": "api.context.404.app_error", "message": "No such page.", "status_code": 404},
    ],
)
def test_a_proxys_404_neither_erases_nor_withdraws(deploy, server, body):
    site = synced(deploy, server, "acme/dev", 2)
    server.before_request = lambda request: "/channels" in request.path and Response(body, 404)
    assert not site.sync(allow_removal=True).ok
    assert site.found("zebrafish", "dev")


def test_a_channel_closed_to_us_is_not_erased(deploy, server):
    site = synced(deploy, server, "acme/dev", 2)
    server.channel("acme/dev").type = "P"
    server.leave("acme/dev")
    assert "deleted" not in site.sync(allow_removal=True).failures[0].reason
    assert len(site.messages("dev")) == 2
