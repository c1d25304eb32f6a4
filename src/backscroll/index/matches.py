"""One query over a scope's arrays: BM25 from postings, and nearest vectors in three passes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.index.candidates import (
    Candidate,
    ChunkKey,
    Clause,
    Filters,
    KeywordQuery,
    QueryVector,
)
from backscroll.index.catalog import Mask, Postings, Rows
from backscroll.index.chunks import Kind
from backscroll.index.signs import Floats, QueryBits
from backscroll.index.terms import analyse

if TYPE_CHECKING:
    from backscroll.index.scoped import SqliteScope

NEAREST = 110  # candidates of the vector leg
# Hamming distance keeps a shortlist, weighted Hamming distance keeps `RESCORED` of that, and their
# stored vectors give the cosines. Signs say less in fewer dimensions, and more come near by chance
# among more chunks, so either raises the count.
RESCORED, AT_DIMENSIONS, MOST_RESCORED = 340, 1024, 1024
AT_CHUNKS = 100_000
SHORTLIST_FACTOR = 7
# The share of the query's part along the scope's mean that the first passes ignore. That part is
# mostly noise where a model's vectors all lean one way, and mostly signal elsewhere.
CENTRING = 0.1
LEAST_OWN_SHARE = 0.5  # of a chunk's text, for its vector to stand for what one author wrote
IDENTIFIER_BONUS = 1024  # above any BM25 share
BATCH = 64
ROWS_AS_FLOATS = 32  # at once, which stay in the processor's cache
LEAST_SCANNED_APART = 20_000  # rows; a longer scan runs on another core, beside the keyword leg

_scanners = ThreadPoolExecutor(thread_name_prefix="scan")


class KeywordScores(NamedTuple):
    scores: Floats
    coverage: Floats
    identifiers: NDArray[np.uint8]
    respelled: Floats

    def order(self) -> Floats:
        """Return one number for each chunk, by which matches sort."""
        if not self.identifiers.any():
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
) -> KeywordScores:
    size = len(lengths)
    scores, coverage, respelled = np.zeros((3, size), np.float32)
    identifiers = np.zeros(size, np.uint8)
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
        if clauses or pieces:
            best = np.zeros(size, np.float32)
            for terms, weight in pieces:
                best[holding(terms)] += weight
            for terms, weight in clauses:
                rows = holding(terms)
                best[rows] = best.take(rows).clip(min=weight)
            total += best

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
    scores *= (coverage > 0) | (respelled > 0)
    return KeywordScores(scores, coverage, identifiers, respelled)


def top(scores: Floats, count: int, times_ms: NDArray[np.int64]) -> Rows:
    """Return the positions of the highest positive scores, best first, and of equals the newest."""
    floor = 0.0
    if len(scores) >= 16 * count > 0:
        # At least `count` reach the `count`th highest of some groups' highest, and few more do.
        groups = 4 * count
        highest = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        floor = float(np.partition(highest, -count)[-count])
    rows = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.lexsort((-times_ms[rows], -scores[rows]))[:count]]


def unit_rows(vectors: NDArray[np.int8]) -> tuple[Floats, Floats]:
    """Return the vectors at unit length, and the lengths that they had."""
    rows = vectors.astype(np.float32)
    lengths = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
    rows /= lengths[:, None]
    return rows, lengths


def _cosines(vectors: NDArray[np.int8], query: Floats) -> Floats:
    cosines = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), ROWS_AS_FLOATS):
        rows = vectors[start : start + ROWS_AS_FLOATS].astype(np.float32)
        lengths = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
        cosines[start : start + len(rows)] = np.vecdot(rows, query) / lengths
    return cosines


class ArrayMatches:
    """Implements `Matches`.

    Where only some of a chunk's messages pass the filters, it is scored again on their text alone.
    That can only lower its score, so chunks are checked from the best down, and only as needed.
    """

    def __init__(
        self,
        scope: SqliteScope,
        keywords: KeywordQuery,
        vector: QueryVector | None,
        filters: Filters,
    ) -> None:
        self._scope, self._query, self._vector, self._filters = scope, keywords, vector, filters
        arrays = scope.arrays
        self._times_ms = arrays.ends_ms
        self._allowed = scope.allowed(filters)
        self._first_pass = None if vector is None else self._start_first_pass(vector)
        self._keyword = bm25(keywords, scope.postings, arrays.lengths, arrays.mean_length)
        self._order = self._keyword.order() * self._allowed
        self._unchecked = self._passing_in_part()
        self._not_by_meaning: set[int] = set()
        self._cosines: dict[int, float] = {}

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

    def nearest(self) -> list[Candidate]:
        if self._first_pass is None:
            return []
        rows = self._first_pass.result()
        cosines = np.array(self._cosines_of(rows), float)
        rows = rows[np.lexsort((-self._times_ms[rows], -cosines))]
        if self._unchecked is None:
            return self._candidates(rows[:NEAREST])
        self._check(rows)
        fit = np.array([row not in self._not_by_meaning for row in rows.tolist()], bool)
        return self._candidates(rows[fit][:NEAREST])

    @cached_property
    def _values(self) -> Floats:
        assert self._vector is not None
        return np.asarray(self._vector.values, np.float32)

    def _start_first_pass(self, vector: QueryVector) -> Future[Rows]:
        """Start choosing the rows whose stored vectors are worth reading."""
        eligible = self._scope.embedded(vector) & self._allowed
        chunks = int(np.count_nonzero(eligible))
        count = int(RESCORED * max(1, AT_DIMENSIONS / len(self._values)) ** 1.5)
        count = int(min(count, MOST_RESCORED) * max(1, chunks / AT_CHUNKS) ** 0.5)
        done: Future[Rows] = Future()
        if chunks <= count:
            done.set_result(np.flatnonzero(eligible))
            return done
        for index, catalog, start, stop in self._scope.parts:
            catalog.load_signs(index, catalog.unloaded(eligible[start:stop]))
        direction = self._scope.sample(vector).direction
        along = np.float32(CENTRING * (self._values @ direction))
        query = QueryBits(self._values - along * direction)
        if chunks >= LEAST_SCANNED_APART:
            return _scanners.submit(self._scan, query, eligible, count)
        done.set_result(self._scan(query, eligible, count))
        return done

    def _scan(self, query: QueryBits, eligible: Mask, count: int) -> Rows:
        """Return the nearest rows by their sign bits. It uses no connection."""
        parts = [part for part in self._scope.parts if eligible[part.start : part.stop].any()]
        closeness = np.zeros(len(eligible), np.float32)
        for _, catalog, start, stop in parts:
            own, bits = eligible[start:stop], catalog.signs.bits[: stop - start]
            most = np.float32(8 * bits.shape[1] + 1)
            if np.count_nonzero(own) * 4 < len(own):
                rows = np.flatnonzero(own)
                closeness[start + rows] = most - query.hamming(bits.take(rows, axis=0))
            else:
                np.subtract(most, query.hamming(bits), out=closeness[start:stop])
                closeness[start:stop] *= own
        rows = top(closeness, count * SHORTLIST_FACTOR, self._times_ms)
        distances = np.zeros(len(rows), np.float32)
        for part in parts:
            own = part.own(rows)
            bits = part.catalog.signs.bits.take(rows[own] - part.start, axis=0)
            distances[own] = query.weighted_hamming(bits)
        return rows[np.argsort(distances, kind="stable")[:count]]

    def _cosines_of(self, rows: Rows) -> list[float | None]:
        missing = [row for row in rows.tolist() if row not in self._cosines]
        if missing and self._vector is not None:
            new = np.array(missing)
            new = np.sort(new[self._scope.embedded(self._vector)[new]])
            vectors = self._scope.stored_vectors(new, len(self._values))
            cosines = _cosines(vectors, self._values)
            self._cosines.update(zip(new.tolist(), cosines.tolist(), strict=True))
        return list(map(self._cosines.get, rows.tolist()))

    def _candidates(self, rows: Rows) -> list[Candidate]:
        scores, coverage, identifiers, respelled = self._keyword
        columns = (self._times_ms, scores, coverage, identifiers, respelled)
        values = [column[rows].tolist() for column in columns]
        return list(map(Candidate, self._scope.keys(rows), *values, self._cosines_of(rows)))
