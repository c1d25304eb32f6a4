"""The people and bots that wrote a source's items."""

import json
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from backscroll.index.database import Database
from backscroll.index.scope import HiddenSql
from backscroll.records import Author
from backscroll.tuples import made

_COLUMNS = "id, username, full_name, nickname, own_bot, title"
_NAMES = """
    SELECT json_group_array(key), json_group_array(id), json_group_array(username),
           json_group_array(full_name), json_group_array(nickname)
    FROM authors WHERE key IN (SELECT value FROM json_each(?))"""
_HAS_MESSAGE = "EXISTS (SELECT 1 FROM message_counts WHERE author = authors.key)"
# This reads the whole source, but messages are hidden only until a forget rule has been applied.
_HAS_SHOWN_MESSAGE = "key IN (SELECT author FROM messages m WHERE {}m.source = ?1)"
_HAS_FILE = "EXISTS (SELECT 1 FROM files WHERE {}author = authors.key)"


def _author(row: Sequence[Any]) -> Author:
    return Author(row[0], row[1], row[2], row[3], bool(row[4]), row[5])


class Authors:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.hidden = HiddenSql()  # see `Index.hide`

    def of(self, source: int) -> dict[int, Author]:
        messages, files = self.hidden
        has_message = _HAS_SHOWN_MESSAGE.format(messages) if messages else _HAS_MESSAGE
        shown = f"AND ({has_message} OR {_HAS_FILE.format(files)})" if messages or files else ""
        sql = f"SELECT key, {_COLUMNS} FROM authors WHERE source = ?1 {shown} ORDER BY key"
        rows = self._db.rows(sql, (source,))
        return {key: _author(row) for key, *row in rows}

    def get(self, key: int) -> Author:
        sql = f"SELECT {_COLUMNS} FROM authors WHERE key = ?"
        return _author(self._db.rows(sql, (key,))[0])

    def names_of(self, keys: Iterable[int]) -> dict[int, Author]:
        """Return these authors with only their ids and names, as a count needs thousands."""
        (row,) = self._db.rows(_NAMES, (sorted(keys),))
        found, *names = (json.loads(column or "[]") for column in row)
        authors = made(Author, zip(*names, repeat(False), repeat("")))
        return dict(zip(found, authors, strict=True))

    def bots(self) -> set[int]:
        """Return the keys of our own bots."""
        return set(self._db.column("SELECT key FROM authors INDEXED BY own_bots WHERE own_bot"))

    def add(self, source: int, author: Author) -> int:
        sql = f"INSERT INTO authors (source, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING key"
        return int(self._db.value(sql, (source, *author)))

    def drop_unused(self, source: int, keys: set[int]) -> list[int]:
        """A person's name goes with their last item. Returns the keys dropped."""
        return self._db.column(
            "DELETE FROM authors WHERE key IN (SELECT value FROM json_each(?2))"
            f" AND NOT {_HAS_MESSAGE} AND NOT {_HAS_FILE.format('')} AND source = ?1 RETURNING key",
            (source, list(keys)),
        )
