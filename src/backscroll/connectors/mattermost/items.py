"""A read of given posts and threads of one channel."""

from collections.abc import Collection, Iterator

from backscroll.connectors.longevity import Pace
from backscroll.connectors.mattermost.absence import investigate
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.posts import Converter
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.transport import Refused
from backscroll.connectors.protocol import Inventory, StoredMessage, listings_without
from backscroll.records import Failure, Record, Source

# Where an administrator turns rate limiting on, it allows 10 a second and bursts of 100.
REQUESTS_PER_SECOND = 8
BURST = 50


class ItemRead:
    def __init__(self, api: Api, pace: Pace, source: Source, inventory: Inventory) -> None:
        self._api = api
        self._pace = pace
        self._source = source
        self._inventory = inventory
        self._posts: dict[str, Json] = {}
        self._erased: set[str] = set()

    def run(self, items: Collection[str], threads: Collection[str]) -> Iterator[Record]:
        wanted = set(items)
        for post_id in threads:
            wanted |= self._read_thread(post_id)
        self._look_up(wanted)
        # Deleting a thread's first post deletes its replies, and no event names them.
        gone = self._erased | {key for key, post in self._posts.items() if post.get("delete_at")}
        self._look_up({reply.id for root in gone for reply in self._inventory.replies(root)})

        unknown = [key for key in items if not (key in self._posts or self._inventory.message(key))]
        posts = sorted(self._posts.values(), key=lambda post: post["create_at"], reverse=True)
        yield from Converter(self._api, self._source).records(posts)
        yield from listings_without(self._inventory, self._erased)
        for post_id in unknown:  # erased at once, or not yet on the replica that answered
            yield Failure(f"post {post_id}", "Mattermost does not show it yet; sync again.")

    def _read_thread(self, post_id: str) -> set[str]:
        """Fetch the thread's live posts, and return the ids of its stored ones."""
        stored = self._inventory.message(post_id)
        root_id = (stored and stored.root_id) or post_id
        if root_id not in self._posts:
            self._pace.wait()
            try:
                posts = self._api.thread(root_id).posts
            except Refused:  # deleted, hidden or forbidden: the look-up tells which
                posts = []
            self._posts |= {p["id"]: p for p in posts if p["channel_id"] == self._source.id}
        root_id = self._posts.get(root_id, {}).get("root_id") or root_id
        return {root_id, *(reply.id for reply in self._inventory.replies(root_id))}

    def _look_up(self, ids: set[str]) -> None:
        # A post that is not stored gets the time 0, at which nothing counts as erased.
        asked = [
            self._inventory.message(post_id) or StoredMessage(post_id, 0, None)
            for post_id in sorted(ids - self._posts.keys() - self._erased)
        ]
        if asked:
            self._pace.wait()
            findings = investigate(self._api, self._source.id, asked)
            self._posts |= {post["id"]: post for post in findings.posts}
            self._erased |= findings.erased
