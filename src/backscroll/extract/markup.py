"""Which markup a text is in, and the XML forms in which ERP systems and Hangul export."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from xml.etree.ElementTree import Element

from backscroll.extract import html
from backscroll.extract.cells import display, display_iso
from backscroll.extract.numbering import HANGUL_STYLES, Counters, Level, hangul_level
from backscroll.extract.outline import Outline
from backscroll.extract.tables import UNSAVED_FORMULA, Grid, cell_name, sheet_locator
from backscroll.extract.xmlstream import attribute, child, elements, integer, pieces_of
from backscroll.records import Section

_HTML_SUFFIXES = (".html", ".htm", ".xhtml", ".svg")
_EXPORT_SUFFIXES = (".xls", ".xlsx", ".doc", ".hwp", "")
_PROLOGUE = r"\s*(<\?[^>]*>\s*|<!--.*?-->\s*)*+"
_PAGE_START = re.compile(_PROLOGUE + r"<(!doctype html|html|head|body|meta|table)\b", re.I | re.S)
_WORKBOOK_START = re.compile(_PROLOGUE + r"<(\w+:)?Workbook\b[^>]*office:spreadsheet", re.S)
_HANGUL_START = re.compile(_PROLOGUE + r"(<!DOCTYPE |<)HWPML\b", re.S)
_HANGUL_CHARACTERS = {"TAB": "\t", "LINEBREAK": "\n", "HYPEN": "-", "NBSPACE": " ", "FWSPACE": " "}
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


def reader_for(
    text: str, suffix: str, gaps: list[str]
) -> Callable[[str], Iterator[Section]] | None:
    head = text[:8192]
    if _WORKBOOK_START.match(head):
        return partial(read_spreadsheet_xml, gaps=gaps)
    if _HANGUL_START.match(head):
        return read_hangul_xml
    exported_table = suffix in _EXPORT_SUFFIXES and re.search(r"<table\b", head, re.IGNORECASE)
    if suffix in _HTML_SUFFIXES or exported_table or _PAGE_START.match(head):
        return html.read
    return None


def read_spreadsheet_xml(text: str, gaps: list[str]) -> Iterator[Section]:
    """Excel 2003's SpreadsheetML."""
    formats: dict[str, str] = {}
    grid, row, hidden = Grid(), 0, False
    notes: list[str] = []
    records = {"Style", "Row", "Visible"}
    for name, element in elements(pieces_of(text), records, ends={"Worksheet"}):
        if name == "Worksheet":
            locator = sheet_locator(attribute(element, "Name"), hidden=hidden)
            yield from grid.sections(locator)
            yield Section("\n\n".join(notes), locator)
            grid, row, hidden, notes = Grid(), 0, False, []
        elif name == "Visible":
            hidden = "Hidden" in (element.text or "")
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
                if note := "".join(child(cell, "Comment").itertext()).strip():
                    notes.append(f"Note on {cell_name(row - 1, len(cells))}: {note}")
                if attribute(cell, "Formula") and not child(cell, "Data").tag:
                    gaps.append(UNSAVED_FORMULA)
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
    outline, counters = Outline(), Counters()
    lists: dict[str, dict[int, Level]] = {}
    shapes: dict[str, Element] = {}
    for name, element in elements(pieces_of(text), {"NUMBERING", "PARASHAPE", "BODY"}):
        if name == "NUMBERING":
            lists[element.get("Id", "")] = dict(map(_hangul_xml_level, element.iter("PARAHEAD")))
        elif name == "PARASHAPE":
            shapes[element.get("Id", "")] = element
        for comment in list(element.iter("HIDDENCOMMENT")):
            comment.clear()
        for paragraph in element.iter("P"):
            shape, label = shapes.get(paragraph.get("ParaShape", ""), paragraph), ""
            if (kind := shape.get("HeadingType")) in ("Outline", "Number"):
                key = shape.get("Heading", "") if kind == "Number" else "1"
                label = counters.label((kind, key), lists.get(key, {}), integer(shape.get("Level")))
            runs = paragraph.iterfind("TEXT/CHAR")
            outline.paragraph(label + "".join(map(_hangul_xml_text, runs)))
            for art in paragraph.iterfind("TEXT/TEXTART"):
                outline.paragraph(art.get("Text", ""))
    return iter(outline.sections())


def _hangul_xml_level(head: Element) -> tuple[int, Level]:
    depth = min(max(integer(head.get("Level"), 1), 1), 10) - 1
    name = re.sub("(?<!^)(?=[A-Z])", "_", head.get("NumFormat", "")).upper()
    style = HANGUL_STYLES.get(name, "1")
    return depth, hangul_level(depth, head.text or "", style, integer(head.get("Start")))


def _hangul_xml_text(run: Element) -> str:
    marks = (_HANGUL_CHARACTERS.get(mark.tag, mark.text or "") + (mark.tail or "") for mark in run)
    return (run.text or "") + "".join(marks)
