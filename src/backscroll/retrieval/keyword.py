"""The keyword leg: BM25 over FTS5's postings."""

import math
from typing import NamedTuple

import numpy as np

from backscroll.retrieval.field import Field, Scores
from backscroll.retrieval.query import Term

SATURATION = 1.2
LENGTH_WEIGHT = 0.75


class KeywordScores(NamedTuple):
    scores: Scores  # 0 where a chunk is no match, or is filtered out
    coverage: Scores  # the share of the query's weight that each chunk holds
    exact: Scores  # how many of the query's identifiers it holds


def score_by_keyword(field: Field, terms: dict[str, Term]) -> KeywordScores:
    scores, covered, exact = np.zeros((3, len(field)), np.float32)
    told = np.zeros(len(field), bool)
    total = int(np.count_nonzero(field.searched))
    if not total or not terms:
        return KeywordScores(scores, covered, exact)
    lengths = np.concatenate([shelf.catalog.lengths for shelf in field.shelves])
    relative = lengths / lengths[field.searched].mean()
    damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * relative)
    whole = 0.0
    for text, term in terms.items():
        found = [(shelf.start, shelf.catalog.postings(text)) for shelf in field.shelves]
        rows = np.concatenate([postings.rows + start for start, postings in found])
        counts = np.concatenate([postings.counts for _, postings in found])
        frequency = np.count_nonzero(field.searched[rows])
        weight = term.weight * math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))
        scores[rows] += weight * counts / (counts + damping[rows])
        covered[rows] += weight
        whole += weight
        told[rows] |= term.telling
        exact[rows] += term.exact
    return KeywordScores(scores * (told & field.allowed), covered / whole, exact)
