"""Access by person: whether it is right, what it costs a search, and what it asks of a platform.

    scripts/bench access cases
    scripts/bench access speed
    scripts/bench access requests

Every organisation is generated and fictional, and lives on the test servers.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

from backscroll.connectors.mattermost import members
from backscroll.directory import Directory
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.service.registry import Registry
from benchmarks.measuring import CACHE, note, print_table
from tests.support.deployment import Deployment, wait_for
from tests.support.drive import DriveServer
from tests.support.drive_state import Share
from tests.support.embeddings import EmbeddingServer, hashed_ngrams
from tests.support.mattermost import MattermostServer
from tests.support.organisation import Clock, check_organisation
from tests.support.slack import TOKEN, SlackServer

PEOPLE, CHANNELS, DIMENSIONS = 2000, 500, 256
ROUNDS, QUESTIONS = 20, 10  # in each organisation
TALLIES = ("cases", "shown", "withheld", "shown_wrongly", "withheld_wrongly")
WORDS = [
    f"{a}{b}{c}" for a in "bdgklmnprst" for b in ("al", "en", "ir", "ot", "um") for c in "aeiou"
]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def unpaced():
    """Where the directory's clock is simulated, there is no rate limit to keep."""
    return patch.object(members, "REQUESTS_PER_SECOND", 10**6)


def cases(options: argparse.Namespace) -> None:
    total: Counter[str] = Counter()
    for seed in range(100, 100 + options.cases // (ROUNDS * QUESTIONS)):  # CI has the low seeds
        with tempfile.TemporaryDirectory() as folder, unpaced():
            tally, wrong = check_organisation(Path(folder), seed, ROUNDS, QUESTIONS)
        total += tally
        for one in wrong:
            note(f"Wrong: {one}")
    rows = [["Mattermost, Slack and Drive", *(f"{total[name]:,}" for name in TALLIES)]]
    print_table(["", *(name.replace("_", " ").capitalize() for name in TALLIES)], rows)
    sys.exit(bool(total["shown_wrongly"] or total["withheld_wrongly"]))


def sentence(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=words))


def fill_mattermost(chat: MattermostServer, private: int, posts: int) -> list[str]:
    """Return the channels' entries. A private one has 5 to 60 members."""
    rng = random.Random(0)
    chat.add_team("acme")
    people = [chat.add_user(f"person{number}") for number in range(PEOPLE)]
    chat.team("acme")["members"].update(people)
    for number in range(CHANNELS):
        channel = chat.add_channel(f"acme/room{number}", private=number < private)
        chat.channel(channel).members.update(rng.sample(people, rng.randint(5, 60)))
        times = (1_760_000_000_000 + hour * 3_600_000 for hour in range(posts))
        chat.load(channel, [(at, rng.choice(people), sentence(rng, 20)) for at in times])
    return [f"mattermost:acme/room{number}" for number in range(CHANNELS)]


