"""Who asked for what, and what they were shown. It holds no result's text."""

import json
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from backscroll.clock import DAY_MS, now_ms
from backscroll.index.database import Database, Row, is_listed

NO_HITS, WEAK = "no_hits", "weak"  # outcomes of a query, besides `ok` and an error's code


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
    message: str | None = None  # the id of the message that asked, in `channel`
    unlisted: bool = False  # its question is not for other people to see

    @property
    def query(self) -> str:
        """The query of a search's first page, if that is what this call was."""
        is_first_page = self.tool == "rag_search" and not self.arguments.get("cursor")
        is_answered = self.outcome in ("ok", NO_HITS, WEAK)
        query = self.arguments.get("query") if is_first_page and is_answered else None
        return " ".join(str(query or "").split())


_COLUMNS = ", ".join(Call._fields)
_CALLS = f"SELECT {_COLUMNS} FROM calls"


def _call(row: Row) -> Call:
    return Call._make((*row[:6], json.loads(row[6]), json.loads(row[7]), *row[8:]))


class AuditLog:
    """Safe to share between threads."""

    def __init__(self, database: Database) -> None:
        self._db = self.database = database
        self._lock = threading.Lock()

    def add(self, call: Call) -> None:
        values = (*call[:6], json.dumps(call.arguments, ensure_ascii=False), json.dumps(call.refs))
        sql = f"INSERT INTO calls ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        with self._lock:
            self._db.run(sql, (*values, *call[8:]))

    def expire(self, before_ms: int) -> None:
        """A call dated in the future goes once a call that was logged after it has."""
        sql = (
            "DELETE FROM calls WHERE time_ms < ?1 OR (time_ms > ?2"
            " AND rowid < (SELECT max(rowid) FROM calls WHERE time_ms < ?1))"
        )
        with self._lock:
            self._db.run(sql, (before_ms, now_ms() + DAY_MS))
            self._db.release_removed()  # even if none went, as an earlier try may have failed

    def recent(self, department: str | None, limit: int) -> list[Call]:
        sql = f"{_CALLS} WHERE department = coalesce(?, department) ORDER BY rowid DESC"
        with self._lock:
            return list(map(_call, self._db.rows(f"{sql} LIMIT ?", (department, limit))))

    def listed(
        self, department: str, channels: Iterable[str], since_ms: int, limit: int
    ) -> list[Call]:
        """Return the latest calls from these channels or from none, oldest first."""
        with self._lock:
            rows = self._db.rows(
                f"{_CALLS} WHERE department = ? AND time_ms >= ? AND NOT unlisted"
                " AND (channel IS NULL OR channel IN (SELECT value FROM json_each(?)))"
                " ORDER BY time_ms DESC, rowid DESC LIMIT ?",
                (department, since_ms, list(channels), limit),
            )
        return list(map(_call, reversed(rows)))

    def questions(self, message_ids: Iterable[str]) -> set[str]:
        """Return those of the messages that a call was made to answer."""
        sql = "SELECT message FROM calls WHERE message IN (SELECT value FROM json_each(?))"
        with self._lock:
            return set(self._db.column(sql, (list(message_ids),)))

    def showing(self, refs: Iterable[str]) -> list[Call]:
        """The calls that returned any of these, oldest first."""
        with self._lock:
            rows = self._db.rows(
                f"{_CALLS} WHERE EXISTS (SELECT 1 FROM json_each(refs)"
                f" WHERE {is_listed('value', '?')}) ORDER BY rowid",
                (list(refs),),
            )
        return list(map(_call, rows))

    def close(self) -> None:
        with self._lock:
            self._db.close()
