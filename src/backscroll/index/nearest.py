"""The vector leg of one query, in three passes.

Hamming distance keeps a shortlist, weighted Hamming distance orders it, and stored vectors give
the cosines, down that order until the rest is unlikely to hold one of the nearest.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from backscroll.errors import StorageError
from backscroll.index.candidates import Filters, QueryVector
from backscroll.index.catalog import Mask, Rows
from backscroll.index.matches import top
from backscroll.index.signs import Floats, QueryBits

if TYPE_CHECKING:
    from backscroll.index.scoped import SqliteScope

# The stored vectors that are always read. Signs say less in fewer dimensions, which raises it.
FIRST_READ, AT_DIMENSIONS, MOST_FIRST_READ = 200, 1024, 1024
# Reading goes on until the tenth cosine is this many deviations above those that were last read.
SURE_RANKS, SURE_DEVIATIONS = 10, 3.25
READ_AT_ONCE = 64
MOST_READ_FACTOR = 5  # times the first read
SHORTLIST_FACTOR = 12  # likewise
AT_CHUNKS = 100_000  # more come near by chance among more chunks, which raises both
# The share of the query's part along the scope's mean that the first passes ignore. That part is
# mostly noise where a model's vectors all lean one way, and mostly signal elsewhere.
CENTRING = 0.1
ROWS_AS_FLOATS = 64  # at once, which stay in the processor's cache
LEAST_SEARCHED_APART = 20_000  # rows; more are searched on another core, beside the keyword leg

ReadVectors = Callable[[Rows, int], NDArray[np.int8]]  # some rows' vectors, of so many dimensions

_workers = ThreadPoolExecutor(thread_name_prefix="vectors")


class VectorLeg:
    """It starts as it is made. The result is the same whichever thread does the work."""

    def __init__(self, scope: SqliteScope, vector: QueryVector, filters: Filters) -> None:
        self.vector, self.filters = vector, filters
        self.allowed = scope.allowed(filters)
        self._scope = scope
        self._values: Floats = np.asarray(vector.values, np.float32)
        self._embedded = scope.embedded(vector)
        self._cosines: dict[int, float] = {}
        scale = max(1, AT_DIMENSIONS / len(self._values)) ** 2
        self._first_read = min(int(FIRST_READ * scale), MOST_FIRST_READ)
        self._shortlist = self._start(self._embedded & self.allowed)

    def nearest(self) -> Rows:
        """Return the rows whose cosines were worth finding, nearest first."""
        rows, cosines = self._rescore(self._shortlist.result(), self._scope.stored_vectors)
        return rows[np.lexsort((-self._scope.arrays.ends_ms[rows], -cosines))]

    def cosines(self, rows: Rows) -> list[float | None]:
        """Return each row's cosine, or None if it has no vector."""
        return self._cosines_of(rows, self._scope.stored_vectors)

    def _start(self, eligible: Mask) -> Future[Rows]:
        chunks = int(np.count_nonzero(eligible))
        done: Future[Rows] = Future()
        if chunks <= self._first_read:
            done.set_result(np.flatnonzero(eligible))
            return done
        for index, catalog, start, stop in self._scope.parts:
            catalog.load_signs(index, catalog.unloaded(eligible[start:stop]))
        direction = self._scope.sample(self.vector).direction
        along = np.float32(CENTRING * (self._values @ direction))
        query = QueryBits(self._values - along * direction)
        count = int(self._first_read * max(1, chunks / AT_CHUNKS) ** 0.5)
        if chunks < LEAST_SEARCHED_APART:
            done.set_result(self._scan(query, eligible, count))
            return done
        read_aside = self._scope.can_read_aside

        def search() -> Rows:
            shortlist = self._scan(query, eligible, count)
            if read_aside:
                # After any trouble, `nearest` reads the rest in the call's own snapshot.
                with suppress(StorageError), self._scope.vectors_aside() as read:
                    self._rescore(shortlist, read)
            return shortlist

        return _workers.submit(search)

    def _scan(self, query: QueryBits, eligible: Mask, count: int) -> Rows:
        """Return the nearest rows by their sign bits, nearest first. It uses no connection."""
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
        rows = top(closeness, count * SHORTLIST_FACTOR, self._scope.arrays.ends_ms)
        distances = np.zeros(len(rows), np.float32)
        for part in parts:
            own = part.own(rows)
            bits = part.catalog.signs.bits.take(rows[own] - part.start, axis=0)
            distances[own] = query.weighted_hamming(bits)
        return rows[np.argsort(distances, kind="stable")[: count * MOST_READ_FACTOR]]

    def _rescore(self, shortlist: Rows, read: ReadVectors) -> tuple[Rows, NDArray[np.float64]]:
        """Return as much of the shortlist's start as is worth reading, with its cosines."""
        cosines = np.array(self._cosines_of(shortlist[: self._first_read], read), float)
        while len(cosines) < len(shortlist) and not _is_enough(cosines):
            more = shortlist[len(cosines) :][:READ_AT_ONCE]
            cosines = np.append(cosines, np.array(self._cosines_of(more, read), float))
        return shortlist[: len(cosines)], cosines

    def _cosines_of(self, rows: Rows, read: ReadVectors) -> list[float | None]:
        if missing := [row for row in rows.tolist() if row not in self._cosines]:
            new = np.array(missing)
            new = np.sort(new[self._embedded[new]])
            cosines = _cosines(read(new, len(self._values)), self._values)
            self._cosines.update(zip(new.tolist(), cosines.tolist(), strict=True))
        return list(map(self._cosines.get, rows.tolist()))


def _is_enough(cosines: NDArray[np.float64]) -> bool:
    """Whether the best stand so far above the last that were read that the next will not pass."""
    last = cosines[-READ_AT_ONCE:]
    lead = np.partition(cosines, -SURE_RANKS)[-SURE_RANKS] - last.mean()
    return bool(lead >= SURE_DEVIATIONS * last.std())


def _cosines(vectors: NDArray[np.int8], query: Floats) -> Floats:
    cosines = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), ROWS_AS_FLOATS):
        rows = vectors[start : start + ROWS_AS_FLOATS].astype(np.float32)
        lengths = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
        cosines[start : start + len(rows)] = np.vecdot(rows, query) / lengths
    return cosines
