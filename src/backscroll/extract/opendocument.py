"""ODT, ODP and ODS. Their cells are stored as shown, so no number format need be applied."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from backscroll.extract import limits
from backscroll.extract.outline import Outline
from backscroll.extract.tables import Grid
from backscroll.extract.xmlstream import attribute, elements, local_name, member
from backscroll.records import Section

_MAX_ROWS = 1 << 20
_MANIFEST = "META-INF/manifest.xml"
# Deleted text, embedded pictures, templates and a comment's byline are not what a reader sees.
_UNSEEN = re.compile(r".*\}(tracked-changes|binary-data|.*-source|note-citation)|.*purl\.org.*")
_ASIDES = ("note", "annotation", "frame", "custom-shape")


def read(package: ZipFile) -> Iterator[Section]:
    if _MANIFEST in package.namelist() and b"encryption-data" in package.read(_MANIFEST):
        raise limits.encrypted()
    media_type = package.read("mimetype")
    content = member(package, "content.xml")
    if b".spreadsheet" in media_type:
        yield from _read_sheets(content)
    elif b".text" in media_type:
        outline = Outline()
        for _, body in elements(content, {"body"}):
            _walk(body, outline)
        yield from outline.sections()
    else:
        for number, (_, slide) in enumerate(elements(content, {"page"}), 1):
            limits.check_pages(number)
            outline = Outline(f"slide {number}")
            _walk(slide, outline)
            yield from outline.sections()


def _read_sheets(content: Iterable[bytes]) -> Iterator[Section]:
    grid, row = Grid(), 0
    for name, element in elements(content, {"table-row"}, ends={"table"}):
        if name == "table":
            yield from grid.sections(f"sheet {attribute(element, 'name')}")
            grid, row = Grid(), 0
        else:
            row = _add_row(grid, row, element)


def _add_row(grid: Grid, row: int, element: Element) -> int:
    """Returns the next row's number."""
    cells: list[str] = []
    column = 0
    for cell in element:
        repeats = int(attribute(cell, "number-columns-repeated") or 1)
        stored = attribute(cell, "value") or attribute(cell, "date-value")
        if text := _text(cell).strip() or stored.strip():
            cells += [""] * (min(column, limits.MAX_COLUMNS) - len(cells))
            cells += [text] * min(repeats, max(1, limits.MAX_COLUMNS - len(cells)))
            spanned_rows = int(attribute(cell, "number-rows-spanned") or 1)
            grid.merge_down(row, column, row + spanned_rows - 1)
        column += repeats
    next_row = row + int(attribute(element, "number-rows-repeated") or 1)
    if cells and next_row - row > _MAX_ROWS:
        raise limits.oversized(f"it repeats a row over {_MAX_ROWS:,} times")
    for number in range(row, next_row) if cells else ():
        grid.add(number, cells)
    return next_row


def _walk(parent: Element, outline: Outline) -> None:
    for element in parent:
        name = local_name(element)
        if name == "h":
            outline.heading(int(attribute(element, "outline-level") or 1), _text(element))
        elif name == "frame" and attribute(element, "class") == "title":
            outline.heading(1, _text(element))
        elif name == "p":
            outline.paragraph(_text(element))
        elif name == "table":
            grid, row = Grid(), 0
            for row_element in _rows(element):
                row = _add_row(grid, row, row_element)
            outline.table(grid)
        elif name == "notes":
            if notes := _text(element).strip():
                outline.paragraph(f"Notes: {notes}")
        elif not _UNSEEN.fullmatch(element.tag):
            _walk(element, outline)


def _rows(parent: Element) -> Iterator[Element]:
    for element in parent:
        if local_name(element) == "table-row":
            yield element
        else:
            yield from _rows(element)


def _text(element: Element) -> str:
    """All the text inside, with notes and text boxes after the sentence that anchors them."""
    parts, asides = [element.text or ""], []
    for child in element:
        name = local_name(child)
        if name in ("s", "tab"):
            parts.append(" ")
        elif name == "line-break":
            parts.append("\n")
        elif name in _ASIDES:
            asides.append("\n" + _text(child))
        elif not _UNSEEN.fullmatch(child.tag):
            parts.append(_text(child) + ("\n" if name in ("p", "h") else ""))
        parts.append(child.tail or "")
    return "".join(parts + asides)
