"""HTML, as a browser shows it."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from html.parser import HTMLParser

from backscroll.extract.numbering import numeral
from backscroll.extract.outline import Outline
from backscroll.extract.styling import StyleSheet, Tag
from backscroll.extract.tables import Grid
from backscroll.records import Section

MAX_COLUMN_SPAN = 1000
_UNSEEN = frozenset(["script", "style", "template", "xml", "rp", "desc", "datalist"])
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = frozenset(
    [
        *(*_HEADINGS, "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "hr", "pre", "blockquote"),
        *("section", "article", "header", "footer", "nav", "aside", "main", "title", "caption"),
        *("figcaption", "address", "summary", "option", "text", "body"),
    ]
)
_SPACES = re.compile(r"\s+")
_EMPTY = frozenset(
    ("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr")
)
_TABLE_PARTS = frozenset(["table", "thead", "tbody", "tfoot", "tr", "td", "th"])
# What a start tag closes, and the elements past which it does not look.
_CLOSES: dict[str, tuple[Set[str], Set[str]]] = {
    **dict.fromkeys(["td", "th"], ({"td", "th"}, {"table"})),
    "tr": ({"tr", "td", "th"}, {"table"}),
    **dict.fromkeys(["thead", "tbody", "tfoot"], (_TABLE_PARTS - {"table"}, {"table"})),
    **dict.fromkeys(["dt", "dd"], ({"dt", "dd"}, {"dl", "table"})),
    **dict.fromkeys(["rt", "rp"], ({"rt", "rp"}, {"ruby"})),
    "li": ({"li"}, {"ul", "ol", "table"}),
    "option": ({"option"}, {"select"}),
    "body": ({"head"}, {"html"}),
}
_NUMERALS = {
    **{style: style for style in "aAiI"},
    **{"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"},
    **{"lower-roman": "i", "upper-roman": "I", "decimal-leading-zero": "01", "none": ""},
    **{"hangul": "가", "hangul-consonant": "ㄱ", "korean-hangul-formal": "일", "disc": ""},
}


def read(text: str) -> Iterator[Section]:
    page = _Parser(StyleSheet(text))
    page.feed(text)
    page.close()
    return iter(page.shown.outline.sections())


@dataclass
class _Table:
    grid: Grid = field(default_factory=Grid)
    row: int = 0
    cells: list[str] = field(default_factory=list)
    open_span: int = 0  # the columns of the cell being read; 0 between cells
    taken_until: dict[int, int] = field(default_factory=dict)  # column to last row of a rowspan
    is_layout: bool = False  # it holds tables or headings, so its cells are read as prose


class _Parser(HTMLParser):
    """Keeps track of the open elements, and passes on those that show."""

    def __init__(self, sheet: StyleSheet) -> None:
        super().__init__()
        self.shown = _Page()
        self._sheet = sheet
        self._open = [Tag("")]
        self._counts: Counter[str] = Counter()
        self._lists: list[tuple[str, int]] = []  # each open list's numerals, and its next number

    def handle_data(self, data: str) -> None:
        if self._open[-1].shows_text:
            self.shown.add_text(data)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _CLOSES:
            self._close(*_CLOSES[tag])
        if self._counts["p"] and (tag == "table" or tag in _BLOCKS):
            self._close({"p"}, _TABLE_PARTS)
        attributes = dict(attrs)
        opened = self._sheet.open(tag, attrs, self._open)
        if tag in _UNSEEN:
            opened = opened._replace(is_gone=True)
        if tag not in _EMPTY:
            self._open.append(opened)
            self._counts[tag] += 1
        if opened.is_gone:
            return
        self.shown.start(tag, attributes)
        if tag in ("ol", "ul"):
            style = opened.list_style or attributes.get("type") or ""
            numerals = _NUMERALS.get(style, "1") if tag == "ol" else ""
            self._lists.append((numerals, _count(attributes.get("start"))))
        elif tag == "li" and self._lists:
            numerals, number = self._lists[-1]
            number = _count(attributes.get("value")) if "value" in attributes else number
            self._lists[-1] = numerals, number + 1
            if label := numeral(number, _NUMERALS.get(opened.list_style, numerals)):
                self.shown.label = f"{label}. "
        elif tag == "rt":
            self.handle_data("(")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _EMPTY:
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._open[-1].name:
            self._close_last()
        elif self._counts[tag]:
            self._close({tag}, {"table"} if tag in _TABLE_PARTS else _TABLE_PARTS, once=True)
        elif not self._open[-1].is_gone and tag != "table":
            self.shown.end(tag)

    def close(self) -> None:
        # What is left begins with something unclosed. The parser would search for the end of
        # each such thing in turn, in quadratic time.
        rest = self.rawdata.replace("<!--", "")
        self.rawdata = rest[: rest.rfind(">") + 1] if rest.startswith("<") else rest
        super().close()
        self.shown.finish()

    def _close(self, names: Set[str], borders: Set[str], *, once: bool = False) -> None:
        """Close the outermost of these elements inside the nearest border, or only the nearest."""
        keep = len(self._open)
        for depth in range(keep - 1, 0, -1):
            name = self._open[depth].name
            if name in names:
                keep = depth
            if name in borders or (once and name in names):
                break
        while len(self._open) > keep:
            self._close_last()

    def _close_last(self) -> None:
        if self._open[-1].name == "rt":
            self.handle_data(")")
        closed = self._open.pop()
        self._counts[closed.name] -= 1
        if not closed.is_gone:
            self.shown.end(closed.name)
            if closed.name in ("ol", "ul"):
                self._lists.pop()


class _Page:
    """The elements that show, to headings, paragraphs and tables."""

    def __init__(self) -> None:
        self.outline = Outline()
        self.label = ""  # a list item's number, which waits for the item's first word
        self._text: list[str] = []
        self._tables: list[_Table] = []
        self._heading_level = 0
        self._preformatted = False
        self._link_start: int | None = None  # in `_text`, of a link within the page

    def add_text(self, text: str) -> None:
        if self.label and text.strip():
            text, self.label = self.label + text, ""
        self._text.append(text if self._preformatted else _SPACES.sub(" ", text))

    def start(self, tag: str, attributes: dict[str, str | None]) -> None:
        if tag == "br":
            self._text.append("\n")
        elif tag == "a":
            self._link_start = (
                len(self._text) if (attributes.get("href") or "")[:1] == "#" else None
            )
        elif tag == "table":
            self._give_up_table()
            self._end_block()
            self._tables.append(_Table())
        elif tag in ("td", "th") and (table := self._data_table()):
            self._end_cell(table)
            self._start_cell(table, attributes)
        else:
            if tag in ("h1", "h2"):
                self._give_up_table()
            self._border(tag)
            self._heading_level = _HEADINGS.get(tag, self._heading_level)
            self._preformatted |= tag == "pre"

    def end(self, tag: str) -> None:
        if tag == "a":
            # A footnote's number would otherwise join the word that follows it.
            if self._link_start is not None and "".join(self._text[self._link_start :]).isdigit():
                self._text.append(" ")
        elif tag == "table" and self._tables:
            self._border("tr")
            self.outline.table(self._tables.pop().grid)
        else:
            self._border(tag)
            self._preformatted &= tag != "pre"
            if tag in _HEADINGS:
                self._heading_level = 0

    def finish(self) -> None:
        while self._tables:
            self.end("table")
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
        elif tag in ("td", "th", "tr") or tag in _BLOCKS:
            if table and table.open_span:
                self._text.append("\n")
            else:
                self._end_block()

    def _start_cell(self, table: _Table, attributes: dict[str, str | None]) -> None:
        while table.taken_until.get(len(table.cells), -1) >= table.row:
            table.cells.append("")
        column = len(table.cells)
        table.open_span = min(_count(attributes.get("colspan")), MAX_COLUMN_SPAN)
        last_row = table.row + _count(attributes.get("rowspan")) - 1
        if last_row > table.row:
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
        if not self._text:
            return
        text, self._text = "".join(self._text), []
        if not self._preformatted:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        if self._heading_level:
            self.outline.heading(self._heading_level, text)
        else:
            self.outline.paragraph(text)


def _count(written: str | None) -> int:
    return max(1, int(match[0])) if written and (match := re.search(r"\d{1,7}", written)) else 1
