"""PostgreSQL beside SQLite: time and memory, recall, storing vectors, and quality.

scripts/bench postgres [timing] [recall] [storing] [quality] [--sizes 30000 100000 300000]
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it, before NumPy loads

import argparse
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from statistics import mean, median

import numpy as np

from backscroll.index.candidates import Filters, KeywordQuery, QueryVector
from backscroll.index.matches import unit_rows
from backscroll.index.opening import open_store, storage_of
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope
from backscroll.retrieval.query import K1, B
from backscroll.retrieval.searcher import Searcher
from benchmarks.chat import chat_log
from benchmarks.corpus import DEPARTMENT, MOST_BACKFILLED
from benchmarks.measuring import folder_mb, note, print_table, resident_mb
from benchmarks.postgres_quality import quality
from benchmarks.postgres_sites import copy_database, in_postgres, in_sqlite, kept_cluster, replica
from benchmarks.search_service import CLIENTS, ask_hybrid, wait_for_vectors
from benchmarks.search_speed import TIMED, WARMING, System, take_turns, time_ours
from benchmarks.speed_peers import Exact, recall
from benchmarks.word_model import WordModel
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.postgres import Cluster
from tests.support.vector_index import Numbered

PARTS = ("timing", "recall", "storing", "quality")
SIZES = (30_000, 100_000, 300_000)
PERIOD_SHARES = (0.001, 0.02, 0.1, 0.3, 0.6)
STORED, STORED_AT_ONCE = 1024, 32


def timing(cluster: Cluster, embedder: EmbeddingServer, sizes: list[int]) -> None:
    sites = {("SQLite", MOST_BACKFILLED): in_sqlite(MOST_BACKFILLED, embedder)}
    sites |= {("PostgreSQL", size): in_postgres(cluster, size, embedder) for size in sizes}
    note("Searching")
    with ExitStack() as stack:
        systems = []
        for (store, size), site in sites.items():
            searcher = stack.enter_context(closing(Searcher(site.settings)))
            systems.append(System(f"{store}, {size:,}", partial(time_ours, searcher), 0, site.data))
        take_turns(systems, WARMING, embedder.model)
        times = [[took.ms for took in own] for own in take_turns(systems, TIMED, embedder.model)]
    rows = [
        (
            system.name,
            *(f"{value:.1f}" for value in (median(ms), np.quantile(ms, 0.95))),
            f"{median(ms) / median(times[0]):.1f}",
            f"{_served_mb(site):.0f}",
            f"{_disk_mb(site):,.0f}",
        )
        for system, site, ms in zip(systems, sites.values(), times, strict=True)
    ]
    header = ("Median ms", "95th percentile", "Times SQLite's", "Service MB", "Disk MB")
    print_table(("Hybrid search, by chunks", *header), rows)
    growth = median(times[-1]) / median(times[1])
    print(f"From {sizes[0]:,} chunks to {sizes[-1]:,}, the median grows {growth:.1f} times.\n")


def _served_mb(site: Deployment) -> float:
    with site.serve() as url, ThreadPoolExecutor(CLIENTS) as clients:
        wait_for_vectors(url, DEPARTMENT)
        list(clients.map(partial(ask_hybrid, url, DEPARTMENT), TIMED))
        return resident_mb(site.server.pid)


def _disk_mb(site: Deployment) -> float:
    if site.cluster is None:
        return folder_mb(site.data)
    return site.cluster.run(f"SELECT pg_database_size('{site.database}')")[0][0] / 1e6


def _cases(site: Deployment):
    """Yield a name, the channels in scope and the filters. Periods and logs follow topics."""
    with site.index(DEPARTMENT) as index:
        names = dict(index.database.rows("SELECT key, name FROM sources ORDER BY key"))
        starts = index.database.column("SELECT start_ms FROM chunks")
    every = frozenset(names)
    yield "Everything", every, Filters()
    for share in PERIOD_SHARES:
        start, end = np.quantile(starts, [0.3, 0.3 + share]).astype(int).tolist()
        yield "A period", every, Filters(start_ms=start, end_ms=end)
    for log in ("duraspace", "ubuntu"):
        own = frozenset(key for key, name in names.items() if log in name)
        yield f"A scope of the {log} channels", own, Filters()
    yield "A scope of every third channel", frozenset(list(names)[::3]), Filters()


def _recall(site: Deployment, queries, cosines, sources, filters) -> tuple[float, float]:
    """Return the share of the chunks that may be found, and the vector leg's recall among them."""
    settings = site.settings
    with (
        closing(Readers(storage_of(settings))) as readers,
        readers.borrow(DEPARTMENT) as store,
        (index := store.index(DEPARTMENT)).snapshot(),
    ):
        sql = "SELECT id, source, start_ms, end_ms FROM chunks ORDER BY id"
        ids, channels, starts, ends = np.array(index.database.rows(sql)).T
        allowed = np.isin(channels, list(sources))
        allowed &= (ends >= filters.start_ms) & (starts < filters.end_ms)
        scope, shares = readers.scoped((DepartmentScope(DEPARTMENT, sources),), [index]), []
        for vector, exact in zip(queries, cosines, strict=True):
            query = QueryVector(settings.embedding.space, vector)
            nearest = scope.match(KeywordQuery(K1, B), query, filters).nearest()
            found = np.searchsorted(ids, [one.key.id for one in nearest])
            shares.append(recall(np.where(allowed, exact, -1), found))
    return allowed.mean(), mean(shares)


