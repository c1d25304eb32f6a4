"""A question to weighted terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from backscroll.index.terms import tokenise, word_terms
from backscroll.retrieval.grammar import FUNCTION_WORDS, IRREGULAR_FORMS, is_short_noun, stem_length

# Beside 1 for a syllable pair. A Korean word has two terms at least, and other words only one.
WORD_WEIGHT = 1.5
GRAMMAR_WEIGHT = 0.35  # a function word, an ending, or a pair across a space
SYNONYM_SHARE = 0.8

# Codes, versions, hashes, long numbers and names in code; not `3.5`, `10th` or an amount.
_IDENTIFIER = re.compile(
    r"(?!\d+\.\d+$|\d+0{3}$|.*,|\d{1,4}[a-z]{1,5}$)(?:(?=.*\d)(?:.{5,}|.+[-.].+)|.+_.+)"
)


class Term(NamedTuple):
    weight: float
    telling: bool  # enough by itself to make a chunk a match
    word: str = ""  # of the query; empty for a synonym
    exact: bool = False  # an identifier, whose exact mention ranks first


Terms = dict[str, Term]


def query_terms(query: str, glossary: Iterable[Sequence[str]]) -> Terms:
    own = _own_terms(query)
    terms = dict(own)
    irregular = [IRREGULAR_FORMS[t.word] for t in own.values() if t.word in IRREGULAR_FORMS]
    for group in (*glossary, *irregular):
        entries = list(map(_glossary_terms, group))
        if any(_mentions(own, entry) for entry in entries):
            for text, term in (item for entry in entries for item in entry.items()):
                if text not in terms or term.telling > terms[text].telling:
                    terms[text] = Term(term.weight * SYNONYM_SHARE, term.telling)
    return terms


def _mentions(terms: Terms, entry: Terms) -> bool:
    needed = [text for text, term in entry.items() if term.telling]
    return bool(needed) and all(
        text in terms and (len(text) > 1 or terms[text].telling) for text in needed
    )


def _own_terms(text: str) -> Terms:
    words, runs = tokenise(text)
    acronyms = set(re.findall(r"(?<![A-Za-z])[A-Z]{2,}(?![A-Za-z])", text))  # `IT`, `US`
    found = [pair for word in words for pair in _word_terms(word, word.upper() in acronyms)]
    found += [pair for run in runs for pair in _syllable_terms(run)]
    terms = dict(sorted(found, key=lambda pair: (pair[1].telling, pair[1].weight)))
    if any(term.telling for term in terms.values()):
        return terms
    return {text: term._replace(telling=True) for text, term in terms.items()}


# Every search reads the whole glossary. Queries are not kept: a long one takes 400 KB.
_glossary_terms = lru_cache(maxsize=4096)(_own_terms)


def _word_terms(word: str, is_acronym: bool) -> Iterator[tuple[str, Term]]:
    texts = word_terms(word).split()
    for text in texts:
        if re.split("['’]", word)[0] in FUNCTION_WORDS and not is_acronym:
            yield text, Term(GRAMMAR_WEIGHT, False, word)
        else:
            exact = text == texts[0] and _IDENTIFIER.fullmatch(word) is not None
            yield text, Term(WORD_WEIGHT, True, word, exact)


def _syllable_terms(run: list[str]) -> Iterator[tuple[str, Term]]:
    for left, right in pairwise(run):
        yield left[-1] + right[0], Term(GRAMMAR_WEIGHT, False, right)
    for word in run:
        length = stem_length(word)
        telling = word not in FUNCTION_WORDS and word[:length] not in FUNCTION_WORDS
        yield word[0], Term(1, telling and is_short_noun(word), word)
        for end in range(2, len(word) + 1):
            term = Term(1, telling, word) if end <= length else Term(GRAMMAR_WEIGHT, False, word)
            yield word[end - 2 : end], term
