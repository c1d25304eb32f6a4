"""Fusing the two legs' scores into one order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backscroll.clock import HOUR_MS
from backscroll.index.catalog import Rows
from backscroll.index.neighbours import Spot, beside, spot_of
from backscroll.retrieval.field import Field, Scores, Shelf, best, union
from backscroll.retrieval.keyword import KeywordScores
from backscroll.retrieval.nearest import QueryVector, find_nearest

KEYWORD_CANDIDATES = 30  # that get a vector score too
# The vector leg weighs more as the best keyword match leaves more of the query unexplained.
VECTOR_WEIGHT = 0.02
UNEXPLAINED_WEIGHT = 0.2
# A large index has stray keyword matches for any query, which would bury an answer in other words
# or another language. So the nearest chunks rank no lower than this.
RESERVED_RANKS = (3, 6, 9)
BACKGROUND_RANK = 50  # the cosine at this rank is what an unrelated chunk can reach
LEADERS = 6  # that lift their neighbours
LIFTS = (0.4, 0.2)  # the share of a leader's score that goes to the next chunk, and the one after
CONTENDERS = 20
# The shares of the best score that are close to it, when it holds none of the query and all of it.
# Between chunks that both hold all, a score tells little more than length.
CLOSE_SHARES = (0.95, 0.75)
SAME_TIME_MS = 6 * HOUR_MS
WEAK_COVERAGE = 0.3
WEAK_STANDOUT = 0.3
NUDGE = 1e-5  # settles an order without changing a score as it is shown


class Ranked(NamedTuple):
    shelf: Shelf
    chunk_id: int
    score: float
    matched: list[str]
    weak: bool
    next_id: int | None = None  # of the chunk that follows it, where that was looked up


class Ranking:
    def __init__(self, field: Field, keyword: KeywordScores, vector: QueryVector | None) -> None:
        self._field = field
        self._keyword = keyword
        self._spots: dict[int, Spot] = {}
        self._next_ids: dict[int, int] = {}
        self._scores = keyword.scores.copy()
        self._standout: dict[int, float] = {}
        self._nearest: list[int] = []
        # Nothing else can lead, so the later steps need not look at the whole field again.
        self._pool = np.sort(_best_or_latest(self._scores, KEYWORD_CANDIDATES))
        if vector is not None:
            self._add_closeness(vector)

    def _add_closeness(self, vector: QueryVector) -> None:
        """A cosine counts by how far it is from the background towards 1, whatever the model."""
        rows, cosines = find_nearest(self._field, vector, self._pool)
        if not len(rows):
            return
        ordered = np.sort(cosines)[::-1]
        background = float(ordered[min(BACKGROUND_RANK, len(rows) // 2)]) if len(rows) > 1 else 0
        standout = (cosines - background) / max(1 - background, 1e-3)
        explained = self._keyword.coverage[self._leaders(LEADERS)].max(initial=0)
        weight = VECTOR_WEIGHT + UNEXPLAINED_WEIGHT * (1 - min(1, float(explained))) ** 2
        # Those below the background keep their order, for a caller who pages that far.
        self._scores[rows] += weight * np.maximum(standout, 0) + 1e-4 * (2 + cosines)
        self._standout = dict(zip(rows.tolist(), standout.tolist(), strict=True))
        self._pool = union(self._pool, rows)
        self._nearest = rows[best(standout, len(RESERVED_RANKS))].tolist()

    def reserve_ranks(self) -> None:
        ceiling = np.inf  # among ties, one would otherwise overtake a nearer one
        for row, rank in zip(self._nearest, RESERVED_RANKS, strict=False):
            needed = float(self._scores[self._leaders(rank)[-1]]) * (1 + NUDGE)
            self._scores[row] = max(self._scores[row], min(needed, ceiling))
            ceiling = float(self._scores[row]) * (1 - NUDGE / 10)

    def lift_neighbours(self) -> None:
        """A match beside a strong one is likelier to be on the subject than a match by itself."""
        leaders = self._leaders(LEADERS)
        lifted: dict[int, float] = {}
        for leader in leaders.tolist():
            shelf, spot = self._field.shelf_of(leader), self._spot(leader)
            before = beside(shelf.index.database, spot, len(LIFTS), back=True)
            ids = [*before[::-1], spot.id, *beside(shelf.index.database, spot, len(LIFTS))]
            rows = (np.searchsorted(shelf.catalog.ids, ids) + shelf.start).tolist()
            self._next_ids.update(zip(rows, ids[1:], strict=False))
            for at, row in enumerate(rows, -len(before)):
                if at and self._scores[row] > 0:
                    own = lifted.get(row, self._scores[row])
                    lift = LIFTS[abs(at) - 1] * self._scores[leader]
                    # In proportion to what it lacks, so that it never overtakes the best.
                    lifted[row] = own + lift * (1 - own / self._scores[leaders[0]])
        self._scores[list(lifted)] = list(lifted.values())
        self._pool = union(self._pool, np.array(list(lifted), np.intp))

    def prefer_newer(self) -> None:
        """Those that score about as the best does, and say as much of the query, swap by date."""
        rows = self._leaders(CONTENDERS)
        scores, coverage = self._scores[rows], self._keyword.coverage[rows]
        share = np.interp(coverage[:1], (0, 1), CLOSE_SHARES)
        close = (scores >= share * scores[:1]) & (coverage >= 0.99 * coverage[:1])
        if np.count_nonzero(close) > 1:
            times = np.array([self._spot(row).end_ms for row in rows[close].tolist()])
            order = np.argsort((times.max() - times) // SAME_TIME_MS, kind="stable")
            untying = 1 + NUDGE * np.arange(len(order))[::-1]
            self._scores[rows[close][order]] = scores[close] * untying

    def __iter__(self) -> Iterator[Ranked]:
        """Best first. Scores reach 1, and each identifier that a chunk holds adds 1 more."""
        scores = self._scores / np.float32(self._scores.max(initial=1e-9))
        for rows in self._keyword.exact:
            scores[rows] += 1
        done, count = 0, 64
        while len(rows := best(scores, count)) > done:
            yield from (self._ranked(row, float(scores[row])) for row in rows[done:].tolist())
            done, count = len(rows), count * 8

    def _ranked(self, row: int, score: float) -> Ranked:
        shelf, keyword = self._field.shelf_of(row), self._keyword
        coverage, standout = float(keyword.coverage[row]), self._standout.get(row)
        legs = {"keyword": coverage > 0, "spelling": keyword.spelling[row]}
        legs["vector"] = standout is not None and (standout > 0 or not any(legs.values()))
        supported = coverage >= WEAK_COVERAGE or (standout or 0) >= WEAK_STANDOUT or score > 1
        return Ranked(
            shelf,
            int(shelf.catalog.ids[row - shelf.start]),
            score,
            [leg for leg, matched in legs.items() if matched],
            not supported,
            self._next_ids.get(row),
        )

    def _leaders(self, count: int) -> Rows:
        return self._pool[_best_or_latest(self._scores[self._pool], count)]

    def _spot(self, row: int) -> Spot:
        if row not in self._spots:
            shelf = self._field.shelf_of(row)
            chunk_id = int(shelf.catalog.ids[row - shelf.start])
            self._spots[row] = spot_of(shelf.index.database, chunk_id)
        return self._spots[row]


def _best_or_latest(scores: Scores, count: int) -> Rows:
    """Of equals, those stored last, which tend to be the newest."""
    return len(scores) - 1 - best(scores[::-1], count)
