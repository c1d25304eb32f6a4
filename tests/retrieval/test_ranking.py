import random
import unicodedata
from contextlib import closing

import numpy as np
import pytest

from tests.support.company import Company, at
from tests.support.embeddings import EmbeddingServer, hashed_ngrams

MODES = ("keyword", "vector", "hybrid")
FILLER = "lunch parking printer holiday coffee badge window carpet stapler lobby".split()  # noqa: SIM905


@pytest.fixture
def company(deploy):
    company = Company(deploy)
    with closing(company.chat):
        yield company


@pytest.fixture
def embedder(company):
    with EmbeddingServer() as server:
        company.site.configure(company.toml(tables=server.toml))
        yield server


def apart(company, *texts, start="2026-03-01T10:00"):
    """Each text as a conversation of its own, a day after the last."""
    start_ms, channel = at(start), company.channels["dev"]
    return [
        company.chat.post(channel, text, "minsu", at=start_ms + day * 86_400_000)
        for day, text in enumerate(texts)
    ]


def talk(company, texts):
    """One conversation without a pause."""
    start_ms, channel = at("2026-02-01T10:00"), company.channels["dev"]
    return [
        company.chat.post(channel, text, "jiwon", at=start_ms + number * 1000)
        for number, text in enumerate(texts)
    ]


def padding(rng, words=20):
    return " ".join(rng.choices(FILLER, k=words))


def hits(site, query, **arguments):
    return site.search(query, "dev", **arguments)["hits"]


def test_korean_and_english_forms_find_each_other(company):
    cases = {
        "견적": "견적을 보냈습니다",
        "API": "API를 고쳤어요",
        "배포 서버": "배포서버가 멈췄어요",
        "돈": "돈이 모자라요",
        unicodedata.normalize("NFD", "회식"): "회식은 금요일",
        "deploying": "We deployed it",
    }
    posts = apart(company, *cases.values())
    site = company.sync()
    assert [site.found(query, "dev") for query in cases] == [[post] for post in posts]


def test_an_exact_identifier_ranks_first_in_every_mode(company, embedder):
    long = padding(random.Random(0), 100)
    ticket, version, *_ = apart(
        company,
        f"{long} DS-1234를 {long}"[400:1200],
        f"{long} v2.3.1",
        *("DS-12345", "DS 1234 DS 1234", "DS-1243 status", "v2.3.10", "v2.1.3 status", "v2 3 1"),
    )
    site = company.sync()
    for mode in MODES:
        for query, post in (("DS-1234", ticket), ("v2.3.1", version), ("ds-1234 status", ticket)):
            first = hits(site, query, mode=mode)[0]
            assert (first["items"], first.get("weak")) == ([post], None), (mode, query)


def test_an_absent_identifier_finds_only_all_its_parts_and_weakly(company):
    _, reordered, longer = apart(company, "ORD-2026-0043", "v2.1.3", "merged DS-77-login")
    site = company.sync()
    assert hits(site, "ORD-2026-0042") == []
    for query, post in (("v2.3.1", reordered), ("DS-77", longer)):
        assert [(hit["items"], hit["weak"]) for hit in hits(site, query)] == [([post], True)]


def test_any_query_is_searched_as_text(company, embedder):
    (post,) = apart(company, 'the "needle" is NEAR(here) 🚀')
    site = company.sync()
    for query in ('"needle', "NEAR(", "needle*", "🚀", "x\0needle", "list:needle OR", "-needle ^"):
        assert site.found(query, "dev", mode="keyword") == [post], query
    for query in ("*", '""', "\0", "'; DROP TABLE terms; --", "\u0301", "가" * 2000, "a-" * 1000):
        assert post not in site.found(query, "dev", mode="keyword")
        assert site.search(query, "dev")["synced_at"]


def test_a_typo_finds_its_word_and_says_so(company):
    grafana, refund = apart(company, "Grafana is back", "환불 처리했습니다")
    site = company.sync()
    for query, post in (("grafna", grafana), ("환뷸", refund)):
        result = site.search(query, "dev", mode="keyword")
        (hit,) = result["hits"]
        assert (hit["items"], hit["matched"], hit["weak"]) == ([post], ["spelling"], True)
        assert query in result["warnings"][0]


def test_spelling_never_widens_a_known_word_a_code_or_the_scope(company):
    form, *_ = apart(company, "forms", "farms", "order 48213, build7a, nodeb")
    company.say("finance", "takeover")
    site = company.sync()
    assert site.found("forms", "dev") == [form]
    for query in ("48214", "build7b", "nodea", "takeovr"):
        result = site.search(query, "dev", mode="keyword")
        assert (result["hits"], result["warnings"]) == ([], [])


