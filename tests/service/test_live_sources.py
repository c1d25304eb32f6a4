"""The listener with several sources, and as other processes see it."""

import json
import threading
from contextlib import closing

import pytest

from backscroll.connectors.protocol import SourceChanged
from backscroll.index import live_status
from backscroll.index.live_status import ConnectionStatus, LiveStatus
from backscroll.index.sqlite.live_status import LiveStatusFile, read_live_status
from backscroll.scope.access import Caller
from backscroll.service.console.overview import overview
from backscroll.service.registry import Registry
from backscroll.sync import following
from backscroll.sync.backlog import MOST_WAITING_ITEMS, Backlog, SourceWork
from backscroll.sync.report import Report
from tests.support.drive_world import DriveWorld
from tests.support.embeddings import EmbeddingServer
from tests.support.listening import ask, listening, soon, world_toml
from tests.support.mattermost import MattermostWorld
from tests.support.slack import SlackWorld

PATTERN = '[departments.dev]\nsources = ["mattermost:acme/dev*"]\n'


def labels(site):
    return {source["source"] for source in site.status()["departments"]["dev"]["sources"]}


def test_direct_messages_and_other_channels_prompt_nothing(company):
    chat, site = company.chat, company.site
    other, direct = chat.add_channel("acme/other"), chat.add_direct("minsu", "backscroll")
    with listening(site, live=5):
        chat.requests.clear()
        ignored = [chat.post(channel, "walrus", "minsu") for channel in (other, direct)]
        chat.rename(other, "another")
        post = company.say("dev", "alpaca")
        soon(lambda: post in site.messages("dev"))
        asked = " ".join(f"{request.path} {request.body}" for request in chat.requests)
    assert post in asked and not any(one in asked for one in ignored)
    assert not site.holding("walrus")


def test_channels_are_made_renamed_archived_and_made_private(company):
    chat, site, channel = company.chat, company.site, company.channels["dev"]
    site.configure(company.toml(departments=PATTERN))
    old = company.say("dev", "alpaca")
    with listening(site):
        made = chat.add_channel("acme/dev-ops", joined=False)
        chat.join(made)
        kept = chat.post(made, "badger", "minsu")
        soon(lambda: kept in site.found("badger", "dev"))
        chat.archive(made)
        chat.rename(channel, "dev-team")
        soon(lambda: "mattermost:acme/dev-team" in labels(site))
        assert site.found("alpaca", "dev") == [old]
        chat.make_private(channel)
        company.say("dev", "walrus")
        soon(lambda: site.found("walrus", "dev") or not site.found("alpaca", "dev"))
        assert not site.found("walrus", "dev") and site.found("badger", "dev") == [kept]


def test_an_unjoined_channel_is_polled_and_not_called_live(company):
    chat, site = company.chat, company.site
    unjoined = chat.add_channel("acme/dev-ops", joined=False)
    site.configure(company.toml(departments=f"poll_seconds = 0.2\n{PATTERN}"))
    with listening(site) as registry:
        for text in ("alpaca", "badger"):
            chat.post(unjoined, text, "minsu")
            soon(lambda text=text: site.found(text, "dev"))
        assert len(registry.listener.current()) == 1


def test_a_long_first_read_holds_up_neither_events_nor_polls(company, monkeypatch):
    monkeypatch.setattr(following, "FIRST_TURN_SECONDS", 2)
    chat, site = company.chat, company.site
    unjoined = chat.add_channel("acme/dev-ops", joined=False)
    site.configure(company.toml(departments=f"poll_seconds = 0.2\n{PATTERN}"))
    company.sync()
    large = chat.add_channel("acme/dev-large")
    posts = chat.load(large, ((chat.now_ms - n * 60_000, "minsu", f"n{n}") for n in range(1, 4000)))
    hurry, large_id = threading.Event(), chat.channel(large).id

    def slow_down(request):
        if f"{large_id}/posts" in request.path:
            hurry.wait(0.6)

    chat.before_request = slow_down
    with listening(site, live=0):
        soon(lambda: posts[0] in site.messages("dev"), "the first read to begin")
        new = {company.say("dev", "alpaca"), chat.post(unjoined, "badger", "minsu")}
        soon(lambda: new <= site.messages("dev").keys())
        assert posts[-1] not in site.messages("dev")
        hurry.set()
        soon(lambda: site.messages("dev").keys() == new | set(posts))


def test_drive_is_polled(tmp_path, deploy):
    with closing(DriveWorld(tmp_path)) as world:
        site = deploy(world_toml(world, "poll_seconds = 0.2"), world.env)
        with listening(site, live=0):
            file = world.add("alpaca")
            soon(lambda: site.found("alpaca", "dev"))
            world.edit(file, "badger")
            soon(lambda: site.found("badger", "dev"))
            world.delete(file)
            soon(lambda: not site.files("dev"))


def test_a_deleted_slack_upload_leaves_search(tmp_path, deploy):
    with closing(SlackWorld(tmp_path)) as world:
        site, slack = deploy(world_toml(world), world.env), world.server
        with listening(site):
            slack.post("dev", "see this", files=[slack.upload("a.txt", "walrus")])
            soon(lambda: site.found("walrus", "dev"))
            slack.delete_file(next(iter(site.files("dev"))))
            soon(lambda: not site.found("walrus", "dev"))


