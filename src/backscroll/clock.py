"""Milliseconds since the epoch, to and from the times that people read and write."""

import re
import time
import unicodedata
from datetime import datetime, tzinfo

from backscroll.errors import UsageError

HOUR_MS = 3_600_000
QUARTER_HOUR_MS = HOUR_MS // 4  # every time zone's day begins on one
DAY_MS = 24 * HOUR_MS
_LATEST_MS = 250_000_000_000_000  # in the year 9892
# The year comes first, so the order of month and day is never in doubt.
_TYPED_MOMENT = re.compile(
    r"""(?P<year>\d{4}) \ ?[-/.년\ ]\ ? (?P<month>\d\d?) \ ?[-/.월\ ]\ ? (?P<day>\d\d?) \ ?[.일]?
    (?: \ ?\([월화수목금토일]\) | \ [월화수목금토일]요일 )?
    (?: [\ T] (?P<half>오전|오후)? \ ? (?P<hour>\d\d?)
        (?: [:시]\ ? (?P<minute>\d\d?) 분? (?: :(?P<second>\d\d) )? | 시 ) )?""",
    re.VERBOSE,
)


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


def parse_moment(written: str) -> datetime:
    """Read ISO 8601, or a date as people type it, like `2026. 1. 31.`. Raises `ValueError`."""
    text = " ".join(unicodedata.normalize("NFKC", written).split())
    if not (typed := _TYPED_MOMENT.fullmatch(text)):
        return datetime.fromisoformat(text)
    parts = typed.group("year", "month", "day", "hour", "minute", "second")
    year, month, day, hour, minute, second = (int(part or 0) for part in parts)
    if typed["half"] and hour <= 12:
        hour = hour % 12 + 12 * (typed["half"] == "오후")
    return datetime(year, month, day, hour, minute, second)


def parse_time(name: str, written: str, zone: tzinfo) -> int:
    """A bare date is midnight, and a time without an offset is in `zone`."""
    try:
        moment = parse_moment(written)
        return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise UsageError(
            f"`{name}` is not a date; write it like 2026-07-15 or 2026-07-15T09:30."
        ) from None
