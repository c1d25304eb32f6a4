"""One read of one channel: a walk, or what changed since the last.

The checkpoint is `{"walk": …}` while a walk is under way, and then `{"cursor_ms": …}`.
"""

from collections.abc import Iterator

from backscroll.connectors.mattermost.absence import investigate
from backscroll.connectors.mattermost.api import Api, id_batches
from backscroll.connectors.mattermost.posts import Converter
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.walk import Progress, Walk
from backscroll.connectors.protocol import Inventory, listings_without
from backscroll.records import Checkpoint, Expected, Message, Record, Source

OVERLAP_MS = 10 * 60_000  # allows for clock skew and replica lag between the server's nodes
SINCE_CAP = 1000  # at this many rows `since` has dropped an arbitrary rest, and does not say so


class History:
    def __init__(self, api: Api, source: Source, inventory: Inventory, message_count: int) -> None:
        self._api = api
        self._channel_id = source.id
        self._inventory = inventory
        self._message_count = message_count
        self._converter = Converter(api, source)
        self._walker = Walk(api, source.id, inventory, self._converter)

    def read(self, *, full: bool) -> Iterator[Record]:
        owed = {file.parent for file in self._inventory.retries() if file.parent}
        for record in self._changes(full):
            if owed and isinstance(record, Message):
                owed.discard(record.id)
            yield record
        yield from self._retry_uploads(owed)

    def _changes(self, full: bool) -> Iterator[Record]:
        saved = self._inventory.checkpoint() or {}
        cursor_ms = saved.get("cursor_ms")
        if "walk" in saved and not full:
            progress = Progress(**saved["walk"])
            yield from self._walk(progress)
            yield from self._catch_up(progress.cursor_ms)
        elif cursor_ms is None:
            yield from self._walk_afresh([])
        elif full:
            yield from self._walk_afresh(self._api.since(self._channel_id, cursor_ms).posts)
        else:
            yield from self._catch_up(cursor_ms)
        if not (yield from self._walker.settle()):
            yield from self._walk_afresh([])

    def _catch_up(self, cursor_ms: int) -> Iterator[Record]:
        now_ms = self._api.server_time_ms()
        changed, hidden_until_ms = self._api.since(self._channel_id, cursor_ms)
        clock_went_back = now_ms < cursor_ms
        if len(changed) >= SINCE_CAP or hidden_until_ms or clock_went_back:
            yield from self._walk_afresh(changed)
        elif changed:  # an empty answer may come from a stale cache, so it never moves the cursor
            yield from self._converter.records(changed)
            yield from self._masked_edits(changed)
            yield Checkpoint({"cursor_ms": now_ms - OVERLAP_MS})

    def _masked_edits(self, changed: list[Json]) -> Iterator[Record]:
        """Deleting a reply can set its root's `update_at` back; the edit's history row remains."""
        named = (post.get("original_id") for post in changed)
        edited = {post_id for post_id in named if post_id and isinstance(post_id, str)}
        for batch in id_batches(sorted(edited - {post["id"] for post in changed})):
            yield from self._converter.records(self._api.posts_by_ids(batch).posts)

    def _walk_afresh(self, changed: list[Json]) -> Iterator[Record]:
        progress = Progress(self._api.server_time_ms() - OVERLAP_MS)
        # A walk learns only of stored posts' deletion, but an export may hold the others too.
        yield from self._converter.records([post for post in changed if post.get("delete_at")])
        yield progress.checkpoint()
        yield from self._walker.forget_unsettled()
        yield from self._walk(progress)

    def _walk(self, progress: Progress) -> Iterator[Record]:
        if self._message_count > progress.posts_read:
            yield Expected(self._message_count - progress.posts_read)
        yield from self._walker.run(progress)
        yield Checkpoint({"cursor_ms": progress.cursor_ms})

    def _retry_uploads(self, post_ids: set[str]) -> Iterator[Record]:
        """Yield again the posts whose uploads failed last time, or their removal."""
        times = {post.time_ms for post in map(self._inventory.message, post_ids) if post}
        # Unlike `message`, `messages` leaves out what only an import supplied.
        moments = {time_ms: self._inventory.messages(time_ms, time_ms + 1) for time_ms in times}
        stored = [each for moment in moments.values() for each in moment if each.id in post_ids]
        findings = investigate(self._api, self._channel_id, stored)
        yield from self._converter.records(findings.posts)
        yield from listings_without(self._inventory, findings.erased)
