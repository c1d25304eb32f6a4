"""A period in order, page by page: a search with filters and no query."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from backscroll.chunking.conversation import PAUSE_MS, topic_of
from backscroll.index.candidates import Filters
from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.lookup.sources import OpenSource
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.hits import Json, Line, Page, Transcript, document_hit
from backscroll.retrieval.paging import just_after, make_cursor, parse_cursor
from backscroll.retrieval.view import View
from backscroll.scope.inert import make_inert

FIRST_FETCH_ROWS = 4  # of each source, since a department may have hundreds
HIT_CHARS = 3000
DOCUMENT_PREVIEW_CHARS = 300

_Order = tuple[int, str, str]  # time, item, source: the same on every page


class _Event(NamedTuple):
    order: _Order
    source: OpenSource
    item: Post | FileRow


def list_period(
    view: View, filters: Filters, arguments: SearchArguments, budget_chars: int
) -> Page:
    """A page is an unbroken stretch of time, with its messages grouped by conversation."""
    back = arguments.sort == "newest"
    resume, offset = None, 0
    if arguments.cursor:
        time_ms, item_id, handle, offset = parse_cursor(arguments.cursor, int, str, str, int)
        resume = (time_ms, item_id, handle)
    events = heapq.merge(
        *(
            _events(source, filters._replace(kind=kind), resume, back)
            for source in view.sources
            for kind in ("conversation", "document")
            if filters.kind in (None, kind)
        ),
        key=lambda event: event.order,
        reverse=back,
    )
    page = _Grouping(view, arguments.limit, budget_chars)
    for event in events:
        if (rest := page.add(event, offset if event.order == resume else 0)) is not None:
            return Page(page.hits(back), make_cursor(*event.order, rest))
    return Page(page.hits(back))


def _events(
    source: OpenSource, filters: Filters, resume: _Order | None, back: bool
) -> Iterator[_Event]:
    index, row = source.index, source.row
    start, end = (filters.start_ms, ""), (filters.end_ms, "")
    if resume and back:
        end = min(end, just_after(resume[:2]) if row.handle <= resume[2] else resume[:2])
    elif resume:
        start = max(start, just_after(resume[:2]) if row.handle < resume[2] else resume[:2])
    rows = FIRST_FETCH_ROWS
    while items := index.period(row.key, filters, start, end, rows, back=back):
        ordered: list[Post | FileRow] = [*items]
        ordered.sort(key=lambda item: item.position, reverse=back)
        yield from (_Event((*item.position, row.handle), source, item) for item in ordered)
        last = ordered[-1].position
        start, end = (start, last) if back else (just_after(last), end)
        rows *= 2


class _Grouping:
    def __init__(self, view: View, limit: int, budget_chars: int) -> None:
        self._zone = view.settings.zone
        self._limit = limit
        self._room = budget_chars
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
        opening, *more = source.index.chunks.of_file(source.row.key, file.key, 0, 2)
        text = make_inert(opening.body)
        size = min(len(text) + bool(more), DOCUMENT_PREVIEW_CHARS)
        if self._groups and (len(self._groups) == self._limit or size > self._room):
            return 0
        size = min(size, self._room)
        if more or len(text) > size:
            text = text[: size - 1] + "…"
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
                group = group.with_lines(reversed(group.lines))
            hit = group.hit() if isinstance(group, Transcript) else group
            hits.append(hit | {"matched": ["filter"]})
        return hits


def _paused(group: Transcript, post: Post) -> bool:
    return abs(post.time_ms - group.lines[-1].post.time_ms) > PAUSE_MS
