"""Query analysis: a question to weighted terms, and those to a BM25 query for one scope."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from backscroll.index.candidates import Alternatives, Clause, Form, KeywordQuery, ScopedIndex
from backscroll.index.terms import literal_terms, tokenise, word_terms
from backscroll.retrieval.language import close_terms, is_short_noun, stem_length, stop_words
from backscroll.retrieval.spelling import SHORT_QUERY_WORDS
from backscroll.retrieval.words import SAME_SHARE, Word

K1, B = 1.2, 0.75  # BM25's usual values
# A syllable pair weighs 1. A Korean word has two terms at least, and other words only one.
WORD_WEIGHT = 1.5
GRAMMAR_WEIGHT = 0.35  # a stop word, an ending, or a pair across a space
SYNONYM_SHARE = 0.8
# In a longer query, a term that cannot make a match alone is skipped when it is common in the
# scope: in more than `COMMON_CHUNKS` chunks, and more than its share. It would add little.
COMMON_CHUNKS = 3000
COMMON_GRAMMAR_SHARE = 0.03
COMMON_SYLLABLE_SHARE = 0.2  # of a word's first syllable, which weighs more
FEW_MENTIONS = 10  # an identifier with more, such as `COVID-19`, must be most of its query
PARTS_SHARE = 0.25  # `DS 1234` matches `DS-1234`, but weakly, as `v2.1.3` would match `v2.3.1`
SPELLING_SHARE = 0.5
MOST_RESPELLED = 3
# A word with several spellings scores a flat share of its weight in any of them, and its literal
# terms add their BM25 to that, so the literal form leads however long its chunk is.
ANY_SPELLING_SHARE = 0.5
ASIDE_SHARE = 0.1  # instead, for an ordinary word that also occurs as it is written, or a guess
# An indivisible word's terms say little apart (`3`, `월`), so they add no more than this together.
# Its literal form adds as much again.
PIECES_SHARE = 0.15

# Codes, versions, hashes, long numbers and names in code; not `3.5`, `10th` or an amount.
_IDENTIFIER = re.compile(
    r"(?!\d+\.\d+$|\d+0{3}$|.*,|\d{1,4}[a-z]{1,5}$)(?:(?=.*\d)(?:.{5,}|.+[-.].+)|.+_.+)"
)


class Term(NamedTuple):
    weight: float
    significant: bool  # enough by itself to make a chunk a match
    word: str = ""  # of the query; empty for a synonym
    exact: bool = False  # an identifier, whose exact mention ranks first


Terms = dict[str, Term]


def query_terms(query: str, glossary: Iterable[Sequence[str]]) -> Terms:
    own = _own_terms(query)
    terms = dict(own)
    for group in glossary:
        entries = list(map(_glossary_terms, group))
        if any(_mentions(own, entry) for entry in entries):
            for text, term in (item for entry in entries for item in entry.items()):
                if text not in terms or term.significant > terms[text].significant:
                    terms[text] = Term(term.weight * SYNONYM_SHARE, term.significant)
    return terms


def _mentions(terms: Terms, entry: Terms) -> bool:
    needed = [text for text, term in entry.items() if term.significant]
    return bool(needed) and all(
        text in terms and (len(text) > 1 or terms[text].significant) for text in needed
    )


def _own_terms(text: str) -> Terms:
    words, runs = tokenise(text)
    skipped = stop_words(text)
    found = [pair for word in words for pair in _word_terms(word, word in skipped)]
    found += [pair for run in runs for pair in _syllable_terms(run, skipped)]
    terms = dict(sorted(found, key=lambda pair: (pair[1].significant, pair[1].weight)))
    if any(term.significant for term in terms.values()):
        return terms
    return {text: term._replace(significant=True) for text, term in terms.items()}


# Every search reads the whole glossary. Queries are not kept: a long one takes 400 KB.
_glossary_terms = lru_cache(maxsize=4096)(_own_terms)


def _word_terms(word: str, is_stop_word: bool) -> Iterator[tuple[str, Term]]:
    texts = word_terms(word).split()
    for text in texts:
        if is_stop_word:
            yield text, Term(GRAMMAR_WEIGHT, False, word)
        else:
            exact = text == texts[0] and _IDENTIFIER.fullmatch(word) is not None
            yield text, Term(WORD_WEIGHT, True, word, exact)


def _syllable_terms(run: list[str], skipped: set[str]) -> Iterator[tuple[str, Term]]:
    for left, right in pairwise(run):
        yield left[-1] + right[0], Term(GRAMMAR_WEIGHT, False, right)
    for word in run:
        length = stem_length(word)
        significant = word not in skipped
        yield word[0], Term(1, significant and is_short_noun(word), word)
        for end in range(2, len(word) + 1):
            term = (
                Term(1, significant, word) if end <= length else Term(GRAMMAR_WEIGHT, False, word)
            )
            yield word[end - 2 : end], term


def keyword_query(
    terms: Terms, index: ScopedIndex, words: Sequence[Word] = ()
) -> tuple[KeywordQuery, Terms]:
    """Weigh the terms by IDF. Also return the close spellings that stand in for unknown words.

    `words` have the spellings that the scope holds. Scores and coverage come out as shares of what
    a chunk with every term would have.
    """
    total = index.chunk_count
    kept = _without_common_stop_words(terms, index)
    frequencies = dict(zip(kept, index.frequencies(kept), strict=True))
    weights = {text: terms[text].weight * _idf(frequencies[text], total) for text in kept}
    possible = sum(weight for text, weight in weights.items() if terms[text].word) or 1
    clauses = _coverage_clauses(terms, weights)
    # Terms of an earlier analyser have no canonical ones, so there the pieces must do.
    varied = [
        word
        for word in words
        if len(word.spellings) > 1 or (word.indivisible and index.terms_are_current)
    ]
    pieces = [[one for one in clauses if set(one.terms) <= set(word.terms)] for word in varied]
    clauses = [one for one in clauses if not any(one in own for own in pieces)]

    def asked(group: list[Clause]) -> float:
        return sum(weight for (text, *more), weight in group if not more and terms[text].word)

    coverable = sum(map(asked, [clauses, *pieces])) or 1
    alternatives = []
    for word, own in zip(varied, pieces, strict=True):
        weight = sum(weights.get(text, 0) for text in word.terms) / possible
        is_known = all(frequencies.get(text, 1) for text in word.spellings[0].terms)
        own = [Clause(one.terms, one.weight / coverable) for one in own]
        alternatives.append(_alternatives(word, weight, asked(own), own, is_known=is_known))
    for text in {text for word in varied if word.indivisible for text in word.terms} & set(kept):
        weights[text] *= PIECES_SHARE
    for word in varied:
        weights = _guessed_weights(word, weights) | weights
    significant = [text for text in kept if terms[text].significant]
    known = {terms[text].word for text in significant if frequencies[text]}
    unknown = dict.fromkeys(terms[one].word for one in significant if terms[one].word not in known)
    spellings = []
    respelled: Terms = {}
    for typed, found in _close_spellings(unknown, terms, words, index):
        weight = SPELLING_SHARE * _idf(sum(found.values()), total) / possible
        spellings.append(Clause(tuple(found), weight))
        respelled |= dict.fromkeys(found, Term(SPELLING_SHARE, True, typed))
    query = KeywordQuery(
        K1,
        B,
        weights={text: weight / possible for text, weight in weights.items()},
        coverage=[Clause(one.terms, one.weight / coverable) for one in clauses],
        spellings=spellings,
        identifiers=_identifiers(terms, index),
        alternatives=alternatives,
    )
    return query, respelled


def _coverage_clauses(terms: Terms, weights: Mapping[str, float]) -> list[Clause]:
    """Return a clause for each significant term, but one for all the parts of an identifier."""
    codes = {term.word for term in terms.values() if term.exact and term.word}
    clauses = []
    parts: dict[str, list[str]] = defaultdict(list)
    for text, weight in weights.items():
        if terms[text].word in codes and not terms[text].exact:
            parts[terms[text].word].append(text)
        elif terms[text].significant:
            clauses.append(Clause((text,), weight))
    # A lone part is named twice, which tells its clause from that of a whole term.
    return clauses + [
        Clause((*texts, texts[0]), PARTS_SHARE * min(map(weights.__getitem__, texts)))
        for texts in parts.values()
    ]


def _guessed_weights(word: Word, weights: Mapping[str, float]) -> dict[str, float]:
    """Give the word's weight to the terms of each guess, which then ranks as if it were typed."""
    weight = sum(weights.get(text, 0) for text in word.terms)
    guesses = (one for one in word.spellings if one.guessed)
    return {text: weight * one.share / len(one.terms) for one in guesses for text in one.terms}


