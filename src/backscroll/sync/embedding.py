"""Giving committed chunks their vectors. An outage here costs nothing but those."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from queue import SimpleQueue

from backscroll.clock import local_time, now_ms
from backscroll.config import Embedding
from backscroll.embed import Batch, Embedder, estimate_tokens
from backscroll.errors import BackscrollError, describe_error
from backscroll.index.department import Index
from backscroll.sync.claims import embedding_claim
from backscroll.sync.writer import Writer
from backscroll.threads import heir

LABEL = "embedding"
# The ledger waits for the disk at each write, so a long run records its tokens only this often.
MOST_UNRECORDED_TOKENS = 200_000
_ANY_MODEL = Embedding(model="not chosen")  # no stored vector is in its space

Key = tuple[str, int]  # a department, and a text's hash
Text = tuple[Key, str]


@contextmanager
def embedding_alongside(writer: Writer, departments: list[str]) -> Iterator[None]:
    """Embed on another thread while the block commits, and then all that is still missing."""
    settings = writer.settings.embedding
    if settings is None:
        writer.report.warn("No [embedding] is configured, so search is by keyword only.")
        if not writer.dry_run:
            yield
            return
        writer.report.warn("The tokens are an estimate of what adding [embedding] would take.")
        settings = _ANY_MODEL
    with ExitStack() as stack:
        for department in departments:
            stack.enter_context(writer.claim(embedding_claim(department)))
        job = stack.enter_context(closing(EmbeddingJob(settings)))
        follower = _Follower(writer, job)
        if not writer.dry_run:
            writer.after_commit = follower.note_commit
        try:
            yield
        finally:
            follower.stop()
        follower.join()  # not after Ctrl-C, since a request may hang
        job.embed(writer, _missing_texts(writer, job, departments))
        job.report_outage(writer, departments)


def embed_missing(writer: Writer, departments: list[str]) -> None:
    with embedding_alongside(writer, departments):
        pass


def _missing_texts(writer: Writer, job: "EmbeddingJob", departments: list[str]) -> Iterator[Text]:
    for index in writer.indexes():
        if index.department in departments:
            with job.alone(writer, index.department):
                if missing := index.vectors.count_wanted(job.space):
                    writer.progress.begin(f"embedding {index.department}", missing)
                    yield from job.texts(writer, index, 0, index.chunks.last_id())


class EmbeddingJob:
    """Sends texts to the embedder, within the token cap, and commits their vectors."""

    def __init__(self, settings: Embedding) -> None:
        self.space = settings.space
        self.outage: str | None = None
        self._settings = settings
        self._embedder: Embedder | None = None
        self._sent: set[Key] = set()  # in flight, or refused by the embedder
        self._estimated_tokens = 0
        self._billed_tokens = 0
        self._unrecorded: Counter[str] = Counter()  # tokens, by department
        self._failed: set[str] = set()  # departments whose own file refused or lacked something

    def texts(
        self, writer: Writer, index: Index, after: int, until: int, settled_ms: int | None = None
    ) -> Iterator[Text]:
        """Yield the texts of the searchable chunks in a range of ids that have no vector."""
        rows = index.sources.all()
        routing = writer.routing(rows)
        searchable = [
            row.key
            for row in rows
            if not row.withdrawn
            and routing.route(row.connection, row.source).department == index.department
        ]
        for hashed, text in index.vectors.wanted(self.space, searchable, after, until, settled_ms):
            if index.department in self._failed:
                return
            key = (index.department, hashed)
            if key not in self._sent and not index.vectors.has(self.space, hashed):
                yield key, text

    def embed(self, writer: Writer, texts: Iterable[Text]) -> None:
        """Embed and store the texts. In a dry run, only count them."""
        if self.outage is not None:
            return
        texts = self._within_cap(writer, texts)
        if writer.dry_run:
            for (department, _), text in texts:
                writer.report.tokens[department] += estimate_tokens(text)
                writer.report.embedded += 1
            return
        try:
            if self._embedder is None:
                key = writer.settings.optional_secret(self._settings.api_key_env)
                self._embedder = Embedder(self._settings, key)
            with closing(self._embedder.embed(texts)) as batches:
                for batch in batches:
                    self._store(writer, batch)
        except BackscrollError as error:
            self.outage = str(error)
        finally:
            self._record_tokens(writer)

    def _record_tokens(self, writer: Writer) -> None:
        month = local_time(now_ms(), writer.settings.zone).strftime("%Y-%m")
        for department in list(self._unrecorded):
            with writer.contained(department, LABEL), writer.store.lock:
                writer.store.ledger.add_tokens(department, month, self._unrecorded[department])
                del self._unrecorded[department]

    def _within_cap(self, writer: Writer, texts: Iterable[Text]) -> Iterator[Text]:
        cap = self._settings.max_tokens_per_run
        for key, text in texts:
            estimate = self._estimated_tokens + estimate_tokens(text)
            if cap is not None and max(estimate, self._billed_tokens) > cap:
                writer.report.warn(
                    f"The cap of {cap:,} tokens was reached; later runs will embed the rest."
                )
                return
            self._estimated_tokens = estimate
            self._sent.add(key)
            yield key, text

    def _store(self, writer: Writer, batch: Batch[Key]) -> None:
        self._billed_tokens += batch.tokens
        for department in dict.fromkeys(department for department, _ in batch.keys):
            rows = [row for row, key in enumerate(batch.keys) if key[0] == department]
            with self.alone(writer, department):
                index = writer.store.index(department)
                hashes = [batch.keys[row][1] for row in rows]
                with writer.store.lock, index.transaction():
                    index.vectors.add(self.space, hashes, batch.vectors[rows])
                writer.report.embedded += len(rows)
            tokens = round(batch.tokens * len(rows) / len(batch.keys))
            writer.report.tokens[department] += tokens
            self._unrecorded[department] += tokens
        if self._unrecorded.total() > MOST_UNRECORDED_TOKENS:
            self._record_tokens(writer)
        for (department, _), reason in batch.rejected:
            writer.report.fail(department, LABEL, f"A chunk was left without a vector: {reason}")
        self._sent.difference_update(batch.keys)
        writer.progress.advance(len(batch.keys))

    @contextmanager
    def alone(self, writer: Writer, department: str) -> Iterator[None]:
        """Let an error end this department's embedding, and no other's."""
        with writer.contained(department, LABEL):
            try:
                yield
            except Exception:
                self._failed.add(department)
                raise

    def report_outage(self, writer: Writer, departments: list[str]) -> None:
        """Report an outage as a failure of each department that it left without vectors."""
        if self.outage is None:
            return
        waiting = []
        for index in writer.indexes():
            if index.department in departments and index.department not in self._failed:
                with self.alone(writer, index.department):
                    if index.vectors.count_wanted(self.space):
                        waiting.append(index.department)
        reason = f"{self.outage} Keyword search has everything; the next sync embeds the rest."
        for department in waiting or [""]:
            writer.report.fail(department, LABEL, reason)

    def resume(self) -> None:
        """Try again after an outage, with the texts that it left in flight."""
        if self.outage is not None:
            self.outage = None
            self._sent.clear()
            self._estimated_tokens = self._billed_tokens

    def close(self) -> None:
        if self._embedder is not None:
            self._embedder.close()


class _Follower:
    """A thread that embeds one commit behind, since the next may change the chunks at the edge."""

    def __init__(self, writer: Writer, job: EmbeddingJob) -> None:
        self._writer = writer
        self._job = job
        self._last_ids: dict[str, int] = {}
        self._ready: SimpleQueue[tuple[str, int] | None] = SimpleQueue()
        self._stopping = False
        self._thread: threading.Thread | None = None

    def note_commit(self, index: Index) -> None:
        if until := self._last_ids.get(index.department):
            self._ready.put((index.department, until))
            if self._thread is None:
                self._thread = heir("vectors", self._follow)
                self._thread.start()
        self._last_ids[index.department] = index.chunks.last_id()

    def stop(self) -> None:
        self._stopping = True
        self._ready.put(None)

    def join(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _follow(self) -> None:
        try:
            with self._writer.store.storage.open("write", background=True) as store:
                own = Writer(self._writer.settings, store)
                own.report = self._writer.report
                self._job.embed(own, self._committed_texts(own))
        except Exception as error:
            self._job.outage = describe_error(error)

    def _committed_texts(self, writer: Writer) -> Iterator[Text]:
        offered: dict[str, int] = {}
        for department, until in iter(self._ready.get, None):
            after, offered[department] = offered.get(department, 0), until
            if until > after:
                with self._job.alone(writer, department):
                    for text in self._job.texts(
                        writer, writer.store.index(department), after, until
                    ):
                        if self._stopping:
                            return
                        yield text
