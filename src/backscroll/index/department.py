"""One department's file."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from backscroll.index.authors import Authors
from backscroll.index.chunks import Chunks
from backscroll.index.database import Database, Mode
from backscroll.index.files import FileRow, Files
from backscroll.index.filters import Conditions, Filters
from backscroll.index.grants import Grants
from backscroll.index.messages import Messages, Position, Post
from backscroll.index.schema import MIGRATIONS
from backscroll.index.scope import Hidden
from backscroll.index.sources import SourceRow, Sources
from backscroll.index.terms import ANALYSER_VERSION
from backscroll.index.vectors import Vectors

# The file is rewritten once this share of its chunks has been replaced or removed.
COMPACT_AT_CHURN = 0.25
READER_CACHE_KB = 1000  # a search seldom reads a page twice, and the system caches them anyway


class Index:
    def __init__(self, path: Path, mode: Mode) -> None:
        self.department = path.stem
        # Tells this file from one that takes its place, as when a backup is restored.
        inode = None
        with suppress(OSError):
            inode = path.stat().st_ino
        self.database = Database(path, MIGRATIONS, mode)
        self.identity = inode if self.database.on_disk else None
        if mode == "read":
            self.database.run(f"PRAGMA cache_size = -{READER_CACHE_KB}")
        self.transaction = self.database.transaction
        self.sources = Sources(self.database)
        self.authors = Authors(self.database)
        self.messages = Messages(self.database)
        self.files = Files(self.database)
        self.grants = Grants(self.database)
        self.chunks = Chunks(self.database)
        self.vectors = Vectors(self.database)
        self._hidden: list[Hidden] = []  # what SQL asks, once anything has been hidden
        self._version: tuple[int, int] | None = None
        # Before any write, since erasing with another analyser would leave terms behind.
        if mode != "read" and self.database.setting("analyser") != ANALYSER_VERSION:
            try:
                with self.transaction():
                    self.chunks.analyse_again()
            except BaseException:
                self.close()
                raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the file as of one moment, whatever a writer commits."""
        self._version = None
        with self.transaction():
            yield

    def renew_snapshot(self) -> None:
        """Move the open snapshot on to the latest commit."""
        self._version = None
        self.database.run("COMMIT; BEGIN")

    @property
    def version(self) -> tuple[int, int]:
        """The snapshot's counts of changes to chunks, and to vectors."""
        if self._version is None:
            setting = self.database.setting
            self._version = (setting("generation") or 0, setting("vector_generation") or 0)
        return self._version

    def hide(self, hidden: Hidden) -> None:
        """Leave these items out of the posts, files and authors read, until the next call."""
        latest = self._hidden
        if hidden and not latest:  # only once, as defining a function discards prepared statements
            define = self.database.connection.create_scalar_function
            define("hidden_message", lambda *message: message in latest[0].messages, 2)
            define("hidden_file", lambda *file: latest[0].has_file(*file), 2)
        if hidden:
            latest[:] = [hidden]
        self.messages.hiding = bool(hidden.messages)
        self.files.hiding = self.authors.hiding = bool(hidden)

    def period(
        self,
        source: int,
        filters: Filters,
        start: Position,
        end: Position,
        limit: int,
        *,
        back: bool,
    ) -> list[Post] | list[FileRow]:
        """Return the first items of the filters' kind that pass in a range, or the last."""
        table = self.files if filters.kind == "document" else self.messages
        only = Conditions.of(filters, self.department)
        return table.period(source, start, end, limit, only=only, back=back)

    def item_count(self, source: int) -> int:
        return self.messages.count(source) + self.files.count(source)

    def remove_source(self, row: SourceRow) -> None:
        with self.transaction():
            self.vectors.drop_unused(self.chunks.remove(self.chunks.ids(row.key)))
            self.sources.remove(row)

    def scrub(
        self, lock: AbstractContextManager[None] | None = None, *, quick: bool = False
    ) -> None:
        """Leave nothing removed in the bytes on disk. Every writer ends with this.

        `lock` is held for each step that writes. `quick` neither compacts nor waits for readers.
        """
        database, lock = self.database, lock or nullcontext()
        if database.mode != "write":
            return
        with lock, self.transaction():
            self.chunks.scrub()
        database.truncate_log(patient=not quick)  # first, since compacting needs room and may fail
        if not quick and self._churned():
            try:
                with lock, self.transaction():
                    self.vectors.compact()
                with lock:
                    database.run("VACUUM")
                    database.set_setting("churn", 0)
            finally:
                database.truncate_log()

    def _churned(self) -> bool:
        churn = self.database.setting("churn") or 0
        if not churn:
            return False
        # Counts no further than it must, so that a small change costs the same in any file.
        enough = int(churn / COMPACT_AT_CHURN)
        sql = "SELECT 1 FROM chunks LIMIT 1 OFFSET ?"
        return self.database.value(sql, (enough,)) is None

    def close(self) -> None:
        self.database.close()
