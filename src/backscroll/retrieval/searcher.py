"""`search` and `read`, as the command line and every server call them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backscroll.clock import iso_time, now_ms
from backscroll.config import Settings
from backscroll.embed import Embedder
from backscroll.errors import BackscrollError, UsageError
from backscroll.index.store import Store
from backscroll.retrieval.arguments import ReadArguments, SearchArguments
from backscroll.retrieval.filters import Filters, apply_filters
from backscroll.retrieval.hits import Json, Page
from backscroll.retrieval.listing import list_period
from backscroll.retrieval.query import query_terms
from backscroll.retrieval.reading import read_around
from backscroll.retrieval.view import View, open_view
from backscroll.scope.access import Caller
from backscroll.scope.inert import make_inert
from backscroll.scope.redaction import Redactor
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.retrieval.ranking import Scores


class Searcher:
    """Safe to share between threads. They take turns at the index, which keeps memory small."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = Store(settings.data_path, "read")
        self._turn = threading.Lock()
        self._redactor = Redactor(settings.redact)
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
            return _result(view, self._ranked(view, filters, query, vector, arguments))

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
        try:
            return self._embedder.embed_query(self._redactor.redact(query)), None
        except BackscrollError as error:
            return None, f"This search was by keyword only, as embedding failed. {error}"

    def _ranked(
        self,
        view: View,
        filters: Filters,
        query: str,
        vector: Scores | None,
        asked: SearchArguments,
    ) -> Page:
        from backscroll.retrieval.ranking import Ranking  # NumPy is slow to import
        from backscroll.retrieval.selection import Selection

        settings = self.settings
        ranking = Ranking(view, filters)
        space = settings.embedding.space if settings.embedding else None
        if vector is not None and space is not None:
            covered, total = ranking.vector_cover(space, len(vector))
            if covered < total:
                view.warnings.append(
                    f"{total - covered:,} of {total:,} chunks have no vector from this model yet, "
                    "so only keywords find them."
                )
            vector = vector if covered else None
        if not all(source.index.chunks.terms_are_current for source in view.sources):
            view.warnings.append("Keyword search may miss things until the next sync.")
        departments = [settings.departments[name] for name in view.caller.departments(settings)]
        glossary = settings.synonyms + [group for one in departments for group in one.synonyms]
        terms = query_terms(query, glossary)
        if not terms and vector is None:
            view.warnings.append("The query holds no word to look for.")
        by_keyword = terms if asked.mode != "vector" or vector is None else {}
        return Selection(view, filters, terms).page(ranking.rank(by_keyword, space, vector), asked)

    def prepare(self) -> None:
        """Load now what the first search would otherwise wait for."""
        if self._embedder is not None:
            self._embedder.prepare()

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
