"""Binary quantisation: the sign of each dimension of each vector, for a first pass in memory.

The bits are not centred on the file's mean, since vectors outside a caller's scope would then sway
which candidates they get. The query is centred instead, on the mean of the scope. Nothing here is
stored, so it cannot outlive the vectors or disagree with them.
"""

import math

import numpy as np
import simsimd
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Bits = NDArray[np.uint8]
Distances = NDArray[np.uint16]

MOST_BITS = 1024  # of a vector: further dimensions count only once the stored vector is read
QUERY_BITS = 4
SPARE_SHARE = 0.25  # room for new rows, which takes no memory until it is written

_WORTH = 2 ** np.arange(QUERY_BITS, dtype=np.uint8)[::-1]  # of each bit plane


class Signs:
    """Rows are filled in as they are needed, and by any thread, as each write is the same."""

    LOADED_AT_ONCE = 256

    def __init__(self, rows: int, dimensions: int) -> None:
        capacity = int(rows * (1 + SPARE_SHARE)) + 64
        self._dimensions = dimensions
        self.bits: Bits = np.zeros((capacity, -(-min(dimensions, MOST_BITS) // 8)), np.uint8)
        self.loaded = np.zeros(capacity, bool)

    def with_room_for(self, rows: int) -> "Signs":
        if rows <= len(self.loaded):
            return self
        larger, every = Signs(rows, self._dimensions), np.arange(len(self.loaded))
        larger.copy_from(self, every, every)
        return larger

    def copy_from(self, other: "Signs", theirs: NDArray[np.intp], own: NDArray[np.intp]) -> None:
        loaded = other.loaded[theirs]
        theirs, own = theirs[loaded], own[loaded]
        for start in range(0, len(own), 8192):  # in pieces, to need no third copy
            self.bits[own[start : start + 8192]] = other.bits[theirs[start : start + 8192]]
        self.loaded[own] = True

    def put(self, rows: NDArray[np.intp], vectors: NDArray[np.int8]) -> None:
        self.bits[rows] = np.packbits(vectors[:, :MOST_BITS] > 0, axis=1)
        self.loaded[rows] = True


class QueryBits:
    """A query as bit planes, each worth half of the one before. The first holds its signs."""

    def __init__(self, query: Floats) -> None:
        query = query[:MOST_BITS]
        reach = 2.7 * math.sqrt(query @ query / len(query))  # about the best for a normal spread
        half = 2 ** (QUERY_BITS - 1)
        levels = np.ceil(query * (half / (reach or 1))).clip(1 - half, half) + (half - 1)
        self._planes = np.packbits(levels.astype(np.uint8) & _WORTH[:, None], axis=1)

    def hamming(self, bits: Bits) -> Distances:
        """Return each row's Hamming distance from the query's signs."""
        distances: Distances = _hamming(self._planes[:1], bits)[0]
        return distances

    def weighted_hamming(self, bits: Bits) -> Distances:
        """Return a slower, finer distance, in which the query's larger dimensions count more."""
        weighted = _hamming(self._planes, bits) * _WORTH[:, None]
        distances: Distances = weighted.sum(axis=0, dtype=np.uint16)
        return distances


def _hamming(queries: Bits, bits: Bits) -> Distances:
    distances = np.empty((len(queries), len(bits)), np.uint16)
    if len(bits):
        simsimd.cdist(queries, bits, "hamming", dtype="bin8", out=distances)
    return distances
