import json
import re
import threading
from contextlib import closing

import pytest

from backscroll.clock import DAY_MS
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.ranking import RERANKED
from backscroll.retrieval.searcher import CALLS_AT_ONCE, Searcher
from backscroll.scope.access import Caller
from backscroll.setup import doctor
from tests.support.company import Company, at
from tests.support.rerankers import RerankServer, shared_words


def oldest_first(query, texts):
    return [-int([*re.findall(r"<(\d+)>", text), 999][0]) for text in texts]


@pytest.fixture
def company(deploy):
    """More equal posts than are reranked, which a search by itself gives newest first."""
    company = Company(deploy)
    with closing(company.chat), RerankServer("tei", oldest_first) as company.reranker:
        company.site.configure(company.toml(tables=company.reranker.table(timeout_seconds=60)))
        company.posts = [
            company.chat.post(
                company.channels["finance"],
                f"<{day}> refund",
                "minsu",
                at=at("2026-01-01T10:00") + day * DAY_MS,
            )
            for day in range(RERANKED + 15)
        ]
        company.reranked = company.posts[15:] + company.posts[:15][::-1]
        company.sync()
        yield company


def pages(company, between):
    found, cursor = [], None
    while cursor or not found:
        page = company.site.search("refund", "finance", mode="keyword", limit=7, cursor=cursor)
        found += [item for hit in page["hits"] for item in hit["items"]]
        cursor = page["next_cursor"]
        between()
    return found


def test_later_pages_keep_the_first_pages_order_and_ask_nothing(company):
    assert pages(company, lambda: company.reranker.inject(["503"])) == company.reranked
    assert sum("texts" in request.json() for request in company.reranker.requests) == 1


def test_a_failure_gives_a_warning_and_the_usual_order_though_it_recovers(company):
    company.reranker.inject(["503"])
    (warning,) = company.site.search("refund", "finance", mode="keyword")["warnings"]
    assert "not reranked" in warning and "503" in warning
    company.reranker.inject(["503"])
    assert pages(company, lambda: None) == company.posts[::-1]


def test_identifiers_stay_first_and_scores_still_fall(company):
    ticket = company.say("finance", "see DS-1234", when="2026-06-01T10:00")
    hits = company.sync().search("refund DS-1234", "finance")["hits"]
    assert [hit["items"] for hit in hits[:2]] == [[ticket], [company.posts[16]]]
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)


def test_only_what_the_caller_may_read_is_sent_and_only_for_relevance(company):
    company.say("board", "refund takeover")
    company.say("dev", "refund rollback")
    site = company.sync()
    assert site.found("refund", "finance", sort="newest")[0] == company.posts[-1]
    assert site.found(None, "finance", after="2026-01-01")
    assert company.reranker.requests == []
    site.search("refund", "finance")
    sent = company.reranker.requests[-1].body
    assert b"refund" in sent and b"takeover" not in sent and b"rollback" not in sent


def test_a_slow_reranker_holds_no_turn_and_no_snapshot(company):
    arrived, finish, results = threading.Semaphore(0), threading.Event(), []

    def slow(query, texts):
        arrived.release()
        finish.wait(60)
        return oldest_first(query, texts)

    company.reranker.model = slow
    with closing(Searcher(company.site.settings)) as searcher:

        def search():
            results.append(searcher.search(Caller("finance"), SearchArguments(query="refund")))

        threads = [threading.Thread(target=search) for _ in range(CALLS_AT_ONCE + 1)]
        for thread in threads:
            thread.start()
        assert all(arrived.acquire(timeout=30) for _ in threads)
        company.chat.delete(company.reranked[0])
        assert company.sync().holding("<15> refund") == []
        finish.set()
        for thread in threads:
            thread.join()
    firsts = [result["hits"][0]["items"] for result in results]
    assert firsts == [company.reranked[1:2]] * len(threads)


def test_eval_scores_with_and_without_it(company):
    site = company.site
    (site.root / "questions.csv").write_text(f"question,expected\nrefund,{company.reranked[0]}\n")
    modes = json.loads(site.cli("eval", "questions.csv", "-d", "finance", "--json").stdout)["modes"]
    assert {name: marks["first"] for name, marks in modes.items()} == {"keyword": 0, "reranked": 1}


def test_doctor_checks_it_without_sending_stored_text(company):
    def status():
        findings = doctor.examine(company.site.config, None)
        return next(one.status for one in findings if one.subject == "reranker")

    assert status() == "warning"
    company.reranker.model = shared_words
    assert status() == "ok"
    company.reranker.api_key = "k3y"
    assert status() == "failed"
    assert not any(b"refund" in request.body for request in company.reranker.requests)
