"""Vectors: one byte a dimension in sqlite-vec, and one bit a dimension for the first pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from backscroll.errors import BackscrollError
from backscroll.index.chunks import chunk_text
from backscroll.index.database import Database

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

PAGE_ROWS = 256


def sign_codes(vectors: NDArray[np.float32] | NDArray[np.int8]) -> NDArray[np.uint8]:
    """Each row's signs as bits, padded to whole 64-bit words."""
    import numpy as np

    bits = np.packbits(vectors > 0, axis=1)
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))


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
        self, space: str, sources: Sequence[int], after: int, until: int
    ) -> Iterator[tuple[int, str]]:
        """The hashes and texts of those sources' chunks, in a range of ids, that `space` lacks."""
        keys = ",".join(map(str, sources))
        while True:
            rows = self._db.rows(
                "SELECT id, hash, context, body FROM chunks CROSS JOIN chunk_texts ON chunk = id"
                f" WHERE {self._lacking(space)} AND id > ? AND id <= ? AND +source IN ({keys})"
                " ORDER BY id LIMIT ?",
                (after, until, PAGE_ROWS),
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
        quantised = scaled.astype(np.int8)
        for hashed, vector, code in zip(hashes, quantised, sign_codes(quantised), strict=True):
            waiting = "chunks INDEXED BY unembedded_chunks"
            where = "WHERE hash = ?1 AND vector IS NULL"
            if not self._db.value(f"SELECT 1 FROM {waiting} {where} LIMIT 1", (hashed,)):
                continue  # its text went while the request was out
            sql = "INSERT INTO embeddings VALUES (NULL, ?, ?)"
            key = self._db.insert(sql, (hashed, code.tobytes()))
            sql = "INSERT INTO vectors (rowid, vector) VALUES (?, vec_int8(?))"
            self._db.run(sql, (key, vector.tobytes()))
            self._db.run(f"UPDATE {waiting} SET vector = ?2 {where}", (hashed, key))
        self._db.add_to_setting("generation", 1)

    def get(self, keys: Sequence[int]) -> NDArray[np.int8]:
        import numpy as np

        self.load_extension()
        sql = "SELECT vector FROM vectors WHERE rowid = ?"
        data = b"".join([self._db.value(sql, (key,)) for key in keys])
        return np.frombuffer(data, np.int8).reshape(len(keys), self.dimensions)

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
        """Drop what no chunk uses, and what has lost its other half, to be embedded again."""
        if self.space is not None:
            self.load_extension()
            self._db.run(
                "DELETE FROM embeddings WHERE id NOT IN (SELECT rowid FROM vectors)"
                " OR NOT EXISTS (SELECT 1 FROM chunks WHERE vector = embeddings.id);"
                " UPDATE chunks SET vector = NULL WHERE vector NOT IN (SELECT id FROM embeddings)"
            )
            sql = "SELECT rowid FROM vectors EXCEPT SELECT id FROM embeddings"
            self._db.run_many("DELETE FROM vectors WHERE rowid = ?", self._db.rows(sql))
            self._db.add_to_setting("generation", 1)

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
        # Small blocks: fetching one vector walks its block's pages.
        self._db.run(
            f"CREATE VIRTUAL TABLE vectors USING vec0(vector int8[{dimensions}], chunk_size=32)"
        )
        self._db.set_setting("dimensions", dimensions)
