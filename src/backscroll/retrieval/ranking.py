"""Fusing the two legs' scores into one order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from backscroll.index.department import Index
from backscroll.retrieval.field import Field, best
from backscroll.retrieval.keyword import score_by_keyword
from backscroll.retrieval.nearest import QueryVector, find_nearest
from backscroll.retrieval.query import Term

KEYWORD_CANDIDATES = 30  # that get a vector score too
KEYWORD_SHARE = 0.7
WEAK_COVERAGE = 0.25


@dataclass(frozen=True)
class Ranked:
    index: Index
    chunk_id: int
    score: float
    matched: list[str]
    weak: bool


def rank(field: Field, terms: dict[str, Term], vector: QueryVector | None) -> Iterator[Ranked]:
    keyword, coverage, exact = score_by_keyword(field, terms)
    fused = keyword / max(float(keyword.max(initial=0)), 1e-9)
    closeness = np.zeros_like(fused)
    if vector is not None:
        rows, cosines = find_nearest(field, vector, best(keyword, KEYWORD_CANDIDATES))
        if len(rows):
            closeness[rows] = (cosines - cosines.min() + 1e-3) / (np.ptp(cosines) + 1e-3)
            fused = KEYWORD_SHARE * fused + (1 - KEYWORD_SHARE) * closeness
    fused += exact * (keyword > 0)
    done, count = 0, 64
    while len(rows := best(fused, count)) > done:
        for row in rows[done:].tolist():
            shelf = field.shelf_of(row)
            legs = {"keyword": keyword[row], "vector": closeness[row]}
            yield Ranked(
                shelf.index,
                int(shelf.catalog.ids[row - shelf.start]),
                float(fused[row]),
                [leg for leg, score in legs.items() if score > 0],
                weak=bool(terms and coverage[row] < WEAK_COVERAGE),
            )
        done, count = len(rows), count * 8
