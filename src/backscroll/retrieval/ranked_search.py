"""A search with a query: analyse it, gather candidates, rank them, and page the passages."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice, pairwise, takewhile

from backscroll.chunking.conversation import PAUSE_MS
from backscroll.index.candidates import (
    Candidate,
    ChunkKey,
    Filters,
    Matches,
    Neighbours,
    QueryVector,
    ScopedIndex,
)
from backscroll.retrieval import ranking
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.highlight import LineWeigher
from backscroll.retrieval.hits import Page, Pager
from backscroll.retrieval.later import LaterFinder
from backscroll.retrieval.paging import DEEPEST_HIT
from backscroll.retrieval.passages import Passages, newest_first
from backscroll.retrieval.query import Terms, identifier_query, keyword_query, query_terms
from backscroll.retrieval.ranked_pages import RankedPages
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.reranking import Reranker, follow_order, rerank
from backscroll.retrieval.spelling import guess_warning, in_scope
from backscroll.retrieval.text_check import checked_against_text
from backscroll.retrieval.view import View
from backscroll.retrieval.words import Word, query_words
from backscroll.text import some_of

ORDER_MARK = "."  # in a cursor, before the order that a reranker gave the first page
DEEPENING = 8  # how many times more keyword matches are ranked once a caller has paged past them


def search_ranked(
    view: View,
    filters: Filters,
    query: str,
    vector: QueryVector | None,
    arguments: SearchArguments,
    reranker: Reranker | None = None,
) -> Pager:
    index = view.scoped_index()
    vector = _usable_vector(view, index, vector)
    if vector is not None:
        index.look_ahead(vector, filters)
    by_meaning = arguments.mode == "vector" and vector is not None
    words = query_words(query)
    if not by_meaning:
        words = in_scope(words, index, skip_common=True)
    terms, matches = _match(view, index, filters, query, words, vector, by_meaning=by_meaning)
    cursor, _, order = (arguments.cursor or "").partition(ORDER_MARK)
    weigh = LineWeigher(terms, words)
    passages = Passages(view, index, filters, weigh)
    neighbours_of = cache(partial(index.neighbours, count=len(ranking.LIFTS), pause_ms=PAUSE_MS))
    best = matches.best(ranking.KEYWORD_CANDIDATES)
    # Not under a reranker, as what was read could be deleted while it is asked.
    if reranker is None and not arguments.cursor and arguments.sort != "newest":
        _read_ahead(matches, best, arguments.limit, passages, neighbours_of)
    nearest = matches.nearest()
    if arguments.sort == "newest":
        by_time = _by_time(matches, _pool(best, nearest))
        ordered = passages.with_answers(newest_first(passages.load(by_time, {})))
    else:
        agreement = None if vector is None or by_meaning else index.agreement(vector)
        ranked, neighbours = _by_relevance(neighbours_of, matches, best, nearest, agreement)
        if order:
            ranked = follow_order(index, ranked, order)
        elif reranker is not None and not cursor:
            ranked, order = rerank(view, index, ranked, query, reranker)
        loaded = passages.load(ranked, _next_keys(neighbours))
        ordered = islice(passages.with_answers(loaded), DEEPEST_HIT)
    later = LaterFinder(view, index, query, weigh, vector, nearest)
    pages = RankedPages(passages, ordered, later, arguments, cursor)

    def page(budget_chars: int) -> Page:
        hits, following = pages.page(budget_chars)
        return Page(hits, following + ORDER_MARK + order if following and order else following)

    return page


def _unsettled_allowance(view: View, chunks: int) -> int:
    """Return how many chunks lack a vector in the ordinary course, as live conversations settle."""
    live = sum(source.row.handle in view.live for source in view.sources)
    return 2 * live + chunks // 100 if live else 0


def _usable_vector(
    view: View, index: ScopedIndex, vector: QueryVector | None
) -> QueryVector | None:
    if vector is None:
        return None
    (embedded, ready), total = index.vector_state(vector), index.chunk_count
    if not ready:
        view.warnings.append("This search was by keyword only, as vectors are still being loaded.")
    elif total - embedded > _unsettled_allowance(view, total):
        view.warnings.append(
            f"{total - embedded:,} of {total:,} chunks have no vector from this model yet, so only "
            "keywords find them."
        )
    return vector if ready and embedded else None


def _match(
    view: View,
    index: ScopedIndex,
    filters: Filters,
    query: str,
    words: Sequence[Word],
    vector: QueryVector | None,
    *,
    by_meaning: bool,
) -> tuple[Terms, Matches]:
    settings = view.settings
    if not index.terms_are_current:
        view.warnings.append("Keyword search may miss things until the next sync.")
    departments = [settings.departments[name] for name in view.caller.departments(settings)]
    glossary = settings.synonyms + [group for one in departments for group in one.synonyms]
    terms = query_terms(query, glossary)
    if not terms and vector is None:
        view.warnings.append("The query holds no word to look for.")
    if by_meaning:
        return terms, index.match(identifier_query(terms, index), vector, filters)
    keywords, respelled = keyword_query(terms, index, words)
    if mistyped := sorted({f"`{term.word}`" for term in respelled.values()}):
        view.warnings.append(
            f"Not found as written, so close spellings count: {some_of(mistyped)}."
        )
    if warning := guess_warning(words):
        view.warnings.append(warning)
    matches = index.match(keywords, vector, filters)
    return terms | respelled, checked_against_text(matches, words, keywords, index)


def _read_ahead(
    matches: Matches,
    best: list[Candidate],
    limit: int,
    passages: Passages,
    neighbours_of: Callable[[ChunkKey], Neighbours],
) -> None:
    """Until the vector leg is done, do the work that the first page is likely to need."""
    reserved = sum(rank <= limit for rank in ranking.RESERVED_RANKS)
    by_keyword = [one.key for one in best[: limit - reserved]]

    def read(keys: list[ChunkKey]) -> None:
        for key in takewhile(lambda _: not matches.has_nearest, keys):
            passages.read_ahead(key)

    read(by_keyword)
    if not matches.has_nearest:
        matches.among(_beside(map(neighbours_of, by_keyword[: ranking.LEADERS])))
        read([key for key in matches.nearest_so_far(reserved) if key not in by_keyword])


def _beside(neighbours: Iterable[Neighbours]) -> list[ChunkKey]:
    return [key for sides in neighbours for side in sides for key in side]


def _pool(*legs: Iterable[Candidate]) -> list[Candidate]:
    return list({one.key: one for leg in legs for one in leg}.values())


def _by_relevance(
    neighbours_of: Callable[[ChunkKey], Neighbours],
    matches: Matches,
    best: list[Candidate],
    nearest: list[Candidate],
    agreement: float | None,
) -> tuple[Iterator[Ranked], dict[ChunkKey, Neighbours]]:
    """Return the whole ranking, made as it is read, and the neighbours of its leading chunks."""
    pool = _pool(best, nearest)
    neighbours = {key: neighbours_of(key) for key in ranking.leading(pool, agreement)}
    pool = _pool(pool, matches.among(_beside(neighbours.values())))
    return _in_rounds(matches, pool, best, neighbours, agreement), neighbours


def _in_rounds(
    matches: Matches,
    pool: list[Candidate],
    best: list[Candidate],
    neighbours: Mapping[ChunkKey, Neighbours],
    agreement: float | None,
) -> Iterator[Ranked]:
    """Rank ever more keyword matches. The rounds are the same for every page, so paging is stable.

    A round ends at the last of its keyword matches, since unread ones may outrank what follows.
    """
    shown: set[ChunkKey] = set()
    depth, ceiling = ranking.KEYWORD_CANDIDATES, float("inf")
    while True:
        awaited = {one.key for one in best} - shown
        for one in ranking.rank(pool, neighbours, agreement):
            if not awaited and len(best) == depth:
                break
            if (key := one.candidate.key) not in shown:
                shown.add(key)
                awaited.discard(key)
                yield one if one.score <= ceiling else one._replace(score=ceiling)
                ceiling = min(ceiling, one.score)
        if len(best) < depth:
            return
        depth *= DEEPENING
        best = matches.best(depth)
        pool = _pool(pool, best)


def _next_keys(neighbours: Mapping[ChunkKey, Neighbours]) -> dict[ChunkKey, ChunkKey]:
    runs = ([*reversed(before), key, *after] for key, (before, after) in neighbours.items())
    return {key: following for run in runs for key, following in pairwise(run)}


def _by_time(matches: Matches, pool: list[Candidate]) -> Iterator[Ranked]:
    """Yield the good matches of both legs, newest first, however many there are."""
    ranked = list(ranking.normalise(ranking.reserve_ranks(ranking.fuse(pool))))
    good = {one.candidate.key: one for one in ranking.good_enough(ranked)}
    scored = {one.candidate.key: one for one in ranked}
    others = (
        scored.get(one.key) or ranking.outside_pool(one, ranked)
        for one in matches.newest(ranking.NEWEST_SHARE)
        if one.key not in good
    )
    by_time = sorted(good.values(), key=lambda one: -one.candidate.time_ms)
    return heapq.merge(by_time, others, key=lambda one: -one.candidate.time_ms)
