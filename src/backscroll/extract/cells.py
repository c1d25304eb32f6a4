"""A spreadsheet's numbers and dates, as their number formats show them."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from functools import cache, lru_cache
from typing import Any, cast

EPOCH = datetime(1899, 12, 30)
DAYS_FROM_1900_TO_1904 = 1462
_ISO_DATE = "yyyy-mm-dd"
_KOREAN_DATE = 'yyyy"년" mm"월" dd"일"'
# A file names these by number alone, and Excel shows them in the reader's language: here, Korean.
_LOCAL_FORMATS = {
    **dict.fromkeys((5, 6, 41, 42), "#,##0"),
    **dict.fromkeys((7, 8, 43, 44), "#,##0.00"),
    **dict.fromkeys((14, 34, 35, 52, 53, 55, 56), _ISO_DATE),
    **dict.fromkeys((27, 31, 36, 50, 57), _KOREAN_DATE),
    **dict.fromkeys((28, 29, 51, 54, 58), "mm-dd"),
    22: "yyyy-mm-dd h:mm",
    30: "mm-dd-yy",
    32: 'h"시" mm"분"',
    33: 'h"시" mm"분" ss"초"',
}
_DATE_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|오전/오후|y+|m+|d+|h+|s+(?:\.0+)?|a{3,4}|.',
    re.IGNORECASE | re.DOTALL,
)
_KOREAN_LOCALE = re.compile(r"\[\$-(0*412|ko[^\]]*)\]", re.IGNORECASE)
_SYSTEM_DATE = re.compile(r"\[\$-(F800|x-sysdate)\]", re.IGNORECASE)


def built_in_format(number: int) -> str:
    from dochan.spreadsheet_format import BUILTIN_NUM_FORMATS

    return _LOCAL_FORMATS.get(number) or str(BUILTIN_NUM_FORMATS.get(number, ""))


@lru_cache(maxsize=1 << 14)
def display(value: str, code: str, *, from_1904: bool = False) -> str:
    """`value` is a number as stored. One that its format cannot show comes back plain."""
    try:
        if tokens := _date_tokens(code):
            return _date(float(value) + from_1904 * DAYS_FROM_1900_TO_1904, tokens)
        return _number_formatter()(value, code).strip()
    except (ValueError, ArithmeticError):
        return _number_formatter()(value, "General")


def display_iso(value: str, code: str) -> str:
    try:
        moment = datetime.fromisoformat(value).replace(tzinfo=None)
    except ValueError:
        return value
    return display_moment(moment, code)


def display_moment(moment: datetime, code: str) -> str:
    if not _date_tokens(code):
        code = _ISO_DATE if moment.time() == time() else f"{_ISO_DATE} hh:mm:ss"
    return _shown_moment(moment, _date_tokens(code))


@cache
def _number_formatter() -> Callable[[str, str], str]:
    from dochan.spreadsheet_format import SpreadsheetNumberFormatter

    # Private, but the release is pinned. It parses a format anew for every cell unless cached.
    formatter: Any = SpreadsheetNumberFormatter()
    for name in (
        "_format_sections",
        "_format_code_tokens",
        "_format_literal_tokens",
        "_format_without_literals",
        "_has_unterminated_quote",
    ):
        setattr(formatter, name, lru_cache(maxsize=1024)(getattr(formatter, name)))
    return cast(Callable[[str, str], str], formatter._format_cell_value)


@lru_cache(maxsize=1024)
def _date_tokens(code: str) -> tuple[str, ...]:
    """A date or time format's parts, with `n` for minutes and literals quoted. Else nothing."""
    if _SYSTEM_DATE.search(code):
        code = _ISO_DATE
    tokens: list[str] = []
    for token in _DATE_TOKEN.findall(code):
        lower = token.lower()
        if token == ";":
            break
        if re.fullmatch(r"\[(h+|m+|s+)\]|[0#?]|general", lower):
            return ()  # a duration or a number
        if lower in ("am/pm", "a/p", "오전/오후"):
            tokens.append("오전" if lower[0] == "오" or _KOREAN_LOCALE.search(code) else "am")
        elif re.fullmatch(r"[ymdh]+|s+(\.0+)?|a{3,4}", lower):
            tokens.append(lower.partition(".")[0][:4])
        elif token[0] not in "[_*":
            tokens.append('"' + token.strip('"').removeprefix("\\"))
    units = [index for index, token in enumerate(tokens) if token[0] in "ymdhs"]
    initials = " " + "".join(tokens[index][0] for index in units) + " "
    for place, index in enumerate(units):
        if tokens[index] in ("m", "mm") and (initials[place] == "h" or initials[place + 2] == "s"):
            tokens[index] = tokens[index].replace("m", "n")
    return tuple(tokens) if units else ()


def _date(serial: float, tokens: tuple[str, ...]) -> str:
    if serial < 0:
        raise ValueError("Excel shows no date before its epoch")
    # Excel counts a 29 February 1900 that never was.
    return _shown_moment(EPOCH + timedelta(seconds=round((serial + (serial < 60)) * 86400)), tokens)


def _shown_moment(moment: datetime, tokens: tuple[str, ...]) -> str:
    twelve_hours = "am" in tokens or "오전" in tokens
    shown = "".join(_part(moment, token, twelve_hours) for token in tokens).strip()
    # `5/7/26` and `7월 5일` alone would be neither found by a date nor understood.
    iso_date = moment.date().isoformat()
    names_a_day = "d" in tokens or "dd" in tokens
    return f"{shown} ({iso_date})" if names_a_day and iso_date not in shown else shown


def _part(moment: datetime, token: str, twelve_hours: bool) -> str:
    match token:
        case _ if token[0] == '"':
            return token[1:]
        case "y" | "yy":
            return f"{moment:%y}"
        case "mmm" | "mmmm" | "ddd" | "dddd":
            return moment.strftime({"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}[token])
        case "aaa" | "aaaa":
            return "월화수목금토일"[moment.weekday()] + ("요일" if token == "aaaa" else "")
        case "am":
            return "AM" if moment.hour < 12 else "PM"
        case "오전":
            return "오전" if moment.hour < 12 else "오후"
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    values = (moment.year, moment.month, moment.day, hour, moment.minute, moment.second)
    return str(values["ymdhns".index(token[0])]).zfill(min(len(token), 2))
