"""Stretches of text, and the marker that replaces them."""

import re
from collections.abc import Iterable

MARKER = "[redacted]"

Span = tuple[int, int]

_MARKERS = re.compile(re.escape(MARKER))


def hide(text: str, spans: Iterable[Span]) -> str:
    """One marker for each group of overlapping spans. A marker already there is never cut up."""
    pieces, done = [], 0
    for start, end in sorted([*spans, *(match.span() for match in _MARKERS.finditer(text))]):
        if start >= done:
            pieces += [text[done:start], MARKER]
        if end > done:
            pieces.append("\n" * text.count("\n", max(start, done), end))
            done = end
    return "".join(pieces) + text[done:]
