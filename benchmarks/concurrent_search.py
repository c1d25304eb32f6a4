"""Clients search a real `serve` while backfills write to the files that they search.

    scripts/bench concurrent_search [--clients 16] [--seconds 60]

Each of three departments has channels of its own, and `sales` also reads `company`. Every
department holds the same kind of chat, so any question would find something in the wrong one.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path

import numpy as np
import requests

from benchmarks.chat import chat_log, questions
from benchmarks.measuring import print_table, resident_mb, run_backscroll
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

SCOPES = {"company": {"company"}, "dev": {"dev"}, "sales": {"sales", "company"}}
FIRST_MESSAGES = 10_000  # in each department before the clients start
CHANNEL_MESSAGES = 30_000
REQUESTS_PER_MINUTE = 1_000_000  # the limit on callers is not what is measured


def token(department: str) -> str:
    return f"fake-token-of-the-department-{department}"


def deploy(folder: Path, server: MattermostServer, embedder: EmbeddingServer) -> Deployment:
    toml = embedder.toml + server.connection()
    toml += f"[service]\nrequests_per_minute = {REQUESTS_PER_MINUTE}\n"
    for name, scope in SCOPES.items():
        toml += f'[departments.{name}]\nsources = ["mattermost:acme/{name}-*"]\n'
        toml += f'token_env = "TOKEN_{name.upper()}"\nreads = {sorted(scope - {name})}\n'
    tokens = {f"TOKEN_{name.upper()}": token(name) for name in SCOPES}
    return Deployment(folder, toml, server.env | tokens)


class Channels:
    """Adds channels, each with the next stretch of the log, and knows whose each post is."""

    def __init__(self, server: MattermostServer) -> None:
        self._server = server
        self._log = cycle(chat_log("ubuntu"))
        self._numbers = count()
        self.owners: dict[str, str] = {}

    def add(self, department: str, messages: int) -> str:
        path = f"acme/{department}-{next(self._numbers)}"
        rows = [next(self._log) for _ in range(messages)]
        posts = self._server.load(self._server.add_channel(path), rows)
        self.owners.update(dict.fromkeys(posts, department))
        return f"mattermost:{path}"


def search_until(deadline: float, url: str, department: str, asked: list[str], owners: dict):
    counts, times_ms = Counter(), []
    with requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {token(department)}"
        for question in cycle(asked):
            if (started := time.monotonic()) > deadline:
                return counts, times_ms
            try:
                answer = session.post(url, json={"query": question}, timeout=30)
                answer.raise_for_status()
            except requests.RequestException:
                counts["errors"] += 1
                continue
            times_ms.append((time.monotonic() - started) * 1000)
            result = answer.json()
            counts["errors"] += any("cannot be read" in text for text in result["warnings"])
            counts["keyword only"] += any("keyword only" in text for text in result["warnings"])
            for hit in result["hits"]:
                whose = {hit["department"], *(owners[item] for item in hit["items"])}
                counts["hits"] += 1
                counts["outside"] += not whose <= SCOPES[department]


def backfill_until(deadline: float, site: Deployment, channels: Channels) -> int:
    """One backfill after another. Returns how many were started."""
    for started, department in enumerate(cycle(SCOPES)):
        if time.monotonic() > deadline:
            return started
        run_backscroll(site.config, "backfill", channels.add(department, CHANNEL_MESSAGES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with (
        MattermostServer() as server,
        EmbeddingServer(dimensions=1536) as embedder,
        tempfile.TemporaryDirectory() as scratch,
    ):
        site, channels = deploy(Path(scratch), server, embedder), Channels(server)
        for department in SCOPES:
            channels.add(department, FIRST_MESSAGES)
        run_backscroll(site.config, "sync")
        shares = [questions()[client :: options.clients] for client in range(options.clients)]
        with site.serve() as origin, ThreadPoolExecutor(options.clients) as pool:
            deadline, url = time.monotonic() + options.seconds, f"{origin}/v1/tools/rag_search"
            clients = [
                pool.submit(search_until, deadline, url, department, asked, channels.owners)
                for asked, department in zip(shares, cycle(SCOPES))
            ]
            backfills = backfill_until(deadline, site, channels)
            results = [client.result() for client in clients]
            megabytes = resident_mb(site.server.pid)
        run_backscroll(site.config, "verify")
    counts = sum((counts for counts, _ in results), Counter())
    times_ms = np.concatenate([times for _, times in results])
    rows = {
        "Clients, and seconds": f"{options.clients}, {options.seconds:g}",
        "Messages backfilled meanwhile": f"{backfills * CHANNEL_MESSAGES:,}",
        "Searches answered": f"{len(times_ms):,}",
        "Errors": counts["errors"],
        "Searches that fell back to keywords": counts["keyword only"],
        "Hits checked": f"{counts['hits']:,}",
        "Hits outside the caller's scope": counts["outside"],
        "Median answer, ms": f"{np.median(times_ms):,.0f}",
        "99th percentile, ms": f"{np.quantile(times_ms, 0.99):,.0f}",
        "Service memory at the end, MB": f"{megabytes:.0f}",
    }
    print_table(("Measure", "Result"), rows.items())
    if counts["errors"] or counts["outside"] or not counts["hits"]:
        sys.exit(1)


if __name__ == "__main__":
    main()
