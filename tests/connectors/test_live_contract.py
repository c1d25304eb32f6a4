"""What every connector that watches and reads items must do."""

import logging
import random
import re
import threading
from contextlib import closing

import pytest

from backscroll import retrying
from backscroll.connectors import longevity, sockets
from backscroll.connectors.protocol import (
    Connected,
    Disconnected,
    Gap,
    ItemChanged,
    SourceChanged,
)
from backscroll.errors import AccessLost
from backscroll.records import Checkpoint
from backscroll.setup.source_checks import check_sources
from tests.support.contents import contents, differences
from tests.support.deployment import wait_for
from tests.support.mattermost import MattermostWorld
from tests.support.slack import SlackWorld
from tests.support.watching import (
    item_records,
    only_source,
    open_connector,
    sync_items,
    watching,
)


@pytest.fixture(params=[MattermostWorld, SlackWorld], ids=["mattermost", "slack"])
def world(request, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0)
    with closing(request.param(tmp_path)) as world:
        yield world


@pytest.fixture
def new_site(deploy, world):
    def make(timeout_seconds=20):
        limit = f"timeout_seconds = {timeout_seconds}"
        connection = re.sub(r"timeout_seconds = \S+", limit, world.connection)
        return deploy(f'{connection}[departments.dev]\nsources = ["{world.source}"]\n', world.env)

    return make


@pytest.fixture
def site(new_site):
    site = new_site()
    assert site.sync().ok
    return site


def test_changes_come_as_events_without_text(world, site, caplog):
    caplog.set_level(logging.DEBUG)
    source = only_source(site)
    with watching(site) as heard:
        assert heard.connector.covers(source)
        root = world.add("alpaca")
        reply = world.reply(root, "badger")
        world.edit(reply, "coyote")
        world.delete(reply)
        world.edit(root, "dingo")
        world.delete(root)
        of_root, of_reply = ItemChanged(source.id, root), ItemChanged(source.id, reply, root)
        assert [heard.next() for _ in range(6)] == [of_root, *[of_reply] * 3, of_root, of_root]
    for private in ("alpaca", *world.env.values(), "ticket"):
        assert private not in caplog.text
    wait_for(lambda: not world.events.connected, "the socket to close")


def test_repeated_and_reordered_events_all_arrive(world, site):
    with watching(site) as heard:
        world.events.inject(["repeat", "delay", "delay", None])
        items = [world.add(f"note {number}") for number in range(5)]
        events = heard.until(ItemChanged(only_source(site).id, items[-1]))
    assert {each.item_id for each in events if isinstance(each, ItemChanged)} == set(items)


@pytest.mark.parametrize("resumable", [True, False])
def test_what_is_said_while_disconnected_is_replayed_or_called_a_gap(world, site, resumable):
    source_id = only_source(site).id
    with watching(site) as heard:
        world.events.block()
        world.events.kill(resumable=resumable)
        heard.until(Disconnected)
        missed = world.add("said meanwhile")
        assert "blocked (HTTP 403)" in heard.next().reason
        world.events.block(False)
        heard.until(Connected)
        assert heard.next() in (Gap(), ItemChanged(source_id, missed))
        heard.until(ItemChanged(source_id, world.add("said afterwards")))


def test_a_silent_connection_is_replaced(world, new_site):
    with watching(new_site(timeout_seconds=1)) as heard:
        world.events.silence()
        assert "silent" in heard.next().reason
        heard.until(Connected)


def test_retries_back_off_to_a_limit():
    waits = []

    class Ended(threading.Event):
        def wait(self, seconds):
            waits.append(seconds)
            if len(waits) == 15:
                self.set()

    def flapping(_):
        yield Connected()
        raise KeyError("words of a message")

    events = list(sockets._reconnecting(flapping, Ended()))
    assert waits[0] < 0.2 < 2 < waits[5] and all(45 <= each <= 75 for each in waits[10:])
    assert "KeyError" in events[1].reason and "words" not in events[1].reason


def test_events_that_nobody_takes_become_one_gap():
    done, most = threading.Event(), sockets.MOST_WAITING_EVENTS
    begun = threading.Event()

    def flood(ended):
        yield Connected()
        begun.wait()
        yield from (ItemChanged("C", str(number)) for number in range(2 * most))
        yield Disconnected("the end")
        done.set()
        ended.wait()

    with closing(sockets.follow(flood, threading.Event())) as events:
        assert next(events) == Connected()
        begun.set()
        assert done.wait(30)
        taken = [next(events) for _ in range(most + 2)]
    assert taken[-3:] == [ItemChanged("C", str(most - 1)), Gap(), Disconnected("the end")]


