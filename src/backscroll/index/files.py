"""Stored files and their redacted text."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from backscroll.index.database import Database, is_listed
from backscroll.index.filters import Conditions
from backscroll.index.scope import HiddenSql
from backscroll.records import Section

# A skipped file is findable by name. A failed one keeps its earlier text. A forgotten one is a
# nameless stub, which spares downloading it again to learn that it is forgotten.
State = Literal["read", "skipped", "failed", "forgotten"]


class FileRow(NamedTuple):
    key: int | None
    source: int
    id: str
    message_id: str
    handle: str
    path: str
    parent: str | None
    time_ms: int
    author: int | None
    url: str | None
    fingerprint: str = ""
    state: State = "read"
    reason: str = ""
    bytes_hash: str = ""
    text_hash: str = ""
    outdated: int = 0
    missing: int = 0

    @property
    def position(self) -> tuple[int, str]:
        return self.time_ms, self.handle

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


_COLUMNS = ", ".join(FileRow._fields[1:])
_VALUES = ", ".join("?" * len(FileRow._fields[1:]))
_UPDATE = "DO UPDATE SET " + ", ".join(f"{one} = excluded.{one}" for one in FileRow._fields[1:])
_ADD = f"INSERT INTO files ({_COLUMNS}) VALUES ({_VALUES}) RETURNING key"
_REPLACE = f"INSERT INTO files VALUES (?, {_VALUES}) ON CONFLICT (key) {_UPDATE}"


class Files:
    _HAS_ID = "id = ?2"

    def __init__(self, database: Database) -> None:
        self._db = database
        self.hidden = HiddenSql()  # see `Index.hide`

    def get(self, key: int) -> FileRow | None:
        return next(iter(self._where("key = ?", key)), None)

    def of(self, source: int) -> list[FileRow]:
        return self._where("source = ? ORDER BY time_ms, key", source)

    def copies(self, source: int, file_id: str) -> list[FileRow]:
        """One row, or for an upload one for each message that shares it."""
        return self._where(f"source = ?1 AND {self._HAS_ID} ORDER BY message_id", source, file_id)

    def uploads(self, source: int, *message_ids: str) -> list[FileRow]:
        among = "message_id IN (SELECT value FROM json_each(?))"
        return self._where(f"source = ? AND {among} ORDER BY message_id, key", source, message_ids)

    def by_handle(self, source: int, handle: str) -> list[FileRow]:
        return self._where("handle = ? AND +source = ? ORDER BY key", handle, source)

    def missing(self, source: int) -> list[FileRow]:
        return self._where("source = ? AND missing ORDER BY key", source)

    def failed(self, source: int) -> list[FileRow]:
        return self._where("source = ? AND state = 'failed' ORDER BY key", source)

    def skipped(self, source: int) -> list[FileRow]:
        """Wholly or in part."""
        with_gaps = "state IN ('skipped', 'read') AND reason != ''"
        return self._where(f"source = ? AND {with_gaps} ORDER BY path", source)

    def period(
        self,
        source: int,
        start: tuple[int, str],
        end: tuple[int, str],
        limit: int,
        *,
        only: Conditions,
        back: bool,
    ) -> list[FileRow]:
        """The first `limit` files of a half-open range of time and handle, or the last."""
        order = "DESC" if back else "ASC"
        return self._where(
            f"source = ? AND {only.files}"
            " AND (time_ms, handle) >= (?, ?) AND (time_ms, handle) < (?, ?)"
            f" ORDER BY time_ms {order}, handle {order} LIMIT ?",
            *(source, *start, *end, limit),
        )

    def count(self, source: int) -> int:
        sql = "SELECT count(*) FROM files WHERE source = ? AND state != 'forgotten'"
        return int(self._db.value(sql, (source,)))

    def put(self, row: FileRow) -> int:
        if row.key is None:
            return int(self._db.value(_ADD, row[1:]))
        self._db.run(_REPLACE, row)
        return row.key

    def delete(self, key: int) -> None:
        self.set_sections(key, [])
        self._db.run("DELETE FROM files WHERE key = ?", (key,))

    def mark_missing(self, source: int, listed: frozenset[str]) -> None:
        self._db.run(
            "UPDATE files SET missing = NOT missing WHERE source = ? AND message_id = ''"
            f" AND missing = {is_listed('id', '?')}",
            (source, list(listed)),
        )

    def sections(self, key: int) -> list[Section]:
        rows = self._db.rows(
            "SELECT text, locator, headings, table_header, approximate FROM sections"
            " WHERE file = ? ORDER BY rowid",
            (key,),
        )
        return [
            Section(text, locator, tuple(json.loads(headings)), header, bool(approximate))
            for text, locator, headings, header, approximate in rows
        ]

    def set_sections(self, key: int, sections: Sequence[Section]) -> None:
        self._db.run("DELETE FROM sections WHERE file = ?", (key,))
        self._db.run_many(
            "INSERT INTO sections VALUES (?, ?, ?, ?, ?, ?)",
            (
                (key, locator, json.dumps(headings, ensure_ascii=False), header, approximate, text)
                for text, locator, headings, header, approximate in sections
            ),
        )

    def _where(self, where: str, *values: Any) -> list[FileRow]:
        rows = self._db.rows(f"SELECT * FROM files WHERE {self.hidden.files}{where}", values)
        return list(map(FileRow._make, rows))
