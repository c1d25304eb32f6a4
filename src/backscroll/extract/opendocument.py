"""ODT, ODP and ODS. Their cells are stored as shown, so no number format need be applied."""

import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from backscroll.extract import limits, nested
from backscroll.extract.blocks import Embedded, add_blocks, slide_locator, with_guide
from backscroll.extract.cells import display
from backscroll.extract.opendocument_styles import STYLE_RECORDS, Styles
from backscroll.extract.outline import Outline
from backscroll.extract.package import Package
from backscroll.extract.tables import UNSAVED_FORMULA, Grid, cell_name, sheet_locator
from backscroll.extract.xmlstream import attribute, child, integer, local_name
from backscroll.records import Section

_MAX_ROWS = 1 << 20
_MANIFEST = "META-INF/manifest.xml"
# Deleted text, pictures and their descriptions, templates and a comment's byline do not show.
_UNSEEN = re.compile(
    r".*\}(tracked-changes|binary-data|.*-source|note-citation|(page-)?number|creator-initials|script)"
    r"|.*purl\.org.*|.*svg-compatible.*"
)
_ASIDES = ("note", "annotation", "frame", "custom-shape")


def read(package: Package, job: limits.Job) -> Iterator[Section]:
    if package.find(_MANIFEST) and b"encryption-data" in package.archive.read(_MANIFEST):
        raise limits.encrypted()
    return _Document(package, "", job).sections()


