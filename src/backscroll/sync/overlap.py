"""How reads of one source that overlap in time learn of each other's commits.

Nobody can tell which of two overlapping reads fetched a message later. So the first to commit it
keeps it, and the other leaves it alone and fetches it again. Each read has an inbox, to which
the others send what they commit. Both sides hold the writers' lock for that.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from backscroll.index.store import Inbox, Storage
from backscroll.records import END_OF_TIME, ListedMessages, Message, Record, Removal


class Overlap:
    """The messages that other reads have stored, removed or listed since this one began."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._ids: set[str] = set()
        self._threads: set[str] = set()
        self._periods: list[tuple[int, int]] = []  # sorted, and apart from each other

    def __bool__(self) -> bool:
        return bool(self._ids or self._threads or self._periods)

    def has_id(self, item_id: str) -> bool:
        return item_id in self._ids

    def has_message(self, message_id: str, time_ms: int, root_id: str | None) -> bool:
        if message_id in self._ids or root_id in self._threads:
            return True
        after = bisect_right(self._periods, (time_ms, END_OF_TIME + 1))
        return after > 0 and time_ms < self._periods[after - 1][1]

    def receive(self) -> None:
        if not (lines := self._inbox.take()):
            return
        periods = self._periods
        for line in lines:
            with suppress(ValueError):  # cut short by a kill, so never committed
                ids, threads, listed = json.loads(line)
                self._ids.update(ids)
                self._threads.update(threads)
                periods += map(tuple, listed)
        self._periods = []
        for start_ms, end_ms in sorted(periods):
            if self._periods and start_ms <= self._periods[-1][1]:
                start_ms, earlier_end_ms = self._periods.pop()
                end_ms = max(end_ms, earlier_end_ms)
            self._periods.append((start_ms, end_ms))

    def announce(self, records: Iterable[Record]) -> None:
        self._inbox.send(lambda: _note(records))


def _note(records: Iterable[Record]) -> str:
    ids, threads, periods = [], [], []
    for record in records:
        if isinstance(record, Message | Removal):
            ids.append(record.id)
        elif isinstance(record, ListedMessages) and record.replies_to is not None:
            threads.append(record.replies_to)
        elif isinstance(record, ListedMessages):
            periods.append((record.start_ms, record.end_ms))
    return json.dumps([ids, threads, periods])


@contextmanager
def watching_overlap(storage: Storage, handle: str) -> Iterator[Overlap]:
    """Enter this before fetching anything from the source."""
    with storage.inbox(f"read-{handle}") as inbox:
        yield Overlap(inbox)
