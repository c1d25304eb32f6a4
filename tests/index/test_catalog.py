import random

import numpy as np
import pytest

from backscroll.index import catalog as catalog_module
from backscroll.index import signs
from tests.support.vector_index import leaning_vectors


def estimates(index, query):
    """By chunk number, for those with a vector."""
    with index.transaction():
        catalog = index.catalog()
        embedded = catalog.vector_keys > 0
        found = catalog.estimate_cosines(query)[embedded]
        return dict(zip(catalog.starts_ms[embedded].tolist(), found, strict=True))


def nearest(index, query):
    found = estimates(index, query)
    return max(found, key=found.get)


@pytest.mark.parametrize("height, arrays", [(1, 1), (1, 3), (2, 2), (4, 7), (16, 40)])
def test_columns_of_bits_add_up(height, arrays):
    chance, sums, expected = np.random.default_rng(arrays), signs.ColumnSums(), 0
    for place in chance.integers(0, 2, arrays).tolist():
        words = chance.integers(0, 2**64, (height, 3), np.uint64)
        words[:, 0] = 2**64 - 1
        expected += np.unpackbits(words.view(np.uint8), axis=1).sum(axis=0) << place
        sums.add(words, place)
    assert np.array_equal(sums.total(), expected)


@pytest.mark.parametrize("lean", [0, 1, 3])
def test_estimates_follow_the_cosines_however_far_the_model_leans(numbered, lean, monkeypatch):
    monkeypatch.setattr(signs, "WORDS_AT_ONCE", 4)
    vectors = leaning_vectors(700, 1000, lean=lean)
    numbered.embed(numbered.add(range(700)), vectors)
    for query in leaning_vectors(5, 1000, lean=lean, seed=1):
        found, exact = np.array(list(estimates(numbered.reader, query).values())), vectors @ query
        assert np.corrcoef(found, exact)[0, 1] > 0.9
        assert np.abs(found - exact).max() < 0.15


def test_estimates_follow_every_commit_of_another_connection(numbered):
    chance, vectors = random.Random(0), leaning_vectors(1000, 250)
    unused = iter(range(1000))
    for _ in range(25):
        added = [next(unused) for _ in range(chance.choice([1, 3, 8, 40, 64]))]
        hashes = numbered.add(added)
        if len(numbered.live) > len(added):
            assert estimates(numbered.reader, vectors[0]).keys().isdisjoint(added)
        numbered.embed(hashes, vectors[added])
        for number in (added[-1], chance.choice(list(numbered.live))):
            assert len(numbered.live) < 3 or nearest(numbered.reader, vectors[number]) == number
        numbered.remove(chance.sample(list(numbered.live), len(numbered.live) // 8))
        assert estimates(numbered.reader, vectors[0]).keys() == numbered.live.keys()


def test_another_models_vectors_replace_the_old(numbered):
    hashes = numbered.add(range(100))
    for dimensions in (128, 200):
        vectors = leaning_vectors(100, dimensions)
        numbered.embed(hashes, vectors, space=f"model {dimensions}")
        assert nearest(numbered.reader, vectors[70]) == 70


def test_a_vector_that_lay_unused_is_found_once_its_chunk_is_back(numbered):
    vectors = leaning_vectors(200, 128)
    numbered.embed(numbered.add(range(200)), vectors)
    with numbered.writer.transaction():
        numbered.writer.chunks.clear()
    numbered.add(range(10, 200))
    assert nearest(numbered.reader, vectors[50]) == 50
    numbered.add(range(10))
    assert nearest(numbered.reader, vectors[5]) == 5


@pytest.mark.parametrize("cache_bytes", [1000, 1 << 20])
def test_postings_follow_every_commit_of_another_connection(numbered, monkeypatch, cache_bytes):
    monkeypatch.setattr(catalog_module, "POSTINGS_CACHE_BYTES", cache_bytes)
    chance, texts = random.Random(0), {}
    shares = {"common": 100, "often": 10, "rare": 1}
    for step in range(20):
        added = range(step * 100, step * 100 + chance.choice([0, 2, 30]))
        for number in added:
            texts[number] = chance.choices(list(shares), shares.values(), k=chance.randint(1, 9))
        numbered.add(added, lambda number: " ".join(texts[number]))
        numbered.remove(chance.sample(list(numbered.live), len(numbered.live) // 9 * (step % 2)))
        with numbered.reader.transaction():
            catalog = numbered.reader.catalog()
            assert catalog.ids.tolist() == sorted(numbered.live.values())
            assert catalog.lengths.tolist() == [len(texts[n]) for n in sorted(numbered.live)]
            for term in chance.sample(list(shares), 2) * 2:
                rows, counts = catalog.postings(term)
                assert dict(zip(catalog.starts_ms[rows].tolist(), counts, strict=True)) == {
                    n: texts[n].count(term) for n in numbered.live if term in texts[n]
                }
