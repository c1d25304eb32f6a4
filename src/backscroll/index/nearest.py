"""The vector leg of one query, in three passes.

Hamming distance keeps a shortlist, weighted Hamming distance orders it, and stored vectors give
the cosines, down that order until the rest is unlikely to hold one of the nearest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import simsimd
from numpy.typing import NDArray

from backscroll.errors import StorageError
from backscroll.index.candidates import Filters, QueryVector
from backscroll.index.catalog import Mask, Rows
from backscroll.index.matches import top
from backscroll.index.signs import MOST_BITS, Floats, QueryBits

if TYPE_CHECKING:
    from backscroll.index.scoped import ArrayScope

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
LEAST_SEARCHED_APART = 20_000  # rows; more are searched on another core, beside the keyword leg

Cosines = NDArray[np.float64]
ReadVectors = Callable[[Rows, int], NDArray[np.int8]]  # some rows' vectors, of so many dimensions

workers = ThreadPoolExecutor(thread_name_prefix="vectors")


class Shortlist(NamedTuple):
    rows: Rows  # nearest first, by their sign bits
    cosines: Cosines | None = None  # of as many of the first as were worth reading


class VectorLeg:
    """It starts as it is made. The result is the same whichever thread does the work."""

    def __init__(self, scope: ArrayScope, vector: QueryVector, filters: Filters) -> None:
        self.vector, self.filters = vector, filters
        self.allowed = scope.allowed(filters)
        self._scope = scope
        self._values: Floats = np.asarray(vector.values, np.float32)
        self._bytes = _QueryBytes(self._values)
        self._embedded = scope.embedded(vector)
        self._cosines: dict[int, float] = {}
        self._first: tuple[Rows, Cosines] = np.empty(0, np.intp), np.empty(0)  # that were read
        scale = max(1, AT_DIMENSIONS / len(self._values)) ** 2
        self._first_read = min(int(FIRST_READ * scale), MOST_FIRST_READ)
        self._shortlist = self._start(self._embedded & self.allowed)

    @property
    def is_done(self) -> bool:
        return self._shortlist.done()

    def nearest_so_far(self, count: int) -> Rows:
        rows, cosines = self._first
        return rows.take(np.argsort(-cosines)[:count])

    def nearest(self) -> Rows:
        """Return the rows whose cosines were worth finding, nearest first."""
        rows, cosines = self._shortlist.result()
        if cosines is None:
            cosines = self._rescore(rows, self._scope.stored_vectors)
        rows = rows[: len(cosines)]
        self._cosines.update(zip(rows.tolist(), cosines.tolist(), strict=True))
        return rows[np.lexsort((-self._scope.arrays.ends_ms[rows], -cosines))]

    def cosines(self, rows: Rows) -> list[float | None]:
        """Return each row's cosine, or None if it has no vector."""
        listed = rows.tolist()
        if new := [row for row in listed if row not in self._cosines and self._embedded[row]]:
            cosines = self._read(np.array(new), self._scope.stored_vectors)
            self._cosines.update(zip(new, cosines.tolist(), strict=True))
        return list(map(self._cosines.get, listed))

    def _start(self, eligible: Mask) -> Future[Shortlist]:
        chunks = int(np.count_nonzero(eligible))
        done: Future[Shortlist] = Future()
        if chunks <= self._first_read:
            done.set_result(Shortlist(np.flatnonzero(eligible)))
            return done
        for index, catalog, start, stop in self._scope.parts:
            catalog.load_signs(index, catalog.unloaded(eligible[start:stop]))
        query = QueryBits(self._centred(CENTRING))
        count = int(self._first_read * max(1, chunks / AT_CHUNKS) ** 0.5)
        if chunks < LEAST_SEARCHED_APART:
            done.set_result(Shortlist(self._scan(query, eligible, count)))
            return done
        read_aside = self._scope.can_read_aside

        def search() -> Shortlist:
            rows = self._scan(query, eligible, count)
            if read_aside:
                # After any trouble, `nearest` reads them in the call's own snapshot.
                with suppress(StorageError), self._scope.vectors_aside() as read:
                    return Shortlist(rows, self._rescore(rows, read))
            return Shortlist(rows)

        return workers.submit(search)

    def _centred(self, share: float) -> Floats:
        """Return the query less this share of its part along the scope's mean."""
        direction = self._scope.sample(self.vector).direction
        centred: Floats = self._values - np.float32(share * (self._values @ direction)) * direction
        return centred

    def _scan(self, query: QueryBits, eligible: Mask, count: int) -> Rows:
        """Return the nearest rows by their sign bits, nearest first. It uses no connection."""
        parts = [part for part in self._scope.parts if eligible[part.start : part.stop].any()]
        closeness = np.zeros(len(eligible), np.uint16)
        for _, catalog, start, stop in parts:
            own, bits = eligible[start:stop], catalog.signs.bits[: stop - start]
            most = np.uint16(MOST_BITS + 1)
            if np.count_nonzero(own) * 4 < len(own):
                rows = np.flatnonzero(own)
                closeness[start + rows] = most - query.hamming(bits.take(rows, axis=0))
            else:
                np.subtract(most, query.hamming(bits), out=closeness[start:stop])
                closeness[start:stop] *= own
        rows = top(closeness, count * SHORTLIST_FACTOR, self._scope.arrays.ends_ms)
        distances = np.zeros(len(rows), np.uint16)
        for part in parts:
            own = part.own(rows)
            bits = part.catalog.signs.bits.take(rows[own] - part.start, axis=0)
            distances[own] = query.weighted_hamming(bits)
        return rows[np.argsort(distances, kind="stable")[: count * MOST_READ_FACTOR]]

    def _rescore(self, shortlist: Rows, read: ReadVectors) -> Cosines:
        """Return the cosines of as much of the shortlist's start as is worth reading."""
        cosines = self._read(shortlist[: self._first_read], read)
        self._first = shortlist, cosines
        while len(cosines) < len(shortlist) and not is_enough(cosines):
            more = self._read(shortlist[len(cosines) :][:READ_AT_ONCE], read)
            cosines = np.concatenate([cosines, more])
        return cosines

    def _read(self, rows: Rows, read: ReadVectors) -> Cosines:
        order, cosines = rows.argsort(), np.empty(len(rows))  # in order, more pages are shared
        if len(rows):
            cosines[order] = self._bytes.cosines(read(rows[order], len(self._values)))
        return cosines


