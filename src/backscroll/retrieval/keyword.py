"""The keyword leg: BM25 over FTS5's postings."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import islice

import numpy as np

from backscroll.index.catalog import Rows
from backscroll.index.vocabulary import chunk_counts, occurring
from backscroll.retrieval.field import Field, Scores
from backscroll.retrieval.query import Term, Terms
from backscroll.retrieval.spelling import close_terms

SATURATION = 1.2
LENGTH_WEIGHT = 0.75
# A term in more chunks than both of these costs much and tells little. It is read only while the
# rarer terms have matched too few.
COMMON_SHARE = 0.2
COMMON_CHUNKS = 3000
ENOUGH_MATCHES = 30
FEW_MENTIONS = 10  # an identifier with more, such as `COVID-19`, must be most of its query
SPELLING_SHARE = 0.5
MOST_RESPELLED = 3
PARTS_SHARE = 0.25  # `DS 1234` matches `DS-1234`, but weakly, as `v2.1.3` would match `v2.3.1`


class KeywordScores:
    """Each array has a place for every chunk of the field."""

    def __init__(self, field: Field, terms: Terms) -> None:
        self._field = field
        self.scores, self.coverage = np.zeros((2, len(field)), np.float32)
        self.exact: list[Rows] = []  # the allowed chunks that hold each identifier
        self.spelling = np.zeros(len(field), bool)  # holds a close spelling of an unknown word
        self.respelled: Terms = {}
        self._total = int(np.count_nonzero(field.searched))
        if not (self._total and terms):
            return
        lengths = [shelf.catalog.lengths for shelf in field.shelves]
        self._lengths = lengths[0] if len(lengths) == 1 else np.concatenate(lengths)
        self._mean_length = float(np.einsum("i,i", self._lengths, field.searched)) / self._total
        self._score(terms)

    def _score(self, terms: Terms) -> None:
        """Scores and coverage become shares of what a chunk with every term would have."""
        asked = sum(term.weight for term in terms.values() if term.telling and term.word)
        possible, telling, enough = 0.0, 0.0, False
        occurs: dict[str, bool] = defaultdict(bool)
        identifiers = {term.word for term in terms.values() if term.exact and term.word}
        parts: dict[str, list[tuple[Rows, float]]] = defaultdict(list)
        for text, is_common in self._rarest_first(terms):
            term = terms[text]
            enough = enough or (is_common and self._matches() >= ENOUGH_MATCHES)
            if enough or (is_common and not term.telling):
                if term.telling:
                    occurs[term.word] = True
                continue
            rows, counts = self._postings(text)
            weight = term.weight * self._rarity(len(rows))
            self.scores[rows] += self._saturated(rows, counts, weight)
            possible += weight * bool(term.word)
            if term.word in identifiers and not term.exact:
                parts[term.word].append((rows, weight))
            elif term.telling:
                self.coverage[rows] += weight
                telling += weight * bool(term.word)
                occurs[term.word] |= len(rows) > 0
            if term.exact and (len(rows) <= FEW_MENTIONS or _share(terms, term) * 2 >= asked):
                self.exact.append(rows[self._field.allowed[rows]])
        for found in parts.values():
            holding_all = reduce(np.intersect1d, [rows for rows, _ in found])
            self.coverage[holding_all] += PARTS_SHARE * min(weight for _, weight in found)
        spellings = ((word, close_terms(word)) for word in occurs if not occurs[word])
        for word, close in islice((pair for pair in spellings if pair[1]), MOST_RESPELLED):
            self._respell(word, [text for text in close if text not in terms])
        self.scores *= ((self.coverage > 0) | self.spelling) & self._field.allowed
        self.scores /= possible or 1
        self.coverage /= telling or 1

    def keep_only_identifiers(self) -> None:
        """For a search by meaning, in which an exact mention still ranks first."""
        self.scores[:], self.coverage[:], self.spelling[:] = 0, 0, False
        self.respelled = {}
        for rows in self.exact:
            self.scores[rows] = self.coverage[rows] = 1e-4

    def _rarest_first(self, terms: Terms) -> Iterator[tuple[str, bool]]:
        limit = max(COMMON_CHUNKS, COMMON_SHARE * len(self._field))
        if len(self._field) <= limit:
            return ((text, False) for text in terms)
        # Counting the chunks that hold `the` is itself slow.
        texts = [text for text, term in terms.items() if term.telling or not text.isascii()]
        each = [chunk_counts(shelf.index.database, texts) for shelf in self._field.shelves]
        counts = sorted(zip(map(sum, zip(*each, strict=True)), texts, strict=True))
        return ((text, count > limit) for count, text in counts)

    def _respell(self, word: str, close: list[str]) -> None:
        """Each chunk scores by its best spelling, all weighed as one term."""
        shelves = self._field.shelves
        known = {text for shelf in shelves for text in occurring(shelf.index.database, close)}
        found = {text: self._postings(text) for text in sorted(known)}
        weight = SPELLING_SHARE * self._rarity(sum(len(rows) for rows, _ in found.values()))
        gains = np.zeros_like(self.scores)
        for text, (rows, counts) in found.items():
            gains[rows] = np.maximum(gains[rows], self._saturated(rows, counts, weight))
            if self._field.allowed[rows].any():
                self.respelled[text] = Term(SPELLING_SHARE, True, word)
        self.scores += gains
        self.spelling |= gains > 0

    def _postings(self, text: str) -> tuple[Rows, Scores]:
        """Only among what is searched, so that no other source sways a score."""
        found = [(shelf.start, shelf.catalog.postings(text)) for shelf in self._field.shelves]
        rows = np.concatenate([one.rows + start for start, one in found], dtype=np.intp)
        counts = np.concatenate([one.counts for _, one in found])
        if self._total == len(self._field):
            return rows, counts
        searched = self._field.searched[rows]
        return rows[searched], counts[searched]

    def _rarity(self, chunks: int) -> float:
        chunks = min(chunks, self._total)
        return math.log(1 + (self._total - chunks + 0.5) / (chunks + 0.5))

    def _saturated(self, rows: Rows, counts: Scores, weight: float) -> Scores:
        per_term = SATURATION * LENGTH_WEIGHT / self._mean_length
        damping = self._lengths[rows] * per_term + SATURATION * (1 - LENGTH_WEIGHT)
        gains: Scores = weight * counts / (counts + damping)
        return gains

    def _matches(self) -> int:
        return int(np.count_nonzero((self.coverage > 0) & self._field.allowed))


def _share(terms: Terms, of: Term) -> float:
    return sum(term.weight for term in terms.values() if term.word == of.word)