def fill_drive(drive: DriveServer, files: int) -> str:
    """Half the folders are open to the domain, and the others to 100 people. A tenth of the files
    are also shared with one person."""
    rng, root = random.Random(0), drive.folder("all", shared=True)

    def somebody() -> Share:
        return Share("user", f"person{rng.randrange(PEOPLE)}@example.com")

    for number in range(files // 200):
        shares = (
            {somebody() for _ in range(100)} if number % 2 else {Share("domain", "example.com")}
        )
        folder = drive.folder(f"folder{number}", root, shares=tuple(shares))
        for each in range(200):
            own = (somebody(),) if rng.random() < 0.1 else ()
            drive.file(f"note{number}-{each}.txt", folder, sentence(rng, 60), shares=own)
    return f"drive:{root}"


def speed(options: argparse.Namespace) -> None:
    with (
        MattermostServer() as chat,
        DriveServer() as drive,
        EmbeddingServer(dimensions=DIMENSIONS) as embedder,
        unpaced(),
    ):
        root = CACHE / f"access-{options.files}"
        root.mkdir(parents=True, exist_ok=True)
        sources = [*fill_mattermost(chat, private=150, posts=20), fill_drive(drive, options.files)]
        key = drive.write_key(root / "key.json")

        def settings(access: str):
            toml = (
                f"stale_after_hours = 1e6\n{embedder.toml}{chat.connection()}"
                f"{drive.connection(key, grants_max_age_hours=1e6)}"
                f'[departments.dev]\naccess = "{access}"\nsources = {json.dumps(sources)}\n'
            )
            return Deployment(root, toml, chat.env)

        if not (root / "filled").exists():
            note("Filling the index, which is kept for the next run")
            assert settings("person").sync().ok
            (root / "filled").touch()
        modes = {access: Timed(settings(access).settings) for access in ("department", "person")}
        rng = random.Random(1)
        askers = [chat.user_id(f"person{n}") for n in rng.sample(range(PEOPLE), options.askers)]
        note("Warming the directory")
        for asker in askers:
            modes["person"].directory.identify(Caller("dev", asker, direct=True))
        for mode in modes.values():
            for start in range(0, len(WORDS), 10):
                mode.search(askers[0], " ".join(WORDS[start : start + 10]), "hybrid")
        chat.requests.clear()
        rows = [row for mode in ("hybrid", "keyword") for row in compare(modes, askers, mode, rng)]
        print_table(("Median search, CPU ms", "By department", "By person", "Ratio"), rows)
        print(f"Requests to Mattermost meanwhile: {len(chat.requests)}")
        for mode in modes.values():
            mode.directory.close()
            mode.searcher.close()


class LocalEmbedder:
    """The test server's vectors, without a request that would add the same time to both modes."""

    def embed_query(self, text: str):
        return hashed_ngrams([text], DIMENSIONS)[0]

    def close(self) -> None:
        pass


class Timed:
    def __init__(self, settings) -> None:
        readers = Readers(storage_of(settings))
        self.directory = Directory(settings, readers, clock=Clock())
        self.searcher = Searcher(settings, readers=readers, embedder=LocalEmbedder())

    def search(self, asker: str, query: str, mode: str) -> float:
        started = time.process_time()
        caller = self.directory.identify(Caller("dev", asker, direct=True))
        result = self.searcher.search(caller, SearchArguments(query=query, mode=mode))
        spent_ms = (time.process_time() - started) * 1000
        assert len(result["hits"]) == 10 and not result["warnings"], result["warnings"]
        return spent_ms


def compare(modes: dict[str, Timed], askers: list[str], mode: str, rng: random.Random):
    """A person's first hybrid search also measures the balance on what they may read."""
    times: dict[str, dict[str, list[float]]] = {}
    turns = [(asker, "a person's first") for asker in askers if mode == "hybrid"]
    turns += [(asker, turn) for asker in askers for turn in ("people in turn", "the same again")]
    for asker, turn in turns:
        query = " ".join(rng.sample(WORDS, 2))
        for access in rng.sample(list(modes), 2):
            spent_ms = modes[access].search(asker, query, mode)
            times.setdefault(turn, {}).setdefault(access, []).append(spent_ms)
    for turn, spent in times.items():
        shared, personal = (statistics.median(spent[access]) for access in modes)
        label = f"{mode.capitalize()}, {turn}"
        yield label, f"{shared:.1f}", f"{personal:.1f}", f"{personal / shared:.2f}"


def requests(_: argparse.Namespace) -> None:
    rows = []
    for private in (50, CHANNELS):
        with MattermostServer() as chat:
            sources = fill_mattermost(chat, private, posts=1)
            askers = [chat.user_id(f"person{number}") for number in range(3)]
            label = f"Mattermost, {private} private"
            rows.append([label, *count_requests(chat, chat.env, sources, askers)])
    with SlackServer() as slack:
        rng, people = random.Random(0), [f"U{number:08}" for number in range(PEOPLE)]
        for user_id in people:
            slack.add_user(user_id, user_id.lower())
        for number in range(CHANNELS):
            slack.add_channel(f"room{number}", private=True, people=set(rng.sample(people, 30)))
            slack.post(f"room{number}", sentence(rng, 20))
        sources = [f"slack:{name}" for name in slack.channels]
        counts = count_requests(slack, {"SLACK_TOKEN": TOKEN}, sources, people[:3])
        rows.append([f"Slack, {CHANNELS} private", *counts])
    header = (
        f"Requests, with {CHANNELS} channels",
        "First after a start, in a channel",
        "Another person's first",
        "Warm",
        "First direct message",
        "Its seconds",
        "Seconds until it is complete",
    )
    print_table(header, rows)


def count_requests(
    server, env: dict[str, str], sources: list[str], askers: list[str]
) -> list[object]:
    """With the real clock, deadline and pace, and with no listener to fetch anything beforehand."""
    toml = f'[departments.dev]\naccess = "person"\nsources = {json.dumps(sources)}\n'
    with tempfile.TemporaryDirectory() as folder:
        site = Deployment(Path(folder), server.connection() + toml, env)
        note(f"Filling {len(sources)} channels")
        assert site.sync().ok
        with closing(Registry(site.config)) as registry:

            def ask(asker: str, *, direct: bool = False) -> tuple[int, bool]:
                server.requests.clear()
                arguments = {"query": WORDS[0], "mode": "keyword"}
                result = registry.call(Caller("dev", asker, direct=direct), "rag_search", arguments)
                return len(server.requests), not result["warnings"]

            counts = [ask(asker)[0] for asker in (askers[0], askers[1], askers[1])]
            started = time.monotonic()
            direct, complete = ask(askers[2], direct=True)
            seconds = time.monotonic() - started
            if not complete:
                wait_for(lambda: ask(askers[2], direct=True)[1], "a complete answer", 300)
            return [*counts, direct, f"{seconds:.1f}", f"{time.monotonic() - started:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("cases", "speed", "requests"))
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--askers", type=int, default=200)
    options = parser.parse_args()
    {"cases": cases, "speed": speed, "requests": requests}[options.measure](options)


if __name__ == "__main__":
    main()
