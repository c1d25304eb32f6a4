"""What searching keeps of one department in memory: columns, postings and sign bits, but no text.

A `Catalog` describes it as of one commit, and its columns never change, so searches share it
without a lock. The next one is made from it and the change log. Rows are only appended or marked
as removed, which keeps cached postings and sign bits valid from one commit to the next.
"""

import threading
from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.index.chunks import Kind, chunk_text
from backscroll.index.database import Database
from backscroll.index.department import Index
from backscroll.index.signs import Signs
from backscroll.index.term_index import numbers
from backscroll.index.terms import analyse
from backscroll.index.units import FILE

Rows = NDArray[np.intp]  # positions in a catalog's columns
Mask = NDArray[np.bool_]

LOADED_AT_ONCE = 32_768
POSTINGS_CACHE_BYTES = 4 << 20
POSTINGS_CACHE_BYTES_PER_CHUNK = 40  # where that is more
LEAST_CACHED_SHARE = 0.002  # of the chunks: a rarer term is quickly read again
MOST_ANALYSED = 200  # new chunks whose terms are added to cached postings; more empty the cache
MOST_REMOVED_SHARE = 0.25  # of the rows, before the columns are loaded afresh
FREQUENT_CHUNKS = 500  # a term in more has a lower bound of its count remembered
IDS_PER_RUN = 16  # a list with more is turned into rows run by run, and not id by id
_LOT_BITS = 20
_LONG_GAP, _HIGH_COUNT = 63, 3  # which fill their bits in a packed posting


class Columns(NamedTuple):
    ids: NDArray[np.uint32]  # ascending
    sources: NDArray[np.int32]
    kinds: NDArray[np.int8]
    lengths: NDArray[np.uint16]  # in terms
    starts_ms: NDArray[np.int64]
    ends_ms: NDArray[np.int64]
    lots: NDArray[np.int32]  # some bits of the text's hash, for drawing a sample
    vector_keys: NDArray[np.uint32]  # 0 for a chunk with no vector
    present: Mask  # False once removed


class Postings(NamedTuple):
    rows: Rows
    counts: NDArray[np.uint16]


class _PackedPostings(NamedTuple):
    """Postings in about a byte each: six bits for the gap from the last row, and two for the count.

    A gap or a count that fills its bits is kept apart.
    """

    codes: NDArray[np.uint8]
    long_gaps: NDArray[np.unsignedinteger[Any]]
    high_counts: NDArray[np.uint16]
    last_row: int

    @classmethod
    def of(cls, rows: Rows, counts: NDArray[Any]) -> "_PackedPostings":
        gaps = rows.copy()
        gaps[1:] -= rows[:-1]
        codes = np.minimum(gaps, _LONG_GAP).astype(np.uint8)
        codes <<= 2
        codes |= np.minimum(counts, _HIGH_COUNT)
        long_gaps = gaps.compress(gaps >= _LONG_GAP)
        return cls(
            codes,
            long_gaps.astype(np.min_scalar_type(long_gaps.max(initial=0))),
            counts.compress(counts >= _HIGH_COUNT),
            int(rows[-1]) if len(rows) else 0,
        )

    def unpack(self) -> Postings:
        gaps, counts = self.codes >> 2, (self.codes & 3).astype(np.uint16)
        rows = gaps.astype(np.intp)
        rows[(gaps == _LONG_GAP).nonzero()] = self.long_gaps
        counts[(counts == _HIGH_COUNT).nonzero()] = self.high_counts
        return Postings(rows.cumsum(out=rows), counts)

    def with_more(self, added: Sequence[tuple[int, int]]) -> "_PackedPostings":
        """Append a few later rows, each with its count. NumPy would be slower for so few."""
        rows, counts = zip(*added, strict=True)
        gaps = [row - before for before, row in pairwise((self.last_row, *rows))]
        pairs = zip(gaps, counts, strict=True)
        codes = [min(gap, _LONG_GAP) << 2 | min(count, _HIGH_COUNT) for gap, count in pairs]
        return _PackedPostings(
            _appended(self.codes, codes),
            _appended(self.long_gaps, [gap for gap in gaps if gap >= _LONG_GAP]),
            _appended(self.high_counts, [count for count in counts if count >= _HIGH_COUNT]),
            rows[-1],
        )

    @property
    def size_bytes(self) -> int:
        return 500 + self.codes.nbytes + self.long_gaps.nbytes + self.high_counts.nbytes


