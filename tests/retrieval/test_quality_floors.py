"""Search quality on labelled sets, through the real ingest and search."""

import pytest

from backscroll.evaluation.scratch import index_corpus
from benchmarks.cached_model import ENGLISH, CachedModel
from benchmarks.fusion import measure
from benchmarks.labelled import LabelledSet, answers, ask, help_desk, korean_chat, passes
from tests.support.shared import needs_shared_data


def keyword_score(labelled, folder, **options):
    scratch = index_corpus(labelled.entries, folder, **options)
    return labelled.score(answers(scratch, labelled.questions, mode="keyword"))


@needs_shared_data
@pytest.mark.parametrize(("name", "every", "floor"), [("ParaKQC", 7, 0.92), ("QMSum", 1, 0.55)])
def test_a_public_set_stays_above_its_floor(tmp_path, name, every, floor):
    assert keyword_score(LabelledSet.public(name, every), tmp_path) >= floor


@needs_shared_data
def test_autorag_stays_above_its_floor_whole_or_split_between_departments(tmp_path):
    labelled = LabelledSet.public("AutoRAG")
    whole = keyword_score(labelled, tmp_path / "whole")
    assert whole >= 0.935
    assert keyword_score(labelled, tmp_path / "split", parts=2) == pytest.approx(whole, abs=0.01)


def test_the_korean_chat_cases_that_words_can_answer(tmp_path):
    labelled = korean_chat()
    translated = ("Korean question, English text", "English question, Korean text")
    questions = [one for one in labelled.questions if one.id not in translated]
    results = ask(index_corpus(labelled.entries, tmp_path), questions, mode="keyword")
    failed = [q.text for q, hits in zip(questions, results, strict=True) if not passes(q, hits)]
    assert failed == []


def test_hybrid_keeps_what_the_real_small_model_adds():
    balance, scores = measure(help_desk(), CachedModel(ENGLISH))
    assert scores["hybrid"] >= max(0.88, scores["vector"] - 0.015)
    assert not balance.model_adds_nothing


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "every", "floor", "useless"),
    [("BANKING77", 2, 0.62, False), ("ParaKQC", 56, 0.9, True)],
)
def test_hybrid_holds_with_a_model_that_is_strong_or_useless(name, every, floor, useless):
    balance, scores = measure(LabelledSet.public(name, every), CachedModel(ENGLISH))
    assert scores["hybrid"] >= max(floor, scores["keyword"] - 0.015, scores["vector"] - 0.015)
    assert balance.model_adds_nothing == useless
