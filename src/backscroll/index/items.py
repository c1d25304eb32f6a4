"""Every message and document that holds some words, for counting.

Postings name only chunks. So they narrow a source to some spans of time, SQL drops the messages
there that lack a word's letters, and the caller's own test decides on those that are not plain.
A count meets thousands of messages, so they come as whole columns, and not row by row.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from backscroll.clock import HOUR_MS
from backscroll.index.candidates import Items, Sought
from backscroll.index.catalog import Catalog, Rows
from backscroll.index.chunks import Kind, chunk_text
from backscroll.index.department import Index
from backscroll.index.filters import Conditions, Filters
from backscroll.index.scope import DepartmentScope
from backscroll.index.terms import letters_of, obscured_mark
from backscroll.index.units import FILE, THREAD

LONG_SPAN_MS = 6 * HOUR_MS  # a thread's chunk that spans more is read by its thread, not by time
SPANS_AT_ONCE = 500  # or threads
ROWS_AT_ONCE = 2000

# These take a source, a pattern that messages must match, one that spares their text, and then
# spans or threads.
_COLUMNS = """
    SELECT json_group_array(m.time_ms), json_group_array(m.id), json_group_array(m.author),
           json_group_array(CASE WHEN ' ' || m.text || ' ' LIKE ?3 THEN NULL ELSE m.text END)"""
_IN_SPANS = (
    f"{_COLUMNS} FROM json_each(?4) span CROSS JOIN messages m INDEXED BY {{via}} ON m.source = ?1"
    " AND m.time_ms BETWEEN CAST(span.key AS bigint) AND CAST(span.value AS bigint)"
    " WHERE m.text LIKE ?2"
)
_IN_THREADS = [
    f"{_COLUMNS} FROM json_each(?4) CROSS JOIN messages m INDEXED BY {index}"
    f" ON m.source = ?1 AND m.{column} = value"
    " WHERE m.text LIKE ?2 AND m.time_ms >= ?5 AND m.time_ms < ?6"
    for index, column in (("replies", "root_id"), ("messages_by_id", "id"))
]


class ItemFinder:
    """Finds the items of one department."""

    def __init__(
        self, index: Index, catalog: Catalog, scope: DepartmentScope, filters: Filters
    ) -> None:
        self._index, self._db, self._catalog = index, index.database, catalog
        self._scope, self._filters = scope, filters
        self._only = Conditions.of(filters, index.department)

    def find(self, words: Sequence[Sought]) -> Iterator[Items]:
        candidates = self._candidates(words)
        if self._filters.kind != "document":
            yield from self._messages(words, candidates)
        if self._filters.kind != "conversation":
            yield from self._files(words, candidates)

    def _candidates(self, words: Sequence[Sought]) -> list[list[Rows]]:
        """Return, for each spelling of each word, the chunks whose item may hold every word.

        Chunks that show a hidden message stay in, since their other messages count.
        """
        columns = self._catalog.columns

        def also_in(rows: Rows, others: Rows) -> Rows:
            # By time, since a document or a long message may hold them in different chunks.
            kept: Rows = rows[np.isin(columns.starts_ms[rows], columns.starts_ms[others])]
            return kept

        def holding(term: str) -> Rows:
            rows = self._catalog.postings(self._index, term).rows
            kept: Rows = rows[
                columns.present[rows]
                & np.isin(columns.sources[rows], list(self._scope.sources))
                & (columns.starts_ms[rows] < self._filters.end_ms)
                & (columns.ends_ms[rows] >= self._filters.start_ms)
            ]
            return kept

        found = [
            [reduce(also_in, map(holding, terms)) for terms in word.spellings] for word in words
        ]
        if len(words) < 2:
            return found
        shared = reduce(also_in, map(np.concatenate, found))
        return [[also_in(rows, shared) for rows in spellings] for spellings in found]

    def _messages(self, words: Sequence[Sought], candidates: list[list[Rows]]) -> Iterator[Items]:
        hidden = self._scope.hidden.messages
        bots = set() if self._filters.admits_bots else self._index.authors.bots()
        for items in self._holding(words, candidates) if words else self._every_message():
            if hidden:
                items = _kept(items, [(items.source, one) not in hidden for one in items.ids])
            if not bots.isdisjoint(items.authors):
                items = _kept(items, [author not in bots for author in items.authors])
            yield items

    def _every_message(self) -> Iterator[Items]:
        sql = (
            f"SELECT m.time_ms, m.id, m.author FROM messages m INDEXED BY {self._only.via}"
            f" WHERE m.source = ? AND m.time_ms >= ? AND m.time_ms < ? AND {self._only.messages}"
        )
        for source in self._scope.sources:
            stream = self._db.stream(sql, (source, *self._filters[:2]))
            while rows := list(islice(stream, ROWS_AT_ONCE)):
                times_ms, ids, authors = zip(*rows, strict=True)
                yield Items(self._index.department, source, times_ms, ids, authors)

    def _holding(self, words: Sequence[Sought], candidates: list[list[Rows]]) -> Iterator[Items]:
        # Any one word will do to find them, and the longest term has the most letters to test.
        at = max(range(len(words)), key=lambda at: len(words[at].spellings[0][0]))
        columns = self._catalog.columns
        chats = [rows[columns.kinds[rows] != int(Kind.DOCUMENT)] for rows in candidates[at]]
        searches = [
            search
            for terms, rows in zip(words[at].spellings, chats, strict=True)
            for search in self._patterns(terms[0], rows)
        ]
        plain = f"% {words[0].plain} %" if len(words) == 1 and words[0].plain else ""
        for source in np.unique(columns.sources[np.concatenate(chats)]).tolist():
            seen: set[str] = set()
            for rows, pattern in searches:
                for sql, values in self._reads(rows[columns.sources[rows] == source]):
                    given = (source, pattern, plain, *values)
                    (row,) = self._db.rows(f"{sql} AND {self._only.messages}", given)
                    times_ms, ids, authors, texts = (json.loads(one or "[]") for one in row)
                    holds = [one not in seen for one in ids]
                    seen.update(ids)
                    for word in words:
                        is_in = word.is_in
                        holds = [
                            so_far and (text is None or is_in(text))
                            for so_far, text in zip(holds, texts, strict=True)
                        ]
                    yield _kept(
                        Items(self._index.department, source, times_ms, ids, authors), holds
                    )

    def _patterns(self, term: str, rows: Rows) -> Iterator[tuple[Rows, str]]:
        """Divide a term's chunks by a `LIKE` pattern that all their messages with it match."""
        if letters := letters_of(term):
            obscured = np.isin(rows, self._catalog.postings(self._index, obscured_mark(term)).rows)
            yield rows[~obscured], f"%{letters}%"
            yield rows[obscured], "%"
        else:
            yield rows, f"%{term[0]}%{term[1]}%" if re.fullmatch("[가-힣]{2}", term) else "%"

    def _reads(self, rows: Rows) -> Iterator[tuple[str, tuple[object, ...]]]:
        """Yield statements that read these chunks' messages and some others, and their values."""
        if not len(rows):
            return
        columns, (start_ms, end_ms) = self._catalog.columns, self._filters[:2]
        long = rows[columns.ends_ms[rows] - columns.starts_ms[rows] > LONG_SPAN_MS]
        units = self._units(long)
        threads = {chunk: unit[2:] for chunk, unit in units.items() if unit.startswith(THREAD)}
        if roots := sorted(set(threads.values())):
            rows = rows[~np.isin(columns.ids[rows], list(threads))]
        for first in range(0, len(roots), SPANS_AT_ONCE):
            for sql in _IN_THREADS:
                yield sql, (roots[first : first + SPANS_AT_ONCE], start_ms, end_ms)
        spans = _merged(
            columns.starts_ms[rows].clip(min=start_ms), columns.ends_ms[rows].clip(max=end_ms - 1)
        )
        for first in range(0, len(spans), SPANS_AT_ONCE):
            batch = spans[first : first + SPANS_AT_ONCE]
            # As a JSON object, which this writes in half of the encoder's time.
            pairs = ",".join(['"%d":%d'] * len(batch)) % tuple(batch.ravel().tolist())
            yield _IN_SPANS.format(via=self._only.via), (f"{{{pairs}}}",)

    def _units(self, rows: Rows) -> dict[int, str]:
        sql = "SELECT id, unit FROM chunks WHERE id IN (SELECT value FROM json_each(?))"
        ids = self._catalog.columns.ids[rows].tolist()
        return dict(self._db.rows(sql, (ids,))) if ids else {}

    def _files(self, words: Sequence[Sought], candidates: list[list[Rows]]) -> Iterator[Items]:
        kinds = self._catalog.columns.kinds
        chunks: defaultdict[str, list[list[int]]] = defaultdict(lambda: [[] for _ in words])
        for at, rows in enumerate(map(np.concatenate, candidates)):
            for chunk, unit in self._units(rows[kinds[rows] == int(Kind.DOCUMENT)]).items():
                chunks[unit][at].append(chunk)
        if words and not chunks:
            return
        sql = (
            "SELECT key, source, handle, time_ms, author FROM files"
            " WHERE source IN (SELECT value FROM json_each(?)) AND time_ms >= ? AND time_ms < ?"
            f" AND {self._only.files}"
        )
        values = (list(self._scope.sources), *self._filters[:2])
        for key, source, handle, time_ms, author in self._db.rows(sql, values):
            each = zip(words, chunks[f"{FILE}{key}"], strict=True)
            if not self._scope.hidden.has_file(source, key) and all(
                any(word.is_in(self._text(chunk)) for chunk in own) for word, own in each
            ):
                yield Items(self._index.department, source, [time_ms], [handle], [author], True)

    def _text(self, chunk_id: int) -> str:
        chunk = self._index.chunks.get(chunk_id)
        return chunk_text(chunk.context, chunk.body) if chunk else ""


def _kept(items: Items, keeps: Sequence[bool]) -> Items:
    return items._replace(
        times_ms=list(compress(items.times_ms, keeps)),
        ids=list(compress(items.ids, keeps)),
        authors=list(compress(items.authors, keeps)),
    )


def _merged(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.int64]:
    """Join the spans that overlap, so that no message is read twice."""
    order = starts.argsort()
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    apart = np.ones(len(starts) + 1, bool)
    apart[1:-1] = starts[1:] > ends[:-1]
    return np.column_stack([starts[apart[:-1]], ends[apart[1:]]])
