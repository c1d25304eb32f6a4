"""What one call may see. Every search and read starts here, so scope is decided once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from backscroll.clock import HOUR_MS, age_ms, iso_time, now_ms
from backscroll.config import Selector, Settings
from backscroll.config.platforms import is_chat
from backscroll.errors import StorageError
from backscroll.index.candidates import Filters, ScopedIndex
from backscroll.index.department import Index
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.live_status import read_live_status
from backscroll.index.readers import Readers
from backscroll.index.scope import DepartmentScope, Hidden, Scope
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.lookup.sources import OpenSource
from backscroll.records import Source
from backscroll.scope.access import Caller
from backscroll.scope.decision import Rule, by_person, decide
from backscroll.scope.forgotten import hidden_items, is_forgotten
from backscroll.scope.grants import GRANTS_IN_DOUBT, file_access
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Routing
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
        times = list(map(self.current_ms, [row for row in rows if self._syncs(row)] or rows))
        if not times or None in times:
            return None
        return iso_time(min(time for time in times if time is not None), self.settings.zone)

    def current_ms(self, row: SourceRow) -> int | None:
        """Return the time up to which a source is stored: now if it is live, else its last sync."""
        return now_ms() if row.handle in self.live and row.synced_ms else row.synced_ms

    def is_stale(self, row: SourceRow) -> bool:
        time_ms, stale_ms = self.current_ms(row), self.settings.stale_after_hours * HOUR_MS
        return self._syncs(row) and time_ms is not None and age_ms(time_ms) > stale_ms

    def _ends_before_period(self, row: SourceRow) -> bool:
        if self.period is None or row.synced_ms is None or row.handle in self.live:
            return False
        is_asked = self.period.kind != "conversation" or is_chat(row.source.platform)
        return is_asked and self._syncs(row) and self.period.end_ms > row.synced_ms

    def _with_last_sync(self, row: SourceRow) -> str:
        return f"{row.label} (last synced {iso_time(row.synced_ms, self.settings.zone)})"

    def _syncs(self, row: SourceRow) -> bool:
        return row.connection == "folder" or row.connection in self.settings.connections

    def freshness_warnings(self) -> Iterator[str]:
        rows = [source.row for source in self.sources]
        zone = self.settings.zone
        troubles = {
            "Stale, so recent changes are missing": [
                self._with_last_sync(row) for row in rows if self.is_stale(row)
            ],
            "The period reaches past the last sync, so newer items may be missing": [
                self._with_last_sync(row)
                for row in rows
                if self._ends_before_period(row) and not self.is_stale(row)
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
def open_view(
    settings: Settings,
    readers: Readers,
    caller: Caller,
    turn: AbstractContextManager[object],
) -> Iterator[View]:
    """Each file stays as of one moment until the view closes or is released."""
    with ExitStack() as stack:
        snapshots = _Snapshots(turn)
        stack.callback(snapshots.close)
        snapshots.take()
        store = stack.enter_context(readers.borrow(caller.department))
        stack.callback(snapshots.close)  # before another call can borrow the store
        view = View(settings, caller, readers, snapshots)
        view.live = read_live_status(settings.data_path).sources
        _add_sources(view, store, snapshots)
        yield view


def _add_sources(view: View, store: Store, snapshots: _Snapshots) -> None:
    settings, caller = view.settings, view.caller
    bindings, rules = store.ledger.bindings(), store.ledger.rules()
    unfilled: list[Selector] = []
    doubts: set[str] = set()
    for department in caller.departments(settings):
        try:
            if behind := store.check_current(department):
                view.warnings.append(behind)
            index = store.index(department)
            snapshots.add(index)
            rows = index.sources.all()
        except StorageError:
            if department == caller.department:
                raise
            view.warnings.append(f"The index of {department} cannot be read, and was left out.")
            continue
        routing = Routing(settings, bindings, [(row.connection, row.source) for row in rows])
        filled: set[Selector] = set()
        shown: list[tuple[SourceRow, Rule]] = []
        personal = by_person(settings, caller, department)
        if personal and caller.viewer.standing not in (Standing.NOBODY, Standing.CONFIRMED):
            doubts.add(NOT_CONFIRMED)
        for row in rows:
            route = routing.route(row.connection, row.source)
            filled.update(route.selectors)
            if route.department != department:
                continue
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
    view.unread = list(_awaited(unfilled, settings, rules, bindings))


def _awaited(
    entries: list[Selector],
    settings: Settings,
    rules: list[ForgetRule],
    bindings: dict[str, list[str]],
) -> Iterator[Selector]:
    """Yield configured sources that have no data yet, leaving out restricted and forgotten ones."""
    stand_ins = {}
    for entry in entries:
        ids = bindings.get(str(entry))
        if ids is None or not entry.is_pattern:
            source = Source(settings.platform(entry.connection), (ids or [""])[0], entry.path, "")
            stand_ins[entry] = (entry.connection, source)
    if not stand_ins:
        return
    forgotten = {hashed for rule in rules for hashed in rule.hashes}
    routing = Routing(settings, bindings, stand_ins.values())
    for entry, (connection, source) in stand_ins.items():
        closed = routing.route(connection, source).restricted
        if not closed and forgotten.isdisjoint(map(key_hash, source_probes(source))):
            yield entry