class _QueryBytes:
    """A query in two bytes a dimension, so that stored vectors need not be made floats."""

    _FINE_STEPS = 254  # of the second byte, in one of the first

    def __init__(self, query: Floats) -> None:
        self._step = float(np.abs(query).max()) / 127 or 1
        scaled = query / self._step
        coarse = np.rint(scaled)
        self._planes = np.array([coarse, np.rint((scaled - coarse) * self._FINE_STEPS)], np.int8)

    def cosines(self, vectors: NDArray[np.int8]) -> Cosines:
        # A stored vector goes first, as it then stays in the processor's cache for both planes.
        coarse, fine = np.asarray(simsimd.cdist(vectors, self._planes, "dot")).T
        lengths = np.sqrt(np.asarray(simsimd.dot(vectors, vectors)))
        cosines: Cosines = (coarse + fine / self._FINE_STEPS) * self._step / np.maximum(lengths, 1)
        return cosines


def is_enough(cosines: Cosines) -> bool:
    """Whether the best stand so far above the last that were read that the next will not pass."""
    last = cosines[-READ_AT_ONCE:]
    mean = last.sum() / len(last)
    deviation = math.sqrt((last - mean) @ (last - mean) / len(last))
    return bool(np.sort(cosines)[-SURE_RANKS] - mean >= SURE_DEVIATIONS * deviation)
