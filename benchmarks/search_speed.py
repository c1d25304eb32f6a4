"""Search a large department beside plain SQLite and LanceDB: time, recall, memory and disk.

scripts/bench search_speed [--chunks 100000]
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it, before NumPy loads
os.environ.setdefault("LANCE_LOG", "error")

import argparse
import tempfile
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median

import numpy as np
import requests

from backscroll.clock import iso_time
from backscroll.index.database import Database
from backscroll.index.department import Index
from backscroll.index.schema import MIGRATIONS
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.field import Field
from backscroll.retrieval.filters import apply_filters
from backscroll.retrieval.nearest import QueryVector, find_nearest
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from benchmarks.chat import questions
from benchmarks.corpus import DEPARTMENT, corpus
from benchmarks.measuring import folder_mb, note, print_table, resident_mb, run_backscroll
from benchmarks.speed_peers import Exact, Lance, PlainSqlite, recall
from benchmarks.word_model import WordModel
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer

# No question is asked of one system twice, so a cache helps only with the words that they share.
WARMING, TIMED, COLD = questions()[:100], questions()[100:300], questions()[300:311]
PLAIN_QUESTIONS = 20  # it is slow, and its times vary little
NARROW_SHARE = 0.02
CALLER = Caller(DEPARTMENT)


def department_table(name: str) -> str:
    """A department whose channels came through a connection of the same name."""
    connection = "mattermost" if name == DEPARTMENT else name
    return (
        f'[connections.{connection}]\ntype = "mattermost"\nurl = "http://127.0.0.1"\n'
        f'token_env = "UNUSED"\n[departments.{name}]\nsources = ["{connection}:acme/*"]\n'
        f'token_env = "TOKEN_{name.upper()}"\n'
    )


def milliseconds(search, *arguments) -> float:
    started = time.perf_counter()
    if not len(search(*arguments)):
        raise SystemExit("a search found nothing")
    return (time.perf_counter() - started) * 1000


def our_milliseconds(searcher: Searcher, question: str) -> float:
    # The embedder remembers this answer, which leaves its call out of the time.
    if trouble := searcher._embed(question)[1]:
        raise SystemExit(trouble)
    return milliseconds(lambda: searcher.search(CALLER, SearchArguments(query=question))["hits"])


def our_recall(searcher: Searcher, vectors, cosines, **filters) -> float:
    """Of the vector leg, as `search` calls it."""
    shares = []
    with searcher.view(CALLER) as view:
        field = Field(view, apply_filters(view, SearchArguments(**filters)))
        for vector, exact in zip(vectors, cosines, strict=True):
            query = QueryVector(view.settings.embedding.space, vector)
            nearest = find_nearest(field, query, np.empty(0, np.intp))
            found = nearest.rows[np.argsort(-nearest.cosines)]
            shares.append(recall(np.where(field.allowed, exact, -1), found))
    return mean(shares)


def narrow_period(index: Index, zone) -> dict[str, str]:
    starts = index.database.column("SELECT start_ms FROM chunks")
    after, before = np.quantile(starts, [0.5, 0.5 + NARROW_SHARE]).astype(int).tolist()
    return {"after": iso_time(after, zone), "before": iso_time(before, zone)}


def lance_recall(lance: Lance, vectors, cosines) -> float:
    return mean(map(recall, cosines, map(lance.nearest, vectors)))


def service_mb(index: Index, embedder: EmbeddingServer) -> float:
    """Of a real `serve` with four copies of the department, after each has been searched."""
    names = ["one", "two", "three", "four"]
    with tempfile.TemporaryDirectory(dir=index.database.path.parents[2]) as scratch:
        toml = embedder.toml + "".join(map(department_table, names))
        tokens = {name: f"fake-token-of-the-department-{name}" for name in names}
        site = Deployment(Path(scratch), toml, {f"TOKEN_{n.upper()}": tokens[n] for n in names})
        site.data.mkdir()
        for name in names:
            index.database.copy_to(site.data / f"{name}.db")
            with closing(Database(site.data / f"{name}.db", MIGRATIONS, "write")) as copy:
                copy.run("UPDATE sources SET connection = ?", (name,))
        with site.serve() as url, requests.Session() as session:
            for question in WARMING + TIMED:
                for token in tokens.values():
                    answer = session.post(
                        f"{url}/v1/tools/rag_search",
                        json={"query": question},
                        headers={"Authorization": f"Bearer {token}"},
                        timeout=120,
                    ).json()
                    if not any("vector" in hit["matched"] for hit in answer["hits"]):
                        note(f"No hit by vector: {answer['warnings']}")
            return resident_mb(site.server.pid)


def compare(site: Deployment, index: Index, model: WordModel, searcher: Searcher):
    exact = Exact(site.root / "exact", index, model)
    plain = PlainSqlite(site.root / "plain", index, exact)
    lance = Lance(site.root / "lance", index, exact) if find_spec("lancedb") else None
    vectors = model(TIMED).astype(np.float32)
    cosines = exact.cosines(vectors)
    note("Searching")
    first_ms = [our_milliseconds(searcher, question) for question in WARMING]
    our_ms = [our_milliseconds(searcher, question) for question in TIMED]
    ours, our_mb = our_recall(searcher, vectors, cosines), folder_mb(site.data)

    def row(name: str, times: list[float], share: float, megabytes: float):
        slow, ratio = np.quantile(times, 0.95), median(times) / median(our_ms)
        speed = f"{median(times):,.1f}", f"{slow:,.1f}", f"{ratio:.1f}"
        return name, *speed, f"{share:.3f}", f"{megabytes:,.0f}", f"{our_mb / megabytes:.2f}"

    def peer_ms(peer, count: int) -> list[float]:
        for question in WARMING[: count // 2]:
            peer.search(question, model([question])[0].astype(np.float32))
        return [milliseconds(peer.search, TIMED[i], vectors[i]) for i in range(count)]

    rows = [row("Backscroll", our_ms, ours, our_mb)]
    times = peer_ms(plain, PLAIN_QUESTIONS)
    rows.append(row("Plain FTS5 and float scan", times, 1, folder_mb(plain.folder)))
    for number, effort in enumerate(lance.EFFORTS if lance else (), 1):
        lance.effort = effort
        share = lance_recall(lance, vectors, cosines)
        if number in (1, len(lance.EFFORTS)) or share >= ours:
            name = "defaults" if number == 1 else "{} probes, refine factor {}".format(*effort)
            times = peer_ms(lance, len(TIMED))
            rows.append(row(f"LanceDB, {name}", times, share, folder_mb(lance.folder)))
        if share >= ours:
            break
    print(f"{len(exact.vectors):,} chunks of {exact.vectors.shape[1]:,} dimensions\n")
    header = ("Median ms", "95th percentile", "Times ours", "Recall@10", "Disk MB", "Ours / its")
    print_table(("Hybrid search", *header), rows)
    narrow = our_recall(searcher, vectors, cosines, **narrow_period(index, site.settings.zone))
    yield f"Recall@10 within a period that holds {NARROW_SHARE:.0%} of the chunks", f"{narrow:.3f}"
    yield "First search after a start, ms", f"{first_ms[0]:,.0f}"
    yield "Median of the next ten, ms", f"{median(first_ms[1:11]):,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chunks", type=int, default=100_000, help="the department's size")
    chunks = parser.parse_args().chunks
    if find_spec("lancedb") is None:
        note("LanceDB is left out; scripts/bench installs it.")
    model = WordModel()
    with EmbeddingServer(model) as embedder:
        site = Deployment(corpus(chunks, embedder), embedder.toml + department_table(DEPARTMENT))
        with site.index(DEPARTMENT) as index:
            with closing(Searcher(site.settings)) as searcher:
                rows = list(compare(site, index, model, searcher))
            note("Serving")
            megabytes = service_mb(index, embedder)
    rows.append(("Service memory with four such departments, MB", f"{megabytes:,.0f}"))
    command = ("search", "-d", DEPARTMENT, "--mode", "keyword", "--")
    seconds = median(run_backscroll(site.config, *command, asked).seconds for asked in COLD)
    rows.append(("`backscroll search --mode keyword` from a cold start, s", f"{seconds:.2f}"))
    print_table(("Backscroll", "Result"), rows)


if __name__ == "__main__":
    main()
