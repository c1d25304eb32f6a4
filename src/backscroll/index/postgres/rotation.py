"""Quantising a vector to the signs of a fixed, random rotation of it.

The rotation fills every bit whatever the model's size, and spreads each dimension over all of them.
It is part of the format, so it comes from a hash and not from a generator that may change.
"""

import hashlib

import numpy as np

from backscroll.index.postgres.schema import SIGN_BITS
from backscroll.index.signs import Bits, Floats

_SIDE = 64  # a vector is folded into a square, and Hadamard's matrix is applied to both sides
_ROUNDS = 2
_AT_ONCE = 32  # vectors, so that they stay in the processor's cache

_places = np.arange(_SIDE)
_HADAMARD = np.where(np.bitwise_count(_places[:, None] & _places) & 1, -1, 1).astype(np.float32)
_drawn = np.frombuffer(hashlib.shake_128(b"signs").digest(_ROUNDS * SIGN_BITS), np.uint8)
_FLIPS = np.where(_drawn & 1, -1, 1).astype(np.float32).reshape(_ROUNDS, _SIDE, _SIDE)


def rotated_signs(vectors: Floats) -> Bits:
    """Dimensions beyond the number of bits count only once the stored vector is read."""
    signs = np.empty((len(vectors), SIGN_BITS // 8), np.uint8)
    for start in range(0, len(vectors), _AT_ONCE):
        some = vectors[start : start + _AT_ONCE, :SIGN_BITS]
        padded = np.zeros((len(some), SIGN_BITS), np.float32)
        padded[:, : some.shape[1]] = some
        squares = padded.reshape(-1, _SIDE, _SIDE)
        for flips in _FLIPS:
            squares = _HADAMARD @ (squares * flips) @ _HADAMARD
        signs[start : start + _AT_ONCE] = np.packbits(squares.reshape(padded.shape) > 0, axis=1)
    return signs
