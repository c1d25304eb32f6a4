"""A document's sections to passages."""

import re
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, repeat
from typing import NamedTuple

from backscroll.chunking.splitting import split_text
from backscroll.records import Passage, Section

MAX_BODY_CHARS = 1400
MIN_BODY_CHARS = 400  # a cut leaves this much on each side, where the text allows
SHORT_BODY_CHARS = 300  # a shorter passage joins a neighbouring table or text, if there is room
MAX_HEADER_CHARS = 600  # a longer table header is shown whole once, then shortened
MAX_HEADING_CHARS = 100
PATH_SEPARATOR = " > "

_ROW_NOTE_CHARS = len("[part of row 10000000 of 10000000]\n\n")
_ROW_NOTE = re.compile(r"^\[(?:part of )?rows? [\d–]+ of \d+\]\n", re.MULTILINE)
_ROW = re.compile(r"^.*\S", re.MULTILINE)
# Places to cut, best first; a match's group number is its rank.
_PARAGRAPH, _SENTENCE_AND_LINE, _SENTENCE, _LINE, _WORD = range(1, 6)
_BORDER = re.compile(
    r"(\n(?:[ \t]*\n)++)|((?<=[.!?。])[ \t]*\n(?![ \t]*\n))|((?<=\D[.!?。]) +(?=\S))|(\n)"
)
# On a laid-out page a Korean line may end anywhere, even inside a word.
_POSSIBLE_WRAP = re.compile(r"(?<=[가-힣]) ?\n(?=[가-힣])")


class _Piece(NamedTuple):
    body: str
    offset: int
    rows: str | None = None  # `rows 41–80 of 500`


def chunk_document(title: str, sections: Sequence[Section]) -> list[Passage]:
    """Cut at headings, pages, paragraphs and rows. No text is lost, and none is reordered."""
    passages = []
    for place, pieces in _pieces_by_place(sections):
        path = [_shorten(heading, MAX_HEADING_CHARS) for heading in place.headings]
        context = PATH_SEPARATOR.join(filter(None, [title, *path]))
        where = place.locator or (f"heading {PATH_SEPARATOR.join(path)}" if path else None)
        caution = "approximate (OCR)" if place.approximate else None
        for piece in pieces:
            locator = ", ".join(filter(None, [where, piece.rows, caution]))
            passages.append(Passage(context, piece.body, piece.offset, locator or None))
    return passages


def without_row_note(body: str) -> str:
    """What is indexed of a body. With the note, one more row would re-embed a whole table."""
    return _ROW_NOTE.sub("", body) if "]\n" in body else body


def _pieces_by_place(sections: Sequence[Section]) -> list[tuple[Section, list[_Piece]]]:
    places: list[tuple[Section, list[_Piece]]] = []
    offset = 0
    for section, rows_before, row_count in _with_row_counts(sections):
        place = section._replace(text="", table_header=None)
        if not places or places[-1][0] != place:
            places.append((place, []))
        pieces = places[-1][1]
        header = section.table_header
        if (
            header
            and not rows_before
            and (len(header) > MAX_HEADER_CHARS or not section.text.strip())
        ):
            _extend(pieces, _prose(header, offset, laid_out=False))
            offset += len(header)
        if header is None:
            laid_out = section.approximate or "page " in (section.locator or "")
            _extend(pieces, _prose(section.text, offset, laid_out=laid_out))
        else:
            header = _shorten(header, MAX_HEADER_CHARS)
            _extend(pieces, _table(section.text, header, offset, rows_before, row_count))
        offset += len(section.text)
    return places


def _with_row_counts(sections: Sequence[Section]) -> Iterator[tuple[Section, int, int]]:
    """Each section, the rows of its table that come before it, and all the rows of that table.

    A very long table comes in several sections, all but the last ending in a line break.
    """
    parts: list[Section] = []
    for section, following in pairwise(chain(sections, [Section("")])):
        parts.append(section)
        is_table = section.table_header is not None
        if is_table and section.text.endswith("\n") and section[1:] == following[1:]:
            continue
        counts = [sum(1 for _ in _ROW.finditer(part.text)) if is_table else 0 for part in parts]
        yield from zip(parts, accumulate(counts, initial=0), repeat(sum(counts)))
        parts = []


