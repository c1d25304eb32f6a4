"""Who asked for what, and what they were shown. It holds no result's text."""

import json
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.clock import DAY_MS, now_ms
from backscroll.index.database import Database, Mode, Row
from backscroll.index.lock import open_upgraded

AUDIT_FILE = "audit.sqlite"
BUSY_TIMEOUT_MS = 1000  # every call waits behind it

MIGRATIONS = (
    """
    CREATE TABLE calls (
        time_ms INTEGER NOT NULL,
        department TEXT NOT NULL,
        asker TEXT,
        channel TEXT,
        tool TEXT NOT NULL,
        outcome TEXT NOT NULL,
        arguments TEXT NOT NULL,
        refs TEXT NOT NULL      -- of every message and file shown, not only each hit's first
    ) STRICT;
    CREATE INDEX calls_by_time ON calls (time_ms);
    """,
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;",
    "ALTER TABLE calls ADD COLUMN rule TEXT NOT NULL DEFAULT 'department';",
)


class Call(NamedTuple):
    time_ms: int
    department: str
    asker: str | None
    channel: str | None
    tool: str
    outcome: str
    arguments: dict[str, Any]
    refs: list[str]
    rule: str = "department"  # the case of the access rules that applied


def _call(row: Row) -> Call:
    return Call._make((*row[:6], json.loads(row[6]), json.loads(row[7]), row[8]))


class AuditLog:
    """Safe to share between threads."""

    def __init__(self, folder: Path, mode: Mode, *, locked: bool = False) -> None:
        """Calls are logged without the writers' lock. `locked` says that the caller holds it."""
        path = folder / AUDIT_FILE
        opener = partial(Database, path, MIGRATIONS)
        self._db = open_upgraded(
            path, lambda: opener(mode, locked=locked), lambda: opener("write").close()
        )
        self.database = self._db
        if mode == "write":
            # It only appends, so a writer's usual page cache would fill for nothing.
            self._db.run(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}; PRAGMA cache_size = 50")
        self._lock = threading.Lock()

    def add(self, call: Call) -> None:
        values = (*call[:6], json.dumps(call.arguments, ensure_ascii=False), json.dumps(call.refs))
        with self._lock:
            self._db.run(
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*values, call.rule)
            )

    def expire(self, before_ms: int) -> None:
        """A call dated in the future goes once a call that was logged after it has."""
        sql = (
            "DELETE FROM calls WHERE time_ms < ?1 OR (time_ms > ?2"
            " AND rowid < (SELECT max(rowid) FROM calls WHERE time_ms < ?1))"
        )
        with self._lock:
            self._db.run(sql, (before_ms, now_ms() + DAY_MS))
            self._db.truncate_log()  # even if none went, as an earlier try may have failed here

    def recent(self, department: str | None, limit: int) -> list[Call]:
        sql = "SELECT * FROM calls WHERE department = coalesce(?, department) ORDER BY rowid DESC"
        with self._lock:
            return list(map(_call, self._db.rows(f"{sql} LIMIT ?", (department, limit))))

    def showing(self, refs: Iterable[str]) -> list[Call]:
        """The calls that returned any of these, oldest first."""
        with self._lock:
            rows = self._db.rows(
                "SELECT * FROM calls WHERE EXISTS (SELECT 1 FROM json_each(refs)"
                " WHERE value IN (SELECT value FROM json_each(?))) ORDER BY rowid",
                (json.dumps(list(refs)),),
            )
        return list(map(_call, rows))

    def close(self) -> None:
        with self._lock:
            self._db.close()
