"""A read of given messages and threads of one Slack channel."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from functools import partial

from backscroll.clock import now_ms
from backscroll.config import SlackConnection
from backscroll.connectors.longevity import Pace
from backscroll.connectors.protocol import Inventory, listings_without
from backscroll.connectors.slack import render
from backscroll.connectors.slack.api import Api, Refused, incomplete
from backscroll.connectors.slack.messages import Converter
from backscroll.connectors.slack.render import Json, Renderer, root_of, ts_ms
from backscroll.connectors.slack.scan import (
    FREE_PLAN_DAYS,
    PAGE_SIZE,
    RECENT_PAGE_SIZE,
    THREAD_KEY,
    days_ago_ms,
    live_ids,
)
from backscroll.connectors.slack.threads import Thread, ThreadAnswer
from backscroll.records import Checkpoint, Failure, Record
from backscroll.retrying import Transient

# Slack allows each of the two methods "50+" calls a minute, and tolerates short bursts.
REQUESTS_PER_SECOND = 0.8
BURST = 20


def paces() -> Mapping[str, Pace]:
    return defaultdict(partial(Pace, REQUESTS_PER_SECOND, BURST))


class ItemRead:
    """Messages of the channel itself share a request. Each thread takes one of its own."""

    def __init__(
        self,
        api: Api,
        paces: Mapping[str, Pace],
        renderer: Renderer,
        connection: SlackConnection,
        channel: str,
        inventory: Inventory,
    ) -> None:
        self._api = api
        self._paces = paces
        self._converter = Converter(api, renderer, inventory)
        self._channel = channel
        self._inventory = inventory
        days = connection.history_days
        found_ms = (inventory.checkpoint() or {}).get("hidden_ms", 0)
        self._hidden_ms = max(found_ms, days_ago_ms(days) if days else 0)
        self._knows_limit = days is not None and days <= FREE_PLAN_DAYS
        self._absent: set[str] = set()  # from the history
        self._limited: set[str] = set()  # absent from a page that the plan's limit cut short
        self._tried_threads: set[str] = set()
        self._gone: set[str] = set()

    def run(self, items: Mapping[str, str | None], threads: Collection[str]) -> Iterator[Record]:
        roots = {self._root(ts) or ts for ts in threads}
        singles = set()
        for ts, thread_id in items.items():
            if root := thread_id or self._root(ts):
                roots.add(root)
            else:
                singles.add(ts)
        found = self._from_history(set(filter(_is_timestamp, singles - roots)))
        for ts in sorted(found):
            if root := root_of(found[ts]):  # a reply that was also sent to the channel
                roots.add(root)
            else:
                yield from self._converter.records(found[ts])
        # What the history lacks is gone, or is a reply: asking for it as a thread tells which.
        for ts in sorted(filter(_is_timestamp, roots | self._absent)):
            try:
                yield from self._read_thread(ts)
            except Transient as error:
                yield Failure(f"thread {ts}", str(error))
        yield from listings_without(self._inventory, self._gone)

    def _root(self, ts: str) -> str | None:
        stored = self._inventory.message(ts)
        return stored.root_id if stored else None

    def _from_history(self, wanted: set[str]) -> dict[str, Json]:
        """Each request starts at the newest that is still wanted, skipping what lies between."""
        found: dict[str, Json] = {}
        left = sorted(wanted, key=Decimal)
        while left:
            self._paces["history"].wait()
            span = {"oldest": left[0], "latest": left[-1], "inclusive": True}
            page = self._api.call(
                "conversations.history", channel=self._channel, limit=RECENT_PAGE_SIZE, **span
            )
            shown = {raw["ts"]: raw for raw in page["messages"]}
            reached = min(map(Decimal, [*shown, left[-1]])) if page.get("has_more") else 0
            while left and Decimal(left[-1]) >= reached:
                if (ts := left.pop()) in shown:
                    found[ts] = shown[ts]
                    continue
                self._absent.add(ts)
                if page.get("is_limited") and not any(Decimal(ts) > Decimal(s) for s in shown):
                    self._limited.add(ts)
        return found

    def _read_thread(self, root: str) -> Iterator[Record]:
        if root in self._tried_threads:
            return
        self._tried_threads.add(root)
        key, read_ms = THREAD_KEY + root, now_ms()
        answer = ThreadAnswer(root, has_replies=False, hidden=self._is_hidden(root))
        self._paces["replies"].wait()
        pages = self._api.pages(
            "conversations.replies", answer.check, channel=self._channel, ts=root, limit=PAGE_SIZE
        )
        try:
            messages = {raw["ts"]: raw for page in pages for raw in page["messages"]}
        except Refused as error:
            if error.code != "thread_not_found":
                raise
            yield from self._confirm_gone(root)
            return
        if root not in messages:
            return  # the plan's limit hides it
        if true_root := root_of(messages[root]):
            yield from self._read_thread(true_root)
            return
        replies = live_ids(list(messages.values())) - {root}
        if replies:  # first, so that a scan knows of every thread that has stored replies
            yield Checkpoint(list(Thread()), key)
        for raw in messages.values():
            yield from self._converter.records(raw)
        if not answer.limited:
            self._gone |= {reply.id for reply in self._inventory.replies(root)} - replies
        if replies and answer.markers:
            yield Checkpoint(list(Thread(*answer.markers, read_ms, pending=False)), key)

    def _confirm_gone(self, root: str) -> Iterator[Record]:
        """Slack knows no such thread. It is gone if the history agrees and no limit hides it."""
        if self._is_hidden(root):
            return
        replies = {reply.id for reply in self._inventory.replies(root)}
        shown = self._from_history(({root} | replies) - self._absent)
        if root in shown and not render.is_tombstone(shown[root]):
            raise incomplete("conversations.replies")
        if root in self._limited and not self._knows_limit:
            if replies or self._inventory.message(root):
                yield Failure(root, "Slack does not say if it is hidden or deleted, so it is kept")
            return
        self._gone |= ({root} | replies) - live_ids(list(shown.values()))

    def _is_hidden(self, ts: str) -> bool:
        stored = self._inventory.message(ts)
        return ts_ms(ts) <= self._hidden_ms or bool(stored and stored.once_hidden)


def _is_timestamp(text: str) -> bool:
    try:
        ts_ms(text)
    except ValueError:
        return False
    return True
