"""Where a text matched the query: the parts to mark, and the line to cite."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from backscroll.index.normaliser import Notation, mentions
from backscroll.index.terms import EMOJI, SYLLABLES, canonical_term, literal_terms, plain_term
from backscroll.retrieval.fragments import part_spans, word_spans
from backscroll.retrieval.query import Terms, query_terms
from backscroll.retrieval.spelling import TextLexicon, in_scope
from backscroll.retrieval.words import Word, query_words

Span = tuple[int, int]

_NOT_PROSE = re.compile(rf"[-_+#&/:0-9원{EMOJI}]|[a-z][A-Z]")
_LETTERS = rf"[^\W_{SYLLABLES}]+"
_PIECE = re.compile(
    rf"([{SYLLABLES}])|{_LETTERS}(?:(?:[-._]|(?<=\d),(?=\d{{3}})){_LETTERS})*|[^\w\s]"
)


class LineWeigher:
    """Says how much of a query a line holds."""

    def __init__(self, terms: Terms, words: Sequence[Word]) -> None:
        weights = {text: term.weight for text, term in terms.items() if term.significant}
        # Looking for a term's letters is quick, and finds a word in all but these spellings.
        self._rewritten = []
        for word in words:
            weight = sum(weights.get(text, 0) for text in word.terms) or 1
            guessed = [one.terms for one in word.spellings if one.guessed]
            if guessed or word.indivisible or (word.spellings[1:] and not word.is_ordinary):
                weights |= {text: weights[text] / 10 for text in word.terms if text in weights}
                weights |= {text: weight / len(own) for own in guessed for text in own}
                if not guessed:
                    self._rewritten.append((word, weight))
        # The stemmer turns a final `y` into `i`.
        self._beginnings = [(text.removesuffix("i") or text, n) for text, n in weights.items()]
        self._korean = [word.hangul for word in words if word.hangul]

    def __call__(self, line: str) -> float:
        text = line.casefold()
        if "-" in text or "_" in text:
            text += " " + text.replace("-", "").replace("_", "")
        total = sum([weight for start, weight in self._beginnings if start in text])
        if self._rewritten and _NOT_PROSE.search(line):
            total += sum([weight for word, weight in self._rewritten if word.is_in(line)])
        if not self._korean:
            return total
        # Of lines that hold the same letters, that in which they are a word.
        whole = [word for word in self._korean if word in text and any(word_spans(word, text))]
        return total + len(whole) / 100


def split_at_matches(text: str, query: str) -> list[tuple[str, bool]]:
    """Return parts that join back into `text`, each with whether it matched."""
    words = in_scope(query_words(query), TextLexicon(text))
    marked = [False] * len(text)
    for start, end in (*_term_spans(text, query, words), *_word_spans(text, words)):
        marked[start:end] = [True] * (end - start)
    runs = groupby(zip(text, marked, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in run), matched) for matched, run in runs]


def _word_spans(text: str, words: Sequence[Word]) -> Iterator[Span]:
    """Yield the Korean words, and whatever has the canonical form of a word."""
    wanted = set()
    for word in words:
        if word.hangul:
            yield from (span for _, span in part_spans(word.hangul, text))
        for one in word.spellings:
            if one.guessed and one.is_hangul:
                yield from word_spans(one.text, text)
            elif word.indivisible or len(one.terms) == 1:
                wanted.add(one.terms[-1])
    for start, end, notation, forms in mentions(text):
        terms = [*map(canonical_term, forms)]
        if notation == Notation.AMOUNT:
            terms += map(plain_term, forms)
        if not wanted.isdisjoint(terms):
            yield start, end


def _term_spans(text: str, query: str, words: Sequence[Word]) -> Iterator[Span]:
    terms = query_terms(query, ())
    # An identifier is marked whole or not at all: `v2.3.0` is no match for `v2.3.1`.
    identifiers = {term.word for term in terms.values() if term.exact}
    apart = {term for word in words if word.indivisible or word.hangul for term in word.terms}
    wanted = {
        text
        for text, term in terms.items()
        if term.exact or (term.significant and term.word not in identifiers and text not in apart)
    }
    for word in words:
        others = (one for one in word.spellings if not one.is_hangul)
        wanted |= {one.terms[0] for one in others if len(one.terms) == 1}
    previous: re.Match[str] | None = None
    for piece in _PIECE.finditer(text) if wanted else ():
        start = piece.start()
        if not piece[1]:
            matched = not wanted.isdisjoint(literal_terms(piece[0]).split())
        elif previous is not None and previous[1] and previous[1] + piece[1] in wanted:
            matched, start = True, previous.start()
        else:
            starts_word = previous is None or not previous[1] or previous.end() < start
            matched = starts_word and piece[1] in wanted
        if matched:
            yield start, piece.end()
        previous = piece
