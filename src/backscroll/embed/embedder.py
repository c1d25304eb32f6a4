"""Batches in flight for a sync, and one vector in a hurry for a search."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Generic, TypeVar

from backscroll.embed.run import Run
from backscroll.embed.tokens import estimate_tokens
from backscroll.errors import BackscrollError
from backscroll.text import clean

if TYPE_CHECKING:
    from backscroll.config import Embedding
    from backscroll.embed.bisection import Route
    from backscroll.embed.endpoint import Vectors

K = TypeVar("K")

QUERY_DEADLINE_SECONDS = 2.0
LEAST_QUERY_SECONDS = 0.5  # what a request still gets where loading the client used up the rest
MOST_PATIENT_QUERIES = 4  # requests left open after their search has stopped waiting
CACHED_QUERIES = 256
MOST_TOKENS_PER_REQUEST = 150_000  # half of OpenAI's limit, since ours is an estimate


@dataclass(frozen=True)
class Batch(Generic[K]):
    keys: list[K]  # may be empty
    vectors: Vectors  # a unit-length row for each key
    tokens: int
    rejected: list[tuple[K, str]]  # with the reason


class Embedder:
    """Requests run on daemon threads, so one that hangs never keeps the process alive."""

    def __init__(self, settings: Embedding, api_key: str | None) -> None:
        self._settings = settings
        self._api_key = api_key
        self._lock = threading.Lock()
        self._routes: tuple[Route, Route] | None = None
        self._patient_queries: list[threading.Thread] = []
        self._cached_query = functools.lru_cache(CACHED_QUERIES)(self._request_query)

    def embed(self, items: Iterable[tuple[K, str]]) -> Generator[Batch[K], None, None]:
        """Yield batches as they finish; after a failure, yield what was paid for, then raise.

        `items` is read on the calling thread. As many batches wait as are in flight, so requests
        go on while the caller stores one, and at most twice `concurrency` are ever unstored.
        """
        run = Run(self._settings.concurrency)
        finished: SimpleQueue[Batch[K] | None] = SimpleQueue()
        groups = self._groups(items)
        unstored, most_unstored = 0, 2 * self._settings.concurrency
        try:
            while True:
                while unstored < most_unstored and not run.stopped and (group := next(groups, [])):
                    _start(self._connect()[0], run, group, finished)
                    unstored += 1
                if not unstored:
                    break
                if batch := finished.get():
                    yield batch
                unstored -= 1
        finally:
            run.stopped = True
        if run.failures:
            raise run.failures[0]

    def embed_query(self, text: str) -> Vectors:
        """A read-only unit vector, or `BackscrollError` within the deadline. Thread-safe."""
        if not (text := clean(text).strip()):
            raise BackscrollError("An empty query cannot be embedded; give some text.")
        return self._cached_query(text)

    def prepare(self) -> None:
        """Load the client now, so that the first query does not wait for it. Sends nothing."""
        self._connect()

    def close(self) -> None:
        with self._lock:
            routes, self._routes = self._routes, None
        if routes:
            routes[0].endpoint.close()

    def _connect(self) -> tuple[Route, Route]:
        """The routes for documents and for queries."""
        from backscroll.embed.bisection import Route
        from backscroll.embed.endpoint import Endpoint

        settings = self._settings
        with self._lock:
            if self._routes is None:
                documents = Route(
                    Endpoint(settings, self._api_key),
                    settings.model,
                    settings.document_prefix,
                    settings.timeout_seconds,
                    settings.retries,
                    settings.batch_size,
                )
                queries = replace(
                    documents,
                    model=settings.query_model or settings.model,
                    prefix=settings.query_prefix,
                    timeout_seconds=max(settings.timeout_seconds, QUERY_DEADLINE_SECONDS + 1),
                    retries=0,
                )
                self._routes = documents, queries
            return self._routes

    def _groups(self, items: Iterable[tuple[K, str]]) -> Iterator[list[tuple[K, str]]]:
        group: list[tuple[K, str]] = []
        tokens = 0
        for item in items:
            group.append(item)
            tokens += estimate_tokens(item[1])
            if len(group) >= self._connect()[0].batch_size or tokens >= MOST_TOKENS_PER_REQUEST:
                yield group
                group, tokens = [], 0
        if group:
            yield group

    def _request_query(self, text: str) -> Vectors:
        deadline = time.monotonic() + QUERY_DEADLINE_SECONDS
        _, route = self._connect()
        run = Run(concurrency=1)
        answers: SimpleQueue[Batch[None] | None] = SimpleQueue()
        # Ollama abandons loading a model when its client hangs up, so a request outlives the
        # search. Only a few do, or a server that hangs would collect a thread for each search.
        with self._lock:
            self._patient_queries = [one for one in self._patient_queries if one.is_alive()]
            if len(self._patient_queries) < MOST_PATIENT_QUERIES:
                self._patient_queries.append(_start(route, run, [(None, text)], answers))
            else:
                brief = replace(route, timeout_seconds=QUERY_DEADLINE_SECONDS + 1)
                _start(brief, run, [(None, text)], answers)
        try:
            batch = answers.get(timeout=max(deadline - time.monotonic(), LEAST_QUERY_SECONDS))
        except Empty:
            raise BackscrollError(
                f"{route.endpoint.name} did not answer within {QUERY_DEADLINE_SECONDS:g} seconds;"
                " check that it is running."
            ) from None
        finally:
            run.stopped = True
        if batch is None:
            raise run.failures[0]
        if batch.rejected:
            raise BackscrollError(f"{route.endpoint.name} refused this query; reword it.")
        vector: Vectors = batch.vectors[0]
        vector.flags.writeable = False  # every later caller gets the same array
        return vector


def _start(
    route: Route, run: Run, group: list[tuple[K, str]], finished: SimpleQueue[Batch[K] | None]
) -> threading.Thread:
    """Whatever happens, `finished` gets one item: None if a failure left nothing to store."""

    def work() -> None:
        try:
            finished.put(_embed_group(route, run, group))
        except Exception as error:
            run.fail(error)
            finished.put(None)

    thread = threading.Thread(target=work, name="embedding", daemon=True)
    thread.start()
    return thread


def _embed_group(route: Route, run: Run, group: list[tuple[K, str]]) -> Batch[K]:
    import numpy as np

    from backscroll.embed.bisection import Bisection

    rejected = [(key, "the text is empty") for key, text in group if not text.strip()]
    group = [(key, text) for key, text in group if text.strip()]
    bisection = Bisection(route, run)
    try:
        if group:
            bisection.embed([text for _, text in group])
    except BackscrollError as error:
        if not bisection.outcomes:
            raise
        run.fail(error)
    keys, rows = [], []
    for (key, _), outcome in zip(group, bisection.outcomes, strict=False):
        if isinstance(outcome, str):
            rejected.append((key, outcome))
        else:
            keys.append(key)
            rows.append(outcome)
    vectors = np.stack(rows) if rows else np.empty((0, 0), dtype=np.float32)
    return Batch(keys, vectors, bisection.tokens, rejected)
