"""One department's records, chunks, terms and vectors."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

from backscroll.index.authors import Authors
from backscroll.index.chunks import Chunks
from backscroll.index.database import Database
from backscroll.index.files import FileRow, Files
from backscroll.index.filters import Conditions, Filters
from backscroll.index.grants import Grants
from backscroll.index.messages import Messages, Position, Post
from backscroll.index.scope import Hidden, HiddenSql
from backscroll.index.sources import SourceRow, Sources
from backscroll.index.term_index import TermIndex
from backscroll.index.terms import ANALYSER_VERSION
from backscroll.index.vectors import Vectors


class Index(ABC):
    def __init__(
        self,
        department: str,
        database: Database,
        terms: TermIndex,
        vectors: Vectors,
        messages: Messages,
    ) -> None:
        self.department = department
        self.database = database
        self.transaction = database.transaction
        self.sources = Sources(database)
        self.authors = Authors(database)
        self.messages = messages
        self.files = Files(database)
        self.grants = Grants(database)
        self.chunks = Chunks(database, terms)
        self.terms = terms
        self.vectors = vectors
        self._version: tuple[int, int] | None = None
        try:
            # Before any write, since erasing with another analyser would leave terms behind.
            if database.mode != "read" and database.setting("analyser") != ANALYSER_VERSION:
                with self.transaction():
                    self.chunks.analyse_again()
        except BaseException:
            self.close()
            raise

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """What tells these tables from any that take their place, as when a backup is restored."""

    @property
    @abstractmethod
    def can_read_aside(self) -> bool:
        """Whether a second connection should read vectors while this one is in a snapshot."""

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the department as of one moment, whatever a writer commits."""
        self._version = None
        with self.transaction():
            yield

    def renew_snapshot(self) -> None:
        """Move the open snapshot on to the latest commit."""
        self._version = None
        self.database.renew_snapshot()

    @property
    def version(self) -> tuple[int, int]:
        """The snapshot's counts of changes to chunks, and to vectors."""
        if self._version is None:
            setting = self.database.setting
            self._version = (setting("generation") or 0, setting("vector_generation") or 0)
        return self._version

    def hide(self, hidden: Hidden) -> None:
        """Leave these items out of the posts, files and authors read, until the next call."""
        sql = self._hiding(hidden) if hidden else HiddenSql()
        self.messages.hidden = self.files.hidden = self.authors.hidden = sql

    @abstractmethod
    def _hiding(self, hidden: Hidden) -> HiddenSql: ...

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

    @abstractmethod
    def scrub(
        self, lock: AbstractContextManager[None] | None = None, *, quick: bool = False
    ) -> None:
        """Clear away what the store keeps of removed text. Every writer ends with this.

        `lock` is held for each step that writes. `quick` neither compacts nor waits for readers.
        """

    def shares_tables_with(self, other: "Index") -> bool:
        """As when two departments' names differ only in case, on a disk that ignores it."""
        return False

    def close(self) -> None:
        self.database.close()