def _stored_cosines(site: Deployment, queries: np.ndarray) -> np.ndarray:
    with site.index(DEPARTMENT) as index:
        keys = index.database.column("SELECT vector FROM chunks ORDER BY id")
        pages = (index.vectors.get(keys[at : at + 4096]) for at in range(0, len(keys), 4096))
        return np.concatenate([unit_rows(page)[0] @ queries.T for page in pages]).T


def recalls(cluster: Cluster, embedder: EmbeddingServer, sizes: list[int]) -> None:
    files = in_sqlite(MOST_BACKFILLED, embedder)
    database = in_postgres(cluster, MOST_BACKFILLED, embedder)
    queries, rows = embedder.model(TIMED).astype(np.float32), []
    with files.index(DEPARTMENT) as index:
        cosines = Exact(files.root / "exact", index, embedder.model).cosines(queries)
    for name, *case in _cases(files):
        (share, theirs), (_, own) = (_recall(s, queries, cosines, *case) for s in (files, database))
        rows.append((name, f"{share:.1%}", f"{theirs:.3f}", f"{own:.3f}"))
        note(" ".join(rows[-1]))
    for size in sorted(set(sizes) - {MOST_BACKFILLED}):
        site = in_postgres(cluster, size, embedder)
        _, own = _recall(site, queries, _stored_cosines(site, queries), *next(_cases(site))[1:])
        rows.append((f"All of {size:,} chunks, against stored vectors", "100.0%", "", f"{own:.3f}"))
    print_table(("Vector recall@10", "Share of the chunks", "SQLite", "PostgreSQL"), rows)


def storing(cluster: Cluster, embedder: EmbeddingServer) -> None:
    """Into a copy of the department. Each text is nine messages of a log."""
    copy_database(cluster, in_postgres(cluster, MOST_BACKFILLED, embedder).database, "storing")
    settings, log = replica(cluster, "storing", embedder).settings, chat_log("ubuntu")
    texts = [" ".join(said.text for said in log[n * 100 :][:9]) for n in range(STORED)]
    vectors = embedder.model(texts).astype(np.float32)
    with open_store(settings, "write") as store:
        numbered = Numbered(store.index(DEPARTMENT), None)
        hashes = numbered.add(range(STORED), texts.__getitem__)
        started = time.perf_counter()
        for at in range(0, STORED, STORED_AT_ONCE):
            batch = slice(at, at + STORED_AT_ONCE)
            numbered.embed(hashes[batch], vectors[batch], settings.embedding.space)
        rate = STORED / (time.perf_counter() - started)
    cluster.drop_database("storing")
    print(f"Beside {MOST_BACKFILLED:,} others, {rate:,.0f} vectors are stored a second.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in chunks, ascending")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    with kept_cluster() as cluster, EmbeddingServer(WordModel()) as embedder:
        gc.freeze()  # or the collector would walk the chat logs in the middle of a search
        measures = {
            "timing": partial(timing, cluster, embedder, options.sizes),
            "recall": partial(recalls, cluster, embedder, options.sizes),
            "storing": partial(storing, cluster, embedder),
            "quality": partial(quality, cluster),
        }
        for part in options.parts or PARTS:
            measures[part]()


if __name__ == "__main__":
    main()
