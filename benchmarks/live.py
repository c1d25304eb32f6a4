"""Live updates in a real `serve`: delay to search, erasing, tokens and idle cost.

scripts/bench live quiet|backfill|busy|erase|tokens|idle
"""

import argparse
import gc
import itertools
import os
import random
import string
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median, quantiles

from backscroll.clock import DAY_MS, now_ms
from backscroll.connectors import connect
from backscroll.index.opening import open_store, storage_of
from backscroll.service.listener import EMBED_EVERY_SECONDS
from backscroll.sync.live import LiveWriter
from benchmarks.chat import LOGS, Said, chat_log, questions
from benchmarks.corpus import DEPARTMENT
from benchmarks.measuring import print_table, resident_mb
from benchmarks.search_service import LARGE, UNLIMITED, ask, copies, tokens, wait_for_vectors
from benchmarks.word_model import WordModel
from tests.support.deployment import Deployment, wait_for
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.slack import APP_TOKEN, TOKEN, SlackServer

CHANNELS = 5
POSTS_PER_SECOND = 50
ASK_EVERY_SECONDS = 0.01
PAUSE_SECONDS = 0.15  # between timed changes
LEAST_DAY_MESSAGES = 50
NO_NIGHTLY = 'schedule = "@yearly"\n'


class Service:
    """A department of 100,000 chunks, with a few more channels on a test Mattermost."""

    def __init__(self, site: Deployment, chat: MattermostServer, url: str) -> None:
        self.site, self.chat, self.url = site, chat, url
        self._chance = random.Random(0)

    def text(self) -> tuple[str, str]:
        """Return a word that nothing else holds, and a real message with it."""
        word = "".join(self._chance.choices(string.ascii_lowercase, k=14))
        return word, f"{self._chance.choice(questions())} {word}"

    def seconds_until(self, change: Callable[[], object], word: str, *, found: bool) -> float:
        started = time.perf_counter()
        change()
        while True:
            hits = ask(self.url, DEPARTMENT, query=word, mode="keyword")["hits"]
            if any(word in hit["text"] for hit in hits) == found:
                return time.perf_counter() - started
            if time.perf_counter() - started > 120:
                raise SystemExit("a change never reached search")
            time.sleep(ASK_EVERY_SECONDS)

    def time_round(self) -> tuple[float, float, float]:
        """Time a post, its edit and its deletion."""
        chat, posts = self.chat, []
        (first, text), (second, edited) = self.text(), self.text()
        steps = [
            (lambda: posts.append(chat.post("acme/live-0", text)), first, True),
            (lambda: chat.edit(posts[0], edited), second, True),
            (lambda: chat.delete(posts[0]), second, False),
        ]
        seconds = []
        for change, word, found in steps:
            time.sleep(PAUSE_SECONDS)
            seconds.append(self.seconds_until(change, word, found=found))
        return tuple(seconds)


@contextmanager
def large_service() -> Iterator[Service]:
    with ExitStack() as stack:
        embedder = stack.enter_context(EmbeddingServer(WordModel()))
        site = stack.enter_context(copies(embedder, **{DEPARTMENT: LARGE}))
        # With the corpus's own seed, the server would give new channels the ids of old ones.
        chat = stack.enter_context(MattermostServer(seed=1))
        for number in range(CHANNELS):
            recent = enumerate(chat_log("duraspace")[-200:])
            rows = [(chat.now_ms - 60_000 * (200 - n), *said[1:]) for n, said in recent]
            chat.load(chat.add_channel(f"acme/live-{number}"), rows)
        chat.add_channel("acme/history")
        # `mattermost` has no connection here, so the corpus stays as if it had been imported.
        connections = _renamed(chat.connection(type="mattermost"), "live") + _renamed(
            chat.connection(type="mattermost", live=False), "bulk"
        )
        department = (
            f'[departments.{DEPARTMENT}]\ntoken_env = "TOKEN_{DEPARTMENT.upper()}"\n'
            'sources = ["mattermost:acme/duraspace-*", "mattermost:acme/ubuntu-*",'
            ' "live:acme/live-*", "bulk:acme/history"]\n'
        )
        toml = NO_NIGHTLY + embedder.toml + UNLIMITED + connections + department
        site.configure(toml, chat.env | tokens(DEPARTMENT))
        _note_synced(site)
        url = stack.enter_context(site.serve(schedule=True))
        wait_for(lambda: _live_sources(site) == CHANNELS, "the channels to go live", 300)
        wait_for_vectors(url, DEPARTMENT)
        sources = site.status()["departments"][DEPARTMENT]["sources"]
        if sum(one["chunks"] for one in sources if one["state"] == "available") < 0.99 * LARGE:
            raise SystemExit("the corpus is not being searched")
        questions()
        gc.freeze()  # or the collector would walk the chat logs in the middle of a change
        yield Service(site, chat, url)


