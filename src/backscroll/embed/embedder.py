"""Batches in flight for a sync, and one vector in a hurry for a search."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Generic, TypeVar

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
        self._cached_query = functools.lru_cache(CACHED_QUERIES)(self._request_query)

    def embed(self, items: Iterable[tuple[K, str]]) -> Generator[Batch[K], None, None]:
        """Yield batches as they finish; after a failure, yield what was paid for, then raise.

        `items` is read on the calling thread. As many batches wait as are in flight, so requests
        go on while the caller stores one, and at most twice `concurrency` are ever unstored.
        """
        concurrency = self._settings.concurrency
        waiting: SimpleQueue[list[tuple[K, str]] | None] = SimpleQueue()
        finished: SimpleQueue[Batch[K] | None] = SimpleQueue()
        failures: list[Exception] = []
        stop = threading.Event()

        def work(route: Route) -> None:
            while (group := waiting.get()) is not None:
                batch = None
                try:
                    batch = _embed_group(route, group, stop, failures)
                except Exception as error:
                    failures.append(error)
                finally:
                    finished.put(batch)

        groups = self._groups(items)
        workers = unstored = 0
        try:
            while True:
                while unstored < 2 * concurrency and not failures and (group := next(groups, None)):
                    if workers < concurrency:
                        route, _ = self._connect()
                        threading.Thread(target=work, args=(route,), daemon=True).start()
                        workers += 1
                    waiting.put(group)
                    unstored += 1
                if not unstored:
                    break
                batch = finished.get()
                if batch and (batch.keys or batch.rejected):
                    yield batch
                unstored -= 1
            if failures:
                raise failures[0]
        finally:
            stop.set()
            for _ in range(workers):
                waiting.put(None)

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
                    timeout_seconds=QUERY_DEADLINE_SECONDS + 1,  # only to end the thread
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
        answers: SimpleQueue[Batch[None]] = SimpleQueue()
        failures: list[Exception] = []
        stop = threading.Event()
        threading.Thread(
            target=lambda: answers.put(_embed_group(route, [(None, text)], stop, failures)),
            daemon=True,
        ).start()
        try:
            batch = answers.get(timeout=max(deadline - time.monotonic(), LEAST_QUERY_SECONDS))
        except Empty:
            raise BackscrollError(
                f"{route.endpoint.name} did not answer within {QUERY_DEADLINE_SECONDS:g} seconds;"
                " check that it is running."
            ) from None
        finally:
            stop.set()
        if failures:
            raise failures[0]
        if batch.rejected:
            raise BackscrollError(f"{route.endpoint.name} refused this query; reword it.")
        vector: Vectors = batch.vectors[0]
        vector.flags.writeable = False  # every later caller gets the same array
        return vector


def _embed_group(
    route: Route, group: list[tuple[K, str]], stop: threading.Event, failures: list[Exception]
) -> Batch[K]:
    """As much of `group` as could be embedded. A failure is recorded, and stops the others."""
    import numpy as np

    from backscroll.embed.bisection import Bisection

    rejected = [(key, "the text is empty") for key, text in group if not text.strip()]
    group = [(key, text) for key, text in group if text.strip()]
    bisection = Bisection(route, stop)
    try:
        if group:
            bisection.embed([text for _, text in group])
    except Exception as error:
        failures.append(error)
        stop.set()
    keys, rows = [], []
    for (key, _), outcome in zip(group, bisection.outcomes, strict=False):
        if isinstance(outcome, str):
            rejected.append((key, outcome))
        else:
            keys.append(key)
            rows.append(outcome)
    vectors = np.stack(rows) if rows else np.empty((0, 0), dtype=np.float32)
    return Batch(keys, vectors, bisection.tokens, rejected)
