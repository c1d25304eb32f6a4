"""Vectors in sqlite-vec.

Searches read its private tables, which is several times faster, so its version is capped.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.vectors import Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The fewest that sqlite-vec allows: fetching one vector walks the pages of its block.
BLOCK_ROWS = 8
# One row in all, since each row fetched hands Python's lock to any other busy thread.
_GET = """
    SELECT count(b._rowid_), CAST(group_concat(coalesce(
        substr(b.vectors, r.chunk_offset * size + 1, size), zeroblob(size)), '') AS BLOB)
    FROM (SELECT value AS size FROM meta WHERE key = 'dimensions') CROSS JOIN json_each(?) j
    LEFT JOIN vectors_rowids r ON r.rowid = j.value
    LEFT JOIN vectors_vector_chunks00 b ON b._rowid_ = r.chunk_id
"""


class SqliteVectors(Vectors):
    _db: SqliteDatabase
    _extension_loaded = False

    def _store(self, hashes: Sequence[int], vectors: NDArray[np.int8]) -> None:
        self.load_extension()
        for hashed, vector in zip(hashes, vectors, strict=True):
            waiting = "chunks INDEXED BY unembedded_chunks"
            where = "WHERE hash = ?1 AND vector IS NULL"
            if not self._db.value(f"SELECT 1 FROM {waiting} {where} LIMIT 1", (hashed,)):
                continue
            sql = "INSERT INTO embeddings VALUES (NULL, ?, ?) RETURNING id"
            key = self._db.value(sql, (hashed, crc32(vector.data)))
            sql = "INSERT INTO vectors (rowid, vector) VALUES (?, vec_int8(?))"
            self._db.run(sql, (key, vector.tobytes()))
            self._db.run(f"UPDATE {waiting} SET vector = ?2 {where}", (hashed, key))

    def get(self, keys: Sequence[int], *, strict: bool = True) -> NDArray[np.int8]:
        import numpy as np

        if not keys:
            return np.empty((0, self.dimensions), np.int8)
        found, joined = self._db.rows(_GET, (str(list(keys)),))[0]
        if strict:
            self._expect(found, len(keys))
        return np.frombuffer(joined or b"", np.int8).reshape(len(keys), -1)

    def get_run(self, keys: NDArray[np.uint32]) -> NDArray[np.int8]:
        """Each block is read once."""
        import numpy as np

        places = self._db.rows(
            "SELECT chunk_id, chunk_offset FROM json_each(?)"
            " CROSS JOIN vectors_rowids ON vectors_rowids.rowid = value",
            (str(keys.tolist()),),
        )
        self._expect(len(places), len(keys))
        block_ids, offsets = zip(*places, strict=True)
        distinct, block_of = np.unique(block_ids, return_inverse=True)
        blocks = self._db.column(
            "SELECT vectors FROM json_each(?)"
            " CROSS JOIN vectors_vector_chunks00 b ON b._rowid_ = value",
            (str(distinct.tolist()),),
        )
        self._expect(len(blocks), len(distinct))
        stored = np.frombuffer(b"".join(blocks), np.int8).reshape(len(blocks), -1, self.dimensions)
        return stored[block_of, offsets]

    def altered(self) -> list[int]:
        self.load_extension()
        sql = "SELECT id, crc, vector FROM embeddings CROSS JOIN vectors ON vectors.rowid = id"
        return [key for key, crc, vector in self._db.stream(sql) if crc32(vector) != crc]

    def count_unpaired(self) -> int:
        self.load_extension()
        stored = set(self._db.column("SELECT rowid FROM vectors"))
        return len(stored.symmetric_difference(self._db.column("SELECT id FROM embeddings")))

    def drop_unused(self, keys: Iterable[int]) -> None:
        for key in keys:
            if not self._db.value("SELECT 1 FROM chunks WHERE vector = ? LIMIT 1", (key,)):
                self.load_extension()
                self._db.run("DELETE FROM embeddings WHERE id = ?", (key,))
                self._db.run("DELETE FROM vectors WHERE rowid = ?", (key,))

    def _drop_unpaired(self) -> None:
        self._db.run("DELETE FROM embeddings WHERE id NOT IN (SELECT rowid FROM vectors)")
        sql = "SELECT rowid FROM vectors EXCEPT SELECT id FROM embeddings"
        self._db.run_many("DELETE FROM vectors WHERE rowid = ?", self._db.rows(sql))

    def clear(self) -> None:
        self.load_extension()
        self._db.run("DROP TABLE IF EXISTS vectors")
        super().clear()

    def compact(self) -> None:
        """sqlite-vec reuses no slot and cannot be renamed, so its rows go out and back."""
        if self.space is not None:
            self.load_extension()
            self._db.run("CREATE TABLE moving AS SELECT rowid AS id, vector FROM vectors")
            self._db.run("DROP TABLE vectors")
            self._create(self.dimensions)
            self._db.run(
                "INSERT INTO vectors (rowid, vector) SELECT id, vec_int8(vector) FROM moving;"
                " DROP TABLE moving"
            )

    def load_extension(self) -> None:
        if not self._extension_loaded:
            import sqlite_vec

            connection = self._db.connection
            connection.enable_load_extension(True)
            connection.load_extension(sqlite_vec.loadable_path())
            connection.enable_load_extension(False)
            self._extension_loaded = True

    def _create(self, dimensions: int) -> None:
        columns = f"vector int8[{dimensions}], chunk_size={BLOCK_ROWS}"
        self._db.run(f"CREATE VIRTUAL TABLE vectors USING vec0({columns})")
