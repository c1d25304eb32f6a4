import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from backscroll.errors import UsageError
from backscroll.scheduler import Schedule

SEOUL = ZoneInfo("Asia/Seoul")
NEW_YORK = ZoneInfo("America/New_York")
MINUTE = timedelta(minutes=1)


def runs(expression, start, count, zone=SEOUL, form="%a %d %H:%M"):
    schedule, moment, found = Schedule(expression, zone), datetime.fromisoformat(start), []
    for _ in range(count):
        moment = schedule.next_after(moment)
        found.append(moment.strftime(form))
    return ", ".join(found)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("30 3 * * *", "Thu 01 03:30, Fri 02 03:30, Sat 03 03:30"),
        ("0 9 * * 1-5", "Thu 01 09:00, Fri 02 09:00, Mon 05 09:00"),
        ("0 9 * * 0", "Sun 04 09:00, Sun 11 09:00, Sun 18 09:00"),
        ("0 9 * * 7", "Sun 04 09:00, Sun 11 09:00, Sun 18 09:00"),
        ("0 9 * * 6-7", "Sat 03 09:00, Sun 04 09:00, Sat 10 09:00"),
        ("0 9 * * SAT-Monday", "Sat 03 09:00, Sun 04 09:00, Mon 05 09:00"),
        ("0 9 * * sun-thu", "Thu 01 09:00, Sun 04 09:00, Mon 05 09:00"),
        ("0 9 3 * mon", "Sat 03 09:00, Mon 05 09:00, Mon 12 09:00"),
        ("0 9 */2 * mon", "Mon 05 09:00, Mon 19 09:00, Mon 09 09:00"),
        ("0 22-2/2 * * *", "Thu 01 02:00, Thu 01 22:00, Fri 02 00:00"),
        ("10/25 * * * *", "Thu 01 00:10, Thu 01 00:35, Thu 01 01:10"),
        ("0 0 29 feb *", "Tue 29 00:00, Sun 29 00:00, Fri 29 00:00"),
        (" @Daily ", "Fri 02 00:00, Sat 03 00:00, Sun 04 00:00"),
        ("@weekly", "Sun 04 00:00, Sun 11 00:00, Sun 18 00:00"),
    ],
)
def test_standard_cron_meaning(expression, expected):
    assert runs(expression, "2026-01-01", 3) == expected


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-07", "07 02:30 EST, 08 03:00 EDT, 09 02:30 EDT"),
        ("0 0 * * *", "2026-03-07", "08 00:00 EST, 09 00:00 EDT, 10 00:00 EDT"),
        ("30 1 * * *", "2026-10-31", "31 01:30 EDT, 01 01:30 EDT, 02 01:30 EST"),
        ("30 * * * *", "2026-11-01T01:00", "01 01:30 EDT, 01 01:30 EST, 01 02:30 EST"),
    ],
)
def test_changing_clocks_neither_skip_nor_double_a_run(expression, start, expected):
    assert runs(expression, start, 3, NEW_YORK, "%d %H:%M %Z") == expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "five fields"),
        ("0 30 3 * * *", "five fields"),
        ("@reboot", "five fields"),
        ("3 30 * * *", "`30` is no hour from 0 to 23"),
        ("0 0 * * 8", "`8` is no weekday"),
        ("0 0 L * *", "`l` is no day"),
        ("*/0 * * * *", "range or step"),
        ("1,,2 * * * *", "range or step"),
        ("*/90 * * * *", "longer than the minute field"),
        ("0 0 30 2 *", "never comes"),
    ],
)
def test_a_bad_expression_gets_cause_and_remedy(expression, cause):
    with pytest.raises(UsageError, match=f"{cause}.*such as `30 3"):
        Schedule(expression, SEOUL)


def test_schedules_compare_by_value():
    assert len({Schedule("@daily", SEOUL), Schedule("@daily", SEOUL)}) == 1
    assert Schedule("@daily", SEOUL) != Schedule("@daily", NEW_YORK)


def random_field(rng, values, star_chance):
    """A field's text and its values, the latter found by walking round the dial."""
    step = rng.choice([1, 1, 2, 3])
    suffix = f"/{step}" if step > 1 else ""
    if rng.random() < star_chance:
        return f"*{suffix}", set(values[::step])
    terms, chosen = [], set()
    for _ in range(rng.randint(1, 2)):
        first, last = rng.choice(values[: rng.choice([4, None])]), rng.choice(values)
        dial = values[values.index(first) :] + values
        is_range = rng.random() < 0.5
        terms.append(f"{first}-{last}{suffix}" if is_range else str(first))
        chosen.update(dial[: dial.index(last) + 1 : step] if is_range else [first])
    return ",".join(terms), chosen


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Asia/Seoul", "2028-02-27"),
        ("America/New_York", "2026-03-07"),
        ("America/New_York", "2026-10-31"),
        ("Europe/Berlin", "2026-03-28"),
        ("America/Santiago", "2026-04-03"),  # changes at midnight
        ("America/Santiago", "2026-09-05"),
        ("America/Nuuk", "2026-03-27"),  # skips the last hour of a day
        ("Australia/Lord_Howe", "2026-04-03"),  # changes by half an hour
        ("Australia/Lord_Howe", "2026-10-02"),
    ],
)
def test_agrees_with_a_daemon_that_wakes_every_minute(zone, start):
    rng, zone = random.Random(zone + start), ZoneInfo(zone)
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    ticks, latest = [], first.astimezone(zone).replace(tzinfo=None)
    for moment in (first + MINUTE * n for n in range(1, 3 * 24 * 60)):
        wall = moment.astimezone(zone).replace(tzinfo=None)
        newly_reached = [latest + MINUTE * n for n in range(1, (wall - latest) // MINUTE + 1)]
        ticks.append((moment, wall, newly_reached))
        latest = max(latest, wall)
    compared = 0
    for _ in range(25):
        dials = [(0, 60, 0.05), (0, 24, 0.3), (1, 32, 0.7), (1, 13, 0.9), (0, 7, 0.6)]
        fields = [random_field(rng, list(range(a, b)), chance) for a, b, chance in dials]
        texts, (minutes, hours, days, months, weekdays) = zip(*fields, strict=True)
        combine = all if "*" in texts[2] + texts[4] else any
        expected = [
            moment
            for moment, wall, newly_reached in ticks
            if any(
                time.minute in minutes
                and time.hour in hours
                and time.month in months
                and combine([time.day in days, time.isoweekday() % 7 in weekdays])
                for time in newly_reached or [wall] * (len(hours) == 24)
            )
        ]
        schedule = Schedule(" ".join(texts), zone)
        pairs = list(zip([first, *expected], expected, strict=False))
        at_changes = [pair for pair in pairs if len({t.astimezone(zone).dst() for t in pair}) > 1]
        for previous, following in at_changes + rng.sample(pairs, min(len(pairs), 12)):
            assert schedule.next_after(previous).astimezone(UTC) == following, texts
            compared += 1
        assert schedule.next_after([first, *expected][-1]) > ticks[-1][0], texts
    assert compared > 50
