"""An OpenAI-compatible embedding server, with the traps that real ones have."""

import base64
import functools
import json
import select
import threading
import zlib
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from tests.support.loopback import LoopbackServer, Response


def hashed_ngrams(texts, dimensions=64, name="test-model"):
    """Counts of character pairs and triples, hashed differently for each model name."""
    seed = np.uint64(zlib.crc32(name.encode()))
    vectors = np.zeros((len(texts), dimensions), dtype=np.float32)
    for row, text in zip(vectors, texts, strict=True):
        codes = np.frombuffer(f" {text.lower()} ".encode("utf-32-le"), np.uint32).astype(np.uint64)
        pairs = codes[:-1] << 21 | codes[1:]
        hashes = np.concatenate([pairs, pairs[:-1] << 21 | codes[2:]]) ^ seed
        for _ in range(2):
            hashes = (hashes ^ hashes >> 31) * np.uint64(0x9E3779B97F4A7C15)
        buckets = ((hashes >> 33) % dimensions).astype(np.intp)
        row[:] = np.bincount(buckets, np.where(hashes >> 32 & 1, 1.0, -1.0), dimensions)
        row[0] += 0.5  # counts can cancel, and no real model gives a zero vector
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@functools.cache
def minilm():
    """The real all-MiniLM-L6-v2 (384 dimensions) as a `model`. Downloads 90 MB the first time."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    described = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    described["padding"] = None
    described["truncation"]["max_length"] = 256
    tokenizer = Tokenizer.from_str(json.dumps(described))
    if hasattr(tokenizer, "compile"):  # from 1.0; the benchmarks' peers need an earlier release
        tokenizer = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        hf_hub_download(repository, "onnx/model.onnx"), options, ["CPUExecutionProvider"]
    )

    def embed_one(text):
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    return lambda texts: np.array([embed_one(text) for text in texts])


def error(status, message, code=None):
    return Response({"error": {"message": message, "type": code, "code": code}}, status)


class EmbeddingServer(LoopbackServer):
    """Every option is also an attribute, which a test may change while the server runs."""

    def __init__(
        self,
        model=None,  # a list of texts to an array; hashed n-grams by default
        *,
        dimensions=64,
        latency=0.0,  # seconds
        api_key=None,  # None accepts any
        models=None,  # the names it knows; None accepts any
        max_inputs=2048,  # Gemini 100, TEI 32
        max_chars=None,  # for one input
        too_long_status=400,  # llama.cpp says 500
        refuses=None,  # a word that gets its whole request refused
        accepts_dimensions=True,  # vLLM does not
        on_base64="honours",  # or "ignores", "refuses", or "empties" as OpenRouter does
        refuses_float=False,  # Voyage takes base64, or no `encoding_format` at all
        max_request_chars=None,  # a request over the limit per minute always gets HTTP 429
        explains_429=True,  # OpenAI says that it is too large; others only name the limit
        load_seconds=0.0,  # Ollama loads the model first, and gives up if the client does
        tei_context_chars=None,  # be TEI, which cuts longer texts unless `/embed` is told not to
        omits_index_zero=False,  # Gemini
        reverses=False,
        reports_usage=True,
        out_of_quota=False,
        down=False,  # HTTP 503
        hangs=False,
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})
        self.texts = []  # all that were received, whether or not they were embedded
        self.tokens = 0  # all that were charged for
        self.most_in_flight = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        super().__init__()
        self.url = f"{self.origin}/v1"

    @property
    def toml(self):
        return self.table()

    def table(self, **keys):
        """An `[embedding]` table for this server, with `keys` added or replaced."""
        keys = {"model": "test-model", "base_url": self.url, "retries": 0} | keys
        return "[embedding]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())

    def respond(self, request):
        if self.tei_context_chars and (request.method, request.path) == ("POST", "/embed"):
            return self._answer_natively(request.json())
        if (request.method, request.path) != ("POST", "/v1/embeddings"):
            return Response("404 page not found", 404)
        if self.load_seconds:
            hung_up, _, _ = select.select([request.handler.connection], [], [], self.load_seconds)
            if hung_up:
                return None
            self.load_seconds = 0.0
        body = request.json()
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        with self._lock:
            self.texts += texts
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            if self.closing.wait(None if self.hangs else self.latency):
                return None
            return self._refusal(request, body, texts) or self._answer(body, texts)
        finally:
            with self._lock:
                self._in_flight -= 1

    def _refusal(self, request, body, texts):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.down:
            return Response("<html>Service unavailable</html>", 503)
        if self.api_key and key != self.api_key:
            return error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if self.out_of_quota:
            return error(429, "You exceeded your current quota.", "insufficient_quota")
        if self.models and body["model"] not in self.models:
            return error(404, f"The model `{body['model']}` does not exist.", "model_not_found")
        if "dimensions" in body and not self.accepts_dimensions:
            return error(400, "This model does not support matryoshka representation.")
        if body.get("encoding_format") == "base64" and self.on_base64 == "refuses":
            return error(400, "Unsupported encoding_format.")
        if body.get("encoding_format") == "base64" and self.on_base64 == "empties":
            return Response({"object": "list", "data": []})
        if body.get("encoding_format") == "float" and self.refuses_float:
            return Response({"detail": "Value 'float' for 'encoding_format' is not valid."}, 400)
        if self.max_request_chars and sum(map(len, texts)) > self.max_request_chars:
            said = "Request too large on tokens per min" if self.explains_429 else "Limit: 10K TPM"
            return Response({"error": {"message": said}}, 429, {"Retry-After": "0"})
        if not 0 < len(texts) <= self.max_inputs:
            return error(400, f"At most {self.max_inputs} requests can be in one batch.")
        for text in texts:
            if not text or (self.refuses and self.refuses in text):
                return error(400, f"Invalid input: {text}")
            if self.max_chars and len(text) > self.max_chars:
                return error(self.too_long_status, "input is too large to process")
        return None

    def _answer_natively(self, body):
        texts, most = body["inputs"], self.tei_context_chars
        if not body.get("truncate", True) and max(map(len, texts)) > most:
            return Response({"error": "Input validation error", "error_type": "Validation"}, 422)
        vectors = hashed_ngrams([text[:most] for text in texts], self.dimensions)
        return Response(vectors.tolist(), headers={"x-compute-tokens": "1"})

    def _answer(self, body, texts):
        texts = [text[: self.tei_context_chars] for text in texts]
        if self.model:
            vectors = np.asarray(self.model(texts), dtype=np.float32)[:, : body.get("dimensions")]
        else:
            vectors = hashed_ngrams(texts, body.get("dimensions", self.dimensions), body["model"])
        packed = body.get("encoding_format") == "base64" and self.on_base64 == "honours"
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": base64.b64encode(row.tobytes()).decode() if packed else row.tolist(),
            }
            for index, row in enumerate(vectors)
        ]
        if self.omits_index_zero:
            del data[0]["index"]
        answer = {"object": "list", "data": data[:: -1 if self.reverses else 1]}
        tokens = sum(len(text.encode()) // 3 + 1 for text in texts)
        with self._lock:
            self.tokens += tokens
        if self.reports_usage:
            answer["usage"] = {"prompt_tokens": tokens, "total_tokens": tokens}
        content = to_json(answer | {"model": body["model"]})
        headers = {"x-compute-tokens": tokens} if self.tei_context_chars else {}
        return Response(content, headers=headers | {"Content-Type": "application/json"})
