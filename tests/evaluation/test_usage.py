"""Gaps and feedback, from calls over HTTP and a Mattermost test server."""

import json
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from backscroll.clock import DAY_MS, now_ms
from backscroll.evaluation.asked import MOST_CALLS
from backscroll.index.audit import Call
from backscroll.index.opening import storage_of
from backscroll.service.http import make_app
from backscroll.service.registry import Registry
from backscroll.sync.forgetting import forget
from tests.support.company import DEPARTMENTS, TOKENS


class Desk:
    """People asking a department's bot, and the operator looking on."""

    def __init__(self, company, client):
        self.company, self.chat, self.client = company, company.chat, client

    def search(self, query, department="dev", **headers):
        headers = {f"Backscroll-{name.title()}": value for name, value in headers.items()}
        headers["Authorization"] = f"Bearer {TOKENS[department]}"
        answer = self.client.post("/v1/tools/rag_search", json={"query": query}, headers=headers)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def ask(self, text, *queries, channel="dev", user="minsu", department="dev", root=""):
        """Post a question, index it as the listener would, and search as the bot does."""
        question = self.company.say(channel, text, user, root=root)
        self.company.sync()
        origin = {"asker": self.chat.user_id(user), "channel": self.company.channels[channel]}
        for query in queries or [text]:
            self.search(query, department, message=question, **origin)
        return question

    def answer(self, root, text, channel="dev", **thumbs):
        answer = self.company.say(channel, text, "helper", root=root)
        for user, emoji in thumbs.items():
            self.chat.react(answer, emoji, user)
        return answer

    def get(self, page, department="dev"):
        headers = {"Authorization": f"Bearer {TOKENS[department]}"}
        return self.client.get(f"/console/{page}", headers=headers)

    def gaps(self, department="dev"):
        return {gap["query"]: gap["count"] for gap in self.get("gaps", department).json()["gaps"]}

    def configure(self, top="", **options):
        self.company.site.configure(self.company.toml(f'bots = ["helper"]\n{top}', **options))


@pytest.fixture
def desk(company):
    company.chat.now_ms = now_ms() - 5000
    company.chat.add_user("helper", is_bot=True)
    with closing(Registry(company.site.config)) as registry:
        desk = Desk(company, TestClient(make_app(registry)))
        desk.configure()
        desk.card = company.say("dev", "법인카드 한도는 월 50만원입니다", when="2026-03-02T10:00")
        company.sync()
        yield desk


def test_misses_are_logged_as_such_and_grouped(desk):
    for query in ("연차 이월", "이월 연차는?", "연차이월", "연차 이월", "Parking", "법인카드 한도"):
        desk.search(query, asker="minsu")
    desk.search("구내식당 식권 분실 재발급 한도")
    site = desk.company.site

    calls = json.loads(site.cli("audit", "--json").stdout)["calls"]
    assert [call["outcome"] for call in calls[:3]] == ["weak", "ok", "no_hits"]
    printed = site.cli("gaps", "-d", "dev", "--json").stdout
    result = json.loads(printed)
    assert result == desk.get("gaps").json() and "minsu" not in printed
    assert [(gap["query"], gap["count"]) for gap in result["gaps"]] == [
        ("연차 이월", 4),
        ("구내식당 식권 분실 재발급 한도", 1),
        ("Parking", 1),
    ]
    unknown = {one["word"] for one in result["unknown_words"]}
    assert {"이월", "parking", "식권"} <= unknown and "한도" not in unknown
    assert desk.gaps("sales") == {}


def test_a_question_that_finds_only_itself_and_the_bot_is_a_gap(desk):
    for user in ("minsu", "jiwon"):
        question = desk.ask(
            "@helper 어린이집 지원금?", "어린이집 지원금", "어린이집 지원금", user=user
        )
        desk.answer(question, "어린이집 지원금은 찾지 못했습니다")
    desk.company.sync()
    assert desk.search("어린이집 지원금", unlisted="1")["hits"]
    (gap,) = desk.get("gaps").json()["gaps"]
    assert (gap["count"], gap["unknown_words"]) == (2, ["어린이집", "지원금"])

    desk.company.say("dev", "월 10만원이에요", "hana", root=question)
    desk.ask("얼마죠?", "어린이집 지원금", channel="town-square")
    assert desk.gaps() == {"어린이집 지원금": 2}


def test_a_rephrasing_that_worked_suggests_a_glossary_entry(desk):
    desk.ask("얼마까지 써도 돼요?", "법카", "법인카드")
    desk.search("주차", asker="a")
    desk.search("한도", asker="b")
    assert desk.get("gaps").json()["glossary"] == [{"words": ["법카", "법인카드"], "count": 1}]
    assert 'synonyms = [["법카", "법인카드"]]' in desk.company.site.cli("gaps", "-d", "dev").stdout

    desk.configure('synonyms = [["법카", "법인카드"]]')
    result = desk.get("gaps").json()
    assert result["glossary"] == [] and result["unknown_words"] == [{"word": "주차", "count": 1}]


