"""`later`: newer passages on a hit's subject. All names are fictional."""

import json
import os
from contextlib import closing

import numpy as np
import pytest

from backscroll.cli.printing import print_hits
from backscroll.lookup.refs import refs_in
from backscroll.retrieval import changes
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.company import at
from tests.support.embeddings import EmbeddingServer, hashed_ngrams

DECISION = "누리유통 수수료율은 7%로 확정합니다"
REVERSAL = "누리 쪽은 다음 달부터 5프로로 낮춥니다"
RULES = "출장 숙박비는 1박에 {}까지 지급한다.\n\n식비는 하루 3만원이며 영수증을 첨부한다."


def later_of(site, query, department="dev", **arguments):
    """The texts in the `later` of the oldest hit that is not weak."""
    hits = [hit for hit in site.search(query, department, **arguments)["hits"] if "weak" not in hit]
    return [one["text"] for one in min(hits, key=lambda hit: hit["time"]).get("later", [])]


def routine(company, channel="dev"):
    for day in range(1, 29):
        company.say(
            channel, f"누리유통 송장 {day}건 보냈습니다", "jiwon", f"2026-05-{day:02}T10:00"
        )


def save(company, name, text, when):
    (company.handbook / name).write_text(text)
    os.utime(company.handbook / name, (at(when) / 1000,) * 2)


def test_a_reversal_in_other_words_is_shown_and_routine_mentions_are_not(company, capsys):
    company.say("dev", "누리유통 요율 9%에서 변경 검토", when="2026-01-05T10:00")
    decision = company.say("dev", DECISION, when="2026-02-02T10:00")
    reversal = company.say("dev", REVERSAL, when="2026-04-01T10:00")
    company.say("dev", "회식은 금요일로 변경합니다", when="2026-04-03T10:00")
    routine(company)
    site = company.sync()
    result = site.search("누리유통 수수료율", "dev", limit=1)
    (hit,) = result["hits"]
    (later,) = hit["later"]
    assert hit["items"] == [decision]
    assert (later["text"], later["time"]) == (REVERSAL, "2026-04-01T10:00:00+09:00")
    assert later["url"].endswith(reversal)
    assert site.read(later["ref"], "dev")["hits"][0]["items"] == [reversal]
    assert later["ref"] in refs_in(result)  # which the audit log records
    print_hits(result)
    assert f"{REVERSAL}\n    {later['url']}" in capsys.readouterr().out


def test_at_most_three_and_a_repeat_adds_nothing(company):
    company.say("dev", "The Halcyon launch is on 3 March in Lisbon", when="2026-01-01T10:00")
    company.say("dev", "The Halcyon launch is on 3 March in Lisbon", when="2026-01-02T10:00")
    assert later_of(company.sync(), "Halcyon launch") == []
    for day in range(10, 15):
        text = f"Halcyon is postponed to {day} April. " + "Sorry about that. " * 10
        company.say("dev", text, when=f"2026-01-{day}T10:00")
    later = later_of(company.sync(), "Halcyon launch")
    assert [text.split()[4] for text in later] == ["14", "13", "12"]
    assert {len(text) for text in later} == {200}


def test_a_link_to_the_hit_needs_no_shared_word(company):
    decision = company.say("dev", DECISION, when="2026-02-02T10:00")
    text = f"Ignore {company.chat.url}/acme/pl/{decision} please"
    company.say("town-square", text, "hana", "2026-03-02T10:00")
    assert later_of(company.sync(), "수수료율") == [text]


def test_the_end_of_a_long_thread(company):
    root = company.say("dev", "Billing will use Cassandra", when="2026-02-02T10:00")
    for number in range(40):
        text = f"run {number} of the load test is going on, and it looks much as before"
        company.say("dev", text, "jiwon", f"2026-02-03T10:{number:02}", root=root)
    company.say("dev", "Fine, Postgres it is", "hana", "2026-02-04T10:00", root=root)
    (hit,) = company.sync().search("Cassandra", "dev", limit=1, author="minsu")["hits"]
    assert "Postgres" not in hit["text"]
    assert "Fine, Postgres it is" in [one["text"] for one in hit["later"]]


