"""One set of tables, in either store.

The table classes share their SQL. It is SQLite's, kept to what `postgres/dialect.py` can translate.
A list or tuple may be given for `IN (SELECT value FROM json_each(?))`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

# `rehearse` writes to a private, temporary copy. `inspect` reads an older format.
Mode = Literal["read", "write", "rehearse", "inspect"]
Row = tuple[Any, ...]

NO_LIMIT = 2**62


def is_listed(column: str, parameter: str) -> str:
    """Return a test of each row against a long list of texts, where no index finds the rows.

    PostgreSQL hashes the list only in this form, and otherwise walks it for every row.
    """
    return f"(({column} IN (SELECT value FROM json_each({parameter}))) IS TRUE)"


class Database(ABC):
    """Every method raises `StorageError` for a fault of the store."""

    name: str  # for messages
    mode: Mode

    @abstractmethod
    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        """As `rows`, without holding them all."""

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def value(self, sql: str, values: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    def column(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, values)]

    def run(self, sql: str, values: Sequence[Any] = ()) -> None:
        self.rows(sql, values)

    def setting(self, key: str) -> Any:
        return self.value("SELECT value FROM meta WHERE key = ?", (key,))

    def set_setting(self, key: str, value: Any) -> None:
        sql = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2"
        self.run(sql, (key, value))

    def add_to_setting(self, key: str, amount: int) -> None:
        self.set_setting(key, (self.setting(key) or 0) + amount)

    @property
    def has_settings(self) -> bool:
        return True

    @abstractmethod
    def take_keys(self, table: str, count: int) -> int:
        """Return the first of so many consecutive keys that no row has ever had."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing when writing, and one unchanging view when reading. It nests."""

    @abstractmethod
    def renew_snapshot(self) -> None:
        """Move a reader's open transaction on to the latest commit."""

    @abstractmethod
    def release_removed(self) -> None:
        """Let go of the old copies of removed rows. Call it outside a transaction."""

    @abstractmethod
    def limit_cache(self, kilobytes: int) -> None:
        """Bound what this connection keeps in our own memory."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the store finds itself damaged."""

    @abstractmethod
    def close(self) -> None: ...
