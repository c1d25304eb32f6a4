"""Every message and document that holds some words, for counting.

Postings name only chunks. So they narrow a source to some spans of time, SQL drops the messages
there that lack a word's letters, and the caller's own test decides on the rest.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from backscroll.clock import HOUR_MS
from backscroll.index.candidates import Item, Sought
from backscroll.index.catalog import Catalog, Rows
from backscroll.index.chunks import Kind, chunk_text
from backscroll.index.department import Index
from backscroll.index.filters import Conditions, Filters
from backscroll.index.scope import DepartmentScope
from backscroll.index.units import FILE, THREAD

LONG_SPAN_MS = 6 * HOUR_MS  # a thread's chunk that spans more is read by its thread, not by time
SPANS_AT_ONCE = 500

_MESSAGE = "SELECT m.id, m.time_ms, m.author, m.text FROM"
_PERIOD = "m.source = ?1 AND m.time_ms >= ?2 AND m.time_ms < ?3"
_IN_SPANS = (
    f"{_MESSAGE} json_each(?4) span CROSS JOIN messages m INDEXED BY {{via}}"
    " WHERE m.source = ?1 AND m.time_ms BETWEEN CAST(span.key AS INTEGER) AND span.value"
)
_IN_THREADS = (
    f"{_MESSAGE} json_each(?4) root CROSS JOIN messages m INDEXED BY replies"
    " ON m.root_id = root.value",
    f"{_MESSAGE} json_each(?4) root CROSS JOIN messages m INDEXED BY messages_by_id"
    " ON m.id = root.value",
)
# A term may differ from its word by an apostrophe, an accent or a compatibility character.
_MAY_HOLD_LATIN = """(
    m.text LIKE ?5 OR (instr(m.text, '''') AND replace(m.text, '''', '') LIKE ?5)
    OR (length(m.text) < octet_length(m.text) AND m.text GLOB '*[^\x01-\x7f가-힣ㄱ-ㅣ]*'))"""


class ItemFinder:
    """Finds the items of one department."""

    def __init__(
        self, index: Index, catalog: Catalog, scope: DepartmentScope, filters: Filters
    ) -> None:
        self._index, self._db, self._catalog = index, index.database, catalog
        self._scope, self._filters = scope, filters
        self._only = Conditions.of(filters, index.department)

    def find(self, words: Sequence[Sought]) -> Iterator[Item]:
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

    def _messages(self, words: Sequence[Sought], candidates: list[list[Rows]]) -> Iterator[Item]:
        department, hidden = self._index.department, self._scope.hidden.messages
        bots = set() if self._filters.admits_bots else self._index.authors.bots()
        if words:
            # Any one word will do to find them, and the longest term has the most letters to test.
            at = max(range(len(words)), key=lambda at: len(words[at].spellings[0][0]))
            found = self._holding(words, words[at].spellings, candidates[at])
        else:
            found = self._every_message()
        for source, (message_id, time_ms, author) in found:
            if author not in bots and not (hidden and (source, message_id) in hidden):
                yield Item(department, source, message_id, time_ms, author)

    def _every_message(self) -> Iterator[tuple[int, Sequence[Any]]]:
        sql = (
            f"SELECT m.id, m.time_ms, m.author FROM messages m INDEXED BY {self._only.via}"
            f" WHERE {_PERIOD} AND {self._only.messages}"
        )
        for source in self._scope.sources:
            for row in self._db.stream(sql, (source, *self._filters[:2])):
                yield source, row

    def _holding(
        self, words: Sequence[Sought], spellings: Sequence[Sequence[str]], candidates: list[Rows]
    ) -> Iterator[tuple[int, Sequence[Any]]]:
        columns, tests = self._catalog.columns, [word.is_in for word in words]
        chats = [rows[columns.kinds[rows] != int(Kind.DOCUMENT)] for rows in candidates]
        for source in np.unique(columns.sources[np.concatenate(chats)]).tolist():
            seen: set[str] = set()
            for terms, rows in zip(spellings, chats, strict=True):
                for row in self._near(source, rows[columns.sources[rows] == source], terms[0]):
                    if row[0] not in seen:
                        seen.add(row[0])
                        for is_in in tests:
                            if not is_in(row[3]):
                                break
                        else:
                            yield source, row[:3]

    def _near(self, source: int, rows: Rows, term: str) -> Iterator[Sequence[Any]]:
        """Yield the messages of these chunks that may hold the term, and some others."""
        if not len(rows):
            return
        columns, (start_ms, end_ms) = self._catalog.columns, self._filters[:2]
        may_hold, pattern = _letters_test(term)
        conditions = f"{may_hold} AND {self._only.messages}"
        long = rows[columns.ends_ms[rows] - columns.starts_ms[rows] > LONG_SPAN_MS]
        units = self._units(long)
        roots = {chunk: unit[2:] for chunk, unit in units.items() if unit.startswith(THREAD)}
        if roots:
            rows = rows[~np.isin(columns.ids[rows], list(roots))]
            values = (source, start_ms, end_ms, json.dumps(list(set(roots.values()))), pattern)
            for sql in _IN_THREADS:
                yield from self._db.stream(f"{sql} WHERE {_PERIOD} AND {conditions}", values)
        spans = _merged(
            columns.starts_ms[rows].clip(min=start_ms), columns.ends_ms[rows].clip(max=end_ms - 1)
        )
        sql = f"{_IN_SPANS.format(via=self._only.via)} AND {conditions}"
        for first in range(0, len(spans), SPANS_AT_ONCE):
            batch = json.dumps(dict(spans[first : first + SPANS_AT_ONCE]))
            yield from self._db.rows(sql, (source, start_ms, end_ms, batch, pattern))

    def _units(self, rows: Rows) -> dict[int, str]:
        sql = "SELECT c.id, unit FROM json_each(?) j CROSS JOIN chunks c ON c.id = j.value"
        ids = self._catalog.columns.ids[rows].tolist()
        return dict(self._db.rows(sql, (json.dumps(ids),))) if ids else {}

    def _files(self, words: Sequence[Sought], candidates: list[list[Rows]]) -> Iterator[Item]:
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
        values = (json.dumps(list(self._scope.sources)), *self._filters[:2])
        for key, source, handle, time_ms, author in self._db.rows(sql, values):
            each = zip(words, chunks[f"{FILE}{key}"], strict=True)
            if not self._scope.hidden.has_file(source, key) and all(
                any(word.is_in(self._text(chunk)) for chunk in own) for word, own in each
            ):
                yield Item(self._index.department, source, handle, time_ms, author, is_file=True)

    def _text(self, chunk_id: int) -> str:
        chunk = self._index.chunks.get(chunk_id)
        return chunk_text(chunk.context, chunk.body) if chunk else ""


def _letters_test(term: str) -> tuple[str, str]:
    """Return a condition that every message with the term meets, and its `LIKE` pattern."""
    if re.fullmatch("[a-z]+", term):
        # Stemming only cuts a word's end, or rewrites it with these letters.
        return _MAY_HOLD_LATIN, f"%{term.rstrip('eily')}%"
    if re.fullmatch("[가-힣]{2}", term):
        return "m.text LIKE ?5", f"%{term[0]}%{term[1]}%"
    return "m.text LIKE ?5", "%"


def _merged(starts: np.ndarray[Any, Any], ends: np.ndarray[Any, Any]) -> list[tuple[int, int]]:
    """Join the spans that overlap, so that no message is read twice."""
    order = starts.argsort()
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    apart = np.ones(len(starts) + 1, bool)
    apart[1:-1] = starts[1:] > ends[:-1]
    return list(zip(starts[apart[:-1]].tolist(), ends[apart[1:]].tolist(), strict=True))