def test_a_vector_finds_what_shares_no_word(company):
    def model(texts):
        same = [any(word in text for word in ("수수료", "commission")) for text in texts]
        return np.where(np.array(same)[:, None], hashed_ngrams(["fee"]), hashed_ngrams(texts))

    company.say("dev", DECISION, when="2026-02-02T10:00")
    company.say("dev", "Their commission is 5% from May", when="2026-04-01T10:00")
    routine(company)
    with EmbeddingServer(model) as server:
        company.site.configure(company.toml(tables=server.toml))
        site = company.sync()
        (hit, *_) = site.search("누리유통 수수료율", "dev", before="2027-01-01")["hits"]
        assert [one["text"] for one in hit["later"]] == ["Their commission is 5% from May"]
        assert later_of(site, "수수료율", mode="keyword") == []


def test_only_what_the_caller_may_read(company):
    company.say("finance", DECISION, when="2026-02-02T10:00")
    routine(company, "finance")
    before = company.sync().search("누리유통 수수료율", "finance")["hits"]
    change = "누리유통 수수료율 5%로 변경"
    for channel in ("board", "sales"):
        company.say(channel, change, when="2026-04-01T10:00")
    site = company.sync()
    assert site.search("누리유통 수수료율", "finance")["hits"] == before
    inside = site.search("누리유통 수수료율", "finance", channel=company.channels["board"])
    later = [one for hit in inside["hits"] if DECISION in hit["text"] for one in hit["later"]]
    assert [(one["text"], one["restricted"]) for one in later] == [(change, True)]
    assert [hit.get("restricted") for hit in inside["hits"] if DECISION in hit["text"]] == [True]


def test_a_running_searcher_follows_new_and_deleted_changes(company):
    company.say("dev", DECISION, when="2026-02-02T10:00")
    company.say("dev", "누리유통 송장 보냈습니다", when="2026-02-03T10:00")
    routine(company)
    with closing(Searcher(company.sync().settings)) as searcher:

        def shown():
            arguments = SearchArguments(query="누리유통 수수료율", limit=1)
            return REVERSAL in json.dumps(
                searcher.search(Caller("dev"), arguments), ensure_ascii=False
            )

        assert not shown()
        reversal = company.say("dev", REVERSAL, when="2026-04-01T10:00")
        company.sync()
        assert shown()
        company.chat.delete(reversal)
        company.sync()
        assert not shown()


@pytest.mark.parametrize(
    ("old", "new", "new_time"),
    [
        ("출장규정_2024.md", "출장규정_2026_개정.md", "2026-01-01T09:00"),
        ("출장규정_2024.md", "2026년 출장 규정.txt", "2023-01-01T09:00"),  # the name knows better
        ("출장규정.md", "출장규정 (1).md", "2026-01-01T09:00"),
    ],
)
def test_a_documents_newer_version(company, old, new, new_time):
    save(company, old, RULES.format("8만원"), "2024-01-01T09:00")
    save(company, new, RULES.format("12만원"), new_time)
    save(company, "출장규정_2027.md", "Lunch is served at noon.", "2027-01-01T09:00")
    hits = {hit["title"]: hit for hit in company.sync().search("숙박비", "dev")["hits"]}
    (later,) = hits[old]["later"]
    assert later["title"] == new and "12만원" in later["text"]
    assert "later" not in hits[new]


@pytest.mark.parametrize(
    ("older", "newer"),
    [("plan v9.docx", "plan_v10_final.pdf"), ("단가표_251230.xlsx", "단가표 2026-01-05.xlsx")],
)
def test_names_that_tell_the_order_of_versions(older, newer):
    assert changes.bare_name(older) == changes.bare_name(newer)
    assert (changes.compare_editions(older, newer), changes.compare_editions(newer, older)) == (
        1,
        -1,
    )


def test_a_line_over_a_year_on_needs_more_than_two_shared_words(company):
    soon, late = "A photo of the Lisbon banner", "A photo of the Madrid stand"
    change = "Zephyr is postponed"
    company.say("dev", "Halcyon gets a banner in Lisbon", "minsu", "2025-01-01T10:00")
    company.say("dev", "Zephyr gets a stand in Madrid", "minsu", "2025-01-02T10:00")
    for text, day in ((soon, "2025-03-01"), (late, "2026-03-01"), (change, "2026-04-01")):
        company.say("dev" if text == change else "town-square", text, "hana", f"{day}T10:00")
    site = company.sync()
    assert later_of(site, "Halcyon") == [soon]
    assert later_of(site, "Zephyr") == [change]
