"""Kill `backfill` and `sync` with SIGKILL at random moments, and check what a rerun leaves.

    scripts/bench kills

Each run is a process of its own that executes the real command line. It is forked from one that
has imported the libraries already, so that the kills fall in the work and not in start-up.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measuring import note, print_table
from tests.support.contents import contents, data_bytes, differences, problems
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.slack import TOKEN, SlackServer

MATTERMOST, SLACK = "mattermost:acme/dev", "slack:dev"
BATCH_SIZE, CONCURRENCY = 8, 2
MOST_IN_FLIGHT = 2 * CONCURRENCY * BATCH_SIZE  # as many batches wait as are being answered
DOOMED = "zqdoomed"  # in every text that is later edited away or deleted, and in no other
WORDS = ("견적서를", "보냈습니다", "내일", "회의", "배포", "release", "rollback", "build", "failed")
LIBRARIES = (
    *("backscroll.cli.app", "backscroll.cli.progress", "backscroll.sync.syncing", "filelock"),
    *("backscroll.connectors.mattermost.connector", "backscroll.connectors.slack.connector"),
    *("backscroll.embed.bisection", "httpcore2", "sqlite_vec", "rich.cells"),
    *("tests.support.contents", "tests.support.deployment", "tests.support.embeddings"),
    *("tests.support.mattermost", "tests.support.slack"),
)
PROCESSES = multiprocessing.get_context("forkserver")


def command_line(config: Path, arguments: list[str]) -> None:
    from backscroll.cli import main

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.argv = ["backscroll", "--config", str(config), *arguments]
    main()


class Chats:
    """Two fictional channels, and a night's changes to them."""

    def __init__(self, mattermost: MattermostServer, slack: SlackServer, rng: random.Random):
        self.mattermost, self.slack, self.rng = mattermost, slack, rng
        self.channel = mattermost.add_channel("acme/dev")
        slack.add_channel("dev")
        slack.page_cap = 200
        start_ms = mattermost.now_ms - 30 * 86_400_000
        rows = [(start_ms + n * 200_000, "mina", self.text(n % 15 == 0)) for n in range(2500)]
        self.posts = mattermost.load(self.channel, rows)
        for root in rng.sample(self.posts[1::15], 40):
            mattermost.reply(root, self.text(), at=mattermost.posts[root].create_at + 5_000_000)
        files = [mattermost.upload("plan.txt", self.text(doomed=True) * 40)]
        self.upload = mattermost.post(self.channel, "plan", files=files, at=start_ms + 1)
        self.messages = [slack.post("dev", self.text(n % 15 == 0)) for n in range(1200)]
        for root in rng.sample(self.messages[1::15], 10):
            slack.reply("dev", root, self.text())

    def text(self, doomed: bool = False) -> str:
        words = self.rng.choices(WORDS, k=self.rng.randrange(3, 25))
        return " ".join([f"{DOOMED if doomed else ''}{self.rng.randrange(10**9)}", *words])

    def change(self) -> None:
        mattermost, slack = self.mattermost, self.slack
        mattermost.delete(self.upload)
        for post in self.posts[::15]:
            if self.rng.random() < 0.5:
                mattermost.delete(post)
            else:
                mattermost.edit(post, self.text())
        for message in self.messages[::15]:
            if self.rng.random() < 0.5:
                slack.delete("dev", message)
            else:
                slack.edit("dev", message, self.text())
        for root in self.rng.sample(self.posts[2::15], 20):
            mattermost.reply(root, self.text())
        for _ in range(200):
            mattermost.post(self.channel, self.text())
            slack.post("dev", self.text())
        mattermost.advance(days=1)


