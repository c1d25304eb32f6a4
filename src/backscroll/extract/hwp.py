"""HWP 5, by dochan, which is taught numbering, 글맵시, master pages and embedded objects.

Offsets are those of Hancom's published description of the format.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

from dochan.cfb import OleFileIO
from dochan.hwp.distdoc import decode_distribution_section
from dochan.hwp.doc_info import DocInfoParser
from dochan.hwp.header import FileHeader
from dochan.hwp.section import SectionParser
from dochan.model.document import Document
from dochan.model.header_footer import HeaderFooter
from dochan.utils.safe_decompress import safe_zlib_decompress

from backscroll.extract import compound, limits, nested, office
from backscroll.extract.blocks import Paragraph
from backscroll.extract.numbering import HANGUL_STYLES, Counters, Level, hangul_level, numeral
from backscroll.records import Section

_NUMBERING, _PARAGRAPH_SHAPE, _TEXT, _CONTROL, _TEXT_ART = 23, 25, 67, 71, 90
_OUTLINE, _NUMBERED = 1, 2
_CAPTION_NUMBERS = (3, 4, 5)  # of a picture, a table and an equation
_AUTOMATIC_NUMBER = b"\x12\0onta"
_STYLES = dict(enumerate(HANGUL_STYLES.values()))
_LEVELS = 7


def read(storage: compound.Storage, job: limits.Job) -> list[Section]:
    header = FileHeader.parse(storage.read("FileHeader"))
    if header.is_encrypted or header.is_drm:
        raise limits.encrypted()
    office.check(header.validate(), job)
    definitions = _Definitions()
    information = definitions.parse_stream(storage.read("DocInfo"), header.is_compressed)
    parser = _Body(information, definitions, storage, job, tracked=header.is_distribution)
    decoder = decode_distribution_section if header.is_distribution else None
    document = Document()
    while (name := f"{header.body_storage}/Section{len(document.sections)}") in storage:
        stream = storage.read(name)
        part = parser.parse_stream(stream, header.is_compressed, distribution_decoder=decoder)
        document.sections.append(part)
    if not document.sections:
        raise limits.damaged()
    if len(document.sections) < information.section_count:
        job.gaps.append("a section is missing")
    parser.finalize_font_headings(document)
    document.errors = information.errors + parser.errors
    return office.sections(document, job)


def _number(data: bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size], "little")


def _string(data: bytes, start: int) -> tuple[str, int]:
    """A counted string, and where it ends."""
    end = start + 2 + 2 * _number(data, start, 2)
    return data[start + 2 : end].decode("utf-16-le", "replace"), end


class _Definitions(DocInfoParser):  # type: ignore[misc]
    def _read_all_records(self, data: bytes) -> list[tuple[int, bytes]]:
        records = list(super()._read_all_records(data))
        self.lists = dict(enumerate((_levels(d) for tag, d in records if tag == _NUMBERING), 1))
        # Each paragraph shape's kind of head, its level and its list.
        self.heads = dict(
            enumerate(
                (
                    _number(shape, 0, 4) >> 23 & 3,
                    _number(shape, 0, 4) >> 25 & 7,
                    _number(shape, 30, 2),
                )
                for tag, shape in records
                if tag == _PARAGRAPH_SHAPE
            )
        )
        return records


def _levels(data: bytes) -> dict[int, Level]:
    at, forms = 0, []
    for _ in range(_LEVELS):
        style = _STYLES.get(_number(data, at, 4) >> 5 & 15, "1")
        template, at = _string(data, at + 12)
        forms.append((template, style))
    # Older files have one starting number. Later ones follow it with one for each level.
    starts = [_number(data, at + 2 + 4 * depth, 4) for depth in range(_LEVELS)]
    starts[0] = starts[0] or _number(data, at, 2)
    return {depth: hangul_level(depth, *forms[depth], starts[depth]) for depth in range(_LEVELS)}


class _Body(SectionParser):  # type: ignore[misc]
    def __init__(
        self,
        information: Any,
        definitions: _Definitions,
        storage: compound.Storage,
        job: limits.Job,
        *,
        tracked: bool,
    ) -> None:
        # Only a distributed copy holds the text that change tracking has deleted.
        super().__init__(doc_info=information, revision_mode="final", project_revisions=tracked)
        self._definitions, self._storage, self._job = definitions, storage, job
        self._counters = Counters()
        self._outline_list = 1

    @staticmethod
    def _bookmark_name(control: Any) -> str:
        return ""

    def _parse_paragraph_group_impl(self, node: Any) -> list[Any]:
        records = [inner["record"] for inner in node["children"]]
        controls = [record.data for record in records if record.tag_id == _CONTROL]
        for control in controls:
            if control.startswith(b"dces"):  # a section begins
                self._outline_list = _number(control, 18, 2) or self._outline_list
        if numbers := [control for control in controls if control.startswith(b"onta")]:
            for record in records:
                if record.tag_id == _TEXT:
                    record.data = _with_caption_numbers(record.data, numbers)
        label = self._label(_number(node["record"].data, 8, 2))
        elements = office.prefix(super()._parse_paragraph_group_impl(node), label)
        # Memos, and the master pages of single pages, hang from a section's last paragraph.
        if lists := self._list_blocks(node):
            elements.append(HeaderFooter(paragraphs=lists))
        return elements

    def _label(self, shape: int) -> str:
        kind, depth, key = self._definitions.heads.get(shape, (0, 0, 0))
        if kind not in (_OUTLINE, _NUMBERED):
            return ""
        key = self._outline_list if kind == _OUTLINE else key
        return self._counters.label((kind, key), self._definitions.lists.get(key, {}), depth)

    def _parse_control(self, node: Any) -> Any:
        kind = node["record"].data[:4]
        if kind == b"tmct":  # 숨은 설명
            return None
        if kind == b"dces":
            master_pages = self._list_blocks(node)
            return HeaderFooter(paragraphs=master_pages) if master_pages else None
        return super()._parse_control(node)

    def _parse_shape_component(self, node: Any, depth: int = 0) -> list[Any]:
        elements: list[Any] = super()._parse_shape_component(node, depth)
        for inner in node["children"]:
            if inner["record"].tag_id == _TEXT_ART:
                elements.append(office.carrier([Paragraph(_string(inner["record"].data, 32)[0])]))
        return elements

    def _ole_to_chart_reference(self, data: bytes) -> Any:
        return office.carrier([nested.gather(self._job, self._read_object(_number(data, 12, 2)))])

    def _read_object(self, number: int) -> Iterator[Section]:
        stream_id = self.doc_info.bin_data_entries[number - 1].bin_data_id
        yield from read_object(self._storage.read(f"BinData/BIN{stream_id:04X}.OLE"), self._job)


def _with_caption_numbers(text: bytes, controls: list[bytes]) -> bytes:
    """Each number takes its control's sixteen bytes, so that later positions stay as they are."""
    at = 0
    for control in controls:
        if (at := text.find(_AUTOMATIC_NUMBER, at)) < 0:
            break
        flags = _number(control, 4, 4)
        if flags & 15 in _CAPTION_NUMBERS:
            shown = numeral(_number(control, 8, 2), _STYLES.get(flags >> 4 & 255, "1"))
            text = text[:at] + struct.pack("16s", shown.encode("utf-16-le")) + text[at + 16 :]
        at += 16
    return text


def read_object(data: bytes, job: limits.Job) -> Iterator[Section]:
    """Hangul keeps an object as a compound file after its length, and may compress both."""
    if compound.SIGNATURE not in data[:12]:
        data = safe_zlib_decompress(data)
    job.allowance.take_bytes(len(data))
    data = data[data.index(compound.SIGNATURE) :]
    with OleFileIO(io.BytesIO(data)) as container:
        storage = compound.Storage(container)
        if "PowerPoint Document" in storage or "FileHeader" in storage:
            yield from nested.read_bytes(job, data)
        else:
            yield from compound.read_object(storage, job)
