"""One department's file."""

from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from backscroll.index.database import Mode
from backscroll.index.department import Index
from backscroll.index.messages import Messages
from backscroll.index.scope import Hidden, HiddenSql
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.schema import MIGRATIONS
from backscroll.index.sqlite.term_index import Fts5Index
from backscroll.index.sqlite.vectors import SqliteVectors

# The file is rewritten once this share of its chunks has been replaced or removed.
COMPACT_AT_CHURN = 0.25
READER_CACHE_KB = 250  # a search seldom reads a page twice, and the system caches them anyway


class SqliteIndex(Index):
    database: SqliteDatabase
    terms: Fts5Index
    vectors: SqliteVectors

    def __init__(self, path: Path, mode: Mode) -> None:
        inode = None
        with suppress(OSError):
            inode = path.stat().st_ino
        database = SqliteDatabase(path, MIGRATIONS, mode)
        self._inode = inode if database.on_disk else None
        if mode == "read":
            database.limit_cache(READER_CACHE_KB)
        self._hidden: list[Hidden] = []  # what SQL asks, once anything has been hidden
        terms, vectors = Fts5Index(database), SqliteVectors(database)
        super().__init__(path.stem, database, terms, vectors, Messages(database))

    @property
    def identity(self) -> int | None:
        return self._inode

    @property
    def can_read_aside(self) -> bool:
        # Without a log, a writer that waits for this snapshot would bar a second reader.
        return self.database.has_log

    def _hiding(self, hidden: Hidden) -> HiddenSql:
        latest = self._hidden
        if not latest:  # only once, as defining a function discards prepared statements
            define = self.database.connection.create_scalar_function
            define("hidden_message", lambda *message: message in latest[0].messages, 2)
            define("hidden_file", lambda *file: latest[0].has_file(*file), 2)
        latest[:] = [hidden]
        return HiddenSql(
            "NOT hidden_message(m.source, m.id) AND " if hidden.messages else "",
            "NOT hidden_file(files.source, files.key) AND ",
        )

    def scrub(
        self, lock: AbstractContextManager[None] | None = None, *, quick: bool = False
    ) -> None:
        """Leave nothing removed in the bytes on disk."""
        database, lock = self.database, lock or nullcontext()
        if database.mode != "write":
            return
        with lock, self.transaction():
            self.terms.scrub(self.chunks.analyse_again)
        # First, since compacting needs room and may fail.
        database.release_removed(patient=not quick)
        if not quick and self._churned():
            try:
                with lock, self.transaction():
                    self.vectors.compact()
                with lock:
                    database.run("VACUUM")
                    database.set_setting("churn", 0)
            finally:
                database.release_removed()

    def _churned(self) -> bool:
        churn = self.database.setting("churn") or 0
        if not churn:
            return False
        # Counts no further than it must, so that a small change costs the same in any file.
        enough = int(churn / COMPACT_AT_CHURN)
        sql = "SELECT 1 FROM chunks LIMIT 1 OFFSET ?"
        return self.database.value(sql, (enough,)) is None

    def shares_tables_with(self, other: Index) -> bool:
        if not (isinstance(other, SqliteIndex) and other.database.on_disk):
            return False
        return self.database.path.samefile(other.database.path)
