"""What one call may see. Every search and read starts here, so scope is decided once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from backscroll.clock import HOUR_MS, iso_time, now_ms
from backscroll.config import Selector, Settings
from backscroll.errors import StorageError
from backscroll.index.ledger import Ledger, key_hash
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.lookup.sources import OpenSource
from backscroll.records import Source
from backscroll.scope.access import Caller
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Routing
from backscroll.text import some_of


@dataclass
class View:
    settings: Settings
    caller: Caller
    sources: list[OpenSource] = field(default_factory=list)
    withdrawn: list[OpenSource] = field(default_factory=list)
    unread: list[Selector] = field(default_factory=list)  # configured, but not yet stored
    warnings: list[str] = field(default_factory=list)

    @property
    def synced_at(self) -> str | None:
        """That of the stalest source. One that only imports fill does not go stale."""
        rows = [source.row for source in self.sources]
        times = [row.synced_ms for row in rows if self._syncs(row)] or [r.synced_ms for r in rows]
        if not times or None in times:
            return None
        return iso_time(min(time for time in times if time is not None), self.settings.zone)

    def _syncs(self, row: SourceRow) -> bool:
        return row.connection == "folder" or row.connection in self.settings.connections

    def freshness_warnings(self) -> Iterator[str]:
        rows = [source.row for source in self.sources]
        zone, oldest_ms = self.settings.zone, now_ms() - self.settings.stale_after_hours * HOUR_MS
        troubles = {
            "Stale, so recent changes are missing": [
                f"{row.label} (last synced {iso_time(row.synced_ms, zone)})"
                for row in rows
                if self._syncs(row) and row.synced_ms is not None and row.synced_ms < oldest_ms
            ],
            "Not yet read in full": [row.label for row in rows if row.synced_ms is None]
            + list(map(str, self.unread)),
            "Not searched, as access was lost": [source.row.label for source in self.withdrawn],
            "History may be incomplete, as the plan's limit hides older messages": [
                f"{row.label} (up to {iso_time(row.hidden_until_ms, zone)})"
                for row in rows
                if row.hidden_until_ms
            ],
        }
        for trouble, names in troubles.items():
            if names:
                yield f"{trouble}: {some_of(names)}."


@contextmanager
def open_view(settings: Settings, store: Store, caller: Caller) -> Iterator[View]:
    """Each file stays as of one moment until the view closes, whatever a sync commits."""
    view = View(settings, caller)
    bindings = store.ledger.bindings()
    unfilled: list[Selector] = []
    with ExitStack() as snapshots:
        for department in caller.departments(settings):
            try:
                index = store.index(department)
                snapshots.enter_context(index.transaction())
                rows = index.sources.all()
            except StorageError:
                if department == caller.department:
                    raise
                view.warnings.append(f"The index of {department} cannot be read, and was left out.")
                continue
            routing = Routing(settings, bindings, [(row.connection, row.source) for row in rows])
            filled: set[Selector] = set()
            for row in rows:
                route = routing.route(row.connection, row.source)
                filled.update(route.selectors)
                if caller.may_read(department, row.source, route):
                    (view.withdrawn if row.withdrawn else view.sources).append(
                        OpenSource(index, row, route.restricted)
                    )
            table = settings.departments[department]
            unfilled += [
                entry
                for entry in table.selectors
                if entry not in filled and str(entry) not in table.restricted
            ]
        view.unread = list(_awaited(unfilled, settings, store.ledger, bindings))
        yield view


def _awaited(
    entries: list[Selector], settings: Settings, ledger: Ledger, bindings: dict[str, list[str]]
) -> Iterator[Selector]:
    """Those that a sync may yet fill, with something that every caller may know of."""
    stand_ins = {}
    for entry in entries:
        ids = bindings.get(str(entry))
        if ids is None or not entry.is_pattern:
            source = Source(settings.platform(entry.connection), (ids or [""])[0], entry.path, "")
            stand_ins[entry] = (entry.connection, source)
    if not stand_ins:
        return
    forgotten = {hashed for rule in ledger.rules() for hashed in rule.hashes}
    routing = Routing(settings, bindings, stand_ins.values())
    for entry, (connection, source) in stand_ins.items():
        closed = routing.route(connection, source).restricted
        if not closed and forgotten.isdisjoint(map(key_hash, source_probes(source))):
            yield entry
