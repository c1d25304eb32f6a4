"""Stored messages, and the conversations that they form."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, tzinfo
from enum import IntEnum
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from backscroll.clock import QUARTER_HOUR_MS, local_time
from backscroll.index.database import NO_LIMIT, Database, is_listed
from backscroll.index.filters import Conditions
from backscroll.index.scope import HiddenSql
from backscroll.index.units import STREAM, THREAD
from backscroll.records import END_OF_TIME, ListedMessages
from backscroll.tuples import made

if TYPE_CHECKING:
    from backscroll.index.chunks import Place

# A message's place in its source: its time, then its id.
Position = tuple[int, str]
START: Position = (-END_OF_TIME, "")
END: Position = (END_OF_TIME, "")
PAGE_ROWS = 2000
# `missing` is 1 for a message that a listing lacked, and this for one that a plan's limit hid.
# No listing changes this value: only storing the message again does.
ONCE_HIDDEN = 2


class Origin(IntEnum):
    API = 0
    IMPORT = 1
    PROVISIONAL = 2  # imported under a made-up id


class MessageRow(NamedTuple):
    id: str
    time_ms: int
    author: int
    root_id: str | None
    origin: int
    edited_ms: int
    alias: str | None
    missing: int
    text: str
    mentions: str = ""  # folded user names, with a space between them
    pinned: int = 0
    reactions: str = ""  # see `pack_reactions`


def pack_reactions(reactions: Iterable[tuple[str, int]]) -> str:
    """Write emoji's short names and their counts as they are stored: `+1:3 tada:1`."""
    return " ".join(f"{name}:{count}" for name, count in reactions)


class Post(NamedTuple):
    """A message as a conversation shows it."""

    id: str
    time_ms: int
    speaker: str
    text: str
    author: int
    root_id: str | None
    origin: int
    own_bot: int
    mentions: str = ""  # these three are as in `MessageRow`
    pinned: int = 0
    reactions: str = ""
    has_uploads: int = 0  # which may all be hidden or forgotten

    @property
    def reaction_counts(self) -> dict[str, int]:
        pairs = (packed.rpartition(":") for packed in self.reactions.split())
        return {name: int(count) for name, _, count in pairs}

    @property
    def position(self) -> Position:
        return self.time_ms, self.id


_COLUMNS = ", ".join(MessageRow._fields)
_ROWS = f"SELECT {_COLUMNS} FROM messages"
_POSTS = """
    SELECT m.id, m.time_ms,
           coalesce(nullif(a.full_name, ''), nullif(a.nickname, ''), nullif(a.username, ''), '?'),
           m.text, m.author, m.root_id, m.origin, a.own_bot, m.mentions, m.pinned, m.reactions,
           EXISTS (SELECT 1 FROM files f WHERE f.source = m.source AND f.message_id = m.id)
    FROM messages m INDEXED BY {index} CROSS JOIN authors a ON a.key = m.author
    WHERE m.source = ? AND {where}
"""
_HAS_REPLIES = "EXISTS (SELECT 1 FROM messages r WHERE r.source = m.source AND r.root_id = m.id)"
_TOP_LEVEL = "m.root_id IS NULL"
# The channel's own flow, as it is chunked: threads and the bots' answers are chunked apart.
_STREAM = f"{_TOP_LEVEL} AND m.text != '' AND NOT a.own_bot AND NOT {_HAS_REPLIES}"
_OF_CHUNK = f"m.time_ms BETWEEN ?2 AND ?4 AND (m.time_ms > ?2 OR m.id >= ?3) AND {_STREAM}"


@lru_cache(maxsize=32)
def _posts_sql(index: str, hidden: str, where: str) -> str:
    return _POSTS.format(index=index, where=hidden + where)


