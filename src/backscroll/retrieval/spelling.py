"""Spellings that only the searched text can supply: longer Latin words, and guesses.

A word that occurs nowhere is guessed to be typed in the other keyboard layout, given by its initial
consonants, or a loanword. Every guess is a word that some text in the scope really holds.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice, pairwise, product, repeat
from string import ascii_lowercase, digits
from typing import Protocol

from backscroll.index.terms import analyse, plain_term
from backscroll.index.vocabulary import Pattern, walk
from backscroll.lookup import hangul, loanwords
from backscroll.retrieval.fragments import pairs_of, word_spans
from backscroll.retrieval.language import is_ending, stem_length
from backscroll.retrieval.words import HANGUL_WORD, SAME_SHARE, Spelling, Word
from backscroll.text import some_of

SHORT_QUERY_WORDS = 3
# A search does not look for a Latin word inside others if it is in more chunks than this: such
# matches would rank below all of those, and finding them takes time.
COMMON_IN_SHORT_QUERY, COMMON_IN_LONG_QUERY = 200, 20
MOST_GUESSED_WORDS = 4
MOST_SPELLINGS = 8  # found for one word, of each kind
MOST_READ = 20  # texts, newest first, to see whether some terms make a word
MOST_READ_FOR_SHAPE = 2000
MOST_STEPS = 300  # in the search for a Latin word's Hangul
LONGEST_GUESSED = 24  # characters
DOUBTFUL_SHARE = 0.25  # alone, a weak match
# Shorter starts and sounds than these match by chance: `port` and `portal`, `사이` and `sigh`.
SURE_START_LETTERS = 5
SURE_SYLLABLES = 3
CLIPPED_SYLLABLES = (4, 5)
LEAST_START_LETTERS = 4
LEAST_LOANWORD_LETTERS = 4

_SYLLABLES = "".join(map(chr, range(ord("가"), ord("힣") + 1)))
_LATIN_WORD = re.compile("[A-Za-z]+")
_WHOLE_LATIN_WORD = re.compile("(?<![0-9A-Za-z])[A-Za-z]+(?![0-9A-Za-z])")


class Lexicon(Protocol):
    """The part of `ScopedIndex` that spelling needs."""

    def frequencies(self, terms: Sequence[str], *, at_most: int | None = None) -> list[int]: ...

    def vocabulary(self, pattern: Pattern, prefix: str = "") -> Iterator[str]: ...

    def texts_with(self, groups: Sequence[Sequence[str]]) -> Iterator[str]: ...


class TextLexicon:
    """A lexicon of one text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._held = set(analyse(text).split())
        self._terms = sorted(self._held)

    def frequencies(self, terms: Sequence[str], *, at_most: int | None = None) -> list[int]:
        return [int(term in self._held) for term in terms]

    def vocabulary(self, pattern: Pattern, prefix: str = "") -> Iterator[str]:
        return walk(pattern, self._first_from, prefix)

    def _first_from(self, start: str) -> str | None:
        at = bisect_left(self._terms, start)
        return self._terms[at] if at < len(self._terms) else None

    def texts_with(self, groups: Sequence[Sequence[str]]) -> Iterator[str]:
        if not any(map(self._held.isdisjoint, groups)):
            yield self._text


def in_scope(words: Sequence[Word], lexicon: Lexicon, *, skip_common: bool = False) -> list[Word]:
    """Return the words with their literal spelling, and the others that the scope has."""
    is_short = len(words) <= SHORT_QUERY_WORDS
    found, guesses_left = [], MOST_GUESSED_WORDS
    for word in words:
        literal, *others = word.spellings
        is_latin = _LATIN_WORD.fullmatch(word.typed)
        if skip_common and is_latin and _is_common(literal, lexicon, is_short=is_short):
            found.append(word._replace(spellings=(literal,)))
            continue
        others = [one for one in others if _has_terms(one, lexicon)]
        occurs = bool(others) or _has_terms(literal, lexicon)
        if occurs and is_short and word.hangul:
            occurs = _is_word(word.hangul, lexicon)
        if is_latin and (is_short or not occurs):
            others += _longer_words(word.typed.lower(), lexicon, occurs=occurs)
        if not occurs and guesses_left and 1 < len(word.typed) <= LONGEST_GUESSED:
            guesses_left -= 1
            others += _guesses(word, lexicon, is_short=is_short)
        found.append(word._replace(spellings=(literal, *others)))
    return found


