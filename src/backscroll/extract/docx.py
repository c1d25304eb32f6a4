"""DOCX, streamed, as Word shows it with tracked changes accepted."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from backscroll.extract import limits, nested
from backscroll.extract.blocks import (
    Aside,
    Block,
    Cell,
    Embedded,
    Paragraph,
    Table,
    guided_word,
    lay_out,
    with_guide,
)
from backscroll.extract.docx_styles import Styles, switch, value
from backscroll.extract.drawingml import Drawings, equation, is_hidden, shown_branch
from backscroll.extract.numbering import BULLET
from backscroll.extract.package import Package
from backscroll.extract.xmlstream import attribute, child, children, integer, local_name
from backscroll.records import Section

_REMOVED = ("del", "moveFrom")
_UNSEEN = frozenset([*_REMOVED, "pPr", "rPr", "sdtPr", "sdtEndPr", "tcPr", "trPr", "tblPr"])
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
# The body is parsed a paragraph or a table's row at a time.
_RECORDS = frozenset(["p", "tr", "sectPr", "altChunk", "oMathPara", "AlternateContent", *_REMOVED])
_Inline = str | Block


def read(package: Package, part: str, job: limits.Job) -> list[Section]:
    return lay_out(_Document(package, part, job).blocks())


class _Rows:
    """A table's rows as they arrive, with the cells that a vertical merge may continue."""

    def __init__(self) -> None:
        self.rows: list[list[Cell]] = []
        self.merging: dict[int, Cell] = {}


