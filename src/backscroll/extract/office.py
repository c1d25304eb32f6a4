"""dochan's document model and its complaints, in our terms. It reads HWP, HWPX, DOC and PPT."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from backscroll.extract import limits
from backscroll.extract.blocks import Aside, Block, Cell, Paragraph, Table, lay_out
from backscroll.records import Section

# dochan reports trouble in a list, mostly in Korean, and returns whatever it could read.
_LOCKED = re.compile("암호|DRM")
_COSMETIC = re.compile("numbering|span|gridBefore|chart|relationship|revision|position", re.I)
_TOO_LARGE = re.compile("limit|too large|too many|budget|초과", re.IGNORECASE)
_NO_TEXT_LOST = re.compile("image|picture|BLIP|PICF|그림|글꼴|text run|diagnostic", re.IGNORECASE)
_RECOVERED = re.compile("text fallback|reference missing|truncated record", re.IGNORECASE)
_INNER_LINK = re.compile(r" ?<#[^<>\s]*>")


def unlock(container: Any) -> bytes:
    """An encrypted Office package, if it is one of those that open without a password."""
    from dochan.crypto.ooxml import OOXMLCryptoError, decrypt_ooxml

    try:
        return bytes(decrypt_ooxml(container))
    except OOXMLCryptoError:
        raise limits.encrypted() from None


@contextmanager
def replaced(module: Any, **values: Any) -> Iterator[None]:
    """Lend dochan our own parts where it has no hook for them. Its release is pinned."""
    originals = {name: getattr(module, name) for name in values}
    vars(module).update(values)
    try:
        yield
    finally:
        vars(module).update(originals)


def carrier(blocks: Sequence[Block]) -> Any:
    """An element of dochan's model that takes our own blocks through it."""
    from dochan.model.document import Paragraph as Carrier

    element = Carrier()
    element.carried = blocks
    return element


def prefix(elements: list[Any], label: str) -> list[Any]:
    """Put a paragraph's number before the elements that dochan made of it."""
    if label and elements:
        if runs := getattr(elements[0], "runs", None):
            runs[0].text = label + runs[0].text
        else:
            return [carrier([Paragraph(label)]), *elements]
    return elements


def check(errors: list[str], job: limits.Job) -> None:
    """Refuse a file whose reading failed, and note what was left out of any other."""
    for error in errors:
        if "MemoryError" in error:
            raise limits.out_of_memory()
        too_large = _TOO_LARGE.search(error)
        if error.startswith("ERR") and _LOCKED.search(error):
            raise limits.encrypted()
        if error.startswith("ERR") and not _COSMETIC.search(error):
            raise limits.oversized("it has too many parts") if too_large else limits.damaged()
        if too_large and not _NO_TEXT_LOST.search(error):
            job.gaps.append("a part is too large or too deeply nested")
        elif _RECOVERED.search(error):
            job.gaps.append("a part is damaged, or in a very old form")


def sections(document: Any, job: limits.Job) -> list[Section]:
    check(document.errors, job)
    return lay_out(block for part in document.sections for block in blocks(part.elements))


def blocks(elements: list[Any]) -> list[Block]:
    found: list[Block] = []
    present: set[str] | None = None
    for element in elements:
        if getattr(getattr(element, "provenance", None), "path", "").endswith("SummaryInformation"):
            continue  # a template's title and author, more often than the document's
        if captions := getattr(element, "caption", None):
            # A picture's caption may also be among the paragraphs.
            present = present or {other.text for other in elements if hasattr(other, "runs")}
            new = [caption for caption in captions if getattr(caption, "text", None) not in present]
            found.append(Aside(blocks(new)))
        if hasattr(element, "carried"):
            found += element.carried
        elif hasattr(element, "runs"):
            found.append(Paragraph(_INNER_LINK.sub("", element.text), element.heading_level))
        elif hasattr(element, "rows"):
            found.append(Table([list(map(_cell, row)) for row in element.rows]))
        elif hasattr(element, "paragraphs"):
            found.append(Aside(blocks(element.paragraphs)))
        elif hasattr(element, "script"):
            found.append(Paragraph(element.script or element.latex))
    return found


def _cell(cell: Any) -> Cell:
    return Cell() if cell.is_merged_away else Cell(blocks(cell.paragraphs), cell.row_span)
