import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from backscroll.errors import BackscrollError
from backscroll.scheduler import Schedule, Scheduler

LEAP_DAYS = Schedule("0 0 29 2 *", ZoneInfo("Asia/Seoul"))


class Often:
    """Faster than cron can say."""

    def next_after(self, moment):
        return moment + timedelta(milliseconds=10)


class Job:
    def __init__(self, action=lambda: None):
        self.action = action
        self.starts = threading.Semaphore(0)

    def __call__(self):
        self.starts.release()
        self.action()

    def runs(self):
        return self.starts.acquire(timeout=10)

    def rests(self):
        return not self.starts.acquire(timeout=0.2)


@pytest.fixture
def start():
    schedulers = []

    def start(job, schedule, last_run):
        schedulers.append(Scheduler(job))
        schedulers[-1].start(schedule, last_run)
        return schedulers[-1]

    yield start
    for scheduler in schedulers:
        scheduler.stop()


@pytest.mark.parametrize("last_run", [None, datetime(2001, 1, 1, tzinfo=UTC)])
def test_catches_up_once(start, last_run):
    start(job := Job(), LEAP_DAYS, last_run)
    assert job.runs() and job.rests()


def test_waits_when_nothing_was_missed_until_rescheduled(start):
    scheduler = start(job := Job(), LEAP_DAYS, datetime.now(UTC))
    assert job.rests()
    scheduler.reschedule(Often())
    assert job.runs() and job.runs()


def test_times_that_pass_during_a_run_cause_one_more_after_it(start):
    finish = threading.Event()
    scheduler = start(job := Job(finish.wait), Often(), None)
    assert job.runs() and job.rests()
    scheduler.reschedule(LEAP_DAYS)
    finish.set()
    assert job.runs() and job.rests()


@pytest.mark.parametrize("error", [BackscrollError("locked"), KeyError("private"), SystemExit(1)])
def test_survives_a_job_that_raises(start, caplog, error):
    def fail():
        raise error

    start(job := Job(fail), Often(), None)
    assert job.runs() and job.runs()
    assert "The scheduled run failed" in caplog.text and "private" not in caplog.text


def test_stop_does_not_wait_and_nothing_runs_afterwards(start):
    finish = threading.Event()
    scheduler = start(job := Job(finish.wait), Often(), None)
    assert job.runs()
    time.sleep(0.05)
    scheduler.stop()
    scheduler.reschedule(Often())
    finish.set()
    assert job.rests()


def test_a_running_job_does_not_keep_the_process_alive():
    program = """
import threading, zoneinfo
from backscroll.scheduler import Schedule, Scheduler
started = threading.Event()
scheduler = Scheduler(lambda: (started.set(), threading.Event().wait()))
scheduler.start(Schedule("@daily", zoneinfo.ZoneInfo("UTC")), None)
started.wait()
scheduler.stop()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=30)


def test_a_last_run_dated_in_the_future_does_not_count():
    job = Job()
    scheduler = Scheduler(job)
    scheduler.start(LEAP_DAYS, datetime.now(UTC) + timedelta(days=365))
    try:
        assert job.runs()
    finally:
        scheduler.stop()


def test_a_time_planned_under_a_clock_that_ran_ahead_is_planned_again(monkeypatch):
    class Corrected:
        ahead = timedelta(days=365)

        def next_after(self, moment):
            return moment + self.ahead + timedelta(milliseconds=200)

    monkeypatch.setattr("backscroll.scheduler.timer.WAKE_SECONDS", 0.02)
    job, schedule = Job(), Corrected()
    scheduler = Scheduler(job)
    scheduler.start(schedule, datetime.now(UTC))
    try:
        assert job.rests()
        schedule.ahead = timedelta()
        assert job.runs()
    finally:
        scheduler.stop()
