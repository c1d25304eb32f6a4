"""The scheduled sync inside `serve`."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

from backscroll.clock import now_ms
from backscroll.config import Settings
from backscroll.errors import Busy, StorageError, describe_error
from backscroll.index.opening import open_store
from backscroll.scheduler import Scheduler
from backscroll.service.registry import Registry
from backscroll.sync.notifying import notify
from backscroll.sync.report import ProgressReporter, Report, Stopped
from backscroll.sync.syncing import sync

log = logging.getLogger("backscroll")

LOOK_EVERY_SECONDS = 2
BUSY_RETRY_SECONDS = 30
STOP_WAIT_SECONDS = 5


class _Stoppable(ProgressReporter):
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping

    def begin(self, task: str, total: int | None = None) -> None:
        self.advance(0)

    def advance(self, count: int) -> None:
        if self._stopping.is_set():
            raise Stopped


class Nightly:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._scheduler = Scheduler(self._run)
        self._stopping = threading.Event()
        self._running = threading.Lock()

    def start(self, *, scheduled: bool) -> None:
        with self._registry.live.current() as state:
            self._schedule = state.schedule
            if scheduled:
                self._scheduler.start(state.schedule, _last_clean_sync(state.settings))
        threading.Thread(target=self._keep_up, name="upkeep", daemon=True).start()

    def _keep_up(self) -> None:
        """Follow the configuration, and age the audit log, even when no call comes."""
        while not self._stopping.wait(LOOK_EVERY_SECONDS):
            with self._registry.live.current() as state:
                self._registry.auditor.expire(state.settings, at_ms=now_ms())
                if state.schedule != self._schedule:
                    self._schedule = state.schedule
                    self._scheduler.reschedule(state.schedule)

    def _run(self) -> None:
        with self._running, suppress(Stopped):
            while not self._stopping.is_set():
                with self._registry.live.current() as state:
                    settings = state.settings
                try:
                    notify(settings, self._sync(settings))
                    return
                except Busy:
                    log.info("The scheduled sync is waiting for another run to end.")
                    self._stopping.wait(BUSY_RETRY_SECONDS)

    def _sync(self, settings: Settings) -> Report | None:
        try:
            report = sync(settings, progress=_Stoppable(self._stopping))
        except Busy:
            raise
        except Exception as error:
            log.error("The scheduled sync failed. %s", describe_error(error))
            return None
        for warning in report.warnings:
            log.warning("%s", warning)
        for line in report.log_lines():
            log.error("%s", line)
        log.info("The scheduled sync ended: %s", report.summary())
        return report

    def stop(self) -> None:
        """A run that is waiting on a server is left behind, which loses no more than a kill."""
        self._stopping.set()
        self._scheduler.stop()
        if self._running.acquire(timeout=STOP_WAIT_SECONDS):
            self._running.release()


def _last_clean_sync(settings: Settings) -> datetime | None:
    with suppress(StorageError), open_store(settings, "read") as store:
        if time_ms := store.ledger.last_sync_ms:
            return datetime.fromtimestamp(time_ms / 1000, UTC)
    return None
