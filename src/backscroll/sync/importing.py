"""`import`: an export's channels into the departments that name them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from backscroll.config import Settings
from backscroll.connectors.exports import open_export
from backscroll.connectors.protocol import Export
from backscroll.index.department import Index
from backscroll.records import Failure, Message, Notice, Record, Removal, Skipped, Source
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Route, Routing
from backscroll.sync import embedding
from backscroll.sync.context import Run, start_run
from backscroll.sync.editor import Editor
from backscroll.sync.file_intake import FileIntake
from backscroll.sync.message_intake import MessageIntake
from backscroll.sync.moved_ids import MovedIds
from backscroll.sync.placing import same_source, settle, sole_owner, stored_sources
from backscroll.sync.report import Progress, Report

BATCH_RECORDS = 4000


def import_export(settings: Settings, path: Path, progress: Progress | None = None) -> Report:
    with closing(open_export(path)) as export, start_run(settings, progress) as run:
        settle(run)
        job = _Import(run, export, path.name)
        departments = sorted({editor.index.department for editor, _ in job.targets.values()})
        embedding.embed_alongside(run, job.commits(), departments)
        run.finish("import", departments, {embedding.LABEL, path.name})
        return run.report


class _Import:
    def __init__(self, run: Run, export: Export, name: str) -> None:
        self._run = run
        self._report = run.report
        self._export = export
        self._name = name
        self.targets: dict[Source, tuple[Editor, MessageIntake]] = {}
        settings = run.settings
        self._connections = list(
            dict.fromkeys(
                selector.connection
                for _, selector in settings.selectors()
                if settings.platform(selector.connection) == export.platform
            )
        )
        moved = MovedIds(run.store.ledger.first_ids())
        sources = {exported: moved.as_first_known(exported) for exported in export.sources()}
        self._held = stored_sources(run)
        known = [(via, source) for via in self._connections for source in sources.values()]
        self._routing = Routing(settings, run.store.ledger.bindings(), known)
        self._stored_routing = run.routing([row for _, row in self._held])
        for exported, source in sources.items():
            self._report.skipped_channels[source.name] = "it could not be placed"
            with run.contained("", source.name):
                self._place(source, exported)

    def _place(self, source: Source, exported: Source) -> None:
        run, skipped = self._run, self._report.skipped_channels
        route, stored = self._route(source)
        owner = sole_owner(route, source.name)
        if owner is None:
            skipped[source.name] = (
                "channel not in `sources`" if source.public else "private channel not named"
            )
            return
        index, rules = run.store.index(owner), run.rules(owner)
        if rules.forgets(source_probes(source)):
            skipped[source.name] = "channel forgotten"
            return
        rows = [row for row in index.sources.all() if row.handle == stored]
        row = rows[0] if rows else index.sources.add(route.selectors[0].connection, source)
        if any(e.index is index and e.key == row.key for e, _ in self.targets.values()):
            skipped[source.name] = "its name now stands for another channel of the export"
            return
        editor = run.editor(index, row, self._report.begin(owner, row.label))
        with editor.batch():
            rules.apply(editor)
        self.targets[exported] = (
            editor,
            MessageIntake(run, editor, rules, FileIntake(run, editor, rules)),
        )
        del skipped[source.name]

    def _route(self, source: Source) -> tuple[Route, str | None]:
        """Who gets the channel, and the handle under which it is stored already, if it is."""
        for _, row in self._held:
            if any(same_source(row, connection, source) for connection in self._connections):
                route = self._stored_routing.route(row.connection, row.source)
                # An export from before it went private must not reopen it to a pattern.
                if route.departments or row.source.id:
                    return route, row.handle
        routes = [self._routing.route(connection, source) for connection in self._connections]
        named = [route for route in routes if any(not s.is_pattern for s in route.selectors)]
        winners = named or routes
        route = Route(
            tuple(dict.fromkeys(name for one in winners for name in one.departments)),
            tuple(selector for one in winners for selector in one.selectors),
        )
        # The entry may have followed the channel through a rename that came after the export.
        bindings = self._run.store.ledger.bindings()
        ids = {i for s in route.selectors if not s.is_pattern for i in bindings.get(str(s), [])}
        handles = [row.handle for _, row in self._held if row.source.id in ids]
        return route, next(iter(handles), None)

    def commits(self) -> Iterator[Index]:
        self._run.progress.begin(f"importing {self._name}")
        with self._run.contained("", self._name):
            records = self._export.read(frozenset(self.targets))
            while (indexes := self._batch(records)) is not None:
                yield from indexes
        for editor, _ in self.targets.values():
            if editor.row.reconciled_ms is None and editor.row.synced_ms is None:
                editor.update(synced_ms=self._run.started_ms)

    def _batch(self, records: Iterator[tuple[Source | None, Record]]) -> set[Index] | None:
        """Commit one batch. Returns the files written to, or None at the export's end."""
        opened: dict[Source, MessageIntake] = {}
        count = 0
        with ExitStack() as batches:
            for source, record in islice(records, BATCH_RECORDS):
                count += 1
                if source is not None and source not in opened and source in self.targets:
                    editor, opened[source] = self.targets[source]
                    batches.enter_context(editor.batch())
                self._take(source, record)
            for intake in opened.values():
                intake.save_tombstones()
        return {self.targets[source][0].index for source in opened} if count else None

    def _take(self, source: Source | None, record: Record) -> None:
        report = self._report
        target = self.targets.get(source) if source else None
        if isinstance(record, Message) and target:
            target[0].tally.read += 1
            self._run.progress.advance(1)
            if reason := target[1].take_exported(record):
                report.skipped[reason] += 1
            else:
                report.stored += 1
        elif isinstance(record, Removal) and target and record.kind == "message":
            target[1].remove(record)
        elif isinstance(record, Skipped) and record.count:
            why = report.skipped_channels.get(source.name) if source and not target else None
            report.skipped[why or record.reason] += record.count
        elif isinstance(record, Failure):
            department = target[0].index.department if target else ""
            report.fail(department, self._name, record.reason, record.item)
        elif isinstance(record, Notice):
            report.warn(record.text)
