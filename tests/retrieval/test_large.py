"""Results that must stay right past the sizes at which candidates are cut and terms are skipped."""

import random
from contextlib import closing

import pytest

from backscroll.clock import DAY_MS
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

pytestmark = pytest.mark.xdist_group("large")

START_MS, APART_MS = 1_600_000_000_000, DAY_MS // 3  # each post is a chunk
WORDS = [a + b + c for a in ("ka", "mo", "tu", "re") for b in ("l", "mb", "st") for c in "aeiou"]
DEPARTMENTS = """
[departments.dev]
sources = ["mattermost:acme/dev", "mattermost:acme/ops"]
restricted = ["mattermost:acme/board"]
"""


def chatter(chance, count, words=WORDS):
    """Posts a few hours apart, in which some words are far more common than others."""
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [
        (
            START_MS + number * APART_MS,
            chance.choice(["mina", "joon", "hana"]),
            " ".join(chance.choices(words, weights, k=chance.randint(2, 9))),
        )
        for number in range(count)
    ]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """`ops` has 3,100 equal posts, and `dev` 900 varied ones and two about `kubectl`."""
    with MattermostServer() as chat, EmbeddingServer(dimensions=256) as embedder:
        rows = [(START_MS + n * APART_MS, "mina", "the backup finished") for n in range(3100)]
        equal = chat.load(chat.add_channel("acme/ops"), rows)
        dev = chat.add_channel("acme/dev")
        chat.load(dev, chatter(random.Random(0), 900, ["the", "why", *WORDS]))
        pair = [(START_MS - DAY_MS, "joon", "kubectl describe pod")]
        described, _ = chat.load(dev, [*pair, (START_MS - 2 * DAY_MS, "joon", "kubectl get")])
        chat.add_channel("acme/board")
        toml = embedder.table(batch_size=500) + chat.connection() + DEPARTMENTS
        site = Deployment(tmp_path_factory.mktemp("large"), toml, chat.env)
        assert site.sync().ok
        yield site, chat, equal, described


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_of_thousands_of_equal_posts_the_newest_is_first(world, mode):
    site, _, equal, _ = world
    assert site.found("backup finished", "dev", mode=mode)[0] == equal[-1]


def test_sorting_by_time_reaches_every_good_match(world):
    site, _, equal, _ = world
    shown, cursor = [], None
    with closing(Searcher(site.settings)) as searcher:
        while cursor or not shown:
            options = {"sort": "newest", "limit": 100, "cursor": cursor, "mode": "keyword"}
            arguments = SearchArguments(query="backup", after="2022-07-01", **options)
            page = searcher.search(Caller("dev"), arguments)
            shown += [item for hit in page["hits"] for item in hit["items"]]
            cursor = page["next_cursor"]
    assert len(shown) > 1100
    assert shown == equal[::-1][: len(shown)]
    assert page["hits"][-1]["time"].startswith("2022-07-01")
    assert site.found("backup", "dev", sort="newest")[:3] == equal[:-4:-1]


@pytest.mark.parametrize(
    "query", ["kubectl describe", "describe kubectl", "what does kubectl describe print for me"]
)
def test_a_word_that_can_be_a_stop_word_still_counts(world, query):
    site, _, _, described = world
    assert site.found(query, "dev", mode="keyword")[0] == described


def test_nothing_outside_the_scope_changes_a_result(world):
    site, chat, _, _ = world
    chance = random.Random(1)
    unknown = ["zebrafish", "DS-4711", "kambaa"]  # the last is one slip from a known word
    calls = [
        SearchArguments(
            query=" ".join(chance.sample([*WORDS, *unknown, "the", "why"], chance.randint(1, 6))),
            mode=chance.choice(["hybrid", "hybrid", "keyword", "vector"]),
            sort=chance.choice(["relevance", "relevance", "newest"]),
            author=chance.choice([None, None, None, "joon", "ceo"]),
            after=chance.choice([None, None, "2021-01-01"]),
            limit=chance.choice([10, 60]),
        )
        for _ in range(40)
    ] + [SearchArguments(query=f"why the {word} {WORDS[-1]} {WORDS[-2]}") for word in unknown]

    def results(searcher):
        found = [searcher.search(Caller("dev"), call) for call in calls]
        return [{**result, "now": None, "synced_at": None} for result in found]

    with closing(Searcher(site.settings)) as running:
        before = results(running)
        secrets = chatter(chance, 3500, ["why", *unknown, *WORDS[::-1]])
        chat.load("acme/board", [(time_ms, "ceo", text) for time_ms, _, text in secrets])
        assert site.backfill("mattermost:acme/board").ok
        assert site.found("zebrafish", "dev", channel=chat.channel("acme/board").id)
        assert results(running) == before
    with closing(Searcher(site.settings)) as restarted:
        assert results(restarted) == before
    assert sum(bool(result["hits"]) for result in before) > 25
