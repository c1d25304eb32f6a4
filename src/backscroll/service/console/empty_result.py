"""Why a search or a count found nothing, learnt by asking again with fewer filters."""

from typing import Literal

from backscroll.retrieval.arguments import CountArguments, FilterArguments, SearchArguments
from backscroll.retrieval.hits import Json
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller


def explain_empty(searcher: Searcher, caller: Caller, arguments: Json, *, counting: bool) -> Json:
    """Return the filters that emptied a result, and the time of the index's first items.

    Leaving out any one of `filters` finds something, or with `together` only leaving out them all.
    The probes go by keyword, so they cost no embedding.
    """
    given = {name: arguments[name] for name in FilterArguments.model_fields if arguments.get(name)}

    def finds(query: str | None, filters: Json) -> bool:
        if query and counting:
            return bool(searcher.count(caller, CountArguments(query=query, **filters))["total"])
        order: Json = {} if query else {"sort": "newest"}  # which lists even with no filter
        probe = SearchArguments(query=query, mode="keyword", limit=1, **order, **filters)
        return bool(searcher.search(caller, probe, rerank=False)["hits"])

    def first_time(kind: Literal["conversation", "document"]) -> str | None:
        hits = searcher.search(caller, SearchArguments(kind=kind, limit=1))["hits"]
        return hits[0]["time"] if hits else None

    blamed, together = [], False
    if given:
        # Words that occur nowhere are set aside, as the filters may select nothing by themselves.
        query = arguments.get("query") if finds(arguments.get("query"), {}) else None
        if finds(query, {}) and not finds(query, given):
            blamed = [name for name in given if finds(query, _without(given, name))]
            together = not blamed
    return {
        "filters": list(given) if together else blamed,
        "together": together,
        "begins": {"conversation": first_time("conversation"), "document": first_time("document")},
    }


def _without(filters: Json, name: str) -> Json:
    return {other: value for other, value in filters.items() if other != name}
