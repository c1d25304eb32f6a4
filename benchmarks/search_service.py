"""Searching as a running service: memory, commits, a busy neighbour, and starting up.

scripts/bench search_service memory|commit|isolation|startup
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it, before NumPy loads

import argparse
import gc
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np
import requests

from backscroll.index.opening import open_store
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.schema import MIGRATIONS
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.paging import make_cursor
from backscroll.retrieval.searcher import Searcher
from benchmarks.chat import chat_log, questions
from benchmarks.corpus import DEPARTMENT, corpus, department_table
from benchmarks.measuring import CACHE, cpu_seconds, print_table, resident_mb
from benchmarks.search_speed import CALLER, TIMED, WARMING, time_ours
from benchmarks.word_model import WordModel
from tests.support.deployment import Deployment, wait_for
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

LARGE, SMALL, HUGE = 100_000, 2_000, 1_000_000  # chunks
CLIENTS = 8
COMMITS = 30
ROUNDS, ROUND_QUESTIONS = 5, 40
UNLIMITED = "[service]\nrequests_per_minute = 1000000\n"


def tokens(*departments: str) -> dict[str, str]:
    return {f"TOKEN_{name.upper()}": f"fake-token-of-the-department-{name}" for name in departments}


def ask(url: str, department: str, **arguments) -> dict:
    (token,) = tokens(department).values()
    headers = {"Authorization": f"Bearer {token}"}
    answer = requests.post(
        f"{url}/v1/tools/rag_search", json=arguments, headers=headers, timeout=120
    )
    answer.raise_for_status()
    return answer.json()


def is_hybrid(answer: dict) -> bool:
    return not any("keyword" in warning for warning in answer["warnings"])


def ask_hybrid(url: str, department: str, question: str) -> float:
    """Return the milliseconds that an answer took."""
    started = time.perf_counter()
    answer = ask(url, department, query=question)
    if not answer["hits"] or not is_hybrid(answer):
        raise SystemExit(f"the service made no hybrid search: {answer['warnings']}")
    return (time.perf_counter() - started) * 1000


def wait_for_vectors(url: str, department: str) -> None:
    def loaded() -> bool:
        time.sleep(0.5)
        return is_hybrid(ask(url, department, query=WARMING[0]))

    wait_for(loaded, "vectors to load", 900)


@contextmanager
def copies(embedder: EmbeddingServer, **chunks: int) -> Iterator[Deployment]:
    """Yield a deployment with a copy of a corpus for each department."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        toml = embedder.toml + UNLIMITED + "".join(map(department_table, chunks))
        site = Deployment(Path(scratch), toml, tokens(*chunks))
        open_store(site.settings, "write").close()  # an index is not searched without a ledger
        for name, size in chunks.items():
            original = corpus(size, embedder) / "data" / f"{DEPARTMENT}.db"
            shutil.copyfile(original, site.data / f"{name}.db")
            with closing(SqliteDatabase(site.data / f"{name}.db", MIGRATIONS, "write")) as copy:
                copy.run("DELETE FROM meta WHERE key = 'ledger'")
                if name != DEPARTMENT:
                    copy.run("UPDATE sources SET connection = ?", (name,))
        yield site


def memory(embedder: EmbeddingServer):
    names = ["one", "two", "three", "four"]
    with copies(embedder, **dict.fromkeys(names, LARGE)) as site, site.serve() as url:
        for name in names:
            wait_for_vectors(url, name)
        calls = [(url, name, question) for question in WARMING + TIMED for name in names]
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(ask_hybrid, *zip(*calls, strict=True)))
        yield "Service memory with four departments, MB", f"{resident_mb(site.server.pid):.0f}"


