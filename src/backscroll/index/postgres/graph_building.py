"""Filling the `signs` table, and building its HNSW index afresh when that pays.

Signs are taken from the department's mean vector, its centre. Otherwise the few vectors near the
mean would be everybody's neighbours, and a walk would miss the rest.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import psycopg
from numpy.typing import NDArray

from backscroll.index.matches import unit_rows
from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.locks import lock_key
from backscroll.index.postgres.rotation import rotated_signs
from backscroll.index.postgres.schema import SIGN_BITS, vector_schema
from backscroll.index.postgres.server import Connection
from backscroll.index.signs import Floats
from backscroll.index.vectors import MOST_READ_WHOLE

LINKS, BUILD_BREADTH = 16, 64  # pgvector's `m` and `ef_construction`
PAGE_ROWS = 512
# Of each vector, by chance. Many equal ones would link only to each other, and be cut off.
FLIPPED_BITS = 16
MOST_DRIFT = 0.2  # of the mean from the centre, against the vectors' distance from the mean
# A vacuum links each neighbour of a removed vector again, which costs some fifty times more.
MOST_VACUUMED_SHARE = 0.02
# An index that outgrows the server's memory for building it takes several times as long.
BUILD_KB_PER_VECTOR, MOST_BUILD_KB = 1.5, 1 << 20
SWAP_WAIT_MS = 3000  # searches queue behind it, and pg_dump would hold it up for long


def add_signs(database: PostgresDatabase, keys: Sequence[int], vectors: NDArray[np.int8]) -> None:
    """Link new vectors in. The graph is first built when they become too many to read whole."""
    with database.connection() as connection:
        if (centre := _centre(connection)) is not None:
            _copy(connection, "signs", keys, vectors, centre)
        elif _count(connection, MOST_READ_WHOLE + 1) > MOST_READ_WHOLE:
            _rebuild(database, connection, vectors.shape[1])


def tend(database: PostgresDatabase, dimensions: int, removed: int) -> None:
    """Rebuild a graph that is missing, off centre, or has lost much."""
    with database.connection() as connection:
        if (centre := _centre(connection)) is None:
            due = _count(connection, MOST_READ_WHOLE + 1) > MOST_READ_WHOLE
        else:
            enough = int(removed / MOST_VACUUMED_SHARE)
            due = _count(connection, enough) < enough or _has_drifted(connection, centre)
        if due:
            _rebuild(database, connection, dimensions)


def _has_drifted(connection: Connection, centre: Floats) -> bool:
    mean = _mean(connection, len(centre))
    spread = math.sqrt(max(1 - float(mean @ mean), 1e-4))  # of unit vectors about their mean
    return bool(np.linalg.norm(mean - centre) > MOST_DRIFT * spread)


def _rebuild(database: PostgresDatabase, connection: Connection, dimensions: int) -> None:
    """Build beside the old table, so that searches and writers wait only for the swap.

    If another is at it, or the swap cannot be made in time, a later run tries again.
    """
    schema = database.schema
    with suppress(psycopg.errors.LockNotAvailable), connection.transaction():
        sql = "SELECT pg_try_advisory_xact_lock($1)"
        if not connection.execute(sql, (lock_key(f"graph of {schema}"),)).fetchall()[0][0]:
            return
        centre = _mean(connection, dimensions)
        connection.execute("CREATE TABLE next_signs (LIKE signs)")
        connection.execute("ALTER TABLE next_signs ALTER bits SET STATISTICS 0")  # see `schema.py`
        last = _fill(connection, centre, 0)
        _index(connection)
        connection.execute("SELECT pg_advisory_xact_lock($1)", (lock_key(schema),))  # a turn
        sql = "SELECT 1 FROM meta WHERE key = 'dimensions' AND value = $1"
        if not connection.execute(sql, (str(dimensions),)).rowcount:
            raise psycopg.Rollback
        _fill(connection, centre, last)
        connection.execute(
            f"""DELETE FROM next_signs s WHERE NOT EXISTS (SELECT FROM embeddings WHERE id = s.id);
            SET LOCAL lock_timeout = {SWAP_WAIT_MS};
            DROP TABLE signs; ALTER TABLE next_signs RENAME TO signs;
            ALTER INDEX next_signs_pkey RENAME TO signs_pkey;
            ALTER INDEX next_graph RENAME TO graph; DELETE FROM centre""",
            prepare=False,
        )
        connection.execute("INSERT INTO centre VALUES ($1)", (centre.astype("<f4").tobytes(),))
        database.check_fence(connection)


def _fill(connection: Connection, centre: Floats, last: int) -> int:
    """Copy the signs of the vectors after a key, and return the last key."""
    sql = "SELECT id, vector FROM embeddings WHERE id > $1 AND length(vector) = $2 ORDER BY id"
    sql += f" LIMIT {PAGE_ROWS}"
    while page := connection.execute(sql, (last, len(centre)), binary=True).fetchall():
        keys, stored = zip(*page, strict=True)
        _copy(connection, "next_signs", keys, _matrix(stored, len(centre)), centre)
        last = keys[-1]
    return last


def _index(connection: Connection) -> None:
    count = connection.execute("SELECT count(*) FROM next_signs").fetchall()[0][0]
    kilobytes = min(MOST_BUILD_KB, 16_384 + int(count * BUILD_KB_PER_VECTOR))
    connection.execute(
        f"""SELECT set_config(name, '{kilobytes}', TRUE) FROM pg_settings
        WHERE name = 'maintenance_work_mem' AND CAST(setting AS bigint) < {kilobytes};
        -- Workers would share that memory, of which a container allows little.
        SET LOCAL max_parallel_maintenance_workers = 0;
        ALTER TABLE next_signs ADD PRIMARY KEY (id);
        CREATE INDEX next_graph ON next_signs
        USING hnsw (bits {vector_schema(connection)}.bit_hamming_ops)
        WITH (m = {LINKS}, ef_construction = {BUILD_BREADTH})""",
        prepare=False,
    )


def _copy(
    connection: Connection,
    table: str,
    keys: Sequence[int],
    vectors: NDArray[np.int8],
    centre: Floats,
) -> None:
    signs = rotated_signs(unit_rows(vectors)[0] - centre)
    flipped = np.random.default_rng(keys[0]).integers(SIGN_BITS, size=(len(keys), FLIPPED_BITS))
    for places in flipped.T:
        signs[np.arange(len(keys)), places >> 3] ^= (1 << (places & 7)).astype(np.uint8)
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for key, bits in zip(keys, signs, strict=True):
            copy.write_row((key, "x" + bits.tobytes().hex()))


def _centre(connection: Connection) -> Floats | None:
    rows = connection.execute("SELECT vector FROM centre", binary=True).fetchall()
    return np.frombuffer(rows[0][0], "<f4") if rows else None


def _mean(connection: Connection, dimensions: int) -> Floats:
    """Return the mean of a sample that is drawn by the hash of its text."""
    sql = "SELECT vector FROM embeddings WHERE length(vector) = $1 ORDER BY hash LIMIT $2"
    rows = connection.execute(sql, (dimensions, PAGE_ROWS), binary=True).fetchall()
    units = unit_rows(_matrix([row[0] for row in rows], dimensions))[0]
    mean: Floats = units.sum(axis=0) / max(len(units), 1)
    return mean


def _matrix(stored: Sequence[bytes], dimensions: int) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(stored), np.int8).reshape(len(stored), dimensions)


def _count(connection: Connection, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT FROM embeddings LIMIT $1) some_rows"
    return int(connection.execute(sql, (most,)).fetchall()[0][0])
