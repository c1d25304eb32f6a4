"""Ranking: pure functions from candidates to an order, and every constant that they use."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from backscroll.clock import HOUR_MS
from backscroll.index.candidates import Candidate, ChunkKey, Neighbours

KEYWORD_CANDIDATES = 40  # at first; a caller who pages past them gets more
# The vector leg's weight, beside 1 for keywords; see `vector_weight`. docs/quality.md says which
# sets these were chosen on.
LEAST_WEIGHT = 0.02
UNEXPLAINED_WEIGHT = 0.1  # of any model, when no word matches
DOUBT_WEIGHT = 2.5  # of a fully trusted model
PARAPHRASE_WEIGHT = 25  # of a fully trusted model, when the only matches are stray words
TRUST_RANGE = (0.45, 0.7)  # the agreements at which trust starts, and is full
TRUST_POWER = 3  # steep, as a middling model harms more than it helps
ASSUMED_AGREEMENT = 0.54  # where there is too little text to measure it
RUNNERS_UP = 4
RESPELLED_SCORE = 0.2  # about the keyword score of a close spelling of the whole query
MOST_LOST = 0.3  # of a keyword score, for a cosine below the background
BACKGROUND_RANK = 50  # the cosine at this rank is what an unrelated chunk can reach
# A large index has stray keyword matches for any query, which would bury an answer in other words
# or another language. So the nearest chunks rank no lower than this.
RESERVED_RANKS = (3, 6, 9)
LEADERS = 6  # that lift their neighbours
LIFTS = (0.4, 0.2)  # the share of a leader's score that goes to the next chunk, and the one after
CONTENDERS = 20
# The shares of the best score that are close to it, when it holds none of the query and all of it.
# Between chunks that both hold all, a score tells little more than length.
CLOSE_SHARES = (0.95, 0.75)
FULL_COVERAGE = 0.99
SAME_TIME_MS = 6 * HOUR_MS
NEWEST_SHARE = 0.5  # `sort=newest` orders by time all that score this share of the best, or more
RERANKED = 30  # TEI takes 32 texts by default
WEAK_COVERAGE = 0.3
WEAK_STANDOUT = 0.3
NUDGE = 1e-5  # settles an order without changing a score as it is shown


class Ranked(NamedTuple):
    candidate: Candidate
    score: float
    standout: float | None = None  # how far its cosine is from the background towards 1

    @property
    def matched(self) -> list[str]:
        one = self.candidate
        legs = {"keyword": one.coverage > 0 or one.identifiers > 0, "spelling": one.respelled > 0}
        legs["vector"] = self.standout is not None and (self.standout > 0 or not any(legs.values()))
        return [leg for leg, matched in legs.items() if matched]

    @property
    def weak(self) -> bool:
        one = self.candidate
        return not (
            one.coverage + one.respelled >= WEAK_COVERAGE
            or one.identifiers
            or (self.standout or 0) >= WEAK_STANDOUT
        )


def rank(
    pool: Sequence[Candidate],
    neighbours: Mapping[ChunkKey, Neighbours],
    agreement: float | None = None,
) -> list[Ranked]:
    """Order a pool by relevance. `neighbours` are those of its leading chunks."""
    ranked = prefer_newer(lift_neighbours(fuse(pool, agreement), neighbours))
    return normalise(reserve_ranks(ranked))


def best_first(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Sort by score, and equals newest first."""
    return sorted(ranked, key=attrgetter("score", "candidate.time_ms"), reverse=True)


def vector_weight(agreement: float | None, *, coverage: float, runners_up: float) -> float:
    """Weigh the vector leg by the model's agreement with keywords, and by this query's doubt.

    `coverage` is the share of the query that the best keyword matches hold, and `runners_up` the
    next matches' mean score as a share of the best. One match that holds every word, far ahead of
    the rest, leaves no doubt. Even an untrusted model counts where few words match, since it may
    be all that can answer.
    """
    agreement = ASSUMED_AGREEMENT if agreement is None else agreement
    low, high = TRUST_RANGE
    trust = min(1, max(0, agreement - low) / (high - low)) ** TRUST_POWER
    doubt = 1 - coverage**2 * (1 - runners_up**2)
    missing = 1 - coverage
    trusted = DOUBT_WEIGHT * doubt + PARAPHRASE_WEIGHT * missing**4
    return LEAST_WEIGHT + UNEXPLAINED_WEIGHT * missing**2 + trust * trusted