def _renamed(table: str, name: str) -> str:
    return f"[connections.{name}]\n" + table.split("\n", 1)[1]


def _note_synced(site: Deployment) -> None:
    with open_store(site.settings, "write") as store:
        store.ledger.note_clean_sync(now_ms())


def _live_sources(site: Deployment) -> int:
    return len(storage_of(site.settings).live_status().sources)


def _print_delays(rounds: list[tuple[float, float, float]]) -> None:
    kinds = dict(zip(("Post", "Edit", "Deletion"), zip(*rounds, strict=True), strict=True))
    kinds["All"] = tuple(itertools.chain(*rounds))
    print_table(
        ("To search", "Changes", "Median, s", "95th percentile, s"),
        [
            (name, len(times), f"{median(times):.2f}", f"{_percentile_95(times):.2f}")
            for name, times in kinds.items()
        ],
    )


def _percentile_95(values: tuple[float, ...]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1]


def quiet(options: argparse.Namespace) -> None:
    with large_service() as service:
        _print_delays([service.time_round() for _ in range(options.rounds)])


def backfill(options: argparse.Namespace) -> None:
    """Another process backfills into the same department for as long as changes are timed."""
    with large_service() as service:
        service.chat.load("acme/history", chat_log("ubuntu"))
        with open_store(service.site.settings, "write") as store, store.lock:
            # Or a corpus cached under older rules would be redacted again before anything began.
            store.index(DEPARTMENT).database.run(
                "UPDATE sources SET rules = (SELECT rules FROM sources WHERE connection = 'live')"
            )
        with service.site.start("backfill", "bulk:acme/history", stdout=subprocess.DEVNULL) as run:
            try:
                wait_for(lambda: _backfilled(service.site) or run.poll(), "the backfill", 600)
                if run.poll() is not None:
                    raise SystemExit("the backfill ended before anything was timed")
                before, rounds = _backfilled(service.site), []
                while len(rounds) < options.rounds and run.poll() is None:
                    rounds.append(service.time_round())
                print(f"Backfilled meanwhile: {_backfilled(service.site) - before:,} messages\n")
            finally:
                run.kill()
        _print_delays(rounds)


def _backfilled(site: Deployment) -> int:
    with site.index(DEPARTMENT) as index:
        rows = [row for row in index.sources.all() if row.connection == "bulk"]
        return sum(index.messages.count(row.key) for row in rows)


def busy(options: argparse.Namespace) -> None:
    with large_service() as service:
        done, posted, started = threading.Event(), [], time.monotonic()

        def chatter() -> None:
            for number, said in enumerate(chat_log("duraspace")):
                if done.wait(max(started + number / POSTS_PER_SECOND - time.monotonic(), 0)):
                    return
                posted.append(service.chat.post(f"acme/live-{number % CHANNELS}", said.text))

        (thread := threading.Thread(target=chatter)).start()
        try:
            rounds = [service.time_round() for _ in range(options.rounds)]
        finally:
            done.set()
            thread.join()
        rate = len(posted) / (time.monotonic() - started)

        def all_stored() -> bool:
            with service.site.index(DEPARTMENT) as index:
                rows = [row for row in index.sources.all() if row.connection == "live"]
                return set(posted) <= {one.id for r in rows for one in index.messages.scan(r.key)}

        wait_for(all_stored, "every post to be stored")
        print(f"Beside {len(posted):,} posts at {rate:.0f} a second, all of them stored\n")
        _print_delays(rounds)


def erase(options: argparse.Namespace) -> None:
    """The time includes reading every file of the data folder once. A bot searches meanwhile."""
    with large_service() as service:
        site, chat, times = service.site, service.chat, []
        for _ in range(5):
            word, text = service.text()
            post = chat.post("acme/live-0", text)
            wait_for(lambda word=word: site.holding(word), "the post to be on disk")
            started = time.perf_counter()
            chat.delete(post)
            while site.holding(word):
                ask(service.url, DEPARTMENT, query=questions()[0])  # a query goes in the audit log
                time.sleep(0.2)
            times.append(time.perf_counter() - started)
        print_table(
            ("Deletions", "Gone from disk, median s", "Slowest, s"),
            [(len(times), f"{median(times):.1f}", f"{max(times):.1f}")],
        )


