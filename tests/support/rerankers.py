"""A rerank server that takes and answers requests as each documented API does."""

import json

from tests.support.loopback import LoopbackServer, Response

PATHS = {
    "cohere": "/v2/rerank",
    "jina": "/v1/rerank",
    "voyage": "/v1/rerank",
    "vllm": "/rerank",
    "tei": "/rerank",
    "llama.cpp": "/rerank",
}
# The hosted APIs need a model, and are held here to their documented fields.
HOSTED_FIELDS = {
    "cohere": {"top_n", "max_tokens_per_doc"},
    "jina": {"top_n", "return_documents"},
    "voyage": {"top_k", "truncation", "return_documents"},
}
TEI_MAX_TEXTS = 32


def shared_words(query, texts):
    return [len(set(query.lower().split()) & set(text.lower().split())) / 10 for text in texts]


class RerankServer(LoopbackServer):
    """Every option is also an attribute, which a test may change while the server runs."""

    def __init__(self, api="cohere", model=shared_words, *, api_key=None, max_chars=None):
        self.api, self.model, self.api_key = api, model, api_key
        self.max_chars = max_chars  # of a query with one text, standing in for the model's tokens
        self.reply = None  # given in place of any answer
        super().__init__()
        self.url = self.origin + PATHS[api]

    def table(self, **keys):
        keys = {"url": self.url} | ({"model": "m"} if self.api in HOSTED_FIELDS else {}) | keys
        return "[reranker]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())

    def respond(self, request):
        if (request.method, request.path) != ("POST", PATHS[self.api]):
            return Response("Not found", 404)
        given = request.headers.get("Authorization")
        if self.api_key and given != f"Bearer {self.api_key}":
            return Response({"message": f"invalid api token: {given}"}, 401)
        body = request.json()
        as_tei = self.api == "tei" or (self.api == "llama.cpp" and "texts" in body)
        texts = body.get("texts" if as_tei else "documents")
        return self.reply or self._refusal(body, texts) or self._answer(body, texts, as_tei)

    def _refusal(self, body, texts):
        if self.api == "tei" and texts is None:
            said = "Failed to deserialize the JSON body into the target type: missing field `texts`"
            return Response(said, 422)
        if not texts:
            return Response({"message": "documents must be a non-empty string array"}, 400)
        if self.api in HOSTED_FIELDS:
            unknown = body.keys() - {"query", "documents", "model"} - HOSTED_FIELDS[self.api]
            if unknown or "model" not in body:
                return Response({"message": f"invalid request: {unknown or 'model'}"}, 400)
        if self.api == "tei" and len(texts) > TEI_MAX_TEXTS:
            return Response({"error": f"batch size {len(texts)} > maximum allowed"}, 413)
        if self.max_chars and len(body["query"]) + max(map(len, texts)) > self.max_chars:
            if self.api == "vllm":
                return Response({"message": "This model's maximum context length is 512"}, 400)
            if self.api == "llama.cpp":
                return Response({"error": {"message": "input is too large to process"}}, 500)
            if self.api == "tei" and not body.get("truncate"):
                return Response({"error": "`inputs` must have less than 512 tokens"}, 413)
        return None

    def _answer(self, body, texts, as_tei):
        scores = self.model(body["query"], texts)
        order = sorted(range(len(texts)), key=lambda index: -scores[index])
        if as_tei:
            return Response([{"index": index, "score": scores[index]} for index in order])
        rows = [{"index": index, "relevance_score": scores[index]} for index in order]
        rows = rows[: body.get("top_k" if self.api == "voyage" else "top_n")]
        if self.api in ("jina", "vllm"):
            rows = [row | {"document": {"text": texts[row["index"]]}} for row in rows]
        if self.api == "cohere":
            return Response({"id": "1", "results": rows, "meta": {}})
        key = "data" if self.api == "voyage" else "results"
        return Response({key: rows, "usage": {"total_tokens": len(texts)}})