def test_questions_from_closed_places_are_not_shown(desk):
    channels = desk.company.channels
    channels["pay"] = desk.chat.add_channel("acme/pay", private=True)
    desk.configure(departments=DEPARTMENTS.replace('finance"]', 'finance", "mattermost:acme/pay"]'))
    desk.company.say("board", "the merger is on")
    for channel in ("board", "pay"):
        question = desk.ask("any news?", f"{channel}secret", channel=channel, department="finance")
        desk.answer(question, "none", channel, hana="-1")
    desk.company.sync()
    desk.search("whisper", "finance", direct="1")
    desk.search("elsewhere", "finance", channel="an-unindexed-channel")
    desk.search("recalled", "finance", asker="someone", unlisted="1")
    desk.search("merger", "finance", channel=channels["finance"])

    result = desk.get("gaps", "finance").json()
    assert [gap["query"] for gap in result["gaps"]] == ["merger"] and result["searches"] == 1
    assert result["unknown_words"] == [{"word": "merger", "count": 1}]
    assert desk.get("feedback", "finance").json()["answers"] == 0
    assert len(desk.get("feedback.csv", "finance").text.splitlines()) == 1
    inside = desk.company.site.cli("gaps", "-d", "finance", "--channel", channels["board"]).stdout
    assert "boardsecret" in inside and "paysecret" not in inside


def test_forgetting_deleting_redacting_and_expiry_reach_the_questions(desk):
    settings = desk.company.site.settings
    desk.ask("one", "alpha", user="hana")
    desk.search("beta", asker=desk.chat.user_id("hana"))
    forgotten, deleted = desk.ask("two", "gamma"), desk.ask("three", "delta")
    desk.ask("four", "epsilon", channel="town-square")
    desk.search("order ZX-77")
    with closing(storage_of(settings).audit_for_logging(None)) as log:
        old = now_ms() - 9 * DAY_MS
        log.add(Call(old, "dev", None, None, "rag_search", "no_hits", {"query": "zeta"}, []))
    assert len(desk.gaps()) == 7

    forget(settings, "author", "hana", department=None, confirmed=True)
    forget(settings, "item", forgotten, department=None, confirmed=True)
    forget(settings, "source", "mattermost:acme/town-square", department=None, confirmed=True)
    desk.chat.delete(deleted)
    desk.configure("redact = ['ZX-\\d+']", tables="[service]\naudit_days = 7")
    desk.company.sync()
    (left,) = desk.gaps()
    assert left.startswith("order") and "77" not in desk.get("gaps").text
    desk.configure(tables="[service]\naudit_days = 0")
    assert desk.gaps() == {} and "audit_days" in desk.get("gaps").json()["warnings"][0]


def test_thumbs_are_tied_to_calls_and_exported_for_eval(desk):
    site = desk.company.site
    link = desk.search("법인카드", unlisted="1")["hits"][0]["url"]
    liked = desk.ask("@helper 얼마까지 써요?", "법카", "법인카드 한도")
    desk.answer(liked, f"월 50만원입니다 ([출처]({link})).", hana="+1", jiwon="thumbsup")
    disliked = desk.ask("@helper =주차는요?", "=주차 등록", root=liked)
    desk.answer(liked, "찾아보는 중")
    desk.answer(liked, "모르겠습니다", hana="-1_dark_skin_tone")
    desk.chat.react(disliked, "+1", "hana")  # on the question, so it is no verdict
    desk.ask("인사말은?", "fictional company")
    desk.answer("", "환영합니다", jiwon="+1")  # in the channel, and with no link
    desk.answer(desk.ask("고마워요", "감사"), "네")
    desk.company.sync()

    result = desk.get("feedback").json()
    assert [result[name] for name in ("answers", "liked", "disliked", "rate")] == [4, 2, 1, 0.667]
    assert sum(week["answers"] for week in result["weeks"]) == 4
    (one,) = result["disliked_questions"]
    assert (one["question"], one["queries"], one["down"]) == ("=주차는요?", ["=주차 등록"], 1)
    assert "minsu" not in str(result) and desk.chat.user_id("minsu") not in str(result)

    shown = site.cli("feedback", "-d", "dev", "--export", "rated.csv")
    assert "Disliked: " in shown.stdout and "67%" in shown.stdout
    exported = (site.root / "rated.csv").read_bytes()
    assert exported == desk.get("feedback.csv").content
    rows = [line.split(",")[:3] for line in exported.decode().splitlines()[1:]]
    assert rows[0][0] == "법인카드 한도" and rows[0][1].endswith(desk.card)
    assert rows[1] == ["'=주차 등록", "", "disliked"] and rows[2][1].startswith("f-")
    scored = json.loads(site.cli("eval", "rated.csv", "-d", "dev", "--json").stdout)
    assert scored["questions"] == 3 and scored["modes"]["keyword"]["found"] == 1
    assert site.cli("feedback", "-d", "dev", "--export", "rated.csv").returncode == 2


def test_without_a_message_id_the_askers_last_post_is_the_question(desk):
    question = desk.company.say("dev", "주차 되나요?")
    desk.search("주차", asker=desk.chat.user_id("minsu"), channel=desk.company.channels["dev"])
    desk.answer(question, "모릅니다", hana="-1")
    desk.company.sync()
    assert desk.get("feedback").json()["disliked_questions"][0]["question"] == "주차 되나요?"


def test_a_long_log_is_read_in_part_and_bad_periods_are_refused(desk):
    with (
        closing(storage_of(desk.company.site.settings).audit_for_logging(None)) as log,
        log.database.transaction(),
    ):
        for number in range(MOST_CALLS + 1):
            arguments = {"query": f"code{number % 300}"}
            log.add(Call(now_ms(), "dev", None, None, "rag_search", "no_hits", arguments, []))
    result = desk.get("gaps").json()
    assert (len(result["gaps"]), result["searches"]) == (100, MOST_CALLS) and result["warnings"]
    for days in ("0", "soon", "9" * 5000, "²"):
        assert desk.get(f"gaps?days={days}").status_code == 422
    assert desk.client.get("/console/feedback").status_code == 401
