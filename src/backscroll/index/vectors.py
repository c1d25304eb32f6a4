"""Vectors, one byte a dimension, keyed by the hash of their text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.chunks import chunk_text
from backscroll.index.database import Database
from backscroll.index.units import FILE

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Keys = NDArray[np.uint32]

PAGE_ROWS = 256
MOST_READ_WHOLE = 2000  # vectors; a store with a graph searches so few without it
# A new message can move the border between a conversation's last two chunks.
_SETTLED = f"""(unit LIKE '{FILE}%' OR (end_ms <= ?4 AND coalesce((
    SELECT next.end_ms FROM chunks next WHERE next.source = c.source AND next.unit = c.unit
    AND next.start_ms > c.start_ms ORDER BY next.start_ms LIMIT 1), 0) <= ?4))"""


class Graph(ABC):
    """The store's own search of the vectors' sign bits, nearest first. Any thread may use it."""

    @abstractmethod
    def walk(self, query: NDArray[np.float32], depth: int) -> Keys:
        """Return the keys of so many near vectors, of the whole department. It may miss some."""

    @abstractmethod
    def scan(self, query: NDArray[np.float32], keys: Keys, count: int) -> Keys:
        """Return the nearest of these keys."""


class Vectors(ABC):
    """A department holds one vector space at a time, named by model and dimensions."""

    def __init__(self, database: Database) -> None:
        self._db = database

    @property
    def graph(self) -> Graph | None:
        """Without one, readers keep sign bits in memory."""
        return None

    def tend(self) -> None:  # noqa: B027
        """Bring the graph up to date after many changes. Call it outside a transaction."""

    @property
    def space(self) -> str | None:
        space: str | None = self._db.setting("space")
        return space

    @property
    def dimensions(self) -> int:
        return int(self._db.setting("dimensions") or 0)

    def has(self, space: str, hashed: int) -> bool:
        sql = "SELECT 1 FROM embeddings WHERE hash = ?"
        return bool(self._db.value(sql, (hashed,))) and self.space == space

    def count_wanted(self, space: str) -> int:
        return int(self._db.value(f"SELECT count(*) FROM chunks WHERE {self._lacking(space)}"))

    def _lacking(self, space: str) -> str:
        return "vector IS NULL" if self.space in (None, space) else "TRUE"

    def wanted(
        self, space: str, sources: Sequence[int], after: int, until: int, settled_ms: int | None
    ) -> Iterator[tuple[int, str]]:
        """The hashes and texts of those sources' chunks, in a range of ids, that `space` lacks.

        With `settled_ms`, the end of a conversation that went on after that time is left out.
        """
        settled, time = ("TRUE", ()) if settled_ms is None else (_SETTLED, (settled_ms,))
        while True:
            rows = self._db.rows(
                "SELECT id, hash, context, body FROM chunks c CROSS JOIN chunk_texts ON chunk = id"
                f" WHERE {self._lacking(space)} AND id > ?1 AND id <= ?2 AND {settled}"
                f" AND +source IN (SELECT value FROM json_each(?3)) ORDER BY id LIMIT {PAGE_ROWS}",
                (after, until, list(sources), *time),
            )
            if not rows:
                return
            yield from ((hashed, chunk_text(context, body)) for _, hashed, context, body in rows)
            after = rows[-1][0]

    def add(self, space: str, hashes: Sequence[int], vectors: NDArray[np.float32]) -> None:
        """Store vectors. The first of a new space replaces the old, as it is shown to work."""
        import numpy as np

        if self.space != space:
            self.begin_space(space, vectors.shape[1])
        elif vectors.shape[1] != self.dimensions:
            raise BackscrollError(
                f"The embedder now gives {vectors.shape[1]} dimensions, not {self.dimensions}; "
                "if its model did change, run `backscroll reindex --vectors`."
            )
        scaled = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
        self._store(hashes, scaled.astype(np.int8))
        self._db.add_to_setting("vector_generation", 1)

    def begin_space(self, space: str, dimensions: int) -> None:
        self.clear()
        self._create(dimensions)
        self._db.set_setting("dimensions", dimensions)
        self._db.set_setting("space", space)

    @abstractmethod
    def _create(self, dimensions: int) -> None: ...

    @abstractmethod
    def _store(self, hashes: Sequence[int], vectors: NDArray[np.int8]) -> None:
        """Store those that a chunk is waiting for. The others' text went while they were made."""

    @abstractmethod
    def get(self, keys: Sequence[int], *, strict: bool = True) -> NDArray[np.int8]:
        """Return these vectors. Unless `strict`, one that is gone is all zeros."""

    def get_run(self, keys: NDArray[np.uint32]) -> NDArray[np.int8]:
        """As `get`, for keys that lie together."""
        return self.get(keys.tolist())

    def _expect(self, found: int, wanted: int) -> None:
        if found != wanted:
            raise StorageError(f"{self._db.name} has lost vectors; run `backscroll verify`.")

    @abstractmethod
    def altered(self) -> list[int]:
        """Return the keys of vectors whose bytes are not those that were stored."""

    @abstractmethod
    def count_unpaired(self) -> int:
        """Count the keys without a vector, and the vectors without a key."""

    def of_source(self, source: int) -> list[tuple[int, int]]:
        """The key and text hash of each vector that the source uses."""
        sql = "SELECT DISTINCT vector, hash FROM chunks WHERE source = ? AND vector IS NOT NULL"
        return [(key, hashed) for key, hashed in self._db.rows(sql, (source,))]

    @abstractmethod
    def drop_unused(self, keys: Iterable[int]) -> None: ...

    def drop_strays(self) -> None:
        """Drop what no chunk uses, and what is damaged or incomplete, to be embedded again."""
        if self.space is not None:
            self._db.run_many("DELETE FROM embeddings WHERE id = ?", zip(self.altered()))
            self._db.run(
                "DELETE FROM embeddings"
                " WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE vector = embeddings.id)"
            )
            self._drop_unpaired()
            self._db.run(
                "UPDATE chunks SET vector = NULL WHERE vector IS NOT NULL"
                " AND NOT EXISTS (SELECT 1 FROM embeddings WHERE id = chunks.vector)"
            )
            self._db.add_to_setting("generation", 1)  # unlogged, so that readers start afresh

    @abstractmethod
    def _drop_unpaired(self) -> None: ...

    def clear(self) -> None:
        self._db.add_to_setting("churn", self._db.value("SELECT count(*) FROM embeddings"))
        self._db.run("DELETE FROM embeddings")
        self._db.run("UPDATE chunks SET vector = NULL WHERE vector IS NOT NULL")
        self._db.run("DELETE FROM meta WHERE key IN ('space', 'dimensions')")
        self._db.add_to_setting("generation", 1)
