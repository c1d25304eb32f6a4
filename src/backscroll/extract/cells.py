"""A spreadsheet's numbers and dates, as their number formats show them."""

import math
import re
from datetime import datetime, timedelta
from functools import lru_cache

from backscroll.extract import number_format
from backscroll.extract.number_format import Clause, NotUnderstood

EPOCH = datetime(1899, 12, 30)
DAYS_FROM_1900_TO_1904 = 1462
_ISO_DATE = "yyyy-mm-dd"
_KOREAN_DATE = 'yyyy"년" mm"월" dd"일"'
_BUILT_IN_FORMATS = {
    **dict(enumerate(["0", "0.00", "#,##0", "#,##0.00"], 1)),
    **dict(enumerate(["0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??"], 9)),
    **dict(enumerate(["d-mmm-yy", "d-mmm", "mmm-yy", "h:mm AM/PM", "h:mm:ss AM/PM"], 15)),
    **dict(enumerate(["h:mm", "h:mm:ss"], 20)),
    **dict.fromkeys((37, 38), "#,##0 ;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    **dict(enumerate(["mm:ss", "[h]:mm:ss", "mm:ss.0", "##0.0E+0", "@"], 45)),
    # Excel shows the rest in the reader's language: here, Korean.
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
_KOREAN_LOCALE = re.compile(r"\[\$-(0*412|ko[^\]]*)\]", re.IGNORECASE)
_SYSTEM_DATE = re.compile(r"\[\$-(F800|x-sysdate)\]", re.IGNORECASE)
# An era's year, another calendar or other numerals.
_OTHER_CALENDARS = {"unknown", "e", "g", "b", "E", "G", "B"}
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|K[\dA-Fa-f+-]{6}|\d{1,3}|.)')
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def built_in_format(number: int) -> str:
    return _BUILT_IN_FORMATS.get(number, "")


def margin_text(code: str) -> str:
    """A sheet's printed header or footer, without its fonts and the parts that count pages."""
    parts = (part for part in re.split("&[LCR]", code.replace("&&", "\0")) if "&P" not in part)
    texts = (_MARGIN_CODE.sub("", part).replace("\0", "&").strip() for part in parts)
    return " ".join(filter(None, texts))


@lru_cache(maxsize=1 << 14)
def display(value: str, code: str, *, from_1904: bool = False) -> str:
    """`value` is a number as stored. One that its format cannot show comes back plain."""
    try:
        number = float(value)
    except ValueError:
        return value
    if not math.isfinite(number):
        return value
    if not code or code == "General":
        return number_format.general(number)
    try:
        clause, minus = number_format.choose(number_format.parse(code), number)
        if not clause.is_time:
            return number_format.show_number(number, clause, minus=minus)
        tokens = _time_tokens(clause, code)
        if any(token[0] == "[" for token in tokens):
            return "-" * minus + _duration(abs(number), tokens)
        return _date(number + from_1904 * DAYS_FROM_1900_TO_1904, tokens)
    except (ValueError, ArithmeticError):
        return number_format.general(number)


def display_iso(value: str, code: str) -> str:
    try:
        moment = datetime.fromisoformat(value).replace(tzinfo=None)
    except ValueError:
        return value
    return display_moment(moment, code)


def display_moment(moment: datetime, code: str) -> str:
    try:
        if (clause := number_format.parse(code)[0]).is_time:
            tokens = _time_tokens(clause, code)
            if not any(token[0] == "[" for token in tokens):
                return _shown_moment(_rounded(moment, tokens), tokens)
    except (ValueError, OverflowError):
        pass
    return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


@lru_cache(maxsize=1024)
def _time_tokens(clause: Clause, code: str) -> tuple[str, ...]:
    """A date or time format's parts, with `n` for minutes and literals quoted."""
    if _SYSTEM_DATE.search(code) or _OTHER_CALENDARS & set(clause.tokens):
        has_time = any(token[0] == "h" for token in clause.tokens)
        clause = number_format.parse(_ISO_DATE + " hh:mm" * has_time)[0]
    tokens = []
    for token in clause.tokens:
        if token in ("0", "#", "?", "general"):
            raise NotUnderstood
        if token in ("am/pm", "a/p", "오전/오후"):
            tokens.append("오전" if token[0] == "오" or _KOREAN_LOCALE.search(code) else token)
        else:
            tokens.append(token if token[0] in '"[ymdhsa' else f'"{token}')
    units = [index for index, token in enumerate(tokens) if token[0] in "[ymdhs"]
    initials = " " + "".join(tokens[index].lstrip("[")[0] for index in units) + " "
    for place, index in enumerate(units):
        if tokens[index] in ("m", "mm") and (initials[place] == "h" or initials[place + 2] == "s"):
            tokens[index] = tokens[index].replace("m", "n")
    return tuple(tokens)


def _decimals(tokens: tuple[str, ...]) -> int:
    return min(6, max((token.count("0") for token in tokens if token[0] == "s"), default=0))


def _rounded(moment: datetime, tokens: tuple[str, ...]) -> datetime:
    """Half of the last digit of the seconds is added, since each part is cut off."""
    return moment + timedelta(seconds=0.5 / 10 ** _decimals(tokens))


def _date(serial: float, tokens: tuple[str, ...]) -> str:
    if serial < 0:
        raise ValueError("Excel shows no date before its epoch")
    # Excel counts a 29 February 1900 that never was.
    return _shown_moment(_rounded(EPOCH + timedelta(days=serial + (serial < 60)), tokens), tokens)


def _duration(days: float, tokens: tuple[str, ...]) -> str:
    moment = _rounded(EPOCH + timedelta(days=days), tokens)
    seconds = int((moment - EPOCH).total_seconds())
    return "".join(
        str(seconds // _SECONDS[token[1]]).zfill(len(token) - 2)
        if token[0] == "["
        else _part(moment, token, twelve_hours=False)
        for token in tokens
    ).strip()


def _shown_moment(moment: datetime, tokens: tuple[str, ...]) -> str:
    twelve_hours = "am/pm" in tokens or "a/p" in tokens or "오전" in tokens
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
        case "mmmmm":
            return f"{moment:%B}"[0]
        case _ if token.startswith(("mmm", "ddd")):
            names = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
            return moment.strftime(names[token[:4]])
        case _ if "." in token:
            seconds, _, zeros = token.partition(".")
            return f"{_part(moment, seconds, twelve_hours)}.{f'{moment:%f}'[: len(zeros)]}"
        case "aaa" | "aaaa":
            return "월화수목금토일"[moment.weekday()] + ("요일" if token == "aaaa" else "")
        case "am/pm" | "a/p":
            return token.upper().split("/")[moment.hour >= 12]
        case "오전":
            return "오전" if moment.hour < 12 else "오후"
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    values = (moment.year, moment.month, moment.day, hour, moment.minute, moment.second)
    return str(values["ymdhns".index(token[0])]).zfill(min(len(token), 2))
