"""Two replicas under traffic, whose leader is killed and whose database is restarted."""

import itertools
import random
import string
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPException
from typing import NamedTuple

from backscroll.clock import now_ms
from tests.support.company import TOKENS, call
from tests.support.contents import contents, differences, problems
from tests.support.deployment import Deployment, wait_for
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.postgres import Cluster
from tests.support.replicas import Replica, leader_of, lock_holders, miss_a_sync

FAULTS = KILL, RESTART, CRASH = "Leader killed", "PostgreSQL restarted", "PostgreSQL crashed"
DEPARTMENTS = ("dev", "sales")
CHANGES_PER_SECOND = SEARCHES_PER_SECOND = 5
BULK_POSTS = 30  # in each round, for the scheduled sync alone to find
BULK_REQUEST_SECONDS = 0.5  # so that a sync lasts long enough to be hit
LONGEST_CALM_SECONDS = 1.5
RECENT_WORDS = 40
WORDS = ("견적서를", "보냈습니다", "내일", "회의", "배포", "release", "rollback", "build", "failed")
TOML = """
[service]
requests_per_minute = 100000
[departments.dev]
token_env = "DEV_TOKEN"
sources = ["mattermost:acme/dev", "bulk:acme/history"]
[departments.sales]
token_env = "SALES_TOKEN"
sources = ["mattermost:acme/sales"]
"""


class Round(NamedTuple):
    fault: str
    seconds: float  # until live again
    down_seconds: float  # of which PostgreSQL itself was stopping or starting
    in_sync: bool  # whether the leader was running a sync


