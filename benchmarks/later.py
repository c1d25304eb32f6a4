"""How often `later` finds what changed a decision, and how often it is noise.

scripts/bench later [--sample N]
"""

import argparse
import random
import re
import tempfile
import tomllib
from collections import Counter
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from backscroll.clock import DAY_MS, HOUR_MS
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from benchmarks.cached_model import CachedModel
from benchmarks.chat import LOGS, chat_log, questions
from benchmarks.measuring import print_table
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

CASES = tomllib.loads(Path(__file__).with_name("later_cases.toml").read_text(encoding="utf-8"))
START_MS = 1_767_225_600_000  # 2026
PEOPLE = ("mina", "joon", "sora", "dana")
ROUTINE = {
    False: ("{} 관련 자료 폴더에 넣어뒀습니다", "{} 문의 전화 왔었어요", "{} 메일 확인 부탁드려요"),
    True: ("Got an email about {}", "Notes on {} are in the folder", "Somebody asked me about {}"),
}
SAMPLED_MESSAGES = 40_000


def hits_of(searcher, caller, **given):
    result = searcher.search(caller, SearchArguments(**given))
    assert not any("embedding failed" in one for one in result["warnings"]), result["warnings"]
    return result["hits"]


@contextmanager
def searching(fill, embedding=""):
    """Yield a function that searches what `fill` posts to a test Mattermost."""
    with MattermostServer() as chat, tempfile.TemporaryDirectory() as folder:
        fill(chat)
        toml = embedding + chat.connection() + '[departments.all]\nsources = ["mattermost:acme/*"]'
        site = Deployment(Path(folder), toml, chat.env)
        assert site.sync(full=True).ok
        with closing(Searcher(site.settings)) as searcher:
            yield partial(hits_of, searcher, Caller("all"))


def post_cases(chat):
    """Half of the changes are by the decision's author, and two in three are in its channel."""
    chance = random.Random(0)
    channels = [chat.add_channel(f"acme/{name}") for name in ("general", "sales", "office")]
    hours = iter(chance.sample(range(0, 2400, 2), 1200))

    def post(text, first_day, channel=None, user=None):
        at = START_MS + first_day * DAY_MS + next(hours) * HOUR_MS
        chat.post(channel or chance.choice(channels), text, user or chance.choice(PEOPLE), at=at)

    for query, decision, change, unrelated in (case for part in CASES.values() for case in part):
        channel, user = chance.choice(channels), chance.choice(PEOPLE)
        post(decision, 0, channel, user)
        if change:
            post(change, 100, chance.choice([channel, None]), chance.choice([user, None, None]))
        post(unrelated, 100, chance.choice([channel, None]))
        for routine in ROUTINE[query.isascii() and decision.isascii()]:
            post(routine.format(query.split()[0]), 100)


def score(search, cases, mode):
    counts = Counter()
    for query, decision, change, _ in cases:
        hits = [hit for hit in search(query=query, mode=mode) if decision in hit["text"]]
        shown = [one["text"] for hit in hits for one in hit.get("later", ())]
        counts.update(changes=bool(change), found=change in shown, shown=len(shown))
    noise = counts["shown"] - counts["found"]
    return f"{counts['found']} of {counts['changes']}", f"{noise} of {counts['shown']}"


def print_sample(name, count):
    """Print `later` for real questions on a real log, for a reader to label."""
    log, asked = chat_log(name)[-SAMPLED_MESSAGES:], set(questions())
    own = [said.text for said in log if said.text in asked]
    random.Random(0).shuffle(own)

    def fill(chat):
        chat.load(chat.add_channel("acme/log"), [said for said in log if said.text not in asked])

    with searching(fill) as search:
        with_later = 0
        for query in own[:count]:
            hits = [hit for hit in search(query=query) if "later" in hit]
            with_later += bool(hits)
            for hit in hits[:1]:
                cited = hit["items"].index(hit["url"].rpartition("/")[2])
                line = re.split(r"\n(?=\[)", hit["text"])[cited]
                print(f"\nQ {query}\nH {hit['time'][:10]} {line[:300]}")
                for one in hit["later"]:
                    print(f"  L {one['time'][:10]} {one['text']}")
        print(f"\n{with_later} of {len(own[:count])} searches had `later`.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="print this many searches of a real log")
    parser.add_argument("--log", choices=LOGS, default="ubuntu", help="the log to sample")
    parser.add_argument("--part", choices=list(CASES), help="score only these cases")
    options = parser.parse_args()
    if options.sample:
        return print_sample(options.log, options.sample)
    model = CachedModel()
    model([case[0] for part in CASES.values() for case in part])  # a search would not wait for it
    with (
        EmbeddingServer(model) as server,
        searching(post_cases, server.table(timeout_seconds=600)) as search,  # it loads the model
    ):
        rows = [
            (part, mode, *score(search, cases, mode))
            for part, cases in CASES.items()
            if options.part in (None, part)
            for mode in ("keyword", "hybrid")
        ]
    return print_table(("Cases (model-labelled)", "Mode", "Changes found", "Noise"), rows)


if __name__ == "__main__":
    main()
