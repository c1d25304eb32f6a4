"""A channel's whole history, newest first, missing no post that is alive throughout.

The server pages by time alone: `before` skips all that shares its anchor's millisecond, and posts
of one millisecond come in any order. So an anchor is always taken from a millisecond that has been
read to its end.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import count

from backscroll.connectors.mattermost.absence import investigate
from backscroll.connectors.mattermost.api import PAGE_SIZE, Api, Posts
from backscroll.connectors.mattermost.posts import Converter
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.protocol import Inventory
from backscroll.errors import BackscrollError
from backscroll.records import END_OF_TIME, Checkpoint, Failure, Horizon, ListedMessages, Record

_ANCHORS_KEPT = 5  # when all of them have been erased, the walk starts again from the top
_MOST_RETREATS = 25
_MOST_PASSES = 5


@dataclass
class Progress:
    """A walk under way, as it is saved."""

    cursor_ms: int  # where `since` takes over once the walk is done
    anchors: list[tuple[str, int]] = field(default_factory=list)  # id and time, the current last
    posts_read: int = 0
    complete: bool = True

    def checkpoint(self) -> Checkpoint:
        return Checkpoint({"walk": asdict(self)})


class Walk:
    def __init__(
        self, api: Api, channel_id: str, inventory: Inventory, converter: Converter
    ) -> None:
        self._api = api
        self._channel_id = channel_id
        self._inventory = inventory
        self._converter = converter

    def run(self, progress: Progress) -> Iterator[Record]:
        """Read on from `progress`, which is kept up to date, to the channel's first post."""
        retreats = 0
        while retreats <= _MOST_RETREATS:
            anchor, end_ms = progress.anchors[-1] if progress.anchors else (None, END_OF_TIME)
            page = self._api.page(self._channel_id, before=anchor)
            if not page.posts:
                if anchor is None or page.hidden_until_ms or self._exists(anchor):
                    yield from self._finish(page.hidden_until_ms, end_ms, anchor)
                    return
                progress.anchors.pop()  # an erased anchor gives an empty page too
                retreats += 1
                continue
            oldest_ms = page.posts[-1]["create_at"]
            posts = [post for post in page.posts if post["create_at"] > oldest_ms]
            if not posts:
                posts, agreed = self._read_millisecond(anchor, page)
                if not posts:  # they, or the anchor, went while we read
                    retreats += 1
                    continue
                if not agreed:
                    progress.complete = False
                    yield _unsettled(posts)
            last = posts[-1]
            yield from self._range(
                posts, last["create_at"], end_ms, last["id"], page.hidden_until_ms
            )
            progress.anchors.append((last["id"], last["create_at"]))
            del progress.anchors[:-_ANCHORS_KEPT]
            progress.posts_read += len(posts)
            yield progress.checkpoint()
        raise BackscrollError("Posts keep vanishing from this channel as it is read; run again.")

    def _exists(self, post_id: str) -> bool:
        return bool(self._api.posts_by_ids([post_id]).posts)

    def _finish(self, hidden_until_ms: int, end_ms: int, anchor: str | None) -> Iterator[Record]:
        start_ms = hidden_until_ms + 1 if hidden_until_ms else 0
        yield Horizon(hidden_until_ms)
        yield from self._range([], start_ms, end_ms, anchor, hidden_until_ms)

    def _range(
        self, posts: list[Json], start_ms: int, end_ms: int, control_id: str | None, hidden_ms: int
    ) -> Iterator[Record]:
        """The records of a range that the server listed as holding exactly `posts`."""
        ids = {post["id"] for post in posts}
        absent = [each for each in self._inventory.messages(start_ms, end_ms) if each.id not in ids]
        findings = investigate(self._api, self._channel_id, absent, control_id)
        yield from self._converter.records(posts + findings.posts)
        ids |= {each.id for each in absent} - findings.erased
        ids -= {post["id"] for post in findings.posts if post["delete_at"]}
        if findings.erased:
            yield Horizon(hidden_ms)  # the range is visible, whatever an earlier limit hid
        yield ListedMessages(frozenset(ids), start_ms, end_ms)

    def _read_millisecond(self, anchor: str | None, first: Posts) -> tuple[list[Json], bool]:
        """All posts of the one millisecond that fills `first`, and whether that is certain.

        Only offsets reach them, and the order may change between requests. Two passes that agree,
        with no post twice, show that it did not.
        """
        time_ms = first.posts[0]["create_at"]
        found: dict[str, Json] = {}
        previous: set[str] | None = None
        for attempt in range(_MOST_PASSES):
            posts = list(self._pass(anchor, time_ms, None if attempt else first))
            if not posts:
                return [], False
            found |= {post["id"]: post for post in posts}
            ids = {post["id"] for post in posts}
            in_one_page = not attempt and len(posts) == len(first.posts) < PAGE_SIZE
            if len(ids) == len(posts) and (in_one_page or ids == previous):
                return posts, True
            previous = ids if len(ids) == len(posts) else None
        return list(found.values()), False

    def _pass(self, anchor: str | None, time_ms: int, first: Posts | None) -> Iterator[Json]:
        for number in count():
            if number == 0 and first is not None:
                posts = first.posts
            else:
                posts = self._api.page(self._channel_id, before=anchor, number=number).posts
            yield from (post for post in posts if post["create_at"] == time_ms)
            if not posts or posts[-1]["create_at"] < time_ms:
                return


def _unsettled(posts: list[Json]) -> Failure:
    return Failure(
        f"posts at {posts[0]['create_at']} ms",
        f"At least {len(posts)} posts share one millisecond and Mattermost keeps reordering them, "
        "so some may be missing; run again, or import an export.",
    )
