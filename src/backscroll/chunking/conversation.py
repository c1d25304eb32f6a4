"""Messages to chunks.

A cut falls where a gap between two messages outranks every other gap within `REACH_CHARS` of it.
That depends on nothing farther away, so an edit changes only the chunks around it, and a stretch
of a channel can be chunked again without reading the rest.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol
from zlib import crc32

from backscroll.chunking.splitting import split_text

PAUSE_MS = 60 * 60 * 1000
REACH_CHARS = 350
MAX_CHARS = 1400
TOPIC_CHARS = 120
SPEAKER_CHARS = 10  # counted as a constant, so that renaming someone moves no cut
_MONTHS = "January February March April May June July August September October November December"
_MONTH_NAMES = _MONTHS.split()
_HEADER = re.compile(rf".* \d{{4}}-\d\d-\d\d (?:{'|'.join(_MONTH_NAMES)})\n")
# Korean chat often leaves the question mark out, and a smiley may follow one.
_QUESTION_END = re.compile(r"(?:[?？]|[나까]요|[인은한건]가요|[습입합됩]니까)[\Wㄱ-ㅣ]*$")


class Line(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def time_ms(self) -> int: ...
    @property
    def speaker(self) -> str: ...
    @property
    def text(self) -> str: ...


class Excerpt(NamedTuple):
    """`lines[start:end]`, or `size` characters from `offset` of one long message."""

    start: int
    end: int
    context: str
    body: str
    offset: int = 0
    size: int = 0


def topic_of(first_text: str) -> str:
    opening = " ".join(first_text[: TOPIC_CHARS * 4].split())
    return "".join(split_text(opening, TOPIC_CHARS)[:1]).strip()


def is_question(text: str) -> bool:
    return _QUESTION_END.search(text, max(0, len(text) - 10)) is not None


def without_header(text: str) -> str:
    """Return a chunk's text without the channel and day that open a conversation."""
    header = _HEADER.match(text)
    return text[header.end() :] if header else text


def stable_cuts(lines: Sequence[Line], *, thread: bool) -> list[int]:
    """Indexes of lines that start a chunk whatever comes before or after `lines`."""
    walls = [
        i
        for i, (before, after) in enumerate(pairwise(lines), 1)
        if len(before.text) > MAX_CHARS
        or len(after.text) > MAX_CHARS
        or (after.time_ms - before.time_ms > PAUSE_MS and not thread)
    ]
    cuts = list(walls)
    for start, end in pairwise([0, *walls, len(lines)]):
        if end - start > 1:
            cuts += [start + i for i in _local_peaks(lines[start:end])]
    return sorted(cuts)


def chunk_lines(
    lines: Sequence[Line], borders: Sequence[int], *, channel: str, zone: tzinfo, thread: bool
) -> Iterator[Excerpt]:
    """Chunk what lies between `borders`: stable cuts, or the conversation's two ends."""
    for left, right in pairwise(borders):
        for start, end in _within_limit(lines, left, right):
            first = lines[start]
            day = datetime.fromtimestamp(first.time_ms / 1000, zone)
            header = f"{channel} {day.date().isoformat()} {_MONTH_NAMES[day.month - 1]}"
            context = f"{header}\n{topic_of(lines[0].text)}" if thread and start else header
            if len(first.text) <= MAX_CHARS:
                body = "\n".join([f"{line.speaker}: {line.text}" for line in lines[start:end]])
                yield Excerpt(start, end, context, body)
                continue
            offset = 0
            for piece in split_text(first.text, MAX_CHARS):
                yield Excerpt(start, end, context, f"{first.speaker}: {piece}", offset, len(piece))
                offset += len(piece)
                if context == header:
                    context = f"{header}\n{topic_of(first.text)}"


def _rank(before: Line, after: Line) -> int:
    """Longer silences make better cuts, and the gap after a question the worst."""
    minutes = (after.time_ms - before.time_ms) // 60_000
    tier = 0 if is_question(before.text) else 1 + (minutes // 2).bit_length()
    return tier << 32 | crc32(after.id.encode()) * 0x9E3779B1 & 0xFFFFFFFF


def _positions(lines: Sequence[Line]) -> list[int]:
    return [0, *accumulate([len(line.text) + SPEAKER_CHARS for line in lines])]


def _local_peaks(lines: Sequence[Line]) -> Iterator[int]:
    at = _positions(lines)
    if at[-1] <= 2 * REACH_CHARS:
        return
    # The two ends outrank everything, which keeps cuts away from them.
    ranks = [1 << 62, *map(_rank, lines, lines[1:]), 1 << 62]
    for i in range(1, len(lines)):
        left, right = i - 1, i + 1
        while ranks[left] < ranks[i] and at[i] - at[left] <= REACH_CHARS:
            left -= 1
        if at[i] - at[left] <= REACH_CHARS:
            continue
        while ranks[right] <= ranks[i] and at[right] - at[i] <= REACH_CHARS:
            right += 1
        if at[right] - at[i] > REACH_CHARS:
            yield i


def _within_limit(lines: Sequence[Line], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cut an over-long stretch at its best gap, preferably one clear of both ends."""
    stack = [(start, end)] if end > start else []
    while stack:
        start, end = stack.pop()
        at = _positions(lines[start:end])
        if at[-1] <= MAX_CHARS or end - start == 1:
            yield start, end
            continue
        _, _, cut = max(
            (REACH_CHARS <= at[i - start] <= at[-1] - REACH_CHARS, _rank(lines[i - 1], lines[i]), i)
            for i in range(start + 1, end)
        )
        stack += [(cut, end), (start, cut)]
