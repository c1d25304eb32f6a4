"""A channel's whole history, newest first, missing no post that is alive throughout.

The server pages by time alone: `before` skips all that shares its anchor's millisecond, and posts
of one millisecond come in any order. So an anchor is always taken from a millisecond that has been
read to its end.
"""

from collections.abc import Generator, Iterator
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
_PASS_PAGE_SIZES = range(PAGE_SIZE, 80, -7)
_UNSETTLED_KEY = "unsettled:"  # and a millisecond that was read only in part; it holds the anchor


@dataclass
class Progress:
    """A walk under way, as it is saved."""

    cursor_ms: int  # where `since` takes over once the walk is done
    anchors: list[tuple[str, int]] = field(default_factory=list)  # id and time, the current last
    posts_read: int = 0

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
        self._tried_ms: set[int] = set()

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
                posts, _ = yield from self._read_millisecond(anchor, oldest_ms, page)
                if not posts:  # they, or the anchor, went while we read
                    retreats += 1
                    continue
            last = posts[-1]
            yield from self._range(
                posts, last["create_at"], end_ms, last["id"], page.hidden_until_ms
            )
            progress.anchors.append((last["id"], last["create_at"]))
            del progress.anchors[:-_ANCHORS_KEPT]
            progress.posts_read += len(posts)
            yield progress.checkpoint()
        raise BackscrollError("Posts keep vanishing from this channel as it is read; run again.")

    def settle(self) -> Generator[Record, None, bool]:
        """Try again what earlier reads got only in part. False if only a new walk can reach it."""
        for key, (anchor,) in self._inventory.checkpoints(_UNSETTLED_KEY).items():
            if (time_ms := int(key.removeprefix(_UNSETTLED_KEY))) in self._tried_ms:
                continue
            posts, whole = yield from self._read_millisecond(anchor, time_ms)
            if not posts:
                return False
            yield from self._converter.records(posts)
            if whole:
                yield Checkpoint(None, key)
        return True

    def forget_unsettled(self) -> Iterator[Record]:
        """A new walk meets every crowded millisecond again."""
        for key in self._inventory.checkpoints(_UNSETTLED_KEY):
            yield Checkpoint(None, key)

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
        ids -= {post["id"] for post in findings.posts if post.get("delete_at")}
        if findings.erased:
            yield Horizon(hidden_ms)  # the range is visible, whatever an earlier limit hid
        yield ListedMessages(frozenset(ids), start_ms, end_ms)

    def _read_millisecond(
        self, anchor: str | None, time_ms: int, first: Posts | None = None
    ) -> Generator[Record, None, tuple[list[Json], bool]]:
        """The posts of a millisecond that may fill a page, and whether they are surely all.

        Only offsets reach them, and their order may differ with each offset and page size. But
        every pass has as many rows as there are posts, so they are gathered until none is lacking.
        """
        self._tried_ms.add(time_ms)
        found: dict[str, Json] = {}
        rows = 0
        for size in _PASS_PAGE_SIZES:
            posts = list(self._pass(anchor, time_ms, size, first))
            if not posts:
                return [], False
            in_one_page = first is not None and len(posts) == len(first.posts) < PAGE_SIZE
            steady = len(posts) == rows
            found = (found if steady else {}) | {post["id"]: post for post in posts}
            if (in_one_page or steady) and len(found) >= len(posts):
                return list(found.values()), True
            rows, first = len(posts), None
        yield Checkpoint([anchor], f"{_UNSETTLED_KEY}{time_ms}")
        yield Failure(
            f"posts at {time_ms} ms",
            f"{rows} posts share one millisecond and Mattermost keeps reordering them, so some "
            "may be missing; run again, or import an export.",
        )
        return list(found.values()), False

    def _pass(
        self, anchor: str | None, time_ms: int, size: int, first: Posts | None
    ) -> Iterator[Json]:
        for number in count():
            if number == 0 and first is not None:
                posts = first.posts
            else:
                page = self._api.page(self._channel_id, before=anchor, number=number, size=size)
                posts = page.posts
            yield from (post for post in posts if post["create_at"] == time_ms)
            if not posts or posts[-1]["create_at"] < time_ms:
                return
