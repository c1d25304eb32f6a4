"""Binary workbooks. Calamine gives the values, and the BIFF records give their number formats."""

import struct
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path

from backscroll.extract import office
from backscroll.extract.cells import built_in_format, display, display_moment
from backscroll.extract.tables import Grid
from backscroll.records import Section

_BOF, _EOF, _FORMAT, _XF, _BOUNDSHEET, _DATEMODE = 0x809, 0x0A, 0x41E, 0xE0, 0x85, 0x22
_NUMBER, _RK, _FORMULA, _MULRK = 0x203, 0x27E, 0x06, 0xBD
_BIFF8 = b"\x00\x06"


def read(path: Path, stream: bytes) -> Iterator[Section]:
    """`stream` is the file's `Workbook` stream; without one, numbers are shown plainly."""
    from python_calamine import CalamineWorkbook, PasswordError

    try:
        with path.open("rb") as file:  # given a path, it would trust the suffix
            workbook = CalamineWorkbook.from_filelike(file)
    except PasswordError:
        # Protecting a workbook's structure encrypts it with a password that is public.
        yield from office.read(path, "binary")
        return
    formats = _Formats(stream)
    for index, name in enumerate(workbook.sheet_names):
        sheet = workbook.get_sheet_by_index(index)
        codes = formats.of_sheet(index)
        grid = Grid()
        for row, values in enumerate(sheet.to_python(skip_empty_area=False)):
            row_codes = codes.get(row, {})
            shown = [
                _shown(value, row_codes.get(column, ""), formats.from_1904)
                for column, value in enumerate(values)
            ]
            grid.add(row, shown)
        for (row, column), (last_row, _) in sheet.merged_cell_ranges or ():
            grid.merge_down(row, column, last_row)
        yield from grid.sections(f"sheet {name}")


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
    return str(value)


class _Formats:
    def __init__(self, stream: bytes) -> None:
        self._stream = stream if stream[4:6] == _BIFF8 else b""
        self._sheet_offsets: list[int] = []
        self.from_1904 = False
        codes, numbers = {}, []
        for kind, data in self._records(0):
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

    def of_sheet(self, index: int) -> dict[int, dict[int, str]]:
        """The format of each number, by row and column."""
        codes: dict[int, dict[int, str]] = {}
        for offset in self._sheet_offsets[index : index + 1]:
            for kind, data in self._records(offset):
                if kind in (_NUMBER, _RK, _FORMULA, _MULRK):
                    row, first = struct.unpack_from("<HH", data)
                    starts = range(4, len(data) - 2, 6) if kind == _MULRK else [4]
                    for column, start in enumerate(starts, first):
                        style = int.from_bytes(data[start : start + 2], "little")
                        codes.setdefault(row, {})[column] = self._styles.get(style, "")
        return codes

    def _records(self, offset: int) -> Iterator[tuple[int, bytes]]:
        """The records of the substream at `offset`, without those of the charts inside it."""
        depth = 0
        while offset + 4 <= len(self._stream):
            kind, length = struct.unpack_from("<HH", self._stream, offset)
            depth += (kind == _BOF) - (kind == _EOF)
            if depth <= 0:
                return
            offset += 4 + length
            if depth == 1:
                yield kind, self._stream[offset - length : offset]
