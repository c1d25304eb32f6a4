"""Backfill a real channel's whole history from the test Mattermost.

    scripts/bench backfill [--postgres]

Each backfill is a `backscroll backfill` process of its own, start-up included.
"""

import argparse
import json
import math
import sys
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.chat import chat_log
from benchmarks.measuring import note, print_table, run_backscroll, run_python
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

SOURCE = "mattermost:acme/duraspace"
LATENCY_SECONDS = 0.2
PROBES = 200
ROUNDS = 3


def backfill(server: MattermostServer, folder: Path, embedding: str = "", cluster=None):
    department = f'[departments.chat]\nsources = ["{SOURCE}"]\n'
    site = Deployment(
        folder, embedding + server.connection() + department, server.env, cluster=cluster
    )
    return site, run_backscroll(site.config, "backfill", SOURCE, "--json")


def check_complete(site: Deployment, posts: dict[str, str]) -> list[tuple[str, object, object]]:
    """Each post must be stored, and lie in exactly one chunk, or in the pieces of a split one."""
    with site.index("chat") as index:
        places = [chunk.place for _, chunk in index.chunks.scan() if not chunk.place.offset]
        chunked = [post.id for place in places for post in index.messages.of_chunk(place)]
    missing = len(posts.keys() - (site.messages("chat").keys() & chunked))
    twice = len(chunked) - len(set(chunked))
    long_posts = [post for post in posts.items() if 15 <= len(post[1].split()) <= 60]
    probes = long_posts[:: len(long_posts) // PROBES][:PROBES]
    found = sum(post_id in site.found(text, "chat", mode="keyword") for post_id, text in probes)
    return [
        ("Messages missing", missing, 0),
        ("Messages indexed twice", twice, 0),
        (f"Of {PROBES} messages, found by searching for their words", found, ""),
    ]


def without_embedding(server: MattermostServer, posts: dict[str, str], folder: Path):
    site, run = backfill(server, folder)
    yield "Messages", f"{len(posts):,}", ""
    for row in check_complete(site, posts):
        if row[2] == 0 and row[1]:
            sys.exit(f"{row[0]}: {row[1]}")
        yield row
    yield "Messages a second, without embedding", f"{len(posts) / run.seconds:,.0f}", "5,000"
    yield "Messages a CPU second", f"{len(posts) / run.cpu_seconds:,.0f}", ""
    yield "Peak memory, MB", f"{run.peak_mb:.0f}", "under 250"
    if find_spec("llama_index") is None:
        note("LlamaIndex is left out; scripts/bench installs it.")
        return
    peer = run_python("-m", "benchmarks.llamaindex_ingest")
    seconds, cpu_seconds = map(float, peer.output.split())
    yield "LlamaIndex: messages a second", f"{len(posts) / seconds:,.0f}", ""
    yield "LlamaIndex: peak memory, MB", f"{peer.peak_mb:.0f}", ""
    yield "Times faster than LlamaIndex", f"{seconds / run.seconds:.1f}", "3, aim 8"
    yield "The same, by CPU time", f"{cpu_seconds / run.cpu_seconds:.1f}", ""


def with_embedding(server: MattermostServer, folder: Path):
    # Ready-made vectors, so that the server adds little to its latency.
    vectors = np.random.default_rng(0).standard_normal((2048, 1536), np.float32)
    with EmbeddingServer(lambda texts: vectors[: len(texts)], latency=LATENCY_SECONDS) as embedder:
        site, run = backfill(server, folder, embedder.toml)
        counts, settings = site.status()["departments"]["chat"], site.settings.embedding
        if counts["unembedded"] or embedder.most_in_flight > settings.concurrency:
            sys.exit("the backfill left chunks without a vector, or made too many requests at once")
        rounds = math.ceil(counts["chunks"] / settings.batch_size / settings.concurrency)
        share = rounds * LATENCY_SECONDS / run.seconds
        yield f"Seconds with embedding, for {counts['chunks']:,} chunks", f"{run.seconds:.1f}", ""
        yield "Share of what the embedder's concurrency permits", f"{share:.0%}", "80%, aim 95%"
        yield "Peak memory with embedding, MB", f"{run.peak_mb:.0f}", "under 250"
        server.advance(days=1)
        server.requests.clear()
        embedder.texts.clear()
        again = json.loads(run_backscroll(site.config, "sync", "--json").output)
        for_channel = sum("/posts" in request.path for request in server.requests)
        yield "Second sync: texts embedded", max(again["embedded"], len(embedder.texts)), 0
        yield "Second sync: requests for the channel's posts", for_channel, "at most 2"
        yield "Second sync: other requests", len(server.requests) - for_channel, "a few"


def on_both_stores(server: MattermostServer, posts: dict[str, str], folder: Path):
    """The stores take turns. PostgreSQL has its default settings, and shares the machine."""
    from tests.support.postgres import Cluster

    rates: dict[str, list[float]] = {"SQLite": [], "PostgreSQL": []}
    with closing(Cluster(fsync="on")) as postgres:
        for number in range(ROUNDS):
            for (name, own), cluster in zip(rates.items(), (None, postgres), strict=True):
                site, run = backfill(server, folder / f"{name}{number}", cluster=cluster)
                if site.messages("chat").keys() != posts.keys():
                    sys.exit(f"{name} lacks messages")
                own.append(len(posts) / run.seconds)
                site.close()
    for name, own in rates.items():
        yield f"Messages a second without embedding, {name}", f"{median(own):,.0f}", ""
    share = median(rates["PostgreSQL"]) / median(rates["SQLite"])
    yield "PostgreSQL against SQLite", f"{share:.2f}", "0.33, aim 0.67"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true", help="compare the two stores instead")
    options = parser.parse_args()
    with MattermostServer() as server, tempfile.TemporaryDirectory() as scratch:
        channel = server.add_channel(SOURCE.partition(":")[2])
        server.load(channel, chat_log("duraspace"))
        posts, folder = server.truth(channel), Path(scratch)
        if options.postgres:
            rows = list(on_both_stores(server, posts, folder))
        else:
            rows = [
                *without_embedding(server, posts, folder / "keyword"),
                *with_embedding(server, folder / "hybrid"),
            ]
    print_table(("Measure", "Result", "Target"), rows)


if __name__ == "__main__":
    main()
