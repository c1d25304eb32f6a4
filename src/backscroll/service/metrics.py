"""`GET /metrics`: one department's sources and calls, in Prometheus' text format."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backscroll.lookup.health import Health
from backscroll.retrieval.view import View
from backscroll.sync.status import source_counts

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_GAUGES = {
    "live": "1 while the source's events arrive and are stored.",
    "current_timestamp_seconds": "The time up to which the source is stored.",
    "messages": "Stored messages.",
    "documents": "Stored documents.",
    "chunks": "Stored chunks.",
    "unembedded": "Chunks with no vector from the configured model.",
    "failed_files": "Files that failed and will be tried again.",
}

Tally = tuple[str, str, int, float]  # a tool, an outcome, the calls and their seconds


class CallTally:
    """The tool calls since the service started. Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: Counter[tuple[str, str, str]] = Counter()
        self._seconds: dict[tuple[str, str, str], float] = defaultdict(float)

    def add(self, department: str, tool: str, outcome: str, seconds: float) -> None:
        with self._lock:
            self._calls[department, tool, outcome] += 1
            self._seconds[department, tool, outcome] += seconds

    def of(self, department: str) -> list[Tally]:
        with self._lock:
            keys = sorted(key for key in self._calls if key[0] == department)
            return [(*key[1:], self._calls[key], self._seconds[key]) for key in keys]


def metrics_text(view: View, calls: CallTally, *, leads: bool | None) -> bytes:
    """`leads` is None where there are no replicas."""
    from prometheus_client import generate_latest  # a service that nobody scrapes does without it

    return generate_latest(_Collector(view, calls.of(view.caller.department), leads))


class _Collector:
    def __init__(self, view: View, calls: list[Tally], leads: bool | None) -> None:
        self._view, self._calls, self._leads = view, calls, leads

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.metrics_core import GaugeMetricFamily

        if self._leads is not None:
            meaning = "1 while this replica schedules and listens."
            yield GaugeMetricFamily("backscroll_leader", meaning, int(self._leads))
        yield from self._source_metrics()
        yield from self._call_metrics()

    def _source_metrics(self) -> Iterator["Metric"]:
        from prometheus_client.metrics_core import GaugeMetricFamily

        view = self._view
        states = GaugeMetricFamily(
            "backscroll_source_health", "1 for the source's health.", labels=("source", "health")
        )
        gauges = {
            name: GaugeMetricFamily(f"backscroll_source_{name}", meaning, labels=("source",))
            for name, meaning in _GAUGES.items()
        }
        healths = dict.fromkeys(map(str, view.unread), Health.INCOMPLETE)
        # Prometheus refuses a repeated series, and a deleted channel's name can be taken again.
        for label, source in {one.row.label: one for one in view.withdrawn + view.sources}.items():
            index, row = source.index, source.row
            assessment = view.assess(row)
            healths[label] = assessment.health
            values = source_counts(view.settings, index, row) | {
                "live": int(assessment.live),
                "current_timestamp_seconds": (assessment.current_ms or 0) // 1000,
                "failed_files": len(index.files.failed(row.key)),
            }
            for name, gauge in gauges.items():
                gauge.add_metric((label,), values[name])
        for label, health in healths.items():
            for one in Health:
                states.add_metric((label, one.value), int(one is health))
        yield from (states, *gauges.values())

    def _call_metrics(self) -> Iterator["Metric"]:
        from prometheus_client.metrics_core import CounterMetricFamily

        labels = ("tool", "outcome")
        calls = CounterMetricFamily("backscroll_calls", "Tool calls.", labels=labels)
        time = CounterMetricFamily("backscroll_call_seconds", "Time in tool calls.", labels=labels)
        for tool, outcome, count, seconds in self._calls:
            calls.add_metric((tool, outcome), count)
            time.add_metric((tool, outcome), seconds)
        yield from (calls, time)
