"""A real embedding model, which embeds each text once and is loaded only if there is a new one."""

import hashlib
import threading
from functools import cached_property

import apsw
import numpy as np

from benchmarks.measuring import CACHE

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class CachedModel:
    def __init__(self, name=MULTILINGUAL):
        self.name = name
        self._lock = threading.Lock()
        CACHE.mkdir(exist_ok=True)
        self._cache = apsw.Connection(str(CACHE / f"{name.replace('/', '--')}.sqlite"))
        self._cache.set_busy_timeout(60_000)
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (hash PRIMARY KEY, vector)")

    @cached_property
    def _model(self):
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(self.name, device="cpu")

    def __call__(self, texts):
        with self._lock:
            found = {text: self._stored(text) for text in texts}
            if new := [text for text, vector in found.items() if vector is None]:
                vectors = self._model.encode(new, normalize_embeddings=True)
                found |= {text: row.tobytes() for text, row in zip(new, vectors, strict=True)}
                with self._cache:
                    rows = [(_hash(text), found[text]) for text in new]
                    self._cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.array([np.frombuffer(found[text], np.float32) for text in texts])

    def _stored(self, text):
        return self._cache.execute("SELECT vector FROM vectors WHERE hash = ?", (_hash(text),)).get


def _hash(text):
    return hashlib.sha256(text.encode()).digest()
