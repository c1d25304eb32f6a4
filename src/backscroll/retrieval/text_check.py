"""Checking a short query's candidates against their text, for what terms cannot tell.

Terms do not show that `사과` is only a fragment of `인사과장`, or that `3월 27일` is not the
literal `3/27`. In a longer query no one word decides, so no text is read for it.
"""

from collections.abc import Iterable, Iterator, Sequence

from backscroll.index.candidates import Candidate, ChunkKey, KeywordQuery, Matches, ScopedIndex
from backscroll.index.chunks import chunk_text
from backscroll.retrieval.fragments import stray_pairs
from backscroll.retrieval.spelling import SHORT_QUERY_WORDS
from backscroll.retrieval.words import SAME_SHARE, Word

FRAGMENT_SHARE = 0.1  # of its coverage that a fragment keeps, since the rule for them can err
REWRITTEN_SHARE = 0.7  # of a figure's score that it keeps where it is not as typed


def checked_against_text(
    matches: Matches, words: Sequence[Word], query: KeywordQuery, index: ScopedIndex
) -> Matches:
    if len(words) > SHORT_QUERY_WORDS or not any(map(_needs_text, words)):
        return matches
    return _CheckedMatches(matches, words, query, index)


def _needs_text(word: Word) -> bool:
    return _is_figure(word) or any(one.is_hangul for one in word.spellings)


def _is_figure(word: Word) -> bool:
    return len(word.spellings) > 1 and any(map(str.isdigit, word.typed))


class _CheckedMatches:
    """Implements `Matches`."""

    def __init__(
        self, matches: Matches, words: Sequence[Word], query: KeywordQuery, index: ScopedIndex
    ) -> None:
        self._matches, self._words, self._index = matches, words, index
        self._figures = [word.typed.casefold() for word in words if _is_figure(word)]
        clauses = [*query.coverage, *(one for word in query.alternatives for one in word.pieces)]
        forms = (one for word in query.alternatives for one in word.forms if one.guessed)
        self._coverage = {one.terms: one.weight for one in clauses}
        self._coverage_of_guess = {one.terms: one.coverage for one in forms}
        self._checked: dict[ChunkKey, Candidate] = {}

    def best(self, count: int) -> list[Candidate]:
        checked = self._check_all(self._matches.best(count))
        return sorted(checked, key=lambda one: (-one.identifiers, -one.keyword))

    @property
    def has_nearest(self) -> bool:
        return self._matches.has_nearest

    def nearest_so_far(self, count: int) -> list[ChunkKey]:
        return self._matches.nearest_so_far(count)

    def nearest(self) -> list[Candidate]:
        return self._check_all(self._matches.nearest())

    def among(self, keys: Sequence[ChunkKey]) -> list[Candidate]:
        return self._check_all(self._matches.among(keys))

    def newest(self, share: float) -> Iterator[Candidate]:
        # By time, every form of a figure is as good as the literal one.
        best = self._matches.best(1)
        floor = share * max((self._check(one, ()).keyword for one in best), default=0)
        for one in self._matches.newest(share):
            if self._check(one, ()).keyword >= min(floor, one.keyword) or one.identifiers:
                yield self._check_all([one])[0]

    def _check_all(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        found = []
        for one in candidates:
            if one.key not in self._checked:
                self._checked[one.key] = self._check(one, self._figures)
            found.append(self._checked[one.key])
        return found

    def _check(self, one: Candidate, figures: Sequence[str]) -> Candidate:
        if not one.coverage + one.respelled or (chunk := self._index.chunk(one.key)) is None:
            return one
        text = chunk_text(chunk.context, chunk.body)
        one = self._without_fragments(one, text)
        if rewritten := sum(figure not in text.casefold() for figure in figures) / len(self._words):
            return one._replace(
                keyword=one.keyword * (1 - rewritten * (1 - REWRITTEN_SHARE)),
                coverage=one.coverage * (1 - rewritten * (1 - SAME_SHARE)),
            )
        return one

    def _without_fragments(self, one: Candidate, text: str) -> Candidate:
        stray = {pair for word in self._words for pair in stray_pairs(word.hangul, text)}
        lost = sum(self._coverage.get((pair,), 0) for pair in stray)
        misguessed = sum(self._misguessed(word, text) for word in self._words if one.respelled)
        if not lost and not misguessed:
            return one
        coverage = one.coverage - (1 - FRAGMENT_SHARE) * min(lost, one.coverage)
        respelled = one.respelled - (1 - FRAGMENT_SHARE) * min(misguessed, one.respelled)
        keyword = one.keyword * (coverage + respelled) / (one.coverage + one.respelled)
        return one._replace(keyword=keyword, coverage=coverage, respelled=respelled)

    def _misguessed(self, word: Word, text: str) -> float:
        """Return what the text earned by a guess that it holds only as a fragment."""
        joined = "".join(text.split())
        earned = [
            self._coverage_of_guess[one.terms]
            for one in word.spellings
            if one.guessed and one.is_hangul and all(term in joined for term in one.terms)
        ]
        return max(earned) if earned and not word.is_in(text) else 0
