"""Stored sources, with their checkpoints and failures."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any, Literal, NamedTuple

from backscroll.index.database import Database, Row
from backscroll.records import Source

_CLOSURE = "sync:closure"  # a checkpoint


def short_hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]


class SourceRow(NamedTuple):
    key: int
    handle: str
    source: Source
    connection: str
    withdrawn: bool
    hidden_until_ms: int
    synced_ms: int | None
    reconciled_ms: int | None
    pass_unfinished: bool
    rules: str
    derivation: str
    notices: str

    @property
    def label(self) -> str:
        return f"{self.connection}:{self.source.name}"


class StoredFailure(NamedTuple):
    source: str
    item: str
    reason: str


def _source_row(row: Row) -> SourceRow:
    key, handle, platform, source_id, name, title, link_base, public, *state = row
    source = Source(platform, source_id, name, title, link_base, bool(public))
    return SourceRow(key, handle, source, *state)


class Sources:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.withdrew = False

    def all(self) -> list[SourceRow]:
        return list(map(_source_row, self._db.rows("SELECT * FROM sources ORDER BY name, key")))

    def get(self, key: int) -> SourceRow:
        return _source_row(self._db.rows("SELECT * FROM sources WHERE key = ?", (key,))[0])

    def by_handle(self, handle: str) -> SourceRow | None:
        rows = self._db.rows("SELECT * FROM sources WHERE handle = ?", (handle,))
        return _source_row(rows[0]) if rows else None

    def by_id(self, source: Source) -> SourceRow | None:
        sql = "SELECT * FROM sources WHERE id = ? AND platform = ? ORDER BY name, key LIMIT 1"
        rows = self._db.rows(sql, (source.id, source.platform))
        return _source_row(rows[0]) if rows else None

    def add(self, connection: str, source: Source, handle: str | None = None) -> SourceRow:
        # Made from the identity, so that refs also survive building the index afresh.
        handle = handle or short_hash(source.platform, source.id or f"{connection}:{source.name}")
        key = self._db.value(
            "INSERT INTO sources (handle, platform, id, name, title, link_base, public, connection)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING key",
            (handle, *astuple(source)[:6], connection),
        )
        return self.get(key)

    def describe(self, key: int, connection: str, source: Source) -> SourceRow:
        return self.update(
            key,
            connection=connection,
            id=source.id,
            name=source.name,
            title=source.title,
            link_base=source.link_base,
            public=source.public,
        )

    def update(self, key: int, **columns: Any) -> SourceRow:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self._db.run(f"UPDATE sources SET {assignments} WHERE key = ?", (*columns.values(), key))
        return self.get(key)

    def withdraw(self, key: int) -> None:
        """Out of search until a whole read has caught up with what happened meanwhile."""
        self.withdrew = True
        self.update(key, withdrawn=True, reconciled_ms=None, pass_unfinished=False)

    def remove(self, row: SourceRow) -> None:
        """Remove the source and its records. Its chunks are the caller's to remove."""
        self._db.run(
            "DELETE FROM sections WHERE file IN (SELECT key FROM files WHERE source = ?)",
            (row.key,),
        )
        for table in ("messages", "files", "authors", "checkpoints"):
            self._db.run(f"DELETE FROM {table} WHERE source = ?", (row.key,))
        self._db.run("DELETE FROM failures WHERE source = ?", (row.label,))
        self._db.run("DELETE FROM sources WHERE key = ?", (row.key,))

    def checkpoint(self, source: int, key: str) -> Any:
        sql = "SELECT value FROM checkpoints WHERE source = ? AND key = ?"
        return json.loads(self._db.value(sql, (source, key)) or "null")

    def checkpoints(self, source: int, prefix: str = "") -> dict[str, Any]:
        rows = self._db.rows(
            "SELECT key, value FROM checkpoints WHERE source = ? AND key >= ? AND key < ?"
            " ORDER BY key",
            (source, prefix, prefix + "\U0010ffff"),
        )
        return {key: json.loads(value) for key, value in rows}

    def save_checkpoint(self, source: int, key: str, value: Any) -> None:
        if value is None:
            self._db.run("DELETE FROM checkpoints WHERE source = ? AND key = ?", (source, key))
        else:
            self._db.run(
                "INSERT INTO checkpoints VALUES (?1, ?2, ?3)"
                " ON CONFLICT (source, key) DO UPDATE SET value = ?3",
                (source, key, json.dumps(value)),
            )

    def closures(self) -> dict[int, str]:
        """Return, by key, the sources that their platform has archived or deleted."""
        sql = "SELECT source, value FROM checkpoints WHERE source IN (SELECT key FROM sources)"
        rows = self._db.rows(f"{sql} AND key = ?", (_CLOSURE,))
        return {key: json.loads(value) for key, value in rows}

    def set_closure(self, source: int, closure: Literal["archived", "deleted"] | None) -> None:
        self.save_checkpoint(source, _CLOSURE, closure)

    def failures(self) -> list[StoredFailure]:
        sql = "SELECT source, item, reason FROM failures ORDER BY rowid"
        return list(map(StoredFailure._make, self._db.rows(sql)))

    def failure_reasons(self) -> dict[str, str]:
        """Return one reason for each name that a failure is recorded under."""
        return dict(self._db.rows("SELECT source, min(reason) FROM failures GROUP BY source"))

    def clear_failures(self, names: Iterable[str]) -> None:
        self._db.run_many("DELETE FROM failures WHERE source = ?", [(name,) for name in names])

    def replace_failures(self, failures: list[StoredFailure]) -> None:
        self._db.run("DELETE FROM failures")
        self._db.run_many("INSERT INTO failures VALUES (?, ?, ?)", failures)
