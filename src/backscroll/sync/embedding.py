"""Giving committed chunks their vectors. An outage here costs nothing but those."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from backscroll.config import Embedding
from backscroll.embed import Batch, Embedder, estimate_tokens
from backscroll.errors import BackscrollError
from backscroll.index.department import Index
from backscroll.sync.context import Run

LABEL = "embedding"
# Reading waits for the embedder between commits. Past this, it is better off finishing first.
PATIENCE_SECONDS = 3.0

Key = tuple[str, int]  # a department, and a text's hash


def embed_alongside(run: Run, commits: Iterator[Index], departments: list[str]) -> None:
    """Drive `commits` to its end, and embed what those departments lack as it goes."""
    settings = run.settings.embedding
    if settings is None:
        run.report.warn("No [embedding] is configured, so search is by keyword only.")
    else:
        _Filler(run, settings, departments).fill(commits)
    for _ in commits:
        pass


class _Filler:
    def __init__(self, run: Run, settings: Embedding, departments: list[str]) -> None:
        self._run = run
        self._settings = settings
        self._departments = departments
        self._in_flight: set[Key] = set()
        self._offered_until: dict[str, int] = {}
        self._estimated_tokens = 0
        self._reading = True
        self._failed: set[str] = set()  # departments whose own file refused or lacked something

    def fill(self, commits: Iterator[Index]) -> None:
        run, settings = self._run, self._settings
        if run.dry_run:
            for _ in commits:
                pass
            for (department, _), text in self._texts(commits):
                run.report.tokens[department] += estimate_tokens(text)
                run.report.embedded += 1
            return
        try:
            embedder = Embedder(settings, run.settings.optional_secret(settings.api_key_env))
            with closing(embedder), closing(embedder.embed(self._texts(commits))) as batches:
                for batch in batches:
                    self._store(batch)
        except BackscrollError as error:
            reason = f"{error} Keyword search has everything; the next sync embeds the rest."
            for _ in commits:  # so that it is known who is left without vectors
                pass
            for department in self._left_waiting() or [""]:
                run.report.fail(department, LABEL, reason)

    def _left_waiting(self) -> list[str]:
        waiting = []
        for index in self._run.indexes():
            if index.department in self._departments and index.department not in self._failed:
                with self._alone(index.department):
                    if index.vectors.count_wanted(self._settings.space):
                        waiting.append(index.department)
        return waiting

    @contextmanager
    def _alone(self, department: str) -> Iterator[None]:
        """An error here ends that department's embedding, and no other's."""
        with self._run.contained(department, LABEL):
            try:
                yield
            except Exception:
                self._failed.add(department)
                raise

    def _texts(self, commits: Iterator[Index]) -> Iterator[tuple[Key, str]]:
        cap = self._settings.max_tokens_per_run
        for key, text in self._lacking(commits):
            self._estimated_tokens += estimate_tokens(text)
            if cap is not None and max(self._estimated_tokens, self._used()) > cap:
                self._run.report.warn(
                    f"The cap of {cap:,} tokens was reached; later runs will embed the rest."
                )
                return
            self._in_flight.add(key)
            yield key, text

    def _used(self) -> int:
        return 0 if self._run.dry_run else self._run.report.tokens.total()

    def _lacking(self, commits: Iterator[Index]) -> Iterator[tuple[Key, str]]:
        # One commit behind, since the next may yet change the chunks at its edge.
        settled: dict[str, int] = {}
        patient = True
        for index in commits:
            with self._alone(index.department):
                if patient and index.department in settled:
                    started = time.monotonic()
                    for item in self._offer(index, settled[index.department]):
                        yield item
                        patient = time.monotonic() - started < PATIENCE_SECONDS
                        if not patient:
                            break
                    else:
                        self._offered_until[index.department] = settled[index.department]
                settled[index.department] = index.chunks.last_id()
        self._offered_until.clear()
        self._reading = False
        for index in self._run.indexes():
            if index.department in self._departments:
                with self._alone(index.department):
                    if lacking := index.vectors.count_wanted(self._settings.space):
                        self._run.progress.begin(f"embedding {index.department}", lacking)
                        yield from self._offer(index, index.chunks.last_id())

    def _offer(self, index: Index, until: int) -> Iterator[tuple[Key, str]]:
        space = self._settings.space
        after = self._offered_until.get(index.department, 0)
        if until <= after or index.department in self._failed:
            return
        rows = index.sources.all()
        routing = self._run.routing(rows)
        searchable = [
            row.key
            for row in rows
            if not row.withdrawn
            and routing.route(row.connection, row.source).department == index.department
        ]
        for hashed, text in index.vectors.wanted(space, searchable, after, until):
            if index.department in self._failed:
                return
            key = (index.department, hashed)
            if key not in self._in_flight and not index.vectors.has(space, hashed):
                yield key, text

    def _store(self, batch: Batch[Key]) -> None:
        run = self._run
        for department in dict.fromkeys(department for department, _ in batch.keys):
            rows = [row for row, key in enumerate(batch.keys) if key[0] == department]
            with self._alone(department):
                index = run.store.index(department)
                with index.transaction():
                    hashes = [batch.keys[row][1] for row in rows]
                    index.vectors.add(self._settings.space, hashes, batch.vectors[rows])
                run.report.embedded += len(rows)
            run.report.tokens[department] += round(batch.tokens * len(rows) / len(batch.keys))
        for (department, _), reason in batch.rejected:
            run.report.fail(department, LABEL, f"A chunk was left without a vector: {reason}")
        self._in_flight.difference_update(batch.keys)
        run.progress.advance(0 if self._reading else len(batch.keys))
