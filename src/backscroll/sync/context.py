"""What the steps of one run share."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from backscroll.clock import iso_time, now_ms
from backscroll.config import Settings
from backscroll.errors import BackscrollError, UsageError
from backscroll.extract import Extractor
from backscroll.index.department import Index
from backscroll.index.filesystem import shared_file_system
from backscroll.index.ledger import ForgetRule
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.scope.routing import Routing
from backscroll.sync.editor import Editor
from backscroll.sync.report import Progress, Report, SourceReport
from backscroll.sync.rules import Rules


class Run:
    def __init__(self, settings: Settings, store: Store, progress: Progress) -> None:
        self.settings = settings
        self.store = store
        self.progress = progress
        self.started_ms = now_ms()
        self.dry_run = store.mode == "rehearse"
        self.report = Report(dry_run=self.dry_run)
        self._forgetting = False
        self._rules: dict[str, Rules] = {}
        self.extractor = Extractor(settings.files, store.folder / "scratch")

    @cached_property
    def scratch(self) -> Path:
        """Where a download waits to be read."""
        folder = self.store.folder / "scratch"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def rules(self, department: str) -> Rules:
        if department not in self._rules:
            self._rules[department] = Rules(self.settings, department, self.store.ledger.rules())
        return self._rules[department]

    def add_rule(self, rule: ForgetRule) -> int:
        self._rules.clear()
        self._forgetting = True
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
        return Editor(index, row, self.settings.timezone, tally)

    def routing(self, rows: list[SourceRow]) -> Routing:
        known = [(row.connection, row.source) for row in rows]
        return Routing(self.settings, self.store.ledger.bindings(), known)

    def indexes(self) -> Iterator[Index]:
        """Every file that opens. One that does not is a failure of its department alone."""
        for department in self.store.departments():
            index = None
            with self.contained(department, ""):
                index = self.store.index(department)
            if index is not None:
                yield index

    @contextmanager
    def contained(self, department: str, source: str) -> Iterator[None]:
        """Turn an error into a failure in the report, so that it stops nothing else."""
        try:
            yield
        except Exception as error:
            self.report.misconfigured |= isinstance(error, UsageError)
            self.report.fail(department, source, describe(error))

    def scrub(self) -> None:
        for index in self.indexes():
            with self.contained(index.department, ""):
                index.scrub()

    def finish(self, command: str, departments: list[str], tried: set[str] | None) -> None:
        """Store the failures for `status`, in place of those of what was tried (None for all)."""
        for department in departments:
            with self.contained(department, ""):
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


def describe(error: Exception) -> str:
    """Of an unforeseen error only the place is told: its message may quote a secret or a text."""
    if isinstance(error, BackscrollError):
        return str(error)
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    place = f" at {Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else ""
    return f"Unexpected {type(error).__name__}{place}; if it happens again, report it as a bug."


@contextmanager
def start_run(
    settings: Settings, progress: Progress | None = None, *, dry_run: bool = False
) -> Iterator[Run]:
    """Hold the writers' lock for one run."""
    with Store(settings.data_path, "rehearse" if dry_run else "write") as store:
        run = Run(settings, store, progress or Progress())
        if kind := shared_file_system(store.folder):
            run.report.warn(
                f"{store.folder} is on a shared file system ({kind}), so the slower rollback "
                "journal is used; a local disk or a Docker named volume is safer."
            )
        _clear_scratch(store)  # of what a killed run left, as this one may be killed too
        try:
            yield run
        finally:
            run.extractor.close()
            _clear_scratch(store)
            if not dry_run:
                run.seal()
            for warning in store.warnings:
                run.report.warn(warning)


def _clear_scratch(store: Store) -> None:
    if store.locked:
        shutil.rmtree(store.folder / "scratch", ignore_errors=True)
