"""A file of questions, as typed or as saved from a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from backscroll.errors import Unreadable, UsageError
from backscroll.extract.decoding import decode_file
from backscroll.text import clean, fold

MAX_FILE_BYTES = 20_000_000
MAX_TITLE_ROWS = 20
FILTERS = ("source", "author", "after", "before", "kind")
_COLUMNS = {
    **dict.fromkeys(("question", "questions", "query", "질문"), "question"),
    **dict.fromkeys(("expected", "expected items", "expected item", "정답"), "expected"),
    **{name: name for name in FILTERS},
}
_SEPARATORS = ",\t;|"
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_END = "\0"  # put after the text, where only an open quote takes it into a cell
_TEXT_FORMULA = re.compile(r'="(.*)"')

Row = tuple[int, list[str]]  # with its number


@dataclass
class Question:
    id: str
    text: str
    expected: dict[str, int] = field(default_factory=dict)  # graded; none if it has no answer
    filters: dict[str, str] = field(default_factory=dict)


def read_questions(path: Path) -> list[Question]:
    """Rows that ask the same question with the same filters add up their expected items."""
    questions: dict[tuple[str, ...], Question] = {}
    for number, row in _records(path):
        text = " ".join(row.get("question", "").split())
        if not text and row.get("expected"):
            raise UsageError(f"{path}, row {number} has no question; repeat it in that row.")
        if text:
            filters = {name: row[name] for name in FILTERS if row.get(name)}
            question = Question(f"row {number}", text, {}, filters)
            question = questions.setdefault((text, *map(str, filters.items())), question)
            items = map(str.strip, re.split(r"[|\n]", row.get("expected", "")))
            question.expected |= dict.fromkeys(filter(None, items), 1)
    if not questions:
        raise UsageError(f"{path} holds no question; add one under its header.")
    return list(questions.values())


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for rows in _tables(path):
        for at, (_, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            header = _column_names(cells)
            if {"question", "expected"} <= set(header):
                for number, row in rows[at + 1 :]:
                    if row[-1].endswith(_END):
                        raise UsageError(
                            f"{path}, row {number}: a quote is never closed; close it."
                        )
                    if any(row[len(header) :]):
                        raise UsageError(
                            f"{path}, row {number} has more cells than the header; put quotes "
                            "around the cell that holds the separator."
                        )
                    is_comment = row[0].startswith(("# ", "```")) and not any(row[1:])
                    if not is_comment and _column_names(row) != header:
                        yield number, dict(zip(header, row, strict=False))
                return
    raise UsageError(f"{path} has no header; begin it with the line `question,expected`.")


def _column_names(cells: list[str]) -> list[str]:
    return [_COLUMNS.get(fold(cell).replace("_", " ").strip("#*: "), "") for cell in cells]


def _tables(path: Path) -> Iterator[list[Row]]:
    """Each sheet of a workbook, or a text file split by each separator in turn."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is over {MAX_FILE_BYTES:,} bytes; use fewer questions.")
        if data.startswith(_WORKBOOK_MARKS):
            yield from _sheets(path, data)
            return
        text = decode_file(data)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except Unreadable:
        raise UsageError(f"{path} is not text; save it as CSV in UTF-8.") from None
    for separator in _SEPARATORS:
        lines = io.StringIO(f"{clean(text)}\n{_END}")
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise UsageError(f"{path} has an overlong cell; check its quotes.") from None
        yield _numbered([row for row in rows if row != [_END]])


def _sheets(path: Path, data: bytes) -> Iterator[list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            yield _numbered([list(map(_cell_text, row)) for row in rows])
    except CalamineError:
        raise UsageError(f"{path} is no readable workbook; save it as CSV in UTF-8.") from None


def _cell_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else clean(str(value))


def _numbered(rows: list[list[str]]) -> list[Row]:
    trimmed = ([_plain(cell.strip()) for cell in row] for row in rows)
    return [(number, row) for number, row in enumerate(trimmed, 1) if any(row)]


def _plain(cell: str) -> str:
    return match[1] if (match := _TEXT_FORMULA.fullmatch(cell)) else cell
