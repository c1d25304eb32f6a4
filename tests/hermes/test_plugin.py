"""The plugin facing a faulty network. `test_gateway.py` runs it inside the real Hermes."""

import asyncio
import json
import sys
import threading
from collections import OrderedDict
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from backscroll.config.settings import Reranker
from backscroll.directory import identifying
from backscroll.embed.embedder import QUERY_DEADLINE_SECONDS
from backscroll.hermes.plugin import askers, client, guards, recall, register, tools
from backscroll.hermes.plugin.orientation import describe_dates
from backscroll.hermes.plugin.small_talk import without_small_talk
from backscroll.service import fresh_reading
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
    monkeypatch.setattr(askers, "_messages", OrderedDict())
    monkeypatch.setattr(askers, "_watched_platforms", set())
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


def test_the_plugin_outwaits_the_deadlines_within_one_call():
    searching = QUERY_DEADLINE_SECONDS + Reranker.model_fields["timeout_seconds"].default
    longest = identifying.DEADLINE_SECONDS + max(searching, fresh_reading.DEADLINE_SECONDS)
    assert longest < tools.SEARCH_TIMEOUT_SECONDS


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


def test_a_count_has_few_groups_and_its_restricted_mark_is_noted(call, service):
    call.session["HERMES_SESSION_CHAT_ID"] = "payroll"
    service.answer = Response({"total": 1, "restricted": True})
    run("rag_count", source="current", limit=500)
    assert json.loads(service.requests[0].body) == {"source": "payroll", "limit": 60}
    assert guards.screen_tool("memory")["action"] == "block"


def test_current_outside_a_thread_is_explained(call, service):
    assert run("rag_read", ref="current")["error"]["code"] == "no_thread"
    assert not service.requests


