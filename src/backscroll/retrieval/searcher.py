"""`search`, `read` and `count`, as the command line and every server call them."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial

from backscroll.clock import iso_time, now_ms
from backscroll.config import Settings
from backscroll.embed import Embedder
from backscroll.errors import BackscrollError, UsageError
from backscroll.index.candidates import QueryVector
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from backscroll.retrieval.counting import count_items
from backscroll.retrieval.filters import apply_filters
from backscroll.retrieval.fitting import fit
from backscroll.retrieval.hits import Json, Pager
from backscroll.retrieval.listing import list_period
from backscroll.retrieval.ranked_search import search_ranked
from backscroll.retrieval.reading import read_around
from backscroll.retrieval.reranking import Reranker
from backscroll.retrieval.view import View, open_view
from backscroll.scope.access import Caller
from backscroll.scope.inert import make_inert
from backscroll.scope.routing import Routes
from backscroll.text import clean

# More calls of one department wait their turn, which bounds memory. No other department waits.
CALLS_AT_ONCE = 2


class Searcher:
    """Safe to share between threads."""

    def __init__(
        self,
        settings: Settings,
        *,
        readers: Readers | None = None,
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        """Collaborators that are not given are made from the settings. `close` closes them all."""
        self.settings = settings
        self._readers = readers or Readers(storage_of(settings))
        if embedder is None and (embedding := settings.embedding):
            embedder = Embedder(embedding, settings.optional_secret(embedding.api_key_env))
        self._embedder = embedder
        if reranker is None and settings.reranker:
            from backscroll.rerank.client import RerankClient  # its HTTP library loads slowly

            reranker = RerankClient(settings)
        self._reranker = reranker
        self._routes = Routes(settings)
        self._turns = {name: threading.Semaphore(CALLS_AT_ONCE) for name in settings.departments}

    def view(self, caller: Caller) -> AbstractContextManager[View]:
        self.settings.department(caller.department)
        turn = self._turns[caller.department]
        return open_view(self.settings, self._readers, caller, turn, self._routes)

    def search(self, caller: Caller, arguments: SearchArguments, *, rerank: bool = True) -> Json:
        self.settings.department(caller.department)
        query = _query(arguments.query)
        listing = not query and (arguments.filtered or arguments.sort == "newest")
        if arguments.query is None and not listing:
            raise UsageError("There is nothing to look for; give a query, or a filter to list by.")
        vector, trouble = None, None
        if query and arguments.mode != "keyword":
            vector, trouble = self._embed(query)  # before taking a turn, as it waits on a server
        with self.view(caller) as view:
            filters = apply_filters(view, arguments)
            if trouble:
                view.warnings.append(trouble)
            if listing or arguments.sort == "newest":
                view.period = filters
            if listing:
                return _result(view, partial(list_period, view, filters, arguments), arguments)
            reranker = self._reranker if rerank else None
            pager = search_ranked(view, filters, query, vector, arguments, reranker)
            return _result(view, pager, arguments)

    def read(
        self,
        caller: Caller,
        arguments: ReadArguments,
        *,
        current: frozenset[str] = frozenset(),
        warnings: Mapping[str, str] | None = None,
    ) -> Json:
        """`current` holds the handles of sources in which this conversation was just fetched.

        Of `warnings`, by handle, that of the source which holds the item is given.
        """
        with self.view(caller) as view:
            view.live |= current
            pager = read_around(view, arguments.model_copy(update={"ref": clean(arguments.ref)}))
            if warnings:
                view.warnings += filter(None, (warnings.get(s.row.handle) for s in view.sources))
            return _result(view, pager, arguments)

    def count(self, caller: Caller, arguments: CountArguments) -> Json:
        with self.view(caller) as view:
            filters = apply_filters(view, arguments)
            return count_items(view, filters, _query(arguments.query), arguments) | _notes(view)

    def _embed(self, query: str) -> tuple[QueryVector | None, str | None]:
        if self._embedder is None or self.settings.embedding is None:
            return None, "No embedding model is configured, so this search was by keyword only."
        from backscroll.scope.redaction import Redactor  # a keyword search starts without it

        try:
            values = self._embedder.embed_query(Redactor(self.settings.redact).redact(query))
        except BackscrollError as error:
            return None, f"This search was by keyword only, as embedding failed. {error}"
        return QueryVector(self.settings.embedding.space, values), None

    def prepare(self) -> None:
        """Load what searches would otherwise wait for. They may run meanwhile."""
        for department in self.settings.departments:
            self._readers.load(department, vectors=False)
        if self._embedder is not None:
            with suppress(BackscrollError):  # with no key, each search says so and uses keywords
                self._embedder.prepare()
            for department in self.settings.departments:
                self._readers.load_later(department)

    def close(self) -> None:
        self._readers.close()
        if self._embedder is not None:
            self._embedder.close()
        if self._reranker is not None:
            self._reranker.close()


def _query(written: str | None) -> str:
    return clean((written or "").replace("\0", " ")).strip()


def _result(view: View, pager: Pager, arguments: SearchArguments | ReadArguments) -> Json:
    def result_of(budget_chars: int) -> Json:
        return pager(budget_chars)._asdict() | _notes(view)

    return fit(result_of, arguments.budget_chars, arguments.max_result_chars)


def _notes(view: View) -> Json:
    return {
        "synced_at": view.synced_at,
        "warnings": list(map(make_inert, [*view.warnings, *view.freshness_warnings()])),
        "now": iso_time(now_ms(), view.settings.zone),
    } | ({"people": view.people} if view.people else {})
