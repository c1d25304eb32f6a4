import random

import numpy as np
import pytest

from backscroll.index import catalog as catalog_module
from backscroll.index.candidates import Filters, KeywordQuery, QueryVector
from backscroll.index.chunks import LOGGED_CHANGES, Chunk, Place
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope
from tests.support.vector_index import leaning_vectors


@pytest.fixture
def scoped(numbered):
    """Call a function with the reader's chunks, in a snapshot, through one long-lived catalog."""
    index = numbered.reader
    readers = Readers(numbered.storage)

    def call(function):
        with index.snapshot():
            scope = (DepartmentScope(index.department, frozenset({1})),)
            return function(readers.scoped(scope, [index]))

    return call


def nearest(scoped, query, space="model"):
    """Chunk numbers, nearest first."""
    vector, keywords = QueryVector(space, query), KeywordQuery(1.2, 0.75)
    found = scoped(lambda index: index.match(keywords, vector, Filters()).nearest())
    return [one.time_ms for one in found]


def holding(scoped, term):
    """Each matching chunk's number, and the term's frequency there, from its BM25 score."""
    keywords = KeywordQuery(1, 0, {term: 1}, [((term,), 1)])
    found = scoped(lambda index: index.match(keywords, None, Filters()).best(10_000))
    return {one.time_ms: round(one.keyword / (1 - one.keyword)) for one in found}


@pytest.mark.parametrize("lean", [0, 1, 3])
def test_the_nearest_are_found_however_far_the_model_leans(numbered, scoped, lean):
    vectors = leaning_vectors(2500, 1536, lean=lean)
    numbered.embed(numbered.add(range(2500)), vectors)
    kept = [
        len({*nearest(scoped, query)} & {*np.argsort(-vectors @ query)[:10].tolist()})
        for query in leaning_vectors(10, 1536, lean=lean, seed=1)
    ]
    assert np.mean(kept) >= 9.7


def test_vectors_follow_every_commit_of_another_connection(numbered, scoped):
    chance, vectors = random.Random(0), leaning_vectors(2000, 1536)
    unused = iter(range(2000))
    for _ in range(25):
        added = [next(unused) for _ in range(chance.choice([1, 3, 8, 40, 210]))]
        hashes = numbered.add(added)
        assert set(nearest(scoped, vectors[added[0]])).isdisjoint(added)
        numbered.embed(hashes, vectors[added])
        for number in (added[-1], chance.choice(list(numbered.live))):
            assert nearest(scoped, vectors[number])[0] == number
        numbered.remove(removed := chance.sample(list(numbered.live), len(numbered.live) // 8))
        for number in removed[:2]:
            assert set(nearest(scoped, vectors[number])) <= numbered.live.keys()


def test_another_models_vectors_replace_the_old(numbered, scoped):
    hashes = numbered.add(range(500))
    for number, dimensions in enumerate((128, 200, 200)):
        vectors = leaning_vectors(500, dimensions, seed=number)
        numbered.embed(hashes, vectors, space=f"model {number}")
        assert nearest(scoped, vectors[70], f"model {number}")[0] == 70


def test_a_vector_that_lay_unused_is_found_once_its_chunk_is_back(numbered, scoped):
    vectors = leaning_vectors(500, 128)
    numbered.embed(numbered.add(range(500)), vectors)
    with numbered.writer.transaction():
        numbered.writer.chunks.clear()
    numbered.add(range(10, 500))
    assert nearest(scoped, vectors[50])[0] == 50
    numbered.add(range(10))
    assert nearest(scoped, vectors[5])[0] == 5


@pytest.mark.parametrize("cache_bytes", [1000, 1 << 20])
def test_postings_follow_every_commit_of_another_connection(
    numbered, scoped, monkeypatch, cache_bytes
):
    monkeypatch.setattr(catalog_module, "POSTINGS_CACHE_BYTES", cache_bytes)
    chance, texts = random.Random(0), {}
    shares = {"common": 100, "often": 10, "rare": 1}
    for step in range(25):
        added = range(step * 1000, step * 1000 + chance.choice([0, 2, 30, 400]))
        for number in added:
            texts[number] = chance.choices(list(shares), shares.values(), k=chance.randint(1, 9))
        numbered.add(added, lambda number: " ".join(texts[number]))
        numbered.remove(chance.sample(list(numbered.live), len(numbered.live) // 9 * (step % 2)))
        for term in chance.sample(list(shares), 2) * 2:
            expected = {n: texts[n].count(term) for n in numbered.live if term in texts[n]}
            for cap in (len(expected) - 1, len(expected) + 1):
                counted = scoped(lambda index, t=term, n=cap: index.frequencies([t], at_most=n))
                assert counted == [min(cap, len(expected))]
            assert holding(scoped, term) == expected


def test_a_reader_that_missed_more_than_the_change_log_holds_catches_up(numbered, scoped):
    numbered.add(range(10), lambda number: "word")
    assert len(holding(scoped, "word")) == 10
    numbered.remove([3])
    for number in range(10, 11 + LOGGED_CHANGES):
        numbered.add([number], lambda number: "word")
    assert holding(scoped, "word").keys() == numbered.live.keys()


def test_cached_postings_keep_long_gaps_and_high_counts_as_they_grow(numbered, scoped):
    counts = {0: 1, 62: 2, 125: 3, 189: 4, 190: 1, 380: 300, 570: 2, 571: 3, 900: 1}
    for end in (190, 380, 570, 760, 950):  # few enough at a time to be added to the cache
        numbered.add(range(end - 190, end), lambda number: "x " + "word " * counts.get(number, 0))
        expected = {number: count for number, count in counts.items() if number < end}
        assert holding(scoped, "word") == holding(scoped, "word") == expected


@pytest.mark.parametrize("count", [1, 2, 20])
def test_neighbours_are_in_order_where_chunks_start_at_one_moment(numbered, count):
    places = [(time_ms, name) for time_ms in (1, 2, 3) for name in "ab"] + [(3, "c"), (4, "a")]
    stored = random.Random(0).sample(places, len(places))
    with numbered.writer.transaction():
        numbered.writer.chunks.add(
            [
                Chunk(Place(1, "", 0, time_ms, time_ms, name, 1, 0, 0, ",1,", None, 0), "", "text")
                for time_ms, name in stored
            ]
        )
    ids = [1 + stored.index(place) for place in places]
    for at, chunk_id in enumerate(ids):
        expected = ids[:at][::-1][:count], ids[at + 1 :][:count]
        assert numbered.reader.chunks.neighbours(chunk_id, count, 10) == expected
    assert numbered.reader.chunks.neighbours(99, count, 10) == ([], [])


@pytest.mark.parametrize("dimensions", [3, 100, 1536, 4096])
def test_a_cosine_is_that_of_the_query_and_the_stored_bytes(numbered, scoped, dimensions):
    vectors = leaning_vectors(50, dimensions)
    vectors[0] = -1 / np.sqrt(dimensions)  # the largest sums that bytes can make
    numbered.embed(numbered.add(range(50)), vectors)
    stored = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True))
    for query in vectors[:2]:
        vector, keywords = QueryVector("model", query), KeywordQuery(1.2, 0.75)
        found = scoped(lambda index, v=vector, k=keywords: index.match(k, v, Filters()).nearest())
        expected = stored @ query / np.linalg.norm(stored, axis=1)
        cosines = [one.cosine for one in sorted(found, key=lambda one: one.time_ms)]
        assert cosines == pytest.approx(expected, abs=5e-5)