def word_occurs(word: Word, lexicon: Lexicon) -> bool:
    """Return whether the scope holds a word in any of its spellings, and not as a fragment."""
    held = any(_has_terms(spelling, lexicon) for spelling in word.spellings)
    return held and (not word.hangul or _is_word(word.hangul, lexicon))


def guess_warning(words: Iterable[Word]) -> str | None:
    taken = [
        f"`{hangul.lone_letters(word.typed)}` as {some_of(guesses)}"
        for word in words
        if (guesses := [f"`{one.text}`" for one in word.spellings if one.guessed])
    ]
    return f"Not found as written, so read by its spelling: {'; '.join(taken)}." if taken else None


def _is_common(literal: Spelling, lexicon: Lexicon, *, is_short: bool) -> bool:
    most = COMMON_IN_SHORT_QUERY if is_short else COMMON_IN_LONG_QUERY
    return lexicon.frequencies(literal.terms)[0] > most  # uncapped, as BM25 will read them all


def _has_terms(spelling: Spelling, lexicon: Lexicon) -> bool:
    return all(lexicon.frequencies([term], at_most=1)[0] for term in spelling.terms)


def _texts_with_all(terms: Iterable[str], lexicon: Lexicon) -> Iterator[str]:
    return islice(lexicon.texts_with([[term] for term in terms]), MOST_READ)


def _is_word(word: str, lexicon: Lexicon, *, closed: bool = False) -> bool:
    # Its first syllable is a term where it opens a word, so those texts are the likeliest.
    return any(
        any(word_spans(word, text, closed=closed))
        for terms in ((word[0], *pairs_of(word)), pairs_of(word))
        for text in _texts_with_all(terms, lexicon)
    )


def _longer_words(start: str, lexicon: Lexicon, *, occurs: bool) -> list[Spelling]:
    """Return the words that begin with this one: `postgresql` for `postgres`."""
    if len(start) < (SURE_START_LETTERS if occurs else LEAST_START_LETTERS):
        return []
    terms = lexicon.vocabulary(lambda _: digits + ascii_lowercase, start)
    # Beside a word that is known by itself, a longer one is likelier to be another word.
    share = SAME_SHARE if len(start) >= SURE_START_LETTERS + 2 * occurs else DOUBTFUL_SHARE
    return [Spelling((term,), share) for term in islice(terms, MOST_SPELLINGS)]


def _guesses(word: Word, lexicon: Lexicon, *, is_short: bool) -> list[Spelling]:
    """Return the guesses of the first kind that finds any."""
    typed = hangul.lone_letters(word.typed)
    # A loanword's last syllable may look like a particle: `와이파이`.
    stems = list(dict.fromkeys([typed, typed[: stem_length(typed)]]))
    if _LATIN_WORD.fullmatch(typed):
        kinds = [_typed_in_latin(typed, lexicon), _hangul_by_sound(typed.lower(), lexicon)]
    elif HANGUL_WORD.fullmatch(typed):
        kinds = [_latin_by_sound(stem, lexicon) for stem in stems]
        if is_short:  # in a sentence, these are nearly always words that mean what they say
            kinds += [_typed_in_hangul(typed, lexicon)]
            kinds += [_with_another_vowel(stem, lexicon) for stem in stems]
            kinds += [_clipped(stems[-1] if len(stems[-1]) > 3 else typed, lexicon)]
    else:
        kinds = [_typed_in_hangul(typed, lexicon), _by_initials(typed, lexicon)]
    for kind in kinds:
        if found := list(islice(_unique(kind), MOST_SPELLINGS)):
            # A short word that could be several is likelier to be none of them.
            doubted = [one._replace(share=DOUBTFUL_SHARE) for one in found]
            return (
                doubted
                if found[1:] and min(map(_syllables, found, repeat(stems))) < SURE_SYLLABLES
                else found
            )
    return []


