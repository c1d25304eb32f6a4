"""HWP, HWPX, DOCX, PPTX, DOC and PPT: the one place that knows dochan's document model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from backscroll.extract import limits
from backscroll.extract.outline import Outline
from backscroll.extract.tables import Grid
from backscroll.records import Section

# A cell this long frames prose, as in most Korean forms, and is read as paragraphs.
MAX_CELL_CHARS = 1000
# Korean documents set a chapter's title in a table of one row, which dochan takes for no heading.
_BANNER = re.compile(r"([Ⅰ-Ⅻ]|\d{1,2}|제 ?\d+ ?[장절]|(참고|붙임|별첨) ?\d*)\.? [^\d\s].{1,60}")
_BANNER_LEVEL = 2
# dochan reports trouble in a list, mostly in Korean, and returns whatever it could read.
_LOCKED = re.compile("암호|DRM")
_COSMETIC = re.compile("numbering|span|gridBefore|chart|relationship|revision|position", re.I)
_TOO_LARGE = re.compile("limit|too large|too many|초과", re.IGNORECASE)
_PROPERTIES = ("docProps/core.xml", "SummaryInformation")
_PICTURE = re.compile(r"!\[([^\]]{0,2000})\]\([^)\n]{0,2000}\)")
_CONTENTS_ENTRY = re.compile(r"\t\s*\d+\s*$")
_INNER_LINK = re.compile(r" ?<#[^<>\s]*>")
_PRIVATE_USE = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")  # bullets in symbol fonts


def unlock(container: Any) -> bytes:
    """An encrypted Office package, if it is one of those that open without a password."""
    from dochan.crypto.ooxml import OOXMLCryptoError, decrypt_ooxml

    try:
        return bytes(decrypt_ooxml(container))
    except OOXMLCryptoError:
        raise limits.encrypted() from None


def read(path: Path, kind: Literal["hwp", "hwpx", "ooxml", "binary"]) -> Iterator[Section]:
    from dochan import Dochan

    # By default, text that was deleted under change tracking would be read too.
    revisions = "final" if kind in ("hwp", "hwpx") else "preserve"
    document = Dochan(str(path), revision_mode=revisions, include_assets=kind != "hwpx").doc
    _check(document.errors)
    outline = Outline()
    for part in document.sections:
        slide = getattr(part.provenance, "slide", None)
        sheet = getattr(part.provenance, "sheet", None)
        if slide or sheet:
            limits.check_pages(slide or 0)
            yield from outline.sections()
            outline = Outline(f"slide {slide}" if slide else f"sheet {sheet}")
        _add(part.elements, outline)
    yield from outline.sections()


def _check(errors: list[str]) -> None:
    """A file that was read only in part is refused, so that it is listed."""
    for error in errors:
        if not error.startswith("ERR"):
            continue
        if _LOCKED.search(error):
            raise limits.encrypted()
        if "MemoryError" in error:
            raise limits.out_of_memory()
        if not _COSMETIC.search(error):
            too_large = _TOO_LARGE.search(error)
            raise limits.oversized("it has too many parts") if too_large else limits.damaged()


def _add(blocks: list[Any], outline: Outline, *, framed: bool = False) -> None:
    in_notes = False
    # A picture's caption may also be among the paragraphs.
    present = {_text(block) for block in blocks if hasattr(block, "runs")}
    for block in blocks:
        origin = getattr(getattr(block, "provenance", None), "path", "")
        if origin.endswith(_PROPERTIES):
            continue  # a template's title and author, more often than the document's
        if not in_notes and ("notesSlide" in origin or origin.endswith("#notes")):
            in_notes = True
            outline.paragraph("Notes:")
        for caption in map(_text, getattr(block, "caption", [])):
            outline.paragraph("" if caption in present else caption)
        if hasattr(block, "rows"):
            _add_table(block, outline)
        elif hasattr(block, "paragraphs"):
            _add(block.paragraphs, outline, framed=True)
        elif not hasattr(block, "runs"):
            outline.paragraph(getattr(block, "script", ""))  # an equation, or else a picture
        elif block.heading_level and not (framed or in_notes or _CONTENTS_ENTRY.search(block.text)):
            outline.heading(block.heading_level, _text(block))
        else:
            outline.paragraph(_text(block))


def _add_table(table: Any, outline: Outline) -> None:
    if len(table.rows) == 1:
        text = " ".join(word for cell in table.rows[0] for word in _text(cell).split())
        if _BANNER.fullmatch(text):
            outline.heading(_BANNER_LEVEL, text)
            return
    grid = Grid()
    for number, row in enumerate(table.rows):
        texts = ["" if cell.is_merged_away else _text(cell) for cell in row]
        is_box = len(table.rows) == 1 and sum(map(bool, texts)) == 1
        if is_box or any(_is_frame(cell, text) for cell, text in zip(row, texts, strict=True)):
            outline.table(grid)
            grid = Grid()
            for cell in row:
                _add([] if cell.is_merged_away else cell.paragraphs, outline, framed=True)
            continue
        grid.add(number, texts)
        for column, cell in enumerate(row):
            grid.merge_down(number, column, number + cell.row_span - 1)
    outline.table(grid)


def _is_frame(cell: Any, text: str) -> bool:
    return len(text) > MAX_CELL_CHARS and len(cell.paragraphs) > 1


def _text(block: Any) -> str:
    """Everything in a block, notes and captions included, which dochan's own `text` omits."""
    if hasattr(block, "runs"):
        text = _PICTURE.sub(lambda match: "" if match[1] == "image" else match[1], block.text)
        return _PRIVATE_USE.sub(" ", _INNER_LINK.sub("", text))
    inner = [
        *getattr(block, "caption", []),
        *getattr(block, "paragraphs", []),
        *(cell for row in getattr(block, "rows", []) for cell in row if not cell.is_merged_away),
    ]
    return "\n".join([getattr(block, "script", ""), *map(_text, inner)]).strip()
