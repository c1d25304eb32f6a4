"""A scope that is large enough for the paths that only a large one takes."""

import gc
import weakref
from contextlib import closing, contextmanager
from string import digits

import numpy as np
import pytest

from backscroll.index.candidates import Filters, KeywordQuery, QueryVector
from backscroll.index.nearest import LEAST_SEARCHED_APART
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope, Hidden
from backscroll.index.sqlite.storage import SqliteStorage
from backscroll.index.sqlite.vectors import SqliteVectors
from tests.support.deployment import wait_for
from tests.support.vector_index import Numbered, leaning_vectors

pytestmark = pytest.mark.xdist_group("large_scope")

CHUNKS, DIMENSIONS = LEAST_SEARCHED_APART + 500, 256
VECTORS = leaning_vectors(CHUNKS, DIMENSIONS)
QUERIES = leaning_vectors(20, DIMENSIONS, seed=1)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large_scope")
    with (
        SqliteStorage(folder).open("write") as store,
        closing(Readers(SqliteStorage(folder))) as readers,
    ):
        numbered = Numbered(store.index("dev"), None)
        numbered.embed(numbered.add(range(CHUNKS), lambda n: f"n{n} m{n % 3}"), VECTORS)
        yield numbered, readers


@contextmanager
def opened(readers):
    with readers.borrow("dev") as store, (index := store.index("dev")).snapshot():
        yield readers.scoped((DepartmentScope("dev", frozenset({1}), Hidden()),), [index])


def nearest(scope, query):
    return scope.match(KeywordQuery(1.2, 0.75), QueryVector("model", query), Filters()).nearest()


def test_the_true_ten_are_found_and_read_through_another_connection(world, monkeypatch):
    kept, used, get = 0, set(), SqliteVectors.get
    with opened(world[1]) as scope:
        nearest(scope, VECTORS[0])  # which draws the scope's sample
        monkeypatch.setattr(SqliteVectors, "get", lambda *given: used.add(given[0]) or get(*given))
        for query in QUERIES:
            found = {one.time_ms for one in nearest(scope, query)[:10]}
            kept += len(found & set(np.argsort(-VECTORS @ query)[:10]))
        assert used and scope.index("dev").vectors not in used
    assert kept / len(QUERIES) / 10 >= 0.95  # signs say little in so few dimensions


def test_a_commit_during_a_call_changes_nothing_that_it_finds(world):
    numbered, readers = world
    query = -QUERIES[0]
    with opened(readers) as scope:
        before = nearest(scope, query)
        numbered.remove([before[0].time_ms])
        assert nearest(scope, query) == before
    with opened(readers) as scope:
        assert nearest(scope, query)[:5] == before[1:6]


def test_a_calls_arrays_are_freed_without_the_cycle_collector(world):
    gc.disable()
    try:
        with opened(world[1]) as scope:
            nearest(scope, QUERIES[0])
            assert next(scope.vocabulary(lambda _: digits, "n1"))
            held = weakref.ref(scope)
        del scope
        wait_for(lambda: held() is None, "the worker to let go", 5)
    finally:
        gc.enable()


def test_long_postings_name_the_right_chunks_where_ids_have_gaps(world):
    numbered, _ = world
    numbered.remove([n for n in (0, 3, 4, 5, 9000, CHUNKS - 1) if n in numbered.live])
    folder = numbered.writer.database.path.parent
    with closing(Readers(SqliteStorage(folder))) as readers, opened(readers) as scope:
        found = [key.id for key in scope.keys(scope.postings("m0").rows)]
    assert found == sorted(chunk for number, chunk in numbered.live.items() if number % 3 == 0)


def test_the_nearest_so_far_come_from_the_first_read(world):
    with opened(world[1]) as scope:
        matches = scope.match(KeywordQuery(1.2, 0.75), QueryVector("model", VECTORS[7]), Filters())
        wait_for(lambda: matches.has_nearest, "the vector leg", 30)
        assert matches.nearest_so_far(1) == [matches.nearest()[0].key]