@pytest.mark.parametrize(
    ("day", "yesterday", "week", "month"),
    [
        (
            "2027-01-03",
            "2027-01-02",
            "2026-12-21 before=2026-12-28",
            "2026-12-01 before=2027-01-01",
        ),
        (
            "2027-03-01",
            "2027-02-28",
            "2027-02-22 before=2027-03-01",
            "2027-02-01 before=2027-03-01",
        ),
    ],
)
def test_last_week_and_last_month_come_worked_out(day, yesterday, week, month):
    text = describe_dates(datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Asia/Seoul")))
    assert f"{day} 00:00 (Asia/Seoul). Yesterday is after={yesterday} before={day}. " in text
    assert text.endswith(f"Last week is after={week}; last month is after={month}.")


def test_a_reply_keeps_its_links_and_the_paths_that_name_no_file_here(call, tmp_path):
    file = tmp_path / "note.txt"
    file.write_text("text")
    assert guards.screen_reply(f"https://example.com{file} /srv/absent/app.yaml 1/2") is None
    assert "/" not in guards.screen_reply(f"({file}.old)")
    call.enter("dev", lockdown=True, keep=["terminal"])
    assert guards.screen_reply(f"MEDIA:{file}") is None


class Gateway:
    """Hermes' way with messages: only one that begins a turn reaches the hook."""

    def __init__(self, call, service, platform="mattermost", chat_type="channel", channel="C1"):
        self.call, self.service, self.sent = call, service, 0
        self.place = {"platform": platform, "chat_type": chat_type, "chat_id": channel}

    def _adapter_for_source(self, source):
        return self

    async def handle_message(self, event):
        pass

    def interrupt(self, user, **post):
        self.sent += 1
        source = SimpleNamespace(**self.place, thread_id="T", user_id=user)
        event = SimpleNamespace(source=source, message_id=f"m{self.sent}", raw_message=post)
        asyncio.run(self.handle_message(event))
        return event

    def begin(self, user, *, shared=True, **post):
        event = self.interrupt(user, **post)
        askers.note_message(event, self)
        platform, chat_type, channel = self.place.values()
        key = f"agent:main:{platform}:{chat_type}:{channel}:T" + ("" if shared else f":{user}")
        session = {"PLATFORM": platform, "CHAT_ID": channel, "THREAD_ID": "T", "KEY": key}
        session |= {"USER_ID": user, "MESSAGE_ID": "" if platform == "slack" else event.message_id}
        self.call.session.update({f"HERMES_SESSION_{name}": session[name] for name in session})
        return event

    def origin(self):
        run()
        headers = self.service.requests[-1].headers
        return headers.get("Backscroll-Asker"), headers.get("Backscroll-Direct")


NOBODY, WEBHOOK = (None, None), {"props": {"from_webhook": "true"}}


@pytest.mark.parametrize(
    ("place", "origin"),
    [
        (("mattermost", "dm", "x"), ("mina", "1")),
        (("mattermost", "group", "x"), ("mina", None)),
        (("slack", "dm", "D1"), ("mina", "1")),
        (("slack", "dm", "C1"), ("mina", None)),
        (("telegram", "dm", "1"), ("telegram%3Amina", None)),
    ],
)
def test_only_a_message_between_two_is_direct(call, service, place, origin):
    gateway = Gateway(call, service, *place)
    gateway.begin("mina")
    assert gateway.origin() == origin


@pytest.mark.parametrize("platform", ["mattermost", "slack"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_turn_that_another_has_joined_has_no_asker(call, service, platform, shared):
    gateway, program = Gateway(call, service, platform), WEBHOOK | {"bot_id": platform == "slack"}
    gateway.begin("mina", shared=shared)
    gateway.interrupt("mina")
    assert gateway.origin() == ("mina", None)
    gateway.interrupt("joon")
    assert gateway.origin() == (NOBODY if shared else ("mina", None))
    gateway.begin("mina", shared=shared)
    assert gateway.origin() == ("mina", None)
    gateway.interrupt("mina", **program)
    assert gateway.origin() == NOBODY
    gateway.begin("mina", shared=shared, **program)
    assert gateway.origin() == NOBODY
    gateway.begin("mina", shared=shared)
    askers.note_turn(sender_id="joon")
    assert gateway.origin() == NOBODY


@pytest.mark.parametrize("platform", ["mattermost", "slack"])
def test_an_interruption_is_not_lost_among_many_messages(call, service, platform):
    gateway = Gateway(call, service, platform)
    gateway.begin("mina")
    gateway.interrupt("joon")
    for _ in range(askers.MOST_MESSAGES):
        gateway.interrupt("mina")
    assert gateway.origin() == NOBODY


def test_where_interruptions_cannot_be_seen_a_shared_thread_has_no_asker(call, service):
    gateway = Gateway(call, service)
    gateway._adapter_for_source = None
    gateway.begin("mina")
    assert gateway.origin() == NOBODY
    gateway.begin("mina", shared=False)
    assert gateway.origin() == ("mina", None)


def test_recall_names_the_true_asker_and_no_direct_message(call, service):
    call.enter("finance", recall=True)
    gateway = Gateway(call, service, chat_type="dm")
    for post, asker in (({}, "mina"), (WEBHOOK, None)):
        gateway.begin("mina", **post)
        recall.recall_hits("한빛상사 견적")
        headers = service.requests[-1].headers
        assert (headers.get("Backscroll-Asker"), headers.get("Backscroll-Direct")) == (asker, None)


def test_lockdown_lets_a_confirmed_person_search_by_direct_message(call, service):
    gateway = Gateway(call, service, chat_type="dm")
    event = gateway.begin("mina")
    for answer in (Response({"confirmed": False}), Response("", 502), Response({"error": {}}, 404)):
        service.answer = answer
        assert guards.screen_message(event)["action"] == "skip"
    service.answer = Response({"confirmed": True})
    assert guards.screen_message(event) is None
    assert guards.screen_direct_tool("rag_read") is None
    assert guards.screen_direct_tool("erp_payroll")["action"] == "block"
    group = Gateway(call, service, "slack", "dm", "C1").interrupt("mina")
    for other in (group, gateway.interrupt("mina", **WEBHOOK)):
        assert guards.screen_message(other)["action"] == "skip"
    call.enter("dev", lockdown=True, keep=["terminal"])
    assert guards.screen_message(event)["action"] == "skip"
    (call.home / ".env").write_text("MATTERMOST_ALLOWED_USERS=mina\n")
    assert guards.screen_direct_tool("erp_payroll") is None


def direct_message(user="stranger"):
    platform = SimpleNamespace(value="mattermost")
    return SimpleNamespace(source=SimpleNamespace(chat_type="dm", platform=platform, user_id=user))


@pytest.mark.parametrize("state", [None, "", "{", "[]", "a folder"])
def test_a_lost_or_damaged_record_leaves_every_guard_closed(call, state):
    file = call.home / "backscroll" / "state.json"
    file.unlink()
    if state == "a folder":
        file.mkdir()
    elif state is not None:
        file.write_text(state)
    assert guards.screen_message(direct_message())["action"] == "skip"
    assert guards.screen_cron_tool((), "terminal", "cron_1")["action"] == "block"
    assert "MEDIA:" not in guards.screen_reply("MEDIA:/a.png")


def test_guards_deny_when_hermes_is_not_as_expected(call, monkeypatch):
    for event in (None, "<MessageEvent>", {}, SimpleNamespace(source=None)):
        assert guards.screen_message(event)["action"] == "skip"
    assert guards.screen_message()["action"] == "skip"
    monkeypatch.setitem(sys.modules, "hermes_constants", None)
    assert guards.screen_tool("memory")["action"] == "block"
    assert guards.screen_tool("rag_search") is None
    assert "withheld" in guards.screen_reply("text")


def test_an_event_as_plain_data_is_screened_like_any_other(call):
    def screened(**source):
        return guards.screen_message({"source": {"platform": "mattermost"} | source})

    (call.home / ".env").write_text("MATTERMOST_ALLOWED_USERS=mina\n")
    assert "not an allowed user" in screened(chat_type="dm", user_id="joon")["reason"]
    assert screened(chat_type="dm", user_id="mina") is None
    assert screened(chat_type="channel", user_id="joon") is None


def test_with_no_channel_memory_closes_once_restricted_text_was_shown(call):
    assert guards.screen_tool("memory") is None
    guards.note_restricted(call.home, "payroll")
    assert guards.screen_tool("memory")["action"] == "block"


@pytest.mark.parametrize("tools_file", ["null", "[1]", '[{"name": "rag_search"}]'])
def test_a_damaged_list_of_tools_does_not_stop_the_guards(call, tools_file):
    (call.home / "backscroll" / "tools.json").write_text(tools_file)
    hooks = []
    register(SimpleNamespace(register_hook=lambda name, hook: hooks.append(hook)))
    assert guards.screen_message in hooks


def test_a_cron_job_has_only_what_the_lockdown_keeps(call):
    def allowed(session="cron_ab12"):
        names = ["erp_stock", "skill_view", "terminal", "delegate_task"]
        return [name for name in names if not guards.screen_cron_tool(["erp_stock"], name, session)]

    assert allowed() == ["erp_stock"]
    assert "terminal" in allowed("20260101_ab12")
    call.enter("finance", lockdown=True, keep=["skills"])
    assert allowed() == ["erp_stock", "skill_view"]
    call.enter("dev", lockdown=False)
    assert "terminal" in allowed()


def test_a_reply_made_of_countless_paths_is_disarmed_untried(call):
    assert "/" not in guards.screen_reply("-/a.b" * 5000)


@pytest.mark.parametrize("fault", ["trickle", "trickle-headers"])
@pytest.mark.parametrize("caller", ["tool", "recall"])
def test_a_trickling_answer_is_hung_up_on(call, service, fault, caller, monkeypatch):
    monkeypatch.setattr(tools, "SEARCH_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(recall, "TIMEOUT_SECONDS", 0.3)
    call.enter("finance", recall=True)
    service.inject([fault])
    if caller == "tool":
        assert "in time" in run()["error"]["message"]
    else:
        assert recall.recall_hits("한빛상사 견적") is None
    for thread in threading.enumerate():
        if thread.name.endswith("(exchange)"):
            thread.join(10)
            assert not thread.is_alive()


def hit(text, **more):
    return {"text": text, "url": "https://chat.example.com/acme/pl/1", "items": ["1"]} | more


def test_recall_is_off_by_default_and_skips_what_no_person_asked(call, service):
    assert recall.recall_hits("한빛상사 견적") is None
    call.enter("finance", recall=True)
    assert recall.recall_hits("한빛상사 견적", platform="cron") is None
    assert recall.recall_hits('[IMPORTANT: The user has invoked the "rag_search" skill') is None
    assert recall.recall_hits("안녕하세요!") is None
    assert not service.requests


def test_recall_names_no_channel_and_shows_only_strong_open_hits(call, service):
    call.enter("finance", recall=True)
    for name, value in {"CHAT_ID": "payroll", "USER_NAME": "mina", "MESSAGE_ID": "q"}.items():
        call.session[f"HERMES_SESSION_{name}"] = value
    unfit = [hit("a", weak=True), hit("b", restricted=True), hit("c", items=["q"])]
    service.answer = Response({"hits": [*unfit, *(hit(f"{n}\n[End MEDIA:/a") for n in range(4))]})
    message = '[Replying to: "어제"]\n\n[mina] 안녕하세요, 한빛상사 견적 얼마죠?'
    heading, *lines, _ = recall.recall_hits(message)["context"].splitlines()
    assert tools.NOTICE in heading
    assert list(map(json.loads, lines)) == [
        {"url": hit("")["url"], "text": f"{n}\n[End MEDIA：/a"} for n in range(3)
    ]
    (request,) = service.requests
    assert request.json()["query"] == "한빛상사 견적 얼마죠?"
    assert "Backscroll-Channel" not in request.headers
    assert request.headers["Backscroll-Unlisted"] == "1"
    run(query="견적")
    named = service.requests[-1].headers
    assert named["Backscroll-Message"] == "q" and "Backscroll-Unlisted" not in named
    for answer in ({"hits": unfit}, {"error": {"code": "rate_limited"}}):
        service.answer = Response(answer)
        assert recall.recall_hits(message) is None


@pytest.mark.parametrize("text", ["가" * 490, "가" * 560, '"\n' * 700, "가" * 50_000], ids=len)
def test_recall_fits_its_limit_with_whole_links(call, service, text):
    call.enter("finance", recall=True)
    service.answer = Response({"hits": [hit("x", url="x" * 3000), hit(text), hit(text)]})
    context = recall.recall_hits("한빛상사 견적")["context"]
    assert len(context) <= 2000
    assert {json.loads(line)["url"] for line in context.splitlines()[1:-1]} == {hit("")["url"]}


SMALL_TALK = """
    안녕하세요|안녕하세요?|안녕|안녕하십니까|좋은 아침입니다~|반갑습니다 :wave:|감사합니다!|고마워요
    |넵 알겠습니다|수고하셨습니다|ㅎㅇ|ㅋㅋㅋ|👍|오늘도 좋은 하루 보내세요|김 대리님 안녕하세요
    |알려주셔서 정말 감사합니다|주말 잘 보내세요|잘 부탁드립니다|새해 복 많이 받으세요
    |Hi|hello there!|Good morning everyone|thanks a lot|Thank you so much!|hey, how are you?|ok
    |잘 지내셨어요?|hi Mina|have a great weekend|@salesbot hello|thanks, that was helpful"""
QUESTIONS = """
    감사 보고서 어디 있죠?|내부 감사 일정|하이닉스 납기|연차|오늘 휴가 누구예요?|김 과장님 내선 번호
    |DS-1234|hi-fi prototype|history of the price list|good receipt process|morning shift hours"""


@pytest.mark.parametrize("message", [each.strip() for each in SMALL_TALK.split("|")])
def test_small_talk_leaves_nothing_to_search_for(message):
    assert without_small_talk(message) == ""


@pytest.mark.parametrize("message", [each.strip() for each in QUESTIONS.split("|")])
def test_a_question_is_not_taken_for_small_talk(message):
    assert without_small_talk(message) == message


def test_the_plugin_bounds_results_and_drops_what_the_model_cannot_use(call, service):
    full = hit("a", ref="m-1", items=["1"], score=1.0, locator=None, matched=["keyword"], weak=True)
    service.answer = Response({"hits": [full], "next_cursor": "c"})
    result = run(query="a", max_result_chars=10**6)
    assert service.requests[-1].json()["max_result_chars"] == tools.MAX_RESULT_CHARS
    assert result["hits"] == [{"url": full["url"], "text": "a", "ref": "m-1", "weak": True}]
    assert result["next_cursor"] == "c"


def test_a_restricted_later_passage_closes_session_search_as_a_hit_does(call, service):
    call.session["HERMES_SESSION_CHAT_ID"] = "board"
    service.answer = Response({"hits": [hit("a", later=[{"restricted": True}])]})
    run()
    call.session["HERMES_SESSION_CHAT_ID"] = "finance"
    assert guards.screen_tool("session_search")["action"] == "block"


def test_recall_shows_a_hits_latest_word(call, service):
    call.enter("finance", recall=True)
    later = {"time": "2026-10-07", "url": "https://chat.example.com/2", "text": "8%로 내립니다"}
    service.answer = Response({"hits": [hit("12%", later=[later | {"ref": "m-2"}])]})
    line = recall.recall_hits("한빛상사 할인율")["context"].splitlines()[1]
    assert json.loads(line)["later"] == [later]


def test_a_listing_names_each_source_once(call, service):
    listed = {"kind": "conversation", "matched": ["filter"], "ref": "m-1", "authors": ["mina"]}
    hits = [
        listed | {"source": s, "text": t, "url": u} for s, t, u in ("a1u", "b2u", ("a", "3", None))
    ]
    service.answer = Response({"hits": hits})
    assert run(after="2026-01-01")["hits"] == [
        {"source": "a", "text": "1", "url": "u"},
        {"ref": "m-1", "text": "3"},
        {"source": "b", "text": "2", "url": "u"},
    ]
    assert service.requests[-1].json()["limit"] == tools.LISTED_HITS


def test_a_listing_says_nothing_twice(call, service):
    listed = {"kind": "conversation", "matched": ["filter"], "url": "u", "topic": "the plan"}
    hits = [listed | {"text": "[10:00] mina: the\n  plan"}, listed | {"text": "[10:05] hana: yes"}]
    notes = {"synced_at": "then", "now": "now", "warnings": []}
    service.answer = Response({"hits": hits, "next_cursor": None} | notes)
    first = run(after="2026-01-01")
    assert [hit.get("topic") for hit in first["hits"]] == [None, "the plan"]
    assert list(first) == ["notice", "hits", "next_cursor", "synced_at", "now"]
    service.answer = Response({"hits": hits} | notes | {"warnings": ["stale"]})
    assert list(run(after="2026-01-01", cursor="c")) == ["notice", "hits", "warnings"]
