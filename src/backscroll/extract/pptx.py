"""PPTX: each slide's shapes from top to bottom, then its notes and comments."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from backscroll.extract import limits
from backscroll.extract.blocks import Aside, Block, Paragraph, lay_out, slide_locator, text_of
from backscroll.extract.drawingml import Drawings, is_hidden, shown_branch
from backscroll.extract.package import Package
from backscroll.extract.xmlstream import attribute, child, children, integer, is_true, local_name
from backscroll.records import Section

_TITLES = ("title", "ctrTitle")
_PAGE_FURNITURE = ("sldNum", "dt", "hdr", "ftr")


class _Frame(NamedTuple):
    """How a group's coordinates map onto the slide's, along one axis."""

    offset: float = 0
    scale: float = 1

    def place(self, position: float) -> float:
        return self.offset + position * self.scale

    def inside(self, transform: Element, axis: str) -> "_Frame":
        start, inner = (integer(child(transform, n).get(axis)) for n in ("off", "chOff"))
        size, span = (integer(child(transform, n).get(f"c{axis}")) for n in ("ext", "chExt"))
        ratio = size / span if size and span else 1
        return _Frame(self.place(start - inner * ratio), self.scale * ratio)


def read(package: Package, part: str, job: limits.Job) -> Iterator[Section]:
    deck = _Deck(package, part, job)
    entries = children(child(package.tree(part), "sldIdLst"), "sldId")
    limits.check_pages(len(entries))
    for number, entry in enumerate(entries, 1):
        link_id = next((value for key, value in entry.items() if key.endswith("}id")), "")
        if not (slide := package.link(part, link_id).part):
            job.gaps.append("a slide is missing")
            continue
        root = package.tree(slide)
        locator = slide_locator(number, hidden=not is_true(root.get("show", "1")))
        yield from lay_out(deck.slide(slide, root), locator)


class _Deck:
    def __init__(self, package: Package, part: str, job: limits.Job) -> None:
        self._package, self._job = package, job
        self._template = lru_cache(maxsize=16)(package.tree)
        self._authors = {
            author.get("id"): author.get("name", "")
            for listing in package.linked(part, "commentAuthors", "authors")
            for author in package.tree(listing)
        }

    def slide(self, part: str, root: Element) -> Iterator[Block]:
        layouts = self._package.linked(part, "slideLayout")[:1]
        masters = [m for layout in layouts for m in self._package.linked(layout, "slideMaster")[:1]]
        templates = [self._template(template) for template in layouts + masters]
        behind: list[Block] = []
        for name, template, above in zip(
            layouts + masters, templates, [root, *templates], strict=False
        ):
            if not is_true(above.get("showMasterSp", "1")):
                break
            shapes = (shape for shape in _in_reading_order(template) if not _placeholder(shape).tag)
            behind[:0] = [block for shape in shapes for block in self._shape(name, shape, [])]
        yield from behind
        for shape in _in_reading_order(root):
            yield from self._shape(part, shape, templates)
        for page in self._package.linked(part, "notesSlide"):
            notes = [
                block
                for shape in _in_reading_order(self._package.tree(page))
                if _placeholder(shape).get("type") not in _PAGE_FURNITURE
                for block in self._shape(page, shape, [])
            ]
            if text_of(notes):
                yield Aside([Paragraph("Notes:"), *notes])
        for listing in self._package.linked(part, "comments"):
            yield from self._comments(listing)

    def _shape(self, part: str, shape: Element, templates: list[Element]) -> Iterator[Block]:
        drawings = Drawings(self._package, part, self._job)
        if not (placeholder := _placeholder(shape)).tag or local_name(shape) != "sp":
            return drawings.blocks(shape)
        level = int(placeholder.get("type") in _TITLES)
        inherited = [] if level else list(_list_styles(placeholder, templates))
        return drawings.paragraphs(child(shape, "txBody"), level, inherited)

    def _comments(self, part: str) -> Iterator[Paragraph]:
        drawings = Drawings(self._package, part, self._job)
        for comment in self._package.tree(part).iter():
            if local_name(comment) in ("cm", "reply"):
                text = child(comment, "text").text or text_of(
                    drawings.blocks(child(comment, "txBody"))
                )
                author = self._authors.get(attribute(comment, "authorId"))
                if text := text.strip():
                    yield Paragraph(
                        f"[comment: {author}: {text}]" if author else f"[comment: {text}]"
                    )


def _placeholder(shape: Element) -> Element:
    return child(child(shape[0], "nvPr"), "ph") if len(shape) else Element("")


def _list_styles(placeholder: Element, templates: list[Element]) -> Iterator[Element]:
    """The styles that a body placeholder inherits: its layout's, then its master's."""
    if placeholder.get("type") in _PAGE_FURNITURE:
        return
    for layout in templates[:1]:
        for shape in children(child(child(layout, "cSld"), "spTree"), "sp"):
            if (other := _placeholder(shape)).tag and other.get("idx") == placeholder.get("idx"):
                yield child(child(shape, "txBody"), "lstStyle")
    for master in templates[1:]:
        yield child(child(master, "txStyles"), "bodyStyle")


def _in_reading_order(page: Element) -> list[Element]:
    placed = _placed(child(child(page, "cSld"), "spTree"), _Frame(), _Frame())
    return [shape for _, shape in sorted(placed, key=lambda entry: entry[0])]


def _placed(
    group: Element, down: _Frame, across: _Frame
) -> Iterator[tuple[tuple[float, float], Element]]:
    for shape in group:
        name = local_name(shape)
        if is_hidden(shape):
            continue
        if name == "AlternateContent":
            yield from _placed(shown_branch(shape), down, across)
        elif name == "grpSp":
            transform = child(child(shape, "grpSpPr"), "xfrm")
            yield from _placed(shape, down.inside(transform, "y"), across.inside(transform, "x"))
        elif name in ("sp", "graphicFrame"):
            owner = child(shape, "spPr") if name == "sp" else shape
            corner = child(child(owner, "xfrm"), "off")
            yield (
                (down.place(integer(corner.get("y"))), across.place(integer(corner.get("x")))),
                shape,
            )
