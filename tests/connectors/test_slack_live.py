"""What is peculiar to Slack's Socket Mode and item reads."""

import threading
from contextlib import closing
from dataclasses import replace

import pytest

from backscroll.connectors.protocol import (
    Connected,
    Gap,
    ItemChanged,
    MembersChanged,
    NotWatched,
    SourceChanged,
    UploadChanged,
)
from backscroll.errors import SourceArchived
from tests.support.deployment import wait_for
from tests.support.slack import DAY_US, TOKEN, SlackWorld
from tests.support.watching import item_records, only_source, open_connector, sync_items, watching

DEPARTMENT = '[departments.dev]\nsources = ["slack:dev"]\n'


@pytest.fixture
def world(tmp_path):
    with closing(SlackWorld(tmp_path)) as world:
        yield world


@pytest.fixture
def slack(world):
    return world.server


@pytest.fixture
def site(deploy, world):
    connection = world.server.connection(app_token_env='"APP_TOKEN"', retries=0)
    site = deploy(connection + DEPARTMENT, world.env)
    assert site.sync().ok
    return site


def test_every_envelope_is_acknowledged_and_a_repeat_is_dropped(world, site):
    with watching(site) as heard:
        world.events.inject(["repeat"])
        items = [world.add("one"), world.add("two")]
        assert [heard.next().item_id for _ in items] == items
        wait_for(lambda: not world.events.unacknowledged, "acknowledgements")


def test_a_dismissal_leads_to_a_new_address_and_a_gap(world, slack, site):
    with watching(site) as heard:
        world.events.dismiss()
        assert heard.until(Gap)[1:] == [Connected(), Gap()]
        assert len(slack.called("apps.connections.open")) == 2
        world.events.dismiss("link_disabled")
        assert "turned off" in heard.next().reason


def test_each_kind_of_event(world, slack, site):
    channel, file = world.channel.id, slack.upload("a.txt", "text")
    ts = slack.post("dev", "see this", files=[file])
    with watching(site) as heard:
        for place in ({"channel_type": "im"}, {"channel_type": "mpim"}, {"is_ephemeral": True}):
            world.events.publish({"type": "message", "channel": "C9", "ts": ts} | place)
        slack.react("dev", ts, "eyes", "UJUN")
        slack.pin("dev", ts)
        slack.delete_file(file["id"])
        slack.join("dev", "UJUN")
        slack.leave("dev", "UJUN")
        slack.add_user("UJUN", "jun", "Jun Kim")
        world.events.send({"type": "app_rate_limited"})
        world.events.publish({"type": "message", "channel": channel, "ts": 7})
        slack.rename("dev", "eng")
        slack.make_private("dev")
        slack.archive("dev")
        slack.share("dev", "C0NEW")
        expected = [
            *[ItemChanged(channel, ts)] * 2,
            UploadChanged(file["id"]),
            *[MembersChanged(channel, "UJUN")] * 2,
            MembersChanged(None, "UJUN"),
            *[Gap()] * 2,
            *[SourceChanged(channel)] * 4,
        ]
        assert [heard.next() for _ in expected] == expected


def test_a_new_id_is_followed_by_a_kept_connector(world, slack, site):
    old_id = world.channel.id
    with watching(site) as heard:
        connector = heard.connector
        assert connector.new_id(old_id, "dev", None) is None
        world.channel.id = old_id = "G0OLD"
        slack.share("dev")
        heard.until(SourceChanged(old_id))
        assert connector.new_id(old_id, "dev", None) == "C0OLD"
        assert connector.covers(replace(*connector.resolve("C0OLD"), id=old_id))


def test_a_renamed_person_is_read_again_without_listing_everyone(world, slack, site):
    ts = world.add("hello")
    with watching(site) as heard:
        item_records(site, heard.connector, [ts])
        slack.add_user("UMINA", "mina", "이민아")
        heard.until(MembersChanged)
        assert item_records(site, heard.connector, [ts])[0].author.label == "이민아"
    assert not slack.called("users.list")


def test_an_archived_channel_is_frozen(world, slack, site):
    ts = world.add("hello")
    slack.archive("dev")
    with open_connector(site) as connector, pytest.raises(SourceArchived):
        item_records(site, connector, [ts])


def test_what_a_plan_hides_or_slack_half_denies_is_kept(world, slack, site, monkeypatch):
    old = slack.post("dev", "alpaca", days_ago=100)
    reply = slack.reply("dev", old, "badger")
    root, deleted = world.add("coyote"), world.add("dingo")
    world.reply(root, "egret")
    site.sync()
    slack.hidden_before_us = slack.now_us - 90 * DAY_US
    slack.errors["conversations.replies", root] = "thread_not_found"
    world.delete(deleted)
    report = sync_items(site, monkeypatch, [old, reply, deleted], [root])
    assert len(report.failures) == 2
    assert sorted(site.messages("dev").values()) == ["alpaca", "badger", "coyote", "egret"]


def test_a_scan_removes_a_purged_thread_that_only_events_brought(world, slack, site, monkeypatch):
    root = world.add("alpaca")
    sync_items(site, monkeypatch, {world.reply(root, "badger"): root})
    assert len(site.messages("dev")) == 2
    slack.purge_thread("dev", root)
    assert site.sync().ok and site.messages("dev") == {}


def test_without_an_app_token_it_is_polled(deploy, world, slack):
    site = deploy(slack.connection() + DEPARTMENT, world.env)
    site.sync()
    with open_connector(site) as connector:
        assert not connector.covers(only_source(site))
        with pytest.raises(NotWatched, match="app_token_env"):
            connector.watch(threading.Event())


def test_a_bot_token_in_the_app_tokens_place_is_explained(world, site):
    site.configure(site.config.read_text(), world.env | {"APP_TOKEN": TOKEN})
    with watching(site, connected=False) as heard:
        assert "connections:write in APP_TOKEN" in heard.next().reason


def test_a_shared_app_or_an_old_manifest_is_warned_of(slack, site):
    def warnings():
        with open_connector(site) as connector:
            return " ".join(connector.check_events())

    with watching(site), watching(site):
        assert "other connections" in warnings()
    slack.scopes = slack.scopes - {"pins:read"} | {"chat:write"}
    assert "an app of its own" in warnings() and "lacks pins:read" in warnings()