def test_vectors_wait_until_a_conversation_settles(tmp_path, deploy):
    with closing(MattermostWorld(tmp_path)) as world, EmbeddingServer() as embedder:
        site = deploy(world_toml(world, rest=embedder.table(settle_seconds=0.1)), world.env)
        world.server.advance(days=-2)
        with listening(site):
            world.add("alpaca")
            world.server.advance(days=1)
            world.add("another day")
            world.server.advance(days=1, minutes=30)  # so that it is still going on
            post = world.add("badger")
            soon(lambda: post in site.messages("dev") and embedder.texts)
            world.edit(min(world.truth(), key=world.truth().get), "coyote")
            soon(lambda: "coyote" in "".join(embedder.texts))
            soon(lambda: not site.search("badger", "dev", mode="hybrid")["warnings"])
            embedder.texts[:] = [text for text in embedder.texts if text != "badger"]  # the query
        assert not any("badger" in text for text in embedder.texts)


def test_a_flood_of_events_becomes_one_read_from_the_cursor():
    work = SourceWork(made_up=1)
    work.add(dict.fromkeys(map(str, range(MOST_WAITING_ITEMS + 1))), 5.0)
    assert len(work.items) == MOST_WAITING_ITEMS and work.cursor_at == 5.0


@pytest.mark.parametrize(("item", "polled"), [("a.txt", True), ("", False)])
def test_polls_go_on_while_an_item_fails_but_not_while_the_whole_source_does(item, polled):
    backlog, report = Backlog(60, 0, has_patterns=False), Report()
    report.fail("dev", "drive:x", "refused", item)
    backlog.finish_resolve(["x"], (), 0, ok=True)
    work = backlog.sources["x"]
    for _ in range(12):
        work.finish_cursor(work.take_cursor(), 0, report)
    backlog.finish_resolve(["x"], (), 60, ok=True)
    assert work.cursor_at == (60 if polled else 900)


def test_an_upload_that_keeps_failing_leaves_its_channel_current(tmp_path, deploy):
    with closing(MattermostWorld(tmp_path)) as world:
        site, chat = deploy(world_toml(world), world.env), world.server
        root, upload = world.add("the contract"), chat.upload("a.txt", "walrus")
        chat.files[upload].status = 500
        chat.post(world.channel, "attached", root=root, files=[upload])
        assert [failure.item for failure in site.sync().failures] == ["a.txt"]
        with closing(Registry(site.config)) as registry:
            assert ask(registry, "rag_read", ref=root)["warnings"] == []
        with listening(site):
            chat.files[upload].status = 200
            soon(lambda: site.found("walrus", "dev"))


def test_status_shows_a_live_connection_until_serve_is_killed(company):
    site = company.sync()

    def connection():
        return site.status()["connections"]["mattermost"]

    assert connection()["state"] == "off"
    with site.serve(schedule=True):
        soon(lambda: connection()["live"])
        assert "Connection: mattermost: live since 20" in site.cli("status").stdout
        company.chat.events.block()
        soon(lambda: "blocked" in (connection()["reason"] or ""))
        assert connection()["state"] == "polling" and connection()["since"]
        company.chat.events.block(False)
        soon(lambda: site.status()["departments"]["dev"]["sources"][0]["live"])
        site.server.kill()
        site.server.wait()
        assert not connection()["live"] and '"live": true' not in json.dumps(site.status())


def test_the_console_shows_a_connection_as_live(company):
    def shown(registry):
        with registry.live.current() as state, state.searcher.view(Caller("finance")) as view:
            return overview(view)

    with listening(company.site, live=5) as registry:
        soon(lambda: shown(registry)["sources"][0]["live"])
        connection = shown(registry)["connections"]["mattermost"]
        assert connection["live"] and connection["since"]
        registry.listener.stop()
        assert shown(registry)["connections"]["mattermost"]["state"] == "off"


def test_a_serve_that_hangs_is_not_believed(tmp_path, monkeypatch):
    status = LiveStatus({"chat": ConnectionStatus("live", 1)}, frozenset({"abc"}))
    with closing(LiveStatusFile(tmp_path)) as file:
        file.publish(status)
        assert read_live_status(tmp_path) == status
        monkeypatch.setattr(live_status, "age_ms", lambda time_ms: live_status.BELIEVED_MS)
        assert read_live_status(tmp_path) == LiveStatus()


def test_a_changed_source_is_not_read_until_it_has_been_resolved():
    backlog = Backlog(60, 0, has_patterns=False)

    def resolve(now, unresolved=()):
        backlog.begin_resolve(now)
        backlog.hold_back(unresolved)
        backlog.finish_resolve(["x", "y"], (), now, ok=not unresolved)
        return set(backlog.readable())

    assert resolve(0) == {"x", "y"}
    backlog.note(SourceChanged("x"), 1)
    assert resolve(2, ["x", "y"]) == resolve(3, ["x", "y"]) == {"y"}
    assert resolve(4) == {"x", "y"}
