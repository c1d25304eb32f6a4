"""Who may read each file, as its platform last said. Files with the same grants share one set."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from backscroll.index.database import Database
from backscroll.records import Grant

# Triggers in the schema draw it anew with each change. A count could repeat in a restored file.
_VERSION = "grants_version"
_SETS_IN_USE = """
    SELECT source, key, grants FROM (SELECT DISTINCT source, grant_set FROM file_grants {}) used
    CROSS JOIN grant_sets ON key = grant_set"""


class GrantRead(NamedTuple):
    checked_ms: int  # when the last whole read of a source's grants began
    cursor: Any  # the connector's own


class Group(NamedTuple):
    read_ms: int
    members: list[str] | None  # principals; None if they could not be read


def _parse(stored: str) -> list[Grant] | None:
    grants = json.loads(stored)
    return None if grants is None else list(map(Grant._make, grants))


class Grants:
    """A file with no grants stored is unknown, and one whose set is None is unreadable."""

    def __init__(self, database: Database) -> None:
        self._db = database

    @property
    def version(self) -> int:
        return self._db.setting(_VERSION) or 0

    def last_read(self, source: int) -> GrantRead | None:
        sql = "SELECT checked_ms, cursor FROM grant_reads WHERE source = ?"
        rows = self._db.rows(sql, (source,))
        return GrantRead(rows[0][0], json.loads(rows[0][1])) if rows else None

    def save_read(self, source: int, read: GrantRead) -> None:
        sql = (
            "INSERT INTO grant_reads VALUES (?1, ?2, ?3)"
            " ON CONFLICT (source) DO UPDATE SET checked_ms = ?2, cursor = ?3"
        )
        self._db.run(sql, (source, read.checked_ms, json.dumps(read.cursor)))

    def of_file(self, file: int) -> list[Grant] | None:
        sql = "SELECT grants FROM file_grants JOIN grant_sets ON key = grant_set WHERE file = ?"
        return _parse(self._db.value(sql, (file,)) or "null")

    def digests(self, source: int) -> dict[int, str]:
        """Return the connector's digest of each known file's sharing, by the file's key."""
        sql = "SELECT file, digest FROM file_grants WHERE source = ?"
        return dict(self._db.rows(sql, (source,)))

    def put(self, source: int, file: int, grants: Iterable[Grant] | None, digest: str) -> None:
        stored = json.dumps(None if grants is None else sorted(set(grants)))
        sql = (
            "SELECT grants, digest FROM file_grants JOIN grant_sets ON key = grant_set"
            " WHERE file = ?"
        )
        if self._db.rows(sql, (file,)) == [(stored, digest)]:
            return
        self.drop(file)
        self._db.run("INSERT INTO grant_sets (grants) VALUES (?) ON CONFLICT DO NOTHING", (stored,))
        self._db.run(
            "INSERT INTO file_grants SELECT ?, ?, key, ? FROM grant_sets WHERE grants = ?",
            (file, source, digest, stored),
        )

    def drop(self, file: int) -> None:
        self._db.run("DELETE FROM file_grants WHERE file = ?", (file,))

    def holds_any(self, source: int) -> bool:
        sql = "SELECT 1 FROM file_grants WHERE source = ? LIMIT 1"
        return bool(self.last_read(source) or self._db.value(sql, (source,)))

    def clear(self, source: int) -> None:
        for table in ("file_grants", "grant_groups", "grant_reads"):
            self._db.run(f"DELETE FROM {table} WHERE source = ?", (source,))

    def unreadable_count(self, source: int) -> int:
        sql = (
            "SELECT count(*) FROM file_grants WHERE source = ?"
            " AND grant_set = (SELECT key FROM grant_sets WHERE grants = 'null')"
        )
        return int(self._db.value(sql, (source,)))

    def groups_in_use(self, source: int) -> set[str]:
        rows = self._db.rows(_SETS_IN_USE.format("WHERE source = ?"), (source,))
        return {grant.principal for row in rows for grant in _parse(row[2]) or () if grant.to_group}

    def groups(self, source: int) -> dict[str, Group]:
        sql = "SELECT principal, read_ms, members FROM grant_groups WHERE source = ?"
        rows = self._db.rows(sql, (source,))
        return {name: Group(read_ms, json.loads(members)) for name, read_ms, members in rows}

    def put_group(self, source: int, principal: str, group: Group) -> None:
        members = json.dumps(None if group.members is None else sorted(set(group.members)))
        self._db.run(
            "INSERT INTO grant_groups VALUES (?, ?, ?, ?) ON CONFLICT (source, principal)"
            " DO UPDATE SET read_ms = excluded.read_ms, members = excluded.members",
            (source, principal, group.read_ms, members),
        )

    def drop_group(self, source: int, principal: str) -> None:
        sql = "DELETE FROM grant_groups WHERE source = ? AND principal = ?"
        self._db.run(sql, (source, principal))

    def table(self) -> "GrantTable":
        rows = self._db.rows
        return GrantTable(
            self.version,
            rows(_SETS_IN_USE.format("") + " ORDER BY source, key"),
            self._db.stream("SELECT file, source, grant_set FROM file_grants"),
            self._db.stream("SELECT source, principal, members FROM grant_groups"),
        )


class GrantTable:
    """One department's grants in memory. It never changes, so calls share it without a lock.

    Each set of grants that a source uses has a slot, which is a bit of an integer. What a person
    may read is then a few integers joined by `or`, however many files there are. Slot 0 stands for
    the files whose grants are unknown, and is granted to nobody.
    """

    def __init__(
        self,
        version: int,
        sets: Sequence[Sequence[Any]],
        files: Iterable[Sequence[Any]],
        groups: Iterable[Sequence[Any]],
    ) -> None:
        self.version = version
        self.slot_count = len(sets) + 1
        self.source_slots: defaultdict[int, int] = defaultdict(int)
        # By principal, then by the time of expiry. A group's members are read for each source.
        self._slots: dict[tuple[int | None, str], dict[int, int]] = {}
        self._groups_of: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self.slot_of_set: dict[tuple[int, int], int] = {}  # by source and key
        for slot, (source, key, stored) in enumerate(sets, 1):
            self.slot_of_set[source, key] = slot
            self.source_slots[source] |= 1 << slot
            for grant in _parse(stored) or ():
                holder = (source if grant.to_group else None, grant.principal)
                by_expiry = self._slots.setdefault(holder, {})
                by_expiry[grant.expires_ms] = by_expiry.get(grant.expires_ms, 0) | 1 << slot
        self.slot_of_file = {file: self.slot_of_set[source, key] for file, source, key in files}
        for source, principal, members in groups:
            group = (source, principal)
            for member in json.loads(members) or ():
                self._groups_of[member].append(group)

    def granted(self, principals: Collection[str], time_ms: int) -> int:
        """Return the slots that these principals, or their groups, are granted at that time."""
        holders: list[tuple[int | None, str]] = [(None, one) for one in principals]
        holders += [group for one in principals for group in self._groups_of.get(one, ())]
        slots = 0
        for holder in holders:
            for expires_ms, granted in self._slots.get(holder, {}).items():
                if time_ms < expires_ms:
                    slots |= granted
        return slots
