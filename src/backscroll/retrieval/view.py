"""What one call may see. Every search and read starts here, so scope is decided once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from backscroll.clock import iso_time
from backscroll.config import Selector, Settings
from backscroll.config.platforms import is_chat
from backscroll.errors import Outage, StorageError
from backscroll.index.candidates import Filters, ScopedIndex
from backscroll.index.department import Index
from backscroll.index.live_status import LiveStatus
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope, Hidden, Scope
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.lookup.health import (
    Assessment,
    Health,
    Trouble,
    Troubles,
    assess,
    is_synced,
    unread_entries,
)
from backscroll.lookup.sources import OpenSource
from backscroll.scope.access import Caller
from backscroll.scope.decision import Rule, by_person, decide
from backscroll.scope.forgotten import hidden_items, is_forgotten
from backscroll.scope.grants import GRANTS_IN_DOUBT, file_access
from backscroll.scope.routing import Routes
from backscroll.scope.viewer import Standing
from backscroll.text import some_of

# Neither names a source, and the first does not tell whether an account exists.
NOT_CONFIRMED = (
    "The asker could not be confirmed as a current user, so only what is open to everyone was "
    "searched."
)
IN_DOUBT = (
    "The asker's access could not be confirmed in full, so some sources may have been left out; "
    "try again in a minute."
)
SUPERSEDED = (
    "This index was left behind by a transfer, so it may show what has since been deleted or "
    "forgotten; have its operator run `backscroll doctor`."
)


class _Snapshots:
    """A call's snapshots and its turn, which it can give up and take again."""

    def __init__(self, turn: AbstractContextManager[object]) -> None:
        self._turn = turn
        self._indexes: list[Index] = []
        self._held = ExitStack()

    def add(self, index: Index) -> None:
        self._held.enter_context(index.snapshot())
        self._indexes.append(index)

    def take(self) -> None:
        self._held.enter_context(self._turn)
        for index in self._indexes:
            self._held.enter_context(index.snapshot())

    def close(self) -> None:
        self._held.close()


