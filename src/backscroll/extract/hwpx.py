"""HWPX, by dochan, which is taught numbering, 글맵시, master pages and embedded objects."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from dochan.hwpx import parser
from dochan.model.header_footer import HeaderFooter

from backscroll.extract import charts, hwp, limits, nested, office
from backscroll.extract.blocks import Paragraph
from backscroll.extract.numbering import HANGUL_STYLES, Counters, Level, hangul_level, numeral
from backscroll.extract.package import Package
from backscroll.extract.xmlstream import child, children, integer, local_name
from backscroll.records import Section

_CAPTION_NUMBERS = ("PICTURE", "TABLE", "EQUATION")
_MASTER_PAGE = re.compile(r"Contents/masterpage\d*\.xml", re.IGNORECASE)

parser.DRAWING_TAGS.add("textart")


def read(package: Package, job: limits.Job) -> list[Section]:
    document = _Parser(package, job).parse(job.path, include_assets=False, revision_mode="final")
    return office.sections(document, job)


class _Parser(parser.HWPXParser):  # type: ignore[misc]
    def __init__(self, package: Package, job: limits.Job) -> None:
        super().__init__()
        self._package, self._job = package, job
        self._counters = Counters()
        self._lists: dict[str, dict[int, Level]] = {}
        self._heads: dict[str, Element] = {}
        self._outline_list = "1"
        self._master_pages = sorted(filter(_MASTER_PAGE.fullmatch, package.archive.namelist()))

    def _tree(self, part: str) -> Element:
        root: Element = parser._parse_xml_tolerant(self._package.archive.read(part))
        return root

    def _parse_header_xml(self, archive: Any) -> None:
        super()._parse_header_xml(archive)
        if part := self._package.find("Contents/header.xml"):
            root = self._tree(part)
            for definition in root.iterfind(".//{*}numbering"):
                self._lists[definition.get("id", "")] = dict(_levels(definition))
            for shape in root.iterfind(".//{*}paraPr"):
                if (head := shape.find(".//{*}heading")) is not None:
                    self._heads[shape.get("id", "")] = head

    def _parse_section_xml(self, data: bytes, *, part_name: str = "section") -> Any:
        section = super()._parse_section_xml(data, part_name=part_name)
        while self._master_pages:
            self._section_root = root = self._tree(self._master_pages.pop())
            self._section_parents = None
            section.elements.insert(0, HeaderFooter(paragraphs=self._sublist_paragraphs(root)))
        return section

    def _parse_paragraph_elem(self, paragraph: Element) -> list[Any]:
        for run in paragraph:
            for element in run:
                self._prepare(element)
        head = self._heads.get(paragraph.get("paraPrIDRef", ""), paragraph)
        label = ""
        if (kind := head.get("type")) in ("OUTLINE", "NUMBER"):
            key = self._outline_list if kind == "OUTLINE" else head.get("idRef", "")
            levels = self._lists.get(key, {})
            label = self._counters.label((kind, key), levels, integer(head.get("level")))
        return office.prefix(super()._parse_paragraph_elem(paragraph), label)

    def _prepare(self, element: Element) -> None:
        """Rewrite what dochan would drop though it shows, or keep though it does not."""
        name = local_name(element)
        if name == "secPr" and integer(key := element.get("outlineShapeIDRef", "")):
            self._outline_list = key
        elif name == "t":
            for hyphen in children(element, "hyphen") + children(element, "hypen"):
                hyphen.text = "-"
        elif name == "ctrl":
            for control in children(element, "bookmark") + children(element, "hiddenComment"):
                element.remove(control)
            if (number := child(element, "autoNum")).get("numType") in _CAPTION_NUMBERS:
                style = HANGUL_STYLES.get(child(number, "autoNumFormat").get("type", ""), "1")
                element.clear()
                element.tag = element.tag.removesuffix(name) + "t"
                element.text = numeral(integer(number.get("num")), style)

    def _parse_drawing_elem(self, shape: Element, depth: int = 0) -> list[Any]:
        elements: list[Any] = super()._parse_drawing_elem(shape, depth)
        if local_name(shape) == "textart":
            text = shape.get("text", "").replace("␍␊", "\n")
            elements.append(office.carrier([Paragraph(text)]))
        elif local_name(shape) == "ole":
            sections = self._read_object(shape.get("binaryItemIDRef", ""))
            elements.append(office.carrier([nested.gather(self._job, sections)]))
        for caption in children(shape, "caption"):
            elements.append(HeaderFooter(paragraphs=self._sublist_paragraphs(caption)))
        return elements

    def _read_object(self, item: str) -> Iterator[Section]:
        items = self._tree("Contents/content.hpf").iterfind(".//{*}item")
        name = next((entry.get("href", "") for entry in items if entry.get("id") == item), "")
        part = self._package.find(name) or f"BinData/{item}.ole"
        yield from hwp.read_object(self._package.archive.read(part), self._job)

    def _parse_chart_elem(self, chart: Element) -> list[Any]:
        self._chart_seen.add(chart)
        if part := self._package.find(chart.get("chartIDRef", "")):
            return [office.carrier(charts.read(self._tree(part), self._job))]
        self._job.gaps.append("a chart or an object is linked, or missing")
        return []


def _levels(definition: Element) -> Iterator[tuple[int, Level]]:
    for head in children(definition, "paraHead"):
        if 0 <= (depth := integer(head.get("level"), 1) - 1) < 10:
            style = HANGUL_STYLES.get(head.get("numFormat", ""), "1")
            yield depth, hangul_level(depth, head.text or "", style, integer(head.get("start")))
