"""A query as words, each with the ways to write it, and whether a text holds one."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backscroll.index.normaliser import Mention, Notation, mentions, same_day_forms, short_code_form
from backscroll.index.terms import (
    CANONICAL,
    EMOJI,
    SYLLABLES,
    analyse,
    canonical_term,
    literal_terms,
    plain_term,
    tokenise,
    word_terms,
)
from backscroll.lookup.emoji_names import emoji_named, emoji_spans, plain_emoji, short_codes
from backscroll.retrieval.fragments import pairs_of, word_spans
from backscroll.retrieval.language import is_ending, is_short_noun, stem_length, stop_words

# The share of a word's coverage that another spelling earns. Being under 1 keeps a newer chunk
# that has it from overtaking the literal form.
SAME_SHARE = 0.9
HANGUL_WORD = re.compile("[가-힣]+")

_WEEKDAY = re.compile(r"\.?(?: ?\([월화수목금토일]\))?")
_TAIL = re.compile("[가-힣]*")
_EMOJI = re.compile(f"[{EMOJI}]")
_UNSPACED = re.compile(f"[{SYLLABLES}]")


class Spelling(NamedTuple):
    """One way to write a word. A text with it has all of these terms."""

    terms: tuple[str, ...]
    share: float = SAME_SHARE
    text: str = ""  # a Hangul one is looked for in the text itself, as its terms may be fragments
    guessed: bool = False  # it stands in for a word that occurs nowhere

    @property
    def is_hangul(self) -> bool:
        return len(self.text) > 1 and HANGUL_WORD.fullmatch(self.text) is not None


class Word(NamedTuple):
    """A word of a query, or several that mean one thing, such as `3월 27일`."""

    typed: str
    spellings: tuple[Spelling, ...]  # the literal one has a share of 1
    terms: tuple[str, ...] = ()  # all that its literal form puts in the query, particles too
    indivisible: bool = False  # its pieces are no match: `120` for `120만원`

    @property
    def hangul(self) -> str:
        """Its stem, if it is a Korean word of two syllables or more."""
        return self.spellings[0].text if self.spellings[0].is_hangul else ""

    @property
    def is_ordinary(self) -> bool:
        """Whether it is made of letters, and so is no figure, code or symbol."""
        return self.typed.replace("-", "").isalpha()

    def is_in(self, text: str) -> bool:
        return holds_all(text, (self,))


def holds_all(text: str, words: Iterable[Word]) -> bool:
    """Return whether a text holds every word in some spelling, and not as a fragment."""
    text = unicodedata.normalize("NFKC", text)
    literal: set[str] | None = None
    canonical: set[str] | None = None

    def holds(spelling: Spelling) -> bool:
        nonlocal literal, canonical
        if spelling.share < SAME_SHARE and not spelling.guessed:
            return False  # `portal` may be what `port` was short for, but is not that word
        if spelling.is_hangul:
            return any(word_spans(spelling.text, text))
        if literal is None:
            literal = set(literal_terms(text).split())
        missing = [term for term in spelling.terms if term not in literal]
        if not missing or not all(term.startswith(CANONICAL) for term in missing):
            return not missing
        if canonical is None:
            canonical = set(analyse(text).split())
        return canonical.issuperset(missing)

    return all(any(map(holds, word.spellings)) for word in words)


def query_words(query: str) -> list[Word]:
    """Return the words that a match should hold, without stop words unless there are no others."""
    text = unicodedata.normalize("NFKC", query)
    words, rest, at = [], [], 0
    for start, end, word in sorted(_written_specially(text)):
        rest.append(text[at:start])
        words.append(word)
        at = end
    plain = "|".join([*rest, text[at:]])
    latin, runs = tokenise(plain)
    tokens = [*latin, *(token for run in runs for token in run)]
    skipped = stop_words(query)
    kept = [token for token in tokens if token not in skipped] or ([] if words else tokens)
    # Case is kept for the keyboard, where Shift types another letter.
    typed = {one.casefold(): one for one in re.findall("[A-Za-z]+", plain)}
    words += [_plain_word(token, typed.get(token, token)) for token in kept]
    return list({word.typed: word for word in words if word.terms}.values())


def _plain_word(token: str, typed: str) -> Word:
    if _UNSPACED.match(token):
        stem = token[: stem_length(token)]
        spellings = [Spelling(pairs_of(stem), 1, stem if HANGUL_WORD.fullmatch(stem) else "")]
        if len(token) > 1 and is_short_noun(token):
            spellings = [Spelling((token[0],), 1)]
        return Word(token, tuple(spellings), (token[0], *pairs_of(token)))
    terms = tuple(word_terms(token).split())
    spellings = [Spelling(terms[:1], 1)]
    if terms and token.replace(",", "").isalnum():
        spellings.append(Spelling((canonical_term(token),)))
    return Word(typed, tuple(spellings), terms)


def _written_specially(text: str) -> Iterator[tuple[int, int, Word]]:
    """Yield the amounts, dates, codes and emoji. Of two that overlap, the longer is taken."""
    found = [one for one in mentions(text) if one.notation != Notation.CAMEL_CASE]
    taken: set[int] = set()

    def is_spaced_code(one: Mention) -> bool:
        return one.notation == Notation.CODE and " " in text[one.start : one.end]

    # Any word before a number looks like a code with a space: `budget 2026-03-27`.
    others = {at for one in found if one.notation != Notation.CODE for at in range(*one[:2])}
    for one in sorted(found, key=lambda one: one.start - one.end):
        span = range(one.start, one.end)
        if not taken.isdisjoint(span) or (is_spaced_code(one) and not others.isdisjoint(span)):
            continue
        if _is_inside_a_word(text, one):
            continue
        taken.update(span)
        weekday = _WEEKDAY.match(text, one.end) if one.notation == Notation.DATE else None
        end = weekday.end() if weekday else one.end
        tail = _TAIL.match(text, end)
        # A particle or a counter goes with it, as in `27일에`. A word does not: `27일회의`.
        end = tail.end() if tail and (len(tail[0]) < 2 or is_ending(tail[0])) else end
        yield one.start, end, _mentioned_word(text[one.start : one.end], text[one.start : end], one)
    if _EMOJI.search(text):
        yield from _emoji_words(text)


def _is_inside_a_word(text: str, one: Mention) -> bool:
    """Whether it is only part of a term, as `kx-44` is of `kx-44.1`, which is then kept whole."""
    around = text[max(0, one.start - 2) : one.start] + "\0" + text[one.end : one.end + 2]
    joined = re.search(r"[0-9A-Za-z][-._]\0|\0[-._']?[0-9A-Za-z]", around)
    return one.notation != Notation.SYMBOL and joined is not None


def _mentioned_word(typed: str, with_particle: str, mention: Mention) -> Word:
    latin, _ = tokenise(typed)
    literal = tuple(dict.fromkeys(literal_terms(typed).split()))
    own = canonical_term(mention.forms[0])
    if mention.notation == Notation.CODE:
        if len(latin) == 1:
            literal = literal[:1]
    elif mention.notation in (Notation.DATE, Notation.PHONE) and latin == [typed.casefold()]:
        literal = literal[:1]
    elif own in analyse(typed).split():
        literal += (own,)
    forms = same_day_forms(mention) if mention.notation == Notation.DATE else mention.forms
    if mention.notation == Notation.CODE:
        forms = forms[:1]  # `KX 4410 B` is not `KX4410`
    others: list[tuple[str, ...]]
    others = [(term(form),) for form in forms for term in (canonical_term, plain_term)]
    if mention.notation == Notation.SHORT_CODE:
        others += _emoji_terms(emoji_named(typed) or "")
    spellings = (Spelling(literal, 1), *(Spelling(one) for one in others if one != literal))
    terms = tuple(dict.fromkeys(literal_terms(with_particle).split()))
    return Word(typed, spellings, terms, indivisible=mention.notation != Notation.CODE)


def _emoji_words(text: str) -> Iterator[tuple[int, int, Word]]:
    for start, end in emoji_spans(text):
        typed = text[start:end]
        if terms := tuple(literal_terms(typed).split()):
            others = (Spelling(one) for one in _emoji_terms(typed) if one != terms)
            yield start, end, Word(typed, (Spelling(terms, 1), *others), terms)


def _emoji_terms(symbol: str) -> list[tuple[str, ...]]:
    """Return the terms of an emoji in any skin tone, and of each of its short codes."""
    own = tuple(literal_terms(plain_emoji(symbol)).split())
    named: list[tuple[str, ...]]
    named = [(canonical_term(short_code_form(name)),) for name in short_codes(symbol)]
    return [own, *named] if own else named