def fuse(candidates: Sequence[Candidate], agreement: float | None = None) -> list[Ranked]:
    """Add the legs' scores. A cosine counts by how far it is from the background towards 1."""
    cosines = sorted((one.cosine for one in candidates if one.cosine is not None), reverse=True)
    background = cosines[min(BACKGROUND_RANK, len(cosines) // 2)] if len(cosines) > 1 else 0
    leaders = sorted(candidates, key=attrgetter("keyword"), reverse=True)[:LEADERS]
    best, *others = [one.keyword for one in leaders] or [0]
    # A match by spelling alone has no coverage, but a mistyped query is no paraphrase.
    held = (one.coverage or (one.respelled > 0) * one.keyword / RESPELLED_SCORE for one in leaders)
    coverage = min(1, max(held, default=0))
    runners_up = sum(others[:RUNNERS_UP]) / RUNNERS_UP / (best or 1)
    weight = vector_weight(agreement, coverage=coverage, runners_up=runners_up)
    # Only a trusted model may count against a keyword match.
    trusted_weight = weight - vector_weight(0, coverage=coverage, runners_up=runners_up)
    span = max(1 - background, 1e-3)
    ranked = []
    for one in candidates:
        score, cosine, standout = one.keyword, one.cosine, None
        if cosine is not None:
            standout = (cosine - background) / span
            if standout > 0:
                gain = weight * standout
            else:
                gain = max(trusted_weight * standout, -MOST_LOST * score)
            # Those that end at 0 keep their order, for a caller who pages that far.
            score += gain + 1e-4 * (2 + cosine)
        ranked.append(Ranked(one, score, standout))
    return best_first(ranked)


def lift_neighbours(
    ranked: Sequence[Ranked], neighbours: Mapping[ChunkKey, Neighbours]
) -> list[Ranked]:
    """Raise matches beside a strong one, which are likelier to be on the subject."""
    scores = {one.candidate.key: one.score for one in ranked}
    lifted: dict[ChunkKey, float] = {}
    for leader, sides in neighbours.items():
        for key, share in (pair for side in sides for pair in zip(side, LIFTS, strict=False)):
            if scores.get(key, 0) > 0 and leader in scores:
                own = lifted.get(key, scores[key])
                # In proportion to what it lacks, so that it never overtakes the best.
                lifted[key] = own + share * scores[leader] * (1 - own / ranked[0].score)
    return _rescored(ranked, lifted)


def prefer_newer(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Order near-tied candidates newest first, if they hold as much of the query as the best."""
    if not ranked:
        return []
    best = ranked[0].candidate
    share = CLOSE_SHARES[0] + (CLOSE_SHARES[1] - CLOSE_SHARES[0]) * min(1, best.coverage)
    close = [
        one
        for place, one in enumerate(ranked)
        if (place < CONTENDERS or 0 < best.keyword <= one.candidate.keyword)
        and (
            one.score >= share * ranked[0].score
            # However much vectors weigh, they cannot tell which of two full matches still holds.
            or (best.coverage >= FULL_COVERAGE and one.candidate.keyword >= share * best.keyword)
        )
        and one.candidate.coverage >= FULL_COVERAGE * best.coverage
    ]
    latest_ms = max((one.candidate.time_ms for one in close), default=0)
    by_time = sorted(close, key=lambda one: (latest_ms - one.candidate.time_ms) // SAME_TIME_MS)
    scores = {
        one.candidate.key: close[place].score * (1 + NUDGE * (1 - place / len(close)))
        for place, one in enumerate(by_time)
    }
    return _rescored(ranked, scores)


def reserve_ranks(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Raise the nearest vectors to their reserved ranks."""
    near = [one for one in ranked if (one.standout or 0) > 0]
    near.sort(key=attrgetter("standout"), reverse=True)
    ceiling = float("inf")  # among ties, one would otherwise overtake a nearer one
    for one, place in zip(near, RESERVED_RANKS, strict=False):
        needed = ranked[:place][-1].score * (1 + NUDGE / 1000)
        score = max(one.score, min(needed, ceiling))
        if score > one.score:
            ranked = _rescored(ranked, {one.candidate.key: score})
        ceiling = score * (1 - NUDGE / 10_000)
    return list(ranked)


def normalise(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Scale scores to reach 1, and add 1 more for each identifier that a chunk holds."""
    best = max((one.score for one in ranked), default=0) or 1
    return best_first(
        [
            Ranked(candidate, score / best + candidate.identifiers, standout)
            for candidate, score, standout in ranked
        ]
    )


def reorder(ranked: Sequence[Ranked], places: Sequence[int]) -> list[Ranked]:
    """Put candidates in a reranker's places, identifiers first. Each rank keeps its score."""
    pairs = zip(ranked, places, strict=True)
    moved = sorted(pairs, key=lambda pair: (-pair[0].candidate.identifiers, pair[1]))
    return [one._replace(score=old.score) for (one, _), old in zip(moved, ranked, strict=True)]


def good_enough(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Return those of a normalised ranking that `sort=newest` orders by time."""
    return [one for one in ranked if one.score >= NEWEST_SHARE * ranked[0].score]


def outside_pool(candidate: Candidate, ranked: Sequence[Ranked]) -> Ranked:
    """Score a keyword match that was not fused, in proportion to the best one that was."""
    best = max(ranked, key=lambda one: (one.candidate.identifiers, one.candidate.keyword))
    share = candidate.keyword / best.candidate.keyword if best.candidate.keyword else 0
    score = min(1, share) * (best.score - best.candidate.identifiers)
    return Ranked(candidate, score + candidate.identifiers)


def _rescored(ranked: Sequence[Ranked], scores: Mapping[ChunkKey, float]) -> list[Ranked]:
    """Give some of an ordered ranking new scores, and order it again."""
    if not scores:
        return list(ranked)
    return best_first(
        [
            Ranked(one.candidate, scores[key], one.standout)
            if (key := one.candidate.key) in scores
            else one
            for one in ranked
        ]
    )
