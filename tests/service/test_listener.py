import random
import threading
from contextlib import closing

import pytest

from backscroll import retrying
from backscroll.connectors.protocol import Gap, MembersChanged, SourceChanged
from backscroll.sync import following
from tests.support.contents import contents, differences, problems
from tests.support.events import EVENT_FAULTS
from tests.support.listening import ask, listening, soon, world_toml
from tests.support.mattermost import MattermostWorld
from tests.support.slack import SlackWorld


@pytest.fixture(params=[MattermostWorld, SlackWorld], ids=["mattermost", "slack"])
def world(request, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(following, "SCRUB_SECONDS", 0.1)
    with closing(request.param(tmp_path)) as world:
        yield world


@pytest.fixture
def site(deploy, world):
    return deploy(world_toml(world), world.env)


def follows(site, world):
    soon(lambda: site.messages("dev") == world.truth())


def test_posts_edits_and_deletions_reach_search_and_the_disk(world, site):
    world.add("before the start")
    with listening(site) as registry:
        assert site.messages("dev") == world.truth()
        root = world.add("alpaca")
        reply = world.reply(root, "animal badgerword")
        follows(site, world)
        assert reply in ask(registry, "rag_search", query="animal")["hits"][0]["items"]
        world.edit(reply, "animal coyoteword")
        follows(site, world)
        soon(lambda: not site.holding("badgerword"), "a scrub")
        world.delete(reply)
        follows(site, world)
        assert ask(registry, "rag_search", query="animal")["hits"] == []
        soon(lambda: not site.holding("coyoteword"), "a scrub")
        assert site.sync().ok
    jobs = {"listener", "events", "items", "cursors"}
    soon(lambda: not jobs & {thread.name for thread in threading.enumerate()}, "threads to end")


def test_blocked_websockets_are_polled_until_they_open(world, deploy):
    site = deploy(world_toml(world, "poll_seconds = 0.2"), world.env)
    world.events.block()
    with listening(site, live=0) as registry:
        for text in ("alpaca", "badger"):
            world.add(text)
            follows(site, world)
        assert not registry.listener.current()
        world.events.block(False)
        soon(registry.listener.current)


def test_a_silent_socket_is_replaced_and_caught_up(world, deploy):
    site = deploy(world_toml(world, timeout_seconds=1), world.env)
    with listening(site):
        world.events.silence()
        world.add("alpaca")
        follows(site, world)


def test_a_reload_applies_a_new_rule_to_the_very_next_post(world, site):
    with listening(site):
        site.configure('redact = ["alpaca[0-9]+"]\n' + world_toml(world))
        post = world.add("the code is alpaca77")
        assert "alpaca77" not in soon(lambda: site.messages("dev").get(post))


def test_subscribers_hear_of_sources_members_and_gaps(world, site):
    heard = set()
    with listening(site) as registry:
        registry.listener.subscribe(lambda connection, event: 1 / 0)
        registry.listener.subscribe(lambda connection, event: heard.add(type(event)))
        world.set_readable(False)
        world.set_readable(True)
        soon(lambda: heard >= {SourceChanged, MembersChanged})
        world.events.kill(resumable=False)
        soon(lambda: heard == {SourceChanged, MembersChanged, Gap})


def test_leaving_withdraws_a_channel_and_joining_brings_it_back(world, site):
    post = world.add("alpaca")
    with listening(site):
        world.set_readable(False)
        soon(lambda: not site.found("alpaca", "dev"))
        world.set_readable(True)
        soon(lambda: post in site.found("alpaca", "dev"))


def test_generated_histories_end_equal_to_a_fresh_sync(world, site, deploy, history_seed):
    rng, events = random.Random(history_seed), world.events
    roots = [world.add(f"old note {number}") for number in range(5)]
    with listening(site) as registry:
        for step in range(40):
            alive = sorted(world.truth())
            roots = [root for root in roots if root in alive]
            events.inject([rng.choice([*EVENT_FAULTS, None, None])])
            deed = rng.choice(["add", "add", "reply", "reply", "edit", "delete"])
            if deed == "add" or not roots:
                roots.append(world.add(f"note {step}"))
            elif deed == "reply":
                world.reply(rng.choice(roots), f"reply {step}")
            elif deed == "edit":
                world.edit(rng.choice(alive), f"edit {step}")
            else:
                world.delete(rng.choice(alive))
            if rng.random() < 0.08:
                events.kill(resumable=rng.random() < 0.5)
            if rng.random() < 0.2:  # so that reads fall between the changes, as well as after
                soon(registry.listener.current)
        events.inject([])
        events.flush()
        soon(lambda: events.connected)
        # A dropped event shows in Mattermost's next number. On Slack it waits for the next gap.
        world.add("the last word")
        if isinstance(world, SlackWorld):
            events.kill()
        fresh = deploy(world_toml(world), world.env)
        assert fresh.sync().ok
        expected = contents(fresh)
        try:
            soon(lambda: registry.listener.current() and contents(site) == expected)
        finally:
            assert not differences(contents(site), expected)
    assert not problems(site)
