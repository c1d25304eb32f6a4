"""Chunks and their terms."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from backscroll.chunking.document import without_row_note
from backscroll.index.database import NO_LIMIT, Database
from backscroll.index.filters import Conditions
from backscroll.index.messages import END, PAGE_ROWS, START, Position
from backscroll.index.scope import Hidden
from backscroll.index.term_index import TermIndex
from backscroll.index.terms import ANALYSER_VERSION, analyse, length_of
from backscroll.index.units import BOT_ANSWER, FILE, STREAM, THREAD
from backscroll.records import END_OF_TIME
from backscroll.tuples import made

# The change log, a ring in `meta`, tells readers which chunks each recent change removed.
LOGGED_CHANGES = 256
MOST_LOGGED_IDS = 200


class Kind(IntEnum):
    CONVERSATION = 0
    DOCUMENT = 1
    BOT_ANSWER = 2


class Place(NamedTuple):
    """Where a chunk lies, and the hash of what it says. Equal places are the same chunk."""

    source: int
    unit: str
    kind: int
    start_ms: int
    end_ms: int
    first_id: str  # empty in a document
    messages: int
    offset: int  # in the document, or in a message that was split
    size: int  # of that message's piece; otherwise 0
    authors: str  # their keys, as in `,3,7,`
    locator: str | None
    hash: int


class Chunk(NamedTuple):
    place: Place
    context: str
    body: str


def chunk_text(context: str, body: str) -> str:
    """What is analysed and embedded."""
    return f"{context}\n{without_row_note(body)}"


def text_hash(context: str, body: str) -> int:
    digest = hashlib.sha256(chunk_text(context, body).encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def _log_key(generation: int) -> str:
    return f"change:{generation % LOGGED_CHANGES}"


class _ChunkPosition(NamedTuple):
    """Those of one conversation sort in its order."""

    start_ms: int
    first_id: str
    offset: int
    id: int
    source: int
    unit: str
    end_ms: int
    locator: str | None


def _adjoin(first: _ChunkPosition, second: _ChunkPosition, pause_ms: int) -> bool:
    if (first.source, first.unit, first.locator) != (second.source, second.unit, second.locator):
        return False
    if first.unit.startswith(FILE):
        return first.id + 1 == second.id and first.offset < second.offset
    return first.unit != STREAM or second.start_ms - first.end_ms <= pause_ms


_POSITIONS = f"SELECT {', '.join(f'c.{name}' for name in _ChunkPosition._fields)} FROM"
_START_BESIDE = """coalesce((
    SELECT start_ms FROM chunks WHERE source = o.source AND unit = o.unit
    AND start_ms {} o.start_ms ORDER BY start_ms {} LIMIT 1 OFFSET ?2 - 1), {})"""
# A conversation's chunk with at least so many on each side, if there are that many.
_AROUND = f"""
    {_POSITIONS} chunks o CROSS JOIN chunks c ON c.source = o.source AND c.unit = o.unit
    AND c.start_ms BETWEEN {_START_BESIDE.format("<", "DESC", -END_OF_TIME)}
    AND {_START_BESIDE.format(">", "ASC", END_OF_TIME)}
    WHERE o.id = ?1 AND o.kind != {int(Kind.DOCUMENT)}
"""
# A file's chunks are stored in order, and finding them by offset would read them all.
_AROUND_IN_FILE = f"{_POSITIONS} chunks c WHERE c.id BETWEEN ? AND ? ORDER BY c.id"
# In turn: the chunks that span a message's time in its conversation; its own thread, or its answer
# if it is a bot's; the thread that it opens in place of a root that is not chunked.
_SHOWING = f"""
    WITH hidden AS MATERIALIZED (
        SELECT m.source, m.id, m.time_ms, m.root_id,
               coalesce('{THREAD}' || m.root_id, '{STREAM}') AS unit
        FROM messages m WHERE m.source = ?1 AND m.id IN (SELECT value FROM json_each(?2)))
    SELECT c.id FROM hidden h CROSS JOIN chunks c
    ON c.source = h.source AND c.unit = h.unit AND c.end_ms >= h.time_ms
    AND c.start_ms <= h.time_ms AND c.start_ms >= coalesce((
        SELECT max(start_ms) FROM chunks
        WHERE source = h.source AND unit = h.unit AND start_ms < h.time_ms), h.time_ms)
    UNION SELECT c.id FROM hidden h CROSS JOIN chunks c
    ON c.source = h.source AND c.unit IN ('{THREAD}' || h.id, '{BOT_ANSWER}' || h.id)
    UNION SELECT c.id FROM hidden h CROSS JOIN chunks c ON c.source = h.source AND c.unit = h.unit
    WHERE h.root_id IS NOT NULL AND h.id = (
        SELECT first_id FROM chunks WHERE source = h.source AND unit = h.unit
        ORDER BY start_ms, first_id LIMIT 1)