def _appended(array: NDArray[Any], more: list[int]) -> NDArray[Any]:
    if not more:
        return array
    return np.concatenate([array, np.array(more, np.min_scalar_type(max(more)))])


def _aggregated(*columns: str) -> str:
    return "SELECT " + ", ".join(f"string_agg(CAST({one} AS TEXT), ',')" for one in columns)


_COLUMNS = _aggregated(
    "id",
    "(source << 20) | (kind << 16) | CASE WHEN length < 65535 THEN length ELSE 65535 END",
    "start_ms",
    "end_ms - start_ms",
    f"(coalesce(vector, 0) << {_LOT_BITS}) | (hash & {2**_LOT_BITS - 1})",
)


def _load_columns(database: Database, after_id: int) -> list[Columns]:
    """Load the chunks past an id, in pages. The last page is empty."""
    sql = f"{_COLUMNS} FROM chunks NOT INDEXED WHERE id > ? AND id <= ?"
    pages = []
    while True:
        first = database.value("SELECT min(id) FROM chunks WHERE id > ?", (after_id,))
        after_id = after_id if first is None else first - 1
        row = database.rows(sql, (after_id, after_id + LOADED_AT_ONCE))[0]
        columns = list(map(numbers, row))
        order = columns[0].argsort(kind="stable")  # PostgreSQL need not read them by id
        ids, packed, starts, spans, vectors = (column[order] for column in columns)
        pages.append(
            Columns(
                ids.astype(np.uint32),
                (packed >> 20).astype(np.int32),
                (packed >> 16 & 0xF).astype(np.int8),
                packed.astype(np.uint16),
                starts,
                starts + spans,
                (vectors & 2**_LOT_BITS - 1).astype(np.int32),
                (vectors >> _LOT_BITS).astype(np.uint32),
                np.ones(len(ids), bool),
            )
        )
        if first is None:
            return pages
        after_id += LOADED_AT_ONCE


def _joined(pages: Sequence[Columns]) -> Columns:
    return Columns._make(map(np.concatenate, zip(*pages, strict=True)))