def _extend(pieces: list[_Piece], following: Iterator[_Piece]) -> None:
    """Keep a caption or a note with its table. A passage holds one table, for its locator."""
    if (first := next(following, None)) is None:
        return
    if pieces and not (pieces[-1].rows and first.rows):
        last = pieces[-1]
        body = f"{last.body}\n\n{first.body}"
        if min(len(last.body), len(first.body)) < SHORT_BODY_CHARS and len(body) <= MAX_BODY_CHARS:
            first = _Piece(body, pieces.pop().offset, last.rows or first.rows)
    pieces.append(first)
    pieces.extend(following)


def _prose(text: str, offset: int, *, laid_out: bool) -> Iterator[_Piece]:
    masked = _POSSIBLE_WRAP.sub(lambda wrap: "_" * len(wrap[0]), text) if laid_out else text
    for start, end in _prose_spans(masked, MAX_BODY_CHARS):
        if body := text[start:end].rstrip().lstrip("\n"):
            yield _Piece(body, offset + start)


def _prose_spans(text: str, max_chars: int) -> Iterator[tuple[int, int]]:
    positions, ranks = array("q", [0]), bytearray([_PARAGRAPH])
    found = ((match.end(), match.lastindex or _LINE) for match in _BORDER.finditer(text))
    for position, rank in chain(found, [(len(text), _PARAGRAPH)]):
        if position - positions[-1] > max_chars:
            for part in split_text(text[positions[-1] : position], max_chars // 4)[:-1]:
                positions.append(positions[-1] + len(part))
                ranks.append(_WORD)
        if position > positions[-1]:
            positions.append(position)
            ranks.append(rank)
    for first, last in _cut(text, positions, ranks, max_chars):
        yield positions[first], positions[last]


def _table(
    text: str, header: str, offset: int, rows_before: int, row_count: int
) -> Iterator[_Piece]:
    starts = array("q", (row.start() for row in _ROW.finditer(text)))
    starts.append(len(text))
    room_chars = MAX_BODY_CHARS - len(header) - _ROW_NOTE_CHARS
    for first, last in _cut(text, starts, repeat(_LINE), room_chars):
        shown = text[starts[first] : starts[last]].rstrip()
        low, high = rows_before + first + 1, rows_before + last
        numbers = f"rows {low}–{high}" if high > low else f"row {high}"
        rows = f"{numbers} of {row_count}"
        spans = [(0, len(shown))]
        if len(shown) > room_chars:
            rows, spans = f"part of {rows}", list(_prose_spans(shown, room_chars))
        for start, end in spans:
            if part := shown[start:end].rstrip():
                body = "\n".join(filter(None, [f"[{rows}]", header, part]))
                yield _Piece(body, offset + starts[first] + start, rows)


def _cut(
    text: str, positions: Sequence[int], ranks: Iterable[int], max_chars: int
) -> Iterator[tuple[int, int]]:
    """Pairs of indexes into `positions`, each at most `max_chars` apart unless they are adjacent.

    A long stretch is split at its best-ranked position, and a hash of the words there settles a
    tie. So the cuts depend on the text around them, and an edit does not shift all that follow.
    """
    costs = array("q")  # arrays, as a log may have millions of lines
    for (start, end), rank in zip(pairwise(positions), ranks, strict=False):
        costs.append(rank << 32 | zlib.crc32(text[start:end][:64].encode(errors="replace")))
    margin_chars = min(MIN_BODY_CHARS, max_chars // 3)
    stretches = [(0, len(costs))] if costs else []
    while stretches:
        first, last = stretches.pop()
        if last == first + 1 or positions[last] - positions[first] <= max_chars:
            yield first, last
            continue
        low = bisect_left(positions, positions[first] + margin_chars, first + 1, last)
        high = bisect_right(positions, positions[last] - margin_chars, first + 1, last)
        if low >= high:
            low, high = first + 1, last
        choices = costs[low:high]
        best = min(choices)
        # Repeated lines tie even in hash: the middle one keeps the work near n log n.
        cut = low - 1
        for _ in range(choices.count(best) // 2 + 1):
            cut = costs.index(best, cut + 1)
        stretches += [(cut, last), (first, cut)]


def _shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