"""
# The chunks that span the time of some messages: in their conversations, then as a thread's root
# or a bot's answer.
_HOLDING = f"""
    WITH passing AS MATERIALIZED (
        SELECT m.source, m.id, m.time_ms, coalesce('{THREAD}' || m.root_id, '{STREAM}') AS unit
        FROM messages m INDEXED BY {{index}} WHERE m.source IN (SELECT value FROM json_each(?1))
        AND m.time_ms >= ?2 AND m.time_ms < ?3 AND {{where}})
    SELECT c.id FROM passing p CROSS JOIN chunks c
    ON c.source = p.source AND c.unit = p.unit AND c.end_ms >= p.time_ms
    AND c.start_ms <= p.time_ms AND c.start_ms >= coalesce((
        SELECT max(start_ms) FROM chunks
        WHERE source = p.source AND unit = p.unit AND start_ms < p.time_ms), p.time_ms)
    UNION ALL SELECT c.id FROM passing p CROSS JOIN chunks c
    ON c.source = p.source AND c.unit IN ('{THREAD}' || p.id, '{BOT_ANSWER}' || p.id)
    AND c.first_id = p.id
"""
_OF_FILES = f"""
    SELECT c.id FROM (
        SELECT key, source FROM files WHERE {{by}} IN (SELECT value FROM json_each(?)) AND {{where}}
    ) f CROSS JOIN chunks c ON c.source = f.source AND c.unit = '{FILE}' || f.key