def test_the_glossary_widens_the_query(company):
    english, korean = apart(company, "We deployed it", "배포를 했어요")
    site = company.sync()
    assert site.found("배포", "dev") == [korean]
    site.configure(company.toml(top='synonyms = [["배포", "deploy"]]'))
    found = hits(site, "배포")
    assert {hit["items"][0]: hit.get("weak") for hit in found} == {english: None, korean: None}


def test_the_newer_ranks_first_only_when_relevance_is_close(company):
    old, new, aside = apart(
        company, "The release day is Thursday", "The release day is now Tuesday", "What a day"
    )
    assert company.sync().found("release day", "dev") == [new, old, aside]


def test_the_newest_of_many_equals_ranks_first(company):
    posts = apart(company, *["backup finished"] * 50)
    assert company.sync().found("backup", "dev")[:3] == posts[:-4:-1]


def test_a_question_brings_its_late_answer_within_the_filters(company):
    question, answer, _ = apart(company, "주차 등록은 어떻게 하나요", "1층에서요", "점심 드세요")
    site = company.sync()
    (hit,) = hits(site, "주차 등록", limit=1)
    assert (hit["items"], hit["matched"]) == ([question, answer], ["context", "keyword"])
    assert site.found("주차 등록", "dev", before="2026-03-02") == [question]


def test_matching_neighbours_are_lifted_and_joined(company):
    rng = random.Random(0)
    texts = [padding(rng, 110) for _ in range(7)]  # each is a chunk
    texts[3] += " invoice rounding invoice rounding"
    texts[4] += " invoice"
    posts = talk(company, texts)
    (lone,) = apart(company, f"{padding(rng, 90)} invoice")
    found = hits(company.sync(), "invoice rounding")
    assert [hit["items"] for hit in found] == [posts[3:5], [lone]]


def test_the_pieces_of_a_post_or_a_section_join_in_order(company):
    text = " ".join(f"Rule {number} is about travel." for number in range(90))
    (post,) = apart(company, text)
    (company.handbook / "rules.txt").write_text(text)
    site = company.sync()
    (message,) = hits(site, "travel", kind="conversation")
    (document,) = hits(site, "travel", kind="document")
    assert (message["items"], message["text"].partition(": ")[2]) == ([post], text)
    assert document["text"].split() == text.split()


@pytest.mark.parametrize("sort", ["relevance", "newest"])
def test_pages_fit_and_show_each_message_once(company, sort):
    rng = random.Random(3)
    texts = [
        f"<{n}> {padding(rng, rng.randrange(3, 30))} topic{rng.choice('?.')}" for n in range(90)
    ]
    text_of = dict(zip(talk(company, texts), texts, strict=True))
    site = company.sync()
    for limit, max_chars in ((1, 50_000), (3, 2500), (100, 4000)):
        shown, cursor = [], None
        while cursor or not shown:
            options = {"limit": limit, "max_chars": max_chars, "cursor": cursor, "sort": sort}
            page = site.search("topic", "dev", **options)
            assert 0 < len(page["hits"]) <= limit
            assert sum(len(hit["text"]) for hit in page["hits"]) <= max_chars
            for hit in page["hits"]:
                lines = [line.partition(": ")[2] for line in hit["text"].split("\n")]
                assert lines == [text for post, text in text_of.items() if post in hit["items"]]
                shown += hit["items"]
            cursor = page["next_cursor"]
        assert sorted(shown) == sorted(text_of)


def test_meaning_beats_a_stray_word_and_only_the_unsupported_are_weak(company, embedder):
    def model(texts):
        same = [["rollback" in text or "되돌리는" in text] for text in texts]
        return np.hstack([hashed_ngrams(texts, 255), 1.5 * np.array(same)])

    embedder.model = model
    answer, stray, *_ = apart(company, "How to do a rollback", "커피 내리는 방법", *FILLER)
    site = company.sync()
    first, *others = hits(site, "잘못 나간 배포를 되돌리는 방법")
    assert (first["items"], first["matched"], first.get("weak")) == ([answer], ["vector"], None)
    assert others[0]["items"] == [stray]
    assert all(hit["weak"] for hit in others)
    assert all(hit["weak"] for hit in hits(site, "퇴직연금 운용사"))

    apart(company, *(f"잘못 나간 택배 {word}" for word in FILLER * 2), start="2026-05-01")
    assert company.sync().found("잘못 나간 배포를 되돌리는 방법", "dev").index(answer) <= 2