def _syllables(guess: Spelling, stems: Sequence[str]) -> int:
    return len(guess.text if guess.is_hangul else stems[-1])


def _unique(spellings: Iterable[Spelling]) -> Iterator[Spelling]:
    seen = set()
    for one in spellings:
        if one.terms not in seen:
            seen.add(one.terms)
            yield one


def _guess(word: str, *, sure: bool = True) -> Spelling:
    terms = pairs_of(word) if HANGUL_WORD.fullmatch(word) else (plain_term(word.lower()),)
    return Spelling(terms, SAME_SHARE if sure else DOUBTFUL_SHARE, word, guessed=True)


def _typed_in_latin(keys: str, lexicon: Lexicon) -> Iterator[Spelling]:
    if (typed := hangul.from_keys(keys)) and len(typed) > 1:
        stems = (typed, typed[: stem_length(typed)])
        yield from islice((_guess(stem) for stem in stems if _is_word(stem, lexicon)), 1)


def _typed_in_hangul(typed: str, lexicon: Lexicon) -> Iterator[Spelling]:
    keys = hangul.as_keys(typed)
    # Two keys are a word by chance too often, and a repeated one is laughter: `ㅋㅋㅋ`.
    if keys and len(keys) > 2 and len(set(keys)) > 1 and _has_terms(_guess(keys), lexicon):
        yield _guess(keys.lower())


@lru_cache(maxsize=len(hangul.ONSETS))
def _syllables_from(onset: str) -> str:
    letters = product(hangul.VOWELS, hangul.CODAS)
    return "".join(hangul.syllable_of(onset, vowel, coda) for vowel, coda in letters)


def _by_initials(typed: str, lexicon: Lexicon) -> Iterator[Spelling]:
    """Yield the words that `ㅎㅂㅅㅅ` or `한빛ㅅㅅ` may stand for."""
    # A keyboard joins some pairs of consonants into one letter: `ㅂㅅ` into `ㅄ`.
    typed = "".join(map(hangul.split_cluster, typed))
    if len(set(typed)) > 1 and all(
        one in hangul.ONSETS or hangul.is_syllable(one) for one in typed
    ):
        shape = [_syllables_from(one) if one in hangul.ONSETS else one for one in typed]
        for word in _words_shaped(shape, lexicon):
            yield _guess(word, sure=len(word) >= SURE_SYLLABLES)


def _with_another_vowel(typed: str, lexicon: Lexicon) -> Iterator[Spelling]:
    """Yield a loanword as others write it: `워크숍` for `워크샵`, `메시지` for `메세지`."""
    for at, syllable in enumerate(typed if len(typed) >= SURE_SYLLABLES else ""):
        onset, vowel, coda = hangul.letters_of(syllable)
        for other in loanwords.like_vowels(vowel):
            word = typed[:at] + hangul.syllable_of(onset, other, coda) + typed[at + 1 :]
            if _has_terms(_guess(word), lexicon) and _is_word(word, lexicon, closed=True):
                yield _guess(word)


def _clipped(compound: str, lexicon: Lexicon) -> Iterator[Spelling]:
    """Yield a compound as chat shortens it, to the start of each half: `생파` for `생일파티`."""
    if len(compound) in CLIPPED_SYLLABLES:
        guess = _guess(compound[0] + compound[2], sure=False)
        if any(_stands_alone(guess.text, text) for text in _texts_with_all(guess.terms, lexicon)):
            yield guess


def _pair_pattern(first: Sequence[str], second: Sequence[str], start: str) -> Sequence[str]:
    return (first, second, "")[len(start)]


