"""Canonical forms of amounts, dates, codes, symbol words, short codes and joined words.

Text and queries both pass through here. A canonical form is the plainest way to write the thing,
such as `1200000` or `kx4410b`, so text that is already plain needs no extra term. Stored terms
depend on this file: raise `ANALYSER_VERSION` with any change to what it finds.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from string import ascii_letters, digits
from typing import NamedTuple


class Notation(Enum):
    AMOUNT = auto()
    DATE = auto()
    PHONE = auto()  # or any long number in groups
    SYMBOL = auto()
    SHORT_CODE = auto()
    CODE = auto()  # or any word joined by hyphens or underscores
    CAMEL_CASE = auto()


class Mention(NamedTuple):
    start: int
    end: int
    notation: Notation
    forms: tuple[str, ...]  # canonical


def mentions(text: str) -> Iterator[Mention]:
    """Yield what has a canonical form, the more specific notations first. They may overlap."""
    if _DIGIT.search(text):
        yield from _dates(text)
        yield from _phones(text)
        yield from _latin_amounts(text)
    if not text.isascii():
        yield from _korean_amounts(text)
    for found in _SHORT_CODE.finditer(text):
        yield Mention(*found.span(), Notation.SHORT_CODE, (short_code_form(found[1]),))
    yield from _symbol_words(text)
    yield from _codes(text)
    yield from _camel_case(text)


# A pattern that opens with a character class is searched for several times faster than one that
# opens with a look-behind, so these look behind from their second character.
_DIGIT = re.compile("[0-9]")
_FIRST_DIGIT = r"[0-9](?<![0-9A-Za-z][0-9])(?<![0-9][-.,/][0-9])"
_LAST_DIGIT = r"(?![0-9]|[-.,/][0-9])"

# Dates

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)|May|MAY"
)
_YEAR = "(?:19|20)[0-9]{2}"
_M, _D, _DD = "(?P<m>[0-9]{1,2})", "(?P<d>[0-9]{1,2})", "(?P<d>[0-9]{2})"
_DAY_FIRST = rf"{_D}(?:st|nd|rd|th)?(?: of |[ -])(?P<m>{_MONTH})\b(?:,?[ -](?P<y>{_YEAR})\b)?"
_DATES = tuple(
    map(
        partial(re.compile, flags=re.ASCII),
        (
            rf"(?P<y>{_YEAR})(?P<mark>[-./_]) ?{_M}(?P=mark) ?{_D}(?![0-9])",
            rf"(?:(?P<y>{_YEAR}|[0-9]{{2}}) ?년 ?)?{_M} ?월 ?{_D}(?: ?일|(?![0-9가-힣]))",
            rf"(?P<y>{_YEAR})(?P<m>[0-9]{{2}}){_DD}(?![0-9])",
            rf"{_M}/{_D}(?:/(?P<y>{_YEAR}))?{_LAST_DIGIT}",
            rf"(?P<y>[0-9]{{2}})(?P<mark>[-./])(?P<m>[0-9]{{2}})(?P=mark){_DD}{_LAST_DIGIT}",
            # Without a full year, only a last full stop or a weekday tells these from a version.
            rf"(?P<y>[0-9]{{2}})\. ?{_M}\. ?{_D}(?=\.(?![0-9])| ?\([월화수목금토일])",
            rf"{_M}\. ?{_D}(?=\.? ?\([월화수목금토일])",
            _DAY_FIRST,
        ),
    )
)
_DATE_START = re.compile(rf"{_FIRST_DIGIT}(?=[0-9]{{7}}|[0-9]{{0,3}}[-./_ 년월snrt])")
_MONTH_FIRST = re.compile(
    rf"\b(?P<m>{_MONTH})\.? {_D}(?:st|nd|rd|th)?(?![0-9A-Za-z])(?:,? (?P<y>{_YEAR})(?![0-9]))?",
    re.ASCII,
)
_SPACED_NUMBER = re.compile(" [0-9]")
_LONGEST_MONTH = len("september.")


def _dates(text: str) -> Iterator[Mention]:
    end = 0
    for start in _DATE_START.finditer(text):
        for pattern in _DATES if start.start() >= end else ():
            if (found := pattern.match(text, start.start())) and (date := _date(found)):
                end = date.end
                yield date
                break
    for day in _SPACED_NUMBER.finditer(text):
        found = _MONTH_FIRST.search(text, max(0, day.start() - _LONGEST_MONTH), day.end() + 12)
        if found and found.start("d") == day.start() + 1 and (date := _date(found)):
            yield date


def _date(found: re.Match[str]) -> Mention | None:
    name, day, year = found["m"], int(found["d"]), found.groupdict().get("y")
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3].casefold()) + 1
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    in_year = f"{month:02}{day:02}"
    forms = (f"{('20' + year)[-4:]}{in_year}", f"y.{in_year}") if year else (f"d.{in_year}",)
    return Mention(*found.span(), Notation.DATE, forms)


def same_day_forms(date: Mention) -> tuple[str, ...]:
    """Return the forms that a date matches. One without a year matches that day in any year."""
    in_year = date.forms[0][-4:]
    return (f"d.{in_year}", date.forms[0] if len(date.forms) > 1 else f"y.{in_year}")


# Phone, business and account numbers

_GROUPED_NUMBER = re.compile(
    rf"{_FIRST_DIGIT}[0-9]{{0,5}}(?:(?:\) ?| - |[-. ])[0-9]{{1,8}}){{1,4}}(?![0-9])"
)
_PHONE_DIGITS = range(8, 21)
_NO_PHONE = re.compile(
    # A decimal, an IP address, a date, a span of years, or a row of small figures.
    rf"[0-9]+\.[0-9]+$|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}$|{_YEAR}[-.][0-9]{{1,2}}[-.]"
    rf"|{_YEAR}\W+{_YEAR}$|.*\b[0-9] |.* [0-9]{{1,2}}$|(?=.*\.).* "
)
_KOREA = re.compile(r"82\W+0?(?=[1-7])")


def _phones(text: str) -> Iterator[Mention]:
    for found in _GROUPED_NUMBER.finditer(text):
        number = found[0]
        if "-" in number:  # then a space is likelier to end it: `010-5555-0142 3층`
            number = re.sub(r"(-[0-9]+) [0-9].*", r"\1", number)
        joined = "".join(_DIGIT.findall(number))
        local = "".join(_DIGIT.findall(_KOREA.sub("0", number, 1))) if _KOREA.match(number) else ""
        if len(joined) in _PHONE_DIGITS and (local or not _NO_PHONE.match(number)):
            forms = (joined, local) if local else (joined,)
            yield Mention(found.start(), found.start() + len(number), Notation.PHONE, forms)


# Amounts

_NUMBER = r"[0-9]{0,14}(?:,[0-9]{3}){0,5}(?:\.[0-9]{1,6})?"
_NUMERALS = "일이삼사오육칠팔구"
_SMALL_UNITS = {"십": 10, "백": 100, "천": 1000}
_LARGE_UNITS = {"만": 10**4, "억": 10**8, "조": 10**12}
_UNITS = "십백천만억조"
_LATIN_UNITS = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "billion": 10**9}
_LATIN_AMOUNT = re.compile(
    rf"({_FIRST_DIGIT}{_NUMBER})([kKM]| (?:thousand|million|billion))(?![0-9A-Za-z])"
)
# Apart from its number, a unit must not be the start of a word: `3 조각`, `10 만에`.
_UNIT = rf"(?:[{_UNITS}]| [{_UNITS}](?=[{_UNITS}원]|(?![가-힣])))"
_KOREAN_AMOUNT = re.compile(
    rf"{_FIRST_DIGIT}(?<!제[0-9])(?<!제 [0-9]){_NUMBER}"
    rf"(?:{_UNIT}{{1,3}}(?: ?[0-9]{_NUMBER}{_UNIT}{{1,3}}){{0,8}}"
    rf"(?:[0-9]{_NUMBER}(?![0-9])| [0-9]{_NUMBER}(?= ?원))?(?: ?원)?| ?원)"
)
# Many words are made of numerals, so in words it takes `원` and a unit to make an amount.
_AMOUNT_IN_WORDS = re.compile(
    rf"[{_NUMERALS}십백천만](?<![0-9가-힣].)(?<![0-9] .)"
    rf"(?:[{_NUMERALS}{_UNITS}]|(?<=[만억조]) ){{0,24}}(?<=[십백천만억]) ?원"
)
_AMOUNT_PIECE = re.compile(rf"[0-9]{_NUMBER}|[{_NUMERALS}{_UNITS}]")


def _latin_amounts(text: str) -> Iterator[Mention]:
    for found in _LATIN_AMOUNT.finditer(text):
        value = Decimal(found[1].replace(",", "")) * _LATIN_UNITS[found[2].strip().lower()]
        yield Mention(*found.span(), Notation.AMOUNT, (str(int(value)),))


def _korean_amounts(text: str) -> Iterator[Mention]:
    for pattern in (_KOREAN_AMOUNT, _AMOUNT_IN_WORDS) if "원" in text else (_KOREAN_AMOUNT,):
        for found in pattern.finditer(text):
            values = _values(_AMOUNT_PIECE.findall(found[0]))
            forms = tuple(str(int(value)) for value in values if value == int(value))
            if forms:
                yield Mention(*found.span(), Notation.AMOUNT, forms)


def _values(pieces: list[str]) -> Iterator[Decimal]:
    """Yield the sum. A unit that is no smaller than the last starts another: `3만 5만`."""
    total = group = number = Decimal(0)
    last_large = 0
    for piece in pieces:
        if piece in _SMALL_UNITS:
            group, number = group + (number or 1) * _SMALL_UNITS[piece], Decimal(0)
        elif piece in _LARGE_UNITS:
            if 0 < last_large <= _LARGE_UNITS[piece]:
                yield total
                total = Decimal(0)
            last_large = _LARGE_UNITS[piece]
            total += (group + number or 1) * last_large
            group = number = Decimal(0)
        elif piece in _NUMERALS:
            number = Decimal(_NUMERALS.index(piece) + 1)
        else:
            number = Decimal(piece.replace(",", ""))
    yield total + group + number
    if group and last_large > _LARGE_UNITS["만"]:  # in speech, `3억 5천` is `3억 5천만`
        yield total + (group + number) * last_large / _LARGE_UNITS["만"]


# Words

_SHORT_CODE = re.compile(r":(?<![0-9A-Za-z]:)([a-z0-9][a-z0-9_+-]{0,50}|[+-]1):(?![0-9A-Za-z])")
_SYMBOL = re.compile("[+#&/]| &")
_SYMBOL_WORD = re.compile(
    r"(?<![0-9A-Za-z&/])(?:[A-Za-z]{1,12}\+\+|[A-Za-z]{1,2}[+#](?![0-9+#])"
    r"|[A-Za-z]{1,3}&[A-Za-z]{1,3}|[A-Z] & [A-Z]|[A-Za-z]/[A-Za-z](?!/))(?![A-Za-z=])"
)
_SYMBOL_NAMES = str.maketrans({"+": ".p", "#": ".s", "&": ".n", "/": ".o", " ": None})
_JOINED_WORD = re.compile(r"(?<![0-9A-Za-z])[0-9A-Za-z]{1,20}+(?:[-_][0-9A-Za-z]{1,20}+)++")
_SPACED_CODE = re.compile(
    r"(?<![0-9A-Za-z])([A-Za-z]{1,10}+ [0-9][0-9A-Za-z]{0,11}+)(?![0-9A-Za-z]|[.,:][0-9]{1,3}\b)"
    r"((?:-[0-9A-Za-z]{1,8}\b){1,3}| (?:[A-Z]{1,2}|[b-hj-z])(?![0-9A-Za-z']))?",
    re.ASCII,
)
_BEFORE_ANY_NUMBER = frozenset(
    "a about and are at by for from have in is of on or than the to was with".split()  # noqa: SIM905
)
_JOINER = re.compile("[-_]")
_SEPARATOR = re.compile("[-_ ]")
_HUMP = re.compile("[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z]{3})(?=[a-z]{2}))")
_CAMEL_WORD = re.compile(r"(?<![0-9A-Za-z])[A-Za-z][0-9A-Za-z]{3,63}+(?![0-9A-Za-z])")
_CAMEL_PART = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_WORD = 64
_MOST_PARTS = 8
_LEAST_PART_CHARS = 3


def short_code_form(name: str) -> str:
    return "e." + name.lower().replace("+", "plus").replace("-", "_")


def _words_at(mark: re.Pattern[str], word: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Try a pattern only on words that reach a mark, which is far quicker than on every word."""
    end = 0
    for at in map(re.Match.start, mark.finditer(text)):
        before = text[max(0, at - _LONGEST_WORD) : at]
        start = at - len(before) + len(before.rstrip(ascii_letters + digits))
        if start >= end and (found := word.match(text, start)):
            end = found.end()
            yield found


