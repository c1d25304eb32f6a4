"""Small texts in a table, under advisory locks."""

from contextlib import AbstractContextManager
from math import ceil

from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.locks import AdvisoryLock
from backscroll.index.postgres.schema import RUNNING
from backscroll.index.postgres.server import Server


class KeyValueTable:
    def __init__(self, server: Server, kind: str) -> None:
        self._server = server
        self._kind = kind

    def lock(self, name: str, seconds: float) -> AbstractContextManager[object]:
        return AdvisoryLock(self._server, f"{self._kind} {name}", wait_ms=ceil(seconds * 1000))

    def get(self, key: str) -> str | None:
        sql = "SELECT value FROM key_values WHERE kind = ? AND key = ?"
        value: str | None = self._table().value(sql, (self._kind, key))
        return value

    def all(self) -> dict[str, str]:
        sql = "SELECT key, value FROM key_values WHERE kind = ?"
        return dict(self._table().rows(sql, (self._kind,)))

    def put(self, key: str, value: str) -> None:
        self._table().run(
            "INSERT INTO key_values VALUES (?1, ?2, ?3)"
            " ON CONFLICT (kind, key) DO UPDATE SET value = ?3",
            (self._kind, key, value),
        )

    def _table(self) -> PostgresDatabase:
        return PostgresDatabase(self._server, RUNNING, "write", shared=True)
