"""Vectors, one byte a dimension, in sqlite-vec.

Searches read its private tables, which is several times faster, so its version is capped.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.chunks import chunk_text
from backscroll.index.database import Database
from backscroll.index.units import FILE

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

PAGE_ROWS = 256
# The fewest that sqlite-vec allows: fetching one vector walks the pages of its block.
BLOCK_ROWS = 8
# A new message can move the border between a conversation's last two chunks.
_SETTLED = f"""(unit GLOB '{FILE}*' OR (end_ms <= ?4 AND coalesce((
    SELECT next.end_ms FROM chunks next WHERE next.source = c.source AND next.unit = c.unit
    AND next.start_ms > c.start_ms ORDER BY next.start_ms LIMIT 1), 0) <= ?4))"""


class Vectors:
    """A file holds one vector space at a time, named by model and dimensions."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._extension_loaded = False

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
        return "vector IS NULL" if self.space in (None, space) else "1"

    def wanted(
        self, space: str, sources: Sequence[int], after: int, until: int, settled_ms: int | None
    ) -> Iterator[tuple[int, str]]:
        """The hashes and texts of those sources' chunks, in a range of ids, that `space` lacks.

        With `settled_ms`, the end of a conversation that went on after that time is left out.
        """
        keys = ",".join(map(str, sources))
        while True:
            rows = self._db.rows(
                "SELECT id, hash, context, body FROM chunks c CROSS JOIN chunk_texts ON chunk = id"
                f" WHERE {self._lacking(space)} AND id > ?1 AND id <= ?2 AND +source IN ({keys})"
                f" AND (?4 IS NULL OR {_SETTLED}) ORDER BY id LIMIT ?3",
                (after, until, PAGE_ROWS, settled_ms),
            )
            if not rows:
                return
            yield from ((hashed, chunk_text(context, body)) for _, hashed, context, body in rows)
            after = rows[-1][0]

    def add(self, space: str, hashes: Sequence[int], vectors: NDArray[np.float32]) -> None:
        """Store vectors. The first of a new space replaces the old, as it is shown to work."""
        import numpy as np

        if self.space != space:
            self.clear()
            self._create(vectors.shape[1])
            self._db.set_setting("space", space)
        elif vectors.shape[1] != self.dimensions:
            raise BackscrollError(
                f"The embedder now gives {vectors.shape[1]} dimensions, not {self.dimensions}; "
                "if its model did change, run `backscroll reindex --vectors`."
            )
        self.load_extension()
        scaled = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
        for hashed, vector in zip(hashes, scaled.astype(np.int8), strict=True):
            waiting = "chunks INDEXED BY unembedded_chunks"
            where = "WHERE hash = ?1 AND vector IS NULL"
            if not self._db.value(f"SELECT 1 FROM {waiting} {where} LIMIT 1", (hashed,)):
                continue  # its text went while the request was out
            sql = "INSERT INTO embeddings VALUES (NULL, ?, ?)"
            key = self._db.insert(sql, (hashed, crc32(vector.data)))
            sql = "INSERT INTO vectors (rowid, vector) VALUES (?, vec_int8(?))"
            self._db.run(sql, (key, vector.tobytes()))
            self._db.run(f"UPDATE {waiting} SET vector = ?2 {where}", (hashed, key))
        self._db.add_to_setting("vector_generation", 1)

    def get(self, keys: Sequence[int], *, strict: bool = True) -> NDArray[np.int8]:
        """Return these vectors. Unless `strict`, one that is gone is all zeros."""
        import numpy as np

        size = self.dimensions
        # One row in all, since each row fetched hands Python's lock to any other busy thread.
        found, joined = self._db.rows(
            "SELECT count(b._rowid_), CAST(group_concat(coalesce("
            " substr(b.vectors, r.chunk_offset * ?2 + 1, ?2), zeroblob(?2)), '') AS BLOB)"
            " FROM json_each(?1) LEFT JOIN vectors_rowids r ON r.rowid = value"
            " LEFT JOIN vectors_vector_chunks00 b ON b._rowid_ = r.chunk_id",
            (str(list(keys)), size),
        )[0]
        if strict:
            self._expect(found, len(keys))
        return np.frombuffer(joined or b"", np.int8).reshape(len(keys), size)

    def get_run(self, keys: NDArray[np.uint32]) -> NDArray[np.int8]:
        """As `get`, but faster for keys that lie together, as each block is read once."""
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

    def _expect(self, found: int, wanted: int) -> None:
        if found != wanted:
            raise StorageError(f"{self._db.path} has lost vectors; run `backscroll verify`.")

    def altered(self) -> list[int]:
        """The keys of vectors whose bytes are not those that were stored."""
        self.load_extension()
        sql = "SELECT id, crc, vector FROM embeddings CROSS JOIN vectors ON vectors.rowid = id"
        return [key for key, crc, vector in self._db.stream(sql) if crc32(vector) != crc]

    def of_source(self, source: int) -> list[tuple[int, int]]:
        """The key and text hash of each vector that the source uses."""
        sql = "SELECT DISTINCT vector, hash FROM chunks WHERE source = ? AND vector IS NOT NULL"
        return [(key, hashed) for key, hashed in self._db.rows(sql, (source,))]

    def drop_unused(self, keys: Iterable[int]) -> None:
        for key in keys:
            if not self._db.value("SELECT 1 FROM chunks WHERE vector = ? LIMIT 1", (key,)):
                self.load_extension()
                self._db.run("DELETE FROM embeddings WHERE id = ?", (key,))
                self._db.run("DELETE FROM vectors WHERE rowid = ?", (key,))

    def drop_strays(self) -> None:
        """Drop what no chunk uses, and what is damaged or incomplete, to be embedded again."""
        if self.space is not None:
            self._db.run_many("DELETE FROM embeddings WHERE id = ?", zip(self.altered()))
            self._db.run(
                "DELETE FROM embeddings WHERE id NOT IN (SELECT rowid FROM vectors)"
                " OR NOT EXISTS (SELECT 1 FROM chunks WHERE vector = embeddings.id);"
                " UPDATE chunks SET vector = NULL WHERE vector NOT IN (SELECT id FROM embeddings)"
            )
            sql = "SELECT rowid FROM vectors EXCEPT SELECT id FROM embeddings"
            self._db.run_many("DELETE FROM vectors WHERE rowid = ?", self._db.rows(sql))
            self._db.add_to_setting("generation", 1)  # unlogged, so that readers start afresh

    def clear(self) -> None:
        self.load_extension()
        self._db.add_to_setting("churn", self._db.value("SELECT count(*) FROM embeddings"))
        self._db.run(
            "DROP TABLE IF EXISTS vectors; DELETE FROM embeddings;"
            " UPDATE chunks SET vector = NULL WHERE vector IS NOT NULL;"
            " DELETE FROM meta WHERE key IN ('space', 'dimensions')"
        )
        self._db.add_to_setting("generation", 1)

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
        self._db.set_setting("dimensions", dimensions)
