"""The plugin facing a faulty network. `test_gateway.py` runs it inside the real Hermes."""

import json
import sys
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from backscroll.hermes.plugin import client, guards, register, tools
from backscroll.hermes.plugin.orientation import describe_dates
from tests.support.loopback import LoopbackServer, Response


class Service(LoopbackServer):
    answer = Response({"hits": []})
    probes_before_answering = 0

    def respond(self, request):
        if request.path.endswith("/healthz"):
            return Response({"ok": True})
        while len(self.requests) <= self.probes_before_answering:
            if self.closing.wait(0.01):
                return None
        return self.answer


@pytest.fixture
def service():
    with Service() as server:
        yield server


@pytest.fixture
def call(tmp_path, service, monkeypatch):
    """What Hermes says about the current call, which a test may change."""
    call = SimpleNamespace(home=None, session={})

    def enter(name, **state):
        call.home = tmp_path / "profiles" / name
        (call.home / "backscroll").mkdir(parents=True)
        (call.home / ".env").write_text(f"BACKSCROLL_TOKEN=fake-{name}\n")
        state = {"profile": name, "url": service.origin} | state
        (call.home / "backscroll" / "state.json").write_text(json.dumps(state))

    call.enter = enter
    enter("sales", lockdown=True)
    constants = SimpleNamespace(get_hermes_home=lambda: call.home)
    context = SimpleNamespace(get_session_env=call.session.get)
    monkeypatch.setitem(sys.modules, "hermes_constants", constants)
    monkeypatch.setitem(sys.modules, "gateway.session_context", context)
    monkeypatch.setattr(client, "HEALTH_INTERVAL_SECONDS", 0.05)
    return call


def run(tool="rag_search", **arguments):
    return json.loads(tools.run_tool(tool, arguments))


def test_profile_address_and_token_are_resolved_on_every_call(call, service, monkeypatch):
    monkeypatch.setenv("BACKSCROLL_TOKEN", "fake-from-environment")
    assert run() == {"notice": tools.NOTICE, "hits": []}
    call.enter("finance", url=f"{service.origin}/under")
    call.session.update(HERMES_SESSION_USER_ID="민\r\n", HERMES_SESSION_CHAT_ID="C1")
    run()
    first, second = service.requests[0], service.requests[-1]
    assert first.headers["Authorization"] == "Bearer fake-sales"
    assert "Backscroll-Channel" not in first.headers
    assert second.path == "/under/v1/tools/rag_search"
    assert second.headers["Authorization"] == "Bearer fake-finance"
    assert second.headers["Backscroll-Asker"] == "%EB%AF%BC%0D%0A"
    assert second.headers["Backscroll-Channel"] == "C1"


def test_a_clone_never_uses_the_token_that_it_inherited(call, service):
    call.enter("intern", profile="finance")
    assert "hermes install" in run()["error"]["message"]
    assert not service.requests


def test_the_token_goes_to_no_proxy_and_follows_no_redirect(call, service, monkeypatch):
    with Service() as elsewhere:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.origin)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        service.answer = Response("", 302, {"Location": elsewhere.origin})
        assert "HTTP 302" in run()["error"]["message"]
        assert not elsewhere.requests


@pytest.mark.parametrize("fault", ["502", "401", "200", "cut"])
def test_a_useless_answer_says_that_search_is_unavailable(call, service, fault, monkeypatch):
    monkeypatch.setattr(client, "HEALTH_INTERVAL_SECONDS", 60)
    service.inject([fault])
    message = run()["error"]["message"]
    assert message.startswith("Search is unavailable")
    assert "fake-sales" not in message


def test_a_hanging_service_is_given_up_after_one_probe_even_by_erp(call, service, monkeypatch):
    monkeypatch.setattr(client, "HEALTH_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(Service, "respond", lambda self, request: self.closing.wait() and None)
    assert run("erp_stock")["error"]["message"].startswith("erp_stock is unavailable")
    assert len(service.requests) <= 2


def test_while_the_service_is_well_erp_may_take_longer_than_search(call, service, monkeypatch):
    monkeypatch.setattr(tools, "SEARCH_TIMEOUT_SECONDS", 0.2)
    service.probes_before_answering = 12
    assert "in time" in run()["error"]["message"]
    service.requests.clear()
    assert "error" not in run("erp_stock")


def test_past_conversations_close_once_one_holds_restricted_text(call, service):
    call.session["HERMES_SESSION_CHAT_ID"] = "payroll"
    run()
    assert guards.screen_tool("session_search") is None
    service.answer = Response({"hits": [{"restricted": True}]})
    run()
    call.session["HERMES_SESSION_CHAT_ID"] = "finance"
    assert guards.screen_tool("session_search")["action"] == "block"
    assert guards.screen_tool("memory") is None


@pytest.mark.parametrize("body", [{}, {"tools": None}, {"tools": [{"name": "other"}]}])
def test_a_strange_listing_does_not_stop_the_plugin_and_its_guards(call, service, body):
    service.answer, hooks = Response(body), []
    register(SimpleNamespace(register_hook=lambda name, hook: hooks.append(hook)))
    assert guards.screen_reply in hooks


def test_current_outside_a_thread_is_explained(call, service):
    assert run("rag_read", ref="current")["error"]["code"] == "no_thread"
    assert not service.requests


@pytest.mark.parametrize(
    ("day", "week", "month"),
    [
        ("2027-01-03", "2026-12-21 before=2026-12-28", "2026-12-01 before=2027-01-01"),
        ("2027-03-01", "2027-02-22 before=2027-03-01", "2027-02-01 before=2027-03-01"),
    ],
)
def test_last_week_and_last_month_come_worked_out(day, week, month):
    text = describe_dates(datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Asia/Seoul")))
    assert text.endswith(
        f"{day} 00:00 (Asia/Seoul). Last week is after={week}; last month is after={month}."
    )


def test_a_reply_keeps_its_links_and_the_paths_that_name_no_file_here(call, tmp_path):
    file = tmp_path / "note.txt"
    file.write_text("text")
    assert guards.screen_reply(f"https://example.com{file} /srv/absent/app.yaml 1/2") is None
    assert "/" not in guards.screen_reply(f"({file}.old)")
    call.enter("dev", lockdown=True, keep=["terminal"])
    assert guards.screen_reply(f"MEDIA:{file}") is None
