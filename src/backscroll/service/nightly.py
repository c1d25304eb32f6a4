"""The scheduled sync inside `serve`."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

from backscroll.config import Settings
from backscroll.errors import Busy, StorageError, describe_error
from backscroll.index.opening import open_store, storage_of
from backscroll.scheduler import Scheduler
from backscroll.service.state import LiveState
from backscroll.sync.notifying import notify
from backscroll.sync.report import ProgressReporter, Report, Stopped
from backscroll.sync.syncing import sync

log = logging.getLogger("backscroll")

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
    """For one tenure as leader. It begins with a sync if the last that was due did not succeed."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._scheduler = Scheduler(self._run)
        self._stopping = threading.Event()
        self._running = threading.Lock()

    def start(self) -> None:
        with self._state.current() as state:
            self._schedule = state.schedule
            self._scheduler.start(state.schedule, _last_clean_sync(state.settings))

    def follow_schedule(self) -> None:
        with self._state.current() as state:
            if state.schedule != self._schedule:
                self._schedule = state.schedule
                self._scheduler.reschedule(state.schedule)

    def _run(self) -> None:
        with self._running, suppress(Stopped):
            while not self._stopping.is_set():
                settings = self._state.settings
                try:
                    report = self._sync(settings)
                except Busy:
                    log.info("The scheduled sync is waiting for another run to end.")
                    self._stopping.wait(BUSY_RETRY_SECONDS)
                    continue
                if storage_of(settings).renew_lead():  # or the next leader will run it again
                    notify(settings, report)
                return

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

    def stop(self, *, wait: bool) -> None:
        """A run that is waiting on a server is left behind, which loses no more than a kill."""
        self._stopping.set()
        self._scheduler.stop()
        if wait and self._running.acquire(timeout=STOP_WAIT_SECONDS):
            self._running.release()


def _last_clean_sync(settings: Settings) -> datetime | None:
    with suppress(StorageError), open_store(settings, "read") as store:
        if time_ms := store.ledger.last_sync_ms:
            return datetime.fromtimestamp(time_ms / 1000, UTC)
    return None
