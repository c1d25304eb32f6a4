"""OLE compound files: the objects embedded in them, and the shapes of Office 97 to 2003."""

import io
import struct
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from typing import Any
from xml.etree.ElementTree import fromstring

from backscroll.extract import charts, limits, nested, office
from backscroll.extract.blocks import lay_out
from backscroll.extract.decoding import decode_file
from backscroll.records import Section

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_SECTOR = 4096
_END, _FREE, _TABLE_SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
_WORD_ART, _GROUP_FLAGS, _HIDDEN = 0xC0, 0x3BF, 0x20002


class Storage:
    """A folder of a compound file, or its root."""

    def __init__(self, container: Any, folder: str = "") -> None:
        self.container = container
        self._folder = folder

    def __contains__(self, name: str) -> bool:
        return bool(self.container.exists(self._folder + name))

    def read(self, name: str) -> bytes:
        """A stream that is absent reads as empty."""
        return bytes(self.container.openstream(self._folder + name).read()) if name in self else b""

    def below(self, name: str) -> "Storage":
        return Storage(self.container, f"{self._folder}{name}/")


def read_object(storage: Storage, job: limits.Job) -> Iterator[Section]:
    """An embedded object, by the streams that its program keeps it in."""
    from dochan.office_binary.mtef import parse_equation_native
    from dochan.office_binary.ole_objects import parse_embedded_chart

    program = storage.read("\x01CompObj")
    if "OOXMLChartContents" in storage:
        yield from lay_out(charts.read(fromstring(storage.read("OOXMLChartContents")), job))
    elif "Equation Native" in storage:
        yield Section(parse_equation_native(storage.read("Equation Native")))
    elif b"MSGraph.Chart" in program:
        if not (chart := parse_embedded_chart(storage.read("Workbook"), [], graph=True)):
            raise limits.unsupported()
        yield from lay_out(office.blocks(chart))
    elif "Workbook" in storage:
        yield from nested.read_bytes(job, of_stream("Workbook", storage.read("Workbook")))
    elif "WordDocument" in storage:
        from backscroll.extract import doc

        job.allowance.take_file(job.depth)
        yield from doc.read(storage, job._replace(depth=job.depth + 1))
    elif "\x01Ole10Native" in storage and b"PBrush" not in program:
        yield from _read_packaged_file(storage.read("\x01Ole10Native"), job)
    elif name := next((n for n in ("Package", "package_stream", "CONTENTS") if n in storage), None):
        yield from nested.read_bytes(job, storage.read(name))
    elif b"PBrush" not in program:  # a picture
        raise limits.unsupported()


def _read_packaged_file(data: bytes, job: limits.Job) -> Iterator[Section]:
    """A file that was dragged into a document, and shows there as an icon."""
    label, path, rest = data[6:].split(b"\0", 2)
    start = 12 + int.from_bytes(rest[4:8], "little")
    content = rest[start : start + int.from_bytes(rest[start - 4 : start], "little")]
    name = PureWindowsPath(decode_file(path or label)).name
    return nested.read_file(job, "attachment", name, lambda: io.BytesIO(content))


def of_stream(name: str, data: bytes) -> bytes:
    """A compound file of one stream, since Calamine reads no bare workbook."""
    count = max(1, -(-len(data) // _SECTOR))
    table_count = (count + 1) // (_SECTOR // 4 - 1) + 1
    if table_count > 109:
        raise limits.oversized("an embedded workbook is too large")

    def entry(title: str, kind: int, child: int, start: int, size: int) -> bytes:
        encoded = f"{title}\0".encode("utf-16-le")
        fields = (encoded, len(encoded), kind, 1, _FREE, _FREE, child, start, size)
        return struct.pack("<64sHBBIII36xIQ", *fields)

    # The sectors are the stream's, then the directory's, then the allocation table's.
    table = [*range(1, count), _END, _END, *[_TABLE_SECTOR] * table_count]
    tables = [*range(count + 1, len(table)), *[_FREE] * (109 - table_count)]
    counts = (1, table_count, count, 0, _SECTOR, _END, 0, _END, 0)
    header = SIGNATURE + struct.pack("<16x5H6x118I", 0x3E, 4, 0xFFFE, 12, 6, *counts, *tables)
    directory = entry("Root Entry", 5, 1, _END, 0) + entry(name, 2, _FREE, 0, count * _SECTOR)
    return b"".join(
        [
            header.ljust(_SECTOR, b"\0"),
            data.ljust(count * _SECTOR, b"\0"),
            directory.ljust(_SECTOR, b"\0"),
            struct.pack(f"<{len(table)}I", *table).ljust(table_count * _SECTOR, b"\xff"),
        ]
    )


def is_hidden(shape: Any) -> bool:
    flags = shape.properties.get(_GROUP_FLAGS)
    return flags is not None and flags.value & _HIDDEN == _HIDDEN


def word_art(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if not is_hidden(shape):
            if text := shape._text(_WORD_ART):
                yield text
            yield from word_art(shape.children)
