"""The inverted index in FTS5, and erasing from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from backscroll.index.database import Database
from backscroll.index.term_index import ChunkTerms, TermIndex, numbers

if TYPE_CHECKING:
    from backscroll.index.term_index import Ids

# Erasing one chunk's terms in place costs about as much as rewriting this many chunks' terms.
CHUNKS_PER_ERASURE = 500
LIVE_ERASURES = 64


def _merged_to_last_level(structure: bytes) -> bool:
    """FTS5 drops its notes of deletions, which spell out the terms, only in such a merge.

    `optimize` may stop short of it, mostly in a small index. FTS5's structure record is a cookie,
    varints for the levels, segments and writes, then each level, an empty one as two zeros.
    """
    header = re.match(rb"(?s).{4}([\x02-\x7f])\x01[\x80-\xff]*[\x00-\x7f]", structure)
    return header is not None and structure.startswith(bytes(2 * (header[1][0] - 1)), header.end())


def _phrase(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'


class Fts5Index(TermIndex):
    def __init__(self, database: Database) -> None:
        self._db = database
        self._erasures_left: int | None = None

    def instances(self, term: str) -> Ids:
        # The term is a value here, never FTS5 syntax.
        sql = "SELECT group_concat(doc) FROM term_instances WHERE term = ?"
        return numbers(self._db.value(sql, (term,)))

    def holding_any(self, terms: Collection[str]) -> Ids:
        sql = (
            "SELECT group_concat(id) FROM"
            " (SELECT rowid AS id FROM terms WHERE terms MATCH ? ORDER BY rowid)"
        )
        return numbers(self._db.value(sql, (" OR ".join(map(_phrase, terms)),)))

    def count(self, term: str, most: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE terms MATCH ? LIMIT ?)"
        return int(self._db.value(sql, (_phrase(term), most)))

    def occurring(self, terms: Sequence[str]) -> set[str]:
        sql = (
            "SELECT value FROM json_each(?)"
            " WHERE EXISTS (SELECT 1 FROM term_instances WHERE term = value)"
        )
        return set(self._db.column(sql, (list(terms),)))

    def first_from(self, start: str) -> str | None:
        sql = "SELECT term FROM term_instances WHERE term >= ? LIMIT 1"
        term: str | None = self._db.value(sql, (start,))
        return term

    def scan(self) -> Iterator[tuple[bytes, Ids]]:
        sql = "SELECT CAST(term AS BLOB), group_concat(doc) FROM term_instances GROUP BY term"
        return ((term, numbers(ids)) for term, ids in self._db.stream(sql))

    def add(self, chunks: ChunkTerms) -> None:
        self._db.run_many("INSERT INTO terms (rowid, list) VALUES (?, ?)", chunks)

    def remove(self, chunks: ChunkTerms, count: int) -> None:
        self._choose_erasure(count)
        self._db.run_many("INSERT INTO terms (terms, rowid, list) VALUES ('delete', ?, ?)", chunks)

    def clear(self) -> None:
        self._db.run("INSERT INTO terms (terms) VALUES ('delete-all')")

    def allow_erasures(self) -> None:
        self._erasures_left = max(self._erasures_worth_a_rewrite(), LIVE_ERASURES)

    def _erasures_worth_a_rewrite(self) -> int:
        return int((self._db.value("SELECT max(id) FROM chunks") or 0) // CHUNKS_PER_ERASURE)

    def _choose_erasure(self, count: int) -> None:
        """Erase terms in place while that is cheaper than one rewrite of them all in `scrub`."""
        if self._db.setting("terms_unscrubbed"):
            return
        if self._erasures_left is None:
            self._erasures_left = self._erasures_worth_a_rewrite()
        self._erasures_left -= count
        in_place = self._erasures_left >= 0
        self._db.run("INSERT INTO terms (terms, rank) VALUES ('secure-delete', ?)", (in_place,))
        self._db.set_setting("terms_unscrubbed", not in_place)

    def scrub(self, rebuild: Callable[[], None]) -> None:
        if self._db.setting("terms_unscrubbed"):
            self._db.run("INSERT INTO terms (terms) VALUES ('optimize')")
            structure = self._db.value("SELECT block FROM terms_data WHERE id = 10")
            if not _merged_to_last_level(structure):
                rebuild()
            self._db.set_setting("terms_unscrubbed", False)
        self._erasures_left = None
