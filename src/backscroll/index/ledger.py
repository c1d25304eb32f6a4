"""What outlives any department's index: bindings, forget rules, tombstones and past runs.

It holds identities, hashes and counts, and never indexed text.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from backscroll.index.database import Database
from backscroll.index.marks import advance_mark

RUNS_KEPT = 2000


class ForgetRule(NamedTuple):
    id: int
    kind: str
    label: str
    created_ms: int
    hashes: frozenset[int]
    department: str | None = None  # None for all of them
    sources: frozenset[str] = frozenset()  # handles that it held then, which may since have moved

    @property
    def stamp(self) -> str:
        """How a source records that the rule has been applied to it."""
        return f"{self.id}@{self.created_ms}"

    def reaches(self, department: str, handle: str) -> bool:
        return self.department in (None, department) or handle in self.sources


def parse_rule(row: Sequence[Any]) -> ForgetRule:
    hashes, sources = frozenset(json.loads(row[4])), frozenset(json.loads(row[6]))
    return ForgetRule._make((*row[:4], hashes, row[5], sources))


def key_hash(key: str) -> int:
    """Keys are stored hashed, as a file's path is both its identity and indexed text."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], signed=True)


class Ledger:
    """Each change that must not be lost advances its mark."""

    def __init__(self, database: Database) -> None:
        self._db = self.database = database

    def bindings(self) -> dict[str, list[str]]:
        return {name: json.loads(ids) for name, ids in self._db.rows("SELECT * FROM bindings")}

    def save_bindings(self, bindings: dict[str, list[str]]) -> None:
        if bindings != self.bindings():
            with self._db.transaction():
                self._db.run("DELETE FROM bindings")
                rows = [(name, json.dumps(ids)) for name, ids in bindings.items()]
                self._db.run_many("INSERT INTO bindings VALUES (?, ?)", rows)
                advance_mark(self._db)

    def first_ids(self) -> dict[str, str]:
        """Each new id that a platform gave a source, oldest first, and the source's first id."""
        return dict(json.loads(self._db.setting("first_ids") or "{}"))

    def save_first_ids(self, first_ids: dict[str, str]) -> None:
        if first_ids != self.first_ids():
            with self._db.transaction():
                self._db.set_setting("first_ids", json.dumps(first_ids))
                advance_mark(self._db)

    def rules(self) -> list[ForgetRule]:
        return list(map(parse_rule, self._db.rows("SELECT * FROM rules ORDER BY id")))

    def rule_ids(self) -> list[int]:
        return self._db.column("SELECT id FROM rules ORDER BY id")

    def add_rule(self, rule: ForgetRule) -> int:
        hashes, sources = json.dumps(sorted(rule.hashes)), json.dumps(sorted(rule.sources))
        sql = (
            "INSERT INTO rules (kind, label, created_ms, hashes, department, sources)"
            " VALUES (?, ?, ?, ?, ?, ?) RETURNING id"
        )
        with self._db.transaction():
            advance_mark(self._db)
            return int(self._db.value(sql, (*rule[1:4], hashes, rule.department, sources)))

    def remove_rule(self, rule_id: int) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM rules WHERE id = ?", (rule_id,))
            advance_mark(self._db)

    def bury(self, keys: list[str]) -> None:
        if keys:
            with self._db.transaction():
                sql = "INSERT INTO tombstones VALUES (?) ON CONFLICT DO NOTHING"
                self._db.run_many(sql, [(key_hash(key),) for key in keys])
                advance_mark(self._db)

    def has_tombstones(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM tombstones LIMIT 1"))

    def is_buried(self, keys: Iterable[str]) -> bool:
        sql = "SELECT 1 FROM tombstones WHERE hash = ?"
        return any(self._db.value(sql, (key_hash(key),)) for key in keys)

    def add_run(self, department: str, summary: dict[str, Any]) -> None:
        with self._db.transaction():
            sql = "INSERT INTO runs (department, summary) VALUES (?, ?) RETURNING id"
            newest = self._db.value(sql, (department, json.dumps(summary)))
            self._db.run("DELETE FROM runs WHERE id <= ?", (newest - RUNS_KEPT,))

    def runs(self, department: str, limit: int) -> list[dict[str, Any]]:
        sql = "SELECT summary FROM runs WHERE department = ? ORDER BY id DESC LIMIT ?"
        return list(map(json.loads, self._db.column(sql, (department, limit))))

    def tokens_by_month(self, department: str) -> dict[str, int]:
        return dict(sorted(json.loads(self._db.setting(f"tokens:{department}") or "{}").items()))

    def add_tokens(self, department: str, month: str, tokens: int) -> None:
        with self._db.transaction():
            months = self.tokens_by_month(department)
            months[month] = months.get(month, 0) + tokens
            self._db.set_setting(f"tokens:{department}", json.dumps(months))

    @property
    def last_sync_ms(self) -> int | None:
        """When the last sync of every department that met no failure began."""
        time_ms: int | None = self._db.setting("last_sync_ms")
        return time_ms

    def note_clean_sync(self, started_ms: int) -> None:
        self._db.set_setting("last_sync_ms", started_ms)

    @property
    def last_notice(self) -> tuple[str, int]:
        text, time_ms = json.loads(self._db.setting("last_notice") or '["", 0]')
        return text, time_ms

    def note_notice(self, text: str, time_ms: int) -> None:
        self._db.set_setting("last_notice", json.dumps([text, time_ms]))

    def check(self) -> None:
        self._db.check()

    def close(self) -> None:
        self._db.close()
