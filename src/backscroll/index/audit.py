"""Who asked for what, and what they were shown. It holds no result's text."""

import json
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from backscroll.clock import DAY_MS, now_ms
from backscroll.index.database import Database, Mode, Row
from backscroll.index.store import AUDIT_FILE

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


def _call(row: Row) -> Call:
    return Call._make((*row[:6], json.loads(row[6]), json.loads(row[7])))


class AuditLog:
    """Safe to share between threads."""

    def __init__(self, folder: Path, mode: Mode) -> None:
        self.database = self._db = Database(folder / AUDIT_FILE, MIGRATIONS, mode)
        self._lock = threading.Lock()

    def add(self, call: Call) -> None:
        values = (*call[:6], json.dumps(call.arguments, ensure_ascii=False), json.dumps(call.refs))
        with self._lock:
            self._db.run("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)

    def expire(self, before_ms: int) -> None:
        """A call dated in the future goes once a call that was logged after it has."""
        sql = (
            "DELETE FROM calls WHERE time_ms < ?1 OR (time_ms > ?2"
            " AND rowid < (SELECT max(rowid) FROM calls WHERE time_ms < ?1)) RETURNING 1"
        )
        with self._lock:
            if self._db.rows(sql, (before_ms, now_ms() + DAY_MS)):
                self._db.truncate_log()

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
