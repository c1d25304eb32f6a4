"""A compact copy in memory of what ranking needs. It holds no text, and follows every commit."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backscroll.index.database import Database
from backscroll.index.signs import Signs
from backscroll.index.vectors import Vectors

Rows = NDArray[np.intp]  # positions in the catalog's arrays

POSTINGS_CACHE_BYTES = 4 << 20
_VECTOR_KEYS = "coalesce(vector, 0)"


class Postings(NamedTuple):
    rows: Rows
    counts: NDArray[np.float32]


class _Packed(NamedTuple):
    """Postings in the smallest integers that hold them, usually three bytes each."""

    gaps: NDArray[np.unsignedinteger[Any]]
    counts: NDArray[np.unsignedinteger[Any]]

    @property
    def size_bytes(self) -> int:
        return 400 + self.gaps.nbytes + self.counts.nbytes


def _narrowed(numbers: NDArray[np.intp]) -> NDArray[np.unsignedinteger[Any]]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _numbers(joined: str | None, kind: type[Any] = np.int64) -> NDArray[Any]:
    # One string for a column costs far less than one Python object for each row.
    return np.fromstring(joined, kind, sep=",") if joined else np.empty(0, kind)


class Catalog:
    def __init__(self, database: Database, vectors: Vectors) -> None:
        self._db = database
        self._generation: object = object()
        self._postings: OrderedDict[str, _Packed] = OrderedDict()
        self._postings_bytes = 0
        self._columns: dict[str, NDArray[Any]] = {}
        self._vector_generation: object = None
        self._signs = Signs(vectors)
        self._sign_rows: Rows | None = None
        self._embedded: NDArray[np.bool_] | None = None

    def refresh(self) -> None:
        if (generation := self._db.setting("vector_generation")) != self._vector_generation:
            self._columns.pop(_VECTOR_KEYS, None)
            self._sign_rows = self._embedded = None
            self._vector_generation = generation
        generation = self._db.setting("generation")
        if generation == self._generation:
            return
        packing = "(source << 32) | (kind << 24) | length"
        sql = f"SELECT group_concat(id), group_concat({packing}) FROM chunks NOT INDEXED"
        ids, packed = map(_numbers, self._db.rows(sql)[0])
        self.ids = ids
        self.sources = (packed >> 32).astype(np.int32)
        self._source_keys = set(np.flatnonzero(np.bincount(self.sources)).tolist())
        self.kinds = (packed >> 24 & 0xFF).astype(np.int8)
        self.lengths = (packed & 0xFFFFFF).astype(np.float32)
        self._postings.clear()
        self._postings_bytes = 0
        self._columns.clear()
        self._sign_rows = self._embedded = None
        self._generation = generation

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def starts_ms(self) -> NDArray[np.int64]:
        return self._column("start_ms")

    @property
    def ends_ms(self) -> NDArray[np.int64]:
        return self._column("end_ms")

    @property
    def vector_keys(self) -> NDArray[np.int64]:
        """0 for a chunk that has no vector yet."""
        return self._column(_VECTOR_KEYS)

    @property
    def embedded(self) -> NDArray[np.bool_]:
        if self._embedded is None:
            self._embedded = self.vector_keys > 0
        return self._embedded

    def _column(self, expression: str) -> NDArray[np.int64]:
        if expression not in self._columns:
            sql = f"SELECT group_concat({expression}) FROM chunks NOT INDEXED"
            self._columns[expression] = _numbers(self._db.value(sql))
        return self._columns[expression]

    def from_sources(self, keys: Sequence[int]) -> NDArray[np.bool_]:
        """Which chunks are of these sources."""
        if self._source_keys.issubset(keys):
            return np.ones(len(self), bool)
        return np.isin(self.sources, keys)

    def written_by(self, authors: Sequence[int]) -> Rows:
        """The chunks that hold something by one of these authors."""
        chunk_ids = self._db.value(
            "SELECT group_concat(id) FROM chunks WHERE EXISTS"
            " (SELECT 1 FROM json_each(?) WHERE instr(authors, ',' || value || ','))",
            (str(list(authors)),),
        )
        return np.searchsorted(self.ids, _numbers(chunk_ids))

    def postings(self, term: str) -> Postings:
        """The chunks that hold a term, and how often. The term is a value, never FTS5 syntax."""
        if (packed := self._postings.get(term)) is not None:
            self._postings.move_to_end(term)
            return Postings(packed.gaps.cumsum(dtype=np.intp), packed.counts.astype(np.float32))
        sql = "SELECT group_concat(doc) FROM term_instances WHERE term = ?"
        instances = _numbers(self._db.value(sql, (term,)))
        changes = np.ones(len(instances) + 1, bool)
        np.not_equal(instances[1:], instances[:-1], out=changes[1:-1])
        borders = np.flatnonzero(changes)
        rows = np.searchsorted(self.ids, instances[borders[:-1]])
        gaps, counts = rows.copy(), borders[1:] - borders[:-1]
        gaps[1:] -= rows[:-1]
        packed = self._postings[term] = _Packed(_narrowed(gaps), _narrowed(counts))
        self._postings_bytes += packed.size_bytes
        while self._postings_bytes > POSTINGS_CACHE_BYTES:
            self._postings_bytes -= self._postings.popitem(last=False)[1].size_bytes
        return Postings(rows, counts.astype(np.float32))

    def estimate_cosines(self, query: NDArray[np.float32]) -> NDArray[np.float32]:
        """Roughly how near each chunk is to a unit vector; meaningless where it has no vector."""
        rows = self.load_signs()
        return self._signs.cosines(query).take(rows)

    def load_signs(self) -> Rows:
        """Returns each chunk's place among them. The first call reads every vector."""
        if self._sign_rows is None:
            self._signs.catch_up(np.unique(self.vector_keys[self.embedded]))
            self._sign_rows = np.searchsorted(self._signs.keys, self.vector_keys)
        return self._sign_rows
