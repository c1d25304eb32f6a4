"""The writer that `serve` keeps open, to store changes as it hears of them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from backscroll.clock import DAY_MS, age_ms, now_ms
from backscroll.config import Settings
from backscroll.connectors.protocol import Connector
from backscroll.errors import Busy
from backscroll.index.opening import open_store
from backscroll.records import Source
from backscroll.scope.identities import source_probes
from backscroll.sync import reading
from backscroll.sync.claims import embedding_claim
from backscroll.sync.discovery import Discovery
from backscroll.sync.editor import Editor, SourceGone
from backscroll.sync.embedding import EmbeddingJob, Text
from backscroll.sync.placing import MOVING, stored_sources
from backscroll.sync.report import ProgressReporter, Report
from backscroll.sync.syncing import add_source, erase_deleted, plan
from backscroll.sync.writer import Writer

MOST_CHUNKS_EMBEDDED = 512  # in one call


class Target(NamedTuple):
    """A stored source that can be kept up to date."""

    department: str
    connection: str
    source: Source
    handle: str
    entries: frozenset[str] = frozenset()  # of `sources`, that stand for it

    @property
    def label(self) -> str:
        return f"{self.connection}:{self.source.name}"


class LiveWriter:
    """For one thread and one configuration. It works beside any run, and records none itself.

    Each method returns a report, which holds any failure.
    """

    def __init__(self, settings: Settings, progress: ProgressReporter | None = None) -> None:
        self._settings = settings
        store = open_store(settings, "write", background=True)
        self._writer = Writer(settings, store, progress)
        store.storage.scratch.sweep()
        self._removed_from: set[str] = set()  # departments, since the last scrub
        self._scrubbed = False
        self._embedding: tuple[int, EmbeddingJob] | None = None  # and when its day began

    @property
    def report(self) -> Report:
        """That of the latest call, for those that return something else."""
        return self._writer.report

    @contextmanager
    def _reporting(self) -> Iterator[Report]:
        report = self._writer.report = Report()
        try:
            with self._writer.contained("", ""):
                yield report
        finally:
            self._writer.stop_reading_files()  # an idle service keeps no extractor running
            self._removed_from |= {t.department for t in report.sources if t.removed or t.updated}

    def targets(self) -> list[Target]:
        """Return the stored sources that a department has in its `sources`. It asks no platform."""
        writer, targets = self._writer, []
        with self._reporting():
            held = stored_sources(writer)
            if not held:
                return []  # and no ledger is made before the first sync
            routing = writer.routing([row for _, row in held])
            for index, row in held:
                route = routing.route(row.connection, row.source)
                if (
                    row.source.id
                    and route.department == index.department
                    and not writer.rules(index.department).forgets(source_probes(row.source))
                ):
                    entries = frozenset(map(str, route.selectors))
                    targets.append(
                        Target(index.department, row.connection, row.source, row.handle, entries)
                    )
        return targets

    def messages_with(self, target: Target, file_ids: Collection[str]) -> list[str]:
        """Return the ids of a source's stored messages that hold these uploads."""
        with self._reporting():
            index = self._writer.store.index(target.department)
            if row := index.sources.by_id(target.source):
                files = (file for one in file_ids for file in index.files.copies(row.key, one))
                return [file.message_id for file in files if file.message_id]
        return []

    def is_in_thread(self, target: Target, message_id: str) -> bool | None:
        """Return whether a message is a reply or has one, or None if it is not stored."""
        with self._reporting():
            index = self._writer.store.index(target.department)
            row = index.sources.by_id(target.source)
            if row and (message := index.messages.get(row.key, message_id)):
                return bool(message.root_id or index.messages.with_replies(row.key, [message_id]))
        return None

    def read_changes(self, target: Target, connector: Connector) -> Report:
        """Read a source from its cursor. Raise `Busy` if another read has that cursor."""
        refusal = None
        with self._reporting() as report, self._writer.contained(target.department, target.label):
            try:
                reading.read_source(self._writer, self._editor(target), connector, "live")
            except Busy as error:
                refusal = error
            else:
                if report.is_current:
                    self._clear_failures(target)
        if refusal is not None:
            raise refusal
        self._seal_withdrawal(report)
        return report

    def read_items(
        self,
        target: Target,
        connector: Connector,
        items: Mapping[str, str | None],
        threads: Collection[str] = (),
    ) -> Report:
        """Read messages and threads, given as `ReadsItems.read_items` takes them."""
        with self._reporting() as report, self._writer.contained(target.department, target.label):
            reading.read_items(self._writer, self._editor(target), connector, items, threads)
        self._seal_withdrawal(report)
        return report

    def _clear_failures(self, target: Target) -> None:
        """The source has just been read, so what a run recorded against it is over."""
        sources = self._writer.store.index(target.department).sources
        if failed := sources.failure_reasons().keys():
            route = self._writer.routing(sources.all()).route(target.connection, target.source)
            if names := failed & {target.label, *map(str, route.selectors)}:
                with self._writer.store.lock:
                    sources.clear_failures(names)

    def _editor(self, target: Target) -> Editor:
        writer = self._writer
        index = writer.store.index(target.department)
        row = index.sources.by_id(target.source)
        if row is None or index.sources.checkpoint(row.key, MOVING):
            raise SourceGone(target.label)
        index.terms.allow_erasures()
        return writer.editor(index, row, writer.report.begin(target.department, row.label))

    def _seal_withdrawal(self, report: Report) -> None:
        if not report.ok:
            self._writer.seal()

    def resolve(self, connections: Collection[str]) -> Report:
        """Ask the platforms for their sources' names and access, and add rows for new sources.

        It touches no stored text, so that it is quick. A source that has changed departments is
        left for a sync to move.
        """
        writer = self._writer
        wanted = {one for _, one in self._settings.selectors() if one.connection in connections}
        with self._reporting() as report, closing(Discovery(writer)) as discovery:
            tasks = plan(writer, discovery, wanted)
            erase_deleted(writer, discovery.deleted_sources(), allow_removal=False)
            held = {(row.source.platform, row.source.id) for _, row in stored_sources(writer)}
            for task in tasks:
                if (task.found.source.platform, task.found.source.id) in held:
                    continue
                with writer.contained(task.department, task.found.source.name):
                    add_source(writer, task)
            writer.seal()
        return report

    def embed(self, settled_before_ms: int) -> Report:
        """Embed some chunks that have no vector, except the ends of conversations still going on.

        A department that a run is embedding, or whose model has changed, is left to the run.
        """
        with self._reporting() as report, ExitStack() as claims:
            if (job := self._embedding_job()) is not None:
                texts = self._settled_texts(job, settled_before_ms, claims)
                job.embed(self._writer, islice(texts, MOST_CHUNKS_EMBEDDED))
                job.report_outage(self._writer, list(self._settings.departments))
                job.resume()
        return report

    def _embedding_job(self) -> EmbeddingJob | None:
        """A job lasts a day, which is what `max_tokens_per_run` then limits."""
        if self._embedding and age_ms(self._embedding[0]) > DAY_MS:
            self._embedding[1].close()
            self._embedding = None
        if self._embedding is None and self._settings.embedding is not None:
            self._embedding = now_ms(), EmbeddingJob(self._settings.embedding)
        return self._embedding[1] if self._embedding else None

    def _settled_texts(self, job: EmbeddingJob, time_ms: int, claims: ExitStack) -> Iterator[Text]:
        writer = self._writer
        for index in writer.indexes():
            with job.alone(writer, index.department), suppress(Busy):
                if index.vectors.space in (None, job.space):
                    claims.enter_context(
                        writer.claim(embedding_claim(index.department), wait=False)
                    )
                    yield from job.texts(writer, index, 0, index.chunks.last_id(), time_ms)

    @property
    def needs_scrub(self) -> bool:
        return bool(self._removed_from)

    def scrub(self) -> Report:
        """Clear the disk's bytes of what this writer has removed. Call it again if it fails.

        The first call covers every department, for what a killed writer left.
        """
        writer, store = self._writer, self._writer.store
        with self._reporting() as report:
            if self._removed_from:
                store.seal(self._removed_from)
            for department in sorted(self._removed_from) if self._scrubbed else store.departments():
                with writer.contained(department, ""):
                    store.index(department).scrub(store.lock, quick=True)
                    self._removed_from.discard(department)
            self._scrubbed |= report.ok
        return report

    def close(self) -> None:
        if self.needs_scrub:
            self.scrub()
        if self._embedding is not None:
            self._embedding[1].close()
        self._writer.store.close()
