"""Ranking: pure functions from candidates to an order, and every constant that they use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from backscroll.clock import HOUR_MS
from backscroll.index.candidates import Candidate, ChunkKey, Neighbours
from backscroll.tuples import made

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
) -> Iterator[Ranked]:
    """Order a pool by relevance. `neighbours` are those of its leading chunks."""
    ranked = prefer_newer(lift_neighbours(fuse(pool, agreement), neighbours))
    return normalise(reserve_ranks(ranked))


def best_first(ranked: Iterable[Ranked]) -> list[Ranked]:
    """Sort by score. Equals keep their order."""
    return sorted(ranked, key=attrgetter("score"), reverse=True)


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
    """Order candidates by the sum of the legs' scores, and equals newest first."""
    return best_first(made(Ranked, zip(*_fused(candidates, agreement), strict=True)))


def leading(pool: Sequence[Candidate], agreement: float | None = None) -> list[ChunkKey]:
    """Return the first of `fuse`, which lift their neighbours."""
    newest_first, scores, _ = _fused(pool, agreement)
    places = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    return [newest_first[place].key for place in places[:LEADERS]]


def _fused(
    candidates: Sequence[Candidate], agreement: float | None
) -> tuple[list[Candidate], list[float], list[float | None]]:
    """Return the candidates newest first, their scores and their standouts."""
    cosines = sorted([one.cosine for one in candidates if one.cosine is not None], reverse=True)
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
    newest_first = sorted(candidates, key=attrgetter("time_ms"), reverse=True)
    scores, standouts = [], []
    for one in newest_first:
        score, cosine, standout = one.keyword, one.cosine, None
        if cosine is not None:
            standout = (cosine - background) / span
            gain = (weight if standout > 0 else trusted_weight) * standout
            if gain < -MOST_LOST * score:
                gain = -MOST_LOST * score
            # Those that end at 0 keep their order, for a caller who pages that far.
            score += gain + 1e-4 * (2 + cosine)
        scores.append(score)
        standouts.append(standout)
    return newest_first, scores, standouts


def lift_neighbours(
    ranked: Sequence[Ranked], neighbours: Mapping[ChunkKey, Neighbours]
) -> list[Ranked]:
    """Raise matches beside a strong one, which are likelier to be on the subject."""
    places = {one.candidate.key: place for place, one in enumerate(ranked)}
    lifted: dict[int, float] = {}
    for leader, sides in neighbours.items():
        for key, share in (pair for side in sides for pair in zip(side, LIFTS, strict=False)):
            if key in places and leader in places and ranked[place := places[key]].score > 0:
                own, lift = lifted.get(place, ranked[place].score), ranked[places[leader]].score
                # In proportion to what it lacks, so that it never overtakes the best.
                lifted[place] = own + share * lift * (1 - own / ranked[0].score)
    return _rescored(ranked, lifted)


def prefer_newer(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Order near-tied candidates newest first, if they hold as much of the query as the best."""
    if not ranked:
        return []
    best = ranked[0].candidate
    share = CLOSE_SHARES[0] + (CLOSE_SHARES[1] - CLOSE_SHARES[0]) * min(1, best.coverage)
    least_score, least_keyword = share * ranked[0].score, share * best.keyword
    least_coverage, is_full = FULL_COVERAGE * best.coverage, best.coverage >= FULL_COVERAGE
    close = [
        place
        for place, (one, score, _) in enumerate(ranked)
        # However much vectors weigh, they cannot tell which of two full matches still holds.
        if (score >= least_score or (is_full and one.keyword >= least_keyword))
        and (place < CONTENDERS or 0 < best.keyword <= one.keyword)
        and one.coverage >= least_coverage
    ]
    times_ms = {place: ranked[place].candidate.time_ms for place in close}
    latest_ms = max(times_ms.values(), default=0)
    by_time = sorted(close, key=lambda place: (latest_ms - times_ms[place]) // SAME_TIME_MS)
    scores = {
        place: ranked[close[turn]].score * (1 + NUDGE * (1 - turn / len(close)))
        for turn, place in enumerate(by_time)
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
            ranked = _rescored(ranked, {ranked.index(one): score})
        ceiling = score * (1 - NUDGE / 10_000)
    return list(ranked)


def normalise(ranked: Sequence[Ranked]) -> Iterator[Ranked]:
    """Scale a ranking's scores to reach 1, and add 1 for each identifier that a chunk holds."""
    best = (ranked[0].score if ranked else 0) or 1
    scaled = (
        Ranked(candidate, score / best + candidate.identifiers, standout)
        for candidate, score, standout in ranked
    )
    # Only identifiers change the order, and a page seldom reads far.
    has_identifiers = any(map(attrgetter("candidate.identifiers"), ranked))
    return iter(best_first(scaled)) if has_identifiers else scaled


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


def _rescored(ranked: Sequence[Ranked], scores: Mapping[int, float]) -> list[Ranked]:
    """Give some places of a ranking new scores, and order it again."""
    changed = list(ranked)
    for place, score in scores.items():
        changed[place] = Ranked(ranked[place].candidate, score, ranked[place].standout)
    return best_first(changed) if scores else changed
