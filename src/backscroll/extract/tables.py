"""A grid of cells to sections: title rows, a header, and one line for each row."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from backscroll.extract import limits
from backscroll.records import Section

CELL_SEPARATOR = " | "
MAX_TITLE_ROWS = 10
MAX_LABEL_CHARS = 80  # a longer cell is prose: not a column's name, nor a group's
_LONE_BAR = re.compile(r"(?<!\S)\|(?!\S)")
_FIGURE = re.compile(r"[-+(]?[$€£¥₩]? ?-?\d[\d,.:/ -]*(%|원|\))? ?")
_UNIT = re.compile(r"[(\[].{1,12}[)\]]|-|%|[천만억]?원|백만원|개|명|kg|EA|KRW|USD")
_PERIOD = re.compile(r"(19|20)\d\d([-./]\d\d?)?")


class Grid:
    """Rows are held joined, since a string for every cell would take several times the memory."""

    def __init__(self) -> None:
        self._rows: dict[int, str] = {}
        self._columns: set[int] = set()
        self._merges: list[tuple[int, int, int]] = []
        self._chars = 0

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> "Grid":
        grid = cls()
        for number, cells in enumerate(rows):
            grid.add(number, cells)
        return grid

    def add(self, row: int, cells: Sequence[str]) -> None:
        cells = [" ".join(cell.split()) for cell in cells]
        if line := "\t".join(cells).rstrip("\t"):
            self._columns.update(column for column, cell in enumerate(cells) if cell)
            self._rows[row] = line
            self._count(line)

    def merge_down(self, row: int, column: int, last_row: int) -> None:
        """A label that spans rows is repeated on each, so that it survives a cut between them."""
        if last_row > row:
            self._merges.append((row, column, last_row))

    def sections(self, locator: str | None, headings: tuple[str, ...] = ()) -> Iterator[Section]:
        numbers = sorted(self._rows)
        columns = sorted(self._columns)
        top = [self._cells(number, columns) for number in numbers[: MAX_TITLE_ROWS * 3]]
        if len(numbers) < 2 or len(columns) < 2:  # a box or a list
            lines = (_line(filter(None, self._cells(number, columns))) for number in numbers)
            yield Section("\n".join(lines), locator, headings)
            return
        header_start, data_start = _find_header(top)
        if titles := [" ".join(filter(None, cells)) for cells in top[:header_start]]:
            headings = (*headings, " ".join(titles))
            yield Section("\n".join(titles), locator, headings)
        self._repeat_labels(numbers[data_start:])
        header = "\n".join(map(_line, top[header_start:data_start]))
        rows = (_line(self._cells(number, columns)) for number in numbers[data_start:])
        yield Section("\n".join(rows), locator, headings, header)

    def _cells(self, row: int, columns: list[int]) -> list[str]:
        cells = self._rows[row].split("\t")
        return [cells[column] for column in columns[: bisect_left(columns, len(cells))]]

    def _repeat_labels(self, data_rows: list[int]) -> None:
        for row, column, last_row in self._merges:
            label = "".join(self._rows.get(row, "").split("\t")[column : column + 1])
            # A repeated figure would be counted twice.
            if row < data_rows[0] or not 0 < len(label) <= MAX_LABEL_CHARS or _is_amount(label):
                continue
            for at in range(bisect_left(data_rows, row + 1), bisect_left(data_rows, last_row + 1)):
                cells = self._rows[data_rows[at]].split("\t")
                cells += [""] * (column + 1 - len(cells))
                if cells[column]:
                    break  # merged areas cannot overlap, so this one is wrong
                cells[column] = label
                self._rows[data_rows[at]] = "\t".join(cells)
                self._count(label)

    def _count(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > limits.MAX_TEXT_CHARS:
            raise limits.too_much_text()


def _line(cells: Iterable[str]) -> str:
    """Splitting this at the separator gives the columns back, which redaction relies on."""
    return CELL_SEPARATOR.join(
        _LONE_BAR.sub("¦", cell) if "|" in cell else cell for cell in cells
    ).strip()


def _filled(cells: list[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if cell}


def _is_amount(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell)) and not _PERIOD.fullmatch(cell)


def _amounts(cells: list[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if _is_amount(cell)}


def _find_header(top: list[list[str]]) -> tuple[int, int]:
    """Where the header starts, and where the data does. They are equal if there is no header."""
    width = max(len(_filled(cells)) for cells in top)
    for index, (cells, below) in enumerate(pairwise(top[: MAX_TITLE_ROWS + 2])):
        filled = _filled(cells)
        if len(filled) < 2 or (len(filled) < width and any(c.endswith(":") for c in cells)):
            continue  # a title, or `Printed: | 2026-01-05`
        if len(filled) == 2 and any(len(cell) > MAX_LABEL_CHARS for cell in cells):
            break  # a form: labels on the left, prose on the right
        if index + 2 < len(top) and _is_two_tiered(cells, below, top[index + 2]):
            return index, index + 2
        if len(filled) > width / 2:
            return index, index if _is_data(cells, below) else index + 1
    return 0, 0


def _is_two_tiered(upper: list[str], lower: list[str], first_row: list[str]) -> bool:
    if _amounts(upper) or _amounts(lower):
        return False
    above, below = _filled(upper), _filled(lower)
    if all(_UNIT.fullmatch(lower[column]) for column in below):
        return True
    # The upper tier has a gap under each merged cell, or else repeats a group's name.
    has_groups = bool(below - above - {0}) or len({upper[column] for column in above}) < len(above)
    return has_groups and len(below) > 1 and bool(above - below or _amounts(first_row) & below)


def _is_data(cells: list[str], below: list[str]) -> bool:
    amounts = [cells[column] for column in sorted(_amounts(cells))]
    # Columns named by days or months count upwards in one form: 1, 2, 3.
    counts_up = len(amounts) > 2 and all(
        (len(left), left) < (len(right), right) and left[:-2] == right[:-2]
        for left, right in pairwise(amounts)
    )
    return bool(_amounts(cells) & _amounts(below)) and not counts_up
