"""The people and bots that wrote a source's items."""

import json

from backscroll.index.database import Database
from backscroll.records import Author


class Authors:
    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, source: int) -> dict[int, Author]:
        rows = self._db.rows(
            "SELECT key, id, username, full_name, nickname, own_bot FROM authors WHERE source = ?",
            (source,),
        )
        return {row[0]: Author._make((*row[1:5], bool(row[5]))) for row in rows}

    def get(self, key: int) -> Author:
        sql = "SELECT id, username, full_name, nickname, own_bot FROM authors WHERE key = ?"
        return Author._make(self._db.rows(sql, (key,))[0])

    def add(self, source: int, author: Author) -> int:
        sql = "INSERT INTO authors VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        return self._db.insert(sql, (source, *author))

    def drop_unused(self, source: int, keys: set[int]) -> list[int]:
        """A person's name goes with their last item. Returns the keys dropped."""
        return self._db.column(
            "DELETE FROM authors WHERE key IN (SELECT value FROM json_each(?2))"
            " AND NOT EXISTS (SELECT 1 FROM messages WHERE author = authors.key)"
            " AND NOT EXISTS (SELECT 1 FROM files WHERE author = authors.key) AND source = ?1"
            " RETURNING key",
            (source, json.dumps(list(keys))),
        )
