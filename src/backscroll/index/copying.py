"""Reading the tables that both stores have, in one order and form, so that they can be compared."""

import hashlib
import marshal
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from backscroll.index.database import Database, Row

PAGE_ROWS = 2048


class Table(NamedTuple):
    order: str
    key: str | None = None  # the column whose values the store gives out
    columns: tuple[str, ...] = ()  # unless it is all of them


DEPARTMENT_TABLES = {
    "sources": Table("key", "key"),
    "checkpoints": Table("source, key"),
    "failures": Table("rowid"),
    "authors": Table("key", "key"),
    "messages": Table("key", "key"),
    "files": Table("key", "key"),
    "sections": Table("file, rowid"),
    "grant_sets": Table("key", "key"),
    "file_grants": Table("file"),
    "grant_groups": Table("source, principal"),
    "grant_reads": Table("source"),
    "chunks": Table("id", "id"),
    "chunk_texts": Table("chunk", columns=("chunk", "context", "body")),
    "embeddings": Table("id", "id", ("id", "hash", "crc")),  # the checksum stands for the vector
}
LEDGER_TABLES = {
    "bindings": Table("selector"),
    "rules": Table("id", "id"),
    "tombstones": Table("hash"),
    "runs": Table("id", "id"),
}
AUDIT_TABLES = {"calls": Table("rowid")}
_TABLES = DEPARTMENT_TABLES | LEDGER_TABLES | AUDIT_TABLES


class Tables(ABC):
    """One database's tables, whole rows at a time."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @abstractmethod
    def _expressions(self, table: str) -> Mapping[str, str]:
        """Return each shared column, with the SQL that reads it as SQLite would hold it."""

    @abstractmethod
    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def _counter(self, table: str, key: str) -> int:
        """Return the last key that was given out, or 0 if the store keeps no count."""

    @abstractmethod
    def set_last_key(self, table: str, key: str, last: int) -> None: ...

    def last_key(self, table: str, key: str) -> int:
        highest = self.database.value(f"SELECT max({key}) FROM {table}")
        return max(self._counter(table, key), int(highest or 0))

    def columns(self, table: str) -> Sequence[str]:
        return _TABLES[table].columns or sorted(self._expressions(table))

    def pages(self, table: str, skip: int = 0, *, without: str = "") -> Iterator[list[Row]]:
        """Call it inside a transaction."""
        expressions = self._expressions(table)
        listed = ", ".join(expressions[name] for name in self.columns(table) if name != without)
        sql = f"SELECT {listed} FROM {table} ORDER BY {_TABLES[table].order}"
        rows = islice(self.database.stream(sql), skip, None)
        while page := list(islice(rows, PAGE_ROWS)):
            yield page

    def digest(self, tables: Iterable[str], settings: object) -> str:
        """Return a hash of the rows, which is the same in either store."""
        digest = hashlib.sha256(repr(settings).encode())
        for table in tables:
            digest.update(table.encode())
            for page in self.pages(table, without="length"):  # which changes with the analyser
                digest.update(marshal.dumps(page, 2))  # later versions depend on objects' identity
        return digest.hexdigest()

    def copy_counters(self, source: "Tables", tables: Mapping[str, Table]) -> None:
        """See that no key is given out again, not even one whose row has gone."""
        for name, table in tables.items():
            if table.key and (last := source.last_key(name, table.key)):
                self.set_last_key(name, table.key, last)
