"""Milliseconds since the epoch, to and from the times that people read and write."""

import time
from datetime import datetime, tzinfo

from backscroll.errors import UsageError

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
_LATEST_MS = 250_000_000_000_000  # in the year 9892


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def age_ms(time_ms: int) -> int:
    """Time since a stored moment. One from a clock that ran ahead counts as long ago."""
    age = now_ms() - time_ms
    return max(age, 0) if age > -HOUR_MS else _LATEST_MS


def duration(span_ms: int) -> str:
    """Round a span down to its largest unit, as in `3 hours`."""
    units = {"day": DAY_MS, "hour": HOUR_MS, "minute": 60_000, "second": 1000}
    unit = next((name for name, size in units.items() if span_ms >= size), "second")
    count = span_ms // units[unit]
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def sane_time(time_ms: int) -> int:
    """Within the years that a calendar can show, so that one wild time stamp breaks nothing."""
    return time_ms if 0 <= time_ms <= _LATEST_MS else max(0, min(time_ms, _LATEST_MS))


def local_time(time_ms: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(time_ms // 1000, zone)


def iso_time(time_ms: int | None, zone: tzinfo) -> str | None:
    return None if time_ms is None else local_time(time_ms, zone).isoformat()


def parse_time(name: str, written: str, zone: tzinfo) -> int:
    """A bare date is midnight, and a time without an offset is in `zone`."""
    try:
        moment = datetime.fromisoformat(written.strip())
        return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise UsageError(
            f"`{name}` is not a date; write it like 2026-07-15 or 2026-07-15T09:30."
        ) from None
