"""A source's health, as search warnings, `status`, `doctor`, metrics and the console give it."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from backscroll.clock import HOUR_MS, age_ms, now_ms
from backscroll.config import Selector, Settings
from backscroll.index.department import Index
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.live_status import LiveStatus
from backscroll.index.sources import SourceRow
from backscroll.records import Source
from backscroll.scope.identities import source_probes
from backscroll.scope.routing import Route, Routing


class Health(StrEnum):
    """Where several hold, a source has the first."""

    DELETED = "deleted"  # on its platform, and not yet erased here
    WITHDRAWN = "withdrawn"
    FAILING = "failing"
    INCOMPLETE = "incomplete"
    IMPORTED = "imported"
    STALE = "stale"
    ARCHIVED = "archived"
    OK = "ok"


class Trouble(NamedTuple):
    """What readers have recorded of a source, besides its row."""

    closure: str | None = None  # `archived` or `deleted`
    failure: str | None = None  # for operators only, since it can name another channel


class Assessment(NamedTuple):
    health: Health
    current_ms: int | None  # the time up to which the source is stored
    live: bool
    stale: bool  # also when something worse decides its health
    failure: str | None


class Troubles:
    """The troubles of one department's sources, from runs and from a running `serve`."""

    def __init__(self, index: Index, live: LiveStatus) -> None:
        self._closures = index.sources.closures()
        self._failures = {**live.failures, **index.sources.failure_reasons()}

    def of(self, row: SourceRow, route: Route) -> Trouble:
        """A failure is recorded under the source's label, or under its entry of `sources`."""
        names = (row.label, *map(str, route.selectors)) if self._failures else ()
        failure = next(filter(None, map(self._failures.get, names)), None)
        return Trouble(self._closures.get(row.key), failure)


def assess(settings: Settings, row: SourceRow, trouble: Trouble, *, live: bool) -> Assessment:
    """`live`: the source's events are arriving, and all that they told of is stored."""
    synced = is_synced(settings, row.connection)
    current_ms = now_ms() if live and row.synced_ms else row.synced_ms
    stale_ms = settings.stale_after_hours * HOUR_MS
    stale = synced and current_ms is not None and age_ms(current_ms) > stale_ms
    if row.withdrawn:
        health = Health.DELETED if trouble.closure == "deleted" else Health.WITHDRAWN
    elif trouble.failure and synced:
        health = Health.FAILING
    elif current_ms is None:
        health = Health.INCOMPLETE
    elif not synced:
        health = Health.IMPORTED
    elif stale:
        health = Health.STALE
    else:
        health = Health.ARCHIVED if trouble.closure == "archived" else Health.OK
    return Assessment(health, current_ms, live, stale, trouble.failure)


def is_synced(settings: Settings, connection: str) -> bool:
    """Whether a sync reads this connection's sources, which otherwise only `import` fills."""
    return connection == "folder" or connection in settings.connections


def unread_entries(
    unfilled: Iterable[Selector],
    settings: Settings,
    rules: list[ForgetRule],
    bindings: dict[str, list[str]],
) -> Iterator[tuple[Selector, Route]]:
    """Yield the entries with no stored source, less forgotten ones and patterns that match none."""
    stand_ins = {}
    for entry in unfilled:
        ids = bindings.get(str(entry))
        if ids is None or not entry.is_pattern:
            source = Source(settings.platform(entry.connection), (ids or [""])[0], entry.path, "")
            stand_ins[entry] = (entry.connection, source)
    if not stand_ins:
        return
    forgotten = {hashed for rule in rules for hashed in rule.hashes}
    routing = Routing(settings, bindings, stand_ins.values())
    for entry, (connection, source) in stand_ins.items():
        if forgotten.isdisjoint(map(key_hash, source_probes(source))):
            yield entry, routing.route(connection, source)
