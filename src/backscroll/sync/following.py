"""Following one connection: its events and polls become ordinary reads.

Three threads share a `Backlog`. One hears events. One resolves sources and reads the messages that
events name. One reads sources from their cursors, which can take long.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from math import inf

from backscroll.clock import now_ms
from backscroll.config import Settings
from backscroll.config.platforms import find_platform
from backscroll.connectors import connect
from backscroll.connectors.longevity import Pace
from backscroll.connectors.protocol import (
    Connected,
    Connector,
    Disconnected,
    Event,
    Gap,
    ItemChanged,
    MembersChanged,
    ReadsItems,
    SourceChanged,
    UploadChanged,
    Watches,
)
from backscroll.errors import BackscrollError, Busy, describe_error
from backscroll.index.live_status import ConnectionStatus
from backscroll.sync.backlog import Backlog, SourceWork
from backscroll.sync.live import LiveWriter, Target
from backscroll.sync.report import ProgressReporter, Report, Stopped
from backscroll.threads import heir

log = logging.getLogger("backscroll")

CONNECT_SECONDS = 2.0  # the first poll waits this long for the socket, which prompts one anyway
SCRUB_SECONDS = 2.0  # removals within this time share a scrub
BUSY_SECONDS = 2.0
RESTART_SECONDS = 30.0  # of a thread, after an unforeseen error
FIRST_TURN_SECONDS = 15.0  # a longer read makes way for others, and gets twice the time next
# Without a change feed each read is several requests, out of Slack's 50 or so a minute.
SCANS_PER_SECOND, SCAN_BURST = 1 / 3, 20

_RESOLVING = "sources"  # the subject of that job; a read's is its source

Job = Callable[["_Worker"], None]


class _TurnOver(Stopped):
    """Ends a long read, which goes on from its checkpoint later."""


class _Worker(ProgressReporter):
    """One thread's writer, which scrubs soon after it has removed something."""

    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self._stopping = stopping
        self.writer = LiveWriter(settings, self)
        self.scrub_at = inf
        self.must_yield: Callable[[], bool] = lambda: False

    def advance(self, count: int) -> None:
        if self._stopping.is_set():
            raise Stopped
        if self.must_yield():
            raise _TurnOver

    def scrub_soon(self) -> None:
        self.scrub_at = min(self.scrub_at, time.monotonic() + SCRUB_SECONDS)

    def scrub(self) -> None:
        self.scrub_at = inf
        if not self.writer.scrub().ok:
            self.scrub_soon()