class Messages:
    _MISSING = "missing AND missing = 1"  # SQLite needs the first half to use a partial index
    _PUT = f"""INSERT INTO messages (source, {_COLUMNS})
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT (source, id)
        DO UPDATE SET time_ms = ?3, author = ?4, root_id = ?5, origin = ?6, edited_ms = ?7,
        alias = ?8, missing = ?9, text = ?10, mentions = ?11, pinned = ?12, reactions = ?13"""

    def __init__(self, database: Database) -> None:
        self._db = database
        self.hidden = HiddenSql()  # see `Index.hide`

    def expecting(self, source: int, ids: Sequence[str]) -> AbstractContextManager[None]:
        """Say, inside a writer's transaction, which messages it will look up and store in turn."""
        return nullcontext()

    def get(self, source: int, message_id: str) -> MessageRow | None:
        rows = self._db.rows(f"{_ROWS} WHERE source = ? AND id = ?", (source, message_id))
        return MessageRow._make(rows[0]) if rows else None

    def by_alias(self, source: int, alias: str) -> MessageRow | None:
        rows = self._rows("source = ? AND alias = ?", source, alias)
        return rows[0] if rows else None

    def at(self, source: int, time_ms: int) -> list[MessageRow]:
        # Without the `+`, SQLite walks the whole source in order of id.
        return self._rows("source = ? AND time_ms = ? ORDER BY +id", source, time_ms)

    def replies(self, source: int, root_id: str) -> list[MessageRow]:
        return self._rows("source = ? AND root_id = ? ORDER BY time_ms, id", source, root_id)

    def between(self, source: int, start_ms: int, end_ms: int) -> list[MessageRow]:
        return self._rows("source = ? AND time_ms >= ? AND time_ms < ?", source, start_ms, end_ms)

    def any_provisional(self, source: int) -> bool:
        return bool(self._rows("source = ? AND origin = 2 LIMIT 1", source))

    def missing(self, source: int, hidden_until_ms: int) -> list[str]:
        return self._db.column(
            "SELECT id FROM messages INDEXED BY missing_messages"
            f" WHERE source = ? AND {self._MISSING} AND time_ms > ? ORDER BY key",
            (source, hidden_until_ms or -1),
        )

    def scan(self, source: int) -> Iterator[MessageRow]:
        """Every message, a page at a time, so that the caller may write between them."""
        last = ""
        while rows := self._rows(
            "source = ? AND id > ? ORDER BY id LIMIT ?", source, last, PAGE_ROWS
        ):
            yield from rows
            last = rows[-1].id

    def ids(self, source: int) -> Iterator[str]:
        """Every message's id, oldest first, a page at a time."""
        last = [-END_OF_TIME, 0]
        while rows := self._db.rows(
            "SELECT id, time_ms, key FROM messages INDEXED BY messages_by_time WHERE source = ?1"
            " AND time_ms >= ?2 AND (time_ms > ?2 OR key > ?3) ORDER BY time_ms, key LIMIT ?4",
            (source, *last, PAGE_ROWS),
        ):
            yield from (row[0] for row in rows)
            _, *last = rows[-1]

    def from_api(self, source: int, start_ms: int, end_ms: int) -> list[tuple[Any, ...]]:
        return self._db.rows(
            f"SELECT id, time_ms, root_id, missing = {ONCE_HIDDEN} FROM messages"
            " WHERE source = ? AND time_ms >= ? AND time_ms < ? AND origin = 0 ORDER BY time_ms",
            (source, start_ms, end_ms),
        )

    def count(self, source: int) -> int:
        return int(self._db.value("SELECT count(*) FROM messages WHERE source = ?", (source,)))

    def count_by_day(self, source: int, zone: tzinfo) -> Counter[date]:
        """Count messages by the day that it was in `zone`, under the offset of the time."""
        sql = "SELECT time_ms / ?1 * ?1, count(*) FROM messages WHERE source = ?2 GROUP BY 1"
        days: Counter[date] = Counter()
        for time_ms, count in self._db.rows(sql, (QUARTER_HOUR_MS, source)):
            days[local_time(time_ms, zone).date()] += count
        return days

    def put(self, source: int, row: MessageRow) -> None:
        self._db.run(self._PUT, (source, *row))

    def delete(self, source: int, message_id: str) -> None:
        self._db.run("DELETE FROM messages WHERE source = ? AND id = ?", (source, message_id))

    def mark_missing(self, source: int, listing: ListedMessages, hidden_until_ms: int) -> None:
        start_ms = max(listing.start_ms, hidden_until_ms + 1 if hidden_until_ms else 0)
        values: list[Any] = [list(listing.ids), source, start_ms, listing.end_ms]
        index, scope = "messages_by_time", "root_id IS NULL" if listing.top_level_only else "TRUE"
        if listing.replies_to is not None:
            index, scope = "replies", "root_id = ?5"
            values.append(listing.replies_to)
        self._db.run(
            f"UPDATE messages INDEXED BY {index} SET missing = 1 - missing"
            f" WHERE source = ?2 AND time_ms >= ?3 AND time_ms < ?4 AND origin = 0 AND {scope}"
            f" AND missing = CAST({is_listed('id', '?1')} AS INTEGER)",
            values,
        )

    def clear_missing(self, source: int, until_ms: int) -> None:
        sql = "UPDATE messages INDEXED BY missing_messages SET missing = 0 WHERE source = ?"
        self._db.run(f"{sql} AND {self._MISSING} AND time_ms <= ?", (source, until_ms))

    def mark_hidden(self, source: int, hidden_until_ms: int) -> None:
        if hidden_until_ms:
            self._db.run(
                "UPDATE messages INDEXED BY messages_by_time SET missing = ?3"
                " WHERE source = ?1 AND time_ms <= ?2 AND origin = 0 AND missing != ?3",
                (source, hidden_until_ms, ONCE_HIDDEN),
            )

    def with_replies(self, source: int, ids: list[str]) -> list[str]:
        return self._db.column(
            "SELECT value FROM json_each(?2) WHERE EXISTS (SELECT 1 FROM messages m"
            f" WHERE {self.hidden.messages}source = ?1 AND root_id = value)",
            (source, ids),
        )

    def time_ahead(self, source: int, time_ms: int, messages: int) -> int:
        """The time of the message that many after `time_ms`."""
        found = self._db.value(
            "SELECT time_ms FROM messages WHERE source = ? AND time_ms > ?"
            " ORDER BY time_ms LIMIT 1 OFFSET ?",
            (source, time_ms, messages),
        )
        return END_OF_TIME if found is None else int(found)

    def post(self, source: int, message_id: str) -> Post | None:
        posts = self._posts("messages_by_id", "m.id = ?", source, message_id)
        return posts[0] if posts else None

    def thread(self, source: int, root_id: str) -> list[Post]:
        """The root, if it is stored and has replies, then the replies."""
        replies = self._posts("replies", "m.root_id = ? ORDER BY m.time_ms, m.id", source, root_id)
        root = self.post(source, root_id) if replies else None
        return [root, *replies] if root and root.root_id is None else replies

    def conversation(self, source: int, unit: str) -> list[Post]:
        """What is chunked of a thread, or of a bot's answer."""
        if unit.startswith(THREAD):
            return [
                post for post in self.thread(source, unit[2:]) if post.text and not post.own_bot
            ]
        post = self.post(source, unit[2:])
        return [post] if post and post.text and post.own_bot else []

    def of_chunk(self, place: "Place") -> list[Post]:
        """Return a chunk's messages, reading no others of its thread."""
        source, unit, start = place.source, place.unit, (place.start_ms, place.first_id)
        if unit == STREAM:
            # No index has the ids of one moment in order, and SQLite's own sort is the slower.
            posts = self._posts("messages_by_time", _OF_CHUNK, source, *start, place.end_ms)
            return sorted(posts, key=attrgetter("time_ms", "id"))[: place.messages]
        if not unit.startswith(THREAD):
            return self.conversation(source, unit)
        # The root comes first even where an imported reply is older.
        root = self.post(source, place.first_id) if place.first_id == unit[2:] else None
        replies = self._posts(
            "replies",
            "m.root_id = ?2 AND m.time_ms >= ?3 AND (m.time_ms > ?3 OR m.id >= ?4)"
            " AND m.text != '' AND NOT a.own_bot ORDER BY m.time_ms, m.id LIMIT ?5",
            *(source, unit[2:], *(START if root else start), place.messages - bool(root)),
        )
        return [root, *replies] if root else replies

    def stream(
        self,
        source: int,
        start: Position,
        end: Position,
        limit: int = NO_LIMIT,
        *,
        back: bool = False,
    ) -> list[Post]:
        return self._range(_STREAM, source, start, end, limit, back)

    def top_level(
        self, source: int, start: Position, end: Position, limit: int, *, back: bool = False
    ) -> list[Post]:
        return self._range(_TOP_LEVEL, source, start, end, limit, back)

    def period(
        self,
        source: int,
        start: Position,
        end: Position,
        limit: int,
        *,
        only: Conditions,
        back: bool,
    ) -> list[Post]:
        return self._range(only.messages, source, start, end, limit, back, only.via)

    def _range(
        self,
        where: str,
        source: int,
        start: Position,
        end: Position,
        limit: int,
        back: bool,
        index: str = "messages_by_time",
    ) -> list[Post]:
        """The first `limit` posts of a half-open range, or with `back` the last; oldest first."""
        order = "DESC" if back else "ASC"
        posts = self._posts(
            index,
            f"m.time_ms BETWEEN ?2 AND ?4 AND (m.time_ms > ?2 OR m.id >= ?3)"
            f" AND (m.time_ms < ?4 OR m.id < ?5) AND {where}"
            f" ORDER BY m.time_ms {order}, m.id {order} LIMIT ?6",
            source,
            *start,
            *end,
            limit,
        )
        return posts[::-1] if back else posts

    def _posts(self, index: str, where: str, *values: Any) -> list[Post]:
        sql = _posts_sql(index, self.hidden.messages, where)
        return made(Post, self._db.rows(sql, values))

    def _rows(self, where: str, *values: Any) -> list[MessageRow]:
        return list(map(MessageRow._make, self._db.rows(f"{_ROWS} WHERE {where}", values)))
