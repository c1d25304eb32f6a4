"""Deriving chunks from stored records."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from backscroll.chunking import CHUNKER_VERSION
from backscroll.chunking.conversation import PAUSE_MS, chunk_lines, stable_cuts
from backscroll.chunking.document import chunk_document
from backscroll.index.chunks import Chunk, Kind, Place, text_hash
from backscroll.index.department import Index
from backscroll.index.messages import END, START, Position, Post
from backscroll.index.units import BOT_ANSWER, FILE, STREAM, THREAD
from backscroll.records import Passage

MARGIN_MESSAGES = 32
WINDOW_CHANGES = 4000  # bounds the messages held in memory


class Recipe(NamedTuple):
    """The settings that a source's chunks depend on."""

    timezone: str
    title: str
    version: int = CHUNKER_VERSION

    @classmethod
    def parse(cls, stored: str) -> "Recipe":
        return cls(*json.loads(stored))


@dataclass
class Changes:
    """Where records have changed since chunks were last made."""

    times: set[int] = field(default_factory=set)  # in the channel's own flow
    units: set[str] = field(default_factory=set)
    top_level_ids: list[str] = field(default_factory=list)  # any of them may head a thread

    def note_message(self, message_id: str, time_ms: int, root_id: str | None, bot: bool) -> None:
        if bot:
            self.units.add(BOT_ANSWER + message_id)
        if root_id is None:
            self.times.add(time_ms)
            self.top_level_ids.append(message_id)
        else:
            self.units.add(THREAD + root_id)

    def note_everything(self, index: Index, source: int) -> None:
        bots = {key for key, author in index.authors.of(source).items() if author.own_bot}
        for message in index.messages.scan(source):
            self.note_message(message.id, message.time_ms, message.root_id, message.author in bots)
        self.top_level_ids.clear()  # each thread has been noted through its replies
        self.units.update(f"{FILE}{file.key}" for file in index.files.of(source))
        for unit, start_ms in index.chunks.starts(source):
            if unit == STREAM:
                self.times.add(start_ms)
            else:
                self.units.add(unit)


class Difference(NamedTuple):
    stale: list[int]
    fresh: list[Chunk]


class Deriver:
    def __init__(self, index: Index, source: int, recipe: Recipe) -> None:
        self._index = index
        self._messages = index.messages
        self._source = source
        self._title = recipe.title
        self._zone = ZoneInfo(recipe.timezone)

    def differences(self, changes: Changes) -> Iterator[Difference]:
        """Yield the chunks to remove and to add for these changes. It writes nothing."""
        roots = self._messages.with_replies(self._source, changes.top_level_ids)
        times = set(changes.times)
        for unit in sorted(changes.units | {THREAD + root for root in roots}):
            # A first reply takes its root out of the channel's flow; removing the last returns it.
            if unit.startswith(THREAD) and (root := self._messages.get(self._source, unit[2:])):
                times.add(root.time_ms)
            yield self._compare(unit, self._unit_chunks(unit))
        for first_ms, last_ms in self._clusters(sorted(times)):
            yield self._stream_difference(first_ms, last_ms)

    def _compare(
        self, unit: str, chunks: Iterable[Chunk], start: Position = START, end: Position = END
    ) -> Difference:
        wanted = {chunk.place: chunk for chunk in chunks}
        stored = self._index.chunks.places(self._source, unit, start, end)
        stale = [chunk_id for chunk_id, place in stored if wanted.pop(place, None) is None]
        return Difference(stale, list(wanted.values()))

    def _unit_chunks(self, unit: str) -> Iterable[Chunk]:
        if unit.startswith(FILE):
            return self._file_chunks(unit)
        posts = self._messages.conversation(self._source, unit)
        borders = [0, *stable_cuts(posts, thread=True), len(posts)]
        return self._post_chunks(unit, posts, borders)

    def _clusters(self, times: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Group changed times that have few messages between them."""
        first = 0
        while first < len(times):
            last = first
            while last - first < WINDOW_CHANGES:
                reach = self._messages.time_ahead(self._source, times[last], MARGIN_MESSAGES)
                reached = min(bisect_right(times, reach) - 1, first + WINDOW_CHANGES)
                if reached == last:
                    break
                last = reached
            yield times[first], times[last]
            first = last + 1

    def _stream_difference(self, first_ms: int, last_ms: int) -> Difference:
        """Chunk again between two borders that no change can have moved.

        On each side that is the second cut or a pause. Without the pause, a channel that is all
        threads would be searched to its ends for a cut.
        """
        stream = partial(self._messages.stream, self._source)
        start, end = (first_ms, ""), (last_ms + 1, "")
        changed = stream(start, end)
        margin, reach_ms = MARGIN_MESSAGES, 4 * PAUSE_MS
        while True:
            earliest, latest = (first_ms - reach_ms, ""), (last_ms + reach_ms, "")
            before, after = stream(earliest, start, margin, back=True), stream(end, latest, margin)
            posts = before + changed + after
            cuts = stable_cuts(posts, thread=False)
            left = [cut for cut in cuts if cut < len(before)][-2:-1]
            right = [cut for cut in cuts if cut > len(posts) - len(after)][1:2]
            quiet_before_ms = (before[0].time_ms if before else first_ms) - earliest[0]
            quiet_after_ms = latest[0] - (after[-1].time_ms if after else last_ms)
            if (left or (len(before) < margin and quiet_before_ms > PAUSE_MS)) and (
                right or (len(after) < margin and quiet_after_ms > PAUSE_MS)
            ):
                break
            margin, reach_ms = margin * 2, reach_ms * 2
        low, high = left[0] if left else 0, right[0] if right else len(posts)
        borders = [low, *(cut for cut in cuts if low < cut < high), high]
        return self._compare(
            STREAM,
            self._post_chunks(STREAM, posts, borders),
            posts[low].position if left else earliest,
            posts[high].position if right else latest,
        )

    def _post_chunks(self, unit: str, posts: list[Post], borders: list[int]) -> Iterator[Chunk]:
        kind = Kind.BOT_ANSWER if unit.startswith(BOT_ANSWER) else Kind.CONVERSATION
        excerpts = chunk_lines(
            posts, borders, channel=self._title, zone=self._zone, thread=unit != STREAM
        )
        for start, end, context, body, offset, size in excerpts:
            members = posts[start:end]
            times = [post.time_ms for post in members]
            authors = ",".join(map(str, sorted({post.author for post in members})))
            place = Place(
                *(self._source, unit, int(kind), min(times), max(times), members[0].id),
                *(end - start, offset, size, f",{authors},", None, text_hash(context, body)),
            )
            yield Chunk(place, context, body)

    def _file_chunks(self, unit: str) -> Iterator[Chunk]:
        key = int(unit.removeprefix(FILE))
        file = self._index.files.get(key)
        if file is None or file.state == "forgotten":
            return
        passages = chunk_document(file.name, self._index.files.sections(key))
        authors = "" if file.author is None else f",{file.author},"
        for context, body, offset, locator in passages or [Passage("", file.name, 0, None)]:
            place = Place(
                *(self._source, unit, int(Kind.DOCUMENT), file.time_ms, file.time_ms, ""),
                *(0, offset, 0, authors, locator, text_hash(context, body)),
            )
            yield Chunk(place, context, body)