class Follower:
    def __init__(
        self,
        settings: Settings,
        name: str,
        *,
        on_event: Callable[[str, Event], None],
        on_change: Callable[[], None],
        is_outdated: Callable[[], bool],
    ) -> None:
        """`on_change` says that `status` or `current` may have changed. No read begins once
        `is_outdated`, since the new settings may have a stricter rule."""
        self._settings, self._name = settings, name
        self._on_event, self._on_change, self._is_outdated = on_event, on_change, is_outdated
        platform = find_platform(settings.platform(name))
        assert platform is not None
        self._watches = "watch" in platform.abilities
        self._pace = None if platform.change_feed else Pace(SCANS_PER_SECOND, SCAN_BURST)
        self.status = ConnectionStatus("polling", now_ms(), "It is connecting.")
        self._stopping = threading.Event()
        self._turn = threading.Condition()  # guards the backlog and the targets
        self._backlog = Backlog(
            settings.connections[name].poll_seconds,
            time.monotonic() + CONNECT_SECONDS,
            has_patterns=any(s.is_pattern for _, s in settings.selectors() if s.connection == name),
        )
        self._targets: dict[str, Target] = {}
        self._watcher: Connector | None = None
        self._reader: Connector | None = None  # the cursor thread's, which hears no events
        self._reader_is_stale = False
        self._turn_seconds: dict[str, float] = {}
        self._failures: dict[str, dict[str, str]] = {}  # of each subject's last job
        self._logged: dict[str, set[str]] = {}
        self._threads = [
            heir(job, self._keep_running, loop)
            for job, loop in {
                "events": self._listen,
                "items": partial(self._work, self._next_item_job),
                "cursors": partial(self._work, self._next_cursor_job),
            }.items()
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self._turn:
            self._turn.notify_all()

    def join(self, deadline: float) -> None:
        """A thread that is waiting on a server is left behind, and ends when that answers."""
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        for connector in filter(None, (self._watcher, self._reader)):
            connector.close()

    def current(self, lag_seconds: float) -> list[str]:
        """Return the handles of the live sources in which no event has waited longer than that."""
        with self._turn:
            ids = self._backlog.current(time.monotonic() - lag_seconds)
            return [self._targets[source_id].handle for source_id in ids]

    def failures(self) -> dict[str, str]:
        """Return why reads are failing, by source or entry of `sources`."""
        with self._turn:
            subjects = (_RESOLVING, *(target.label for target in self._targets.values()))
            return {k: v for one in subjects for k, v in self._failures.get(one, {}).items()}

    def _keep_running(self, loop: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                return loop()
            except Stopped:
                return
            except Exception as error:
                self._log("", {describe_error(error)})
                self._hear(Gap())  # work that it had taken is lost
                self._stopping.wait(RESTART_SECONDS)

    # Events

    def _listen(self) -> None:
        reason = "Its platform sends no events."
        try:
            if self._watches and isinstance(watcher := self._connect(), Watches):
                self._watcher = watcher
                for event in watcher.watch(self._stopping):
                    self._hear(event)
                return
        except BackscrollError as error:
            reason = str(error)
        except Exception as error:
            self._hear(Disconnected(describe_error(error)))
            raise
        self._hear(Disconnected(reason))

    def _hear(self, event: Event) -> None:
        with self._turn:
            now = time.monotonic()
            if isinstance(event, Connected):
                self._backlog.connected = True
                self._set_status(ConnectionStatus("live", now_ms()))
            elif isinstance(event, Disconnected):
                self._backlog.disconnect(now)
                since_ms = now_ms() if self.status.state == "live" else self.status.since_ms
                self._set_status(ConnectionStatus("polling", since_ms, event.reason))
            self._backlog.note(event, now)
            self._reader_is_stale |= isinstance(event, Gap | SourceChanged) or (
                isinstance(event, MembersChanged) and event.source_id is None
            )
            self._turn.notify_all()
        if isinstance(event, Gap | SourceChanged | MembersChanged):
            self._on_event(self._name, event)
        if not isinstance(event, ItemChanged | UploadChanged):
            self._on_change()

    def _set_status(self, status: ConnectionStatus) -> None:
        if status.state == "live":
            log.info("%s is live.", self._name)
        elif status.reason != self.status.reason:
            log.info("%s is polled. %s", self._name, status.reason)
        self.status = status

    # Work

    def _work(self, next_job: Callable[[], tuple[float, Job]]) -> None:
        worker = _Worker(self._settings, self._stopping)
        worker.scrub_soon()  # for what a killed writer left
        with closing(worker.writer):
            while (job := self._wait_for(next_job, worker)) and not self._is_outdated():
                job(worker)
        self._on_change()

    def _wait_for(self, next_job: Callable[[], tuple[float, Job]], worker: _Worker) -> Job | None:
        with self._turn:
            while not self._stopping.is_set():
                due, job = next_job()
                if worker.scrub_at <= (now := time.monotonic()):
                    return _Worker.scrub
                if due <= now:
                    return job
                self._turn.wait(min(due, worker.scrub_at, now + 3600) - now)
        return None

    def _next_item_job(self) -> tuple[float, Job]:
        backlog = self._backlog
        jobs: list[tuple[float, Job]] = [(backlog.resolve_at, self._resolve)]
        if backlog.uploads and self._targets:
            jobs.append((0, self._find_uploads))
        jobs += [
            (work.items_at, partial(self._read_items, self._targets[source_id], work))
            for source_id, work in backlog.readable().items()
            if work.items_at < inf
        ]
        return min(jobs, key=lambda job: job[0])

    def _next_cursor_job(self) -> tuple[float, Job]:
        jobs: list[tuple[float, Job]] = [
            (work.cursor_at, partial(self._read_changes, self._targets[source_id], work))
            for source_id, work in self._backlog.readable().items()
            if work.cursor_at < inf
        ]
        return min(jobs, key=lambda job: job[0], default=(inf, _Worker.scrub))

    def _resolve(self, worker: _Worker) -> None:
        with self._turn:
            self._backlog.begin_resolve(time.monotonic())
        report = worker.writer.resolve([self._name])
        ok = self._note(worker, _RESOLVING, report)
        targets = {
            target.source.current_id: target
            for target in worker.writer.targets()
            if target.connection == self._name
        }
        if not worker.writer.report.ok:  # what could not be listed has not gone
            targets, ok = self._targets | targets, False
        covered: set[str] = set()
        if isinstance(watcher := self._watcher, Watches):
            try:
                covered = {key for key, one in targets.items() if watcher.covers(one.source)}
            except BackscrollError:
                ok = False
        failed = {one.source for one in report.failures + worker.writer.report.failures}
        unresolved = [key for key, one in targets.items() if failed & {"", *one.entries}]
        with self._turn:
            self._targets = targets
            self._backlog.hold_back(unresolved)
            self._backlog.finish_resolve(targets, covered, time.monotonic(), ok=ok)
            self._reader_is_stale |= not self._watches  # its listings never expire
            self._turn.notify_all()
        self._on_change()

    def _find_uploads(self, worker: _Worker) -> None:
        with self._turn:
            file_ids, self._backlog.uploads = self._backlog.uploads, set()
        for source_id, target in self._targets.items():
            for message_id in worker.writer.messages_with(target, file_ids):
                self._hear(ItemChanged(source_id, message_id))
            if not worker.writer.report.ok:
                self._hear(SourceChanged(source_id))  # which has it read from its cursor

    def _read_items(self, target: Target, work: SourceWork, worker: _Worker) -> None:
        with self._turn:
            items = work.take_items(time.monotonic())
        ok = False
        try:
            if isinstance(watcher := self._watcher, ReadsItems):
                report = worker.writer.read_items(target, watcher, items)
                ok = self._note(worker, target.label, report)
            else:
                items = {}  # the read from the cursor that follows will find them
        finally:
            with self._turn:
                work.finish_items(items, time.monotonic(), ok=ok)
                if not ok:
                    self._turn.notify_all()
        if not ok:
            self._on_change()

    def _read_changes(self, target: Target, work: SourceWork, worker: _Worker) -> None:
        if self._pace and self._stopping.wait(self._pace.reserve()):
            return
        with self._turn:
            lapses = work.take_cursor()
        seconds = self._turn_seconds.pop(target.handle, FIRST_TURN_SECONDS)
        end = time.monotonic() + seconds
        worker.must_yield = lambda: time.monotonic() > end and self._others_wait(worker)
        try:
            report = worker.writer.read_changes(target, self._cursor_connector())
        except (Busy, _TurnOver) as interruption:
            if isinstance(interruption, _TurnOver):
                self._turn_seconds[target.handle] = 2 * seconds
                worker.scrub_soon()
            with self._turn:
                work.cursor_at = time.monotonic() + BUSY_SECONDS
            return
        except BackscrollError as error:  # such as a token that is not set
            report = Report()
            report.fail(target.department, target.label, str(error))
        self._note(worker, target.label, report)
        with self._turn:
            work.finish_cursor(lapses, time.monotonic(), report)
        self._on_change()

    def _others_wait(self, worker: _Worker) -> bool:
        with self._turn:
            return min(self._next_cursor_job()[0], worker.scrub_at) <= time.monotonic()

    def _cursor_connector(self) -> Connector:
        with self._turn:
            is_stale, self._reader_is_stale = self._reader_is_stale, False
        if is_stale and self._reader is not None:
            self._reader.close()
            self._reader = None
        self._reader = self._reader or self._connect()
        return self._reader

    def _connect(self) -> Connector:
        connector = connect(self._settings, self._name, frequent=True)
        assert connector is not None
        return connector

    def _note(self, worker: _Worker, subject: str, report: Report) -> bool:
        if worker.writer.needs_scrub:
            worker.scrub_soon()
        with self._turn:  # a failed file has its own record, and its name is indexed text
            self._failures[subject] = {f.source: f.reason for f in report.failures if not f.item}
        self._log(subject, set(report.log_lines()))
        return report.ok

    def _log(self, subject: str, lines: set[str]) -> None:
        """Log a trouble when it begins, and not at each retry."""
        for line in sorted(lines - self._logged.get(subject, set())):
            log.warning("Following %s: %s", self._name, line)
        self._logged[subject] = lines