class _Document:
    def __init__(self, package: Package, part: str, job: limits.Job) -> None:
        self._package, self._main, self._job = package, part, job
        self._drawings = Drawings(package, part, job)
        self._styles = Styles(self._tree("styles"), self._tree("numbering"))
        self._has_even_pages = bool(switch(self._tree("settings"), "evenAndOddHeaders"))
        self._inherited_margins: dict[tuple[str, str], str] = {}
        self._margins: dict[str, str] = {}  # each header's or footer's part, to which it is
        self._notes: dict[tuple[str, str], int] = {}
        self._comments: dict[str, int] = {}
        self._fields: list[list[str] | None] = []  # an open field's code, until its result begins

    def blocks(self) -> Iterator[Block]:
        body: list[Block] = []
        table = _Rows()
        for name, element in self._package.stream(self._main, _RECORDS, ends={"tbl"}):
            if name == "tr":
                self._add_row(table, element)
            elif name == "tbl":
                body.append(Table(table.rows))
                table = _Rows()
            else:
                body += self._blocks([element])
        yield from self._read_margins("header")
        yield from body
        yield from self._read_margins("footer")
        yield from self._read_notes()

    def _part(self, kind: str) -> str | None:
        linked = self._package.linked(self._main, kind)
        return linked[0] if linked else self._package.find(f"word/{kind}.xml")

    def _tree(self, kind: str) -> Element:
        return self._package.tree(part) if (part := self._part(kind)) else Element("")

    def _aside(self, part: str, content: Element) -> Aside:
        self._drawings, self._fields = self._drawings._replace(part=part), []
        return Aside(list(self._blocks(content)))

    def _note_margins(self, section: Element) -> None:
        """A first or even page's header stays in the file after it is switched off."""
        for reference in section:
            if (kind := local_name(reference).removesuffix("Reference")) in ("header", "footer"):
                link = self._package.link(self._main, attribute(reference, "id"))
                self._inherited_margins[kind, attribute(reference, "type")] = link.part
        shown = {"first": switch(section, "titlePg"), "even": self._has_even_pages}
        for (kind, pages), part in self._inherited_margins.items():
            if part and shown.get(pages, True):
                self._margins[part] = kind

    def _read_margins(self, kind: str) -> list[Aside]:
        parts = [part for part, which in self._margins.items() if which == kind]
        return [self._aside(part, self._package.tree(part)) for part in parts]

    def _read_notes(self) -> Iterator[Aside]:
        """Only those that shown text refers to."""
        found = {}
        for kind in ("footnote", "endnote", "comment"):
            if part := self._part(f"{kind}s"):
                for note in children(self._package.tree(part), kind):
                    found[kind, attribute(note, "id")] = part, note
        for key in [*self._notes, *(("comment", key) for key in self._comments)]:
            if key in found:
                yield self._aside(*found[key])

    def _blocks(self, elements: Iterable[Element]) -> Iterator[Block]:
        for element in elements:
            name = local_name(element)
            if name == "p":
                yield from self._paragraph(element)
            elif name == "tbl":
                table = _Rows()
                for row in _within(element, "tr"):
                    self._add_row(table, row)
                yield Table(table.rows)
            elif name == "sectPr":
                self._note_margins(element)
            elif name == "altChunk":
                yield self._inserted_file(element)
            elif name in ("oMath", "oMathPara"):
                yield Paragraph(equation(element))
            elif name == "AlternateContent":
                yield from self._blocks(shown_branch(element))
            elif name not in _UNSEEN:
                yield from self._blocks(element)

    def _inserted_file(self, chunk: Element) -> Embedded:
        """A page of HTML or RTF that Word merges into the text when it opens the file."""
        part = self._package.link(self._drawings.part, attribute(chunk, "id")).part
        data = self._package.archive.read(part) if part else b""
        sections = nested.read_object(self._job, data, part).sections
        return Embedded([section._replace(locator=None) for section in sections])

    def _add_row(self, table: _Rows, row: Element) -> None:
        properties = child(row, "trPr")
        if child(properties, "del").tag:
            return
        cells = [Cell()] * min(integer(value(properties, "gridBefore")), limits.MAX_COLUMNS)
        for element in _within(row, "tc"):
            properties = child(element, "tcPr")
            merge = child(properties, "vMerge")
            cell = Cell(list(self._blocks(element)))
            if not merge.tag:
                table.merging.pop(len(cells), None)
            elif attribute(merge, "val") == "restart" or len(cells) not in table.merging:
                table.merging[len(cells)] = cell
            else:
                table.merging[len(cells)].row_span += 1
                cell = Cell()
            span = min(integer(value(properties, "gridSpan"), 1), limits.MAX_COLUMNS - len(cells))
            cells += [cell, *[Cell()] * (span - 1)]
        table.rows.append(cells)

    def _paragraph(self, element: Element) -> Iterator[Block]:
        properties = child(element, "pPr")
        style = value(properties, "pStyle") or self._styles.default
        mark = child(properties, "rPr")
        is_gone = self._styles.is_hidden(mark, style) or any(child(mark, r).tag for r in _REMOVED)
        label = "" if is_gone else self._styles.label(properties, style)
        inlines = list(self._inlines(element, style))
        text = "".join(inline for inline in inlines if isinstance(inline, str))
        self._fields = [None] * len(self._fields)  # a code that never ends must not hide the rest
        if is_gone and text.strip():
            label = self._styles.label(properties, style)
        if text.strip() or label.strip(f"{BULLET} "):
            yield Paragraph(label + text, self._styles.heading_level(style))
        # Text boxes and figures follow the paragraph, so as not to cut a sentence in two.
        yield from (inline for inline in inlines if not isinstance(inline, str))
        if (section := child(properties, "sectPr")).tag:
            self._note_margins(section)

    def _inlines(self, parent: Element, style: str) -> Iterator[_Inline]:
        for element in parent:
            name = local_name(element)
            if name == "r":
                hidden = self._styles.is_hidden(child(element, "rPr"), style)
                yield from self._run(element, style, hidden)
            elif name == "hyperlink":
                yield from (inlines := list(self._inlines(element, style)))
                link = self._package.link(self._drawings.part, attribute(element, "id"))
                if link.address and inlines:
                    yield f" <{link.address}>"
            elif name == "oMath":
                yield equation(element)
            elif name == "oMathPara":
                yield Paragraph(equation(element))
            elif name == "AlternateContent":
                yield from self._inlines(shown_branch(element), style)
            elif name not in _UNSEEN:
                yield from self._inlines(element, style)

    def _run(self, run: Element, style: str, hidden: bool) -> Iterator[_Inline]:
        for element in run:
            name = local_name(element)
            if name == "fldChar":
                text = self._field_mark(element)
                yield "" if hidden or any(self._fields) else text
            elif name == "instrText":
                if self._fields and (code := self._fields[-1]):
                    code.append(element.text or "")
            elif hidden or name == "rPr" or any(self._fields):
                continue
            elif name == "t":
                yield element.text or ""
            elif name in _CHARACTERS:
                yield _CHARACTERS[name]
            elif name == "sym":
                yield _symbol(element)
            elif name == "ruby":
                texts = (self._inlines(child(element, part), style) for part in ("rubyBase", "rt"))
                yield with_guide(
                    *("".join(t for t in text if isinstance(t, str)) for text in texts)
                )
            elif name in _NOTES:
                key = _NOTES[name], attribute(element, "id")
                yield f"[{self._notes.setdefault(key, len(self._notes) + 1)}]"
            elif name == "commentReference":
                number = self._comments.setdefault(
                    attribute(element, "id"), len(self._comments) + 1
                )
                yield f"[comment {number}]"
            elif name == "AlternateContent":
                yield from self._run(shown_branch(element), style, hidden)
            else:
                yield from self._drawing(element)

    def _field_mark(self, mark: Element) -> str:
        """What a field shows that is not in its result."""
        kind = attribute(mark, "fldCharType")
        if kind == "begin":
            self._fields.append([_form_value(child(mark, "ffData"))])
        elif self._fields:
            code, self._fields[-1] = self._fields[-1], None
            if kind == "end":
                self._fields.pop()
            if code:
                return code[0] or guided_word("".join(code))
        return ""

    def _drawing(self, element: Element) -> Iterator[_Inline]:
        name = local_name(element)
        if is_hidden(element):
            return
        if name == "txbxContent":
            outer_fields, self._fields = self._fields, []
            yield Aside(list(self._blocks(element)))
            self._fields = outer_fields
        elif name == "AlternateContent":
            yield from self._drawing(shown_branch(element))
        elif name == "txBody":
            yield from self._drawings.paragraphs(element)
        elif (figure := self._drawings.figure(element)) is not None:
            yield from figure
        else:
            for inner in element:
                yield from self._drawing(inner)


def _within(parent: Element, name: str) -> Iterator[Element]:
    """Rows or cells, through the content controls that may wrap them."""
    for element in parent:
        if local_name(element) == name:
            yield element
        elif local_name(element) not in _UNSEEN:
            yield from _within(element, name)


def _form_value(form: Element) -> str:
    if (box := child(form, "checkBox")).tag:
        checked = switch(box, "checked")
        return "[x]" if (switch(box, "default") if checked is None else checked) else "[ ]"
    choices = child(form, "ddList")
    chosen = integer(value(choices, "result") or value(choices, "default"))
    return "".join(attribute(e, "val") for e in children(choices, "listEntry")[chosen : chosen + 1])


def _symbol(element: Element) -> str:
    from dochan.office_binary.symbol_fonts import symbol_text

    character = chr(int(attribute(element, "char")[-4:] or "20", 16))
    return str(symbol_text(character, attribute(element, "font")))
