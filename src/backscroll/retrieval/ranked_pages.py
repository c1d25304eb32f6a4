"""The page of a ranking that a cursor asks for, at any size."""

from collections.abc import Iterable
from copy import copy
from itertools import chain, islice, tee

from backscroll.errors import UsageError
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.hits import Json, Line, Page, Transcript
from backscroll.retrieval.later import LaterFinder, within
from backscroll.retrieval.paging import make_cursor, paginate, parse_cursor
from backscroll.retrieval.passages import Passage, Passages

LATER_SHARE = 1 / 3  # of `max_result_chars`, the most that one hit's `later` takes

_Place = tuple[int, int]  # in a passage: a line, and a character of that line or of a document


class RankedPages:
    """A cursor counts passages. Where `max_result_chars` split one, it also says where."""

    def __init__(
        self,
        passages: Passages,
        ordered: Iterable[Passage],
        later: LaterFinder,
        arguments: SearchArguments,
        cursor: str,
    ) -> None:
        self._passages, self._later, self._arguments = passages, later, arguments
        self._ordered = tee(ordered, 1)[0]  # each copy starts afresh, and reads nothing twice
        self._rank, self._place = _parse(cursor)
        matched = (one for one in copy(self._ordered) if not one.is_answer)
        if arguments.sort == "newest":  # the best match is then seldom the first
            first = islice(matched, arguments.limit)
            matched = (one for one in sorted(first, key=lambda one: -one.ranked.score))
        self._top = {one.key: one for one in later.leaders(matched)}

    def page(self, budget_chars: int) -> Page:
        ordered = copy(self._ordered)
        earlier = list(islice(ordered, self._rank))
        if (whole := next(ordered, None)) is None:
            return Page([])
        first = self._from(whole, self._place)
        if first is not whole:
            self._top.pop(first.key, None)  # its `later` came with its start
        if budget_chars < min(first.chars, self._arguments.budget_chars):
            part, (line, offset) = self._start_of(first, budget_chars)
            if (line, offset) != (0, 0):
                place = self._place[0] + line, offset + (0 if line else self._place[1])
                return Page([self._hit([part], budget_chars)], make_cursor(self._rank, *place))
        groups, following = paginate(
            chain(earlier, [first], ordered),
            cursor=make_cursor(self._rank),
            limit=self._arguments.limit,
            budget_chars=budget_chars,
        )
        return Page([self._hit(members, budget_chars) for members in groups], following)

    def _hit(self, members: list[Passage], room: int) -> Json:
        hit = self._passages.hit(members, room)
        if leaders := [self._top[one.key] for one in members if one.key in self._top]:
            later = self._later.find(max(leaders, key=lambda one: one.ranked.score), members)
            if bound := self._arguments.max_result_chars:
                later = within(later, int(bound * LATER_SHARE))
            if later:
                hit["later"] = later
            # Callers written for 0.1.0, such as its Hermes plugin, look only at the hit's own mark.
            if any(one.get("restricted") for one in later):
                hit["restricted"] = True
        return hit

    def _from(self, passage: Passage, place: _Place) -> Passage:
        """Return the passage from a place on."""
        number, offset = place
        if place == (0, 0):
            return passage
        if not isinstance(whole := passage.content, Transcript):
            return _with_body(passage, passage.chunk.body[offset:])
        # An edit may have shortened it since the last page.
        first, *rest = whole.lines[number:] or whole.lines[-1:]
        first = Line(first.post, first.text[offset:], first.offset + offset)
        return passage._replace(content=whole.with_lines([first, *rest]))

    def _start_of(self, passage: Passage, room: int) -> tuple[Passage, _Place]:
        """Return what fits of a passage, and where the rest begins: (0, 0) if nothing is left."""
        if not isinstance(whole := passage.content, Transcript):
            return _with_body(passage, passage.chunk.body[:room]), (0, room)
        lines = whole.lines
        if (part := whole.with_lines(lines, room)).lines:
            return passage._replace(content=part), (len(part.lines) % len(lines), 0)
        first, size = lines[0], min(room, len(lines[0].text))
        while size > 1 and len(part.render(first._replace(text=first.text[:size]))) > room:
            size = size * 9 // 10
        part = whole.with_lines([first._replace(text=first.text[:size])])
        place = (0, size) if size < len(first.text) else (1 % len(lines), 0)
        return passage._replace(content=part), place


def _with_body(passage: Passage, body: str) -> Passage:
    return passage._replace(chunk=passage.chunk._replace(body=body))


def _parse(cursor: str) -> tuple[int, _Place]:
    if not cursor:
        return 0, (0, 0)
    try:
        rank, line, offset = parse_cursor(cursor, int, int, int)
    except UsageError:
        return parse_cursor(cursor, int)[0], (0, 0)
    return rank, (line, offset)
