"""Markdown, and tables whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from backscroll.extract import limits
from backscroll.extract.outline import Outline
from backscroll.extract.tables import Grid
from backscroll.records import Section

_SEPARATORS = "\t;|,"  # the likeliest to occur inside a cell comes last
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xls", ".xlsx")
_UNSPECIFIC_SUFFIXES = ("", ".txt", ".dat")
_SAMPLE_CHARS = 1 << 16
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?.{0,99}\n', re.IGNORECASE)
_TEXT_FORMULA = re.compile(r'="(.*)"')  # how exports keep a leading zero
_GROUPED_NUMBER = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")

_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_EMBEDDED_DATA = re.compile(r"data:[\w/+.-]{1,60};base64,[\w+/=]+", re.ASCII)
_CODE_OR_ESCAPE = re.compile(r"(`[^`]*`)|\\([!-/:-@\[\]^_`{-~])")


def separator_of(text: str, suffix: str) -> str | None:
    """The separator that gives most rows one width, if the text is a table at all."""
    if match := _SEPARATOR_LINE.match(text):
        return match[1]
    named_table = suffix in _TABLE_SUFFIXES
    if not named_table and suffix not in _UNSPECIFIC_SUFFIXES:
        return None
    best, best_score = None, (0.0, 0)
    for separator in _SEPARATORS:
        rows = [row for row in _rows(text[:_SAMPLE_CHARS], separator) if any(row)]
        widths = Counter(len(row) for row in rows if any(row[1:]))
        if not widths:
            continue
        width, count = widths.most_common(1)[0]
        share = count / len(rows)
        if not named_table and (share < 0.9 or count < 3 or not _is_bare(text, rows, separator)):
            continue
        if (share, width) > best_score and not _only_groups_digits(text, separator):
            best, best_score = separator, (share, width)
    return best


def _is_bare(text: str, rows: list[list[str]], separator: str) -> bool:
    """Sentences have a space after each comma, and indented lines begin with a tab."""
    return f"{separator} " not in text[:_SAMPLE_CHARS] and any(row[0] for row in rows[1:])


def _only_groups_digits(text: str, separator: str) -> bool:
    return separator not in _GROUPED_NUMBER.sub("", text[:_SAMPLE_CHARS])


def read_separated(text: str, separator: str) -> Iterator[Section]:
    if match := _SEPARATOR_LINE.match(text):
        text = text[match.end() :]
    try:
        grid = Grid.of(_rows(text, separator, strict=True))
    except csv.Error:  # a stray quote, which would swallow the rows after it
        lines = text.split("\n")
        grid = Grid.of(row for line in lines for row in _rows(line, separator))
    return grid.sections(None)


def _rows(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(limits.MAX_TEXT_CHARS)
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
        yield [match[1] if (match := _TEXT_FORMULA.fullmatch(cell)) else cell for cell in row]


def read_markdown(text: str) -> Iterator[Section]:
    outline = Outline()
    for block, is_code in _blocks(_EMBEDDED_DATA.sub("", text)):
        if is_code:
            outline.paragraph("\n".join(block))
        elif match := _HEADING.fullmatch(block[0]):
            outline.heading(len(match[1]), _heading_text(match[2]))
        elif len(block) == 2 and _UNDERLINE.fullmatch(block[1].strip()):
            outline.heading(1 if "=" in block[1] else 2, _heading_text(block[0]))
        else:
            rules = (at for at, line in enumerate(block) if at and _TABLE_RULE.fullmatch(line))
            start = next(rules, len(block) + 1) - 1
            outline.paragraph(_unescape("\n".join(block[:start])))
            outline.table(Grid.of(map(_cells, block[start : start + 1] + block[start + 2 :])))
    return iter(outline.sections())


def _blocks(text: str) -> Iterator[tuple[list[str], bool]]:
    """Runs of lines, and whether each is fenced code. A heading is a run of its own."""
    block: list[str] = []
    fence = ""
    for line in text.split("\n"):
        if fence:
            block.append(line)
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                yield block, True
                block, fence = [], ""
            continue
        opening, is_heading = _FENCE.match(line), _HEADING.fullmatch(line)
        if block and (opening or is_heading or not line.strip()):
            yield block, False
            block = []
        fence = opening[1] if opening else ""
        if line.strip():
            block.append(line)
        if is_heading or (len(block) == 2 and _UNDERLINE.fullmatch(line.strip())):
            yield block, False
            block = []
    if block:
        yield block, bool(fence)


def _heading_text(text: str) -> str:
    return _unescape(re.sub(r" #+$| \{#[^{}]*\}$|\*\*", "", text.strip()))


def _cells(line: str) -> list[str]:
    return [_unescape(cell) for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))]


def _unescape(text: str) -> str:
    """Google Docs exports `order_id` with a backslash, which no one would search for."""
    return _CODE_OR_ESCAPE.sub(lambda match: match[1] or match[2], text)
