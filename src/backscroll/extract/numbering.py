"""Automatic paragraph numbers, which a file stores as rules and not as text."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

MAX_TEMPLATE_CHARS = 100
BULLET = "•"


def _run(first: str, count: int) -> str:
    return "".join(chr(ord(first) + step) for step in range(count))


# A style of numerals is named by its first one, as ODF names them.
_CYCLES = {
    "가": "가나다라마바사아자차카타파하",
    "ㄱ": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "㉮": _run("㉮", 14),
    "㉠": _run("㉠", 14),
    "Ⓐ": _run("Ⓐ", 26),
    "ⓐ": _run("ⓐ", 26),
    "갑": "갑을병정무기경신임계",
    "甲": "甲乙丙丁戊己庚辛壬癸",
    "子": "子丑寅卯辰巳午未申酉戌亥",
    "ア": "アイウエオカキクケコサシスセソタチツテトナニヌネノ"
    "ハヒフヘホマミムメモヤユヨラリルレロワヲン",
}
_SERIES = {  # plain digits follow the last
    "①": _run("①", 20) + _run("㉑", 15) + _run("㊱", 15),
    "❶": _run("❶", 10) + _run("⓫", 10),
    "⑴": _run("⑴", 20),
    "⒈": _run("⒈", 20),
    "㊀": _run("㊀", 10),
    "㈠": _run("㈠", 10),
}
_COUNTED = {"일": ("영일이삼사오육칠팔구", "십백천"), "一": ("〇一二三四五六七八九", "十百千")}
_NATIVE_UNITS = ("", "하나", "둘", "셋", "넷", "다섯", "여섯", "일곱", "여덟", "아홉")
_NATIVE_TENS = ("", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")
_ROMAN_DIGITS = ("", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac")
# Word's styles: their number in DOC, their name in DOCX, and ours.
_WORD_STYLES = (
    (1, "upperRoman", "I"),
    (2, "lowerRoman", "i"),
    (3, "upperLetter", "A"),
    (4, "lowerLetter", "a"),
    (5, "ordinal", "1st"),
    (10, "ideographDigital", "一〇"),
    (11, "japaneseCounting", "一"),
    (12, "aiueo", "ア"),
    (14, "decimalFullWidth", "１"),
    (18, "decimalEnclosedCircle", "①"),
    (20, "aiueoFullWidth", "ア"),
    (22, "decimalZero", "01"),
    (23, "bullet", BULLET),
    (24, "ganada", "가"),
    (25, "chosung", "ㄱ"),
    (26, "decimalEnclosedFullstop", "⒈"),
    (27, "decimalEnclosedParen", "⑴"),
    (28, "decimalEnclosedCircleChinese", "①"),
    (29, "ideographEnclosedCircle", "㈠"),
    (30, "ideographTraditional", "甲"),
    (31, "ideographZodiac", "子"),
    (33, "taiwaneseCounting", "一"),
    (35, "taiwaneseCountingThousand", "一"),
    (37, "chineseCounting", "一"),
    (39, "chineseCountingThousand", "一"),
    (41, "koreanDigital", "일영"),
    (42, "koreanCounting", "일"),
    (43, "koreanLegal", "하나"),
    (44, "koreanDigital2", "一〇"),
    (255, "none", ""),
)
WORD_STYLES: dict[int | str, str] = {key: row[2] for row in _WORD_STYLES for key in row[:2]}
# Hangul's styles, in the order of their numbers in HWP, by their names in HWPX.
HANGUL_STYLES = {
    "DIGIT": "1",
    "CIRCLED_DIGIT": "①",
    "ROMAN_CAPITAL": "I",
    "ROMAN_SMALL": "i",
    "LATIN_CAPITAL": "A",
    "LATIN_SMALL": "a",
    "CIRCLED_LATIN_CAPITAL": "Ⓐ",
    "CIRCLED_LATIN_SMALL": "ⓐ",
    "HANGUL_SYLLABLE": "가",
    "CIRCLED_HANGUL_SYLLABLE": "㉮",
    "HANGUL_JAMO": "ㄱ",
    "CIRCLED_HANGUL_JAMO": "㉠",
    "HANGUL_PHONETIC": "일",
    "IDEOGRAPH": "一",
    "CIRCLED_IDEOGRAPH": "㊀",
    "DECAGON_CIRCLE": "갑",
    "DECAGON_CIRCLE_HANJA": "甲",
}


def numeral(number: int, style: str) -> str:
    """An unknown style gives plain digits."""
    if style in ("", BULLET):
        return ""
    if not 0 < number < 4000:
        return str(number)
    if style in _CYCLES:
        return _CYCLES[style][(number - 1) % len(_CYCLES[style])]
    if number <= len(_SERIES.get(style, "")):
        return _SERIES[style][number - 1]
    match style:
        case "a" | "A":
            return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
        case "i" | "I":
            places = zip(("m??", "cdm", "xlc", "ivx"), f"{number:04}", strict=True)
            roman = "".join(
                _ROMAN_DIGITS[int(digit)].translate(str.maketrans("abc", letters))
                for letters, digit in places
            )
            return roman.upper() if style == "I" else roman
        case "일" | "一":
            digits, units = _COUNTED[style]
            places = zip((*reversed(units), ""), f"{number:04}", strict=True)
            return "".join(
                ("" if unit and digit == "1" else digits[int(digit)]) + unit
                for unit, digit in places
                if digit != "0"
            )
        case "일영" | "一〇" | "１":
            digits = _run("０", 10) if style == "１" else _COUNTED[style[0]][0]
            return "".join(digits[int(digit)] for digit in str(number))
        case "하나" if number < 100:
            return _NATIVE_TENS[number // 10] + _NATIVE_UNITS[number % 10]
        case "01":
            return f"{number:02}"
        case "1st":
            endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
            return f"{number}{endings.get(number % 10, 'th')}"
    return str(number)


class Level(NamedTuple):
    template: str  # `%1` stands for the first level's number, and so on
    style: str = "1"
    start: int = 1
    restarts_after: int | None = None  # only these many top levels restart it, not all above
    all_digits: bool = False  # the levels above are shown as digits too


def hangul_level(depth: int, template: str, style: str, start: int) -> Level:
    """Hangul writes `^1` for a level's number, and `^n` or `^N` for all those down to this one."""
    path = ".".join(f"%{level + 1}" for level in range(depth + 1))
    whole_path = "^n" in template.lower()
    template = template.replace("^n", path).replace("^N", f"{path}.")
    return Level(re.sub(r"\^(?=\d)", "%", template), style, max(start, 1), all_digits=whole_path)


