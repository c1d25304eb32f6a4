"""The chunks that one search ranges over, across its departments, as one array."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backscroll.index.catalog import Catalog, Rows
from backscroll.index.chunks import Kind
from backscroll.index.department import Index
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.view import View

Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass
class Shelf:
    """One department's chunks, at `start` in the arrays that span them all."""

    index: Index
    catalog: Catalog
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.catalog))


class Field:
    def __init__(self, view: View, filters: Filters) -> None:
        self.shelves: list[Shelf] = []
        searched, allowed = [np.empty(0, bool)], [np.empty(0, bool)]
        for index in dict.fromkeys(source.index for source in view.sources):
            catalog = index.catalog()
            self.shelves.append(Shelf(index, catalog, sum(map(len, searched))))
            keys = [source.row.key for source in view.sources if source.index is index]
            searched.append(catalog.from_sources(keys))
            allowed.append(searched[-1] & _passing(index, catalog, filters))
        # Term statistics come from all that is searched, so that splitting it changes no score.
        self.searched: Mask = np.concatenate(searched)
        self.allowed: Mask = np.concatenate(allowed)

    def __len__(self) -> int:
        return len(self.searched)

    def shelf_of(self, row: int) -> Shelf:
        return next(shelf for shelf in self.shelves if row < shelf.span.stop)


def _passing(index: Index, catalog: Catalog, filters: Filters) -> Mask:
    """Whether a chunk may pass. That one message meets date and author is checked on its hit."""
    authors = filters.authors_in(index.department)
    passing: Mask = np.ones(len(catalog), bool)
    if filters.kind:
        passing &= (catalog.kinds == Kind.DOCUMENT) == (filters.kind == "document")
    if filters.dated:
        passing &= (catalog.ends_ms >= filters.start_ms) & (catalog.starts_ms < filters.end_ms)
    if authors is None:
        # A bot's answers rank only when that bot is asked for by name.
        passing &= catalog.kinds != Kind.BOT_ANSWER
    else:
        by_author = np.zeros(len(catalog), bool)
        by_author[catalog.written_by(authors)] = True
        passing &= by_author
    return passing


def best(scores: Scores, count: int) -> Rows:
    """The rows of the highest positive scores, best first, with ties always broken alike."""
    scores, floor = np.ascontiguousarray(scores), 0.0
    if len(scores) >= 16 * count > 0:
        # At least `count` reach the `count`th highest of some groups' highest, and few more do.
        groups = 4 * count
        highest = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
        floor = float(np.partition(highest, -count)[-count])
    rows = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")][:count]


def union(first: Rows, second: Rows) -> Rows:
    """As `np.union1d`, whose first call imports a large part of NumPy."""
    return np.array(sorted({*first.tolist(), *second.tolist()}), np.intp)
