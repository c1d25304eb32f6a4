"""Cutting one long text into pieces."""

import re

_BORDERS = tuple(map(re.compile, (r"\n\s*\n", r"\n", r"[.!?。…]\s+", r"\s+")))


def split_text(text: str, max_chars: int) -> list[str]:
    """Pieces that join back into `text`, cut at the best border in each one's second half."""
    pieces = []
    start = 0
    while len(text) - start > max_chars:
        end = _last_border(text, start + max_chars // 2, start + max_chars)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]] if text else []


def _last_border(text: str, earliest: int, latest: int) -> int:
    for border in _BORDERS:
        if ends := [match.end() for match in border.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
