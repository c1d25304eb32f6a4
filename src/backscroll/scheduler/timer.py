"""Running one job on a schedule, one run at a time."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from backscroll.errors import BackscrollError
from backscroll.scheduler.cron import Schedule
from backscroll.threads import heir

logger = logging.getLogger(__name__)

# Timers stand still while a virtual machine's host sleeps, so the wall clock is read this often.
WAKE_SECONDS = 60


class Scheduler:
    """APScheduler says when a run is due. The job runs on a daemon thread of our own, because the
    process would wait at exit for APScheduler's. Times that pass during a run cause one more."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job
        self._due = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._clock: Any = None

    def start(self, schedule: Schedule, last_run: datetime | None) -> None:
        """Call once. Runs now if there was no `last_run`, or a scheduled time has passed since."""
        from apscheduler.executors.debug import DebugExecutor
        from apscheduler.schedulers.background import BackgroundScheduler

        logging.getLogger("apscheduler").setLevel(logging.WARNING)  # it reports every waking
        with self._lock:
            self._clock = BackgroundScheduler(
                timezone=UTC,
                executors={"default": DebugExecutor()},  # calls in place, without a thread pool
                job_defaults={"misfire_grace_time": None, "coalesce": True},
            )
            self._clock.add_job(lambda: None, "interval", seconds=WAKE_SECONDS, id="wake")
            self._schedule = schedule
            self._clock.add_job(self._due.set, _trigger(schedule), id="job")
            self._clock.start()
        now = datetime.now(UTC)
        if last_run is None or not last_run <= now < schedule.next_after(last_run):
            self._due.set()
        heir("scheduled job", self._work).start()

    def reschedule(self, schedule: Schedule) -> None:
        """Follow `schedule` from now on. A run in progress goes on."""
        with self._lock:
            if self._clock:
                self._schedule = schedule
                self._clock.reschedule_job("job", trigger=_trigger(schedule))

    def stop(self) -> None:
        """Start no more runs, and do not wait for one in progress."""
        self._stopped.set()
        self._due.set()
        with self._lock:
            clock, self._clock = self._clock, None
        if clock:
            clock.shutdown(wait=False)

    def _follow_clock_back(self) -> None:
        """A time planned under a clock that ran ahead would otherwise be waited for."""
        with self._lock:
            job = self._clock and self._clock.get_job("job")
            if job and job.next_run_time > self._schedule.next_after(datetime.now(UTC)):
                self._clock.reschedule_job("wake", trigger="interval", seconds=WAKE_SECONDS)
                self._clock.reschedule_job("job", trigger=_trigger(self._schedule))

    def _work(self) -> None:
        while True:
            due = self._due.wait(WAKE_SECONDS)
            self._follow_clock_back()
            if not due:
                continue
            self._due.clear()
            if self._stopped.is_set():
                return
            try:
                self._job()
            except BackscrollError as error:
                logger.error("The scheduled run failed: %s", error)
            except (Exception, SystemExit) as error:
                # Only our own messages are known to hold no secret or indexed text.
                logger.error(
                    "The scheduled run failed with %s; run `backscroll sync` to see why.",
                    type(error).__name__,
                )


def _trigger(schedule: Schedule) -> Any:
    from apscheduler.triggers.base import BaseTrigger

    class Trigger(BaseTrigger):  # type: ignore[misc]
        def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
            # Counting from now folds any number of missed times into the run that is starting.
            return schedule.next_after(max(previous or now, now)).astimezone(UTC)

    return Trigger()
