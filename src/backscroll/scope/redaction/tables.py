"""Cells that stand under a heading such as `Password`."""

import re
from collections.abc import Iterator

from backscroll.scope.redaction.labels import MARKDOWN_RULE, PASSWORD_WORD
from backscroll.scope.redaction.spans import Span

_SECRET_HEADING = re.compile(
    rf"(?:{PASSWORD_WORD}|secret|(?:api|access|secret)[ _-]?(?:key|token|키)|시크릿|인증키"
    r"|\bcv[cv]|주민(?:등록)? ?번호|외국인 ?등록 ?번호|카드 ?번호|card[ _]?(?:number|no))"
    r"s?(?: ?\d| ?확인| ?[(\[].{0,30}[)\]])?[\s*_`.:\"]{0,6}$",
    re.IGNORECASE,
)
_ACCOUNT_HEADING = re.compile(
    r"\W{0,4}(?:id|user ?(?:name|id)?|login|account|e-?mail|name|아이디|계정|이메일|사용자"
    r"|이름|성명)\W{0,4}",
    re.IGNORECASE,
)
_JOINT = re.compile(r"(?<![^ ])\|(?![^ ])")  # a row that starts with an empty cell is stripped
_BAR, _TAB, _COMMA = re.compile(r"\|"), re.compile("\t"), re.compile(",(?! )")
# Each joint, after a quick sign that the text may hold such a table.
_PASTED_JOINTS = (
    (_BAR, _BAR),
    (_TAB, _TAB),
    (re.compile(rf",(?:{PASSWORD_WORD})[,\n]", re.IGNORECASE), _COMMA),
)
_LINE = re.compile(r"^.*", re.MULTILINE)


def find_in_columns(header: str, rows: str) -> Iterator[Span]:
    """In a table as extraction gives it, whose header may have two lines."""
    columns = {n for line in header.split("\n") for n in _secret_columns(_JOINT.split(line))}
    for row in _LINE.finditer(rows) if columns else ():
        yield from _cells(row, _JOINT, columns)


def find_in_pasted_tables(text: str) -> Iterator[Span]:
    """Secret columns of tables that carry their own header: Markdown, CSV or a sheet's cells."""
    for joint in (joint for sign, joint in _PASTED_JOINTS if sign.search(text)):
        columns: set[int] = set()
        for row in _LINE.finditer(text):
            cells = joint.split(row[0])
            if len(cells) == 1:
                columns = set()
            elif (
                MARKDOWN_RULE.match(text, row.end() + 1)
                or any(map(_ACCOUNT_HEADING.fullmatch, cells))
            ) and (named := _secret_columns(cells)):
                columns = named
            elif columns:
                yield from _cells(row, joint, columns)


def _secret_columns(headings: list[str]) -> set[int]:
    return {n for n, cell in enumerate(headings) if _SECRET_HEADING.search(cell.strip()[-80:])}


def _cells(row: re.Match[str], joint: re.Pattern[str], columns: set[int]) -> Iterator[Span]:
    """The filled cells of `row` in `columns`."""
    start = row.start()
    for column, cell in enumerate(joint.split(row[0])):
        if column in columns and cell.strip(" \t-:"):
            yield start + len(cell) - len(cell.lstrip()), start + len(cell.rstrip())
        start += len(cell) + 1
