"""Vectors in the `embeddings` table: the same bytes as SQLite keeps, and their sign bits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.schema import SIGN_BITS
from backscroll.index.vectors import Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_STORE = f"""WITH added AS (
        INSERT INTO embeddings (hash, crc, signs, vector)
        SELECT hash, crc, CAST(signs AS bit({SIGN_BITS})), bytes FROM unnest(
            CAST(?1 AS bigint[]), CAST(?2 AS bigint[]), CAST(?3 AS text[]), CAST(?4 AS bytea[])
        ) AS given(hash, crc, signs, bytes)
        WHERE EXISTS (SELECT 1 FROM chunks c WHERE c.hash = given.hash AND c.vector IS NULL)
        ON CONFLICT DO NOTHING RETURNING id, hash)
    UPDATE chunks c SET vector = added.id FROM added WHERE c.hash = added.hash AND c.vector IS NULL
"""


class PostgresVectors(Vectors):
    _db: PostgresDatabase

    def _create(self, dimensions: int) -> None:
        """One table serves every space."""

    def _store(self, hashes: Sequence[int], vectors: NDArray[np.int8]) -> None:
        import numpy as np

        signs = [f"x{one.tobytes().hex()}" for one in np.packbits(vectors > 0, axis=1)]
        stored = [vector.tobytes() for vector in vectors]
        self._db.run(_STORE, (list(hashes), list(map(crc32, stored)), signs, stored))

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
