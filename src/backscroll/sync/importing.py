"""`import`: an export's channels into the departments that name them."""

from contextlib import closing
from pathlib import Path

from backscroll.config import Settings
from backscroll.connectors.exports import open_export
from backscroll.connectors.protocol import Export
from backscroll.records import Failure, Message, Notice, Record, Removal, Skipped, Source
from backscroll.scope.identities import former_name_key, source_probes
from backscroll.scope.routing import Route, Routing
from backscroll.sync import embedding
from backscroll.sync.batch import Batch
from backscroll.sync.editor import SourceGone
from backscroll.sync.moved_ids import MovedIds
from backscroll.sync.placing import same_source, settle, sole_owner, stored_sources, update_source
from backscroll.sync.report import ProgressReporter, Report
from backscroll.sync.writer import Writer, open_writer

BATCH_RECORDS = 4000  # of all channels together


def import_export(
    settings: Settings, path: Path, progress: ProgressReporter | None = None
) -> Report:
    with closing(open_export(path)) as export, open_writer(settings, progress) as writer:
        settle(writer)
        job = _Import(writer, export, path.name)
        departments = sorted({batch.editor.index.department for batch in job.targets.values()})
        with embedding.embedding_alongside(writer, departments):
            job.read()
        writer.finish("import", departments, {embedding.LABEL, path.name})
        return writer.report


class _Import:
    def __init__(self, writer: Writer, export: Export, name: str) -> None:
        self._writer = writer
        self._report = writer.report
        self._export = export
        self._name = name
        self.targets: dict[Source, Batch] = {}
        self._pending: dict[Source, Batch] = {}
        self._pending_records = 0
        settings = writer.settings
        self._connections = list(
            dict.fromkeys(
                selector.connection
                for _, selector in settings.selectors()
                if settings.platform(selector.connection) == export.platform
            )
        )
        moved = MovedIds(writer.store.ledger.first_ids())
        sources = {exported: moved.as_first_known(exported) for exported in export.sources()}
        self._held = stored_sources(writer)
        known = [(via, source) for via in self._connections for source in sources.values()]
        self._routing = Routing(settings, writer.store.ledger.bindings(), known)
        self._stored_routing = writer.routing([row for _, row in self._held])
        for exported, source in sources.items():
            self._report.skipped_channels[source.name] = "it could not be placed"
            with writer.contained("", source.name):
                self._place(source, exported)

    def _place(self, source: Source, exported: Source) -> None:
        writer, skipped = self._writer, self._report.skipped_channels
        route, stored = self._route(source)
        owner = sole_owner(route, source.name)
        if owner is None:
            skipped[source.name] = (
                "channel not in `sources`" if source.public else "private channel not named"
            )
            return
        index = writer.store.index(owner)
        with writer.store.lock:
            if writer.rules(owner).forgets(source_probes(source)):
                skipped[source.name] = "channel forgotten"
                return
            row = index.sources.by_handle(stored) if stored else None
            row = row or index.sources.add(route.selectors[0].connection, source)
        editors = (batch.editor for batch in self.targets.values())
        if any(editor.index is index and editor.key == row.key for editor in editors):
            skipped[source.name] = "its name now stands for another channel of the export"
            return
        editor = writer.editor(index, row, self._report.begin(owner, row.label))
        update_source(writer, editor)
        self.targets[exported] = Batch(writer, editor, exported=True)
        del skipped[source.name]

    def _route(self, source: Source) -> tuple[Route, str | None]:
        """Return the channel's route, and its handle if it is stored already."""
        for _, row in self._held:
            if any(same_source(row, connection, source) for connection in self._connections):
                route = self._stored_routing.route(row.connection, row.source)
                # An export from before it went private must not reopen it to a pattern.
                if route.departments or row.source.id:
                    return route, row.handle
        routes = [self._routing.route(connection, source) for connection in self._connections]
        named = [route for route in routes if any(not s.is_pattern for s in route.selectors)]
        if not (named or source.id):
            is_buried = self._writer.store.ledger.is_buried
            for _, row in self._held:
                if is_buried([former_name_key(row.handle, source.name)]):
                    return self._stored_routing.route(row.connection, row.source), row.handle
        winners = named or routes
        route = Route(
            tuple(dict.fromkeys(name for one in winners for name in one.departments)),
            tuple(selector for one in winners for selector in one.selectors),
        )
        # The entry may have followed the channel through a rename that came after the export.
        bindings = self._writer.store.ledger.bindings()
        ids = {i for s in route.selectors if not s.is_pattern for i in bindings.get(str(s), [])}
        handles = [row.handle for _, row in self._held if row.source.id in ids]
        return route, next(iter(handles), None)

    def read(self) -> None:
        writer = self._writer
        writer.progress.begin(f"importing {self._name}")
        with writer.contained("", self._name):
            for source, record in self._export.read(frozenset(self.targets)):
                self._add(source, record)
            self._commit_pending()
        for batch in self.targets.values():
            editor = batch.editor
            with writer.contained(editor.index.department, self._name), editor.batch():
                if editor.row.reconciled_ms is None and editor.row.synced_ms is None:
                    editor.update(synced_ms=writer.started_ms)

    def _commit_pending(self) -> None:
        while self._pending:
            self._commit(self._pending.pop(next(iter(self._pending))))
        self._pending_records = 0

    def _commit(self, batch: Batch) -> None:
        report, messages = self._report, sum(isinstance(one, Message) for one in batch.records)
        try:
            with batch.commit() as (records, intake):
                for record in records:
                    if isinstance(record, Removal):
                        intake.remove(record)
                    elif isinstance(record, Message) and (reason := intake.take_exported(record)):
                        report.skipped[reason] += 1
                    else:
                        report.stored += 1
        except SourceGone as gone:
            report.warn(str(gone))
            report.skipped["channel forgotten"] += messages

    def _add(self, source: Source | None, record: Record) -> None:
        report = self._report
        target = self.targets.get(source) if source else None
        is_removal = isinstance(record, Removal) and record.kind == "message"
        if source and target and (is_removal or isinstance(record, Message)):
            self._pending[source] = target
            target.add(record)
            self._pending_records += 1
            if self._pending_records >= BATCH_RECORDS:
                self._commit_pending()
            elif target.is_heavy:
                self._commit(self._pending.pop(source))
        elif isinstance(record, Skipped) and record.count:
            why = report.skipped_channels.get(source.name) if source and not target else None
            report.skipped[why or record.reason] += record.count
        elif isinstance(record, Failure):
            department = target.editor.index.department if target else ""
            report.fail(department, self._name, record.reason, record.item)
        elif isinstance(record, Notice):
            report.warn(record.text)
