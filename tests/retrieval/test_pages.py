"""Paging as a pure function, with no index."""

import random
from typing import NamedTuple

import pytest

from backscroll.retrieval.paging import JOIN_WITHIN_RANKS, paginate


class Passage(NamedTuple):
    key: int
    next_key: int | None = None
    chars: int = 10


def page(passages, cursor=None, limit=10, budget_chars=1000):
    groups, cursor = paginate(passages, cursor=cursor, limit=limit, budget_chars=budget_chars)
    return [[passage.key for passage in group] for group in groups], cursor


def test_neighbours_join_in_reading_order_at_the_better_rank():
    passages = [Passage(9), Passage(3), Passage(1, 2), Passage(7), Passage(2, 3)]
    assert page(passages) == ([[9], [1, 2, 3], [7]], None)


def test_a_neighbour_far_down_the_ranking_stays_apart():
    between = [Passage(100 + number) for number in range(JOIN_WITHIN_RANKS)]
    groups, _ = page([Passage(1, 2), *between, Passage(2)])
    assert (groups[0], groups[-1]) == ([1], [2])


@pytest.mark.parametrize("seed", range(20))
def test_pages_hold_each_passage_once_within_their_limits(seed):
    chance = random.Random(seed)
    sizes = {key: chance.randint(1, 120) for key in chance.sample(range(60), 50)}
    passages = [Passage(key, chance.choice([None, key + 1]), size) for key, size in sizes.items()]
    limit, budget, shown, cursor = chance.randint(1, 8), chance.randint(50, 600), [], None
    while cursor or not shown:
        groups, cursor = page(passages, cursor, limit, budget)
        keys = [key for group in groups for key in group]
        assert 0 < len(groups) <= limit
        assert len(keys) == 1 or sum(map(sizes.get, keys)) <= budget
        shown += keys
    assert sorted(shown) == sorted(sizes)