class Counters:
    """Where each of a document's lists has got to."""

    def __init__(self) -> None:
        self._lists: dict[Hashable, dict[int, int]] = {}

    def restart(self, key: Hashable, depth: int, start: int) -> None:
        self._lists.setdefault(key, {})[depth] = start - 1

    def label(self, key: Hashable, levels: Mapping[int, Level], depth: int) -> str:
        """Count one more paragraph of a list. The label ends in a space, unless it is empty."""
        if (level := levels.get(depth)) is None:
            return ""
        counts = self._lists.setdefault(key, {})
        counts[depth] = counts.get(depth, level.start - 1) + 1
        for other, rule in levels.items():
            if other < depth:
                counts.setdefault(other, rule.start)
            elif other > depth and (rule.restarts_after is None or depth < rule.restarts_after):
                counts.pop(other, None)
        if level.style == BULLET:
            return f"{BULLET} "

        def number(match: re.Match[str]) -> str:
            if (rule := levels.get(other := int(match[1]) - 1)) is None:
                return ""
            return numeral(counts.get(other, rule.start), "1" if level.all_digits else rule.style)

        text = re.sub(r"%(10(?!\d)|\d)" if depth > 8 else r"%(\d)", number, _cut(level.template))
        return f"{text} " if text.strip() else ""


def _cut(template: str) -> str:
    return template[:MAX_TEMPLATE_CHARS].strip()
