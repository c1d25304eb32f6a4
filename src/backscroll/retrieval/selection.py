"""Ranked chunks to a page of hits that fits its limits."""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice
from typing import NamedTuple

from backscroll.index.chunks import Chunk, Kind
from backscroll.index.files import FileRow
from backscroll.index.terms import analyse
from backscroll.index.units import FILE
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.hits import Json, Line, Page, Transcript, document_hit
from backscroll.retrieval.query import Term
from backscroll.retrieval.ranking import Ranked
from backscroll.retrieval.refs import make_cursor, parse_cursor
from backscroll.retrieval.view import OpenSource, View
from backscroll.scope.inert import make_inert

# `newest` orders by time the hits that score at least this share of the best one's score.
NEWEST_SHARE = 0.5
NEWEST_POOL = 300
DEEPEST_HIT = 1000


class _Found(NamedTuple):
    ranked: Ranked
    source: OpenSource
    chunk: Chunk
    content: list[Line] | FileRow
    topic: str | None = None

    @property
    def latest_ms(self) -> int:
        if isinstance(self.content, FileRow):
            return self.content.time_ms
        return max(line.post.time_ms for line in self.content)


class Selection:
    def __init__(self, view: View, filters: Filters, terms: dict[str, Term]) -> None:
        self._zone: tzinfo = view.settings.zone
        self._sources = {(one.index.department, one.row.key): one for one in view.sources}
        self._filters = filters
        self._terms = terms

    def page(self, ranked: Iterator[Ranked], arguments: SearchArguments) -> Page:
        skip = parse_cursor(arguments.cursor, int)[0] if arguments.cursor else 0
        found = self._distinct(ranked)
        if arguments.sort == "newest":
            found = _newest_first(found)
        hits: list[Json] = []
        room = arguments.budget_chars
        for one in islice(found, skip, DEEPEST_HIT):
            full = len(hits) == arguments.limit
            if full or (hit := self._hit(one, room, may_cut=not hits)) is None:
                return Page(hits, make_cursor(skip + len(hits)))
            hit |= {"score": round(one.ranked.score, 4), "matched": one.ranked.matched}
            hits.append(hit | {"weak": True} if one.ranked.weak else hit)
            room -= len(hit["text"])
        return Page(hits)

    def _distinct(self, ranked: Iterator[Ranked]) -> Iterator[_Found]:
        """The same file in several places takes one place."""
        seen: set[tuple[str, int]] = set()
        for one in ranked:
            chunk = one.index.chunks.get(one.chunk_id)
            source = self._sources[one.index.department, chunk.place.source]
            if chunk.place.kind != Kind.DOCUMENT:
                if found := self._conversation(one, source, chunk):
                    yield found
            elif file := one.index.files.get(int(chunk.place.unit.removeprefix(FILE))):
                copy = (file.text_hash or file.bytes_hash or file.handle, chunk.place.offset)
                if copy not in seen:
                    seen.add(copy)
                    yield _Found(one, source, chunk, file)

    def _conversation(self, ranked: Ranked, source: OpenSource, chunk: Chunk) -> _Found | None:
        """The chunk's messages within the period, if one of them is by the author asked for."""
        place, filters = chunk.place, self._filters
        posts = source.index.messages.of_chunk(
            place.source, place.unit, place.start_ms, place.first_id, place.messages
        )
        within = [post for post in posts if filters.start_ms <= post.time_ms < filters.end_ms]
        authors = filters.authors_in(source.index.department)
        if not any(authors is None or post.author in authors for post in within):
            return None
        lines = [Line.of(post, place.offset, place.size) for post in within]
        topic = chunk.context.partition("\n")[2] or None
        trimmed = len(within) < len(posts) and "keyword" in ranked.matched
        if trimmed and not any(map(self._weight, lines)):
            return None  # it matched only by what was said outside the period
        return _Found(ranked, source, chunk, lines, topic)

    def _weight(self, line: Line) -> float:
        shared = self._terms.keys() & analyse(line.text).split()
        return sum(self._terms[text].weight * self._terms[text].telling for text in shared)

    def _hit(self, found: _Found, room: int, *, may_cut: bool) -> Json | None:
        if isinstance(found.content, FileRow):
            text, place = make_inert(found.chunk.body), found.chunk.place
            if len(text) > room and not may_cut:
                return None
            return document_hit(
                found.source,
                found.content,
                self._zone,
                text=text[:room],
                offset=place.offset,
                locators=[place.locator],
            )
        lines = found.content
        best = max(lines, key=self._weight)
        transcript = self._transcript(found, lines, room)
        if len(transcript.lines) < len(lines):
            if not may_cut:
                return None
            if best not in transcript.lines:
                transcript = self._transcript(found, lines[lines.index(best) :], room)
            if not transcript.lines:
                transcript.add_start_of(best, room)
        return transcript.hit(best.post)

    def _transcript(self, found: _Found, lines: list[Line], room: int) -> Transcript:
        transcript = Transcript(found.source, self._zone, found.topic)
        for line in lines:
            if not transcript.add(line, room - transcript.chars):
                break
        return transcript


def _newest_first(found: Iterator[_Found]) -> Iterator[_Found]:
    pool: list[_Found] = []
    for one in islice(found, NEWEST_POOL):
        if pool and one.ranked.score < pool[0].ranked.score * NEWEST_SHARE:
            break
        pool.append(one)
    return iter(sorted(pool, key=lambda one: -one.latest_ms))
