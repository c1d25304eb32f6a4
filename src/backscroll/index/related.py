"""Finding the chunks that share a subject with another, from postings and a few stored vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backscroll.index.candidates import QueryVector, Related, Subject
from backscroll.index.catalog import Rows
from backscroll.index.chunks import Kind
from backscroll.index.matches import top, unit_rows

if TYPE_CHECKING:
    from backscroll.index.scoped import ArrayScope

LEAST_CENTRED = 30  # vectors; the mean of fewer is mostly the subject itself


def find_related(scope: ArrayScope, subject: Subject, vector: QueryVector | None) -> list[Related]:
    arrays, own = scope.arrays, scope.rows([subject.key])
    weights = np.zeros(len(arrays.ids), np.float32)
    for term, weight in subject.weights.items():
        np.add.at(weights, scope.postings(term).rows, np.float32(weight))
    named, wanted = scope.rows(subject.named), weights > 0
    wanted[named] = True
    wanted &= arrays.ends_ms > subject.after_ms
    wanted &= arrays.kinds == int(Kind.DOCUMENT) if subject.documents_only else arrays.unfiltered
    rows = wanted.nonzero()[0]
    if not len(rows) or not len(own):
        return []
    weights[scope.rows(subject.skipped)] = 0
    scores, times_ms = weights.take(rows), arrays.ends_ms.take(rows)
    marked = scope.holding_any(subject.marks).take(rows) if subject.marks else rows < 0
    focus = (1 / (1 + arrays.lengths.take(rows) / arrays.mean_length)).astype(np.float32)
    focused = scores * focus
    best = (top(focused * among, subject.most, times_ms) for among in (marked, ~marked))
    chosen = np.unique(np.concatenate([rows.searchsorted(named[wanted[named]]), *best]))
    rows = rows[chosen]
    columns = [column[chosen].tolist() for column in (times_ms, scores, marked, focus)]
    return list(map(Related, scope.keys(rows), *columns, _similarities(scope, own, rows, vector)))


def _similarities(
    scope: ArrayScope, own: Rows, rows: Rows, vector: QueryVector | None
) -> Sequence[float]:
    """Return cosines without the scope's mean direction, which then compare across models."""
    if vector is None or not len(rows) or not (embedded := scope.embedded(vector))[own[0]]:
        return [0.0] * len(rows)
    every = np.concatenate([own, rows])
    vectors = np.zeros((len(every), int(np.size(vector.values))), np.int8)
    vectors[embedded[every]] = scope.stored_vectors(every[embedded[every]], vectors.shape[1])
    units, sample = unit_rows(vectors)[0], scope.sample(vector)
    if sample.size >= LEAST_CENTRED:
        units -= np.outer(units @ sample.direction, sample.direction)
    lengths = np.maximum(np.sqrt(np.vecdot(units, units)), 1e-3)
    cosines: list[float] = (units[1:] @ units[0] / lengths[1:] / lengths[0]).tolist()
    return cosines
