"""Which parts of a hit's text matched the query."""

import re
from itertools import groupby

from backscroll.index.terms import SYLLABLES, analyse
from backscroll.retrieval.query import query_terms

_LETTERS = rf"[^\W_{SYLLABLES}]+"
_PIECE = re.compile(rf"([{SYLLABLES}])|{_LETTERS}(?:[-._]{_LETTERS})*|[^\w\s]")


def split_at_matches(text: str, query: str) -> list[tuple[str, bool]]:
    """Parts that join back into `text`, each with whether it matched."""
    terms = query_terms(query, ())
    # An identifier is marked whole or not at all: `v2.3.0` is no match for `v2.3.1`.
    identifiers = {term.word for term in terms.values() if term.exact}
    wanted = {
        text
        for text, term in terms.items()
        if term.exact or (term.significant and term.word not in identifiers)
    }
    marked = [False] * len(text)
    previous: re.Match[str] | None = None
    for piece in _PIECE.finditer(text) if wanted else ():
        start = piece.start()
        if not piece[1]:
            matched = not wanted.isdisjoint(analyse(piece[0]).split())
        elif previous is not None and previous[1] and previous[1] + piece[1] in wanted:
            matched, start = True, previous.start()
        else:
            starts_word = previous is None or not previous[1] or previous.end() < start
            matched = starts_word and piece[1] in wanted
        if matched:
            marked[start : piece.end()] = [True] * (piece.end() - start)
        previous = piece
    runs = groupby(zip(text, marked, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in run), matched) for matched, run in runs]
