"""Asking the platforms what each entry of `sources` stands for today."""

from functools import cached_property
from typing import NamedTuple

from backscroll.config import Selector, matches_pattern
from backscroll.connectors import connect
from backscroll.connectors.protocol import Connector
from backscroll.errors import AccessLost, BackscrollError, SourceDeleted, UsageError, describe_error
from backscroll.index.sources import SourceRow
from backscroll.records import Source
from backscroll.retrying import Transient
from backscroll.scope.routing import SEEN_PUBLIC, WENT_PRIVATE
from backscroll.sync.moved_ids import MovedIds
from backscroll.sync.placing import Held, stored_sources
from backscroll.sync.writer import Writer

Identity = tuple[str, str]  # a platform, and an id on it


class Found(NamedTuple):
    connection: str
    source: Source


class Discovery:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._settings = writer.settings
        self._connectors: dict[str, Connector | None] = {}
        self._doubted: set[str] = set()
        self._unreachable: dict[str, Exception] = {}
        self._moved = MovedIds(writer.store.ledger.first_ids())
        self.found: dict[Identity, dict[Selector, Found]] = {}
        self.lost: set[Identity] = set()
        self.deleted: dict[Identity, set[Selector]] = {}  # of the lost, with their entries

    def connector(self, connection: str) -> Connector | None:
        if connection in self._unreachable:
            raise self._unreachable[connection]  # once is enough to wait for its time-outs
        if connection not in self._connectors:
            self._connectors[connection] = connect(self._settings, connection)
        connector = self._connectors[connection]
        if connector is not None and connection in self._doubted:
            self._doubted.remove(connection)
            try:
                connector.check()  # was it the server that failed, or only one of its sources?
            except Transient as error:
                self._unreachable[connection] = error
                raise
            except BackscrollError:
                pass  # each source will meet it for itself
        return connector

    def discover(self, wanted: set[Selector]) -> None:
        """Other entries on those platforms are resolved too: they may have the better claim."""
        settings, report, ledger = self._settings, self._writer.report, self._writer.store.ledger
        platforms = {settings.platform(selector.connection) for selector in wanted}
        configured = {str(selector) for _, selector in settings.selectors()}
        configured |= {SEEN_PUBLIC, WENT_PRIVATE}
        bindings = {entry: ids for entry, ids in ledger.bindings().items() if entry in configured}
        for department, selector in settings.selectors():
            if settings.platform(selector.connection) not in platforms:
                continue
            try:
                ids = self._resolve(selector, bindings.get(str(selector), []), selector in wanted)
            except Exception as error:
                if isinstance(error, Transient):
                    self._doubted.add(selector.connection)
                if selector in wanted:
                    report.misconfigured |= isinstance(error, UsageError)
                    report.fail(department, str(selector), describe_error(error))
            else:
                bindings[str(selector)] = ids
        ledger.save_bindings(bindings)
        self.lost -= self.found.keys()
        self.deleted = {key: entries for key, entries in self.deleted.items() if key in self.lost}

    def deleted_sources(self) -> list[Held]:
        """The stored sources that their platforms have deleted for good."""
        held = stored_sources(self._writer) if self.deleted else []
        return [(i, row) for i, row in held if (row.source.platform, row.source.id) in self.deleted]

    def _resolve(self, selector: Selector, bound: list[str], wanted: bool) -> list[str]:
        connector = self.connector(selector.connection)
        if connector is None:
            if wanted:
                self._writer.report.warn(
                    f"{selector} has no connection, so only `backscroll import` fills it."
                )
            return bound
        self._moved.follow(self._writer, selector.connection, connector)
        if not selector.is_pattern:
            if not bound:
                return self._note(selector, connector.resolve(selector.path))
            try:
                return self._look_up(connector, selector, bound[0])
            except SourceDeleted:
                if wanted:
                    self._report_deleted(connector, selector)
                return bound
        ids = self._note(selector, connector.resolve(selector.path))
        if not ids and wanted:
            self._writer.report.warn(f"{selector} matches no public channel that can be read.")
        # Renamed, made private or closed to us: find out which.
        for source_id in sorted({*bound, *self._still_shown(selector)} - set(ids)):
            try:
                self._look_up(connector, selector, source_id)
            except SourceDeleted:
                if any(row.source.id == source_id for _, row in self.deleted_sources()):
                    ids.append(source_id)  # to be asked for until it is erased
            except AccessLost:
                ids.append(source_id)
            else:
                found = self.found.get((self._settings.platform(selector.connection), source_id))
                if found and found[selector].source.archived:  # watched, as it may be unarchived
                    ids.append(source_id)
        return ids

    def _still_shown(self, pattern: Selector) -> list[str]:
        """Return the ids of the synced channels that a pattern opens by their stored names.

        Its binding may lack one: the run that dropped it was cut short, or the index is restored.
        """
        return [
            row.source.id
            for row in self._synced
            if row.connection == pattern.connection and row.source.public and not row.withdrawn
            if matches_pattern(pattern.path, row.source.name)
        ]

    @cached_property
    def _synced(self) -> list[SourceRow]:
        """The stored sources, less those that only an import has filled."""
        rows = []
        for index, row in stored_sources(self._writer):
            with self._writer.contained(index.department, row.label):
                if index.sources.checkpoint(row.key, "") is not None:
                    rows.append(row)
        return rows

    def _report_deleted(self, connector: Connector, selector: Selector) -> None:
        """Warn, or raise if a new source has taken the name, since that one is going unread."""
        try:
            successor = connector.resolve(selector.path)[0]
        except AccessLost:
            self._writer.report.warn(
                f"{selector} was permanently deleted; take it out of `sources`."
            )
        else:
            raise BackscrollError(
                "It was permanently deleted, and another channel has its name; to read that one, "
                f"write {selector.connection}:{successor.id} in `sources`."
            )

    def _look_up(self, connector: Connector, selector: Selector, source_id: str) -> list[str]:
        try:
            return self._note(selector, connector.resolve(self._moved.current(source_id)))
        except AccessLost as error:
            identity = self._settings.platform(selector.connection), source_id
            self.lost.add(identity)
            if isinstance(error, SourceDeleted):
                self.deleted.setdefault(identity, set()).add(selector)
            raise

    def _note(self, selector: Selector, sources: list[Source]) -> list[str]:
        sources = list(map(self._moved.as_first_known, sources))
        for source in sources:
            found = self.found.setdefault((source.platform, source.id), {})
            found[selector] = Found(selector.connection, source)
        return [source.id for source in sources]

    def close(self) -> None:
        for connector in self._connectors.values():
            if connector is not None:
                connector.close()
