"""Finding the chunks that share a subject with another, from postings and a few stored vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backscroll.index.candidates import QueryVector, Related, Subject
from backscroll.index.catalog import Mask, Rows
from backscroll.index.chunks import Kind
from backscroll.index.matches import top, unit_rows

if TYPE_CHECKING:
    from backscroll.index.scoped import SqliteScope

LEAST_CENTRED = 30  # vectors; the mean of fewer is mostly the subject itself


def find_related(scope: SqliteScope, subject: Subject, vector: QueryVector | None) -> list[Related]:
    """The cost follows the postings of the subject's terms, not the size of the scope."""
    arrays = scope.arrays
    named = scope.rows(subject.named)
    each = [named, *(scope.postings(term).rows for term in subject.weights)]
    weights = np.repeat([0, *subject.weights.values()], list(map(len, each)))
    rows = np.concatenate(each)
    own = scope.rows([subject.key])
    kinds = arrays.kinds.take(rows)
    wanted = kinds == Kind.DOCUMENT if subject.documents_only else kinds != Kind.BOT_ANSWER
    wanted &= arrays.ends_ms.take(rows) > subject.after_ms
    rows, places = np.unique(rows[wanted], return_inverse=True)
    if not len(rows) or not len(own):
        return []
    scores = np.bincount(places, weights[wanted]).astype(np.float32)
    scores[_among(rows, np.sort(scope.rows(subject.skipped)))] = 0
    times_ms = arrays.ends_ms.take(rows)
    marked = _among(rows, scope.holding_any(subject.marks)) if subject.marks else rows < 0
    chosen = _among(rows, np.sort(named))
    focus = (1 / (1 + arrays.lengths.take(rows) / arrays.mean_length)).astype(np.float32)
    chosen[top(scores * focus * marked, subject.most, times_ms)] = True
    chosen[top(scores * focus * ~marked, subject.most, times_ms)] = True
    rows = rows[chosen]
    columns = [column[chosen].tolist() for column in (times_ms, scores, marked, focus)]
    return list(map(Related, scope.keys(rows), *columns, _similarities(scope, own, rows, vector)))


def _among(rows: Rows, ascending: Rows) -> Mask:
    if not len(ascending):
        return np.zeros(len(rows), bool)
    found: Mask = ascending.take(ascending.searchsorted(rows), mode="clip") == rows
    return found


def _similarities(
    scope: SqliteScope, own: Rows, rows: Rows, vector: QueryVector | None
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
