"""XLSX, streamed. Calamine would be quicker, but it does not tell a cell's number format."""

import re
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from backscroll.extract import limits, nested
from backscroll.extract.blocks import Block, Paragraph, lay_out
from backscroll.extract.cells import built_in_format, display, display_iso, margin_text
from backscroll.extract.drawingml import Drawings
from backscroll.extract.number_format import show_text
from backscroll.extract.package import Package
from backscroll.extract.tables import UNSAVED_FORMULA, Grid, sheet_locator
from backscroll.extract.xmlstream import attribute, child, is_true
from backscroll.records import Section

_ESCAPED_CHARACTER = re.compile("_x([0-9A-Fa-f]{4})_")


def read(package: Package, part: str, job: limits.Job) -> Iterator[Section]:
    return _Workbook(package, part, job).sections()


class _Workbook:
    def __init__(self, package: Package, part: str, job: limits.Job) -> None:
        self._package, self._part, self._job = package, part, job
        self._records = package.records
        self._strings: list[str] = []
        self._formats: list[str] = []
        self._from_1904 = False
        for strings in package.linked(part, "sharedStrings"):
            self._strings = [_rich_text(item) for item in self._records(strings, "si")]
        for styles in package.linked(part, "styles"):
            self._formats = self._read_formats(styles)
        self._text_formats = {
            str(style): code
            for style, code in enumerate(self._formats)
            if show_text("a", code).strip() != "a"
        }

    def sections(self) -> Iterator[Section]:
        for properties in self._records(self._part, "workbookPr"):
            self._from_1904 |= is_true(properties.get("date1904"))
        for sheet in self._records(self._part, "sheet"):
            if not (link_id := attribute(sheet, "id")):
                continue  # a macro module
            if not (part := self._package.link(self._part, link_id).part):
                self._job.gaps.append("a sheet is missing")
                continue
            hidden = sheet.get("state", "visible") != "visible"
            locator = sheet_locator(sheet.get("name", ""), hidden=hidden)
            margins: list[str] = []
            yield from self._read_sheet(part, margins).sections(locator)
            yield from lay_out([*self._beside_cells(part), *map(Paragraph, margins)], locator)

    def _read_formats(self, part: str) -> list[str]:
        codes = {
            int(entry.get("numFmtId", 0)): entry.get("formatCode", "")
            for entries in self._records(part, "numFmts")
            for entry in entries
        }
        numbers = [
            int(style.get("numFmtId", 0))
            for styles in self._records(part, "cellXfs")
            for style in styles.iterfind("{*}xf")
        ]
        return [codes.get(number) or built_in_format(number) for number in numbers]

    def _read_sheet(self, part: str, margins: list[str]) -> Grid:
        grid, row = Grid(), 0
        for name, element in self._package.stream(part, {"row", "mergeCell", "headerFooter"}):
            if name == "row":
                row = max(row + 1, int(element.get("r", 0)))
                cells: list[str] = []
                column = -1
                for cell in element:
                    letters = cell.get("r", "").rstrip("0123456789")
                    column = _column(letters) if letters else column + 1
                    if len(cell) and (shown := self._shown(cell)):
                        cells += [""] * (column + 1 - len(cells))
                        cells[column] = shown
                grid.add(row, cells)
            elif name == "headerFooter":
                margins += dict.fromkeys(margin_text(margin.text or "") for margin in element)
            elif match := re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", element.get("ref", "")):
                grid.merge_down(int(match[2]), _column(match[1]), int(match[3]))
        return grid

    def _shown(self, cell: Element) -> str:
        kind, value, text = cell.get("t", "n"), None, None
        for part in cell:
            if part.tag.endswith("}is"):
                text = _rich_text(part)
            elif part.tag.endswith("}v"):
                value = part.text or ""
        if text is None and value and kind in ("s", "str", "inlineStr"):
            text = self._strings[int(value)] if kind == "s" else _unescape(value)
        if text is not None:
            code = self._text_formats.get(cell.get("s", ""))
            return show_text(text, code) if code else text
        if not value or kind == "e":
            if not value and (value is None or kind != "str") and child(cell, "f").tag:
                self._job.gaps.append(UNSAVED_FORMULA)
            return value or ""
        if kind == "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        style = int(cell.get("s", 0))
        code = self._formats[style] if style < len(self._formats) else ""
        if kind == "d":
            return display_iso(value, code)
        return display(value, code, from_1904=self._from_1904)

    def _beside_cells(self, sheet: str) -> Iterator[Block]:
        """A sheet's comments, text boxes, charts' titles and embedded objects."""
        for kind, part, _ in dict.fromkeys(self._package.links(sheet).values()):
            if not part:
                continue
            if kind == "comments":
                for comment in self._records(part, "comment"):
                    text = "".join(map(_rich_text, comment.iterfind("{*}text")))
                    yield Paragraph(f"Note on {comment.get('ref')}: {text}")
            elif kind == "drawing":
                drawings = Drawings(self._package, part, self._job, chart_data=False)
                yield from drawings.blocks(self._package.tree(part))
            elif kind in ("oleObject", "package"):
                yield nested.read_object(self._job, self._package.archive.read(part))


def _rich_text(item: Element) -> str:
    """The text and its runs, without the phonetic guides beside them."""
    parts = []
    for run in item:
        if run.tag.endswith("}t"):
            parts.append(run.text or "")
        elif run.tag.endswith("}r"):
            parts.append(child(run, "t").text or "")
    return _unescape("".join(parts))


def _unescape(text: str) -> str:
    return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)


@cache
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("not a column")
    return sum((int(letter, 36) - 9) * 26**place for place, letter in enumerate(letters[::-1])) - 1
