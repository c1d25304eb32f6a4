"""DOC, by dochan, which is taught numbering, hidden text, WordArt and embedded objects."""

import struct
from typing import Any

from dochan.model.document import Document, TextRun
from dochan.model.document import Section as Part
from dochan.office_binary import doc_binary
from dochan.office_binary.doc import parse_doc_word_stream
from dochan.office_binary.doc_images import DocImages
from dochan.office_binary.doc_stories import Stories
from dochan.office_binary.doc_structure import StructureRenderer
from dochan.office_binary.officeart import parse_records, read_shapes

from backscroll.extract import compound, limits, nested, office
from backscroll.extract.blocks import Paragraph, guided_word
from backscroll.extract.numbering import BULLET, WORD_STYLES, Counters, Level
from backscroll.records import Section

_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_LIST_DEFINITIONS, _LIST_USES = 73, 74  # their places in the file's table of contents

# The properties of MS-DOC, 2.6, that dochan passes over.
doc_binary._BOOL_SPRMS[0x083C] = "hidden"
doc_binary._VALUE_SPRMS.update({0x460B: "list", 0x260A: "depth"})


def read(storage: compound.Storage, job: limits.Job) -> list[Section]:
    stream = storage.read("WordDocument")
    flags = int.from_bytes(stream[10:12], "little")
    if flags & _ENCRYPTED:
        raise limits.encrypted()
    table = storage.read("1Table" if flags & _SECOND_TABLE else "0Table")
    binary = _Binary(stream, table, lambda: storage.read("Data"))
    if not binary.valid:  # Word 95 or earlier, or a damaged file
        document = parse_doc_word_stream(stream, table)
        document.errors.append("text fallback")
        return office.sections(document, job)
    document = Document()
    stories = _Stories(binary, document)
    objects = _Objects(storage, binary, stories, job)
    renderer = _Renderer(binary, document, stories, _Shapes(binary, document), objects)
    start, end = binary.stories["main"]
    body = []
    for stop in [*binary.section_boundaries, end]:
        body += renderer.render(start, stop)
        start = stop
    headers, trailers = stories.extras(renderer.render)
    document.sections = [Part(headers + body + trailers)]
    document.errors += binary.warnings
    if not renderer.lists.is_whole:
        job.gaps.append("its automatic numbers are damaged")
    return office.sections(document, job)


class _Binary(doc_binary.DocBinary):  # type: ignore[misc]
    def char_props(self, cp: int) -> dict[str, Any]:
        properties: dict[str, Any] = super().char_props(cp)
        return properties | {"deleted": True} if properties.get("hidden") else properties


class _Stories(Stories):  # type: ignore[misc]
    def _read_bookmarks(self) -> None:
        """Their names do not show. This step adds the words that are kept in fields instead."""
        for field in self.fields:
            if word := guided_word(field.instruction):
                self._markers.setdefault(field.start, []).append(TextRun(word))

    def _read_notes(self) -> None:
        super()._read_notes()
        hidden = {
            run.note_ref
            for place, runs in self._markers.items()
            for run in runs
            if run.note_ref and self.binary.char_props(place).get("deleted")
        }
        self._notes: list[Any] = [
            (note, start, end)
            for note, start, end in self._notes
            if note.type == "comment" or note.number not in hidden
        ]


class _Shapes(DocImages):  # type: ignore[misc]
    def image_at(self, cp: int, props: Any = None) -> Any:
        """WordArt. Pictures are not decoded."""
        shapes = [self._shapes[self._anchors[cp]]] if self._anchors.get(cp) in self._shapes else []
        start = props.get("pic_location")
        if self.binary.text[cp] == "\x01" and start is not None:
            data = self.binary.data
            if start + 8 <= len(data):
                size, header_size, mode = struct.unpack_from("<IHH", data, start)
                if mode == 100:  # a shape, and not a form's field or a link
                    shapes = read_shapes(
                        parse_records(data, start + header_size, size - header_size)
                    )
        texts = list(compound.word_art(shapes))
        return office.carrier(list(map(Paragraph, texts))) if texts else None

    def hidden_text_boxes(self) -> list[tuple[str, int]]:
        header_start = self.binary.stories["header"][0]
        return [
            ("header_textbox" if cp >= header_start else "textbox", index)
            for cp, shape in self._anchors.items()
            if (index := self.textbox_at(cp)) is not None
            if compound.is_hidden(self._shapes[shape]) or self.binary.char_props(cp).get("deleted")
        ]


