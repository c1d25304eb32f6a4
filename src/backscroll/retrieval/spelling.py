"""What a word that occurs nowhere may have been meant as: one slip of the hand or the ear away."""

import re
from collections.abc import Iterator
from itertools import pairwise, permutations
from string import ascii_lowercase

from backscroll.index.terms import stem

_WORD = re.compile("[a-z]{5,20}")
_SYLLABLES = re.compile("[가-힣]{2}")
_KEY_ROWS = "qwertyuiop asdfghjkl zxcvbnm ㅂㅈㄷㄱㅅ ㅛㅕㅑㅐㅔ ㅁㄴㅇㄹㅎ ㅗㅓㅏㅣ ㅋㅌㅊㅍ ㅠㅜㅡ"
_SOUND_ALIKE = "aeiouy cks sz ㅐㅔ ㅒㅖ ㅔㅖ ㅙㅚㅞ ㅢㅣ ㅗㅜ ㄱㄲ ㄷㄸ ㅂㅃ ㅅㅆ ㅈㅉ"
_SLIPS = {
    *(pair for row in _KEY_ROWS.split() for pair in (*pairwise(row), *pairwise(row[::-1]))),
    *(pair for group in _SOUND_ALIKE.split() for pair in permutations(group, 2)),
}
# A syllable's first consonant, vowel and last consonant, in Unicode's order.
_JAMO = (
    ("ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ", 21 * 28),
    ("ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ", 28),
    (" ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ", 1),
)


def close_terms(word: str) -> list[str]:
    """The terms of its close spellings. A code, a number or a short word has none."""
    if _WORD.fullmatch(word):
        return sorted(set(map(stem, _close_words(word))))
    if _SYLLABLES.match(word):
        return [one + word[1] for one in _close_syllables(word[0])] + [
            word[0] + one for one in _close_syllables(word[1])
        ]
    return []


def _close_words(word: str) -> Iterator[str]:
    # Slips are rare in the first letter, and the last often tells two names apart: `nodea`.
    for at in range(1, len(word)):
        head, letter, tail = word[:at], word[at], word[at + 1 :]
        yield from (head + other + letter + tail for other in ascii_lowercase)
        if tail:
            yield head + tail
            yield head + tail[0] + letter + tail[1:]
            yield from (head + one + tail for one in ascii_lowercase if (letter, one) in _SLIPS)


def _close_syllables(syllable: str) -> Iterator[str]:
    for letters, step in _JAMO:
        typed = (ord(syllable) - ord("가")) // step % len(letters)
        for at, letter in enumerate(letters):
            if (letters[typed], letter) in _SLIPS:
                yield chr(ord(syllable) + (at - typed) * step)