class Catalog:
    """Methods take the caller's own `Index`, whose snapshot must be of this catalog's commit."""

    def __init__(self, index: Index, previous: "Catalog | None" = None) -> None:
        self.version = index.version
        self.space, self.dimensions = index.vectors.space, index.vectors.dimensions
        self.terms_are_current = index.chunks.terms_are_current
        self._lock = threading.Lock()  # of the two caches below
        self._postings: OrderedDict[Hashable, _PackedPostings] = OrderedDict()
        self._frequent: dict[str, int] = {}
        self._files: NDArray[np.int32] = np.empty(0, np.int32)  # of the first rows; see `files`
        removed = None if previous is None else self._removed_since(index, previous)
        self.columns: Columns
        self.signs: Signs
        if previous is None or removed is None:
            self._load(index, previous)
        else:
            self._follow(index, previous, removed)
        self._removed = len(self) - int(np.count_nonzero(self.columns.present))
        self._postings_bytes = sum(packed.size_bytes for packed in self._postings.values())

    def __len__(self) -> int:
        return len(self.columns.ids)

    def _removed_since(self, index: Index, previous: "Catalog") -> list[int] | None:
        """Return the ids removed since `previous`, or None if it cannot be brought up to date."""
        worn = previous._removed > len(previous) * MOST_REMOVED_SHARE
        if worn or previous.space != self.space or previous.dimensions != self.dimensions:
            return None
        return index.chunks.removed_since(previous.version[0])

    def _load(self, index: Index, previous: "Catalog | None") -> None:
        self.columns = new = _joined(_load_columns(index.database, 0))
        self.signs = Signs(len(self), self.dimensions)
        if previous and (previous.space, previous.dimensions) == (self.space, self.dimensions):
            old = previous.columns
            at = np.searchsorted(old.ids, new.ids).clip(max=len(previous) - 1)
            same = (old.vector_keys[at] == new.vector_keys) & (old.lots[at] == new.lots)
            self.signs.copy_from(previous.signs, at[same], np.flatnonzero(same))

    def _follow(self, index: Index, previous: "Catalog", removed: list[int]) -> None:
        old = previous.columns
        last_id = int(old.ids[-1]) if len(previous) else 0
        self.columns = new = _joined([old, *_load_columns(index.database, last_id)])
        new.present[self.rows_of(removed)] = False
        if self.version[1] != previous.version[1]:
            # Vector keys only rise, so whatever was embedded since has a higher one.
            sql = _aggregated("id", "vector") + " FROM chunks WHERE vector > ?"
            highest = int(old.vector_keys.max(initial=0))
            ids, keys = map(numbers, index.database.rows(sql, (highest,))[0])
            new.vector_keys[np.searchsorted(new.ids, ids.astype(np.uint32))] = keys
        self._files = previous._files
        self.signs = previous.signs.with_room_for(len(self))
        with previous._lock:
            self._frequent = {term: n - len(removed) for term, n in previous._frequent.items()}
            if len(self) - len(previous) <= MOST_ANALYSED and self.terms_are_current:
                self._postings = previous._postings.copy()
        if self._postings:
            self._add_postings(index, len(previous))

    def _add_postings(self, index: Index, first_row: int) -> None:
        added: dict[Hashable, list[tuple[int, int]]] = {}
        groups = [key for key in self._postings if isinstance(key, frozenset)]
        for row, chunk_id in enumerate(self.columns.ids[first_row:].tolist(), first_row):
            chunk = index.chunks.get(chunk_id)
            assert chunk is not None
            authors = [int(key) for key in chunk.place.authors.split(",") if key]
            terms = analyse(chunk_text(chunk.context, chunk.body)).split()
            held = [one for one in groups if not one.isdisjoint(terms)]
            for key, count in Counter([*terms, *authors, *held]).items():
                if key in self._postings:
                    added.setdefault(key, []).append((row, count))
        for cached, pairs in added.items():
            self._postings[cached] = self._postings[cached].with_more(pairs)

    def rows_of(self, chunk_ids: Sequence[int]) -> Rows:
        """Return the rows of those of these chunks that the catalog knows."""
        wanted, ids = np.array(chunk_ids, np.uint32), self.columns.ids
        rows = ids.searchsorted(wanted)
        found: Rows = rows[ids.take(rows, mode="clip") == wanted] if len(ids) else rows[:0]
        return found

    @cached_property
    def _runs(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first id of each run of consecutive ids, and how far its ids are above its rows."""
        ids = self.columns.ids
        starts = np.concatenate([[0], np.flatnonzero(np.diff(ids) != 1) + 1])[: len(ids)]
        firsts = ids[starts].astype(np.int64)
        return firsts, firsts - starts

    def _rows_of_ascending(self, ids: NDArray[np.int64]) -> Rows:
        """Return the rows of chunks that the catalog knows."""
        firsts, offsets = self._runs
        if len(ids) <= IDS_PER_RUN * len(firsts):
            return ids - offsets.take(firsts.searchsorted(ids, "right") - 1)
        borders = np.concatenate([ids.searchsorted(firsts), [len(ids)]])
        return ids - offsets.repeat(borders[1:] - borders[:-1])

    def row_of(self, chunk_id: int) -> int | None:
        ids = self.columns.ids.data
        row = bisect_left(ids, chunk_id)
        return row if row < len(ids) and ids[row] == chunk_id else None

    def files(self, index: Index) -> NDArray[np.int32]:
        """Return the key of each row's file, or 0. Only person access needs them loaded."""
        known, ids = self._files, self.columns.ids
        if len(known) < len(ids):
            sql = _aggregated("id", f"substr(unit, {len(FILE) + 1})") + (
                f" FROM chunks NOT INDEXED WHERE id BETWEEN ? AND ? AND kind = {int(Kind.DOCUMENT)}"
            )
            row = index.database.rows(sql, (ids.item(len(known)), ids.item(-1)))[0]
            chunk_ids, keys = map(numbers, row)
            known = np.concatenate([known, np.zeros(len(ids) - len(known), np.int32)])
            known[ids.searchsorted(chunk_ids.astype(np.uint32))] = keys
            self._files = known
        return known

    def postings(self, index: Index, term: str) -> Postings:
        """Return the rows that hold a term, which may include removed ones."""
        return self._cached(term, lambda: index.terms.instances(term))

    def holding_any(self, index: Index, terms: frozenset[str]) -> Rows:
        """Return the rows that hold any of the terms. They are cached as one list."""
        return self._cached(terms, lambda: index.terms.holding_any(terms)).rows

    def written_by(self, index: Index, author: int) -> Rows:
        """Return the rows that hold something by this author."""
        sql = _aggregated("id") + (
            " FROM chunks WHERE source = (SELECT source FROM authors WHERE key = ?)"
            " AND instr(authors, ?) > 0"
        )
        values = (author, f",{author},")
        return self._cached(
            author, lambda: np.sort(numbers(index.database.value(sql, values)))
        ).rows

    def least_frequency(self, index: Index, term: str, enough: int) -> int:
        """Return no more than the number of chunks that hold a term. Past `enough` will do."""
        if (known := self._frequent.get(term, 0)) >= enough:
            return known
        with self._lock:
            if (packed := self._postings.get(term)) is not None:
                return max(0, len(packed.codes) - self._removed)
        # A little further, so that the answer still serves after some removals.
        found = index.terms.count(term, enough + enough // 8)
        if found > FREQUENT_CHUNKS:
            with self._lock:
                self._frequent[term] = found
        return found

    def _cached(self, key: Hashable, read_ids: Callable[[], NDArray[np.int64]]) -> Postings:
        with self._lock:
            if (packed := self._postings.get(key)) is not None:
                self._postings.move_to_end(key)
        if packed is not None:
            return packed.unpack()
        instances = read_ids()
        if isinstance(key, str) and not len(instances):
            return Postings(instances, np.empty(0, np.uint16))
        changes = np.ones(len(instances) + 1, bool)
        np.not_equal(instances[1:], instances[:-1], out=changes[1:-1])
        borders = changes.nonzero()[0]
        rows = self._rows_of_ascending(instances.take(borders[:-1]))
        counts = (borders[1:] - borders[:-1]).astype(np.uint16)
        if isinstance(key, str) and len(rows) < LEAST_CACHED_SHARE * len(self):
            return Postings(rows, counts)
        packed = _PackedPostings.of(rows, counts)
        room = max(POSTINGS_CACHE_BYTES, POSTINGS_CACHE_BYTES_PER_CHUNK * len(self))
        with self._lock:
            if self._postings.setdefault(key, packed) is packed:
                self._postings_bytes += packed.size_bytes
            while self._postings_bytes > room:
                self._postings_bytes -= self._postings.popitem(last=False)[1].size_bytes
        return Postings(rows, counts)

    def unloaded(self, among: Mask) -> Rows:
        """Return those of these rows, all with vectors, whose sign bits are not in memory."""
        return np.flatnonzero(among & ~self.signs.loaded[: len(self)])

    def load_signs(self, index: Index, rows: Rows) -> None:
        for start in range(0, len(rows), Signs.LOADED_AT_ONCE):
            batch = rows[start : start + Signs.LOADED_AT_ONCE]
            self.signs.put(batch, index.vectors.get_run(self.columns.vector_keys[batch]))


class LiveCatalog:
    """The latest catalog of one department, shared by all its readers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._identity: object = None
        self.latest: Catalog | None = None

    def of(self, index: Index) -> Catalog:
        """Return the catalog that agrees with the index's snapshot, which may move forward."""
        identity = index.identity
        with self._lock:
            latest = self.latest if self._identity == identity else None
            if latest is not None and latest.version != index.version:
                index.renew_snapshot()  # in case another reader has seen a later commit
            if latest is None or latest.version != index.version:
                latest = self.latest = Catalog(index, latest)
                self._identity = identity
            return latest
