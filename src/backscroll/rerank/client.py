"""One client for the rerank APIs of Cohere, Jina, Voyage, vLLM, llama.cpp and TEI."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import requests

from backscroll.config import Settings
from backscroll.deadline import deadline
from backscroll.errors import BackscrollError
from backscroll.scope.redaction import Redactor

MAX_REPLY_BYTES = 4 << 20  # some servers repeat the passages
# vLLM and llama.cpp refuse a pair that is too long for the model. These usually fit 512 tokens.
SHORT_QUERY_CHARS = 150
SHORT_PASSAGE_CHARS = 450
_TOO_LONG = re.compile(rb"too (?:large|long)|context (?:length|size|window)|less than \d+ tokens")


class _Reply(NamedTuple):
    status: int
    body: bytes


class RerankClient:
    """Thread-safe. A server's own words never reach a message, as they quote keys and texts."""

    def __init__(self, settings: Settings) -> None:
        assert settings.reranker is not None
        self._settings = settings
        self._reranker = settings.reranker
        self._redactor = Redactor(settings.redact)
        self._session = requests.Session()
        self._is_tei = False

    def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return each passage's relevance, on the server's own scale. Redacts all that it sends."""
        if not passages:
            return []
        query = self._redactor.redact(query)
        # Stored text is redacted already, but a rule may be newer than the last sync.
        texts = [self._redactor.redact(passage) for passage in passages]
        seconds = self._reranker.timeout_seconds
        with deadline(seconds) as limit:
            try:
                reply = self._negotiate(query, texts)
            except (requests.RequestException, OSError) as error:
                if limit.passed or isinstance(error, requests.Timeout):
                    raise BackscrollError(
                        f"The reranker did not answer within {seconds:g} seconds; check that it "
                        "is running, or raise `timeout_seconds` in [reranker]."
                    ) from None
                raise BackscrollError(
                    "The reranker cannot be reached; check the network and `url` in [reranker]."
                ) from None
        if reply.status != 200:
            raise BackscrollError(self._explain(reply.status))
        return _read_scores(reply.body, len(texts))

    def close(self) -> None:
        self._session.close()

    def _negotiate(self, query: str, texts: list[str]) -> _Reply:
        """TEI shares its path with other servers, so only its refusal shows that it is TEI."""
        is_tei = self._is_tei
        reply = self._post(query, texts, is_tei=is_tei)
        wanted_field = b"documents" if is_tei else b"texts"
        if reply.status in (400, 422) and wanted_field in reply.body:
            other = self._post(query, texts, is_tei=not is_tei)
            if other.status == 200:
                self._is_tei = not is_tei
                return other
        if reply.status == 413 or (reply.status >= 400 and _TOO_LONG.search(reply.body)):
            shortened = [text[:SHORT_PASSAGE_CHARS] for text in texts]
            return self._post(query[:SHORT_QUERY_CHARS], shortened, is_tei=is_tei)
        return reply

    def _post(self, query: str, texts: list[str], *, is_tei: bool) -> _Reply:
        # No count is sent: servers name it differently, and all of them default to every text.
        body: dict[str, Any] = {"query": query}
        if is_tei:
            body |= {"texts": texts, "truncate": True}
        else:
            body["documents"] = texts
            if self._reranker.model:
                body["model"] = self._reranker.model
        with self._session.post(
            self._reranker.url,
            json=body,
            auth=self._authorise,  # as `auth`, so that no entry in ~/.netrc takes its place
            timeout=self._reranker.timeout_seconds,
            allow_redirects=False,
            stream=True,
        ) as response:
            content = bytearray()
            for piece in response.iter_content(1 << 16):
                content += piece
                if len(content) > MAX_REPLY_BYTES:
                    raise _not_scores()
            return _Reply(response.status_code, bytes(content))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if variable := self._reranker.api_key_env:
            key = self._settings.optional_secret(variable)
            if key is None or not re.fullmatch("[!-~]+", key):
                raise BackscrollError(f"{variable} holds no valid key; put the reranker's in it.")
            request.headers["Authorization"] = f"Bearer {key}"
        return request

    def _explain(self, status: int) -> str:
        if status in (401, 403):
            variable = self._reranker.api_key_env or "a variable named by `api_key_env`"
            return f"The reranker refused the key; put a valid one in {variable}."
        if status in (402, 429):
            return "The reranker is limiting requests; check the account's plan and credit."
        if status >= 500:
            return f"The reranker is failing with HTTP {status}; check its log or status page."
        return f"The reranker answered HTTP {status}; check `url` and `model` in [reranker]."


def _read_scores(body: bytes, count: int) -> list[float]:
    """A partial answer is refused, since it would bury the passages that it leaves out."""
    try:
        rows = json.loads(body)
        if isinstance(rows, dict):
            rows = rows["results"] if "results" in rows else rows["data"]
        by_index = {
            row["index"]: row["relevance_score" if "relevance_score" in row else "score"]
            for row in rows
        }
        scores = [by_index[index] for index in range(count)]
        if len(rows) == count and all(map(math.isfinite, scores)):
            return scores
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        pass
    raise _not_scores()


def _not_scores() -> BackscrollError:
    return BackscrollError(
        "The reranker did not answer with a score for each passage; check that `url` in "
        "[reranker] is the whole address of a rerank API."
    )
