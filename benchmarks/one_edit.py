"""What the sync after one edit or deletion costs, in a small channel and in a large one.

    scripts/bench one_edit

Work is counted: texts that reach the embedder, requests that reach the test Mattermost, and the
instructions that SQLite executes, those within FTS5's and sqlite-vec's own statements included.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from benchmarks.chat import chat_log
from benchmarks.measuring import note, print_table
from tests.support.contents import problems
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

SMALL = 10_000
MOST_CHUNKS = 3


class Cost(NamedTuple):
    chunks: int
    requests: int
    sqlite_steps: int
    cpu_ms: float


@contextmanager
def counting_steps() -> Iterator[list[int]]:
    steps = [0]

    def step() -> bool:
        steps[0] += 1
        return False

    apsw.connection_hooks.append(lambda connection: connection.set_progress_handler(step, 1))
    try:
        yield steps
    finally:
        apsw.connection_hooks.pop()


def percentile(costs: Sequence[Cost], share: float) -> Cost:
    """Of each field by itself."""
    at = math.ceil(share * len(costs)) - 1
    return Cost(*(sorted(column)[at] for column in zip(*costs, strict=True)))


def measure(
    folder: Path, rows: Sequence[tuple[int, str, str]], samples: int, *, all_threads: bool = False
) -> dict[str, list[Cost]]:
    """An edit replaces a post's whole text with another post's, so its length changes too."""
    rng = random.Random(0)
    costs: dict[str, list[Cost]] = {"edit": [], "deletion": []}
    with MattermostServer() as server, EmbeddingServer() as embedder:
        channel = server.add_channel("acme/dev")
        posts = server.load(channel, rows)
        for root, reply in zip(posts[::2], posts[1::2], strict=False) if all_threads else ():
            server.posts[reply].root_id = root
        department = '[departments.dev]\nsources = ["mattermost:acme/dev"]\n'
        site = Deployment(folder, embedder.toml + server.connection() + department, server.env)
        if not site.sync().ok:
            sys.exit("the backfill failed")
        chosen = rng.sample(posts[1::2] if all_threads else posts, 2 * samples)
        for post, change in zip(chosen, list(costs) * samples, strict=True):
            if change == "edit":
                server.edit(post, f"{rng.choice(rows)[2]} (edited)")
            else:
                server.delete(post)
            server.advance(days=1)
            server.requests.clear()
            embedder.texts.clear()
            started = time.thread_time()
            with counting_steps() as steps:
                report = site.sync()
            cpu_ms = 1000 * (time.thread_time() - started)
            if not report.ok or sum(one.updated + one.removed for one in report.sources) != 1:
                sys.exit(f"the sync missed the {change}: {report.summary()}")
            costs[change].append(Cost(len(embedder.texts), len(server.requests), steps[0], cpu_ms))
        if faults := problems(site):
            sys.exit(str(faults))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100, help="of each change in each channel")
    samples = parser.parse_args().samples
    log = chat_log("duraspace")
    unbroken = [said._replace(time_ms=log[0].time_ms + 20_000 * n) for n, said in enumerate(log)]
    channels = {
        f"{SMALL:,} messages": log[:SMALL],
        f"{len(log):,} messages": log,
        f"{SMALL:,} with no pause": unbroken[:SMALL],
        f"{len(log):,} with no pause": unbroken,
    }
    table, worst = [], 0
    for name, rows in channels.items():
        note(name)
        with tempfile.TemporaryDirectory() as scratch:
            for change, costs in measure(Path(scratch), rows, samples).items():
                median, p95, most = (percentile(costs, share) for share in (0.5, 0.95, 1))
                worst = max(worst, p95.chunks)
                chunks = f"{median.chunks} / {p95.chunks} / {most.chunks}"
                steps = f"{median.sqlite_steps:,} / {p95.sqlite_steps:,}"
                table.append((name, change, chunks, most.requests, steps, f"{median.cpu_ms:.0f}"))
    print_table(
        (
            *("Channel", "Change", "Chunks embedded: median / p95 / most", "Most requests"),
            *("SQLite instructions: median / p95", "Median CPU ms, while counting"),
        ),
        table,
    )
    if worst > MOST_CHUNKS:
        sys.exit(f"The target of {MOST_CHUNKS} chunks at the 95th percentile was missed.")


if __name__ == "__main__":
    main()
