"""Scoring chunks by keyword and by vector, across every file that a caller may read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backscroll.index.catalog import Catalog, Rows
from backscroll.index.chunks import Kind
from backscroll.index.department import Index
from backscroll.index.vectors import sign_codes
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.query import Term
from backscroll.retrieval.view import View

Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]

BM25_SATURATION = 1.2
BM25_LENGTH_WEIGHT = 0.75
VECTOR_CANDIDATES = 200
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


@dataclass
class _Shelf:
    """One department's chunks, at `start` in the arrays that span them all."""

    index: Index
    catalog: Catalog
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.catalog))


class Ranking:
    def __init__(self, view: View, filters: Filters) -> None:
        self._shelves: list[_Shelf] = []
        searched, allowed = [np.empty(0, bool)], [np.empty(0, bool)]
        for index in dict.fromkeys(source.index for source in view.sources):
            catalog = index.catalog()
            self._shelves.append(_Shelf(index, catalog, sum(map(len, searched))))
            keys = [source.row.key for source in view.sources if source.index is index]
            searched.append(np.isin(catalog.sources, keys))
            allowed.append(searched[-1] & _passing(index, catalog, filters))
        # Term statistics come from all that is searched, so that splitting it changes no score.
        self._searched: Mask = np.concatenate(searched)
        self._allowed: Mask = np.concatenate(allowed)

    def vector_cover(self, space: str, dimensions: int) -> tuple[int, int]:
        """How many of the chunks searched have a vector in `space`, and how many there are."""
        covered = sum(
            np.count_nonzero(shelf.catalog.vector_keys[self._searched[shelf.span]])
            for shelf in self._shelves_in(space, dimensions)
        )
        return int(covered), int(np.count_nonzero(self._searched))

    def _shelves_in(self, space: str, dimensions: int) -> list[_Shelf]:
        return [
            shelf
            for shelf in self._shelves
            if (shelf.index.vectors.space, shelf.index.vectors.dimensions) == (space, dimensions)
            and shelf.catalog.vector_keys.any()
        ]

    def rank(
        self, terms: dict[str, Term], space: str | None, vector: Scores | None
    ) -> Iterator[Ranked]:
        keyword, coverage, exact = self._by_keyword(terms)
        fused = keyword / max(float(keyword.max(initial=0)), 1e-9)
        closeness = np.zeros_like(fused)
        if vector is not None and space is not None:
            closeness = self._by_vector(space, vector, _best(keyword, KEYWORD_CANDIDATES))
            if closeness.any():
                fused = KEYWORD_SHARE * fused + (1 - KEYWORD_SHARE) * closeness
        fused += exact * (keyword > 0)
        done, count = 0, 64
        while len(rows := _best(fused, count)) > done:
            for row in rows[done:].tolist():
                shelf = next(shelf for shelf in self._shelves if row < shelf.span.stop)
                legs = {"keyword": keyword[row], "vector": closeness[row]}
                yield Ranked(
                    shelf.index,
                    int(shelf.catalog.ids[row - shelf.start]),
                    float(fused[row]),
                    [leg for leg, score in legs.items() if score > 0],
                    weak=bool(terms and coverage[row] < WEAK_COVERAGE),
                )
            done, count = len(rows), count * 8

    def _by_keyword(self, terms: dict[str, Term]) -> tuple[Scores, Scores, Scores]:
        """BM25, the share of the query that each chunk covers, and its exact identifiers."""
        scores, covered, exact = np.zeros((3, len(self._searched)), np.float32)
        told = np.zeros(len(scores), bool)
        total = int(np.count_nonzero(self._searched))
        if not total or not terms:
            return scores, covered, exact
        lengths = np.concatenate([shelf.catalog.lengths for shelf in self._shelves])
        relative = lengths / lengths[self._searched].mean()
        damping = BM25_SATURATION * (1 - BM25_LENGTH_WEIGHT + BM25_LENGTH_WEIGHT * relative)
        whole = 0.0
        for text, term in terms.items():
            found = [(shelf.start, shelf.catalog.postings(text)) for shelf in self._shelves]
            rows = np.concatenate([postings.rows + start for start, postings in found])
            counts = np.concatenate([postings.counts for _, postings in found])
            frequency = np.count_nonzero(self._searched[rows])
            weight = term.weight * math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))
            scores[rows] += weight * counts / (counts + damping[rows])
            covered[rows] += weight
            whole += weight
            told[rows] |= term.telling
            exact[rows] += term.exact
        return scores * (told & self._allowed), covered / whole, exact

    def _by_vector(self, space: str, vector: Scores, also: Rows) -> Scores:
        """Closeness from 0 to 1: sign bits choose the candidates, and their vectors score them."""
        shelves = self._shelves_in(space, len(vector))
        code = sign_codes(vector[None])[0]
        agreement, closeness = np.zeros((2, len(self._searched)), np.float32)
        for shelf in shelves:
            same_bits = len(vector) + 1 - shelf.catalog.code_distances(code)
            agreement[shelf.span] = same_bits * (shelf.catalog.vector_keys > 0)
        agreement *= self._allowed
        rows = np.union1d(_best(agreement, VECTOR_CANDIDATES), also[agreement[also] > 0])
        for shelf in shelves:
            own = rows[(rows >= shelf.start) & (rows < shelf.span.stop)]
            keys = shelf.catalog.vector_keys[own - shelf.start]
            stored = shelf.index.vectors.get(keys.tolist()).astype(np.float32)
            closeness[own] = stored @ vector / np.linalg.norm(stored, axis=1)
        if len(rows):
            low, high = closeness[rows].min(), closeness[rows].max()
            closeness[rows] = (closeness[rows] - low + 1e-3) / (high - low + 1e-3)
        return closeness


def _passing(index: Index, catalog: Catalog, filters: Filters) -> Mask:
    """Whether a chunk may pass. That one message meets date and author is checked on its hit."""
    authors = filters.authors_in(index.department)
    passing: Mask = np.ones(len(catalog), bool)
    if filters.kind:
        passing &= (catalog.kinds == Kind.DOCUMENT) == (filters.kind == "document")
    if filters.dated:
        passing &= (catalog.ends_ms >= filters.start_ms) & (catalog.starts_ms < filters.end_ms)
    if authors is None:
        # A bot's answers rank only when that bot is asked for by name.
        passing &= catalog.kinds != Kind.BOT_ANSWER
    else:
        by_author = np.zeros(len(catalog), bool)
        by_author[catalog.written_by(authors)] = True
        passing &= by_author
    return passing


def _best(scores: Scores, count: int) -> Rows:
    """The rows of the highest positive scores, best first, with ties always broken alike."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")][:count]
