"""The spreadsheet number-format language (ECMA-376, 18.8.31), apart from dates and times."""

import operator
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

MAX_CODE_CHARS = 255  # Excel's own limit
_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|g/표준|g/標準|g/通用格式|am/pm|a/p|오전/오후|e[-+]'
    r"|y+|m+|d+|h+|s+(?:\.0+)?|a{3,4}|.",
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *([-+]?[\d.]+(?:e[-+]?\d+)?) *\]", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_COLOUR = re.compile(
    r"\[(black|blue|cyan|green|magenta|red|white|yellow|(color|색) ?\d+"
    r"|검정|파랑|녹청|녹색|자홍|빨강|흰색|노랑)\]"
)
_TIME_UNIT = re.compile(r"y+|m+|d+|h+|s+(\.0+)?|a{3,4}|\[(h+|m+|s+)\]|am/pm|a/p|오전/오후")
_PADDING = {"0": "0", "?": " ", "#": ""}
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)  # a double has up to 309 whole digits


class NotUnderstood(ValueError):
    """A format whose result would be a guess."""


class Clause(NamedTuple):
    """One of a format's parts between semicolons. A literal token begins with a quote."""

    tokens: tuple[str, ...]
    condition: tuple[str, float] | None
    is_time: bool


def general(value: float) -> str:
    """Fifteen significant digits, which is all that a spreadsheet keeps."""
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    text = f"{value:.15g}"
    return f"{Decimal(text):f}" if "e" in text and 1e-10 <= abs(value) < 1e21 else text.upper()


@lru_cache(maxsize=1024)
def parse(code: str) -> tuple[Clause, ...]:
    if len(code) > MAX_CODE_CHARS:
        raise NotUnderstood
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code or "General"):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return tuple(map(_clause, parts))


def _clause(written: list[str]) -> Clause:
    tokens, condition, is_time = [], None, False
    for token in written:
        lower = token.lower()
        if match := _CONDITION.fullmatch(token):
            condition = (match[1], float(match[2]))
        elif token.startswith("[$"):
            tokens.append('"' + token[2:-1].partition("-")[0])
        elif _TIME_UNIT.fullmatch(lower):
            tokens.append(lower)
            is_time = True
        elif lower == "general" or lower.startswith("g/"):
            tokens.append("general")
        elif lower in ("e+", "e-", "e", "g", "b") or token in "0123456789#?.,%/@":
            tokens.append(token)
        elif token in '"[':  # never closed
            return Clause(("unknown",), condition, False)
        elif token[0] == "[" and not _COLOUR.fullmatch(lower):
            tokens.append("unknown")  # such as the numerals of another script
        elif token[0] not in "[*":
            literal = {'"': token[1:-1], "\\": token[1:], "_": " "}.get(token[0], token)
            tokens.append('"' + literal)
    return Clause(tuple(tokens), condition, is_time)


def choose(clauses: tuple[Clause, ...], value: float) -> tuple[Clause, bool]:
    """The clause for a number, and whether a minus sign must be put before what it shows."""
    numeric = [clause for clause in clauses[:3] if "@" not in clause.tokens]
    if not numeric:
        return parse("General")[0], value < 0
    if not any(clause.condition for clause in numeric):
        index = 1 if value < 0 else 2 if value == 0 else 0
        return (numeric[index], False) if index < len(numeric) else (numeric[0], value < 0)
    implied = [(">", 0.0), ("<", 0.0) if len(numeric) > 2 else None, None]
    for clause, default in zip(numeric, implied, strict=False):
        condition = clause.condition or default
        if condition is None or _COMPARISONS[condition[0]](value, condition[1]):
            return clause, value < 0 and not _only_negative(condition, numeric)
    raise NotUnderstood


def _only_negative(condition: tuple[str, float] | None, clauses: list[Clause]) -> bool:
    """A clause that no positive number reaches supplies its own sign."""
    if condition is None:
        return clauses[0].condition in ((">", 0), (">=", 0)) and len(clauses) == 2
    comparison, limit = condition
    return comparison in ("<", "<=", "=") and (limit < 0 or condition == ("<", 0))


def show_text(text: str, code: str) -> str:
    if len(code) <= MAX_CODE_CHARS and ("@" in code or code.count(";") == 3):
        clauses = parse(code)
        tokens = clauses[-1].tokens
        if ("@" in tokens or len(clauses) == 4) and all(t[0] in '"@.,/%' for t in tokens):
            return "".join(text if t == "@" else t.removeprefix('"') for t in tokens)
    return text


def show_number(value: float, clause: Clause, *, minus: bool) -> str:
    shown, is_zero = _compile(clause.tokens)(Decimal(f"{abs(value):.15g}"))
    shown = shown.strip()
    return f"-{shown}" if minus and shown and not is_zero else shown


_Formatter = Callable[[Decimal], tuple[str, bool]]  # the text, and whether it rounds to zero


