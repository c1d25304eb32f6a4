"""One query over a scope's arrays: BM25 from postings, joined with its nearest vectors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.index.candidates import (
    Candidate,
    ChunkKey,
    Clause,
    Filters,
    KeywordQuery,
)
from backscroll.index.catalog import Mask, Postings, Rows
from backscroll.index.chunks import Kind
from backscroll.index.signs import Distances, Floats
from backscroll.index.terms import analyse
from backscroll.tuples import made

if TYPE_CHECKING:
    from backscroll.index.nearest import VectorLeg
    from backscroll.index.scoped import ArrayScope

NEAREST = 110  # candidates of the vector leg
LEAST_OWN_SHARE = 0.5  # of a chunk's text, for its vector to stand for what one author wrote
IDENTIFIER_BONUS = 1024  # above any BM25 share
BATCH = 64


class KeywordScores(NamedTuple):
    scores: Floats
    coverage: Floats
    identifiers: NDArray[np.uint8]
    respelled: Floats

    def order(self) -> Floats:
        """Return one number for each chunk, by which matches sort."""
        if not self.identifiers.max(initial=0):
            return self.scores
        return self.scores + self.identifiers * np.float32(IDENTIFIER_BONUS)


def shared_rows(first: Rows, second: Rows) -> Rows:
    """Intersect two ascending lists, at a cost that follows the shorter."""
    few, many = sorted((first, second), key=len)
    shared: Rows = few[many.take(many.searchsorted(few), mode="clip") == few] if len(few) else few
    return shared


def bm25(
    query: KeywordQuery,
    postings: Callable[[str], Postings],
    lengths: NDArray[np.uint16],
    mean_length: float,
    allowed: Mask | bool = True,
) -> KeywordScores:
    """Rows that are not `allowed` get no score and no identifiers."""
    size = len(lengths)
    scores, coverage, respelled = np.zeros((3, size), np.float32)
    identifiers = np.zeros(size, np.uint8)
    best = np.zeros(size if query.alternatives else 0, np.float32)  # of one word, while it is added
    slope, base = np.float32(query.k1 * query.b / mean_length), np.float32(query.k1 * (1 - query.b))

    def gains(term: str, weight: float) -> tuple[Rows, Floats]:
        rows, counts = postings(term)
        frequencies = counts.astype(np.float32)
        damping = lengths.take(rows) * slope
        damping += base
        damping += frequencies
        frequencies /= damping
        frequencies *= weight
        return rows, frequencies

    def holding(terms: Sequence[str]) -> Rows:
        return reduce(shared_rows, [postings(term).rows for term in terms])

    def add_best(total: Floats, clauses: list[Clause], pieces: Sequence[Clause] = ()) -> None:
        """Add the most that any clause gives a row, or the pieces together."""
        held = [holding(one.terms) for one in (*pieces, *clauses)]
        for rows, (_, weight) in zip(held, pieces, strict=False):
            np.add.at(best, rows, np.float32(weight))
        for rows, (_, weight) in zip(held[len(pieces) :], clauses, strict=True):
            np.maximum.at(best, rows, np.float32(weight))
        for rows in held:
            np.add.at(total, rows, best.take(rows))
            best[rows] = 0

    for term, weight in query.weights.items():
        np.add.at(scores, *gains(term, weight))
    for terms, weight in query.coverage:
        np.add.at(coverage, holding(terms), np.float32(weight))
    for forms, pieces in query.alternatives:
        add_best(scores, [Clause(one.terms, one.score) for one in forms if one.score])
        known = [Clause(one.terms, one.coverage) for one in forms if not one.guessed]
        add_best(coverage, known, pieces)
        add_best(respelled, [Clause(one.terms, one.coverage) for one in forms if one.guessed])
    for terms, weight in query.spellings:
        highest = np.zeros(size, np.float32)
        for term in terms:
            np.maximum.at(highest, *gains(term, weight))
        scores += highest
        respelled += highest
    for term in query.identifiers:
        identifiers[postings(term).rows] += 1
        identifiers *= allowed
    matched = coverage > 0
    if query.spellings or query.alternatives:
        matched |= respelled > 0
    matched &= allowed
    scores *= matched
    return KeywordScores(scores, coverage, identifiers, respelled)


def top(scores: Floats | Distances, count: int, times_ms: NDArray[np.int64]) -> Rows:
    """Return the positions of the highest positive scores, best first, and of equals the newest."""
    floor = 0
    if len(scores) >= 16 * count > 0:
        # At least `count` reach the `count`th highest of some groups' highest, and few more do.
        groups = 4 * count
        highest = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        floor = np.partition(highest, -count)[-count]
    rows = (scores >= floor if floor > 0 else scores > 0).nonzero()[0]
    if len(rows) > 2 * count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.lexsort((-times_ms[rows], -scores[rows]))[:count]]


def unit_rows(vectors: NDArray[np.int8]) -> tuple[Floats, Floats]:
    """Return the vectors at unit length, and the lengths that they had."""
    rows = vectors.astype(np.float32)
    lengths = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
    rows /= lengths[:, None]
    return rows, lengths


class ArrayMatches:
    """Implements `Matches`.

    Where only some of a chunk's messages pass the filters, it is scored again on their text alone.
    That can only lower its score, so chunks are checked from the best down, and only as needed.
    """

    def __init__(
        self,
        scope: ArrayScope,
        keywords: KeywordQuery,
        vector_leg: VectorLeg | None,
        filters: Filters,
    ) -> None:
        self._scope, self._query, self._filters = scope, keywords, filters
        self._vector_leg = vector_leg
        arrays = scope.arrays
        self._times_ms = arrays.ends_ms
        self._allowed = vector_leg.allowed if vector_leg else scope.allowed(filters)
        self._keyword = bm25(
            keywords, scope.postings, arrays.lengths, arrays.mean_length, self._allowed
        )
        self._order = self._keyword.order()
        self._unchecked = self._passing_in_part()
        self._not_by_meaning: set[int] = set()

    def _passing_in_part(self) -> Mask | None:
        filters, arrays = self._filters, self._scope.arrays
        if not (filters.picks_messages or filters.dated):
            return None
        in_part: Mask = self._allowed & (arrays.kinds != int(Kind.DOCUMENT))
        if not filters.picks_messages:
            for _, catalog, start, stop in self._scope.parts:
                columns = catalog.columns
                in_part[start:stop] &= (columns.starts_ms < filters.start_ms) | (
                    columns.ends_ms >= filters.end_ms
                )
        return in_part

    def _check(self, rows: Rows) -> bool:
        """Score these rows on their passing messages. Return whether any still needed that."""
        if self._unchecked is None or not len(rows := rows[self._unchecked[rows]]):
            return False
        self._unchecked[rows] = False
        found = list(map(self._passing_text, self._scope.keys(rows)))
        shares = np.array([share for _, share in found])
        partial = rows[shares < 1]
        counts = [Counter(analyse(text).split()) for text, share in found if share < 1]

        def postings(term: str) -> Postings:
            each = np.array([count.get(term, 0) for count in counts], np.uint16)
            return Postings(np.flatnonzero(each), each[each > 0])

        arrays = self._scope.arrays
        own = bm25(self._query, postings, arrays.lengths[partial], arrays.mean_length)
        matched_by_others = self._order[partial] > 0
        whole = self._keyword
        whole.scores[partial], whole.coverage[partial] = own.scores, own.coverage
        whole.identifiers[partial], whole.respelled[partial] = own.identifiers, own.respelled
        self._order[partial] = own.order()
        least = LEAST_OWN_SHARE if self._filters.authors is not None else math.ulp(0)
        unfit = (matched_by_others | (shares[shares < 1] < least)) & (self._order[partial] == 0)
        self._not_by_meaning.update(partial[unfit].tolist())
        return True

    def _passing_text(self, key: ChunkKey) -> tuple[str, float]:
        """Return the text of a chunk's passing messages, and its share of all their text."""
        chunk = self._scope.chunk(key)
        if chunk is None:
            return "", 0
        place = chunk.place
        posts = self._scope.index(key.department).messages.of_chunk(place)
        end = place.offset + place.size if place.size else None
        texts = [post.text[place.offset : end] for post in posts]
        own = [
            text
            for post, text in zip(posts, texts, strict=True)
            if self._filters.passes(key.department, post)
        ]
        return "\n".join(own), sum(map(len, own)) / (sum(map(len, texts)) or 1)

    def _best_rows(self, count: int) -> Rows:
        while self._check(rows := top(self._order, count, self._times_ms)):
            assert self._unchecked is not None
            self._check(top(self._order * self._unchecked, BATCH, self._times_ms))
        return rows

    def best(self, count: int) -> list[Candidate]:
        return self._candidates(self._best_rows(count))

    def among(self, keys: Sequence[ChunkKey]) -> list[Candidate]:
        rows = self._scope.rows(keys)
        self._check(rows)
        return self._candidates(rows[self._order[rows] > 0])

    def newest(self, share: float) -> Iterator[Candidate]:
        for best in self._best_rows(1).tolist():
            keyword = self._keyword
            identifiers = int(keyword.identifiers[best])
            floor = identifiers * IDENTIFIER_BONUS or share * float(keyword.scores[best])
            rows = np.flatnonzero(self._order >= floor)
            rows = rows[np.argsort(-self._times_ms[rows], kind="stable")]
            for start in range(0, len(rows), BATCH):
                self._check(batch := rows[start : start + BATCH])
                yield from self._candidates(batch[self._order[batch] >= floor])

    @property
    def has_nearest(self) -> bool:
        return self._vector_leg is None or self._vector_leg.is_done

    def nearest_so_far(self, count: int) -> list[ChunkKey]:
        return self._scope.keys(self._vector_leg.nearest_so_far(count)) if self._vector_leg else []

    def nearest(self) -> list[Candidate]:
        if self._vector_leg is None:
            return []
        rows = self._vector_leg.nearest()
        if self._unchecked is None:
            return self._candidates(rows[:NEAREST])
        self._check(rows)
        fit = np.array([row not in self._not_by_meaning for row in rows.tolist()], bool)
        return self._candidates(rows[fit][:NEAREST])

    def _candidates(self, rows: Rows) -> list[Candidate]:
        scores, coverage, identifiers, respelled = self._keyword
        columns = (self._times_ms, scores, coverage, identifiers, respelled)
        values = [column[rows].tolist() for column in columns]
        values.append(self._vector_leg.cosines(rows) if self._vector_leg else [None] * len(rows))
        return made(Candidate, zip(self._scope.keys(rows), *values, strict=True))
