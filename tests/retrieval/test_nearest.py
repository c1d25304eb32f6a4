import re
from contextlib import closing

import numpy as np
import pytest

from backscroll.clock import DAY_MS, iso_time
from backscroll.index.candidates import Filters, KeywordQuery, QueryVector
from backscroll.index.matches import top
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.filters import apply_filters
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.vector_index import leaning_vectors

pytestmark = pytest.mark.xdist_group("nearest")

POSTS, DIMENSIONS = 4000, 384
VECTORS = leaning_vectors(POSTS + 1, DIMENSIONS, lean=2)
QUERIES = leaning_vectors(30, DIMENSIONS, lean=2, seed=1)


def model(texts):
    """`post 7` and `vector7` both get vector 7, though they share no word."""
    return VECTORS[[int(re.search(r"(?:post |vector)(\d+)", text)[1]) for text in texts]]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Post N was made on day N. The first 1,000 belong to a department that `dev` reads."""
    with MattermostServer() as chat, EmbeddingServer(model) as embedder:
        rows = [(day * DAY_MS + 1, "mina", f"post {day}") for day in range(POSTS)]
        chat.load(chat.add_channel("acme/all"), rows[:1000])
        chat.load(chat.add_channel("acme/dev"), rows[1000:])
        departments = (
            '[departments.all]\nsources = ["mattermost:acme/all"]\n'
            '[departments.dev]\nsources = ["mattermost:acme/dev"]\nreads = ["all"]\n'
        )
        toml = embedder.table(batch_size=500) + chat.connection() + departments
        site = Deployment(tmp_path_factory.mktemp("nearest"), toml, chat.env)
        assert site.sync().ok
        with closing(Searcher(site.settings)) as searcher:
            yield chat, site, searcher


def nearest_days(searcher, query, **filters):
    with searcher.view(Caller("dev")) as view:
        narrowed = apply_filters(view, SearchArguments(**filters))
        vector = QueryVector(view.settings.embedding.space, query)
        matches = view.scoped_index().match(KeywordQuery(1.2, 0.75), vector, narrowed)
        return [one.time_ms // DAY_MS for one in matches.nearest()]


@pytest.mark.parametrize("first, end", [(0, POSTS), (500, 2500), (990, 1020)])
def test_the_true_ten_nearest_within_a_period_are_found(world, first, end):
    _, site, searcher = world
    after, before = (iso_time(day * DAY_MS, site.settings.zone) for day in (first, end))
    kept = 0
    for query in QUERIES:
        found = nearest_days(searcher, query, after=after, before=before)
        assert all(first <= day < end for day in found)
        kept += len(set(found[:10]) & set(first + np.argsort(-VECTORS[first:end] @ query)[:10]))
    assert kept / len(QUERIES) / 10 >= 0.97


def test_a_keyword_match_has_its_cosine_however_far_it_is(world):
    _, _, searcher = world
    cosines = VECTORS[:POSTS] @ QUERIES[0]
    farthest = 100 + int(np.argmin(cosines[100:1000]))
    term = str(farthest)
    keywords = KeywordQuery(1.2, 0.75, {term: 1.0}, [((term,), 1.0)])
    with searcher.view(Caller("dev")) as view:
        vector = QueryVector(view.settings.embedding.space, QUERIES[0])
        matches = view.scoped_index().match(keywords, vector, Filters())
        (found,) = matches.best(10)
        assert found.cosine == pytest.approx(cosines[farthest], abs=0.005)
        assert found.key not in [one.key for one in matches.nearest()]


@pytest.mark.parametrize("count", [1, 7, 64, 5000])
@pytest.mark.parametrize("share_above_zero", [0.001, 0.05, 1])
def test_the_best_rows_are_those_that_a_full_sort_gives(count, share_above_zero):
    chance = np.random.default_rng(count)
    scores = chance.integers(1, 300, 3001) * (chance.random(3001) < share_above_zero)
    times = chance.permutation(3001)
    expected = [row for row in np.lexsort((-times, -scores))[:count] if scores[row]]
    assert top(scores.astype(np.float32), count, times).tolist() == expected


def test_an_open_searcher_sees_a_post_come_and_go(world):
    chat, site, searcher = world

    def items():
        arguments = SearchArguments(query=f"vector{POSTS}", mode="vector")
        return [hit["items"] for hit in searcher.search(Caller("dev"), arguments)["hits"]]

    before = items()
    post = chat.post("acme/dev", f"post {POSTS}")
    site.sync()
    assert items()[0] == [post]
    chat.delete(post)
    site.sync()
    assert items()[:3] == before[:3]
