"""One read of one Slack channel.

Slack has no feed of changes, so old edits and deletions show only in a whole scan of the history,
and edited replies only when their thread is read again. Nothing but a page of messages and a few
numbers for each thread is held in memory.
"""

import logging
from bisect import bisect_left
from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from backscroll.clock import DAY_MS, HOUR_MS, now_ms
from backscroll.config import SlackConnection
from backscroll.connectors.protocol import Inventory
from backscroll.connectors.slack import render
from backscroll.connectors.slack.api import Api, Refused, incomplete, next_cursor
from backscroll.connectors.slack.messages import Converter
from backscroll.connectors.slack.render import Json, Renderer, ms_ts, root_of, ts_ms
from backscroll.connectors.slack.threads import Thread, ThreadAnswer, reply_markers
from backscroll.errors import BackscrollError
from backscroll.records import (
    END_OF_TIME,
    Checkpoint,
    Failure,
    Horizon,
    ListedMessages,
    Notice,
    Record,
)
from backscroll.retrying import Transient

WHOLE_SCAN_EVERY_MS = 20 * HOUR_MS  # under a day, so a nightly run that starts early still scans
PAGE_SIZE = 999
RECENT_PAGE_SIZE = 200
RECENT_THREADS = 10
ACTIVE_THREAD_MS = 7 * DAY_MS
FREE_PLAN_DAYS = 90
THROTTLED_PAGE_SIZE = 15
THROTTLED_SCAN_MS = HOUR_MS // 2
MAX_FAILED_THREADS = 3  # more than this is an outage, not a bad thread

THROTTLED = (
    "Slack limits this app to 15 messages a page and one page a minute, as it does distributed"
    " apps outside its Marketplace; create an internal app in your own workspace, or bring the"
    " history in from a workspace export with `backscroll import`"
)
_HIDDEN_OR_DELETED = (
    "Slack does not say whether some missing messages are hidden or deleted, so they are kept;"
    " set history_days to the days that your plan shows"
)
THREAD_KEY = "thread:"

log = logging.getLogger(__name__)


