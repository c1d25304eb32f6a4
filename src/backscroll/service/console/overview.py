"""The console's first page. It tells of a view's sources, and of nothing else."""

from collections.abc import Iterator
from datetime import timedelta
from math import ceil
from typing import Any

from backscroll.clock import local_time, now_ms
from backscroll.config import Settings
from backscroll.config.platforms import is_chat
from backscroll.index.ledger import Ledger
from backscroll.index.opening import open_store, storage_of
from backscroll.lookup.health import Health
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.view import View
from backscroll.scope.decision import by_person
from backscroll.scope.routing import Routing
from backscroll.sync.status import RECENT_RUNS, connection_status, file_troubles, source_status

Json = dict[str, Any]

MOST_BARS = 120
MOST_FILES_LISTED = 500
_WEEK_DAYS = 7


def overview(view: View) -> Json:
    settings = view.settings
    shown = view.sources + view.withdrawn
    with open_store(settings, "read") as store:
        names = _names(settings, store.ledger, shown)
        runs = sorted(_runs(view, store.ledger, names), key=lambda run: run["time"], reverse=True)
    axis, bars = _chart(settings, view.sources)
    files = [file for source in view.sources for file in file_troubles(source.index, source.row)]
    files.sort(key=lambda file: file["permanent"])
    return {
        "department": view.caller.department,
        "reads": view.caller.departments(settings)[1:],
        "timezone": settings.timezone,
        "model": settings.embedding.model if settings.embedding else None,
        "sources": [
            _describe(view, source) | {"bars": bars.get(source.row.handle)} for source in shown
        ],
        "connections": _connections(settings, shown),
        "unread": list(map(str, view.unread)),
        "axis": axis,
        "files": files[:MOST_FILES_LISTED],
        "file_count": len(files),
        "runs": runs[:RECENT_RUNS],
        "warnings": view.warnings,
    }


def _describe(view: View, source: OpenSource) -> Json:
    """Say whether it failed, but not why: a reason can name a channel closed to the caller."""
    assessment = view.assess(source.row)
    status = source_status(view.settings, source.index, source.row, assessment)
    if status["state"] == "available":
        if assessment.health is Health.IMPORTED:
            status["state"] = "imported"
        elif assessment.stale:
            status["state"] = "stale"
    return status | {
        "department": source.index.department,
        "failed": bool(assessment.failure),
        "documents": status["documents"] - _files_without_text(source),
    }


def _files_without_text(source: OpenSource) -> int:
    """Count files known only by name. One that failed may keep the text of an earlier version."""
    files, key = source.index.files, source.row.key
    troubled = files.failed(key) + files.skipped(key)
    return sum(file.state != "read" and not file.text_hash for file in troubled)


def _connections(settings: Settings, sources: list[OpenSource]) -> dict[str, Json]:
    """Describe the connections of these sources. Why one is not live is left to `status`."""
    live = storage_of(settings).live_status()
    names = sorted({source.row.connection for source in sources} & settings.connections.keys())
    return {name: connection_status(settings, live, name) | {"reason": None} for name in names}


def _names(settings: Settings, ledger: Ledger, sources: list[OpenSource]) -> dict[str, str]:
    """Each source's label, under every name that a run may have recorded it by."""
    known = [(source.row.connection, source.row.source) for source in sources]
    routing = Routing(settings, ledger.bindings(), known)
    return {
        str(name): source.row.label
        for source in sources
        for name in (
            source.row.label,
            *routing.route(source.row.connection, source.row.source).selectors,
        )
    }


def _runs(view: View, ledger: Ledger, names: dict[str, str]) -> Iterator[Json]:
    names = names | {str(selector): str(selector) for selector in view.unread}
    for department in view.caller.departments(view.settings):
        restricts = bool(view.settings.department(department).restricted)
        restricts |= by_person(view.settings, view.caller, department)
        for run in ledger.runs(department, RECENT_RUNS):
            counts = [count for name, count in run["sources"].items() if name in names]
            failed = sorted({names[name] for name in run["failed"] if name in names})
            # Tokens and time are not kept by source, so they would measure what is hidden too.
            whole = not restricts and len(counts) == len(run["sources"])
            if counts or failed:
                yield {
                    "department": department,
                    "command": run["command"],
                    "time": run["time"],
                    "seconds": run["seconds"] if whole else None,
                    "tokens": run["tokens"] if whole else None,
                    "changes": list(map(sum, zip((0, 0, 0), *counts, strict=True))),
                    "failed": failed,
                }


def _chart(
    settings: Settings, sources: list[OpenSource]
) -> tuple[Json | None, dict[str, list[int]]]:
    """One axis, and each channel's count of messages in each of its bars, by the handle."""
    channels = {
        source.row.handle: source.index.messages.count_by_day(source.row.key, settings.zone)
        for source in sources
        if is_chat(source.row.source.platform)
    }
    days = [day for counts in channels.values() for day in counts]
    if not days:
        return None, {}
    if any(s.row.handle in channels and s.row.connection in settings.connections for s in sources):
        days.append(local_time(now_ms(), settings.zone).date())  # so that a recent silence shows
    first, last, width = min(days), max(days), 1
    if (last - first).days >= MOST_BARS:
        first -= timedelta(first.weekday())
        width = _WEEK_DAYS * ceil(((last - first).days + 1) / (MOST_BARS * _WEEK_DAYS))
    starts = [str(first + timedelta(days)) for days in range(0, (last - first).days + 1, width)]
    bars = {handle: [0] * len(starts) for handle in channels}
    for handle, counts in channels.items():
        for day, count in counts.items():
            bars[handle][(day - first).days // width] += count
    return {"starts": starts, "days_per_bar": width}, bars