def test_stopping_does_not_wait_for_a_server_that_hangs(world, new_site):
    site = new_site(timeout_seconds=600)
    world.inject([None, "timeout"])
    with watching(site, connected=False):
        wait_for(lambda: not world.server.faults, "the handshake to begin")


def test_leaving_drops_the_cached_channels(world, site):
    source = only_source(site)
    with watching(site) as heard:
        assert heard.connector.covers(source)
        world.set_readable(False)
        assert heard.next() == SourceChanged(source.id)
        assert not heard.connector.covers(source)
        with pytest.raises(AccessLost):
            item_records(site, heard.connector, ["1700000000.000001"])
        world.set_readable(True)
        heard.until(SourceChanged(source.id))
        assert heard.connector.covers(source)


def test_cached_channels_expire_without_events(world, site, monkeypatch):
    source = only_source(site)
    with open_connector(site) as connector:
        assert connector.covers(source)
        world.set_readable(False)
        assert connector.covers(source)
        later = longevity.time.monotonic() + longevity.CHANNELS_SECONDS
        monkeypatch.setattr(longevity.time, "monotonic", lambda: later)
        assert not connector.covers(source)


def test_a_burst_of_posts_shares_requests_and_moves_no_cursor(world, site):
    with open_connector(site) as connector:
        item_records(site, connector, [world.add("so that its author is known")])
        items = [world.add(f"note {number}") for number in range(1100)]
        world.server.requests.clear()
        records = item_records(site, connector, items)
    assert sorted(record.id for record in records) == sorted(items)
    assert len(world.server.requests) == (6 if isinstance(world, SlackWorld) else 2)


def test_a_thread_is_read_whole_from_any_of_its_messages(world, site, monkeypatch):
    root = world.add("alpaca")
    first, second = world.reply(root, "badger"), world.reply(root, "coyote")
    with open_connector(site) as connector:
        records = item_records(site, connector, threads=[second, "no such id"])
    assert not [each for each in records if isinstance(each, Checkpoint) and not each.key]
    assert sync_items(site, monkeypatch, threads=[second]).ok
    assert site.messages("dev").keys() == {root, first, second}
    world.delete(first)
    assert sync_items(site, monkeypatch, threads=[root]).ok
    assert site.messages("dev") == world.truth() and not site.holding("badger")


@pytest.mark.parametrize("fault", ["500", "cut"])
def test_an_outage_during_an_item_read_deletes_nothing(world, site, monkeypatch, fault):
    root = world.add("alpaca")
    items = {root: None, world.reply(root, "badger"): root, world.add("coyote"): None}
    assert site.sync().ok
    before = contents(site)
    for sound in range(20):
        world.inject([None] * sound + [fault] * 500)
        report = sync_items(site, monkeypatch, items, [root])
        assert contents(site) == before
        if report.ok:
            break
    assert report.ok and sound


def test_reading_only_what_events_name_ends_equal_to_a_fresh_sync(
    world, site, new_site, monkeypatch, history_seed
):
    rng, source_id = random.Random(history_seed), only_source(site).id
    with watching(site) as heard:
        for number in range(6):
            world.events.inject(rng.choices([None, "repeat", "delay"], k=rng.randrange(8)))
            for step in range(8):
                live, text = sorted(world.truth()), f"note {number} {step}"
                deed = rng.choice(["add", "reply", "reply", "edit", "delete"]) if live else "add"
                target = [] if deed == "add" else [rng.choice(live)]
                getattr(world, deed)(*target, *([] if deed == "delete" else [text]))
            world.events.flush()
            events = heard.until(ItemChanged(source_id, world.add(f"end {number}")))
            items = {e.item_id: e.thread_id for e in events if isinstance(e, ItemChanged)}
            assert sync_items(site, monkeypatch, items).ok
            assert site.messages("dev") == world.truth()
    fresh = new_site()
    assert fresh.sync().ok
    assert not differences(contents(site), contents(fresh))


def test_doctor_says_when_the_websocket_is_blocked(world, site):
    def finding():
        (found,) = [each for each in check_sources(site.settings) if "events" in each.subject]
        return found

    assert finding().status == "ok"
    world.events.block()
    blocked = finding()
    assert blocked.status == "warning" and re.search("blocked.*polls every 60", blocked.message)


def test_the_pace_allows_a_burst_and_then_its_rate(monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(longevity.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(longevity.time, "sleep", lambda s: clock.append(clock.pop() + s))
    pace = longevity.Pace(per_second=2, burst=10)
    for _ in range(10):
        pace.wait()
    assert clock == [1000]
    for _ in range(100):
        pace.wait()
    assert clock == [1050]