def commit(embedder: EmbeddingServer):
    # With the corpus's own seed, the server would give the new channel the id of an old one.
    with copies(embedder, **{DEPARTMENT: LARGE}) as site, MattermostServer(seed=1) as server:
        department = f'[departments.{DEPARTMENT}]\nsources = ["mattermost:acme/*"]\n'
        site.configure(embedder.toml + server.connection() + department, server.env)
        channel, first, steady = server.add_channel("acme/live"), [], []
        with closing(Searcher(site.settings)) as searcher:
            for question in WARMING:
                time_ours(searcher, question)
            asked = iter(TIMED)
            for message in questions()[-COMMITS:]:
                post = server.post(channel, message)
                site.backfill("mattermost:acme/live")
                first.append(time_ours(searcher, next(asked)).ms)
                steady += [time_ours(searcher, next(asked)).ms for _ in range(5)]
            arguments = SearchArguments(query=message)
            if not any(post in hit["items"] for hit in searcher.search(CALLER, arguments)["hits"]):
                raise SystemExit("the last message was not found")
    yield "First search after a one-message commit, median ms", f"{median(first):.1f}"
    yield "Other searches, median ms", f"{median(steady):.1f}"
    yield "Ratio", f"{median(first) / median(steady):.2f}"


def slowest_searches() -> Iterator[dict]:
    """Queries of 2,000 characters, on their last page, sorted by time, or by a prolific author."""
    author = Counter(said.author for said in chat_log("ubuntu")).most_common(1)[0][0]
    for start in cycle(range(300, 900, 40)):
        query = " ".join(questions()[start : start + 40])[:2000]
        yield {"query": query, "limit": 100, "cursor": make_cursor(900)}
        yield {"query": query, "limit": 100, "sort": "newest"}
        yield {"query": query, "limit": 100, "author": author}


def isolation(embedder: EmbeddingServer):
    def keep_busy(stop: threading.Event) -> None:
        while not stop.is_set():
            started = time.perf_counter()
            ask(url, "large", **next(searches))
            slow.append((time.perf_counter() - started) * 1000)

    idle, busy, slow, searches = [], [], [], slowest_searches()
    with copies(embedder, large=LARGE, small=SMALL) as site, site.serve() as url:
        wait_for_vectors(url, "large")
        for question in WARMING:
            ask_hybrid(url, "small", question)
        asked = iter(questions()[100:])
        for _ in range(ROUNDS):
            idle += [ask_hybrid(url, "small", next(asked)) for _ in range(ROUND_QUESTIONS)]
            with ThreadPoolExecutor(1) as neighbour:
                stop = threading.Event()
                running = neighbour.submit(keep_busy, stop)
                try:
                    busy += [ask_hybrid(url, "small", next(asked)) for _ in range(ROUND_QUESTIONS)]
                finally:
                    stop.set()
                running.result()
    idle_ms, busy_ms = np.quantile(idle, 0.95), np.quantile(busy, 0.95)
    yield "The large department's slow searches, median ms", f"{median(slow):,.0f}"
    yield "The small one's 95th percentile when idle, ms", f"{idle_ms:.1f}"
    yield "And beside those searches, ms", f"{busy_ms:.1f}"
    yield "Ratio", f"{busy_ms / idle_ms:.2f}"


def startup(embedder: EmbeddingServer):
    toml = embedder.toml + UNLIMITED + department_table(DEPARTMENT)
    site = Deployment(corpus(HUGE, embedder), toml, tokens(DEPARTMENT))
    started = time.perf_counter()

    def so_far() -> str:
        return f"{time.perf_counter() - started:.1f} ({cpu_seconds(site.server.pid):.1f} of CPU)"

    with site.serve(start_seconds=900) as url:
        yield "From starting `serve` to listening, s", so_far()
        if not ask(url, DEPARTMENT, query=TIMED[0])["hits"]:
            raise SystemExit("the first search found nothing")
        yield "To a first answer, s", so_far()
        wait_for_vectors(url, DEPARTMENT)
        yield "To a first hybrid answer, s", so_far()
        before = cpu_seconds(site.server.pid)
        times = [ask_hybrid(url, DEPARTMENT, question) for question in WARMING]
        cpu_ms = (cpu_seconds(site.server.pid) - before) * 1000 / len(times)
        yield "The next 100 answers over HTTP, median ms", f"{median(times):.0f}"
        yield "Their mean CPU ms", f"{cpu_ms:.0f}"
        yield "Service memory, MB", f"{resident_mb(site.server.pid):.0f}"


def main() -> None:
    measures = {measure.__name__: measure for measure in (memory, commit, isolation, startup)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with EmbeddingServer(WordModel()) as embedder:
        gc.freeze()  # or the collector would walk the chat logs in the middle of a search
        print_table(("Measure", "Result"), list(measure(embedder)))


if __name__ == "__main__":
    main()
