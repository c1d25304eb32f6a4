"""Vectors in the `embeddings` table: the same bytes as SQLite keeps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from zlib import crc32

from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.vectors import Graph, Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Each `ANY` keeps to these chunks even when the statistics say that none is waiting.
_STORE = """WITH added AS (
        INSERT INTO embeddings (hash, crc, vector)
        SELECT * FROM unnest(CAST(?1 AS bigint[]), CAST(?2 AS bigint[]), CAST(?3 AS bytea[]))
        AS given(hash, crc, bytes)
        WHERE (hash IN (SELECT c.hash FROM chunks c WHERE c.hash = ANY(?1) AND c.vector IS NULL))
        IS TRUE
        ON CONFLICT DO NOTHING RETURNING id, hash),
    waiting AS (
        UPDATE chunks c SET vector = added.id FROM added
        WHERE c.hash = added.hash AND c.hash = ANY(?1) AND c.vector IS NULL)
    SELECT id, hash FROM added"""


class PostgresVectors(Vectors):
    """The graph's modules are imported late, as a sync that embeds nothing does without NumPy."""

    _db: PostgresDatabase

    @cached_property
    def graph(self) -> Graph:
        from backscroll.index.postgres.graph import HnswGraph

        return HnswGraph(self._db)

    def tend(self) -> None:
        if dimensions := self.dimensions:
            from backscroll.index.postgres.graph_building import tend

            tend(self._db, dimensions, self._db.setting("churn") or 0)

    def _create(self, dimensions: int) -> None:
        """One table serves every space."""

    def _store(self, hashes: Sequence[int], vectors: NDArray[np.int8]) -> None:
        from backscroll.index.postgres.graph_building import add_signs

        stored = [vector.tobytes() for vector in vectors]
        added = self._db.rows(_STORE, (list(hashes), list(map(crc32, stored)), stored))
        if added and self._db.mode == "write":
            row_of = {hashed: row for row, hashed in enumerate(hashes)}
            rows = [row_of[hashed] for _, hashed in added]
            add_signs(self._db, [key for key, _ in added], vectors[rows])

    def clear(self) -> None:
        super().clear()
        self._db.run("DELETE FROM centre")

    def get(self, keys: Sequence[int], *, strict: bool = True) -> NDArray[np.int8]:
        import numpy as np

        size = self.dimensions
        sql = "SELECT id, vector FROM embeddings WHERE id = ANY(?)"
        found: dict[int, bytes] = dict(self._db.rows(sql, (list(keys),), binary=True))
        if strict:
            self._expect(len(found), len(set(keys)))
        joined = b"".join(found.get(key) or bytes(size) for key in keys)
        return np.frombuffer(joined, np.int8).reshape(len(keys), size)

    def altered(self) -> list[int]:
        rows = self._db.stream("SELECT id, crc, vector FROM embeddings")
        return [key for key, crc, vector in rows if crc32(vector) != crc]

    def count_unpaired(self) -> int:
        return 0  # a key and its vector are one row

    def _drop_unpaired(self) -> None:
        """There are none."""

    def drop_unused(self, keys: Iterable[int]) -> None:
        if listed := list(keys):
            self._db.run(
                "DELETE FROM embeddings e WHERE id = ANY(?)"
                " AND NOT EXISTS (SELECT 1 FROM chunks c WHERE c.vector = e.id)",
                (listed,),
            )