class Drill:
    def __init__(self, root, seed, stack):
        self._rng = random.Random(seed)
        self.chat = chat = stack.enter_context(MattermostServer())
        embedder = stack.enter_context(EmbeddingServer(latency=0.05))
        self.cluster = stack.enter_context(closing(Cluster(fsync="on", max_connections=100)))
        for name in DEPARTMENTS:
            chat.add_channel(f"acme/{name}")
            chat.post(f"acme/{name}", f"anchor of{name}")  # which every search for it must find
        history = chat.add_channel("acme/history")
        chat.before_request = lambda request: time.sleep(
            BULK_REQUEST_SECONDS if request.path.endswith(f"{history}/posts") else 0
        )
        bulk = chat.connection(type="mattermost", live=False).replace(".mattermost]", ".bulk]")
        toml = f'schedule = "* * * * *"\n{embedder.toml}settle_seconds = 1\n'
        toml += chat.connection() + bulk + TOML
        env = chat.env | {f"{name.upper()}_TOKEN": TOKENS[name] for name in DEPARTMENTS}
        self.site, self._clean = (
            stack.enter_context(closing(Deployment(root / name, toml, env, cluster=self.cluster)))
            for name in ("site", "clean")
        )
        self.replicas = [stack.enter_context(closing(Replica(self.site, one))) for one in "ab"]
        self.wrong = []  # answers, described
        self.counts = Counter()
        self._words = []  # (department, word): each version of a post has a word of its own
        self._retired = set()  # words that were edited away or deleted
        self._calm = threading.Event()
        self._traffic = [
            threading.Thread(target=self._guarded, args=(loop, random.Random(seed + 1)))
            for loop in (self._change, self._search)
        ]
        stack.callback(self._stop_traffic)

    def start(self):
        for replica in self.replicas:
            replica.launch()
        for name in DEPARTMENTS:
            wait_for(lambda name=name: self._finds(self.replicas[0], name, "anchor"), "a sync")
        for thread in self._traffic:
            thread.start()

    def faults(self, count):
        """Half are kills, and a quarter each a restart and a crash, in a seeded order."""
        faults = list(itertools.islice(itertools.cycle((KILL, RESTART, KILL, CRASH)), count))
        self._rng.shuffle(faults)
        return faults

    def strike(self, fault):
        leader = leader_of(self.replicas)
        (other,) = (one for one in self.replicas if one is not leader)
        for _ in range(BULK_POSTS):
            self.chat.post("acme/history", self._text(self._rng, "dev")[1])
        time.sleep(self._rng.uniform(0, LONGEST_CALM_SECONDS))
        miss_a_sync(self.site)
        in_sync = bool(lock_holders(self.site, "job run"))
        started, down_seconds = time.monotonic(), 0
        if fault == KILL:
            leader.kill()
        else:
            self.cluster.stop(crash=fault == CRASH)
        # The first is made while nobody can store it. The second must then follow it.
        for number in range(2):
            word, text = self._text(self._rng, "dev")
            self.chat.post("acme/dev", text)
            if fault != KILL and not number:
                self.cluster.start()
                down_seconds = time.monotonic() - started
            wait_for(lambda word=word: self._finds(other, "dev", word), f"a post after: {fault}")
        seconds = time.monotonic() - started
        if fault == KILL:
            leader.launch()
        return Round(fault, seconds, down_seconds, in_sync)

    def finish(self):
        """Return how the site differs from a clean run, once the replicas alone have settled it."""
        self._stop_traffic()
        self.chat.before_request = None
        assert self._clean.sync().ok
        expected = {name: contents(self._clean, name) for name in DEPARTMENTS}
        self.counts["items"] = sum(one.total() for one in expected.values())
        wait_for(lambda: not lock_holders(self.site, "job run"), "the sync to end")
        miss_a_sync(self.site)  # or the last bulk posts would wait for the next minute
        leader_of(self.replicas).close()
        give_up = time.monotonic() + 90
        while True:
            found = [
                difference
                for name in DEPARTMENTS
                for difference in differences(contents(self.site, name), expected[name])
            ]
            if not found or time.monotonic() > give_up:
                return found + problems(self.site)
            time.sleep(1)

    def _stop_traffic(self):
        self._calm.set()
        for thread in filter(threading.Thread.is_alive, self._traffic):
            thread.join()

    def _guarded(self, loop, rng):
        try:
            loop(rng)
        except Exception as error:
            self.wrong.append(f"the traffic stopped: {error!r}")

    def _text(self, rng, department):
        word = "".join(rng.choices(string.ascii_lowercase, k=14))
        return word, f"{word} of{department} {' '.join(rng.choices(WORDS, k=8))}"

    def _finds(self, replica, department, word):
        time.sleep(0.1)
        status, answer = call(replica.url, department, query=word, mode="keyword")
        return status == 200 and any(word in hit["text"] for hit in answer["hits"])

    def _change(self, rng):
        posts, roots = [], {}  # (department, id, word); each department's latest thread
        while not self._calm.wait(1 / CHANGES_PER_SECOND):
            # The server's clock stands still unless it is moved, and cursors would never advance.
            self.chat.advance(ms=max(now_ms() - self.chat.now_ms, 0))
            deed = rng.choice(["post", "post", "reply", "edit", "delete"]) if posts else "post"
            department = rng.choice(DEPARTMENTS)
            if deed in ("edit", "delete"):
                department, post, old = posts.pop(-rng.randint(1, min(len(posts), RECENT_WORDS)))
                self._retired.add(old)
            self.counts["changes"] += 1
            if deed == "delete":
                self.chat.delete(post)
                continue
            word, text = self._text(rng, department)
            if deed == "edit":
                self.chat.edit(post, text)
            else:
                if deed == "reply" and (department not in roots or rng.random() < 0.1):
                    roots[department] = self.chat.post(f"acme/{department}", "a new thread")
                root = roots[department] if deed == "reply" else ""
                post = self.chat.post(f"acme/{department}", text, root=root)
            posts.append((department, post, word))
            self._words.append((department, word))

    def _search(self, rng):
        """Each answer must agree with all before it, whichever replica gave them."""
        seen, gone = {"anchor"}, set()
        while not self._calm.wait(1 / SEARCHES_PER_SECOND):
            replica, asking = rng.choice(self.replicas), rng.choice(DEPARTMENTS)
            owner, word = asking, "anchor"
            if self._words and rng.random() < 0.8:
                owner, word = rng.choice(self._words[-RECENT_WORDS:])
                asking = owner if rng.random() < 0.8 else asking
            mode = rng.choice(["keyword", "hybrid"]) if asking != owner else "keyword"
            if (url := replica.url) is None:
                continue
            try:
                status, answer = call(url, asking, query=word, mode=mode)
            except (OSError, HTTPException, ValueError) as error:
                if url == replica.url:
                    self.wrong.append(f"a running replica did not answer: {error!r}")
                continue
            self.counts[status] += 1
            if status != 200:
                if status != 503 or "PostgreSQL" not in answer["error"]["message"]:
                    self.wrong.append(f"{status} {answer}")
                continue
            text = " ".join(hit["text"] for hit in answer["hits"])
            if any(f"of{other}" in text for other in DEPARTMENTS if other != asking):
                self.wrong.append(f"{asking} was shown another department's post")
            elif word in text:
                seen.add(word)
                if word in gone:
                    self.wrong.append(f"{word} came back")
            elif owner == asking and word in seen:
                gone.add(word)
                if word not in self._retired:
                    self.wrong.append(f"{word} went missing: {answer}")


@contextmanager
def running_drill(root, seed):
    with ExitStack() as stack:
        drill = Drill(root, seed, stack)
        drill.start()
        yield drill
