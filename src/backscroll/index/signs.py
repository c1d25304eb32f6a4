"""One bit of each dimension of each vector, in memory, from which a cosine can be estimated.

A model's vectors all lean one way, which would make their signs alike. So each vector is split into
its part along the mean, kept as a number, and the rest, of which only the signs are kept. A row of
bits holds one dimension of every vector, and a query reads only the rows where it is largest.
Nothing of this is stored: it is made from the vectors, and cannot outlive or disagree with them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from backscroll.index.vectors import Vectors

Floats = NDArray[np.float32]
Words = NDArray[np.uint64]

WORD_BITS = 64
SAMPLE_VECTORS = 1024
LOADED_AT_ONCE = 4 * WORD_BITS
WORDS_AT_ONCE = 2048  # keeps a query's work within the processor's cache
DIMENSIONS_READ = 640
MOST_UNUSED = 0.25  # of the vectors held, the share that may be of removed chunks


class Signs:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self.keys: NDArray[np.int64] = np.empty(0, np.int64)  # ascending, and never reused
        self._sampled_from = 0

    def catch_up(self, in_use: NDArray[np.int64]) -> None:
        """Hold at least these vectors, whose keys ascend."""
        older = in_use[in_use <= self.keys.max(initial=0)]
        if (
            len(in_use) > 2 * self._sampled_from
            or len(older) < len(self.keys) * (1 - MOST_UNUSED)
            or not np.isin(older, self.keys).all()  # unused for a while, as during a reindex
        ):
            self._start_again(in_use)
        elif len(older) == len(in_use):
            return
        whole = len(self.keys) // WORD_BITS * WORD_BITS  # a part-filled word is made again
        self.keys = self.keys[:whole]
        new = in_use[in_use > self.keys.max(initial=0)]
        self._make_room(whole + len(new))
        for start in range(0, len(new), LOADED_AT_ONCE):
            self._put(whole + start, self._vectors.get_run(new[start : start + LOADED_AT_ONCE]))
        self.keys = np.concatenate([self.keys, new])

    def _start_again(self, in_use: NDArray[np.int64]) -> None:
        sample = self._vectors.get(in_use[:: len(in_use) // SAMPLE_VECTORS + 1].tolist())
        total = np.reciprocal(_lengths(sample)) @ sample
        self._lean: Floats = total / max(float(np.linalg.norm(total)), 1e-9)
        self._sampled_from = len(in_use)
        self.keys = self.keys[:0]
        self._bits: Words = np.zeros((len(total), 0), np.uint64)
        self._along: Floats = np.zeros(0, np.float32)

    def _make_room(self, count: int) -> None:
        if (lacking := math.ceil(count / WORD_BITS) - self._bits.shape[1]) > 0:
            words = lacking + self._bits.shape[1] // 16
            bits = np.zeros((len(self._bits), self._bits.shape[1] + words), np.uint64)
            bits[:, : self._bits.shape[1]] = self._bits
            self._bits = bits
            self._along = np.pad(self._along, (0, words * WORD_BITS))

    def _put(self, start: int, vectors: NDArray[np.int8]) -> None:
        rows = vectors.astype(np.float32)
        along = rows @ self._lean
        self._along[start : start + len(rows)] = along / _lengths(rows)
        signs = np.zeros((len(rows) + -len(rows) % 8, rows.shape[1]), bool)
        np.greater(rows, along[:, None] * self._lean, out=signs[: len(rows)])
        # As `packbits` down the columns, which is ten times slower.
        eights = signs.view(np.uint8).reshape(-1, 8, rows.shape[1])
        packed = sum(eights[:, bit] * np.uint8(128 >> bit) for bit in range(8))
        self._bits.view(np.uint8)[:, start // 8 : (start + len(signs)) // 8] = np.transpose(packed)

    def cosines(self, query: Floats) -> Floats:
        """An estimate for each of `keys`. The query is of unit length."""
        along = float(query @ self._lean)
        rest = query - along * self._lean
        read = np.argsort(-np.abs(rest))[:DIMENSIONS_READ]
        heavy = len(read) // 3  # the largest count twice
        flips = np.where(rest[read] > 0, np.uint64(0), ~np.uint64(0))[:, None]
        agreeing = []
        for start in range(0, math.ceil(len(self.keys) / WORD_BITS), WORDS_AT_ONCE):
            agree = self._bits[read, start : start + WORDS_AT_ONCE]
            agree ^= flips
            agreeing.append(_column_sums(agree[heavy:], agree[:heavy]))
        estimates = np.concatenate(agreeing, dtype=np.float32)[: len(self.keys)]
        estimates -= (len(read) + heavy) / 2
        # What the agreement gains for each unit of cosine, if the rest is normally distributed.
        sizes = np.abs(rest[read])
        slope = math.sqrt(len(query) / 2 / math.pi) * float(sizes.sum() + sizes[:heavy].sum())
        estimates *= float(rest @ rest) / max(slope, 1e-9)
        own = self._along[: len(self.keys)]
        estimates *= np.sqrt(np.abs(1 - own * own))
        estimates += along * own
        return estimates


def _lengths(vectors: NDArray[np.float32] | NDArray[np.int8]) -> Floats:
    rows = vectors.astype(np.float32, copy=False)
    lengths: Floats = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
    return lengths


def _column_sums(ones: Words, twos: Words) -> NDArray[np.uint16]:
    """Each bit column's count in `ones`, and twice that in `twos`. Both are overwritten."""
    sums = np.zeros(ones.shape[1] * WORD_BITS, np.uint16)
    rows, place = ones, 0
    while len(rows):
        carries = _add_into_first(rows)
        sums += np.unpackbits(rows[0].view(np.uint8)) * np.uint16(1 << place)
        rows = np.concatenate([carries, twos]) if place == 0 else carries
        place += 1
    return sums


def _add_into_first(rows: Words) -> Words:
    """Add up rows of bits, three at a time as a full adder does. Returns the rows of carries."""
    carries = np.empty((len(rows) // 2, rows.shape[1]), np.uint64)
    count, made = len(rows), 0
    while third := count // 3:
        count -= 2 * third
        a, b, c = rows[:third], rows[count : count + third], rows[count + third : count + 2 * third]
        carry = np.bitwise_and(a, b, out=carries[made : made + third])
        a ^= b
        carry |= np.bitwise_and(a, c, out=b)
        a ^= c
        made += third
    if count == 2:
        carries[made] = rows[0] & rows[1]
        rows[0] ^= rows[1]
    return carries
