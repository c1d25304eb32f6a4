"""Paging: pure functions that cut a sequence of passages into pages, and the cursors between them.

The passages form one sequence whatever the page, and a cursor counts them. So nothing repeats,
although neighbours that meet on a page become one hit.
"""

import base64
import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from backscroll.errors import UsageError
from backscroll.index.candidates import ChunkKey
from backscroll.index.messages import Position

DEEPEST_HIT = 1000  # by relevance; `sort=newest` has no end but its last match
JOIN_WITHIN_RANKS = 6  # a chunk further down would overtake too many better ones by joining
PASSAGE_BREAK = "\n\n"


class Pageable(Protocol):
    @property
    def key(self) -> ChunkKey: ...
    @property
    def next_key(self) -> ChunkKey | None: ...
    @property
    def chars(self) -> int: ...


P = TypeVar("P", bound=Pageable)


class _Group(NamedTuple, Generic[P]):
    """Neighbouring passages in reading order, which become one hit."""

    rank: int
    members: list[P]


def paginate(
    passages: Iterable[P], *, cursor: str | None, limit: int, budget_chars: int
) -> tuple[list[list[P]], str | None]:
    """Return one page's passages, grouped into hits, and the next page's cursor."""
    skip = parse_cursor(cursor, int)[0] if cursor else 0
    groups: list[_Group[P]] = []
    room, next_cursor = budget_chars, None
    for rank, one in enumerate(islice(passages, skip, None), skip):
        near = [group for group in groups if rank - group.rank <= JOIN_WITHIN_RANKS]
        before = next((group for group in near if group.members[-1].next_key == one.key), None)
        after = next((group for group in near if one.next_key == group.members[0].key), None)
        joined = [group for group in (before, after) if group]
        room -= one.chars + len(PASSAGE_BREAK) * len(joined)
        # The first is shown even if it must be cut.
        if groups and (room < 0 or (len(groups) == limit and not joined)):
            next_cursor = make_cursor(rank)
            break
        members = [*(before.members if before else ()), one, *(after.members if after else ())]
        groups = [group for group in groups if all(group is not other for other in joined)]
        groups.append(_Group(min([rank, *(group.rank for group in joined)]), members))
    return [group.members for group in sorted(groups, key=lambda group: group.rank)], next_cursor


def just_after(position: Position) -> Position:
    """The least position past this one, as no id holds a control character."""
    return position[0], position[1] + "\x01"


def make_cursor(*values: int | str) -> str:
    return base64.urlsafe_b64encode(json.dumps(values).encode()).decode().rstrip("=")


def parse_cursor(cursor: str, *types: type) -> list[Any]:
    try:
        values = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        if [type(value) for value in values] == list(types) and all(
            0 <= value < 2**62 if isinstance(value, int) else value.encode() is not None
            for value in values
        ):
            return list(values)
    except (ValueError, TypeError, RecursionError):
        pass
    raise UsageError("That `cursor` is not from this call; repeat it with its own `next_cursor`.")