class Trial:
    """One command, started each time from the same data folder."""

    def __init__(self, site: Deployment, embedder: EmbeddingServer, arguments: list[str]):
        self.site, self.embedder, self.arguments = site, embedder, arguments
        self.start = Path(tempfile.mkdtemp(dir=site.root))
        if site.data.exists():
            shutil.copytree(site.data, self.start, dirs_exist_ok=True)
        self.before = contents(site)
        self.seconds = []
        for _ in range(2):
            self.reset()
            self.run()
        self.expected, self.texts_paid = contents(site), len(embedder.texts)

    def reset(self) -> None:
        shutil.rmtree(self.site.data, ignore_errors=True)
        shutil.copytree(self.start, self.site.data)
        self.embedder.texts.clear()

    def run(self, kill_after_seconds: float | None = None, *, rerun: bool = False) -> bool:
        """Whether the process was killed. One that ends by itself must succeed."""
        process = PROCESSES.Process(target=command_line, args=(self.site.config, self.arguments))
        process.start()
        started = time.monotonic()
        process.join(kill_after_seconds)
        process.kill()
        process.join()
        if process.exitcode > 0:
            sys.exit(f"{self.arguments} ended with exit status {process.exitcode}")
        if process.exitcode == 0 and not rerun:
            self.seconds.append(time.monotonic() - started)
        return process.exitcode < 0

    def kill_and_rerun(self, rng: random.Random) -> tuple[str, int, int]:
        """What the kill left, the texts sent twice, and those beyond an undisturbed run's."""
        while True:  # a moment past the run's end is drawn again, so that its last step is hit too
            self.reset()
            if self.run(rng.uniform(0, 1.1 * max(self.seconds[-2:]))):
                break
        faults = problems(self.site)
        held = contents(self.site)
        self.run(rerun=True)
        faults += problems(self.site) + differences(contents(self.site), self.expected)
        if self.arguments[0] == "sync" and DOOMED.encode() in data_bytes(self.site):
            faults.append("removed text is still on disk")
        texts = self.embedder.texts
        if (twice := len(texts) - len(set(texts))) > MOST_IN_FLIGHT:
            faults.append(f"{twice} texts were paid for twice")
        if faults:
            sys.exit(f"{self.arguments}: {faults}")
        left = "nothing" if held == self.before else "all" if held == self.expected else "part"
        return left, twice, len(texts) - self.texts_paid

    def row(self, kills: int, rng: random.Random) -> list[object]:
        name = " ".join(self.arguments)
        note(f"{name}: {kills} kills")
        left, twice, extra = zip(*(self.kill_and_rerun(rng) for _ in range(kills)), strict=True)
        stored = " / ".join(str(Counter(left)[how]) for how in ("nothing", "part", "all"))
        return [f"`{name}`", kills, stored, self.texts_paid, max(twice), max(extra)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="rounded up to a multiple of 4")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, each = random.Random(options.seed), -(-options.kills // 4)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command sets it
    PROCESSES.set_forkserver_preload(list(LIBRARIES))
    with (
        tempfile.TemporaryDirectory() as scratch,
        MattermostServer() as mattermost,
        SlackServer() as slack,
        EmbeddingServer(latency=0.005) as embedder,
    ):
        chats = Chats(mattermost, slack, rng)
        toml = (
            embedder.table(batch_size=BATCH_SIZE, concurrency=CONCURRENCY)
            + mattermost.connection()
            + slack.connection()
            + f'[departments.dev]\nsources = ["{MATTERMOST}", "{SLACK}"]\n'
        )
        site = Deployment(Path(scratch), toml, mattermost.env | {"SLACK_TOKEN": TOKEN})
        rows = [
            Trial(site, embedder, ["backfill", source]).row(each, rng)
            for source in (MATTERMOST, SLACK)
        ]
        chats.change()
        nightly = Trial(site, embedder, ["sync"])
        rows.append(nightly.row(each, rng))
        nightly.reset()
        for post in chats.posts[3::45]:  # which only a full read can see
            mattermost.hard_delete(post)
        rows.append(Trial(site, embedder, ["sync", "--full"]).row(each, rng))
    print_table(
        (
            *("Command", "Kills", "Stored when killed: nothing / part / all"),
            *("Texts embedded if undisturbed", "Most sent twice", "Most extra"),
        ),
        rows,
    )
    print(
        "After every kill `verify` passed, and a rerun ended equal to an undisturbed run. "
        f"At most {MOST_IN_FLIGHT} texts can be in flight."
    )


if __name__ == "__main__":
    main()
