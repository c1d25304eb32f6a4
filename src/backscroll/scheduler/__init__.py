"""Cron times and catching up."""

from backscroll.scheduler.cron import Schedule
from backscroll.scheduler.timer import Scheduler

__all__ = ["Schedule", "Scheduler"]
