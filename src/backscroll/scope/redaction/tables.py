"""Cells that stand under a heading such as `Password`."""

import re
from collections.abc import Callable, Iterator

from backscroll.scope.redaction.labels import MARKDOWN_RULE, PASSWORD_WORD
from backscroll.scope.redaction.spans import MARKER, Span
from backscroll.scope.redaction.values import FIELD_NAME, looks_generated

_SECRET_HEADING = re.compile(
    rf"(?:{PASSWORD_WORD}|secret|(?:api|access|secret)[ _-]?(?:key|token|키)|시크릿|인증키"
    r"|\bcv[cv]|주민(?:등록)? ?번호|외국인 ?등록 ?번호|카드 ?번호|card[ _]?(?:number|no))"
    r"s?(?: ?\d| ?확인| ?[(\[].{0,30}[)\]])?[\s*_`.:\"]{0,6}$",
    re.IGNORECASE,
)
_NUMBER_HEADING = re.compile(r"cv[cv]|주민|외국인|카드 ?번호|card[ _]?n", re.IGNORECASE)
_ACCOUNT_HEADING = re.compile(
    r"\W{0,4}(?:(?:[a-z _]{1,20}[ _])?id|user ?(?:name|id)?|login|account|e-?mail|name"
    r"|아이디|계정|이메일|사용자"
    r"|이름|성명)\W{0,4}",
    re.IGNORECASE,
)
_JOINT = re.compile(r"(?<![^ ])\|(?![^ ])")  # a row that starts with an empty cell is stripped
_BAR, _TAB, _COMMA = re.compile(r"\|"), re.compile("\t"), re.compile(",(?! )")
# Each joint, after a quick sign that the text may hold such a table.
_PASTED_JOINTS = (
    (_BAR, _BAR),
    (_TAB, _TAB),
    (
        re.compile(
            rf",[^,\n]{{0,20}}?(?:{PASSWORD_WORD}|secret|key|token|키|번호)\"?[,\n]", re.IGNORECASE
        ),
        _COMMA,
    ),
)
_LINE = re.compile(r"^.*", re.MULTILINE)

Columns = dict[int, Callable[[str], bool]]  # with the test that a cell must pass to be hidden


def find_in_columns(header: str, rows: str) -> Iterator[Span]:
    """In a table as extraction gives it, whose header may have two lines."""
    columns: Columns = {}
    for line in header.split("\n"):
        columns |= _secret_columns(_JOINT.split(line))
    for row in _LINE.finditer(rows) if columns else ():
        yield from _cells(row, _JOINT, columns)


def find_in_pasted_tables(text: str) -> Iterator[Span]:
    """Secret columns of tables that carry their own header: Markdown, CSV or a sheet's cells."""
    for joint in (joint for sign, joint in _PASTED_JOINTS if sign.search(text)):
        columns: Columns = {}
        for row in _LINE.finditer(text):
            cells = joint.split(row[0])
            if len(cells) == 1:
                columns = {}
            elif (
                MARKDOWN_RULE.match(text, row.end() + 1)
                or any(map(_ACCOUNT_HEADING.fullmatch, cells))
            ) and (named := _secret_columns(cells)):
                columns = named
            elif columns:
                yield from _cells(row, joint, columns)


def _secret_columns(headings: list[str]) -> Columns:
    columns: Columns = {}
    cells = [cell.strip()[-80:] for cell in headings]
    for n, cell in enumerate(cells):
        if not _SECRET_HEADING.search(cell):
            continue
        if _NUMBER_HEADING.search(cell):
            columns[n] = _has_digits
        else:
            columns[n] = looks_generated if _is_form_row(cells, n) else _is_no_field_name
    return columns


def _is_form_row(cells: list[str], n: int) -> bool:
    """In a form a value stands beside its label, and more labels stand below."""
    if n + 1 == len(cells):
        return False
    value = cells[n + 1]
    alternates = n >= 2 and FIELD_NAME.fullmatch(cells[n - 2]) and not cells[n - 1]
    return value == MARKER or looks_generated(value, shortest=6) or bool(alternates and not value)


def _has_digits(cell: str) -> bool:
    return sum(map(str.isdigit, cell)) >= 3


def _is_no_field_name(cell: str) -> bool:
    # An English one could as well be a poor password.
    return cell.isascii() or not FIELD_NAME.fullmatch(cell)


def _cells(row: re.Match[str], joint: re.Pattern[str], columns: Columns) -> Iterator[Span]:
    """The filled cells of `row` in `columns`."""
    start = row.start()
    for column, cell in enumerate(joint.split(row[0])):
        if column in columns and cell.strip(" \t-:") and columns[column](cell.strip()):
            yield start + len(cell) - len(cell.lstrip()), start + len(cell.rstrip())
        start += len(cell) + 1
