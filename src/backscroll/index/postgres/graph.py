"""Searching the `signs` table: through pgvector's HNSW index, or by key."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.rotation import rotated_signs
from backscroll.index.postgres.schema import vector_schema
from backscroll.index.postgres.server import Connection
from backscroll.index.signs import Floats
from backscroll.index.vectors import Graph

if TYPE_CHECKING:
    from backscroll.index.vectors import Keys

MOST_BREADTH = 1000  # pgvector's bound on `ef_search`
# A deeper walk, or one among dead rows, goes on from where it was until it has enough.
_WALKING = """
    SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.max_scan_tuples = 1000000;
    SET LOCAL hnsw.scan_mem_multiplier = 16"""
# Packed, as that costs far less than a Python object for each.
_NEAREST_FIRST = "SELECT string_agg(int8send(id), '' ORDER BY distance, id) FROM"


class HnswGraph(Graph):
    def __init__(self, database: PostgresDatabase) -> None:
        self._db = database
        self._extension = ""

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """Lend one outside the call's snapshot, which would find a rebuilt table empty."""
        with self._db.another_reader().connection() as connection:
            self._extension = self._extension or vector_schema(connection)
            yield connection

    def _distances(self, bits: str) -> str:
        return f"SELECT id, bits OPERATOR({self._extension}.<~>) {bits} AS distance FROM signs"

    def walk(self, query: Floats, depth: int) -> Keys:
        with self._connection() as connection:
            distances = self._distances(f"'{_bits(query)}'")
            # Several statements take no parameters, but share a transaction and a round trip.
            cursor = connection.execute(
                f"{_WALKING}; SET LOCAL hnsw.ef_search = {min(depth, MOST_BREADTH)};"
                f" {_NEAREST_FIRST} ({distances} ORDER BY distance LIMIT {depth}) near",
                prepare=False,
            )
            while cursor.nextset():
                pass
            return _keys(cursor.fetchall()[0][0])

    def scan(self, query: Floats, keys: Keys, count: int) -> Keys:
        with self._connection() as connection:
            # The index cannot give this order, so the planner keeps off it.
            among = f"{self._distances('$1')} WHERE id = ANY($2) ORDER BY distance, id LIMIT $3"
            values = (_bits(query), "{" + str(keys.tolist())[1:-1] + "}", count)
            cursor = connection.execute(f"{_NEAREST_FIRST} ({among}) near", values, binary=True)
            return _keys(cursor.fetchall()[0][0])


def _bits(query: Floats) -> str:
    return "x" + rotated_signs(query[None]).tobytes().hex()


def _keys(packed: bytes | None) -> Keys:
    return np.frombuffer(packed or b"", ">i8").astype(np.uint32)
