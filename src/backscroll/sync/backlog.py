"""What one connection has yet to read, and so which of its sources are current.

Events go in and coalesce; work comes out when it is due. It does no I/O and takes no lock.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import inf

from backscroll.connectors.protocol import Event, Gap, ItemChanged, SourceChanged, UploadChanged
from backscroll.sync.report import Report

SWEEP_POLLS = 15  # sources that send events are read this many times less often than the others
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 900.0
MOST_ITEM_TRIES = 9  # about four minutes; what still fails is left to the next sync
MOST_WAITING_ITEMS = 5000  # of one source; a read from its cursor stands in for any more
RESOLVE_SPACING_SECONDS = 3.0  # Slack lists its channels 20 times a minute
RESOLVE_BURST = 5

Items = dict[str, str | None]  # each message's id, with its thread's


def retry_seconds(failures: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 20), LONGEST_RETRY_SECONDS)


@dataclass
class SourceWork:
    """One source's part of the backlog. Times are of the monotonic clock."""

    covered: bool = False  # by events
    items: Items = field(default_factory=dict)
    items_since: float = inf  # when the oldest of `items` was heard of
    reading_since: float = inf  # likewise, of those that are being read
    failed_items: Items = field(default_factory=dict)
    item_failures: int = 0
    retry_at: float = inf
    cursor_at: float = inf  # when a read from its cursor is due
    cursor_failures: int = 0
    stalled: bool = False  # its last read failed as a whole, so nothing but a retry prompts another
    # A read from the cursor makes up for the lapses that came before it began.
    lapses: int = 1
    made_up: int = 0

    def fall_behind(self, now: float) -> None:
        self.lapses += 1
        self.cursor_at = min(self.cursor_at, now)

    def add(self, items: Items, now: float) -> None:
        for item_id, thread_id in items.items():
            if len(self.items) < MOST_WAITING_ITEMS:
                self.items[item_id] = thread_id or self.items.get(item_id)
            else:
                self.fall_behind(now)
        if self.items:
            self.items_since = min(self.items_since, now)

    @property
    def items_at(self) -> float:
        return min(self.items_since, self.retry_at)

    def take_items(self, now: float) -> Items:
        items, self.items = self.items, {}
        self.reading_since, self.items_since = self.items_since, inf
        if self.retry_at <= now:
            items, self.failed_items, self.retry_at = self.failed_items | items, {}, inf
        return items

    def finish_items(self, items: Items, now: float, *, ok: bool) -> None:
        self.reading_since = inf
        if not ok:
            self.lapses += 1
            if not self.stalled:
                self.cursor_at = min(self.cursor_at, now)
            self.failed_items |= items
            if self.retry_at == inf:
                self.item_failures += 1
                self.retry_at = now + retry_seconds(self.item_failures)
        if not self.failed_items or self.item_failures >= MOST_ITEM_TRIES:
            self.failed_items, self.item_failures, self.retry_at = {}, 0, inf

    def take_cursor(self) -> int:
        self.cursor_at = inf
        return self.lapses

    def finish_cursor(self, lapses: int, now: float, report: Report) -> None:
        self.stalled = not report.ran_to_end
        if report.is_current:
            self.made_up = lapses
            if self.lapses != lapses:
                self.cursor_at = min(self.cursor_at, now)
        else:
            self.lapses += 1
        self.cursor_failures = 0 if report.ok else self.cursor_failures + 1
        if self.cursor_failures:
            self.cursor_at = min(self.cursor_at, now + retry_seconds(self.cursor_failures))


class Backlog:
    """Sources are resolved (names, privacy, access) before each poll and after each gap."""

    def __init__(self, poll_seconds: float, first_resolve_at: float, *, has_patterns: bool) -> None:
        self.sources: dict[str, SourceWork] = {}  # by the id that events give
        self.uploads: set[str] = set()
        self.connected = False
        self.resolve_at = first_resolve_at
        self._poll_seconds = poll_seconds
        self._has_patterns = has_patterns
        self._sweep_at = 0.0
        self._resolve_failures = 0
        self._allowance_full_at = 0.0
        # Sources that may have changed, or None for all. Nothing is stored in them until they are
        # resolved, since one may have gone private.
        self._changed: set[str | None] = {None}
        self._resolving: set[str | None] = set()

    def note(self, event: Event, now: float) -> None:
        match event:
            case ItemChanged() if work := self.sources.get(event.source_id):
                work.add({event.item_id: event.thread_id}, now)
            case UploadChanged():
                self.uploads.add(event.file_id)
            case Gap() | SourceChanged(source_id=None):
                self._changed.add(None)
                self._resolve_soon(now)
            case SourceChanged() if event.source_id in self.sources:
                self._changed.add(event.source_id)
                self._resolve_soon(now)
            case SourceChanged() if self._has_patterns or self._resolve_failures:
                self._resolve_soon(now)  # it may be a channel that `sources` is waiting for

    def disconnect(self, now: float) -> None:
        self.connected = False
        self.resolve_at = min(self.resolve_at, now + self._poll_seconds)
        if not self.sources:
            self._resolve_soon(now)

    def _resolve_soon(self, now: float) -> None:
        allowed_at = self._allowance_full_at - RESOLVE_BURST * RESOLVE_SPACING_SECONDS
        self.resolve_at = min(self.resolve_at, max(now, allowed_at))

    def begin_resolve(self, now: float) -> None:
        spent_at = max(self._allowance_full_at, now) + RESOLVE_SPACING_SECONDS
        self._allowance_full_at = min(spent_at, now + (RESOLVE_BURST + 1) * RESOLVE_SPACING_SECONDS)
        self._resolving, self._changed, self.resolve_at = self._changed, set(), inf

    def hold_back(self, unresolved: Iterable[str]) -> None:
        """Keep waiting with those that may have changed, and that this resolve failed to reach."""
        self._changed.update(one for one in unresolved if self._resolving & {None, one})

    def finish_resolve(
        self, ids: Iterable[str], covered: Collection[str], now: float, *, ok: bool
    ) -> None:
        """Take the sources that there are, and queue those that are behind or due a poll."""
        if sweep := now >= self._sweep_at:
            self._sweep_at = now + SWEEP_POLLS * self._poll_seconds
        self.sources = {one: self.sources.get(one) or SourceWork() for one in ids}
        for source_id, work in self.sources.items():
            is_covered = source_id in covered
            if self._resolving & {None, source_id} or is_covered != work.covered:
                work.fall_behind(now)
            elif not work.stalled and (sweep or not (is_covered and self.connected)):
                work.cursor_at = min(work.cursor_at, now)
            work.covered = is_covered
        self._resolving = set()
        polls = not self.connected or any(not work.covered for work in self.sources.values())
        due = now + self._poll_seconds if polls else self._sweep_at
        self._resolve_failures = 0 if ok else self._resolve_failures + 1
        if not ok:
            due = min(due, now + retry_seconds(self._resolve_failures))
        self.resolve_at = min(self.resolve_at, due)

    def readable(self) -> dict[str, SourceWork]:
        """Return the sources that are not waiting to be resolved."""
        changed = self._changed | self._resolving
        if None in changed:
            return {}
        return {one: work for one, work in self.sources.items() if one not in changed}

    def current(self, heard_before: float) -> list[str]:
        """Return the sources in which all that was heard of before that time is stored."""
        return [
            source_id
            for source_id, work in self.readable().items()
            if self.connected and work.covered and work.made_up == work.lapses
            if min(work.items_since, work.reading_since) > heard_before
        ]
