"""A long run's progress: a live bar on a terminal, and plain lines under cron."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import typer

from backscroll.cli.common import tell
from backscroll.sync.report import ProgressReporter

TERMINAL_EVERY_SECONDS = 0.1
PLAIN_EVERY_SECONDS = 10


class _Meter(ProgressReporter):
    def __init__(self, *, every_seconds: float) -> None:
        self._every_seconds = every_seconds
        self.begin("")

    def begin(self, task: str, total: int | None = None) -> None:
        self._task, self._total, self._done = task, total, 0
        self._started = self._shown = time.monotonic()

    def expect(self, total: int) -> None:
        self._total = total

    def advance(self, count: int) -> None:
        self._done += count
        if (now := time.monotonic()) - self._shown >= self._every_seconds:
            self._shown = now
            self.show(self.line(now - self._started))

    def line(self, seconds: float) -> str:
        rate = self._done / seconds
        if self._total and rate and self._done < self._total:
            left = timedelta(seconds=round((self._total - self._done) / rate))
            return (
                f"{self._task}: {self._done:,} of about {self._total:,}, {rate:,.0f}/s, {left} left"
            )
        return f"{self._task}: {self._done:,}, {rate:,.0f}/s"

    def show(self, line: str) -> None:
        tell(line)


class _LiveMeter(_Meter):
    def __init__(self) -> None:
        from rich.console import Console

        self.status = Console(stderr=True).status("Starting")
        super().__init__(every_seconds=TERMINAL_EVERY_SECONDS)

    def begin(self, task: str, total: int | None = None) -> None:
        super().begin(task, total)
        self.show(task or "Starting")

    def show(self, line: str) -> None:
        from rich.text import Text

        from backscroll.text import clean

        self.status.update(Text(clean(line)))


@contextmanager
def showing_progress() -> Iterator[ProgressReporter]:
    """Ctrl-C and SIGTERM end the run with what it has committed, and say how to go on."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if sys.stderr.isatty():
            meter = _LiveMeter()
            with meter.status:
                yield meter
        else:
            yield _Meter(every_seconds=PLAIN_EVERY_SECONDS)
    except KeyboardInterrupt:
        tell("Stopped. What was stored is safe; run the same command again to resume.")
        raise typer.Exit(130) from None