class _Document:
    """The package's own document, or one that is embedded in a folder of it."""

    def __init__(self, package: Package, folder: str, job: limits.Job) -> None:
        self._package, self._folder, self._job = package, folder, job
        self._content = posixpath.join(folder, "content.xml")
        self._styles = Styles()
        self._masters: dict[str, Element] = {}
        self._objects: list[Embedded] = []  # read, but not yet placed
        self._label = ""  # a list item's number, which waits for the item's first paragraph
        self._lists: list[tuple[str, object]] = []  # each open list's style and counter
        if part := package.find(posixpath.join(folder, "styles.xml")):
            for name, element in package.stream(part, {*STYLE_RECORDS, "master-page"}):
                if name == "master-page":
                    self._masters[attribute(element, "name")] = element
                else:
                    self._styles.add(element)

    def sections(self) -> Iterator[Section]:
        grid, row, slides, beside = Grid(), 0, 0, Outline()
        records = {*STYLE_RECORDS, "text", "chart", "page", "table-row", "shapes", "math"}
        for name, element in self._package.stream(self._content, records, ends={"table"}):
            if name == "table-row":
                self._set_aside(element, row, beside)
                row = self._add_row(grid, row, element)
            elif name == "shapes":
                self._walk(element, beside)
            elif name == "table":
                hidden = self._styles.hides(element)
                locator = sheet_locator(attribute(element, "name"), hidden=hidden)
                yield from grid.sections(locator)
                self._place_objects(beside)
                (outline := Outline(locator)).insert(beside.sections())
                yield from outline.sections()
                grid, row, beside = Grid(), 0, Outline()
            elif name == "page":
                limits.check_pages(slides := slides + 1)
                yield from self._slide(element, slides)
            elif name == "math":
                yield Section(element.findtext(".//{*}annotation") or "".join(element.itertext()))
            elif name == "chart" and len(element):
                yield from self._chart(element)
            elif name == "text":
                yield from self._text_document(element)
            else:
                self._styles.add(element)

    def _text_document(self, body: Element) -> list[Section]:
        outline = Outline()
        self._add_margins("header", outline)
        self._walk(body, outline)
        self._add_margins("footer", outline)
        return outline.sections()

    def _add_margins(self, kind: str, outline: Outline) -> None:
        for name, master in self._masters.items():
            if name == "Standard" or name in self._styles.masters:
                for margin in master:
                    if local_name(margin).startswith(kind):
                        self._walk_one(margin, outline)

    def _slide(self, slide: Element, number: int) -> list[Section]:
        outline = Outline(slide_locator(number, hidden=self._styles.hides(slide)))
        for shape in self._masters.get(attribute(slide, "master-page-name"), ()):
            if local_name(shape) != "notes" and not attribute(shape, "class"):
                self._walk_one(shape, outline)
        self._walk(slide, outline)
        return outline.sections()

    def _set_aside(self, element: Element, row: int, outline: Outline) -> None:
        """Take notes and drawings out of a sheet's cells, where they would join the values."""
        column = 0
        for cell in element:
            for inner in [inner for inner in cell if local_name(inner) not in ("p", "h", "list")]:
                cell.remove(inner)
                if local_name(inner) == "annotation":
                    outline.paragraph(
                        f"Note on {cell_name(row, column)}: {self._text(inner).strip()}"
                    )
                else:
                    self._walk_one(inner, outline)
            column += integer(attribute(cell, "number-columns-repeated"), 1)

    def _chart(self, chart: Element) -> list[Section]:
        """A chart's table keeps its values as they are stored, and its styles say how they show."""
        owners = (e for e in chart.iter() if local_name(e) in ("series", "axis", "plot-area"))
        as_percent = self._styles.shows_percent(list(owners))
        for cell in chart.iterfind(".//{*}table-cell"):
            if (value := attribute(cell, "value")) and len(cell):
                is_share = as_percent and value != "NaN"
                shown = (
                    display(repr(float(value) * 100), "") + "%" if is_share else display(value, "")
                )
                cell[0].text = shown.removeprefix("NaN")
        return self._text_document(chart)

    def _add_row(self, grid: Grid, row: int, element: Element) -> int:
        """Returns the next row's number."""
        cells: list[str] = []
        column = 0
        for cell in element:
            repeats = integer(attribute(cell, "number-columns-repeated"), 1)
            if text := self._cell_text(cell):
                cells += [""] * (min(column, limits.MAX_COLUMNS) - len(cells))
                cells += [text] * min(repeats, max(1, limits.MAX_COLUMNS - len(cells)))
                spanned_rows = integer(attribute(cell, "number-rows-spanned"), 1)
                grid.merge_down(row, column, row + spanned_rows - 1)
            column += repeats
        next_row = row + integer(attribute(element, "number-rows-repeated"), 1)
        if cells and next_row - row > _MAX_ROWS:
            raise limits.oversized(f"it repeats a row over {_MAX_ROWS:,} times")
        for number in range(row, next_row) if cells else ():
            grid.add(number, cells)
        return next_row

    def _cell_text(self, cell: Element) -> str:
        if local_name(cell) == "covered-table-cell":
            return ""
        if len(cell):
            return self._text(cell).strip()
        if attribute(cell, "formula") and not attribute(cell, "value-type"):
            self._job.gaps.append(UNSAVED_FORMULA)
        return (attribute(cell, "value") or attribute(cell, "date-value")).strip()

    def _is_unseen(self, element: Element) -> bool:
        return bool(_UNSEEN.fullmatch(element.tag)) or self._styles.hides(element)

    def _walk(self, parent: Element, outline: Outline) -> None:
        for element in parent:
            self._walk_one(element, outline)

    def _walk_one(self, element: Element, outline: Outline) -> None:
        name = local_name(element)
        if self._is_unseen(element):
            return
        if name == "h":
            outline.heading(integer(attribute(element, "outline-level"), 1), self._line(element))
        elif name == "frame" and attribute(element, "class") == "title":
            outline.heading(1, self._text(element))
        elif name == "p":
            outline.paragraph(self._line(element))
        elif name == "table":
            grid, row = Grid(), 0
            for row_element in _rows(element):
                row = self._add_row(grid, row, row_element)
            outline.table(grid)
        elif name == "notes":
            if notes := self._text(element).strip():
                outline.paragraph(f"Notes: {notes}")
        elif name == "list":
            for item in self._items(element):
                self._walk(item, outline)
        elif name in ("object", "object-ole"):
            self._read_object(element)
        else:
            self._walk(element, outline)
        self._place_objects(outline)

    def _place_objects(self, outline: Outline) -> None:
        if self._objects:
            add_blocks(self._objects, outline)
            self._objects = []

    def _items(self, element: Element) -> Iterator[Element]:
        """A list's items. While each is read, its number waits in `_label`."""
        self._lists.append(self._styles.open_list(element, self._lists))
        for item in element:
            if (
                local_name(item) == "list-item"
                and local_name(item[0] if len(item) else item) != "list"
            ):
                self._label = self._styles.item_label(item, self._lists)
            yield item
            self._label = ""
        self._lists.pop()

    def _line(self, paragraph: Element) -> str:
        label, self._label = self._label, ""
        if local_name(paragraph) == "h" and not self._lists:
            label = self._styles.heading_label(paragraph)
        text = self._text(paragraph)
        return label + text if text.strip() else text

    def _text(self, element: Element) -> str:
        """All the text inside, with notes and text boxes after the sentence that anchors them."""
        parts, asides = [element.text or ""], []
        for inner in element:
            name = local_name(inner)
            if self._is_unseen(inner):
                pass
            elif name in ("p", "h"):
                parts.append(self._line(inner) + "\n")
            elif name in ("s", "tab"):
                parts.append(" ")
            elif name == "line-break":
                parts.append("\n")
            elif name == "ruby":
                word, guide = (self._text(child(inner, n)) for n in ("ruby-base", "ruby-text"))
                parts.append(with_guide(word, guide))
            elif name == "list":
                parts += [self._text(item) for item in self._items(inner)]
            elif name in ("object", "object-ole"):
                self._read_object(inner)
            elif name in _ASIDES:
                asides.append("\n" + self._text(inner))
            else:
                parts.append(self._text(inner))
            parts.append(inner.tail or "")
        return "".join(parts + asides)

    def _read_object(self, element: Element) -> None:
        job = self._job
        path = posixpath.normpath(posixpath.join(self._folder, attribute(element, "href")))
        if path != "." and self._package.find(f"{path}/content.xml"):
            self._objects.append(nested.gather(job, self._inner_document(path)))
        elif part := self._package.find(path):
            self._objects.append(nested.read_object(job, self._package.archive.read(part)))
        else:
            job.gaps.append("a chart or an object is linked, or missing")

    def _inner_document(self, folder: str) -> Iterator[Section]:
        self._job.allowance.take_file(self._job.depth)
        inner = self._job._replace(depth=self._job.depth + 1)
        yield from _Document(self._package, folder, inner).sections()


def _rows(parent: Element) -> Iterator[Element]:
    for element in parent:
        if local_name(element) == "table-row":
            yield element
        else:
            yield from _rows(element)