def _alternatives(
    word: Word, weight: float, coverage: float, pieces: list[Clause], *, is_known: bool
) -> Alternatives:
    """`weight` and `coverage` are the word's shares of the query."""
    is_guessed = any(one.guessed for one in word.spellings)
    by_bm25 = is_guessed or (is_known and word.is_ordinary)
    score = weight * (ASIDE_SHARE if by_bm25 else ANY_SPELLING_SHARE)
    literal, *others = word.spellings
    forms = [
        Form(one.terms, score * one.share, coverage * one.share, one.guessed) for one in others
    ]
    if word.indivisible:
        forms.append(Form(literal.terms, score + weight * PIECES_SHARE, coverage))
        apart = tuple(literal_terms(word.typed).split())
        apart = apart[1:] if len(literal.terms) == 1 < len(apart) else apart
        return Alternatives([*forms, Form(apart, 0, PARTS_SHARE * coverage)])
    if not is_guessed:
        forms.append(Form(literal.terms, score, 0))
    return Alternatives(forms, pieces)


def identifier_query(terms: Terms, index: ScopedIndex) -> KeywordQuery:
    """Return the query for a search by meaning, in which an exact mention still ranks first."""
    return KeywordQuery(K1, B, identifiers=_identifiers(terms, index))


def _idf(frequency: int, total: int) -> float:
    frequency = min(frequency, total)
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


