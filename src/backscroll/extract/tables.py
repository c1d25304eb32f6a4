"""A grid of cells to sections: title rows, a header, and one line for each row."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from backscroll.chunking.document import MAX_HEADER_CHARS
from backscroll.extract import limits
from backscroll.records import Section

CELL_SEPARATOR = " | "
UNSAVED_FORMULA = "a formula has no saved result (open the file and save it again)"
MAX_TITLE_ROWS = 10
MAX_HEADER_ROWS = 6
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
        tiers = top[header_start:data_start]
        names = _whole_names(tiers, len(columns))
        header = "\n".join(map(_line, tiers if len(tiers) <= 2 else [names]))
        rows = (self._cells(number, columns) for number in numbers[data_start:])
        if len(header) <= MAX_HEADER_CHARS or max(map(len, names)) > MAX_HEADER_CHARS / 3:
            yield Section("\n".join(map(_line, rows)), locator, headings, header)
            return
        bands = _bands(names)
        banded: list[list[str]] = [[] for _ in bands]
        for cells in rows:
            for band, kept in zip(bands, banded, strict=True):
                kept.append(_line([*cells[:1], *cells[band]]).rstrip("| ") or "-")
                self._count("".join(cells[:1]))
        for band, kept in zip(bands, banded, strict=True):
            yield Section("\n".join(kept), locator, headings, _line([names[0], *names[band]]))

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


def sheet_locator(name: str, *, hidden: bool) -> str:
    return f"sheet {name}" + " (hidden)" * hidden


def cell_name(row: int, column: int) -> str:
    """`B3` for row 2 and column 1."""
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _bands(names: list[str]) -> list[slice]:
    """Runs of columns whose names fit a passage's header, each after the first column's name."""
    starts, chars = [1], len(names[0])
    for column, name in enumerate(names[1:], 1):
        chars += len(CELL_SEPARATOR + name)
        if chars > MAX_HEADER_CHARS:
            starts.append(column)
            chars = len(names[0] + CELL_SEPARATOR + name)
    return [slice(start, end) for start, end in pairwise([*starts, len(names)])]


def _paths(tiers: list[list[str]], width: int) -> list[list[str]]:
    """Each column's labels from the top down. A group's label also stands for the gaps after it."""
    paths = [
        [*(tier[column] if column < len(tier) else "" for tier in tiers)] for column in range(width)
    ]
    for depth in range(len(tiers) - 1):
        for left, path in pairwise(paths):
            is_group = any(left[depth + 1 :]) and any(path[depth + 1 :])
            if not path[depth] and is_group and left[:depth] == path[:depth]:
                path[depth] = left[depth]
    return paths


def _whole_names(tiers: list[list[str]], width: int) -> list[str]:
    return [" ".join(dict.fromkeys(filter(None, path))) for path in _paths(tiers, width)]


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
        if (depth := _depth(top[index:])) > 2:
            return index, index + depth
        if index + 2 < len(top) and _is_two_tiered(cells, below, top[index + 2]):
            return index, index + 2
        if len(filled) > width / 2:
            return index, index if _is_data(cells, below) else index + 1
    return 0, 0


def _depth(rows: list[list[str]]) -> int:
    """How many rows it takes to tell the columns apart, if the first ones leave names shared."""
    width = max(map(len, rows[: MAX_HEADER_ROWS + 1]))
    if _amounts(rows[0]):
        return 1
    depth = 1
    while depth < min(MAX_HEADER_ROWS, len(rows) - 1):
        row, filled = rows[depth], _filled(rows[depth])
        stubs = {tier[0] for tier in rows[:depth]} - {""}
        continues_stub = not row[0] or row[0] in stubs
        names = _whole_names(rows[:depth], width)
        uses = Counter(names)
        shared = {column for column in filled - {0} if not names[column] or uses[names[column]] > 1}
        figures_follow = any(
            _amounts(later) & shared for later in rows[depth + 1 : MAX_HEADER_ROWS + 1]
        )
        is_units = continues_stub and all(_UNIT.fullmatch(row[column]) for column in filled - {0})
        if _amounts(row) and not (continues_stub and _counts_up(row)):
            break
        if any(len(cell) > MAX_LABEL_CHARS for cell in row):
            break
        if not (
            is_units or (shared and (continues_stub or (figures_follow and _repeats(row, stubs))))
        ):
            break
        depth += 1
    return depth


def _repeats(row: list[str], stubs: set[str]) -> bool:
    """Whether a row with its own first label still looks like a tier: it repeats its labels."""
    labels = [cell for cell in row[1:] if cell and not _UNIT.fullmatch(cell)]
    return len(labels) > 1 and (not stubs or 1 < len(set(labels)) < len(labels) or "" in row)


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
    return bool(_amounts(cells) & _amounts(below)) and not _counts_up(cells)


def _counts_up(cells: list[str]) -> bool:
    """Columns named by days or months count upwards in one form: 1, 2, 3."""
    amounts = [cells[column] for column in sorted(_amounts(cells))]
    return len(amounts) > 2 and all(
        (len(left), left) < (len(right), right) and left[:-2] == right[:-2]
        for left, right in pairwise(amounts)
    )
