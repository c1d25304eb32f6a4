"""Whether a Hangul word and a Latin one sound alike, by how each Hangul letter may be spelled.

English spelling does not fix a word's sound, so the tables allow several spellings, and a caller
keeps only the words that really occur.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from backscroll.lookup.hangul import letters_of, syllable_of


class _Spelling(NamedTuple):
    letters: str
    pattern: re.Pattern[str]  # the letters, where they can have this sound


Spellings = tuple[_Spelling, ...]
_MARKS = {
    "^": "^",  # at the start
    "~": "(?<=.)",  # not at the start
    "+": "(?![^eiy])",  # before a vowel that softens `c` and `g`
    "!": "(?![eiy])",  # not before one
    "'": "(?![^ao])",  # before the vowel of `-tion` or `-cial`
    "$": "(?![a-z])",  # at the end
    "*": "(?![^cgkqx])",  # before a sound like `k`
    "-": "",  # silence
}


def _spellings(text: str) -> Spellings:
    """Read spellings with their marks. `<l` is silence after an `l`."""
    return tuple(
        _Spelling("", re.compile(f"(?<=[{one[1:]}])"))
        if one[0] == "<"
        else _Spelling(
            "".join(filter(str.isalpha, one)),
            re.compile("".join(_MARKS.get(mark, mark) for mark in one)),
        )
        for one in text.split()
    )


def _table(text: str) -> dict[str, Spellings]:
    rows = (row.split(None, 1) for row in text.replace("\n", ";").split(";") if row.strip())
    return {letter: _spellings(spellings) for letter, spellings in rows}


_ONSETS = _table("""
    ㄱ g gg gh gu+; ㄲ g kk; ㄴ n nn ^kn <n; ㄷ d dd th; ㄹ r rr ^l ^wr rh <l; ㅁ m mm <m
    ㅂ b bb v; ㅃ b pp; ㅅ s ss c+ sc+ sh th ~ch+ ~ti' ~ci' ~si' ~ssi' <x; ㅆ s ss c+ th; ㅇ - <h
    ㅈ j z zz g+ dg dj ~s ~si' <x; ㅊ ch tch ts tz ~tu; ㅋ k c! ck cc ch q qu; ㅌ t tt th
    ㅍ p pp f ff ph; ㅎ h wh
""")
_VOWELS = _table("""
    ㅏ a ar ah; ㅐ a ae; ㅑ ya ia a o; ㅔ e a ea ai; ㅖ ye; ㅛ yo io o; ㅠ u ew yu you ue eu iew
    ㅓ er ur ir or ar ear our ure re$ u ~o ~e ~a ^a eo; ㅕ yeo you yu io ia o a u ure er
    ㅗ o or oa ow au aw oar; ㅘ wa ua oi; ㅙ wa; ㅚ oe oi; ㅜ u oo ou ew ue ui w woo
    ㅝ wo wa wor war wer uo ua uar ue; ㅞ we wa ue ua whe; ㅟ wi wee ui uee whi whee
    ㅡ - e eu; ㅢ ui; ㅣ i y e ee ea ie ey <h
""")
_SILENCE = _spellings("-")
_CODAS = {" ": _SILENCE} | _table("""
    ㄱ c! k ck g x; ㄴ n nn ne gn$; ㄹ l ll le; ㅁ m mm me mb$ mn$; ㅂ p b pp; ㅅ t tt te$ d$
    ㅇ ng n*
""")
# One Latin vowel may be two syllables: `file` is 파일, `date` 데이트, `cloud` 클라우드.
_FIRST_OF_TWO = _table("ㅏㅣ i y igh ui; ㅏㅜ o; ㅏㅝ o")
_SECOND_OF_TWO = _table("ㅏㅣ <iy; ㅔㅣ <a; ㅗㅜ <ow; ㅔㅓ r re; ㅗㅓ r re; ㅞㅓ r re; ㅣㅓ r re")
# Spellings that hold only in longer words, where they cannot make chance matches by themselves.
_UNSTRESSED = _table("ㅣ ~a; ㅏ ~o er$; ㅓ ~i ~ou")
_PLURAL = _spellings("- s")
_LONG_SYLLABLES = 3
_LIKE_VOWELS = ("ㅏㅓㅗ", "ㅑㅕㅛ", "ㅐㅔ", "ㅏㅐ", "ㅔㅣ", "ㅓㅕ", "ㅜㅠ", "ㅜㅡ", "ㅣㅟ")
_LETTER_NAMES = """
    에이 비 씨 디 이 에프 지 에이치 아이 제이 케이 엘 엠 엔 오 피 큐 알 에스 티 유 브이 더블유 엑스
    와이 제트
