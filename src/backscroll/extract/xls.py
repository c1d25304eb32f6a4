"""Binary workbooks. Calamine gives the values, and the BIFF records give their number formats."""

import io
import struct
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO

from backscroll.extract import compound, limits, nested
from backscroll.extract.blocks import Paragraph, lay_out
from backscroll.extract.cells import built_in_format, display, display_moment, margin_text
from backscroll.extract.number_format import show_text
from backscroll.extract.tables import Grid, cell_name, sheet_locator
from backscroll.records import Section

_BOF, _EOF, _FORMAT, _XF, _BOUNDSHEET, _DATEMODE = 0x809, 0x0A, 0x41E, 0xE0, 0x85, 0x22
_NUMBER, _RK, _FORMULA, _MULRK, _LABEL, _SHARED_LABEL = 0x203, 0x27E, 0x06, 0xBD, 0x204, 0xFD
_HEADER, _FOOTER, _NOTE, _OBJECT, _DRAWING, _TEXT_BOX = 0x14, 0x15, 0x1C, 0x5D, 0xEC, 0x1B6
_CONTINUE, _PASSWORD, _CHART_TEXT = 0x3C, 0x2F, 0x100D
_BIFF8 = b"\x00\x06"


def read(storage: compound.Storage | None, job: limits.Job) -> Iterator[Section]:
    """XLSB has no `storage`. There, and in Excel 95's files, numbers are shown plainly."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

    stream = storage.read("Workbook") if storage else b""
    file: IO[bytes]
    if at := _password_record(stream):
        stream = _unlocked(stream, at)
        file = io.BytesIO(compound.of_stream("Workbook", stream))
    else:
        file = Path(job.path).open("rb")  # noqa: SIM115 - given a path, it would trust the suffix
    try:
        with file:
            workbook = CalamineWorkbook.from_filelike(file)
    except PasswordError:
        raise limits.encrypted() from None
    if stream[4:6] != _BIFF8:
        job.gaps.append("its number formats, notes and drawings are not read (save it as XLSX)")
    formats = _Formats(stream)
    for index, tab in enumerate(workbook.sheets_metadata):
        sheet = workbook.get_sheet_by_index(index)
        codes, drawings = formats.of_sheet(index)
        grid = Grid()
        first_row, first_column = sheet.start or (0, 0)
        for row, values in enumerate(sheet.to_python(), first_row):
            row_codes = codes.get(row, {})
            shown = [
                _shown(value, row_codes.get(column, ""), formats.from_1904)
                for column, value in enumerate(values, first_column)
            ]
            grid.add(row, [""] * first_column + shown)
        for (row, column), (last_row, _) in sheet.merged_cell_ranges or ():
            grid.merge_down(row, column, last_row)
        locator = sheet_locator(tab.name, hidden=tab.visible != SheetVisibleEnum.Visible)
        yield from grid.sections(locator)
        yield from lay_out(map(Paragraph, dict.fromkeys(drawings.texts())), locator)
        if storage:
            objects = (compound.read_object(storage.below(name), job) for name in drawings.storages)
            yield from lay_out((nested.gather(job, each) for each in objects), locator)


def _password_record(stream: bytes) -> int:
    """Where it is, or 0. It can only be the second or the third record."""
    at = 0
    for _ in range(2):
        at += 4 + int.from_bytes(stream[at + 2 : at + 4], "little")
        if int.from_bytes(stream[at : at + 2], "little") == _PASSWORD:
            return at
    return 0


def _unlocked(stream: bytes, at: int) -> bytes:
    """Protecting a workbook's structure encrypts it with a password that is public."""
    from dochan.crypto.legacy import decrypt_xls_workbook

    try:
        plain = bytearray(decrypt_xls_workbook(stream))
    except ValueError:
        raise limits.encrypted() from None
    plain[at : at + 2] = b"\xff\x7f"  # a kind of record that readers pass over
    return bytes(plain)


def _string(data: bytes) -> str:
    """Text after the byte that says how wide its characters are."""
    return data[1:].decode("utf-16-le" if data[:1] == b"\x01" else "latin-1", "replace")


