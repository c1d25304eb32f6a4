"""Telling a Korean word from the same syllables inside an unrelated one, with no dictionary.

Syllable pairs find `사과` in `인사과장`. A real part of a compound leaves, on each side, nothing,
a word of two syllables or more, an affix or an ending. In doubt, it counts as a word.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from backscroll.retrieval.language import PREFIXES, SUFFIXES, is_ending, stem_length

LONGEST_SPLIT = 12  # syllables; a longer word is a sentence without spaces

_BEFORE = re.compile("[가-힣]{0,2}$")
_AFTER = re.compile("[가-힣]{0,9}")


@lru_cache(maxsize=256)
def _freely_spaced(word: str) -> re.Pattern[str]:
    return re.compile(r"\s*".join(word))


def word_spans(word: str, text: str, *, closed: bool = False) -> Iterator[tuple[int, int]]:
    """Yield where a Hangul word stands as a word, however it is spaced.

    A word that opens a longer one counts whatever follows, unless `closed` is set.
    """
    for found in _freely_spaced(word).finditer(text):
        start, end = found.span()
        before = _matched(_BEFORE.search(text[max(0, start - 2) : start].replace("\n", " ")))
        after = _matched(_AFTER.match(text, end))
        pieces = found[0].split()
        ends = is_ending(after) or after[0] in SUFFIXES
        if (before and len(pieces[0]) == 1 < len(word)) or (
            len(pieces[-1]) == 1 < len(pieces) and not ends
        ):
            continue  # it only borrows a syllable from across a space
        if not before:
            is_word = ends or len(after) > 1 or not closed
        elif len(before) > 1 or before in PREFIXES:
            is_word = ends or len(after) > 1
        else:  # as in `김철수`, unless its last syllable is a particle there: `사회의`
            is_word = is_ending(after) and stem_length(before + word + after) > len(word)
        if is_word:
            yield start, end


def _matched(found: re.Match[str] | None) -> str:
    return found[0] if found else ""


def part_spans(word: str, text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield where the word stands, or else each part that it could be a compound of."""
    if whole := [(word, span) for span in word_spans(word, text)]:
        yield from whole
        return
    joined, size = "".join(text.split()), len(word)
    for start in range(size - 1):
        for end in range(start + 2, min(size, start + LONGEST_SPLIT) + 1):
            if (part := word[start:end]) not in joined:
                break
            if (start != 1 or word[0] in PREFIXES) and (end != size - 1 or word[end] in SUFFIXES):
                yield from ((part, span) for span in word_spans(part, text, closed=True))


def stray_pairs(word: str, text: str) -> set[str]:
    """Return the word's syllable pairs that the text holds only as fragments."""
    if len(word) < 2:
        return set()
    parts = " ".join({part for part, _ in part_spans(word, text)})
    strays = {pair for pair in pairs_of(word) if pair not in parts}
    joined = "".join(text.split()) if strays else ""
    return {pair for pair in strays if pair in joined}


def pairs_of(word: str) -> tuple[str, ...]:
    """Return the terms that any text with a Korean word has."""
    return tuple(word[at : at + 2] for at in range(max(1, len(word) - 1)))
