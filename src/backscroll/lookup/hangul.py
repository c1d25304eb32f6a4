"""Hangul syllables as letters, and as keys of the standard two-set keyboard."""

import re
import unicodedata

ONSETS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ"
VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
CODAS = " ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"  # a space is none

_KEYS = dict(
    zip(
        ONSETS + VOWELS + "ㄳㄵㄶㄺㄻㄼㄽㄾㄿㅀㅄ ",
        [
            *"rRseEfaqQtTdwWczxvg",
            *"k o i O j p u P h hk ho hl y n nj np nl b m ml l".split(),  # noqa: SIM905
            *"rt sw sg fr fa fq ft fx fv fg qt".split(),  # noqa: SIM905
            "",
        ],
        strict=True,
    )
)
_LETTERS = {keys: letter for letter, keys in _KEYS.items()}
_SHIFTED = "REQTWOP"
# Queries are analysed in NFKC, which has other code points for lone letters.
_LONE_LETTERS = {unicodedata.normalize("NFKC", letter): letter for letter in _KEYS}


def _any_keys(letters: str) -> str:
    return "|".join(sorted((_KEYS[letter] for letter in letters), key=len, reverse=True))


_TYPED_SYLLABLE = re.compile(
    f"({_any_keys(ONSETS)})({_any_keys(VOWELS)})({_any_keys(CODAS)})(?!{_any_keys(VOWELS)})"
)


def is_syllable(character: str) -> bool:
    return "가" <= character <= "힣"


def letters_of(syllable: str) -> tuple[str, str, str]:
    rest, coda = divmod(ord(syllable) - ord("가"), len(CODAS))
    onset, vowel = divmod(rest, len(VOWELS))
    return ONSETS[onset], VOWELS[vowel], CODAS[coda]


def syllable_of(onset: str, vowel: str, coda: str) -> str:
    number = (ONSETS.index(onset) * len(VOWELS) + VOWELS.index(vowel)) * len(CODAS)
    return chr(ord("가") + number + CODAS.index(coda))


def lone_letters(word: str) -> str:
    """Return the word with its lone letters as a keyboard gives them."""
    return "".join(_LONE_LETTERS.get(character, character) for character in word)


def as_keys(word: str) -> str | None:
    """Return the keys that type a word, `vpn` for `페ㅜ`, or None if it is not Hangul."""
    letters = "".join(
        "".join(letters_of(one)) if is_syllable(one) else one for one in lone_letters(word)
    )
    return "".join(map(_KEYS.__getitem__, letters)) if set(letters) <= _KEYS.keys() else None


def from_keys(keys: str) -> str | None:
    """Return what keys type, `주차` for `wnck`, or None if that is not whole syllables."""
    keys = keys.lower() if keys.isupper() else keys  # Caps Lock does not shift Hangul
    keys = "".join(key if key in _SHIFTED else key.lower() for key in keys)
    found = _TYPED_SYLLABLE.findall(keys)
    if not found or "".join(map("".join, found)) != keys:
        return None
    return "".join(syllable_of(*map(_LETTERS.__getitem__, one)) for one in found)


def split_cluster(letter: str) -> str:
    """Return the two consonants of `ㅄ`, and any other character as it is."""
    is_cluster = letter in CODAS.strip() and letter not in ONSETS
    return "".join(map(_LETTERS.__getitem__, _KEYS[letter])) if is_cluster else letter