"""
_REMOVE = "DELETE FROM chunks WHERE id IN (SELECT value FROM json_each(?)) RETURNING vector"
_REMOVE_TEXTS = (
    "DELETE FROM chunk_texts WHERE chunk IN (SELECT value FROM json_each(?)) RETURNING *"
)
_PLACE = ", ".join(Place._fields)
_CHUNKS = f"SELECT id, context, body, {_PLACE} FROM chunks CROSS JOIN chunk_texts ON chunk = id"


class Chunks:
    def __init__(self, database: Database, terms: TermIndex) -> None:
        self._db = database
        self._terms = terms

    def get(self, chunk_id: int) -> Chunk | None:
        found = self._chunks("id = ?", chunk_id)
        return found[0][1] if found else None

    def neighbours(self, chunk_id: int, count: int, pause_ms: int) -> tuple[list[int], list[int]]:
        """Return the ids before a chunk and after it, nearest first, while they adjoin."""
        around = sorted(self._db.rows(_AROUND, (chunk_id, count))) or self._db.rows(
            _AROUND_IN_FILE, (chunk_id - count, chunk_id + count)
        )
        positions = made(_ChunkPosition, around)
        if chunk_id not in (ids := [one.id for one in positions]):
            return [], []
        own = ids.index(chunk_id)

        def adjoins_next(at: int) -> bool:
            return _adjoin(positions[at], positions[at + 1], pause_ms)

        before = takewhile(adjoins_next, range(own)[::-1][:count])
        after = takewhile(adjoins_next, range(own, len(ids) - 1)[:count])
        return [ids[at] for at in before], [ids[at + 1] for at in after]

    def showing(self, hidden: Hidden) -> list[int]:
        """Return the chunks that hold a hidden item, or quote one as their thread's topic."""
        ids = self._db.column(_OF_FILES.format(by="key", where="TRUE"), (list(hidden.files),))
        for source, own in groupby(sorted(hidden.messages), itemgetter(0)):
            ids += self._db.column(_SHOWING, (source, [message_id for _, message_id in own]))
        return ids

    def of_messages(
        self, sources: Collection[int], only: Conditions, start_ms: int, end_ms: int
    ) -> list[int]:
        """Return the chunks that hold a message that meets the conditions, and a few beside."""
        sql = _HOLDING.format(index=only.via, where=only.messages)
        return self._db.column(sql, (list(sources), start_ms, end_ms))

    def of_files(self, sources: Collection[int], only: Conditions) -> list[int]:
        return self._db.column(_OF_FILES.format(by="source", where=only.files), (list(sources),))

    def removed_since(self, generation: int) -> list[int] | None:
        """Return the ids removed after a generation, or None if the change log cannot say."""
        now = self._db.setting("generation") or 0
        if not 0 <= now - generation <= LOGGED_CHANGES:
            return None
        removed = []
        for wanted in range(generation + 1, now + 1):
            logged, *ids = json.loads(self._db.setting(_log_key(wanted)) or "[0]")
            if logged != wanted:
                return None
            removed += ids
        return removed

    def _log_change(self, removed: Sequence[int]) -> None:
        """A generation that is not logged makes readers load every chunk again."""
        generation = (self._db.setting("generation") or 0) + 1
        self._db.set_setting("generation", generation)
        if len(removed) <= MOST_LOGGED_IDS:
            self._db.set_setting(_log_key(generation), json.dumps([generation, *removed]))

    def scan(self) -> Iterator[tuple[int, Chunk]]:
        return (row for page in self._pages() for row in page)

    def _pages(self) -> Iterator[list[tuple[int, Chunk]]]:
        last = 0
        while page := self._chunks("id > ? ORDER BY id LIMIT ?", last, PAGE_ROWS):
            yield page
            last = page[-1][0]

    def of_file(self, source: int, file: int, offset: int, limit: int) -> list[Chunk]:
        """A document's chunks in order, from the one that holds `offset`."""
        found = self._chunks(
            "id IN (SELECT id FROM chunks WHERE source = ?1 AND unit = ?2 AND offset >= (SELECT"
            " coalesce(max(offset), 0) FROM chunks WHERE source = ?1 AND unit = ?2 AND offset <= ?3"
            ") ORDER BY offset LIMIT ?4) ORDER BY offset",
            *(source, f"{FILE}{file}", offset, limit),
        )
        return [chunk for _, chunk in found]

    def places(
        self, source: int, unit: str, start: Position = START, end: Position = END
    ) -> list[tuple[int, Place]]:
        """The chunks of a unit that begin in a half-open range."""
        rows = self._db.rows(
            f"SELECT id, {_PLACE} FROM chunks WHERE source = ?1 AND unit = ?2"
            " AND start_ms BETWEEN ?3 AND ?5"
            " AND (start_ms > ?3 OR first_id >= ?4) AND (start_ms < ?5 OR first_id < ?6)",
            (source, unit, *start, *end),
        )
        return [(row[0], Place._make(row[1:])) for row in rows]

    def starts(self, source: int) -> list[tuple[str, int]]:
        sql = "SELECT DISTINCT unit, start_ms FROM chunks WHERE source = ?"
        return [(unit, start_ms) for unit, start_ms in self._db.rows(sql, (source,))]

    def ids(self, source: int, limit: int = NO_LIMIT) -> list[int]:
        return self._db.column("SELECT id FROM chunks WHERE source = ? LIMIT ?", (source, limit))

    def last_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(id), 0) FROM chunks"))

    def count(self, source: int) -> tuple[int, int]:
        """All of a source's chunks, and those without a vector."""
        sql = "SELECT count(*), count(vector) FROM chunks WHERE source = ?"
        chunks, embedded = self._db.rows(sql, (source,))[0]
        return chunks, chunks - embedded

    def add(self, chunks: Sequence[Chunk]) -> None:
        if not chunks:
            return
        first = self._db.take_keys("chunks", len(chunks))
        terms = [analyse(chunk_text(chunk.context, chunk.body)) for chunk in chunks]
        self._db.run_many(
            f"INSERT INTO chunks VALUES (?1, {'?, ' * len(Place._fields)}?,"
            f" (SELECT id FROM embeddings WHERE hash = ?{Place._fields.index('hash') + 2}))",
            [(first + i, *chunk.place, length_of(terms[i])) for i, chunk in enumerate(chunks)],
        )
        self._db.run_many(
            "INSERT INTO chunk_texts VALUES (?, ?, ?)",
            [(first + i, chunk.context, chunk.body) for i, chunk in enumerate(chunks)],
        )
        self._terms.add(enumerate(terms, first))
        self._log_change([])

    def remove(self, chunk_ids: Sequence[int]) -> set[int]:
        """Remove chunks and their terms. Returns their vectors, which others may still use."""
        if not chunk_ids:
            return set()
        ascending, vectors = sorted(chunk_ids), set[Any]()

        def removed() -> Iterator[tuple[int, str]]:
            for start in range(0, len(ascending), PAGE_ROWS):
                page = (ascending[start : start + PAGE_ROWS],)
                vectors.update(self._db.column(_REMOVE, page))
                for chunk_id, context, body in sorted(self._db.rows(_REMOVE_TEXTS, page)):
                    yield chunk_id, analyse(chunk_text(context, body))

        self._terms.remove(removed(), len(ascending))
        self._log_change(chunk_ids)
        self._db.add_to_setting("churn", len(chunk_ids))
        return vectors - {None}

    @property
    def terms_are_current(self) -> bool:
        return self._db.setting("analyser") in (None, ANALYSER_VERSION)

    def clear(self) -> None:
        """Drop every chunk and term without trusting either. Vectors stay, for their hashes."""
        self._db.add_to_setting("churn", self._db.value("SELECT count(*) FROM chunks"))
        self._db.run("DELETE FROM chunks")
        self._db.run("DELETE FROM chunk_texts")
        self.analyse_again()

    def analyse_again(self) -> None:
        self._terms.clear()
        for page in self._pages():
            self.add_terms([(key, one.context, one.body) for key, one in page], measure=True)
        self._db.set_setting("analyser", ANALYSER_VERSION)
        self._db.add_to_setting("generation", 1)

    def add_terms(self, texts: Sequence[tuple[int, str, str]], *, measure: bool) -> None:
        """Index stored chunks, given ids, contexts and bodies. `measure` renews their lengths."""
        terms = [(key, analyse(chunk_text(context, body))) for key, context, body in texts]
        self._terms.add(terms)
        if measure:
            sql = "UPDATE chunks SET length = ?2 WHERE id = ?1 AND length != ?2"
            self._db.run_many(sql, [(key, length_of(own)) for key, own in terms])

    def _chunks(self, where: str, *values: Any) -> list[tuple[int, Chunk]]:
        rows = self._db.rows(f"{_CHUNKS} WHERE {where}", values)
        return [(row[0], Chunk(Place._make(row[3:]), row[1], row[2])) for row in rows]
