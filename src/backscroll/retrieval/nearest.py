"""The vector leg: sign bits choose the candidates, and their stored vectors score them."""

from typing import NamedTuple

import numpy as np

from backscroll.index.catalog import Rows
from backscroll.retrieval.field import Field, Scores, Shelf, best, union

# Signs say less in fewer dimensions, so that there the candidates are more.
CANDIDATES, AT_DIMENSIONS, MOST_CANDIDATES = 160, 1536, 512
AT_CHUNKS = 100_000  # among more, more come near by chance, so the candidates grow too
ABOVE_ANY_ESTIMATE = 4


class QueryVector(NamedTuple):
    space: str
    values: Scores  # of unit length


class Nearest(NamedTuple):
    rows: Rows
    cosines: Scores


def count_with_vectors(field: Field, query: QueryVector) -> int:
    """How many of the chunks searched have a vector that compares with the query's."""
    return sum(
        int(np.count_nonzero(shelf.catalog.embedded & field.searched[shelf.span]))
        for shelf in _comparable(field, query)
    )


def candidate_count(dimensions: int) -> int:
    return min(max(CANDIDATES * AT_DIMENSIONS // dimensions, CANDIDATES), MOST_CANDIDATES)


def find_nearest(field: Field, query: QueryVector, also: Rows) -> Nearest:
    """The allowed chunks nearest to the query, and those of `also` that have a vector."""
    shelves, vector = _comparable(field, query), query.values
    eligible = np.zeros(len(field), bool)
    for shelf in shelves:
        eligible[shelf.span] = shelf.catalog.embedded
    eligible &= field.allowed
    chunks = int(np.count_nonzero(eligible))
    count = int(candidate_count(len(vector)) * max(1, chunks / AT_CHUNKS) ** 0.5)
    if chunks <= count:
        rows = np.flatnonzero(eligible)
    else:
        estimates = np.zeros(len(field), np.float32)
        for shelf in shelves:
            estimates[shelf.span] = shelf.catalog.estimate_cosines(vector)
        estimates += ABOVE_ANY_ESTIMATE
        estimates *= eligible
        rows = union(best(estimates, count), also[eligible[also]])
    cosines = np.zeros(len(rows), np.float32)
    for shelf in shelves:
        own = (rows >= shelf.start) & (rows < shelf.span.stop)
        keys = shelf.catalog.vector_keys[rows[own] - shelf.start]
        stored = shelf.index.vectors.get(keys.tolist()).astype(np.float32)
        cosines[own] = stored @ vector / np.sqrt(np.vecdot(stored, stored))
    return Nearest(rows, cosines)


def _comparable(field: Field, query: QueryVector) -> list[Shelf]:
    return [
        shelf
        for shelf in field.shelves
        if shelf.index.vectors.space == query.space
        and shelf.index.vectors.dimensions == len(query.values)
        and shelf.catalog.embedded.any()
    ]
