"""Cron expressions as crontab reads them.

APScheduler's own reading counts weekdays from Monday, needs both day fields to match, and skips or
repeats runs when the clocks change.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from backscroll.errors import UsageError


class _Field(NamedTuple):
    title: str
    lowest: int
    highest: int
    names: str = ""


_WEEKDAY = _Field("weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")
_MONTHS = "january february march april may june july august september october november december"
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _WEEKDAY,
)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_TERM = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,4}))?", re.ASCII)
_CALENDAR_CYCLE_DAYS = 28 * 366  # every date has fallen on every weekday by then


class Schedule:
    """When the clocks change, a time that is skipped runs as they jump, and one that is repeated
    runs the first time. A schedule for every hour simply goes on through the repeated one."""

    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        self.expression = expression
        self.zone = zone
        written = expression.strip().lower()
        fields = _NICKNAMES.get(written, written).split()
        try:
            if len(fields) != len(_FIELDS):
                raise ValueError("it does not have five fields")
            self._minutes, self._hours, self._days, self._months, self._weekdays = map(
                _parse_field, fields, _FIELDS
            )
            self._either_day = not (fields[2].startswith("*") or fields[4].startswith("*"))
            days = (date(2000, 1, 1) + timedelta(n) for n in range(_CALENDAR_CYCLE_DAYS))
            if not any(map(self._runs_on, days)):
                raise ValueError("that date never comes")
        except ValueError as error:
            raise UsageError(
                f"The schedule `{expression}` cannot be used, as {error}; write minute, hour, day,"
                " month and weekday, such as `30 3 * * *`, or `@daily`."
            ) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.expression, self.zone))

    def next_after(self, moment: datetime) -> datetime:
        """The first run strictly after `moment`, in the schedule's zone, as is a naive `moment`."""
        # Within one zone Python compares wall clocks, so all comparing is done in UTC.
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).astimezone(UTC)
        today = moment.astimezone(self.zone).date()
        days = (today + timedelta(offset) for offset in count())
        later = ([run for run in self._runs(day) if run > moment] for day in days)
        return min(next(filter(None, later))).astimezone(self.zone)

    def _runs_on(self, day: date) -> bool:
        matches = day.day in self._days, day.isoweekday() % 7 in self._weekdays
        return day.month in self._months and (any(matches) if self._either_day else all(matches))

    def _runs(self, day: date) -> Iterator[datetime]:
        for hour, minute in product(self._hours, self._minutes) if self._runs_on(day) else ():
            wall = datetime.combine(day, time(hour, minute), self.zone)
            while wall.astimezone(UTC) > wall.replace(fold=1).astimezone(UTC):  # a skipped time
                wall += timedelta(minutes=1)
            yield wall.astimezone(UTC)
            if len(self._hours) == 24:
                yield wall.replace(fold=1).astimezone(UTC)


def _parse_field(written: str, field: _Field) -> set[int]:
    size = 7 if field is _WEEKDAY else field.highest - field.lowest + 1
    values: set[int] = set()
    for term in written.split(","):
        match = _TERM.fullmatch(term)
        if not match or (step := int(match[3] or 1)) == 0:
            raise ValueError(f"`{term}` is no {field.title}, range or step")
        if step > field.highest + 1:
            raise ValueError(f"a step of {step} is longer than the {field.title} field")
        first = _parse_value(match[1], field) if match[1] else field.lowest
        if match[2]:
            last = _parse_value(match[2], field)
        else:
            last = first if match[1] and not match[3] else field.highest
        if last < first:  # fri-mon, 22-2
            last += size
        values.update(
            (n - field.lowest) % size + field.lowest for n in range(first, last + 1, step)
        )
    return values


def _parse_value(word: str, field: _Field) -> int:
    for number, name in enumerate(field.names.split(), field.lowest):
        if len(word) >= 3 and name.startswith(word):
            return number
    if word.isdigit() and field.lowest <= int(word) <= field.highest:
        return int(word)
    raise ValueError(f"`{word}` is no {field.title} from {field.lowest} to {field.highest}")
