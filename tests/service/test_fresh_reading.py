import json
import threading
from contextlib import closing

import pytest

from backscroll.index.opening import open_store
from backscroll.service import fresh_reading
from backscroll.service.registry import Refusal, Registry
from tests.support.listening import ask, listening, soon, world_toml
from tests.support.mattermost import MattermostWorld
from tests.support.slack import SlackWorld

UNCHECKED = "could not be checked for newer messages just now; what is stored is as of"
PAST_SYNC = "The period reaches past the last sync"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(fresh_reading, "DEADLINE_SECONDS", 30)


@pytest.fixture(params=[MattermostWorld, SlackWorld], ids=["mattermost", "slack"])
def world(request, tmp_path):
    with closing(request.param(tmp_path)) as world:
        yield world


@pytest.fixture
def registry(world, deploy):
    site = deploy(world_toml(world), world.env)
    world.root = world.add("the contract")
    world.reply(world.root, "signed")
    assert site.sync().ok
    with closing(Registry(site.config)) as registry:
        yield registry


@pytest.fixture
def service(company):
    company.root = company.say("dev", "the contract")
    company.sync()
    with closing(Registry(company.site.config)) as registry:
        yield registry


def text_of(result):
    return result["hits"][0]["text"]


def refusal(registry, ref, department="dev"):
    with pytest.raises(Refusal) as refused:
        ask(registry, "rag_read", department, ref=ref)
    assert refused.value.code == "not_found"
    return str(refused.value)


def test_an_old_thread_comes_with_its_newest_reply_and_without_a_deleted_one(world, registry):
    reply = world.reply(world.root, "on hold")
    result = ask(registry, "rag_read", ref=world.root)
    assert "on hold" in text_of(result) and result["warnings"] == []
    world.delete(reply)
    assert "on hold" not in text_of(ask(registry, "rag_read", ref=result["hits"][0]["ref"]))


def test_a_new_post_is_read_by_permalink_or_id_with_what_followed(world, registry):
    old_link = ask(registry, "rag_read", ref=world.root)["hits"][0]["url"]
    post = world.add("alpaca")
    world.add("badger")
    link = old_link.replace(world.root.replace(".", ""), post.replace(".", ""))
    result = ask(registry, "rag_read", ref=link)
    assert "alpaca" in text_of(result) and "badger" in text_of(result) and not result["warnings"]
    assert "coyote" in text_of(ask(registry, "rag_read", ref=world.add("coyote")))


def test_an_outage_gives_what_is_stored_and_its_age(world, registry):
    post = world.add("alpaca")
    world.inject(["500"] * 50)
    result = ask(registry, "rag_read", ref=world.root)
    assert "signed" in text_of(result)
    (warning,) = result["warnings"]
    assert f"{UNCHECKED} {result['synced_at']}, " in warning and warning.endswith(" ago.")
    assert UNCHECKED in refusal(registry, post)


def test_a_hanging_server_is_given_up_on(company, service, monkeypatch):
    monkeypatch.setattr(fresh_reading, "DEADLINE_SECONDS", 0.1)
    release = threading.Event()
    company.chat.before_request = lambda request: release.wait(30) and None
    assert UNCHECKED in ask(service, "rag_read", ref=company.root)["warnings"][0]
    release.set()
    for thread in threading.enumerate():
        if thread.name == "catch-up":
            thread.join(30)


def test_a_looping_bot_is_rate_limited_and_no_other_is(company, service):
    for _ in range(3 * fresh_reading.CATCH_UPS_PER_MINUTE):
        company.chat.requests.clear()
        if warnings := ask(service, "rag_read", ref=company.root)["warnings"]:
            break
    assert UNCHECKED in warnings[0] and not company.chat.requests
    assert ask(service, "rag_read", "sales", ref=company.root)["warnings"] == []


def test_nothing_is_fetched_outside_the_callers_scope(company, service):
    absent = refusal(service, f"{company.chat.url}/acme/pl/{'a' * 26}")
    for channel, department in (("finance", "dev"), ("board", "finance")):
        post = company.say(channel, "walrus")
        assert refusal(service, f"{company.chat.url}/acme/pl/{post}", department) == absent
        assert not company.site.holding("walrus")
    inside = company.channels["board"]
    inside = getattr(inside, "id", inside)
    assert "walrus" in text_of(ask(service, "rag_read", "finance", inside, ref=post))


def test_a_channel_that_went_private_shows_no_new_post(company, service):
    company.chat.make_private(company.channels["dev"])
    refusal(service, company.say("dev", "walrus"))


def test_the_command_line_catches_up(company, service):
    post = company.say("dev", "walrus")
    done = company.site.cli("read", post, "-d", "dev", "--json")
    assert "walrus" in text_of(json.loads(done.stdout))


def test_a_period_past_the_last_sync_is_flagged(company, service):
    def flagged(**arguments):
        warnings = ask(service, "rag_search", "finance", **arguments)["warnings"]
        return [warning for warning in warnings if PAST_SYNC in warning]

    (warning,) = flagged(after="2020-01-01")
    assert "acme/finance (last synced 20" in warning and "board" not in warning
    assert flagged(query="contract", after="2020-01-01") and flagged(sort="newest")
    assert not flagged(before="2020-01-01") and not flagged(query="contract")


def test_a_live_source_needs_no_request_and_no_warning(company):
    site, post = company.site, company.say("finance", "walrus")
    company.sync()
    site.configure(company.toml("stale_after_hours = 1"))
    with listening(site, live=5) as registry:
        with open_store(site.settings, "write") as store, store.lock:
            store.index("finance").database.run("UPDATE sources SET synced_ms = 1000")
        soon(lambda: not ask(registry, "rag_search", "finance", after="2020-01-01")["warnings"])
        company.chat.requests.clear()
        result = ask(registry, "rag_read", "finance", ref=post)
        assert result["synced_at"] > "2020" and not result["warnings"]
        assert not company.chat.requests
    assert "Stale" in site.read(post, "finance")["warnings"][0]