class _Objects:
    labels: dict[int, str] = {}

    def __init__(
        self, storage: compound.Storage, binary: Any, stories: Any, job: limits.Job
    ) -> None:
        self._job = job
        self._storages = {}
        for field in stories.fields:
            if field.separator >= 0 and field.instruction.split()[:1] == ["EMBED"]:
                number = binary.char_props(field.separator).get("pic_location")
                result = binary.text[field.separator : field.end].replace("\x08", "\x01")
                place = field.separator + result.find("\x01")
                self._storages[place] = storage.below(f"ObjectPool/_{number}")

    def at(self, cp: int, props: Any, provenance: Any) -> list[Any]:
        if (storage := self._storages.pop(cp, None)) is None:
            return []
        return [
            office.carrier([nested.gather(self._job, compound.read_object(storage, self._job))])
        ]


class _Renderer(StructureRenderer):  # type: ignore[misc]
    def __init__(
        self, binary: Any, document: Any, stories: Any, shapes: _Shapes, objects: _Objects
    ) -> None:
        super().__init__(binary, document, stories, shapes, objects)
        self.lists = _Lists(binary)
        stories._textboxes_emitted.update(shapes.hidden_text_boxes())

    def paragraph(self, record: Any) -> list[Any]:
        is_counted = not record.props.get("deleted_mark") and not record.props.get("row_end")
        label = self.lists.label(record.props) if is_counted else ""
        return office.prefix(super().paragraph(record), label)


class _Lists:
    """The list tables of MS-DOC, 2.9.200 and 2.9.201."""

    def __init__(self, binary: Any) -> None:
        self._table: bytes = binary.table
        self._at = 0
        self._counters = Counters()
        # Each use of a list: its definition's id, its levels, and the numbers that it restarts at.
        self._uses: list[tuple[int, dict[int, Level], dict[int, int]]] = []
        self.is_whole = True
        try:
            if binary.blob(_LIST_DEFINITIONS) and binary.blob(_LIST_USES):
                self._at = binary._pairs[_LIST_DEFINITIONS][0]
                definitions = self._read_definitions()
                self._at = binary._pairs[_LIST_USES][0]
                self._read_uses(definitions)
        except struct.error:
            self.is_whole = False

    def label(self, properties: dict[str, Any]) -> str:
        if not 0 < (number := properties.get("list", 0)) <= len(self._uses):
            return ""
        key, levels, starts = self._uses[number - 1]
        if (depth := properties.get("depth", 0)) in starts:
            self._counters.restart(key, depth, starts.pop(depth))
        return self._counters.label(key, levels, depth).removeprefix(f"{BULLET} ")

    def _take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(layout, self._table, self._at)
        self._at += struct.calcsize(layout)
        return values

    def _read_definitions(self) -> dict[int, dict[int, Level]]:
        heads = [self._take("<i22xBx") for _ in range(self._take("<H")[0])]
        return {
            key: {depth: self._level() for depth in range(1 if flags & 1 else 9)}
            for key, flags in heads
        }

    def _read_uses(self, definitions: dict[int, dict[int, Level]]) -> None:
        for key, count in [self._take("<i8xB3x") for _ in range(self._take("<I")[0])]:
            levels, starts = dict(definitions.get(key, {})), {}
            self._take("<4x")
            for _ in range(count):
                start, flags = self._take("<iB3x")
                if flags & 0x20:
                    levels[flags & 15] = level = self._level()
                    start = level.start
                if flags & 0x10:
                    starts[flags & 15] = start
            self._uses.append((key, levels, starts))

    def _level(self) -> Level:
        start, style, flags, character_bytes, paragraph_bytes, limit = self._take("<iBB18xBBBx")
        self._at += character_bytes + paragraph_bytes
        text = self._take(f"{2 * self._take('<H')[0]}s")[0].decode("utf-16-le", "replace")
        template = text.translate({depth: f"%{depth + 1}" for depth in range(9)})
        restarts_after = limit if flags & 8 else None
        return Level(template, WORD_STYLES.get(style, "1"), start, restarts_after, bool(flags & 4))
