"""The benchmarks' own PostgreSQL cluster, and the corpora transferred to it. Both are kept."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from zlib import crc32

import numpy as np

from backscroll.index.opening import open_store
from backscroll.index.postgres.department import PostgresIndex
from backscroll.index.postgres.server import close_servers
from backscroll.index.postgres.side import PostgresTables
from backscroll.index.postgres.term_index import BLOCK_CHUNKS
from backscroll.sync.transferring import transfer
from benchmarks.corpus import DEPARTMENT, MOST_BACKFILLED, corpus, department_table
from benchmarks.measuring import CACHE, note
from benchmarks.search_service import UNLIMITED, tokens
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.postgres import ROLE, Cluster

SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "4GB"}
COPY_NOISE = 0.3  # beside a vector of length 1
_POINTER = CACHE / "postgres-cluster"  # to its folder, as the server's user may not enter this one


@contextmanager
def kept_cluster() -> Iterator[Cluster]:
    if not (_POINTER.exists() and Path(_POINTER.read_text()).exists()):
        CACHE.mkdir(exist_ok=True)
        _POINTER.write_text(tempfile.mkdtemp(prefix="backscroll-postgres-", dir="/var/tmp"))
    note(f"The cluster is kept in {_POINTER.read_text()}")
    cluster = Cluster(folder=Path(_POINTER.read_text()), **SETTINGS)
    try:
        yield cluster
    finally:
        close_servers()
        cluster.stop()


def _configuration(embedder: EmbeddingServer) -> tuple[str, dict[str, str]]:
    return embedder.toml + UNLIMITED + department_table(DEPARTMENT), tokens(DEPARTMENT)


def in_sqlite(chunks: int, embedder: EmbeddingServer) -> Deployment:
    return Deployment(corpus(chunks, embedder), *_configuration(embedder))


def replica(cluster: Cluster, database: str, embedder: EmbeddingServer) -> Deployment:
    root = cluster.folder / database
    return Deployment(root, *_configuration(embedder), cluster=cluster, database=database)


def copy_database(cluster: Cluster, original: str, name: str) -> None:
    close_servers()
    cluster.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    cluster.run(f"CREATE DATABASE {name} OWNER {ROLE} TEMPLATE {original} STRATEGY file_copy")


def in_postgres(cluster: Cluster, chunks: int, embedder: EmbeddingServer) -> Deployment:
    site = replica(cluster, f"chunks_{chunks}", embedder)
    if (done := site.root / "complete").exists():
        with open_store(site.settings, "write") as store:  # which upgrades its terms
            store.index(DEPARTMENT)
        return site
    if chunks > MOST_BACKFILLED:
        original = in_postgres(cluster, MOST_BACKFILLED, embedder)
        note(f"Copying {MOST_BACKFILLED:,} chunks to make {chunks:,}")
        copy_database(cluster, original.database, site.database)
        with open_store(site.settings, "write") as store:
            _multiply(store.index(DEPARTMENT), round(chunks / MOST_BACKFILLED))
    else:
        if not cluster.run(f"SELECT 1 FROM pg_database WHERE datname = '{site.database}'"):
            cluster.new_database(site.database)
        # A transfer marks its source, so it is given a copy.
        shutil.copytree(corpus(chunks, embedder) / "data", site.data, dirs_exist_ok=True)
        note(f"Transferring {chunks:,} chunks")
        transfer(site.settings)
        shutil.rmtree(site.data)
    done.touch()
    return site


def _multiply(index: PostgresIndex, times: int) -> None:
    """As `corpus` does. Its copies cannot be transferred, since their hashes are made up."""
    db = index.database
    keys = dict.fromkeys(("sources", "authors", "messages"), "key")
    keys |= {"chunks": "id", "chunk_texts": "chunk", "embeddings": "id"}
    last = {table: db.value(f"SELECT max({key}) FROM {table}") for table, key in keys.items()}
    blocks = last["chunks"] // BLOCK_CHUNKS + 1
    for copy in range(1, times):
        source, author, vector = (last[one] * copy for one in ("sources", "authors", "embeddings"))
        chunk, in_source = blocks * BLOCK_CHUNKS * copy, {"source": f"source + {source}"}
        renamed = {name: f"{name} || '-{copy}'" for name in ("id", "name")}
        authors = (
            f"(SELECT ',' || string_agg(CAST(CAST(one AS bigint) + {author} AS text), ',') || ','"
            " FROM string_to_table(trim(authors, ','), ',') one)"
        )
        changes = {
            "sources": renamed
            | {"key": f"key + {source}", "handle": f"'{copy:02x}' || substr(handle, 3)"},
            "authors": in_source | {"key": f"key + {author}"},
            "messages": in_source
            | {"key": f"key + {last['messages'] * copy}", "author": f"author + {author}"},
            "chunks": in_source
            | {"id": f"id + {chunk}", "hash": f"hash # {copy}"}
            | {"vector": f"vector + {vector}", "authors": authors},
            "chunk_texts": {"chunk": f"chunk + {chunk}"},
        }
        with index.transaction():
            for table, changed in changes.items():
                names = PostgresTables(db).columns(table)
                db.run(
                    f"INSERT INTO {table} ({', '.join(names)})"
                    f" SELECT {', '.join(changed.get(name, name) for name in names)}"
                    f" FROM {table} WHERE {keys[table]} <= {last[table]}"
                )
            _copy_postings(index, blocks, copy)
            _copy_vectors(index, last["embeddings"], copy)
    note("Building the graph")
    db.run("DELETE FROM centre")
    index.vectors.tend()
    db.release_removed()


def _pages(index: PostgresIndex, sql: str) -> Iterator[list[tuple]]:
    rows = index.database.stream(sql)
    while page := list(islice(rows, 2000)):
        yield page


def _copy_postings(index: PostgresIndex, blocks: int, copy: int) -> None:
    shift = np.uint32(blocks * BLOCK_CHUNKS * copy)
    for page in _pages(index, f"SELECT term, block, chunks FROM postings WHERE block < {blocks}"):
        rows = (
            (term, block + blocks * copy, (np.frombuffer(ids, "<u4") + shift).tobytes())
            for term, block, ids in page
        )
        PostgresTables(index.database).load("postings", ("term", "block", "chunks"), rows)


def _copy_vectors(index: PostgresIndex, last_key: int, copy: int) -> None:
    """With noise, since the graph would make one node of equal vectors."""
    chance = np.random.default_rng(copy)
    for page in _pages(index, f"SELECT id, hash FROM embeddings WHERE id <= {last_key}"):
        vectors = index.vectors.get([key for key, _ in page]).astype(np.float32)
        noise = chance.standard_normal(vectors.shape, np.float32)
        vectors += COPY_NOISE * vectors.std(axis=1, keepdims=True) * noise
        scaled = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
        rows = (
            (key + last_key * copy, hashed ^ copy, crc32(vector), vector.tobytes())
            for (key, hashed), vector in zip(page, scaled.astype(np.int8), strict=True)
        )
        PostgresTables(index.database).load("embeddings", ("id", "hash", "crc", "vector"), rows)
