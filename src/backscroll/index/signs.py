"""One bit of each dimension of each vector, in memory, from which a cosine can be estimated.

A model's vectors all lean one way, which would make their signs alike. So each vector is split into
its part along the mean, kept as a number, and the rest, of which only the signs are kept. A row of
bits holds one dimension of every vector, and a query reads only the rows where it is largest.
Nothing of this is stored: it is made from the vectors, and cannot outlive or disagree with them.
"""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from backscroll.index.vectors import Vectors

Floats = NDArray[np.float32]
Words = NDArray[np.uint64]

WORD_BITS = 64
SAMPLE_VECTORS = 512
LOADED_AT_ONCE = 2 * WORD_BITS
# A query works on pieces of this size, which stay within the processor's cache.
ROWS_AT_ONCE, WORDS_AT_ONCE = 8, 2048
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
        self._across: Floats = np.sqrt(np.abs(1 - self._along**2))

    def _start_again(self, in_use: NDArray[np.int64]) -> None:
        sample = self._vectors.get(in_use[:: len(in_use) // SAMPLE_VECTORS + 1].tolist())
        total = np.reciprocal(_lengths(sample)) @ sample
        self._lean: Floats = (total / (np.linalg.norm(total) or 1)).astype(np.float32)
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
        heavy = len(read) // 3 // ROWS_AT_ONCE * ROWS_AT_ONCE  # the largest count twice
        starts = range(0, math.ceil(len(self.keys) / WORD_BITS), WORDS_AT_ONCE)
        agreeing = [self._agreeing(read, rest[read] > 0, heavy, start) for start in starts]
        estimates = np.concatenate(agreeing, dtype=np.float32)[: len(self.keys)]
        estimates -= (len(read) + heavy) / 2
        # What the agreement gains for each unit of cosine, if the rest is normally distributed.
        sizes = np.abs(rest[read])
        slope = math.sqrt(len(query) / 2 / math.pi) * float(sizes.sum() + sizes[:heavy].sum())
        estimates *= float(rest @ rest) / max(slope, 1e-9)
        estimates *= self._across[: len(self.keys)]
        estimates += along * self._along[: len(self.keys)]
        return estimates

    def _agreeing(
        self, dimensions: NDArray[np.intp], positive: NDArray[np.bool_], heavy: int, start: int
    ) -> NDArray[np.uint16]:
        """How many of these signs each vector shares, the first `heavy` counting twice."""
        bits = self._bits[:, start : start + WORDS_AT_ONCE]
        flips = np.where(positive, np.uint64(0), ~np.uint64(0))[:, None]
        sums = ColumnSums()
        for first in range(0, len(dimensions), ROWS_AT_ONCE):
            rows = bits[dimensions[first : first + ROWS_AT_ONCE]]
            rows ^= flips[first : first + ROWS_AT_ONCE]
            if short := ROWS_AT_ONCE - len(rows):
                rows = np.pad(rows, ((0, short), (0, 0)))
            sums.add(rows, place=int(first < heavy))
        return sums.total()


def _lengths(vectors: NDArray[np.float32] | NDArray[np.int8]) -> Floats:
    rows = vectors.astype(np.float32, copy=False)
    lengths: Floats = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)
    return lengths


class ColumnSums:
    """Counts the bits in each column, 64 columns to an operation, as a carry-save adder does."""

    def __init__(self) -> None:
        self._places: defaultdict[int, list[Words]] = defaultdict(list)

    def add(self, rows: Words, place: int = 0) -> None:
        """Each bit counts 2 ** `place`. `rows` is used up, and is always a power of two high."""
        while len(held := self._places[place]) == 2:
            total, other = held[0], held.pop()
            other ^= rows
            rows ^= total
            total ^= other
            rows |= other
            rows ^= total  # now the carry
            place += 1
        held.append(rows)

    def total(self) -> NDArray[np.uint16]:
        held = [(rows, place) for place, arrays in self._places.items() for rows in arrays]
        height, words = held[0][0].shape
        if half := height // 2:
            halved = ColumnSums()
            for rows, place in held:
                halved.add(rows[:half], place)
                halved.add(rows[half:], place)
            return halved.total()
        sums = np.zeros(words * WORD_BITS, np.uint16)
        for place in range(max(self._places), -1, -1):
            sums += sums
            for rows in self._places[place]:
                sums += np.unpackbits(rows.view(np.uint8))
        return sums