def _without_common_stop_words(terms: Terms, index: ScopedIndex) -> list[str]:
    def is_common(text: str) -> bool:
        is_grammar = terms[text].weight <= GRAMMAR_WEIGHT
        share = COMMON_GRAMMAR_SHARE if is_grammar else COMMON_SYLLABLE_SHARE
        most = max(COMMON_CHUNKS, int(share * index.chunk_count))
        return index.frequencies([text], at_most=most + 1)[0] > most

    if len({term.word for term in terms.values()} - {""}) <= SHORT_QUERY_WORDS:
        return list(terms)
    return [text for text, term in terms.items() if term.significant or not is_common(text)]


def _identifiers(terms: Terms, index: ScopedIndex) -> list[str]:
    """Return the identifiers that are rare, or are half of the query or more."""
    exact = [text for text, term in terms.items() if term.exact]
    asked = sum(term.weight for term in terms.values() if term.significant and term.word)
    return [
        text
        for text, frequency in zip(exact, index.frequencies(exact), strict=True)
        if frequency <= FEW_MENTIONS
        or 2 * sum(one.weight for one in terms.values() if one.word == terms[text].word) >= asked
    ]


def _close_spellings(
    unknown: Iterable[str], terms: Terms, words: Sequence[Word], index: ScopedIndex
) -> Iterator[tuple[str, dict[str, int]]]:
    """Yield each word with the frequencies of its close spellings, if the scope has any."""
    explained = {
        word.typed.casefold()
        for word in words
        if any(one.share >= SAME_SHARE for one in word.spellings[1:])
    }
    spellings = ((word, close_terms(word)) for word in unknown if word not in explained)
    for word, close in islice((pair for pair in spellings if pair[1]), MOST_RESPELLED):
        close = sorted(set(close) - terms.keys())
        if found := {t: n for t, n in zip(close, index.frequencies(close), strict=True) if n}:
            yield word, found
