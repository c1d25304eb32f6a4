"""`search` and `read`, as the command line and every server call them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from backscroll.clock import iso_time, now_ms
from backscroll.config import Settings
from backscroll.embed import Embedder
from backscroll.errors import BackscrollError, StorageError, UsageError
from backscroll.index.store import Store
from backscroll.retrieval.arguments import ReadArguments, SearchArguments
from backscroll.retrieval.filters import apply_filters
from backscroll.retrieval.hits import Json, Page
from backscroll.retrieval.listing import list_period
from backscroll.retrieval.reading import read_around
from backscroll.retrieval.view import View, open_view
from backscroll.scope.access import Caller
from backscroll.scope.inert import make_inert
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.retrieval.field import Scores


class Searcher:
    """Safe to share between threads. They take turns at the index, which keeps memory small."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = Store(settings.data_path, "read")
        self._turn = threading.Lock()
        self._embedder = None
        if embedding := settings.embedding:
            self._embedder = Embedder(embedding, settings.optional_secret(embedding.api_key_env))

    @contextmanager
    def view(self, caller: Caller) -> Iterator[View]:
        with self._turn, open_view(self.settings, self._store, caller) as view:
            yield view

    def search(self, caller: Caller, arguments: SearchArguments) -> Json:
        self.settings.department(caller.department)
        query = clean((arguments.query or "").replace("\0", " ")).strip()
        filtered = arguments.model_dump(include={"source", "author", "after", "before", "kind"})
        listing = not query and (any(filtered.values()) or arguments.sort == "newest")
        if arguments.query is None and not listing:
            raise UsageError("There is nothing to look for; give a query, or a filter to list by.")
        vector, trouble = None, None
        if query and arguments.mode != "keyword":
            vector, trouble = self._embed(query)  # before taking a turn, as it waits on a server
        with self.view(caller) as view:
            filters = apply_filters(view, arguments)
            if trouble:
                view.warnings.append(trouble)
            if listing:
                return _result(view, list_period(view, filters, arguments))
            from backscroll.retrieval.ranked_search import search_ranked  # NumPy loads slowly

            return _result(view, search_ranked(view, filters, query, vector, arguments))

    def read(self, caller: Caller, arguments: ReadArguments) -> Json:
        with self.view(caller) as view:
            page = read_around(view, arguments.model_copy(update={"ref": clean(arguments.ref)}))
            shown = {hit["source"] for hit in page.hits}
            view.sources = [source for source in view.sources if source.row.label in shown]
            view.withdrawn, view.unread = [], []
            return _result(view, page)

    def _embed(self, query: str) -> tuple[Scores | None, str | None]:
        if self._embedder is None:
            return None, "No embedding model is configured, so this search was by keyword only."
        from backscroll.scope.redaction import Redactor  # a keyword search starts without it

        try:
            return self._embedder.embed_query(Redactor(self.settings.redact).redact(query)), None
        except BackscrollError as error:
            return None, f"This search was by keyword only, as embedding failed. {error}"

    def prepare(self) -> None:
        """Load now what the first search would otherwise wait for."""
        if self._embedder is not None:
            with suppress(BackscrollError):  # with no key, each search says so and uses keywords
                self._embedder.prepare()
        for department in self.settings.departments:
            with self._turn, suppress(StorageError):  # a search will say what is wrong
                index = self._store.index(department)
                with index.transaction():
                    catalog = index.catalog()
                    if self._embedder is not None and catalog.embedded.any():
                        catalog.load_signs()

    def close(self) -> None:
        with self._turn:
            self._store.close()
        if self._embedder is not None:
            self._embedder.close()


def _result(view: View, page: Page) -> Json:
    return {
        "hits": page.hits,
        "synced_at": view.synced_at,
        "next_cursor": page.next_cursor,
        "warnings": list(map(make_inert, [*view.warnings, *view.freshness_warnings()])),
        "now": iso_time(now_ms(), view.settings.zone),
    }
