"""The inverted index as an ordinary table, so that Korean needs no server extension.

A row holds one term's instances in one block of chunk ids, as packed integers. A common term is
then a few hundred rows however it was written, and a removal knows which row to change.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.term_index import ChunkTerms, TermIndex

if TYPE_CHECKING:
    from backscroll.index.term_index import Ids

BLOCK_CHUNKS = 512  # part of the format
_ID = struct.Struct("<I")
_GIVEN = "unnest(CAST(?2 AS text[]), CAST(?3 AS bytea[])) AS given(term, chunks)"


def _ids(packed: bytes | None) -> Ids:
    import numpy as np  # here, as a sync that embeds nothing does without its 12 MB

    return np.frombuffer(packed or b"", _ID.format).astype(np.int64)


def _by_block(chunks: ChunkTerms) -> Iterator[tuple[int, ChunkTerms]]:
    return groupby(chunks, lambda chunk: chunk[0] // BLOCK_CHUNKS)


class PostingsTable(TermIndex):
    def __init__(self, database: PostgresDatabase) -> None:
        self._db = database

    def instances(self, term: str) -> Ids:
        sql = "SELECT string_agg(chunks, '' ORDER BY block) FROM postings WHERE term = ?"
        return _ids(self._db.rows(sql, (term,), binary=True)[0][0])

    def holding_any(self, terms: Collection[str]) -> Ids:
        import numpy as np

        sql = "SELECT string_agg(chunks, '') FROM postings WHERE term = ANY(?)"
        return np.unique(_ids(self._db.rows(sql, (list(terms),), binary=True)[0][0]))

    def count(self, term: str, most: int) -> int:
        # Each row holds at least one chunk.
        rows = "SELECT chunks FROM postings WHERE term = ? ORDER BY block LIMIT ?"
        sql = f"SELECT string_agg(chunks, '') FROM ({rows}) first_rows"
        ids = _ids(self._db.rows(sql, (term, most), binary=True)[0][0])
        return min(most, int((ids[1:] != ids[:-1]).sum()) + bool(len(ids)))

    def occurring(self, terms: Sequence[str]) -> set[str]:
        sql = (
            "SELECT value FROM json_each(?)"
            " WHERE EXISTS (SELECT 1 FROM postings WHERE term = value)"
        )
        return set(self._db.column(sql, (list(terms),)))

    def first_from(self, start: str) -> str | None:
        sql = "SELECT term FROM postings WHERE term >= ? ORDER BY term LIMIT 1"
        term: str | None = self._db.value(sql, (start,))
        return term

    def scan(self) -> Iterator[tuple[bytes, Ids]]:
        sql = "SELECT term, string_agg(chunks, '') FROM postings GROUP BY term"
        return ((term.encode(), _ids(packed)) for term, packed in self._db.stream(sql))

    def add(self, chunks: ChunkTerms) -> None:
        for block, own in _by_block(chunks):
            instances: defaultdict[str, list[bytes]] = defaultdict(list)
            for chunk_id, terms in own:
                packed = _ID.pack(chunk_id)
                for term in terms.split():
                    instances[term].append(packed)
            self._db.run(
                f"INSERT INTO postings SELECT term, ?1, chunks FROM {_GIVEN} ON CONFLICT"
                " (term, block) DO UPDATE SET chunks = postings.chunks || excluded.chunks",
                (block, list(instances), list(map(b"".join, instances.values()))),
            )

    def remove(self, chunks: ChunkTerms, count: int) -> None:
        for block, group in _by_block(chunks):
            own = dict(group)
            terms = list({term for listed in own.values() for term in listed.split()})
            sql = "DELETE FROM postings WHERE block = ? AND term = ANY(?) RETURNING term, chunks"
            kept = {}
            for term, packed in self._db.rows(sql, (block, terms), binary=True):
                if others := [one for (one,) in _ID.iter_unpack(packed) if one not in own]:
                    kept[term] = b"".join(map(_ID.pack, others))
            if kept:
                sql = f"INSERT INTO postings SELECT term, ?1, chunks FROM {_GIVEN}"
                self._db.run(sql, (block, list(kept), list(kept.values())))

    def clear(self) -> None:
        self._db.run("DELETE FROM postings")  # not TRUNCATE, which would stop searches

    def allow_erasures(self) -> None:
        """Every removal is made in place."""
