"""How well one list of hits answers one question."""

from collections.abc import Collection, Iterable, Mapping
from math import log2
from typing import NamedTuple


class Marks(NamedTuple):
    rank: int | None  # of the first hit that shows an expected item
    ndcg: float
    recall: float


def mark(hits: Iterable[Collection[str]], expected: Mapping[str, int], depth: int) -> Marks:
    """Each hit is its items. One that shows no new item, as a file's second passage, takes no rank.

    Expected items that share a hit count once, by the best grade, in nDCG and in its ideal.
    """
    seen: set[str] = set()
    gains: list[int] = []
    for items in hits:
        if len(gains) < depth and (new := set(items) - seen):
            gains.append(max(expected.get(item, 0) for item in new))
            seen |= new
    missed = [grade for item, grade in expected.items() if item not in seen]
    return Marks(
        next((rank for rank, gain in enumerate(gains, 1) if gain), None),
        _discounted(gains) / _discounted(sorted(gains + missed, reverse=True)[:depth]),
        1 - len(missed) / len(expected),
    )


def _discounted(gains: list[int]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))