@lru_cache(maxsize=1024)
def _compile(written: tuple[str, ...]) -> _Formatter:
    if {"unknown", "e", "g", "b", "E", "G", "B"} & set(written):
        raise NotUnderstood
    if "general" in written:
        if set(written) & set(_PADDING):
            raise NotUnderstood
        return lambda value: (
            "".join(general(float(value)) if t == "general" else _literal([t]) for t in written),
            not value,
        )
    tokens, grouped, thousands = _without_commas(written)
    power = 2 * tokens.count("%") - 3 * thousands
    exponents = [at for at, token in enumerate(tokens) if token.lower() in ("e+", "e-")]
    slashes = [at for at, token in enumerate(tokens) if token == "/" and _is_fraction(tokens, at)]
    if exponents:
        formatter = _scientific(tokens, exponents[0])
    elif slashes:
        formatter = _fraction(tokens, slashes[0], grouped)
    else:
        formatter = _decimal(tokens, grouped)
    return (lambda value: formatter(value.scaleb(power))) if power else formatter


def _without_commas(written: tuple[str, ...]) -> tuple[list[str], bool, int]:
    """A comma between digits groups them. After the last of them it divides by a thousand."""
    tokens: list[str] = []
    grouped, thousands = False, 0
    for at, token in enumerate(written):
        if token != "," or not tokens or (tokens[-1] not in _PADDING and tokens[-1] != "."):
            tokens.append(token)
            continue
        rest = written[at:]
        if any(t in _PADDING for t in rest[: rest.index(".") if "." in rest else None]):
            grouped |= "." not in tokens
        else:
            thousands += 1
    return tokens, grouped, thousands


def _literal(tokens: list[str]) -> str:
    return "".join(token.removeprefix('"') for token in tokens)


def _places(tokens: list[str]) -> int:
    return sum(token in _PADDING for token in tokens)


def _whole(digits: str, tokens: list[str], grouped: bool = False) -> str:
    """Digits fill their places from the right, and the leftmost place takes all that are left."""
    parts, places, count = [], _places(tokens), 0
    for token in reversed(tokens):
        if token not in _PADDING:
            parts.append(token.removeprefix('"'))
            continue
        places -= 1
        taken, digits = (digits[-1:], digits[:-1]) if places else (digits, "")
        for digit in reversed(taken or _PADDING[token]):
            if grouped and count and count % 3 == 0 and digit != " ":
                parts.append(",")
            parts.append(digit)
            count += 1
    return "".join(reversed(parts))


def _decimal(tokens: list[str], grouped: bool) -> _Formatter:
    if not _places(tokens):
        return lambda value: (_literal(tokens), False)
    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], tokens[point:]
    if not _places(before):
        before.append("#")
    unit = Decimal(1).scaleb(-_places(after))
    is_optional = _places(after) > 0 and "0" not in after

    def show(value: Decimal) -> tuple[str, bool]:
        rounded = _EXACT.quantize(value, unit)
        whole, _, decimals = f"{rounded:f}".partition(".")
        digits = iter(decimals.rstrip("0"))
        # Excel leaves a point with nothing after it, `5.`, which would only hinder a search.
        shown = after[1:] if is_optional and not decimals.strip("0") else after
        rest = (next(digits, _PADDING[t]) if t in _PADDING else t.removeprefix('"') for t in shown)
        return _whole(whole.lstrip("0"), before, grouped) + "".join(rest), not rounded

    return show


def _scientific(tokens: list[str], at: int) -> _Formatter:
    mantissa, mark, after = tokens[:at], tokens[at], tokens[at + 1 :]
    point = mantissa.index(".") if "." in mantissa else at
    step, unit = _places(mantissa[:point]), Decimal(1).scaleb(-_places(mantissa[point:]))
    if not step or not _places(after):
        raise NotUnderstood
    show_mantissa = _decimal(mantissa, False)

    def show(value: Decimal) -> tuple[str, bool]:
        exponent = value.adjusted() // step * step if value else 0
        if _EXACT.quantize(value.scaleb(-exponent), unit) >= 10**step:
            exponent += step
        sign = "-" if exponent < 0 else mark[1].strip("-")
        digits = show_mantissa(value.scaleb(-exponent))[0]
        return f"{digits}{mark[0]}{sign}{_whole(str(abs(exponent)), after)}", not value

    return show


def _is_fraction(tokens: list[str], slash: int) -> bool:
    following = "".join(tokens[slash + 1 : slash + 2])
    has_denominator = following in _PADDING or following.isdigit()
    return slash > 0 and tokens[slash - 1] in _PADDING and has_denominator


def _fraction(tokens: list[str], slash: int, grouped: bool) -> _Formatter:
    start, end = slash, slash + 1
    while start and tokens[start - 1] in _PADDING:
        start -= 1
    while end < len(tokens) and (tokens[end] in _PADDING or tokens[end].isdigit()):
        end += 1
    before, below, after = tokens[:start], "".join(tokens[slash + 1 : end]), tokens[end:]
    fixed = int(below) if below.isdigit() else 0
    if "." in tokens or _places(after):
        raise NotUnderstood

    def show(value: Decimal) -> tuple[str, bool]:
        nearest = Fraction(value).limit_denominator(10 ** len(below) - 1)
        denominator = fixed or nearest.denominator
        numerator = int(value * fixed + Decimal("0.5")) if fixed else nearest.numerator
        is_zero, whole = not numerator, 0
        if _places(before):
            whole, numerator = divmod(numerator, denominator)
            if not numerator:
                return _whole(str(whole), before, grouped) + _literal(after), is_zero
        above = _whole(str(numerator), tokens[start:slash])
        lead = _whole(str(whole or ""), before, grouped)
        return f"{lead}{above}/{denominator}{_literal(after)}", is_zero

    return show