@dataclass
class View:
    settings: Settings
    caller: Caller
    _readers: Readers
    _snapshots: _Snapshots
    sources: list[OpenSource] = field(default_factory=list)
    hidden: dict[str, Hidden] = field(default_factory=dict)  # by department
    withdrawn: list[OpenSource] = field(default_factory=list)
    unread: list[Selector] = field(default_factory=list)  # configured, but not yet stored
    warnings: list[str] = field(default_factory=list)
    people: dict[str, list[str]] = field(default_factory=dict)  # whom each argument named
    live: frozenset[str] = frozenset()  # the handles of sources that are known to be current
    troubles: dict[str, Trouble] = field(default_factory=dict)  # by handle
    period: Filters | None = None  # when the call asks about a stretch of time

    def scoped_index(self) -> ScopedIndex:
        """Open the chunks of `sources`, less those that show a hidden item."""
        keys: dict[Index, list[int]] = {}
        for source in self.sources:
            keys.setdefault(source.index, []).append(source.row.key)
        scope: Scope = tuple(
            DepartmentScope(index.department, frozenset(own), self.hidden[index.department])
            for index, own in keys.items()
        )
        return self._readers.scoped(scope, list(keys))

    @contextmanager
    def released(self) -> Iterator[None]:
        """Give up the snapshots and the turn, as for a network call. Chunks may go meanwhile."""
        self._snapshots.close()
        yield
        self._snapshots.take()

    @property
    def synced_at(self) -> str | None:
        """The last sync of the stalest source. A source that is only imported is never stale."""
        rows = [source.row for source in self.sources]
        synced = [row for row in rows if is_synced(self.settings, row.connection)]
        times = [self.assess(row).current_ms for row in synced or rows]
        if not times or None in times:
            return None
        return iso_time(min(time for time in times if time is not None), self.settings.zone)

    def assess(self, row: SourceRow) -> Assessment:
        return assess(self.settings, row, self.troubles[row.handle], live=row.handle in self.live)

    def _ends_before_period(self, row: SourceRow) -> bool:
        if self.period is None or row.synced_ms is None or row.handle in self.live:
            return False
        is_asked = self.period.kind != "conversation" or is_chat(row.source.platform)
        return is_asked and self.period.end_ms > row.synced_ms

    def _with_last_sync(self, row: SourceRow) -> str:
        return f"{row.label} (last synced {iso_time(row.synced_ms, self.settings.zone)})"

    def freshness_warnings(self) -> Iterator[str]:
        rows = [source.row for source in self.sources]
        assessed = [(row, self.assess(row)) for row in rows]
        zone = self.settings.zone
        troubles = {
            "Stale, so recent changes are missing": [
                self._with_last_sync(row) for row, one in assessed if one.stale
            ],
            "The last read failed, so recent changes may be missing": [
                self._with_last_sync(row)
                for row, one in assessed
                if one.health is Health.FAILING and row.synced_ms and not one.stale
            ],
            "The period reaches past the last sync, so newer items may be missing": [
                self._with_last_sync(row)
                for row, one in assessed
                if one.health is Health.OK and self._ends_before_period(row)
            ],
            "Not yet read in full": [row.label for row, one in assessed if one.current_ms is None]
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
def open_view(
    settings: Settings,
    readers: Readers,
    caller: Caller,
    turn: AbstractContextManager[object],
    routes: Routes,
) -> Iterator[View]:
    """Each file stays as of one moment until the view closes or is released."""
    with ExitStack() as stack:
        snapshots = _Snapshots(turn)
        stack.callback(snapshots.close)
        snapshots.take()
        store = stack.enter_context(readers.borrow(caller.department))
        stack.callback(snapshots.close)  # before another call can borrow the store
        view = View(settings, caller, readers, snapshots)
        live = readers.storage.live_status()
        view.live = live.sources
        if readers.storage.is_superseded():
            view.warnings.append(SUPERSEDED)
        _add_sources(view, store, snapshots, live, routes)
        yield view


def _add_sources(
    view: View, store: Store, snapshots: _Snapshots, live: LiveStatus, routes: Routes
) -> None:
    settings, caller = view.settings, view.caller
    ledger = store.ledger
    bindings, rules = ledger.bindings(), ledger.rules()
    unfilled: list[Selector] = []
    doubts: set[str] = set()
    for department in caller.departments(settings):
        try:
            if behind := store.check_current(department):
                view.warnings.append(behind)
            index = store.index(department)
            snapshots.add(index)
            rows, troubles = index.sources.all(), Troubles(index, live)
        except StorageError as error:
            if department == caller.department or isinstance(error, Outage):
                raise
            view.warnings.append(f"The index of {department} cannot be read, and was left out.")
            continue
        routed = routes.of(department, bindings, [(row.connection, row.source) for row in rows])
        filled: set[Selector] = set()
        shown: list[tuple[SourceRow, Rule]] = []
        personal = by_person(settings, caller, department)
        if personal and caller.viewer.standing not in (Standing.NOBODY, Standing.CONFIRMED):
            doubts.add(NOT_CONFIRMED)
        for row, route in zip(rows, routed, strict=True):
            filled.update(route.selectors)
            if route.department != department:
                continue
            view.troubles[row.handle] = troubles.of(row, route)
            rule = decide(personal, caller, row, route, row.connection in settings.connections)
            if rule is Rule.IN_DOUBT:
                doubts.add(IN_DOUBT)
            if rule.shows and not is_forgotten(row, rules):
                shown.append((row, rule))
        hidden = Hidden()
        if by_grant := [row for row, rule in shown if rule is Rule.BY_GRANT]:
            grants = view._readers.grant_table(index)
            granted, in_doubt = file_access(settings, index, grants, by_grant, caller.viewer.emails)
            doubts.update([GRANTS_IN_DOUBT] if in_doubt else [])
            # A source with no granted file is not even named.
            closed = {row.key for row in by_grant} - granted.sources
            shown = [one for one in shown if one[0].key not in closed] if closed else shown
            hidden = Hidden(granted=granted if granted.sources else None)
        for row, rule in shown:
            (view.withdrawn if row.withdrawn else view.sources).append(
                OpenSource(index, row, rule.private)
            )
        index.hide(Hidden())  # finding what to hide needs every item
        view.hidden[department] = hidden | hidden_items(index, (row for row, _ in shown), rules)
        index.hide(view.hidden[department])
        table = settings.departments[department]
        unfilled += [
            entry
            for entry in table.selectors
            if entry not in filled and str(entry) not in table.restricted
            if entry.connection == "folder" or not personal  # who may read the others is unknown
        ]
    view.warnings += sorted(doubts)
    unread = unread_entries(unfilled, settings, rules, bindings)
    view.unread = [entry for entry, route in unread if not route.restricted]
