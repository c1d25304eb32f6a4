"""The people and bots that wrote a source's items."""

from collections.abc import Iterable, Sequence
from typing import Any

from backscroll.index.database import Database
from backscroll.index.scope import HiddenSql
from backscroll.records import Author

_COLUMNS = "id, username, full_name, nickname, own_bot, title"
_WITH_SHOWN_ITEMS = """AND (
    EXISTS (SELECT 1 FROM messages m WHERE {}author = a.key)
    OR EXISTS (SELECT 1 FROM files WHERE {}author = a.key))"""


def _author(row: Sequence[Any]) -> Author:
    return Author(row[0], row[1], row[2], row[3], bool(row[4]), row[5])


class Authors:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.hidden = HiddenSql()  # see `Index.hide`

    def of(self, source: int) -> dict[int, Author]:
        shown = _WITH_SHOWN_ITEMS.format(*self.hidden) if any(self.hidden) else ""
        sql = f"SELECT key, {_COLUMNS} FROM authors a WHERE source = ? {shown} ORDER BY key"
        rows = self._db.rows(sql, (source,))
        return {key: _author(row) for key, *row in rows}

    def get(self, key: int) -> Author:
        sql = f"SELECT {_COLUMNS} FROM authors WHERE key = ?"
        return _author(self._db.rows(sql, (key,))[0])

    def among(self, keys: Iterable[int]) -> dict[int, Author]:
        sql = f"SELECT key, {_COLUMNS} FROM authors WHERE key IN (SELECT value FROM json_each(?))"
        return {row[0]: _author(row[1:]) for row in self._db.rows(sql, (list(keys),))}

    def bots(self) -> set[int]:
        """Return the keys of our own bots."""
        return set(self._db.column("SELECT key FROM authors WHERE own_bot"))

    def add(self, source: int, author: Author) -> int:
        sql = f"INSERT INTO authors (source, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING key"
        return int(self._db.value(sql, (source, *author)))

    def drop_unused(self, source: int, keys: set[int]) -> list[int]:
        """A person's name goes with their last item. Returns the keys dropped."""
        return self._db.column(
            "DELETE FROM authors WHERE key IN (SELECT value FROM json_each(?2))"
            " AND NOT EXISTS (SELECT 1 FROM messages WHERE author = authors.key)"
            " AND NOT EXISTS (SELECT 1 FROM files WHERE author = authors.key) AND source = ?1"
            " RETURNING key",
            (source, list(keys)),
        )
