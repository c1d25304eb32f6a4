"""Paging cursors."""

import base64
import json
from typing import Any

from backscroll.errors import UsageError
from backscroll.index.messages import Position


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
