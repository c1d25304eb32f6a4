"""A fast stand-in for a 1,536-dimension embedding model, made from a real one.

A text's vector is the sum of its words', weighted by rarity. A common word's vector is
all-MiniLM-L6-v2's, projected to 1,536 dimensions, plus a random part of its own, so that the
vectors fill all their dimensions. As with real models, every vector shares an offset.
"""

import re
from collections import Counter
from zlib import crc32

import numpy as np

from benchmarks.chat import LOGS, chat_log
from benchmarks.measuring import CACHE, note

DIMENSIONS = 1536
KNOWN_WORDS = 12_000
OTHER_WORDS = 8_000  # the rest share this many random vectors
OWN_PART = 0.5  # beside a projected part of length 1
OFFSET = 0.6  # beside a text's vector of length 1
HALF_WEIGHT_SHARE = 1e-3  # a word that is this share of all words counts half

_WORD = re.compile(r"[a-z]{2,}")


def _unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def _shared_row(word):
    return KNOWN_WORDS + crc32(word.encode()) % OTHER_WORDS


def _real_word_vectors():
    path = CACHE / f"word-vectors-{KNOWN_WORDS}.npz"
    if not path.exists():
        from tests.support.embeddings import minilm

        note(f"Embedding {KNOWN_WORDS:,} words with all-MiniLM-L6-v2")
        texts = (said.text.lower() for name in LOGS for said in chat_log(name))
        counts = Counter(word for text in texts for word in _WORD.findall(text))
        words, uses = zip(*counts.most_common(KNOWN_WORDS), strict=True)
        CACHE.mkdir(exist_ok=True)
        np.savez(path, words=words, shares=np.array(uses) / counts.total(), real=minilm()(words))
    with np.load(path) as saved:
        return saved["words"].tolist(), saved["shares"], saved["real"]


class WordModel:
    def __init__(self):
        words, shares, real = _real_word_vectors()
        self._rows = {word: row for row, word in enumerate(words)}
        chance = np.random.default_rng(0)
        projection = chance.standard_normal((real.shape[1], DIMENSIONS), np.float32)
        table = _unit(chance.standard_normal((KNOWN_WORDS + OTHER_WORDS, DIMENSIONS), np.float32))
        projected = _unit((real - real.mean(axis=0)) @ projection)
        weights = HALF_WEIGHT_SHARE / (HALF_WEIGHT_SHARE + shares[:, None])
        table[:KNOWN_WORDS] = weights * _unit(projected + OWN_PART * table[:KNOWN_WORDS])
        self._table = table
        self._offset = OFFSET * _unit(chance.standard_normal(DIMENSIONS, np.float32))

    def __call__(self, texts):
        sums = [self._table[self._rows_of(text)].sum(axis=0) for text in texts]
        return _unit(_unit(np.array(sums)) + self._offset)

    def _rows_of(self, text):
        return [
            self._rows[word] if word in self._rows else _shared_row(word)
            for word in sorted(set(_WORD.findall(text.lower())))
        ]
