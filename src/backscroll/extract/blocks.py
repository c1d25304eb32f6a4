"""Paragraphs and tables as every office format has them, and how they become sections."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backscroll.extract.outline import Outline
from backscroll.extract.tables import Grid
from backscroll.records import Section

# A cell this long frames prose, as in most Korean forms, and is read as paragraphs.
MAX_CELL_CHARS = 1000
# Korean documents set a chapter's title in a table of one row.
_BANNER = re.compile(r"([Ⅰ-Ⅻ]|\d{1,2}|제 ?\d+ ?[장절]|(참고|붙임|별첨) ?\d*)\.? [^\d\s].{1,60}")
_BANNER_LEVEL = 2
_CONTENTS_ENTRY = re.compile(r"\t\s*\d+\s*$")
_PRIVATE_USE = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")  # bullets in symbol fonts
_GUIDED_WORD = re.compile(r"\s*EQ\b.*\\o[\\a-z ]*\(\\s\\(?:up|do) ?-?\d+ ?\((.*?)\)[,;](.*)\)\s*")


class Paragraph(NamedTuple):
    text: str
    heading_level: int = 0


@dataclass(slots=True)
class Cell:
    blocks: Sequence["Block"] = ()  # none, where a merged cell covers this one
    row_span: int = 1


class Table(NamedTuple):
    rows: list[list[Cell]]

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]]) -> "Table":
        return cls([[Cell([Paragraph(text)]) for text in row] for row in rows])


class Aside(NamedTuple):
    """A header, a footer or a note: its headings do not divide the document."""

    blocks: Sequence["Block"]


class Embedded(NamedTuple):
    """Another file, already read."""

    sections: list[Section]


Block = Paragraph | Table | Aside | Embedded


def with_guide(word: str, guide: str) -> str:
    """A word and the phonetic guide that is printed above it."""
    return f"{word}({guide})" if guide.strip() else word


def guided_word(field_code: str) -> str:
    """Older Word formats keep a word with a phonetic guide in the code of a field."""
    match = _GUIDED_WORD.fullmatch(field_code[:500])
    return with_guide(match[2], match[1]) if match else ""


def lay_out(blocks: Iterable[Block], locator: str | None = None) -> list[Section]:
    outline = Outline(locator)
    add_blocks(blocks, outline)
    return outline.sections()


def slide_locator(number: int, *, hidden: bool) -> str:
    return f"slide {number}" + " (hidden)" * hidden


def add_blocks(blocks: Iterable[Block], outline: Outline, *, framed: bool = False) -> None:
    for block in blocks:
        if isinstance(block, Paragraph):
            if block.heading_level and not (framed or _CONTENTS_ENTRY.search(block.text[-99:])):
                outline.heading(block.heading_level, text_of([block]))
            else:
                outline.paragraph(_PRIVATE_USE.sub(" ", block.text))
        elif isinstance(block, Table):
            _add_table(block, outline)
        elif isinstance(block, Aside):
            add_blocks(block.blocks, outline, framed=True)
        else:
            outline.insert(block.sections)


def text_of(blocks: Iterable[Block]) -> str:
    lines = []
    for block in blocks:
        if isinstance(block, Paragraph):
            lines.append(_PRIVATE_USE.sub(" ", block.text))
        elif isinstance(block, Table):
            lines += [text_of(cell.blocks) for row in block.rows for cell in row if cell.blocks]
        elif isinstance(block, Aside):
            lines.append(text_of(block.blocks))
    return "\n".join(lines).strip()


def embedded_in(blocks: Iterable[Block]) -> list[Embedded]:
    found = []
    for block in blocks:
        if isinstance(block, Embedded):
            found.append(block)
        elif isinstance(block, Table):
            found += embedded_in(b for row in block.rows for cell in row for b in cell.blocks)
        elif isinstance(block, Aside):
            found += embedded_in(block.blocks)
    return found


def _add_table(table: Table, outline: Outline) -> None:
    grid = Grid()
    embedded: list[Embedded] = []
    for number, row in enumerate(table.rows):
        texts = [text_of(cell.blocks) for cell in row]
        is_only_row = len(table.rows) == 1
        if is_only_row and _BANNER.fullmatch(banner := " ".join(" ".join(texts).split())):
            outline.heading(_BANNER_LEVEL, banner)
        elif (is_only_row and sum(map(bool, texts)) == 1) or any(map(_is_frame, row, texts)):
            outline.table(grid)
            grid = Grid()
            for cell in row:
                add_blocks(cell.blocks, outline, framed=True)
            continue
        else:
            grid.add(number, texts)
            for column, cell in enumerate(row):
                grid.merge_down(number, column, number + cell.row_span - 1)
        embedded += embedded_in(block for cell in row for block in cell.blocks)
    outline.table(grid)
    add_blocks(embedded, outline)


def _is_frame(cell: Cell, text: str) -> bool:
    return len(text) > MAX_CELL_CHARS and len(cell.blocks) > 1
