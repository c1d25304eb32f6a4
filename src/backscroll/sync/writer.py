"""The writer: one thread's access to the store, and the report of what it did."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from backscroll.clock import iso_time, now_ms
from backscroll.config import Settings
from backscroll.errors import UsageError, describe_error
from backscroll.extract import Extractor
from backscroll.index.department import Index
from backscroll.index.ledger import ForgetRule
from backscroll.index.opening import storage_of
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Routing
from backscroll.sync.claims import BULK_RUN
from backscroll.sync.editor import Editor, SourceGone
from backscroll.sync.report import ProgressReporter, Report, SourceReport
from backscroll.sync.rules import Rules


class Writer:
    """Several writers may work at once. Each holds the writers' lock only while it commits."""

    def __init__(
        self, settings: Settings, store: Store, progress: ProgressReporter | None = None
    ) -> None:
        self.settings = settings
        self.store = store
        self.progress = progress or ProgressReporter()
        self.started_ms = now_ms()
        self.dry_run = store.mode == "rehearse"
        self.report = Report(dry_run=self.dry_run)
        self.after_commit: Callable[[Index], None] = lambda index: None
        self._forgetting = False
        self._rules: dict[str, tuple[list[int], Rules]] = {}
        self._file_reading = ExitStack()

    @cached_property
    def scratch(self) -> Path:
        """The private folder in which a download waits to be read."""
        return self._file_reading.enter_context(self.store.storage.scratch.folder())

    @cached_property
    def extractor(self) -> Extractor:
        extractor = Extractor(self.settings.files, self.scratch)
        return self._file_reading.enter_context(closing(extractor))

    def stop_reading_files(self) -> None:
        """End the extractor's process and remove the scratch folder, until they are next needed."""
        self._file_reading.close()
        vars(self).pop("scratch", None)
        vars(self).pop("extractor", None)

    def claim(self, name: str, *, wait: bool = True) -> AbstractContextManager[object]:
        """Keep other writers from one job. A dry run works on copies, and so needs no claim."""
        return nullcontext() if self.dry_run else self.store.storage.claim(name, wait=wait)

    def rules(self, department: str) -> Rules:
        """Return the department's rules, with the forget rules as they stand at this moment."""
        ledger = self.store.ledger
        ids = ledger.rule_ids()
        if department not in self._rules or self._rules[department][0] != ids:
            self._rules[department] = ids, Rules(self.settings, department, ledger.rules())
        return self._rules[department][1]

    @contextmanager
    def commit(self, editor: Editor) -> Iterator[Rules]:
        """Open the transaction in which fetched records are stored, under the rules it yields."""
        with editor.batch():
            rules = self.rules(editor.index.department)
            if rules.forgets(source_probes(editor.row.source)):
                raise SourceGone(editor.row.label)
            rules.note_use(editor)
            yield rules

    def add_rule(self, rule: ForgetRule) -> int:
        self._forgetting = True
        with self.store.lock:  # so that no batch that began without the rule commits after it
            rule_id = self.store.ledger.add_rule(rule)
        with self.contained("", ""):
            self.store.seal()
        return rule_id

    def seal(self) -> None:
        # What `forget` removed needs no record: its rule hides that in a restored file as well.
        tallies = [] if self._forgetting else self.report.sources
        with self.contained("", ""):
            self.store.seal({one.department for one in tallies if one.removed or one.updated})

    def editor(self, index: Index, row: SourceRow, tally: SourceReport | None = None) -> Editor:
        tally = tally or SourceReport(index.department, row.label)
        return Editor(index, row, self.settings.timezone, tally, self.store.lock)

    def routing(self, rows: list[SourceRow]) -> Routing:
        known = [(row.connection, row.source) for row in rows]
        return Routing(self.settings, self.store.ledger.bindings(), known)

    def indexes(self) -> Iterator[Index]:
        """Yield each file that opens. One that does not is a failure of its department alone."""
        for department in self.store.departments():
            index = None
            with self.contained(department, ""):
                # Going on from a restored file is the operator's decision, made by a sync.
                if not (self.store.background and self.store.lag(department)):
                    index = self.store.index(department)
            if index is not None:
                yield index

    @contextmanager
    def contained(self, department: str, source: str) -> Iterator[None]:
        """Turn an error into a failure in the report, so that it stops nothing else."""
        try:
            yield
        except SourceGone as gone:
            self.report.warn(str(gone))
        except Exception as error:
            self.report.misconfigured |= isinstance(error, UsageError)
            self.report.fail(department, source, describe_error(error))

    def scrub(self) -> None:
        for index in self.indexes():
            with self.contained(index.department, ""):
                index.scrub(self.store.lock)

    def finish(self, command: str, departments: list[str], tried: set[str] | None) -> None:
        """Store the failures for `status`, in place of those of what was tried (None for all)."""
        for department in departments:
            with self.contained(department, ""), self.store.lock:
                self._store_failures(self.store.index(department), tried)
        self.scrub()
        with self.contained("", ""):
            self._record(command, departments)

    def _store_failures(self, index: Index, tried: set[str] | None) -> None:
        # A failed file carries its own reason.
        rows = index.sources.all()
        files = {(row.label, file.path) for row in rows for file in index.files.failed(row.key)}
        new = [
            failure
            for department, failure in self.report.problems
            if department == index.department and failure[:2] not in files
        ]
        replaced = {failure.source for failure in new} | (tried or set())
        old = [] if tried is None else index.sources.failures()
        with index.transaction():
            index.sources.replace_failures([f for f in old if f.source not in replaced] + new)

    def _record(self, command: str, departments: list[str]) -> None:
        report = self.report
        for department in departments:
            tallies = [tally for tally in report.sources if tally.department == department]
            summary = {
                "command": command,
                "time": iso_time(self.started_ms, self.settings.zone),
                "seconds": round((now_ms() - self.started_ms) / 1000, 1),
                "tokens": report.tokens[department],
                # By source, so that a reader is shown only the sources open to it.
                "sources": {
                    tally.source: [tally.added, tally.updated, tally.removed] for tally in tallies
                },
                "failed": sorted({f.source for name, f in report.problems if name == department}),
            }
            self.store.ledger.add_run(department, summary)


@contextmanager
def open_writer(
    settings: Settings,
    progress: ProgressReporter | None = None,
    *,
    dry_run: bool = False,
    bulk: bool = True,
) -> Iterator[Writer]:
    """Open a writer for one command. A second `bulk` run is refused while the first lasts."""
    storage = storage_of(settings)
    with ExitStack() as stack:
        if not dry_run:
            if bulk:
                stack.enter_context(storage.claim(BULK_RUN, wait=False))
            storage.scratch.sweep()
        store = stack.enter_context(storage.open("rehearse" if dry_run else "write"))
        writer = Writer(settings, store, progress)
        if caution := storage.caution():
            writer.report.warn(caution)
        try:
            yield writer
        finally:
            writer.stop_reading_files()
            if not dry_run:
                writer.seal()
            for warning in store.warnings:
                writer.report.warn(warning)