def _words_shaped(shape: Sequence[str], lexicon: Lexicon) -> list[str]:
    """Return the words with one of the given syllables in each place, the commonest first."""
    groups = []
    for first, second in pairwise(shape):
        terms = lexicon.vocabulary(partial(_pair_pattern, first, second))
        groups.append([term for term in terms if len(term) == 2])
        if not groups[-1]:
            return []
    pattern = re.compile("(?<![가-힣])" + " ?".join(f"[{one[0]}-{one[-1]}]" for one in shape))
    counts: Counter[str] = Counter()
    for text in islice(lexicon.texts_with(groups), MOST_READ_FOR_SHAPE):
        counts.update(
            found
            for found in set(pattern.findall(text))
            if all(1 < len(part) == stem_length(part) for part in found.split())
            and _stands_alone(found, text)
        )
    ordered = sorted(counts, key=lambda word: (-counts[word], word))
    return [one for one in ordered if " " not in one] or [one.replace(" ", "") for one in ordered]


def _latin_by_sound(typed: str, lexicon: Lexicon) -> Iterator[Spelling]:
    if len(typed) < 2 or not loanwords.may_be_loanword(typed):
        return
    letters = loanwords.abbreviation(typed) or ""
    if len(letters) > 2 and _has_terms(_guess(letters), lexicon):
        yield _guess(letters.upper())
    # Terms are stems, such as `kubernet`, so only a text can show the word's end.
    for term in lexicon.vocabulary(partial(loanwords.next_letters, typed)):
        if len(term) >= LEAST_LOANWORD_LETTERS - 1 and loanwords.may_be_stem(typed, term):
            for word in _words_with_stem(term, lexicon):
                if len(word) >= LEAST_LOANWORD_LETTERS and loanwords.sound_alike(
                    typed, word.lower()
                ):
                    yield _guess(word, sure=_is_sure(typed, word))
                    break


def _is_sure(korean: str, latin: str) -> bool:
    return len(korean) >= SURE_SYLLABLES or len(latin) >= SURE_START_LETTERS


def _stands_alone(word: str, text: str) -> bool:
    """Whether it is a word by itself, but for its particle. A long one may open a compound."""
    tails = re.findall(f"(?<![가-힣]){word}([가-힣]*)", text)
    return any(is_ending(tail) or (len(word) >= SURE_SYLLABLES and tail[1:]) for tail in tails)


def _words_with_stem(term: str, lexicon: Lexicon) -> Iterator[str]:
    for text in _texts_with_all([term], lexicon):
        for word in _WHOLE_LATIN_WORD.findall(text):
            if word[:2].lower() == term[:2] and plain_term(word.lower()) == term:
                yield word


def _hangul_by_sound(latin: str, lexicon: Lexicon) -> Iterator[Spelling]:
    """Spell the word syllable by syllable, following only what some text has."""
    if not any(lexicon.vocabulary(lambda start: "" if start else _SYLLABLES)):
        return
    read = loanwords.spelled_out(latin)
    if len(latin) > 2 and _has_terms(_guess(read), lexicon) and _is_word(read, lexicon):
        yield _guess(read)
    if len(latin) < LEAST_LOANWORD_LETTERS:
        return
    first = loanwords.next_syllables(latin, 0)
    opening = lexicon.vocabulary(lambda start: "" if start else sorted(first))
    waiting = [(syllable, first[syllable]) for syllable in opening]
    for _ in range(MOST_STEPS):
        if not waiting:
            return
        word, ends = waiting.pop()
        if len(word) > 1 and loanwords.sound_alike(word, latin):
            texts = _texts_with_all((word[0], *pairs_of(word)), lexicon)
            if any(_stands_alone(word, text) for text in texts):
                yield _guess(word, sure=_is_sure(word, latin))
                continue  # anything longer is this with a particle
        following: dict[str, set[int]] = {}
        for end in ends:
            for syllable, further in loanwords.next_syllables(latin, end).items():
                following[syllable] = following.get(syllable, set()) | further
        for pair in lexicon.vocabulary(partial(_pair_pattern, "", sorted(following)), word[-1]):
            longer = word + pair[1]
            # A syllable may be silent, so pairs alone could lead round in a circle.
            texts = _texts_with_all((word[0], *pairs_of(longer)), lexicon)
            if any(longer in text for text in texts):
                waiting.append((longer, following[pair[1]]))
