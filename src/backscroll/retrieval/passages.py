"""Reading the passages of ranked chunks, and writing them as hits."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple

from backscroll.chunking.conversation import is_question
from backscroll.clock import DAY_MS
from backscroll.index.candidates import ChunkKey, Filters, ScopedIndex
from backscroll.index.chunks import Chunk, Kind, Place
from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.index.units import FILE
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.hits import Json, Line, Transcript, document_hit
from backscroll.retrieval.paging import PASSAGE_BREAK
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.view import View
from backscroll.scope.inert import make_inert
from backscroll.tuples import made

ANSWER_WITHIN_MS = 4 * DAY_MS  # a long weekend


class Passage(NamedTuple):
    """A ranked chunk with what a hit would show of it."""

    key: ChunkKey
    ranked: Ranked
    source: OpenSource
    chunk: Chunk
    content: Transcript | FileRow
    time_ms: int  # of its file, or its last message that passes the filters
    next_key: ChunkKey | None = None  # of the chunk that follows it, where that was looked up
    is_answer: bool = False  # it is shown for following a question that matched

    @property
    def chars(self) -> int:
        """No less than it will take."""
        return len(self.chunk.body) if isinstance(self.content, FileRow) else self.content.chars


_Stored = tuple[OpenSource, Chunk, Transcript | FileRow, int]  # those fields of a passage


class Passages:
    def __init__(
        self, view: View, index: ScopedIndex, filters: Filters, weigh: Callable[[str], float]
    ) -> None:
        self._zone = view.settings.zone
        self._sources = {(one.index.department, one.row.key): one for one in view.sources}
        self._index = index
        self._filters = filters
        self._weigh = weigh  # how much of the query a line holds
        self._read_ahead: dict[ChunkKey, _Stored] = {}
        self._written: dict[Transcript, Json] = {}

    def read_ahead(self, key: ChunkKey) -> None:
        """Read a chunk that is likely to be shown, and write it as a hit of its own."""
        if stored := self._read(key):
            self._read_ahead[key] = stored
            if isinstance(content := stored[2], Transcript):
                best = self._best_line(key.department, content.lines)
                self._written[content] = content.hit(best.post)

    def load(
        self, ranked: Iterable[Ranked], next_keys: Mapping[ChunkKey, ChunkKey]
    ) -> Iterator[Passage]:
        """Yield the passages in order. A file that is in several places takes one place."""
        seen: set[tuple[str, int]] = set()
        for one in ranked:
            key = one.candidate.key
            if (stored := self._read(key)) is None:
                continue
            passage = Passage(key, one, *stored, next_keys.get(key))
            if isinstance(file := passage.content, FileRow):
                copy = (
                    file.text_hash or file.bytes_hash or file.handle,
                    passage.chunk.place.offset,
                )
                if copy in seen:
                    continue
                seen.add(copy)
            yield passage

    def _read(self, key: ChunkKey) -> _Stored | None:
        """Return None if the chunk is gone, or none of its messages passes the filters."""
        if stored := self._read_ahead.get(key):
            return stored
        chunk = self._index.chunk(key)
        source = self._sources.get((key.department, chunk.place.source)) if chunk else None
        if chunk is None or source is None:
            return None
        place, filters = chunk.place, self._filters
        if place.kind == Kind.DOCUMENT:
            file = source.index.files.get(int(place.unit.removeprefix(FILE)))
            return file and (source, chunk, file, file.time_ms)
        passing = posts = source.index.messages.of_chunk(place)
        if filters.dated or filters.picks_messages:
            posts = list(filter(filters.in_period, posts))
            passing = [post for post in posts if filters.passes(key.department, post)]
        if not passing:
            return None
        empty = Transcript(source, self._zone, chunk.context.partition("\n")[2] or None)
        transcript = empty.with_lines(lines_of(posts, place))
        return source, chunk, transcript, max([post.time_ms for post in passing])

    def with_answers(self, passages: Iterable[Passage]) -> Iterator[Passage]:
        """Follow each passage that matched by its closing question with the next one."""
        seen: set[ChunkKey] = set()
        for one in passages:
            answer = self._answer(one)
            for passage in (one._replace(next_key=answer.key), answer) if answer else (one,):
                if passage.key in seen:
                    break
                seen.add(passage.key)
                yield passage

    def _answer(self, question: Passage) -> Passage | None:
        content = question.content
        if isinstance(content, FileRow) or not is_question(content.lines[-1].text):
            return None
        if self._best_line(question.key.department, content.lines) is not content.lines[-1]:
            return None
        for key in self._index.neighbours(question.key, 1, pause_ms=ANSWER_WITHIN_MS).after:
            if stored := self._read(key):
                return Passage(key, question.ranked, *stored, is_answer=True)
        return None

    def _best_line(self, department: str, lines: list[Line]) -> Line:
        """Return the line to cite: of those that pass the filters, that with most of the query."""
        if self._filters.picks_messages:
            lines = [line for line in lines if self._filters.passes(department, line.post)]
        if len(lines) == 1:
            return lines[0]
        weights = list(map(self._weigh, [line.text for line in lines]))
        return lines[weights.index(max(weights))]

    def hit(self, members: list[Passage], room: int) -> Json:
        """Write neighbouring passages as one hit of at most `room` characters."""
        hit = self._content(members, room)
        hit["score"] = round(max(one.ranked.score for one in members), 4)
        reasons = (["context"] if one.is_answer else one.ranked.matched for one in members)
        hit["matched"] = sorted({reason for own in reasons for reason in own})
        return hit | {"weak": True} if all(one.ranked.weak for one in members) else hit

    def _content(self, members: list[Passage], room: int) -> Json:
        first = members[0]
        if isinstance(first.content, FileRow):
            text = make_inert(PASSAGE_BREAK.join(member.chunk.body for member in members))
            return document_hit(
                first.source,
                first.content,
                self._zone,
                text=text[:room],
                offset=first.chunk.place.offset,
                locators=[first.chunk.place.locator],
            )
        transcript = first.content
        is_whole = len(members) == 1 and transcript.chars <= room
        if is_whole and transcript in self._written:
            return self._written.pop(transcript)
        lines = _joined_lines(members) if members[1:] else transcript.lines
        best = self._best_line(first.key.department, lines)
        if not is_whole:
            transcript = transcript.with_lines(lines, room)
            if best not in transcript.lines:
                transcript = transcript.with_lines(lines[lines.index(best) :], room)
            if not transcript.lines:
                transcript.add_start_of(best, room)
        return transcript.hit(best.post)


def lines_of(posts: Iterable[Post], place: Place) -> list[Line]:
    """Return what a chunk holds of its messages."""
    piece = slice(place.offset, place.offset + place.size if place.size else None)
    return made(Line, [(post, post.text[piece], place.offset) for post in posts])


def _joined_lines(members: list[Passage]) -> list[Line]:
    """Return the passages' lines, with the pieces of a long message joined again."""
    lines: list[Line] = []
    for member in members:
        assert isinstance(member.content, Transcript)
        for line in member.content.lines:
            if lines and lines[-1].post.id == line.post.id:
                line = lines[-1]._replace(text=lines.pop().text + line.text)
            lines.append(line)
    return lines


def newest_first(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Order passages by time. They come in order of their chunks' time, which is no earlier."""
    waiting: list[tuple[int, int, Passage]] = []
    for number, passage in zip(count(), passages):
        while waiting and -waiting[0][0] >= passage.ranked.candidate.time_ms:
            yield heapq.heappop(waiting)[2]
        heapq.heappush(waiting, (-passage.time_ms, number, passage))
    yield from (passage for _, _, passage in sorted(waiting))
