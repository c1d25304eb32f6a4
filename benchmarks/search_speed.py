"""Search a large department beside LanceDB: time, recall and disk.

scripts/bench search_speed [--chunks 100000] [--no-peers] [--plain]
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it, before NumPy loads
os.environ.setdefault("LANCEDB_LOG", "error")  # it would warn of a deprecation with each query

import argparse
import gc
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from backscroll.clock import iso_time
from backscroll.index.candidates import KeywordQuery, QueryVector
from backscroll.index.department import Index
from backscroll.retrieval import ranked_search
from backscroll.retrieval.arguments import CountArguments, SearchArguments
from backscroll.retrieval.filters import apply_filters
from backscroll.retrieval.later import LaterFinder
from backscroll.retrieval.query import K1, B
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from benchmarks.chat import LOGS, chat_log, questions
from benchmarks.corpus import DEPARTMENT, corpus, department_table
from benchmarks.measuring import folder_mb, note, print_table, run_backscroll
from benchmarks.speed_peers import Exact, Lance, PlainSqlite, recall
from benchmarks.word_model import WordModel
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer

# No question is asked of one system twice, so a cache helps only with the words that they share.
WARMING, TIMED, COLD = questions()[:100], questions()[100:300], questions()[300:311]
ROUND_QUESTIONS = 20  # the systems take turns, so that a busy moment slows them alike
PLAIN_QUESTIONS = 2  # of each round: it is slow, and its times vary little
NARROW_SHARE = 0.02
COUNTED_SHARE = 0.01  # of the messages, that hold a word which is counted
COUNTED_WORDS = 11
CALLER = Caller(DEPARTMENT)


class Took(NamedTuple):
    ms: float
    cpu_ms: float


def timed(search: Callable, *arguments) -> Took:
    started, cpu = time.perf_counter(), time.process_time()
    if not len(search(*arguments)):
        raise SystemExit("a search found nothing")
    return Took((time.perf_counter() - started) * 1000, (time.process_time() - cpu) * 1000)


def time_ours(searcher: Searcher, question: str, _: np.ndarray | None = None) -> Took:
    # The embedder remembers this answer, which leaves its call out of the time.
    if trouble := searcher._embed(question)[1]:
        raise SystemExit(trouble)
    return timed(lambda: searcher.search(CALLER, SearchArguments(query=question))["hits"])


def time_bare(searcher: Searcher, question: str, _: np.ndarray) -> Took:
    """Ours with no other spellings and no `later`, to show what those cost."""
    no_spellings = patch.multiple(
        ranked_search,
        query_words=lambda query: [],
        in_scope=lambda words, index, skip_common: words,
        checked_against_text=lambda matches, words, keywords, index: matches,
    )
    with no_spellings, patch.object(LaterFinder, "leaders", lambda finder, passages: []):
        return time_ours(searcher, question)


class System(NamedTuple):
    name: str
    time: Callable[[str, np.ndarray], Took]
    recall: float
    folder: Path
    per_round: int = ROUND_QUESTIONS


def take_turns(systems: list[System], asked: list[str], model: WordModel) -> list[list[Took]]:
    pairs = list(zip(asked, model(asked).astype(np.float32), strict=True))
    times: list[list[Took]] = [[] for _ in systems]
    for start in range(0, len(pairs), ROUND_QUESTIONS):
        for system, own in zip(systems, times, strict=True):
            own += [system.time(*pair) for pair in pairs[start : start + system.per_round]]
    return times


def our_recall(searcher: Searcher, vectors, cosines, **arguments) -> float:
    """Of the vector leg, as `search` calls it."""
    shares = []
    with searcher.view(CALLER) as view:
        filters, index = apply_filters(view, SearchArguments(**arguments)), view.scoped_index()
        sql = "SELECT id, start_ms, end_ms FROM chunks ORDER BY id"
        ids, starts, ends = np.array(view.sources[0].index.database.rows(sql)).T
        allowed = (ends >= filters.start_ms) & (starts < filters.end_ms)
        for vector, exact in zip(vectors, cosines, strict=True):
            query = QueryVector(view.settings.embedding.space, vector)
            nearest = index.match(KeywordQuery(K1, B), query, filters).nearest()
            found = np.searchsorted(ids, [one.key.id for one in nearest])
            shares.append(recall(np.where(allowed, exact, -1), found))
    return mean(shares)


def narrow_period(index: Index, zone) -> dict[str, str]:
    starts = index.database.column("SELECT start_ms FROM chunks")
    after, before = np.quantile(starts, [0.5, 0.5 + NARROW_SHARE]).astype(int).tolist()
    return {"after": iso_time(after, zone), "before": iso_time(before, zone)}


def lance_systems(lance: Lance, vectors, cosines, our_recall: float):
    """At its defaults, and at the least effort that gives it our recall."""
    for effort in Lance.EFFORTS:
        share = mean(map(recall, cosines, map(partial(lance.nearest, effort), vectors)))
        default = effort == Lance.EFFORTS[0]
        if default or share >= our_recall or effort == Lance.EFFORTS[-1]:
            name = "defaults" if default else "{} probes, refine factor {}".format(*effort)
            search = partial(timed, lance.search, effort)
            yield System(f"LanceDB, {name}", search, share, lance.folder)
        if share >= our_recall:
            return


def compare(site: Deployment, index: Index, model: WordModel, searchers: list[Searcher], options):
    searcher, bare = searchers  # each with caches of its own
    exact = Exact(site.root / "exact", index, model)
    plain = PlainSqlite(site.root / "plain", index, exact) if options.plain else None
    with_lance = not options.no_peers and find_spec("lancedb")
    lance = Lance(site.root / "lance", index, exact) if with_lance else None
    note("Searching")
    vectors = model(TIMED).astype(np.float32)
    cosines = exact.cosines(vectors)
    ours = our_recall(searcher, vectors, cosines)
    systems = [
        System("Backscroll", partial(time_ours, searcher), ours, site.data),
        System("Without spellings and `later`", partial(time_bare, bare), ours, site.data),
    ]
    if plain:
        scan = partial(timed, plain.search)
        systems.append(System("Plain FTS5 and float scan", scan, 1, plain.folder, PLAIN_QUESTIONS))
    if lance:
        systems += lance_systems(lance, vectors, cosines, ours)
    first = take_turns(systems, WARMING, model)[0][:10]
    times = [np.array(own).T for own in take_turns(systems, TIMED, model)]
    rows = [
        (
            system.name,
            *(f"{value:,.1f}" for value in (median(ms), np.quantile(ms, 0.95), median(cpu_ms))),
            f"{median(ms) / median(times[0][0]):.2f}",
            f"{system.recall:.3f}",
            f"{folder_mb(system.folder):,.0f}",
        )
        for system, (ms, cpu_ms) in zip(systems, times, strict=True)
    ]
    header = ("Median ms", "95th percentile", "Median CPU ms", "Times ours", "Recall@10", "Disk MB")
    print_table((f"Hybrid search, {len(exact.vectors):,} chunks", *header), rows)
    narrow = our_recall(searcher, vectors, cosines, **narrow_period(index, site.settings.zone))
    yield f"Recall@10 within a period that holds {NARROW_SHARE:.0%} of the chunks", f"{narrow:.3f}"
    if lance:
        yield "Disk against LanceDB", f"{folder_mb(site.data) / folder_mb(lance.folder):.2f}"
    wall, cpu = np.median(times[0], axis=1) / np.median(times[1], axis=1)
    yield "With spellings and `later` against without", f"{wall:.2f} ({cpu:.2f} in CPU time)"
    yield "Median of the first ten searches, ms", f"{median(took.ms for took in first):,.1f}"


def counting(searcher: Searcher):
    """Each count takes turns with searches. Its words are those nearest to the share."""
    texts = [said.text.lower() for name in LOGS for said in chat_log(name)]
    held = Counter(word for text in texts for word in set(re.findall("[a-z]{4,}", text)))
    messages = searcher.count(CALLER, CountArguments())["total"]
    shares = {
        word: searcher.count(CALLER, CountArguments(query=word))["total"] / messages
        for word, count in held.items()
        if 0.85 < count / len(texts) / COUNTED_SHARE < 1.05
    }
    words = sorted(shares, key=lambda word: abs(shares[word] - COUNTED_SHARE))[:COUNTED_WORDS]
    asked, searches, counts = iter(questions()[400:]), [], {None: [], "author": []}
    for word in words:
        searches += [time_ours(searcher, next(asked)).cpu_ms for _ in range(5)]
        for by, times in counts.items():
            arguments = CountArguments(query=word, by=by)
            times.append(
                timed(lambda given: searcher.count(CALLER, given)["refs"], arguments).cpu_ms
            )
    share = mean(shares[word] for word in words)
    for by, times in counts.items():
        yield (
            f"`rag_count` of a word in {share:.1%} of messages{f', by {by}' if by else ''}, CPU ms",
            f"{median(times):,.1f} ({median(times) / median(searches):.1f} times a search)",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chunks", type=int, default=100_000, help="the department's size")
    parser.add_argument("--no-peers", action="store_true", help="measure Backscroll alone")
    parser.add_argument("--plain", action="store_true", help="add plain FTS5 and a float scan")
    options = parser.parse_args()
    if not options.no_peers and find_spec("lancedb") is None:
        note("LanceDB is left out; scripts/bench installs it.")
    model = WordModel()
    gc.freeze()  # or the collector would walk the chat logs in the middle of a search
    with EmbeddingServer(model) as embedder:
        toml = embedder.toml + department_table(DEPARTMENT)
        site = Deployment(corpus(options.chunks, embedder), toml)
        with site.index(DEPARTMENT) as index, closing(Searcher(site.settings)) as searcher:
            with closing(Searcher(site.settings)) as bare:
                rows = list(compare(site, index, model, [searcher, bare], options))
            rows += counting(searcher)
    command = ("search", "-d", DEPARTMENT, "--mode", "keyword", "--")
    seconds = median(run_backscroll(site.config, *command, asked).seconds for asked in COLD)
    rows.append(("`backscroll search --mode keyword` from a cold start, s", f"{seconds:.2f}"))
    print_table(("Backscroll", "Result"), rows)


if __name__ == "__main__":
    main()
