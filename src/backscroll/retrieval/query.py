"""A question to weighted terms."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backscroll.index.terms import analyse, tokenise, word_terms

SYNONYM_WEIGHT = 0.8
_PARTICLES = "이가은는을를의에도만과와로"


class Term(NamedTuple):
    weight: float = 1.0
    telling: bool = True  # enough by itself to make a chunk a match
    exact: bool = False  # an identifier, whose exact mention ranks first


def query_terms(query: str, glossary: Iterable[Sequence[str]]) -> dict[str, Term]:
    terms = _own_terms(query)
    for group in glossary:
        entries = [_own_terms(entry) for entry in group]
        if any(_mentions(terms, entry) for entry in entries):
            for entry in entries:
                for text, term in entry.items():
                    terms.setdefault(text, term._replace(weight=SYNONYM_WEIGHT, exact=False))
    return terms


def _mentions(terms: dict[str, Term], entry: dict[str, Term]) -> bool:
    needed = [text for text, term in entry.items() if term.telling]
    return bool(needed) and all(text in terms for text in needed)


def _own_terms(text: str) -> dict[str, Term]:
    terms = dict.fromkeys(analyse(text).split(), Term())
    words, runs = tokenise(text)
    for word in words:
        whole, *parts = word_terms(word).split() or [""]
        if parts and any(character.isdigit() for character in whole):
            terms[whole] = Term(exact=True)
    korean = [word for run in runs for word in run]
    # A first syllable alone tells something only where it may be a whole noun: `돈`, `돈이`.
    nouns = {word[0] for word in korean if word[1:] in _PARTICLES}
    for word in korean:
        terms[word[0]] = Term(telling=word[0] in nouns)
    return terms