def replayed_tokens(options: argparse.Namespace) -> None:
    """The listener's own calls to its writer, on a simulated clock."""
    rows = []
    for name in LOGS:
        by_day = itertools.groupby(chat_log(name), lambda said: said.time_ms // DAY_MS)
        days = [day for _, said in by_day if len(day := list(said)) >= LEAST_DAY_MESSAGES]
        days = sorted(random.Random(options.seed).sample(days, options.days))
        nightly, live = _replay(days, options.settle_seconds)
        rows.append((name, f"{sum(map(len, days)):,}", nightly, live, f"{live / nightly:.2f}"))
    print_table(("Log", "Messages", "Nightly, tokens", "Live, tokens", "Ratio"), rows)


def _replay(days: list[list[Said]], settle_seconds: float | None) -> tuple[int, int]:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        chat, embedder = (stack.enter_context(one()) for one in (MattermostServer, EmbeddingServer))
        chat.now_ms = days[0][0].time_ms - 1
        chat.add_channel("acme/chat")
        department = '[departments.chat]\nsources = ["mattermost:acme/chat"]\n'
        toml = embedder.toml + chat.connection() + department
        nightly, live = (Deployment(root / name, toml, chat.env) for name in ("nightly", "live"))
        live.sync()
        if settle_seconds is None:
            settle_seconds = live.settings.embedding.settle_seconds
        writer = stack.enter_context(closing(LiveWriter(live.settings)))
        (target,) = writer.targets()
        nightly_tokens, tick_ms = 0, round(EMBED_EVERY_SECONDS * 1000)
        for day in days:
            ticks = itertools.groupby(day, lambda said: said.time_ms // tick_ms)
            by_tick = {tick: list(said) for tick, said in ticks}
            # At any other tick nothing has been said, and nothing has settled.
            delay = int(settle_seconds * 1000 // tick_ms)
            for tick in sorted({one + later for one in by_tick for later in (0, delay, delay + 1)}):
                if posts := [_post_at(chat, said) for said in by_tick.get(tick, ())]:
                    # A new connector, as a kept one would pace itself by the real clock.
                    with closing(connect(live.settings, "mattermost")) as connector:
                        assert writer.read_items(target, connector, dict.fromkeys(posts)).ok
                assert writer.embed((tick + 1) * tick_ms - round(settle_seconds * 1000)).ok
            assert live.sync().ok
            before = embedder.tokens
            assert nightly.sync().ok
            nightly_tokens += embedder.tokens - before
        return nightly_tokens, embedder.tokens - nightly_tokens


def _post_at(chat: MattermostServer, said: Said) -> str:
    chat.now_ms = said.time_ms - 1
    return chat.post("acme/chat", said.text, said.author)


def idle(options: argparse.Namespace) -> None:
    """Linux only. Two connections to each platform, each with a department and a channel."""
    rows = []
    for label, live, syncs in (
        ("Not listening, before any sync", False, False),
        ("Listening, before any sync", True, False),
        ("Not listening, after a sync", False, True),
        ("Listening, after a sync", True, True),
    ):
        with _four_connections(live) as site:
            if not syncs:
                assert site.sync().ok  # or `serve` would run one
            with site.serve(schedule=True):
                wait_for(lambda live=live: _live_sources(site) == 4 * live, "live sources")
                wait_for(lambda syncs=syncs: not syncs or "ended" in site.log.read_text(), "a sync")
                time.sleep(5)
                pid, share = site.server.pid, "-"
                if syncs:
                    before = _cpu_seconds(pid)
                    time.sleep(options.seconds)
                    share = f"{(_cpu_seconds(pid) - before) / options.seconds:.2%}"
                rows.append((label, f"{resident_mb(pid):.1f}", share))
    print_table(("`serve`", "Memory, MB", "Of a core"), rows)


@contextmanager
def _four_connections(live: bool) -> Iterator[Deployment]:
    with ExitStack() as stack:
        servers = (MattermostServer, SlackServer, EmbeddingServer, tempfile.TemporaryDirectory)
        chat, slack, embedder, root = (stack.enter_context(one()) for one in servers)
        toml, said = NO_NIGHTLY + embedder.toml, questions()[:100]
        for n in (1, 2):
            chat.add_channel(f"acme/c{n}")
            slack.add_channel(f"c{n}")
            for text in said:
                chat.post(f"acme/c{n}", text)
                slack.post(f"c{n}", text)
            slack_table = slack.connection(type='"slack"', app_token_env='"APP_TOKEN"')
            for name, table, path in (
                (f"m{n}", chat.connection(type="mattermost"), f"acme/c{n}"),
                (f"s{n}", slack_table, f"c{n}"),
            ):
                toml += f"{_renamed(table, name)}live = {str(live).lower()}\n"
                toml += f'[departments.{name}]\nsources = ["{name}:{path}"]\n'
        yield Deployment(
            Path(root), toml, chat.env | {"SLACK_TOKEN": TOKEN, "APP_TOKEN": APP_TOKEN}
        )


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    measures = {one.__name__: one for one in (quiet, backfill, busy, erase, idle)}
    measures["tokens"] = replayed_tokens
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--rounds", type=int, default=30, help="of a post, an edit and a deletion")
    parser.add_argument("--seconds", type=float, default=60, help="of idling")
    parser.add_argument("--days", type=int, default=3, help="replayed from each log")
    parser.add_argument("--seed", type=int, default=1, help="which picks the days")
    parser.add_argument("--settle-seconds", type=float)
    given = parser.parse_args()
    measures[given.measure](given)