""".split()  # noqa: SIM905


@lru_cache(maxsize=256)
def _steps(hangul: str) -> list[Spellings]:
    """Return the spellings of each letter in turn. A letter that no loanword has, has none."""
    letters = list(map(letters_of, hangul))
    steps: list[Spellings] = []
    for at, (onset, vowel, coda) in enumerate(letters):
        spellings = _spellings("eu") if onset + vowel == "ㅇㅡ" else _VOWELS.get(vowel, ())
        if len(letters) >= _LONG_SYLLABLES:
            spellings += _UNSTRESSED.get(vowel, ())
        if coda == " " and at + 1 < len(letters) and letters[at + 1][0] == "ㅇ":
            spellings += _FIRST_OF_TWO.get(vowel + letters[at + 1][1], ())
        if at and onset == "ㅇ" and letters[at - 1][2] == " ":
            spellings += _SECOND_OF_TWO.get(letters[at - 1][1] + vowel, ())
        steps += [_ONSETS.get(onset, ()), spellings, _CODAS.get(coda, ())]
    return [*steps, _PLURAL if len(letters) >= _LONG_SYLLABLES else _SILENCE]


def _ends(latin: str, starts: Iterable[int], spellings: Spellings) -> set[int]:
    return {
        start + len(letters)
        for start in starts
        for letters, pattern in spellings
        if latin.startswith(letters, start) and pattern.match(latin, start)
    }


def may_be_loanword(hangul: str) -> bool:
    return all(_steps(hangul))


def sound_alike(hangul: str, latin: str) -> bool:
    """`hangul` is whole syllables, and `latin` is in lower case."""
    ends = {0}
    for spellings in _steps(hangul):
        ends = _ends(latin + ".", ends, spellings)  # without an end, anything might follow
    return len(latin) in ends


def next_letters(hangul: str, latin: str) -> list[str]:
    """Return the letters that may follow `latin` in a word that sounds like `hangul`, in order."""
    ends, letters = {0}, set()
    for spellings in _steps(hangul):
        for rest in (latin[end:] for end in ends):
            letters |= {one[len(rest)] for one, _ in spellings if one and one[:-1].startswith(rest)}
        if not (ends := _ends(latin, ends, spellings)):
            break
    return sorted(letters)


@lru_cache(maxsize=256)
def next_syllables(latin: str, start: int) -> dict[str, set[int]]:
    """Return each syllable that might spell the word from `start`, with where it would end."""
    found: dict[str, set[int]] = {}
    for onset, onsets in _ONSETS.items():
        after_onset = _ends(latin, (start,), onsets)
        for vowel in _VOWELS if after_onset else ():
            after_vowel = _ends(latin, after_onset, _in_any_context(vowel, bare=onset == "ㅇ"))
            for coda, codas in _CODAS.items() if after_vowel else ():
                if ends := _ends(latin, after_vowel, codas):
                    found[syllable_of(onset, vowel, coda)] = ends
    return found


@cache
def _in_any_context(vowel: str, *, bare: bool) -> Spellings:
    """Return every spelling that a vowel may have. A bare one has no consonant before it."""
    if bare and vowel == "ㅡ":
        return _spellings("eu")
    first = (one for two, one in _FIRST_OF_TWO.items() if two[0] == vowel)
    second = (one for two, one in _SECOND_OF_TWO.items() if two[1] == vowel and bare)
    return sum((*first, *second), _VOWELS[vowel] + _UNSTRESSED.get(vowel, ()))


def spelled_out(latin: str) -> str:
    """Return an abbreviation as it is read, `브이피엔` for `vpn`."""
    return "".join(_LETTER_NAMES[ord(letter) - ord("a")] for letter in latin)


def abbreviation(hangul: str) -> str | None:
    """Return the letters whose names make up a word, if any do."""
    if not hangul:
        return ""
    for number, name in enumerate(_LETTER_NAMES):
        if hangul.startswith(name) and (rest := abbreviation(hangul[len(name) :])) is not None:
            return chr(ord("a") + number) + rest
    return None


def may_be_stem(hangul: str, term: str) -> bool:
    """Return whether a term reaches far enough into the word for the rest to be an ending."""
    ends, steps = {0}, _steps(hangul)
    # An ending such as `-ation` or `-ing` takes up to three syllables, but never most of a word.
    for spellings in steps[: 3 * max(1, len(hangul) - 3, (len(hangul) + 1) // 2) - 1]:
        ends = _ends(term, ends, spellings)
    return bool(ends)


def like_vowels(vowel: str) -> list[str]:
    """Return the vowels that people write for the same foreign sound."""
    return sorted({other for group in _LIKE_VOWELS if vowel in group for other in group} - {vowel})
