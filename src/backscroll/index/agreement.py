"""Agreement: how well a model's vectors find the related chunks that keywords find.

It needs no labels and no embedding call. Each chunk of a sample is a probe: its words are a BM25
query over the other chunks, and its stored vector ranks them too. Where one chunk clearly wins by
keyword, a model that understands the text puts it near the top as well.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from backscroll.index.matches import unit_rows
from backscroll.index.signs import Floats
from backscroll.index.terms import literal_terms

T = TypeVar("T")

FEWEST_CHUNKS = 100  # among fewer, chance and a handful of probes would decide
PHRASE_WORDS = 20
CLEAR_SHARE = 0.3  # of the probes count: those whose best match leads its fifth by most
RUNNER_UP = 5
COMMON_SHARE = 0.25  # terms in more of the sample cost most of the time, and tell little
COPY_SHARE = 0.9  # of a probe's own score; any model finds a copy, so copies are no evidence
K1, B = 1.2, 0.75
WHOLE_WEIGHT = 0.75  # of whole chunks beside phrases, in a geometric mean
PROBES_AT_ONCE = 32  # bounds memory
MOST_PROBES = 2048  # kept, at about 1 kB each
MOST_RESULTS = 1024


class Probe(NamedTuple):
    """A chunk's terms as checksums, so that no text is held."""

    terms: NDArray[np.uint32]
    counts: NDArray[np.uint16]
    in_phrase: NDArray[np.bool_]  # among the words at its middle

    @classmethod
    def of(cls, body: str) -> "Probe":
        words = body.split()
        start = max(0, (len(words) - PHRASE_WORDS) // 2)
        phrase = _checksums(" ".join(words[start : start + PHRASE_WORDS]))
        terms, counts = np.unique(_checksums(body), return_counts=True)
        in_phrase = (terms[:, None] == phrase).any(axis=1)
        return cls(terms, counts.astype(np.uint16), in_phrase)


def _checksums(text: str) -> NDArray[np.uint32]:
    return np.fromiter(map(crc32, literal_terms(text).encode().split()), np.uint32)


def measure_agreement(probes: Sequence[Probe], unit_vectors: Floats) -> float | None:
    """Return a mean reciprocal rank from 0 to 1, or None if the sample is too small to tell.

    Whole chunks show whether the model follows their subject. Phrases show whether one vector
    also keeps a long chunk's details, which is what questions ask about.
    """
    if len(probes) < FEWEST_CHUNKS:
        return None
    ranks = [_vector_ranks(scores, unit_vectors) for scores in _keyword_scores(probes)]
    if min(map(len, ranks)) < FEWEST_CHUNKS * CLEAR_SHARE / 2:
        return None
    whole, phrase = (float(np.mean(1 / each)) for each in ranks)
    return round(float(whole**WHOLE_WEIGHT * phrase ** (1 - WHOLE_WEIGHT)), 3)


def _keyword_scores(probes: Sequence[Probe]) -> tuple[Floats, Floats]:
    """Return BM25 for each probe and chunk: with all of the probe's terms, and with its phrase."""
    size = len(probes)
    terms, counts, in_phrase = map(np.concatenate, zip(*probes, strict=True))
    owners = np.repeat(np.arange(size), [len(probe.terms) for probe in probes])
    lengths = np.bincount(owners, counts, size)
    by_term = np.argsort(terms, kind="stable")
    owners, counts, in_phrase = owners[by_term], counts[by_term], in_phrase[by_term]
    _, starts, frequencies = np.unique(terms[by_term], return_index=True, return_counts=True)
    starts, frequencies = np.repeat(starts, frequencies), np.repeat(frequencies, frequencies)
    idf = np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))
    gains = idf * counts / (counts + K1 * (1 - B + B * lengths[owners] / (lengths.mean() or 1)))
    rare = frequencies <= COMMON_SHARE * size

    def score(asked: NDArray[np.bool_]) -> Floats:
        scores = np.zeros((size, size), np.float32)
        for first in range(0, size, PROBES_AT_ONCE):
            block = scores[first : first + PROBES_AT_ONCE]
            own = np.flatnonzero(asked & (owners >= first) & (owners < first + len(block)))
            # Pair each of these postings with every posting of the same term.
            sizes = frequencies[own]
            others = np.repeat(starts[own] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
            cells = np.repeat((owners[own] - first) * size, sizes) + owners[others]
            block[:] = np.bincount(cells, gains[others], block.size).reshape(block.shape)
        return scores

    return score(rare), score(rare & in_phrase)


def _vector_ranks(scores: Floats, unit_vectors: Floats) -> NDArray[np.intp]:
    """Return the rank by cosine of the best keyword match, for each probe with a clear one."""
    copies = scores >= COPY_SHARE * scores.diagonal()[:, None]  # the probe itself among them
    scores = np.where(copies, 0, scores)
    best = scores.max(axis=1)
    matched = np.flatnonzero(best > 0)
    runners_up = np.sort(scores[matched], axis=1)[:, -RUNNER_UP]
    by_lead = np.lexsort((-best[matched], runners_up / best[matched]))
    clear = matched[by_lead[: int(CLEAR_SHARE * len(matched))]]
    cosines = np.where(copies[clear], -1, unit_vectors[clear] @ unit_vectors.T)
    of_best = cosines[np.arange(len(clear)), scores[clear].argmax(axis=1)]
    ranks: NDArray[np.intp] = np.count_nonzero(cosines >= of_best[:, None], axis=1)
    return ranks


class Agreements:
    """Recent results and probes, known by their content, so that scopes and commits share them.

    Safe to share between threads. The lock is never held while measuring.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: dict[int, float | None] = {}
        self._probes: dict[int, Probe] = {}

    def of(
        self, lots: Sequence[int], vectors: NDArray[np.int8], body: Callable[[int], str]
    ) -> float | None:
        """Measure a sample, given its texts' lots, their vectors, and a reader of the nth text."""
        names = [lot << 32 | crc32(row.data) for lot, row in zip(lots, vectors, strict=True)]
        with self._lock:
            if (sample := hash(tuple(names))) in self._results:
                return self._results[sample]
            known = list(map(self._probes.get, names))
        probes = [probe or Probe.of(body(at)) for at, probe in enumerate(known)]
        result = measure_agreement(probes, unit_rows(vectors)[0])
        with self._lock:
            _remember(self._probes, dict(zip(names, probes, strict=True)), MOST_PROBES)
            _remember(self._results, {sample: result}, MOST_RESULTS)
        return result


def _remember(cache: dict[int, T], new: dict[int, T], most: int) -> None:
    for key in new:
        cache.pop(key, None)
    cache.update(new)
    for key in list(cache)[:-most]:
        del cache[key]
