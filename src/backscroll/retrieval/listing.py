"""A period in order, page by page: a search with filters and no query."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from backscroll.chunking.conversation import PAUSE_MS, topic_of
from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.filters import Filters
from backscroll.retrieval.hits import Json, Line, Page, Transcript, document_hit
from backscroll.retrieval.refs import make_cursor, parse_cursor
from backscroll.retrieval.view import OpenSource, View
from backscroll.scope.inert import make_inert

FETCH_ROWS = 200
HIT_CHARS = 3000
DOCUMENT_PREVIEW_CHARS = 300
_JUST_AFTER = "\x01"


class _Event(NamedTuple):
    order: tuple[int, str, str]  # time, item, source: the same on every page
    source: OpenSource
    item: Post | FileRow


def list_period(view: View, filters: Filters, arguments: SearchArguments) -> Page:
    """A page is an unbroken stretch of time, with its messages grouped by conversation."""
    back = arguments.sort == "newest"
    *resume, offset = (
        parse_cursor(arguments.cursor, int, str, str, int) if arguments.cursor else [0]
    )
    events = heapq.merge(
        *(
            _events(source, filters, kind, tuple(resume), back)
            for source in view.sources
            for kind in ("conversation", "document")
            if filters.kind in (None, kind)
        ),
        key=lambda event: event.order,
        reverse=back,
    )
    page = _Grouping(view, arguments)
    for event in events:
        start = offset if list(event.order) == resume else 0
        if (rest := page.add(event, start)) is not None:
            return Page(page.hits(back), make_cursor(*event.order, rest))
    return Page(page.hits(back))


def _events(
    source: OpenSource, filters: Filters, kind: str, resume: tuple[int | str, ...], back: bool
) -> Iterator[_Event]:
    index, row = source.index, source.row
    start, end = (filters.start_ms, ""), (filters.end_ms, "")
    if resume:
        time_ms, item_id, handle = int(resume[0]), str(resume[1]), str(resume[2])
        if back:
            end = min(end, (time_ms, item_id + _JUST_AFTER * (row.handle <= handle)))
        else:
            start = max(start, (time_ms, item_id + _JUST_AFTER * (row.handle < handle)))
    table = index.messages if kind == "conversation" else index.files
    authors = filters.authors_in(index.department)
    while items := table.period(row.key, start, end, FETCH_ROWS, authors=authors, back=back):
        ordered: list[Post | FileRow] = [*items]
        for item in sorted(ordered, key=lambda item: item.position, reverse=back):
            yield _Event((*item.position, row.handle), source, item)
            if back:
                end = item.position
            else:
                start = (item.time_ms, item.position[1] + _JUST_AFTER)


class _Grouping:
    def __init__(self, view: View, arguments: SearchArguments) -> None:
        self._zone = view.settings.zone
        self._limit = arguments.limit
        self._room = arguments.budget_chars
        self._groups: list[Transcript | Json] = []
        self._open: dict[tuple[str, str | None], Transcript] = {}

    def add(self, event: _Event, offset: int) -> int | None:
        """Returns None if the event went in whole, else the offset that the next page starts at."""
        if isinstance(event.item, FileRow):
            return self._add_file(event.source, event.item)
        source, post = event.source, event.item
        heads_thread = source.index.messages.with_replies(source.row.key, [post.id])
        thread = post.root_id or (post.id if heads_thread else None)
        group = self._open.get((source.row.handle, thread))
        if group is None or group.chars > HIT_CHARS or (not thread and _paused(group, post)):
            if len(self._groups) == self._limit:
                return offset
            root = source.index.messages.post(source.row.key, post.root_id or "")
            group = Transcript(source, self._zone, topic_of(root.text) if root else None)
        line, before, rest = Line.of(post, offset), group.chars, None
        if not group.add(line, self._room):
            if self._groups:
                return offset
            rest = group.add_start_of(line, self._room)
        if len(group.lines) == 1:
            self._groups.append(group)
            self._open[source.row.handle, thread] = group
        self._room -= group.chars - before
        return rest if rest is not None and rest < len(post.text) else None

    def _add_file(self, source: OpenSource, file: FileRow) -> int | None:
        assert file.key is not None
        opening = source.index.chunks.of_file(source.row.key, file.key, 0, 1)[0]
        text = make_inert(opening.body)[:DOCUMENT_PREVIEW_CHARS]
        if self._groups and (len(self._groups) == self._limit or len(text) > self._room):
            return 0
        text = text[: self._room]
        locators = [opening.place.locator]
        self._groups.append(
            document_hit(source, file, self._zone, text=text, offset=0, locators=locators)
        )
        self._room -= len(text)
        return None

    def hits(self, back: bool) -> list[Json]:
        hits = []
        for group in self._groups:
            if isinstance(group, Transcript) and back and len(group.lines) > 1:
                group = _forwards(group)
            hit = group.hit() if isinstance(group, Transcript) else group
            hits.append(hit | {"matched": ["filter"]})
        return hits


def _paused(group: Transcript, post: Post) -> bool:
    return abs(post.time_ms - group.lines[-1].post.time_ms) > PAUSE_MS


def _forwards(backwards: Transcript) -> Transcript:
    """The same lines, and so the same length, in the order that they were written."""
    transcript = Transcript(backwards.source, backwards.zone, backwards.topic)
    for line in reversed(backwards.lines):
        transcript.add(line, backwards.chars)
    return transcript
