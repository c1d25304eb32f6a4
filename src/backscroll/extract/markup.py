"""HTML, and the XML forms in which ERP systems and Hangul export documents."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from xml.etree.ElementTree import Element

from backscroll.extract.cells import display, display_iso
from backscroll.extract.outline import Outline
from backscroll.extract.tables import Grid
from backscroll.extract.xmlstream import attribute, elements, pieces_of
from backscroll.records import Section

MAX_COLUMN_SPAN = 1000
_HTML_SUFFIXES = (".html", ".htm", ".xhtml", ".svg")
_EXPORT_SUFFIXES = (".xls", ".xlsx", ".doc", ".hwp", "")
_PROLOGUE = r"\s*(<\?[^>]*>\s*|<!--.*?-->\s*)*+"
_PAGE_START = re.compile(_PROLOGUE + r"<(!doctype html|html|head|body|meta|table)\b", re.I | re.S)
_WORKBOOK_START = re.compile(_PROLOGUE + r"<(\w+:)?Workbook\b[^>]*office:spreadsheet", re.S)
_HANGUL_START = re.compile(_PROLOGUE + r"(<!DOCTYPE |<)HWPML\b", re.S)
_HIDDEN = frozenset(["script", "style", "template", "xml"])
_BLOCK = re.compile(
    "p|div|li|[uod]l|d[td]|h[1-6r]|pre|blockquote|section|article|header|footer|nav|aside|main"
    "|title|caption|figcaption|address|summary|option|text|body"
)
_NAMED_FORMATS = {
    "General Number": "General",
    "General Date": "yyyy-mm-dd hh:mm",
    "Short Date": "yyyy-mm-dd",
    "Medium Date": "yyyy-mm-dd",
    "Long Date": "yyyy-mm-dd",
    "Short Time": "h:mm",
    "Medium Time": "h:mm",
    "Long Time": "h:mm:ss",
    "Fixed": "0.00",
    "Standard": "#,##0.00",
    "Currency": "#,##0.00",
    "Euro Currency": "€#,##0.00",
    "Percent": "0.00%",
    "Scientific": "0.00E+00",
}


def reader_for(text: str, suffix: str) -> Callable[[str], Iterator[Section]] | None:
    head = text[:8192]
    if _WORKBOOK_START.match(head):
        return read_spreadsheet_xml
    if _HANGUL_START.match(head):
        return read_hangul_xml
    exported_table = suffix in _EXPORT_SUFFIXES and re.search(r"<table\b", head, re.IGNORECASE)
    if suffix in _HTML_SUFFIXES or exported_table or _PAGE_START.match(head):
        return read_html
    return None


def read_html(text: str) -> Iterator[Section]:
    page = _Page()
    page.feed(text)
    page.close()
    return iter(page.outline.sections())


@dataclass
class _Table:
    grid: Grid = field(default_factory=Grid)
    row: int = 0
    cells: list[str] = field(default_factory=list)
    open_span: int = 0  # the columns of the cell being read; 0 between cells
    taken_until: dict[int, int] = field(default_factory=dict)  # column to last row of a rowspan
    is_layout: bool = False  # it holds tables or headings, so its cells are read as prose


class _Page(HTMLParser):
    """End tags are optional in HTML, so whatever begins also ends what cannot contain it."""

    def __init__(self) -> None:
        super().__init__()
        self.outline = Outline()
        self._text: list[str] = []
        self._tables: list[_Table] = []
        self._hidden_by: str | None = None
        self._heading_level = 0
        self._preformatted = False

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._text.append(data if self._preformatted else re.sub(r"\s+", " ", data))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_by or tag in _HIDDEN:
            self._hidden_by = self._hidden_by or tag
        elif tag == "br":
            self._text.append("\n")
        elif tag == "table":
            self._give_up_table()
            self._end_block()
            self._tables.append(_Table())
        elif tag in ("td", "th") and (table := self._data_table()):
            self._end_cell(table)
            self._start_cell(table, dict(attrs))
        else:
            if tag in ("h1", "h2"):
                self._give_up_table()
            self._border(tag)
            if re.fullmatch("h[1-6]", tag):
                self._heading_level = int(tag[1])
            self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by:
            self._hidden_by = None if tag == self._hidden_by else self._hidden_by
        elif tag == "table" and self._tables:
            self._border("tr")
            self.outline.table(self._tables.pop().grid)
        else:
            self._border(tag)
            self._preformatted &= tag != "pre"
            if re.fullmatch("h[1-6]", tag):
                self._heading_level = 0

    def close(self) -> None:
        # What is left begins with something unclosed. The parser would search for the end of
        # each such thing in turn, in quadratic time.
        rest = self.rawdata.replace("<!--", "")
        self.rawdata = rest[: rest.rfind(">") + 1] if rest.startswith("<") else rest
        super().close()
        self._hidden_by = None
        while self._tables:
            self.handle_endtag("table")
        self._end_block()

    def _data_table(self) -> _Table | None:
        return self._tables[-1] if self._tables and not self._tables[-1].is_layout else None

    def _border(self, tag: str) -> None:
        table = self._data_table()
        if table and tag in ("td", "th", "tr"):
            self._end_cell(table)
            if tag == "tr" and table.cells:
                table.grid.add(table.row, table.cells)
                table.row, table.cells = table.row + 1, []
        elif tag in ("td", "th", "tr") or _BLOCK.fullmatch(tag):
            if table and table.open_span:
                self._text.append("\n")
            else:
                self._end_block()

    def _start_cell(self, table: _Table, attributes: dict[str, str | None]) -> None:
        while table.taken_until.get(len(table.cells), -1) >= table.row:
            table.cells.append("")
        column = len(table.cells)
        table.open_span = min(_span(attributes.get("colspan")), MAX_COLUMN_SPAN)
        last_row = table.row + _span(attributes.get("rowspan")) - 1
        table.taken_until |= dict.fromkeys(range(column, column + table.open_span), last_row)
        table.grid.merge_down(table.row, column, last_row)

    def _end_cell(self, table: _Table) -> None:
        if table.open_span:
            table.cells += ["".join(self._text), *[""] * (table.open_span - 1)]
            table.open_span, self._text, self._heading_level = 0, [], 0
        else:
            self._end_block()

    def _give_up_table(self) -> None:
        if table := self._data_table():
            table.grid.add(table.row, table.cells)
            self.outline.table(table.grid)
            self._tables[-1] = _Table(is_layout=True)

    def _end_block(self) -> None:
        text, self._text = "".join(self._text), []
        if not self._preformatted:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        if self._heading_level:
            self.outline.heading(self._heading_level, text)
        else:
            self.outline.paragraph(text)


def _span(written: str | None) -> int:
    return max(1, int(match[0])) if (match := re.search(r"\d{1,7}", written or "")) else 1


def read_spreadsheet_xml(text: str) -> Iterator[Section]:
    """Excel 2003's SpreadsheetML."""
    formats: dict[str, str] = {}
    grid, row = Grid(), 0
    for name, element in elements(pieces_of(text), {"Style", "Row"}, ends={"Worksheet"}):
        if name == "Worksheet":
            yield from grid.sections(f"sheet {attribute(element, 'Name')}")
            grid, row = Grid(), 0
        elif name == "Style":
            for number_format in element.iterfind("{*}NumberFormat"):
                code = attribute(number_format, "Format")
                formats[attribute(element, "ID")] = _NAMED_FORMATS.get(code, code)
        else:
            row = int(attribute(element, "Index") or row + 1)
            cells: list[str] = []
            for cell in element.iterfind("{*}Cell"):
                cells += [""] * (int(attribute(cell, "Index") or 0) - 1 - len(cells))
                grid.merge_down(row, len(cells), row + int(attribute(cell, "MergeDown") or 0))
                cells.append(_shown(cell, formats.get(attribute(cell, "StyleID"), "")))
                cells += [""] * int(attribute(cell, "MergeAcross") or 0)
            grid.add(row, cells)


def _shown(cell: Element, code: str) -> str:
    if (data := cell.find("{*}Data")) is None:
        return ""
    value, kind = "".join(data.itertext()), attribute(data, "Type")
    if kind == "DateTime":
        return display_iso(value, code)
    if kind == "Boolean":
        return "TRUE" if value == "1" else "FALSE"
    return display(value, code) if kind == "Number" else value


def read_hangul_xml(text: str) -> Iterator[Section]:
    """HWPML, in which Korean government sites serve some `.hwp` files."""
    outline = Outline()
    for _, body in elements(pieces_of(text), {"BODY"}):
        for paragraph in body.iter("P"):
            runs = paragraph.iterfind("TEXT/CHAR")
            outline.paragraph("".join("".join(run.itertext()) for run in runs))
    return iter(outline.sections())