class _Drawings:
    """What a sheet holds beside its cells, from its records in order."""

    def __init__(self) -> None:
        self.storages: list[str] = []
        self._shapes = bytearray()
        self._boxes: dict[int, str] = {}  # by object
        self._notes: dict[int, str] = {}  # the cell of each box that is a note
        self._others: list[str] = []
        self._object = self._chars_left = self._continued = 0

    def add(self, kind: int, data: bytes, *, in_chart: bool) -> None:
        if kind == _CONTINUE and self._chars_left > 0:
            text = _string(data)[: self._chars_left]
            self._boxes[self._object] += text
            self._chars_left -= len(text)
            return
        if kind != _CONTINUE:
            self._continued, self._chars_left = kind, 0
        if self._continued in (_DRAWING, _OBJECT) and kind != _OBJECT and not in_chart:
            self._shapes += data
        elif kind == _OBJECT:
            self._object = int.from_bytes(data[6:8], "little") + (in_chart << 16)
            self._note_storage(data)
        elif kind == _TEXT_BOX:
            self._chars_left = int.from_bytes(data[10:12], "little")
            self._boxes[self._object] = ""
        elif kind == _NOTE and len(data) >= 8:
            row, column, _, box = struct.unpack_from("<4H", data)
            self._notes[box] = cell_name(row, column)
        elif kind == _CHART_TEXT:
            self._others.append(_string(data[3:]))
        elif kind in (_HEADER, _FOOTER):
            self._others.append(margin_text(_string(data[2:])))

    def _note_storage(self, data: bytes) -> None:
        """An embedded object's record ends its formula with the number of its storage."""
        at, is_control = 0, False
        while at + 6 <= len(data) and data[4:6] == b"\x08\0":
            kind, size, value = struct.unpack_from("<3H", data, at)
            is_control |= kind == 8 and bool(value & 0x32)
            if kind == 9 and not is_control and (number := data[at + 6 + value :][:4]):
                self.storages.append(f"MBD{int.from_bytes(number, 'little'):08X}")
            at += 4 + size

    def texts(self) -> Iterator[str]:
        for box, text in self._boxes.items():
            yield f"Note on {self._notes[box]}: {text}" if box in self._notes else text
        if self._shapes:
            from dochan.office_binary.officeart import parse_records, read_shapes

            yield from compound.word_art(read_shapes(parse_records(self._shapes)))
        yield from self._others


def _shown(value: object, code: str, from_1904: bool) -> str:
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return display(repr(value), code, from_1904=from_1904)
        case datetime():
            return display_moment(value, code)
        case date():
            return display_moment(datetime.combine(value, time()), code)
        case time():
            return display_moment(datetime.combine(date(1899, 12, 31), value), code or "h:mm:ss")
        case timedelta():
            return display(repr(value / timedelta(days=1)), code or "[h]:mm:ss")
    return show_text(str(value), code) if code and value else str(value)


class _Formats:
    def __init__(self, stream: bytes) -> None:
        self._stream = stream if stream[4:6] == _BIFF8 else b""
        self._sheet_offsets: list[int] = []
        self.from_1904 = False
        codes, numbers = {}, []
        for kind, data, _ in self._records(0):
            if kind == _FORMAT:
                number, _, wide = struct.unpack_from("<HHB", data)
                codes[number] = data[5:].decode("utf-16-le" if wide & 1 else "latin-1", "replace")
            elif kind == _XF:
                numbers.append(int.from_bytes(data[2:4], "little"))
            elif kind == _BOUNDSHEET:
                self._sheet_offsets.append(int.from_bytes(data[:4], "little"))
            elif kind == _DATEMODE:
                self.from_1904 = any(data)
        self._styles = {
            style: codes.get(number) or built_in_format(number)
            for style, number in enumerate(numbers)
        }
        self._text_styles = {
            style for style, code in self._styles.items() if show_text("a", code).strip() != "a"
        }

    def of_sheet(self, index: int) -> tuple[dict[int, dict[int, str]], _Drawings]:
        """The format of each cell that needs one, by row and column, and the sheet's drawings."""
        codes: dict[int, dict[int, str]] = {}
        drawings = _Drawings()
        for offset in self._sheet_offsets[index : index + 1]:
            for kind, data, in_chart in self._records(offset):
                if kind in (_LABEL, _SHARED_LABEL):
                    row, column, style = struct.unpack_from("<3H", data)
                    if style in self._text_styles and not in_chart:
                        codes.setdefault(row, {})[column] = self._styles[style]
                elif kind not in (_NUMBER, _RK, _FORMULA, _MULRK):
                    drawings.add(kind, data, in_chart=in_chart)
                elif not in_chart:
                    row, first = struct.unpack_from("<HH", data)
                    starts = range(4, len(data) - 2, 6) if kind == _MULRK else [4]
                    for column, start in enumerate(starts, first):
                        style = int.from_bytes(data[start : start + 2], "little")
                        codes.setdefault(row, {})[column] = self._styles.get(style, "")
        return codes, drawings

    def _records(self, offset: int) -> Iterator[tuple[int, bytes, bool]]:
        """The records of the substream at `offset`, and whether each is in a chart inside it."""
        depth = 0
        while offset + 4 <= len(self._stream):
            kind, length = struct.unpack_from("<HH", self._stream, offset)
            depth += (kind == _BOF) - (kind == _EOF)
            if depth <= 0:
                return
            offset += 4 + length
            yield kind, self._stream[offset - length : offset], depth > 1
