"""PPT, by dochan, which is taught hidden shapes, more numerals and embedded objects."""

import io
from collections.abc import Iterator
from typing import Any

from dochan.cfb import OleFileIO
from dochan.office_binary import ole_objects, ppt_render, ppt_text
from dochan.office_binary.ppt import PPTReader
from dochan.ooxml import pptx

from backscroll.extract import compound, limits, nested, office
from backscroll.extract.blocks import Aside, Paragraph, lay_out, slide_locator
from backscroll.extract.drawingml import automatic_number
from backscroll.records import Section

_SHOW_SETTINGS, _HIDDEN = 0x3F9, 4
# They follow the sixteen that dochan knows (MS-PPT, 2.13.28).
_MORE_SCHEMES = (
    *("ea1ChsPlain", "ea1ChsPeriod", "circleNumDbPlain", "circleNumWdWhitePlain"),
    *("circleNumWdBlackPlain", "ea1ChtPlain", "ea1ChtPeriod", "arabic1Minus", "arabic2Minus"),
    *("hebrew2Minus", "ea1JpnKorPlain", "ea1JpnKorPeriod", "arabicDbPlain", "arabicDbPeriod"),
)


class _Numbers:
    _auto_number_marker = staticmethod(automatic_number)


class _Objects:
    supported: frozenset[int] = frozenset()

    def __init__(self, records: dict[int, Any], job: limits.Job) -> None:
        self._records, self._job = dict(records), job

    def at(self, object_id: int, provenance: Any) -> list[Any]:
        if (record := self._records.pop(object_id, None)) is None:
            return []
        return [office.carrier([nested.gather(self._job, self._read(record))])]

    def _read(self, record: Any) -> Iterator[Section]:
        data = ole_objects.decompress_ppt_storage(record.data, record.header.rec_instance)
        with OleFileIO(io.BytesIO(data)) as container:
            yield from compound.read_object(compound.Storage(container), self._job)


def read(job: limits.Job) -> Iterator[Section]:
    document, hidden_slides = _parse(job)
    office.check(document.errors, job)
    limits.check_pages(len(document.sections))
    for part in document.sections:
        number = getattr(part.provenance, "slide", None)
        paths = (getattr(getattr(e, "provenance", None), "path", "") for e in part.elements)
        first_note = next((at for at, path in enumerate(paths) if path.endswith("#notes")), None)
        blocks = office.blocks(part.elements[:first_note])
        if first_note is not None:
            blocks.append(Aside([Paragraph("Notes:"), *office.blocks(part.elements[first_note:])]))
        hidden = number in hidden_slides
        yield from lay_out(blocks, slide_locator(number, hidden=hidden) if number else None)


def _parse(job: limits.Job) -> tuple[Any, set[int]]:
    hidden_slides: set[int] = set()
    resolve, all_shapes = ppt_render.resolve_presentation, ppt_render.sheet_shapes

    def note_hidden_slides(*arguments: Any) -> Any:
        presentation = resolve(*arguments)
        for number, slide in enumerate(presentation.slides if presentation else (), 1):
            for atom in slide.record.children:
                if atom.header.rec_type == _SHOW_SETTINGS and any(
                    b & _HIDDEN for b in atom.data[10:11]
                ):
                    hidden_slides.add(number)
        return presentation

    with (
        office.replaced(
            ppt_render,
            resolve_presentation=note_hidden_slides,
            sheet_shapes=lambda *arguments: _shown(all_shapes(*arguments)),
            read_bstore=lambda *_, **__: [],  # pictures need not be decoded
        ),
        office.replaced(ole_objects, PptObjects=lambda records, *_: _Objects(records, job)),
        office.replaced(ppt_text, _NUMBER_SCHEMES=ppt_text._NUMBER_SCHEMES[:16] + _MORE_SCHEMES),
        office.replaced(pptx, PPTXReader=_Numbers),
    ):
        return PPTReader().read(job.path), hidden_slides


def _shown(shapes: list[Any]) -> list[Any]:
    for shape in shapes:
        shape.children = _shown(shape.children)
    return [shape for shape in shapes if not compound.is_hidden(shape)]
