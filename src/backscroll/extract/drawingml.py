"""What DOCX, PPTX and XLSX draw alike: shapes' text, tables, charts, SmartArt and objects."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from backscroll.extract import charts, limits, nested
from backscroll.extract.blocks import Block, Cell, Paragraph, Table
from backscroll.extract.numbering import BULLET, numeral
from backscroll.extract.package import Package
from backscroll.extract.xmlstream import attribute, child, children, integer, is_true, local_name

_NUMERALS = {
    "alphaLc": "a",
    "alphaUc": "A",
    "romanLc": "i",
    "romanUc": "I",
    "circleNumWdBlack": "❶",
    "circleNum": "①",
    "arabicDb": "１",
    "ea1": "一",
}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}.", "Minus": "{}-"}
_FIGURE_REFERENCES = ("chart", "relIds", "OLEObject", "oleObj", "objectEmbed", "oleObject")


def automatic_number(scheme: str, number: int) -> str:
    style = next((style for name, style in _NUMERALS.items() if scheme.startswith(name)), "1")
    form = next((form for name, form in _PUNCTUATION.items() if scheme.endswith(name)), "{}")
    return form.format(numeral(number, style))


def is_hidden(shape: Element) -> bool:
    """Each kind of shape keeps the flag in the element that names it."""
    if re.search(r"visibility *: *hidden", shape.get("style", "")):
        return True
    return any(
        is_true(named.get("hidden"))
        for part in shape
        if (name := local_name(part)) == "docPr" or name.startswith("nv")
        for named in (part, *part[:1])
    )


def shown_branch(alternatives: Element) -> Element:
    """Both branches say the same, the first in the newer form."""
    return alternatives[0] if len(alternatives) else alternatives


def equation(element: Element) -> str:
    from dochan.ooxml.math import omml_to_latex

    return str(omml_to_latex(element))


class Drawings(NamedTuple):
    """Reads the drawings of one part, through that part's relationships."""

    package: Package
    part: str
    job: limits.Job
    chart_data: bool = True  # a workbook's own cells already hold it

    def blocks(self, element: Element) -> Iterator[Block]:
        """Everything that shows inside `element`."""
        name = local_name(element)
        if is_hidden(element):
            return
        if name == "AlternateContent":
            yield from self.blocks(shown_branch(element))
        elif name in ("txBody", "rich"):
            yield from self.paragraphs(element)
        elif name == "tbl":
            yield self._table(element)
        elif (figure := self.figure(element)) is not None:
            yield from figure
        else:
            for inner in element:
                yield from self.blocks(inner)

    def figure(self, element: Element) -> list[Block] | None:
        """A chart, SmartArt, WordArt or an embedded object; None for any other element."""
        name = local_name(element)
        if name == "textpath":
            return [Paragraph(element.get("string", ""))]
        if name not in _FIGURE_REFERENCES:
            return None
        link = self.package.link(self.part, attribute(element, "dm" if name == "relIds" else "id"))
        if not link.part:
            self.job.gaps.append("a chart or an object is linked, or missing")
            return []
        if name == "chart":
            return self._chart(link.part)
        if name == "relIds":
            points = self.package.tree(link.part).iterfind(".//{*}pt/{*}t")
            return [paragraph for text in points for paragraph in self.paragraphs(text)]
        return [nested.read_object(self.job, self.package.archive.read(link.part))]

    def _chart(self, part: str) -> list[Block]:
        blocks = charts.read(self.package.tree(part), self.job, with_data=self.chart_data)
        for shapes in self.package.linked(part, "chartUserShapes"):
            blocks += self._replace(part=shapes).blocks(self.package.tree(shapes))
        return blocks

    def paragraphs(
        self, body: Element, heading_level: int = 0, inherited: list[Element] | None = None
    ) -> Iterator[Paragraph]:
        """`inherited` are the list styles of the layout and master, which may number a level."""
        counts: dict[int, tuple[tuple[str, int], int]] = {}
        styles = [*children(body, "lstStyle"), *(inherited or [])]
        for paragraph in children(body, "p"):
            if not (text := self._text(paragraph)).strip():
                continue
            own = child(paragraph, "pPr")
            depth = integer(own.get("lvl"))
            rules = (own, *(child(style, f"lvl{depth + 1}pPr") for style in styles))
            marks = (mark for rule in rules for mark in rule)
            mark = next(
                (m for m in marks if local_name(m) in ("buNone", "buChar", "buAutoNum")), own
            )
            counts = {level: count for level, count in counts.items() if level <= depth}
            earlier = counts.pop(depth, None)
            if local_name(mark) == "buAutoNum":
                scheme = mark.get("type", "arabicPeriod"), integer(mark.get("startAt"), 1)
                number = earlier[1] + 1 if earlier and earlier[0] == scheme else scheme[1]
                counts[depth] = scheme, number
                text = f"{automatic_number(scheme[0], number)} {text}"
            elif local_name(mark) == "buChar" and mark in own:
                text = f"{mark.get('char') or BULLET} {text}"
            yield Paragraph(text, heading_level)

    def _text(self, parent: Element) -> str:
        parts = []
        for run in parent:
            name = local_name(run)
            if name in ("r", "fld") and (text := child(run, "t").text):
                link_id = attribute(child(child(run, "rPr"), "hlinkClick"), "id")
                address = link_id and self.package.link(self.part, link_id).address
                parts.append(f"{text} <{address}>" if address else text)
            elif name == "br":
                parts.append("\n")
            elif name == "AlternateContent":
                parts.append(self._text(shown_branch(run)))
            elif name in ("m", "oMath", "oMathPara"):
                parts.append(equation(run))
        return "".join(parts)

    def _table(self, table: Element) -> Table:
        def cell(element: Element) -> Cell:
            if is_true(element.get("hMerge")) or is_true(element.get("vMerge")):
                return Cell()
            paragraphs = list(self.paragraphs(child(element, "txBody")))
            return Cell(paragraphs, integer(element.get("rowSpan"), 1))

        return Table([list(map(cell, children(row, "tc"))) for row in children(table, "tr")])
