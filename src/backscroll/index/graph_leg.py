"""The vector leg where the store has a graph, and so no sign bits are kept in memory.

In each department, a few vectors are simply all read. Of more, the server compares the sign bits:
of each eligible vector, or of those that a walk of the graph meets, whichever costs less. Stored
vectors then give the cosines, and the search goes deeper if the nearest do not stand clear.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from backscroll.errors import StorageError
from backscroll.index.catalog import Mask, Rows
from backscroll.index.nearest import (
    AT_CHUNKS,
    Cosines,
    ReadVectors,
    Shortlist,
    VectorLeg,
    is_enough,
    workers,
)
from backscroll.index.signs import Floats
from backscroll.index.vectors import MOST_READ_WHOLE

if TYPE_CHECKING:
    from backscroll.index.scoped import Part
    from backscroll.index.vectors import Keys

READ_AT_ONCE = 200  # stored vectors
SHORTLIST = 400  # keys that a scan returns, and the fewest that a walk does
DEPTH = 800  # keys that a walk of `AT_CHUNKS` returns, if all are eligible
DEEPER = 3  # times, for a second try
LEAST_DISTINCT = 128  # cosines, since copies of one vector may fill a shortlist
SCANNED_FOR_ONE_WALKED = 20  # at the same cost
# A walk that meets under this much of its due share of eligible vectors is in another topic.
LEAST_MET = 0.5
# The share of the query's part along the scope's mean that is ignored. The signs have none of it.
CENTRING = 0.5


class GraphLeg(VectorLeg):
    def _start(self, eligible: Mask) -> Future[Shortlist]:
        self._eligible, self._query = eligible, self._values
        chunks = np.count_nonzero(eligible)
        if chunks > MOST_READ_WHOLE:
            self._query = self._centred(CENTRING)
        return workers.submit(self._search_aside) if chunks > READ_AT_ONCE else self._search_here()

    def nearest(self) -> Rows:
        if self._shortlist.result().cosines is None:
            self._shortlist = self._search_here()
        return super().nearest()

    def _search_aside(self) -> Shortlist:
        # After any trouble, `nearest` searches again in the call's own snapshot.
        with suppress(StorageError), self._scope.vectors_aside() as read:
            return self._search(read)
        return Shortlist(np.empty(0, np.intp))

    def _search_here(self) -> Future[Shortlist]:
        done: Future[Shortlist] = Future()
        done.set_result(self._search(self._scope.stored_vectors))
        return done

    def _search(self, read: ReadVectors) -> Shortlist:
        found = [(np.empty(0, np.intp), np.empty(0))]
        for part in self._scope.parts:
            if (eligible := self._eligible[part.start : part.stop]).any():
                search = _Search(part, eligible, self._query, partial(self._read, read=read))
                found.append(search.run())
        rows, cosines = map(np.concatenate, zip(*found, strict=True))
        best = np.lexsort((-self._scope.arrays.ends_ms[rows], -cosines))[: self._first_read]
        return Shortlist(rows[best], cosines[best])


class _Search:
    """In one department. It goes by vectors' keys, since chunks of the same text share one."""

    def __init__(
        self, part: Part, eligible: Mask, query: Floats, read: Callable[[Rows], Cosines]
    ) -> None:
        assert part.reader.vectors.graph is not None
        self._graph, self._start = part.reader.vectors.graph, part.start
        self._columns, self._eligible = part.catalog.columns, eligible
        self._query, self._read = query, read
        self._count = int(np.count_nonzero(eligible))
        self._known: dict[int, float] = {}  # cosines, by key
        self._step = READ_AT_ONCE

    def run(self) -> tuple[Rows, Cosines]:
        """Return the rows whose vectors were read, and their cosines."""
        effort = 1
        while not self._read_until_sure(*self._shortlist(effort)):
            if effort > 1 and len(set(self._known.values())) >= LEAST_DISTINCT:
                break
            effort *= DEEPER
        rows = self._rows_with(np.fromiter(self._known, np.uint32))
        keys = self._columns.vector_keys[rows].tolist()
        return rows + self._start, np.fromiter(map(self._known.__getitem__, keys), np.float64)

    def _shortlist(self, effort: int) -> tuple[Keys, bool]:
        """Return eligible keys, and whether they are all. If not, the likeliest come first."""
        every = self._columns.vector_keys
        if self._count > MOST_READ_WHOLE:
            total = int(np.count_nonzero(self._columns.present & (every > 0)))
            share = self._count / total
            unfiltered = max(SHORTLIST, DEPTH * (total / AT_CHUNKS) ** 0.5)
            depth = int(effort * max(unfiltered / share**0.5, SHORTLIST / share))
            if self._count > depth * SCANNED_FOR_ONE_WALKED:
                walked = self._graph.walk(self._query, depth)
                met = walked[np.isin(walked, every[self._rows_with(walked)])]
                if len(met) >= LEAST_MET * share * depth:
                    return met, False
                self._step = MOST_READ_WHOLE  # far from the query, signs tell the order less well
        keys = np.sort(every[self._eligible])
        keys = keys[np.diff(keys, prepend=0) != 0]
        if len(keys) > max(MOST_READ_WHOLE, count := max(SHORTLIST, self._step) * effort):
            scanned = self._graph.scan(self._query, keys, count)
            if len(scanned) == count:  # or else the signs are not there yet
                return scanned, False
        return keys, True

    def _read_until_sure(self, keys: Keys, whole: bool) -> bool:
        every, rows = self._columns.vector_keys, self._rows_with(keys)
        row_of = dict(zip(every[rows].tolist(), rows.tolist(), strict=True))
        listed, step = keys.tolist(), MOST_READ_WHOLE if whole else self._step
        for start in range(0, len(listed), step):
            new = [key for key in listed[start : start + step] if key not in self._known]
            cosines = self._read(np.array([row_of[key] for key in new], np.intp) + self._start)
            self._known.update(zip(new, cosines.tolist(), strict=True))
            distinct = list(dict.fromkeys(map(self._known.__getitem__, listed[: start + step])))
            if not whole and len(distinct) >= LEAST_DISTINCT and is_enough(np.array(distinct)):
                return True
        return whole

    def _rows_with(self, keys: Keys) -> Rows:
        wanted = np.zeros(int(keys.max(initial=0)) + 2, bool)
        wanted[keys] = True
        return np.flatnonzero(wanted.take(self._columns.vector_keys, mode="clip") & self._eligible)
