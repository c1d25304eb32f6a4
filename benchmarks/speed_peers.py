"""What `benchmarks.search_speed` compares with. Each holds the department's chunks, in order."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import apsw
import numpy as np
import sqlite_vec

from backscroll.index.chunks import chunk_text
from backscroll.index.department import Index
from benchmarks.corpus import building
from benchmarks.word_model import DIMENSIONS, WordModel

HITS = 10
PAGE_ROWS = 4096


def _pages(index: Index) -> Iterator[tuple[range, list[str]]]:
    texts = (chunk_text(chunk.context, chunk.body) for _, chunk in index.chunks.scan())
    done = 0
    while page := list(islice(texts, PAGE_ROWS)):
        yield range(done, done + len(page)), page
        done += len(page)


class Exact:
    """Every chunk's vector as the model gave it."""

    def __init__(self, folder: Path, index: Index, model: WordModel) -> None:
        if not folder.exists():
            with building(folder) as scratch, (scratch / "vectors").open("wb") as file:
                for _, texts in _pages(index):
                    file.write(model(texts).astype(np.float32).tobytes())
        self.vectors = np.memmap(folder / "vectors", np.float32, "r").reshape(-1, DIMENSIONS)

    def cosines(self, queries: np.ndarray) -> np.ndarray:
        return np.asarray(self.vectors @ queries.T).T


def recall(cosines: np.ndarray, found: np.ndarray) -> float:
    """The share of the true ten that were found. One that ties with the tenth counts."""
    tenth = np.partition(cosines, -HITS)[-HITS]
    return np.count_nonzero(cosines[found[:HITS]] >= tenth - 1e-6) / HITS


class PlainSqlite:
    """FTS5 with every word of the query, a scan of float vectors, and rank fusion."""

    def __init__(self, folder: Path, index: Index, exact: Exact) -> None:
        if not folder.exists():
            with building(folder) as scratch, closing(self._connect(scratch)) as db, db:
                db.execute(
                    "PRAGMA cache_size = -64000;"  # only while it is built
                    "CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61');"
                    f"CREATE VIRTUAL TABLE vectors USING vec0(vector float[{DIMENSIONS}])"
                )
                for rows, texts in _pages(index):
                    sql = "INSERT INTO texts (rowid, text) VALUES (?, ?)"
                    db.executemany(sql, zip(rows, texts, strict=True))
                    sql = "INSERT INTO vectors (rowid, vector) VALUES (?, ?)"
                    db.executemany(sql, ((row, exact.vectors[row].tobytes()) for row in rows))
        self.folder = folder
        self._db = self._connect(folder)

    @staticmethod
    def _connect(folder: Path) -> apsw.Connection:
        db = apsw.Connection(str(folder / "plain.db"))
        db.enable_load_extension(True)
        db.load_extension(sqlite_vec.loadable_path())
        return db

    def search(self, question: str, vector: np.ndarray) -> list[str]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        legs = (
            ("SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 50", words),
            ("SELECT rowid FROM vectors WHERE vector MATCH ? AND k = 50", vector.tobytes()),
        )
        scores: dict[int, float] = {}
        for sql, value in legs:
            for rank, (row,) in enumerate(self._db.execute(sql, (value,))):
                scores[row] = scores.get(row, 0) + 1 / (60 + rank)
        best = sorted(scores, key=scores.get, reverse=True)[:HITS]
        sql = "SELECT text FROM texts WHERE rowid = ?"
        return [self._db.execute(sql, (row,)).get for row in best]


class Lance:
    """LanceDB with its full-text index and an IVF_RQ vector index."""

    # Partitions probed and the refine factor, from its defaults to ever more thorough.
    EFFORTS = ((20, 0), (20, 2), (20, 5), (40, 2), (40, 5), (80, 5), (320, 5), (1280, 10))

    def __init__(self, folder: Path, index: Index, exact: Exact) -> None:
        import lancedb

        if not folder.exists():
            with building(folder) as scratch:
                self._build(lancedb.connect(scratch), index, exact)
        self.folder = folder
        self._table = lancedb.connect(folder).open_table("chunks")

    @staticmethod
    def _build(database, index: Index, exact: Exact) -> None:
        import pyarrow as pa
        from lancedb.index import FTS, IvfRq

        vector_type = pa.list_(pa.float32(), DIMENSIONS)
        schema = pa.schema({"row": pa.int64(), "text": pa.string(), "vector": vector_type})

        def batches():
            for rows, texts in _pages(index):
                numbers = np.asarray(exact.vectors[rows.start : rows.stop]).ravel()
                vectors = pa.FixedSizeListArray.from_arrays(numbers, DIMENSIONS)
                yield pa.record_batch([list(rows), texts, vectors], schema=schema)

        table = database.create_table("chunks", batches(), schema=schema)
        table.create_index("vector", config=IvfRq(distance_type="cosine"))
        table.create_index("text", config=FTS())

    def search(self, effort: tuple[int, int], question: str, vector: np.ndarray):
        query = self._table.search(query_type="hybrid").vector(vector).text(question)
        return self._run(query, effort, ["row", "text"])

    def nearest(self, effort: tuple[int, int], vector: np.ndarray) -> np.ndarray:
        return self._run(self._table.search(vector), effort, ["row", "_distance"])["row"].to_numpy()

    def _run(self, query, effort: tuple[int, int], columns: list[str]):
        probes, refine = effort
        query = query.distance_type("cosine").nprobes(probes).select(columns).limit(HITS)
        return (query.refine_factor(refine) if refine else query).to_arrow()
