"""Asking a department every question, in each mode."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from statistics import fmean
from typing import Any

from backscroll.errors import UsageError
from backscroll.evaluation.metrics import Marks, mark
from backscroll.evaluation.questions import Question
from backscroll.lookup.refs import find_targets
from backscroll.retrieval.arguments import SearchArguments, check_arguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync.report import ProgressReporter
from backscroll.text import fold, some_of

Json = dict[str, Any]

RERANKED = "reranked"


def find_items(searcher: Searcher, caller: Caller, questions: Sequence[Question]) -> dict[str, str]:
    """The item that each expected id, link, ref, path or file name stands for, if any does."""
    items = {}
    with searcher.view(caller) as view:
        by_name: dict[str, set[str]] = {}
        for source in view.sources:
            for file in source.index.files.of(source.row.key):
                for name in (file.path, file.name, PurePosixPath(file.name).stem):
                    by_name.setdefault(fold(name), set()).add(file.id)
        for written in {written for question in questions for written in question.expected}:
            found = {target.item.id for target in find_targets(written, view.sources)}
            found = found or by_name.get(fold(written).replace("\\", "/"), set())
            if len(found) > 1:
                raise UsageError(f"Several files are called `{written}`; give its path or link.")
            if found:
                items[written] = found.pop()
    return items


def evaluate(
    searcher: Searcher,
    caller: Caller,
    questions: Sequence[Question],
    items: Mapping[str, str],
    *,
    modes: Sequence[str],
    limit: int = 10,
    progress: ProgressReporter | None = None,
) -> Json:
    """Score each mode without the reranker, then the last of them with it, if there is one."""
    progress = progress or ProgressReporter()
    unknown = sorted({one for question in questions for one in question.expected} - items.keys())
    warnings = [f"Not in the index, so counted as missed: {some_of(unknown)}."] if unknown else []
    by_mode = {}
    runs = {mode: (mode, False) for mode in modes}
    if searcher.settings.reranker:
        runs[RERANKED] = (modes[-1], True)
    for name, (mode, rerank) in runs.items():
        progress.begin(f"Asking: {name}", len(questions))
        marked: list[Marks] = []
        misses = []
        for question in questions:
            result = _ask(searcher, caller, question, mode, limit, rerank)
            warnings += [warning for warning in result["warnings"] if warning not in warnings]
            hits = result["hits"]
            if question.expected:
                shown = (hit["items"] for hit in hits)
                marked.append(mark(shown, _expected_items(question, items), limit))
                missed = marked[-1].rank is None
            else:
                missed = not all(hit.get("weak") for hit in hits)
            if missed:
                misses.append(_miss(question, hits))
            progress.advance(1)
        by_mode[name] = _summary(marked, misses, len(questions))
    return {"questions": len(questions), "limit": limit, "modes": by_mode, "warnings": warnings}


def _expected_items(question: Question, items: Mapping[str, str]) -> dict[str, int]:
    return {items.get(one, f"?{one}"): grade for one, grade in question.expected.items()}


def _ask(
    searcher: Searcher, caller: Caller, question: Question, mode: str, limit: int, rerank: bool
) -> Json:
    given = {"query": question.text, "mode": mode, "limit": limit, **question.filters}
    try:
        return searcher.search(caller, check_arguments(SearchArguments, given), rerank=rerank)
    except UsageError as error:
        raise UsageError(f"In {question.id}: {error}") from None


def _miss(question: Question, hits: list[Json]) -> Json:
    return {
        "id": question.id,
        "question": question.text,
        "expected": list(question.expected),
        "first_hit": hits[0]["ref"] if hits else None,
    }


def _summary(marked: list[Marks], misses: list[Json], asked: int) -> Json:
    def mean(values: list[float]) -> float | None:
        return round(fmean(values), 4) if values else None

    unanswerable = asked - len(marked)
    wrongly_answered = sum(not miss["expected"] for miss in misses)
    return {
        "found": mean([marks.rank is not None for marks in marked]),
        "first": mean([marks.rank == 1 for marks in marked]),
        "mrr": mean([1 / marks.rank if marks.rank else 0 for marks in marked]),
        "ndcg": mean([marks.ndcg for marks in marked]),
        "recall": mean([marks.recall for marks in marked]),
        "abstained": mean([at >= wrongly_answered for at in range(unanswerable)]),
        "misses": misses,
    }