def _symbol_words(text: str) -> Iterator[Mention]:
    for found in _words_at(_SYMBOL, _SYMBOL_WORD, text):
        form = found[0].lower().translate(_SYMBOL_NAMES)
        yield Mention(*found.span(), Notation.SYMBOL, (form,))


def _codes(text: str) -> Iterator[Mention]:
    for found in _words_at(_SPACED_NUMBER, _SPACED_CODE, text):
        if found[1].partition(" ")[0] not in _BEFORE_ANY_NUMBER:
            # What follows may be the code's end or the next word.
            forms = (_SEPARATOR.sub("", code).lower() for code in (found[0], found[1]))
            yield Mention(*found.span(), Notation.CODE, tuple(dict.fromkeys(forms)))
    for found in _words_at(_JOINER, _JOINED_WORD, text):
        if not (form := _SEPARATOR.sub("", found[0]).lower()).isdigit():
            yield Mention(*found.span(), Notation.CODE, (form,))


def _camel_case(text: str) -> Iterator[Mention]:
    """Yield each part, and each run of two or three: `NullPointer` in `NullPointerException`."""
    for found in _words_at(_HUMP, _CAMEL_WORD, text):
        word = found[0]
        parts = [part.lower() for part in _CAMEL_PART.findall(word)]
        # Keys and hashes in mixed case fall into many tiny parts.
        if 1 < len(parts) <= min(_MOST_PARTS, len(word) / 2.5):
            runs = (
                "".join(parts[start : start + size])
                for size in range(1, min(4, len(parts)))
                for start in range(len(parts) - size + 1)
            )
            forms = tuple(run for run in runs if len(run) >= _LEAST_PART_CHARS)
            yield Mention(*found.span(), Notation.CAMEL_CASE, forms)
