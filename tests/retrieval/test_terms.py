import random
import unicodedata

import pytest

from backscroll.index.terms import MAX_TERM_CHARS, analyse, literal_terms
from backscroll.retrieval.language import close_terms
from backscroll.retrieval.query import query_terms


def telling(query, glossary=()):
    return {text for text, term in query_terms(query, glossary).items() if term.significant}


def finds(query, text):
    return not telling(query).isdisjoint(analyse(text).split())


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("견적", "견적을 보냈습니다"),
        ("견적을", "견적 보냄"),
        ("API", "API를 고쳤어요"),
        ("api를", "the API"),
        ("배포 서버", "배포서버가 죽었어요"),
        ("배포서버", "서버 점검"),
        ("돈", "돈이 없어요"),
        ("돈이", "돈을 냈어요"),
        (unicodedata.normalize("NFD", "견적"), "견적을"),
        ("deploying", "We deployed it"),
        ("cafe", "Café"),
        ("ＡＰＩ", "api"),
        ("1200000", "1,200,000원"),
        ("2.3.1", "v2.3.1"),
        ("the who", "The Who played"),
        ("IT budget", "ask IT"),
        ("언제", "언제든지"),
        ("🚀", "shipped 🚀"),
    ],
)
def test_a_query_finds(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("회의", "회사에 갑니다"),
        ("단가", "단체 주문"),
        ("휴가", "휴대폰"),
        ("배포했습니다", "퇴근했습니다"),
        ("결제 모듈", "제모 시술"),
        ("회식은 언제", "배포는 언제"),
        ("what is the budget", "what is the time"),
    ],
)
def test_grammar_or_a_shared_syllable_is_no_match(query, text):
    assert not finds(query, text)


@pytest.mark.parametrize("word", ["DS-1234", "v2.3.1", "9f86d081", "20260715001", "max_retries"])
def test_an_identifier_is_one_exact_term(word):
    assert sum(term.exact for term in query_terms(f"{word}은?", ()).values()) == 1


@pytest.mark.parametrize("word", ["3.5", "2026", "10th", "100mb", "50,000", "follow-up", "B2B"])
def test_an_ordinary_word_or_amount_is_no_identifier(word):
    assert not any(term.exact for term in query_terms(word, ()).values())


def test_the_glossary_adds_whole_entries_at_a_lower_weight():
    glossary = [["배포", "deploy"], ["night owl", "NOWL"], ["돈", "money"]]
    terms = query_terms("배포를", glossary)
    assert 0 < terms["deploy"].weight < query_terms("deploy", ())["deploy"].weight
    assert "배포" in telling("deploying", glossary)
    assert telling("night shift", glossary) == {"night", "shift"}
    assert "money" not in telling("돈가스", glossary)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("grafna", "grafana"), ("kuberentes", "kubernetes"), ("seperate", "separate"),
     ("commmits", "commit"), ("결재", "결제"), ("환뷸은", "환불")],
)  # fmt: skip
def test_a_slip_is_a_close_spelling(typed, meant):
    assert analyse(meant).split()[0] in close_terms(typed)


def test_codes_numbers_and_short_words_have_no_close_spelling():
    assert not any(map(close_terms, ["ds-1234", "marker7", "123456", "cart", "돈"]))
    assert "nodeb" not in close_terms("nodea")


def test_any_text_makes_terms_that_the_index_keeps_whole():
    rng = random.Random(7)
    pieces = [*"가힣ᄀ日カaZéß9-._',\"*()^:+#&/만원\0\n 🚀ㅋ½", "NEAR", "x" * 80]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        terms = analyse(text).split()
        assert set(query_terms(text, ())) == set(literal_terms(text).split()), text
        for term in terms:
            assert len(term) <= MAX_TERM_CHARS
            assert all(c.isalnum() or c in "-._" or not c.isascii() for c in term), text
