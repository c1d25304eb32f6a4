"""Real models, which compute each answer once and are loaded only if there is a new text."""

import hashlib
import threading
from functools import cached_property, partial

import apsw
import numpy as np

from benchmarks.measuring import CACHE
from tests.support.embeddings import minilm

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = "Xenova/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class _Cached:
    def __init__(self, name):
        self.name = name
        self._lock = threading.Lock()
        CACHE.mkdir(exist_ok=True)
        self._cache = apsw.Connection(str(CACHE / f"{name.replace('/', '--')}.sqlite"))
        self._cache.set_busy_timeout(60_000)
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (hash PRIMARY KEY, vector)")

    def _rows(self, texts, compute, prefix=""):
        """A row of floats for each text. `prefix` is whatever else the row depends on."""
        with self._lock:
            found = {text: self._stored(prefix + text) for text in texts}
            if new := [text for text, row in found.items() if row is None]:
                found |= {text: row.tobytes() for text, row in zip(new, compute(new), strict=True)}
                with self._cache:
                    rows = [(_hash(prefix + text), found[text]) for text in new]
                    self._cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.array([np.frombuffer(found[text], np.float32) for text in texts])

    def _stored(self, text):
        return self._cache.execute("SELECT vector FROM vectors WHERE hash = ?", (_hash(text),)).get


class CachedModel(_Cached):
    """An embedding model, as `EmbeddingServer` takes one."""

    def __init__(self, name=MULTILINGUAL):
        super().__init__(name)

    @cached_property
    def _model(self):
        if self.name == ENGLISH:
            return minilm()  # needs no PyTorch, so tests can use it
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(self.name, device="cpu")
        return partial(model.encode, normalize_embeddings=True)

    def __call__(self, texts):
        return self._rows(texts, lambda new: self._model(new))


class CachedCrossEncoder(_Cached):
    """A reranking model, as `RerankServer` takes one."""

    @cached_property
    def _model(self):
        from sentence_transformers import CrossEncoder

        return CrossEncoder(self.name, device="cpu", max_length=512)

    def __call__(self, query, texts):
        def score(new):
            return self._model.predict([(query, text) for text in new], batch_size=4)

        return self._rows(texts, score, prefix=f"{query}\0")[:, 0].tolist()


def _hash(text):
    return hashlib.sha256(text.encode()).digest()
