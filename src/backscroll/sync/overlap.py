"""How reads of one source that overlap in time learn of each other's commits.

Nobody can tell which of two overlapping reads fetched a message later. So the first to commit it
keeps it, and the other leaves it alone and fetches it again. Each read has an inbox file, to which
the others append what they commit. Both sides hold the writers' lock for that.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backscroll.index.lock import unwritable
from backscroll.records import END_OF_TIME, ListedMessages, Message, Record, Removal
from backscroll.sync.claims import Claims


class Overlap:
    """The messages that other reads have stored, removed or listed since this one began."""

    def __init__(self, claims: Claims, kind: str, inbox: Path) -> None:
        self._claims = claims
        self._kind = kind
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
        with self._inbox.open("r+b") as inbox:
            if not (lines := inbox.read().splitlines()):
                return
            inbox.truncate(0)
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
        others = [path for path in self._claims.files(self._kind) if path != self._inbox]
        if not others:
            return
        ids, threads, periods = [], [], []
        for record in records:
            if isinstance(record, Message | Removal):
                ids.append(record.id)
            elif isinstance(record, ListedMessages) and record.replies_to is not None:
                threads.append(record.replies_to)
            elif isinstance(record, ListedMessages):
                periods.append((record.start_ms, record.end_ms))
        line = f"\n{json.dumps([ids, threads, periods])}".encode()
        for path in others:
            try:
                with suppress(FileNotFoundError), path.open("r+b") as inbox:
                    inbox.seek(0, 2)
                    inbox.write(line)
            except OSError as error:
                raise unwritable(path.parent, error) from None


@contextmanager
def watching_overlap(claims: Claims, handle: str) -> Iterator[Overlap]:
    """Enter this before fetching anything from the source."""
    kind = f"read-{handle}"
    with claims.file(kind) as inbox:
        yield Overlap(claims, kind, inbox)
