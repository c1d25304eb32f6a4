"""XLSX, streamed. Calamine would be quicker, but it does not tell a cell's number format."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from backscroll.extract.cells import built_in_format, display, display_iso
from backscroll.extract.tables import Grid
from backscroll.extract.xmlstream import attribute, elements, member
from backscroll.records import Section

_WORKBOOK = "xl/workbook.xml"
_ESCAPED_CHARACTER = re.compile("_x([0-9A-Fa-f]{4})_")


def read(package: ZipFile) -> Iterator[Section]:
    return _Workbook(package).sections()


class _Workbook:
    def __init__(self, package: ZipFile) -> None:
        self._package = package
        self._members = {name.lower(): name for name in package.namelist()}
        self._links = self._links_from(_WORKBOOK)
        self._strings: list[str] = []
        self._formats: list[str] = []
        self._from_1904 = False
        for kind, part in self._links.values():
            if kind == "sharedStrings":
                self._strings = [_rich_text(item) for item in self._records(part, "si")]
            elif kind == "styles":
                self._formats = self._read_formats(part)

    def sections(self) -> Iterator[Section]:
        for properties in self._records(_WORKBOOK, "workbookPr"):
            self._from_1904 |= properties.get("date1904") in ("1", "true")
        for sheet in self._records(_WORKBOOK, "sheet"):
            if link := attribute(sheet, "id"):  # a macro module has none
                part, locator = self._links[link][1], f"sheet {sheet.get('name')}"
                yield from self._read_sheet(part).sections(locator)
                yield Section("\n\n".join(filter(None, self._notes(part))), locator)

    def _records(self, part: str, name: str) -> Iterator[Element]:
        return (element for _, element in elements(member(self._package, part), {name}))

    def _links_from(self, part: str) -> dict[str, tuple[str, str]]:
        """Each relationship's id, to its kind and the member that it names."""
        folder, name = posixpath.split(part)
        listing = self._members.get(f"{folder}/_rels/{name}.rels".lower())
        links = {}
        for link in self._records(listing, "Relationship") if listing else ():
            target = posixpath.join("/", folder, unquote(link.get("Target", "")))
            if found := self._members.get(posixpath.normpath(target).lstrip("/").lower()):
                links[link.get("Id", "")] = (posixpath.basename(link.get("Type", "")), found)
        return links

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

    def _read_sheet(self, part: str) -> Grid:
        grid, row = Grid(), 0
        for name, element in elements(member(self._package, part), {"row", "mergeCell"}):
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
            elif match := re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", element.get("ref", "")):
                grid.merge_down(int(match[2]), _column(match[1]), int(match[3]))
        return grid

    def _shown(self, cell: Element) -> str:
        kind, value = cell.get("t", "n"), ""
        for child in cell:
            if child.tag.endswith("}is"):
                return _rich_text(child)
            if child.tag.endswith("}v"):
                value = child.text or ""
        if not value or kind in ("str", "e", "inlineStr"):
            return _unescape(value)
        if kind == "s":
            return self._strings[int(value)]
        if kind == "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        style = int(cell.get("s", 0))
        code = self._formats[style] if style < len(self._formats) else ""
        if kind == "d":
            return display_iso(value, code)
        return display(value, code, from_1904=self._from_1904)

    def _notes(self, part: str) -> Iterator[str]:
        """A sheet's comments and text boxes."""
        for kind, linked in self._links_from(part).values():
            if kind == "comments":
                for comment in self._records(linked, "comment"):
                    text = "".join(map(_rich_text, comment.iterfind("{*}text")))
                    yield f"Note on {comment.get('ref')}: {text}"
            elif kind == "drawing":
                yield from map(_rich_text, self._records(linked, "p"))


def _rich_text(item: Element) -> str:
    """The text and its runs, without the phonetic guides beside them."""
    parts = []
    for child in item:
        if child.tag.endswith("}t"):
            parts.append(child.text or "")
        elif child.tag.endswith("}r"):
            parts.append(child.findtext("{*}t", ""))
    return _unescape("".join(parts))


def _unescape(text: str) -> str:
    return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)


@cache
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("not a column")
    return sum((int(letter, 36) - 9) * 26**place for place, letter in enumerate(letters[::-1])) - 1
