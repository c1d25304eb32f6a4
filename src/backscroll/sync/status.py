"""`status`: what each department's file holds, and what could not be read."""

from typing import Any

from backscroll.clock import iso_time
from backscroll.config import Selector, Settings
from backscroll.errors import StorageError
from backscroll.index.department import Index
from backscroll.index.live_status import ConnectionStatus, LiveStatus
from backscroll.index.opening import open_store, storage_of
from backscroll.index.sources import SourceRow
from backscroll.index.store import Store
from backscroll.lookup.health import Assessment, Health, Troubles, assess, is_synced, unread_entries
from backscroll.scope.routing import Routing
from backscroll.sync.excluded import ExcludedFiles

Json = dict[str, Any]

RECENT_RUNS = 10
UNROUTED = ("moving", "not configured")  # the states of a source that its department has let go
_COUNTS = ("messages", "documents", "chunks", "unembedded")


def status(settings: Settings, department: str | None = None) -> Json:
    if department is not None:
        settings.department(department)
    with open_store(settings, "read") as store:
        names = [department] if department else [*settings.departments, *store.departments()]
        live = storage_of(settings).live_status()
        departments = {name: _department(settings, store, name, live) for name in names}
        return {
            "healthy": all(one["healthy"] for one in departments.values()),
            "departments": departments,
            "connections": {
                name: connection_status(settings, live, name) for name in settings.connections
            },
        }


def connection_status(settings: Settings, live: LiveStatus, name: str) -> Json:
    turned_on = settings.connections[name].live
    off = "No `serve` is following it." if turned_on else "It has `live = false`."
    state, since_ms, reason = live.connections.get(name, ConnectionStatus(reason=off))
    since = iso_time(since_ms, settings.zone)
    return {"live": state == "live", "state": state, "since": since, "reason": reason}


def _department(settings: Settings, store: Store, name: str, live: LiveStatus) -> Json:
    sources: list[Json] = []
    failures: list[Json] = []
    unread: list[Selector] = []
    readable = True
    try:
        index, lag = store.index(name), store.lag(name)
        if lag:
            failures.append({"source": "", "item": "", "reason": lag.message})
        with index.transaction():
            rows = index.sources.all()
            known = [(row.connection, row.source) for row in rows]
            bindings, troubles = store.ledger.bindings(), Troubles(index, live)
            routing = Routing(settings, bindings, known)
            table = settings.departments.get(name)
            unfilled = dict.fromkeys(table.selectors if table else ())
            failures += [failure._asdict() for failure in index.sources.failures()]
            for row in rows:
                route = routing.route(row.connection, row.source)
                for entry in route.selectors:
                    unfilled.pop(entry, None)
                trouble = troubles.of(row, route)
                assessment = assess(settings, row, trouble, live=row.handle in live.sources)
                if trouble.failure and all(one["reason"] != trouble.failure for one in failures):
                    failures.append({"source": row.label, "item": "", "reason": trouble.failure})
                source = source_status(settings, index, row, assessment)
                source["restricted"] = route.restricted
                source["files_excluded"] = ExcludedFiles(index.sources, row.key).count()
                if route.went_private:
                    source["notices"].append(went_private(name))
                if route.department != name:
                    source["state"] = "moving" if route.department else "not configured"
                sources.append(source)
                failures += file_troubles(index, row)
        entries = unread_entries(unfilled, settings, store.ledger.rules(), bindings)
        unread = [entry for entry, _ in entries if is_synced(settings, entry.connection)]
    except StorageError as error:
        failures.append({"source": "", "item": "", "reason": str(error)})
        readable = False
    failures = [{"permanent": False, **failure} for failure in failures]
    has_failed = not all(failure["permanent"] for failure in failures)
    return {
        "healthy": not (has_failed or unread or unhealthy(settings, sources)),
        **{count: sum(source[count] for source in sources) for count in _COUNTS},
        "sources": sources,
        "failures": failures,
        "unread": list(map(str, unread)),
        "runs": store.ledger.runs(name, RECENT_RUNS) if readable else [],
        "tokens_by_month": store.ledger.tokens_by_month(name) if readable else {},
        "readable": readable,
    }


def unhealthy(settings: Settings, sources: list[Json]) -> list[Json]:
    """Return those of a department's sources that a sync should be keeping current, and is not."""
    return [
        source
        for source in sources
        if source["state"] not in UNROUTED and source["health"] not in (Health.OK, Health.ARCHIVED)
        if is_synced(settings, source["source"].partition(":")[0])
    ]


def source_counts(settings: Settings, index: Index, row: SourceRow) -> dict[str, int]:
    chunks, unembedded = index.chunks.count(row.key)
    if settings.embedding is not None and index.vectors.space != settings.embedding.space:
        unembedded = chunks
    return {
        "messages": index.messages.count(row.key),
        "documents": index.files.count(row.key),
        "chunks": chunks,
        "unembedded": unembedded,
    }


def source_status(settings: Settings, index: Index, row: SourceRow, assessment: Assessment) -> Json:
    zone = settings.zone
    notices = row.notices.splitlines()
    if row.hidden_until_ms:
        notices.append(plan_gap(row.hidden_until_ms, settings))
    state = "withdrawn" if row.withdrawn else "available" if row.synced_ms else "incomplete"
    return {
        "source": row.label,
        "id": row.source.current_id or None,
        "title": row.source.title,
        "state": state,
        "health": assessment.health.value,
        "live": assessment.live,
        **source_counts(settings, index, row),
        "synced_at": iso_time(row.synced_ms, zone),
        "reconciled_at": iso_time(row.reconciled_ms, zone),
        "hidden_until": iso_time(row.hidden_until_ms or None, zone),
        "notices": notices,
    }


def file_troubles(index: Index, row: SourceRow) -> list[Json]:
    """Files that failed and will be retried, then those skipped wholly or in part."""
    return [
        {
            "source": row.label,
            "item": file.path,
            "reason": file.reason,
            "permanent": file.state != "failed",
        }
        for file in index.files.failed(row.key) + index.files.skipped(row.key)
    ]


def plan_gap(hidden_until_ms: int, settings: Settings) -> str:
    return (
        f"The plan's limit hides messages up to {iso_time(hidden_until_ms, settings.zone)}. "
        "Those already stored are kept; `backscroll import` can add the others from an export."
    )


def went_private(department: str) -> str:
    return (
        "It has gone private, so it is searched only for questions asked inside it. To open it to "
        f"all of {department} again, name it in that department's `share_private`."
    )