class Scan:
    """The channel's checkpoint holds these, and each thread's holds a `Thread`:

    read_ms      when the last finished read began
    scanned_ms   when the last finished whole scan began
    hidden_ms    the horizon that it found
    scan         an unfinished whole scan: `started_ms`, `full`, `limited` and `before_ms`,
                 the time from which on all is listed
    """

    def __init__(
        self,
        api: Api,
        renderer: Renderer,
        connection: SlackConnection,
        channel: str,
        inventory: Inventory,
    ) -> None:
        self._api = api
        self._converter = Converter(api, renderer, inventory)
        self._connection = connection
        self._channel = channel
        self._inventory = inventory
        self._started_ms = now_ms()
        self._state: Json = dict(inventory.checkpoint() or {})
        if self._state.get("scan", {}).get("started_ms", 0) > self._started_ms:
            del self._state["scan"]  # begun under a clock that was set ahead
        self._threads = {
            key.removeprefix(THREAD_KEY): Thread(*value)
            for key, value in inventory.checkpoints(THREAD_KEY).items()
        }
        for root, thread in self._threads.items():
            if thread.read_ms > self._started_ms:  # likewise, and it would never be the stalest
                self._threads[root] = thread._replace(read_ms=0)
        self._owed_uploads = {file.parent for file in inventory.retries() if file.parent}
        self._tried_threads: set[str] = set()
        self._broadcasts: dict[str, set[str]] = {}  # replies seen in the history, by thread
        self._failed_threads = 0
        self._throttled = False
        self._limited = bool(self._state.get("scan", {}).get("limited"))  # the plan hides history

    def run(self, *, full: bool, frequent: bool) -> Iterator[Record]:
        if not full and "scan" in self._state:
            # News first: under throttling the scan may take many runs to finish.
            yield from self._read_recent()
            yield from self._scan_whole(resumed=True)
            frequent = True  # a scan that began today is not repeated at once
        elif not full and not self._scan_is_due(frequent):
            yield from self._read_recent()
            active = self._active_threads(DAY_MS)
            budget = 0 if self._throttled else min(RECENT_THREADS, self._connection.thread_budget)
            for root in active[:budget]:
                yield from self._read_thread(root)
        if full or self._scan_is_due(frequent):
            scan = {"started_ms": self._started_ms, "full": full, "before_ms": END_OF_TIME}
            yield self._save(scan=scan, read_ms=self._started_ms)
            yield from self._scan_whole(resumed=False)
        for root in [root for root, thread in self._threads.items() if thread.pending]:
            yield from self._read_thread(root)
        yield from self._offer_owed_uploads()
        yield from self._notices()

    def _scan_is_due(self, frequent: bool) -> bool:
        since_scan = self._started_ms - self._state.get("scanned_ms", 0)
        return not (frequent and 0 <= since_scan < WHOLE_SCAN_EVERY_MS)

    def _save(self, **changes: object) -> Checkpoint:
        self._state = {k: v for k, v in (self._state | changes).items() if v is not None}
        return Checkpoint(self._state)

    # History

    def _read_recent(self) -> Iterator[Record]:
        """Whole pages, back to a day before the last read."""
        enough_ms = min(self._state["read_ms"], self._started_ms) - DAY_MS
        for step in self._walk(END_OF_TIME, RECENT_PAGE_SIZE, reread_before_ms=0):
            if not isinstance(step, _Reached):
                yield step
            elif step.time_ms <= enough_ms:
                break
        yield self._save(read_ms=self._started_ms)

    def _scan_whole(self, *, resumed: bool) -> Iterator[Record]:
        scan = self._state["scan"]
        reread_before_ms = (scan["started_ms"] if resumed else END_OF_TIME) if scan["full"] else 0
        for step in self._walk(scan["before_ms"], PAGE_SIZE, reread_before_ms):
            if not isinstance(step, _Reached):
                yield step
                continue
            yield self._save(scan=scan | {"before_ms": step.time_ms, "limited": self._limited})
            if self._throttled and now_ms() - self._started_ms > THROTTLED_SCAN_MS:
                raise BackscrollError(f"the scan is paused until the next sync: {THROTTLED}")
        for root in self._rotation(scan["started_ms"]):
            yield from self._read_thread(root)
        yield self._save(scan=None, scanned_ms=scan["started_ms"])

    def _walk(
        self, end_ms: int, page_size: int, reread_before_ms: int
    ) -> Iterator["Record | _Reached"]:
        """List the history before `end_ms`, newest first, and say after each page how far it got.

        A page may end inside a millisecond, so its oldest one is left to the next page's range.
        """
        if self._connection.history_days:
            yield from self._set_horizon(max(self._hidden_ms, self._configured_horizon()))
        known = sorted((ts_ms(root), root) for root in self._threads)
        unlisted: list[Json] = []
        oldest_ms = min(end_ms, self._started_ms + 1)
        latest = None if end_ms == END_OF_TIME else ms_ts(end_ms)
        for page in self._api.pages(
            "conversations.history", channel=self._channel, limit=page_size, latest=latest
        ):
            more = next_cursor(page) is not None
            self._limited = self._limited or bool(page.get("is_limited"))
            if more and len(page["messages"]) == THROTTLED_PAGE_SIZE and not self._throttled:
                self._throttled = True
                log.warning(THROTTLED)
                yield Notice(THROTTLED)
            for raw in page["messages"]:
                yield from self._records(raw)
                yield from self._follow_thread(raw, reread_before_ms)
            unlisted += page["messages"]
            if unlisted:
                oldest_ms = min(ts_ms(raw["ts"]) for raw in unlisted)
            elif more:
                continue
            if not more:
                yield from self._set_horizon((yield from self._horizon(oldest_ms)))
            start_ms = oldest_ms + 1 if more else 0
            if start_ms >= end_ms:
                continue
            listed = [raw for raw in unlisted if ts_ms(raw["ts"]) >= start_ms]
            unlisted = [raw for raw in unlisted if ts_ms(raw["ts"]) < start_ms]
            present = {raw["ts"] for raw in listed}
            self._confirm_absence(present, start_ms, end_ms)
            yield ListedMessages(live_ids(listed), start_ms, end_ms, top_level_only=True)
            for _, root in known[bisect_left(known, (start_ms,)) : bisect_left(known, (end_ms,))]:
                if root not in present:
                    yield from self._check_orphans(root)
            end_ms = start_ms
            if more:
                yield _Reached(end_ms)

    def _confirm_absence(self, present: set[str], start_ms: int, end_ms: int) -> None:
        """Raise if a page was cut short: Slack still gives a message from beyond its ends."""
        times = sorted(map(ts_ms, present))
        absent = [
            stored.id
            for stored in self._inventory.messages(max(start_ms, self._hidden_ms + 1), end_ms)
            if stored.root_id is None and not stored.once_hidden and stored.id not in present
            if not (times and times[0] < stored.time_ms < times[-1])
        ]
        first_middle_last = absent[:1] + absent[len(absent) // 2 :][:1] + absent[-1:]
        for ts in dict.fromkeys(first_middle_last):
            try:
                page = self._api.call(
                    "conversations.replies", channel=self._channel, ts=ts, limit=1
                )
            except Refused as error:
                if error.code in ("thread_not_found", "not_allowed_token_type"):
                    continue
                raise
            if not any(raw["ts"] == ts and render.is_tombstone(raw) for raw in page["messages"]):
                raise incomplete("conversations.history")

    def _records(self, raw: Json) -> Iterator[Record]:
        self._owed_uploads.discard(raw["ts"])
        yield from self._converter.records(raw)

    def _offer_owed_uploads(self) -> Iterator[Record]:
        """Fetch the messages whose downloads failed, if this read has not passed them."""
        for ts in sorted(self._owed_uploads):
            stored = self._inventory.message(ts)
            if stored is None or stored.time_ms <= self._hidden_ms:
                continue
            if stored.root_id:
                yield from self._read_thread(stored.root_id)
                continue
            page = self._api.call(
                "conversations.history", channel=self._channel, latest=ts, inclusive=True, limit=1
            )
            for raw in page["messages"]:  # if it is gone, the next whole scan removes it
                if raw["ts"] == ts:
                    yield from self._records(raw)

    # The plan's history limit

    @property
    def _hidden_ms(self) -> int:
        return int(self._state.get("hidden_ms", 0))

    def _configured_horizon(self) -> int:
        days = self._connection.history_days
        return days_ago_ms(days) if days else 0

    def _horizon(self, oldest_visible_ms: int) -> Generator[Notice, None, int]:
        """Slack says that it hides history but not up to when, unlike a fitting `history_days`."""
        days = self._connection.history_days
        if not self._limited or (days is not None and days <= FREE_PLAN_DAYS):
            return self._configured_horizon()
        border_ms = days_ago_ms(FREE_PLAN_DAYS)
        stored = self._inventory.messages(border_ms + 1, oldest_visible_ms)
        if any(message.root_id is None for message in stored):
            # They are too young to be hidden, but are taken for deleted only if Slack agrees.
            span = {"oldest": ms_ts(border_ms), "latest": ms_ts(oldest_visible_ms)}
            page = self._api.call("conversations.history", channel=self._channel, limit=1, **span)
            if not page.get("is_limited"):
                return border_ms
            yield Notice(_HIDDEN_OR_DELETED)
        return max(oldest_visible_ms - 1, self._configured_horizon())

    def _set_horizon(self, hidden_ms: int) -> Iterator[Record]:
        yield Horizon(hidden_ms)
        yield self._save(hidden_ms=hidden_ms)

    # Threads

    def _follow_thread(self, raw: Json, reread_before_ms: int) -> Iterator[Record]:
        """Read the replies of a message in the history, if there is reason to."""
        if root := root_of(raw):  # a reply that was also sent to the channel
            self._broadcasts.setdefault(root, set()).add(raw["ts"])
            if root not in self._threads and root not in self._tried_threads:
                yield self._save_thread(root, Thread())
            return
        thread, markers = self._threads.get(raw["ts"]), reply_markers(raw)
        if thread is None and not markers[0]:
            return
        thread = thread or Thread()
        if thread.pending or thread[:2] != markers or thread.read_ms < reread_before_ms:
            yield from self._read_thread(raw["ts"], has_replies=markers[0] > 0)

    def _check_orphans(self, root: str) -> Iterator[Record]:
        """The history lacks this thread's parent, so its replies are gone or hidden."""
        thread = self._threads.get(root)
        if thread is None:
            return
        if not thread.pending and max(ts_ms(root), ts_ms(thread.latest_reply)) <= self._hidden_ms:
            yield self._save_thread(root, None)
        else:
            yield from self._read_thread(root, orphaned=True)

    def _read_thread(
        self, root: str, *, orphaned: bool = False, has_replies: bool = False
    ) -> Iterator[Record]:
        """Read a whole thread, once in a run. The flags say what the history showed of it."""
        if root in self._tried_threads:
            return
        self._tried_threads.add(root)
        thread, read_ms = self._threads.get(root, Thread()), now_ms()
        yield self._save_thread(root, thread._replace(pending=True))
        ids: set[str] = set()
        answer = ThreadAnswer(root, has_replies=has_replies, hidden=self._was_hidden(root))
        try:
            for page in self._api.pages(
                "conversations.replies",
                answer.check,
                channel=self._channel,
                ts=root,
                limit=PAGE_SIZE,
            ):
                for raw in page["messages"]:  # every page repeats the parent
                    if raw["ts"] != root and raw["ts"] not in ids:
                        ids |= live_ids([raw])
                        yield from self._records(raw)
        except Refused as error:
            if error.code != "thread_not_found":
                raise
            if not (orphaned or answer.hidden):
                return  # the plan may have hidden it since the last scan; the next will tell
            ids |= self._broadcasts.get(root, set())
        except Transient as error:
            self._failed_threads += 1
            if self._failed_threads > MAX_FAILED_THREADS:
                raise
            yield Failure(f"thread {root}", str(error))
            return
        if answer.hidden and answer.markers is None:
            yield self._save_thread(root, None)  # its replies are out of reach, not deleted
            return
        if not answer.limited:
            yield ListedMessages(frozenset(ids), replies_to=root)
        count, latest = answer.markers or (len(ids), max(ids, default="0"))
        yield self._save_thread(root, Thread(count, latest, read_ms, False) if ids else None)

    def _was_hidden(self, root: str) -> bool:
        stored = self._inventory.message(root)
        return ts_ms(root) <= self._hidden_ms or bool(stored and stored.once_hidden)

    def _save_thread(self, root: str, thread: Thread | None) -> Checkpoint:
        if thread is None:
            self._threads.pop(root, None)
            return Checkpoint(None, THREAD_KEY + root)
        self._threads[root] = thread
        return Checkpoint(list(thread), THREAD_KEY + root)

    def _active_threads(self, within_ms: int) -> list[str]:
        """Those with a recent reply that this run has not read, latest first."""
        replied = [
            (replied_ms, root)
            for root, thread in self._threads.items()
            if (replied_ms := ts_ms(thread.latest_reply)) > self._started_ms - within_ms
        ]
        return [
            root for _, root in sorted(replied, reverse=True) if root not in self._tried_threads
        ]

    def _rotation(self, scan_started_ms: int) -> list[str]:
        """Up to half of the budget goes to active threads, the rest to those read longest ago."""
        budget = self._connection.thread_budget
        if self._throttled:
            budget = min(budget, RECENT_THREADS)
        unread = {
            root: thread.read_ms
            for root, thread in self._threads.items()
            if thread.read_ms < scan_started_ms and root not in self._tried_threads
        }
        active = [root for root in self._active_threads(ACTIVE_THREAD_MS) if root in unread]
        stalest = sorted(unread, key=unread.__getitem__)
        return list(dict.fromkeys(active[: budget // 2] + stalest))[:budget]

    def _notices(self) -> Iterator[Notice]:
        if read_times := [thread.read_ms for thread in self._threads.values() if thread.read_ms]:
            yield Notice(
                f"replies were last reread no earlier than {_moment(min(read_times))};"
                " `sync --full` rereads them all"
            )


class _Reached(NamedTuple):
    """The history is listed from this time on, and there is more before it."""

    time_ms: int


def days_ago_ms(days: int) -> int:
    """An hour later than that, in case Slack's clock is ahead."""
    return max(now_ms() - days * DAY_MS + HOUR_MS, 0)


def live_ids(messages: list[Json]) -> frozenset[str]:
    return frozenset(
        raw["ts"] for raw in messages if not (render.is_tombstone(raw) or render.is_system(raw))
    )


def _moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%Y-%m-%d %H:%M} UTC"
