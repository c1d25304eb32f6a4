"""One request to the embedding server: its answer checked, or its failure named."""

import base64
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from backscroll.config import Embedding
from backscroll.deadline import deadline
from backscroll.embed.tokens import estimate_tokens
from backscroll.errors import BackscrollError
from backscroll.retrying import Transient

Vectors = NDArray[np.float32]

OPENAI_URL = "https://api.openai.com/v1"
PLACEHOLDER_KEY = "no-key"  # some servers want the header, whatever it holds
CONNECT_SECONDS = 10
RATE_LIMIT_WAIT_SECONDS = 15  # so that the default retries outlast a limit per minute
SHORTEST_CONTEXT_TOKENS = 120  # every model reads this many, and a token is at least a byte

_A_VECTOR = re.compile(rb'"embedding"\s*:\s*["\[]\s*[^"\]\s]')
_OUR_REQUEST = re.compile(r"too (?:large|long)|context (?:length|size|window)|batch size|base64")
_BAD_KEY = re.compile(r"api[ _]key (?:not valid|expired)|(?:invalid|incorrect|valid) api[ _]key")
_BAD_MODEL = re.compile(r"model_not_found|(?:invalid|unknown) model|model \S+ (?:not found|does n)")


class Refused(BackscrollError):
    """The server would not embed these texts, but might embed fewer or shorter ones."""


class Crashed(Transient):
    """HTTP 500, which is an outage unless the server answers other requests."""


class RateLimited(Transient):
    """HTTP 429, which passes unless the request alone is over the limit."""


class Endpoint:
    """Thread-safe. The server's own words never reach a message: they quote keys and texts."""

    def __init__(self, settings: Embedding, api_key: str | None) -> None:
        self._settings = settings
        self._dimensions = settings.dimensions
        self._takes_base64: bool | None = None
        url = (settings.base_url or OPENAI_URL).rstrip("/").removesuffix("/embeddings")
        self._is_tei, self._has_tei_route = False, True
        self._url = url + "/embeddings"
        self._tei_url = url.removesuffix("/v1") + "/embed"
        self.name = f"The embedding server at {urlsplit(url).netloc}"
        # Not the `openai` package, which takes 20 MB and most of a second to load for one POST.
        self._client = httpx2.Client(
            headers={
                "Authorization": f"Bearer {_choose_key(settings, api_key)}",
                "Accept": "application/json",
            },
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None),  # callers bound their own requests
        )

    def post(self, model: str, texts: list[str], timeout_seconds: float) -> bytes:
        """The answer, for `read`."""
        may_be_cut = any(len(text.encode()) > SHORTEST_CONTEXT_TOKENS for text in texts)
        content = None
        if not (may_be_cut and self._is_tei and self._has_tei_route):
            content = self._post_compatible(model, texts, timeout_seconds)
        # That answer may have been the first to show that the server is TEI.
        if may_be_cut and self._is_tei and self._has_tei_route:
            body = {"inputs": texts, "truncate": False}
            try:
                return self._post(self._tei_url, body, model, timeout_seconds)
            except (Refused, Transient):
                raise
            except BackscrollError:  # a proxy passes on only the compatible route
                self._has_tei_route = False
        return content or self._post_compatible(model, texts, timeout_seconds)

    def read(self, content: bytes, texts: list[str]) -> tuple[Vectors, int]:
        """A unit-length row for each text, and the tokens used."""
        try:
            answer = from_json(content)
            if isinstance(answer, list):  # from TEI's own route
                answer = {"data": [{"embedding": row} for row in answer]}
            if len(answer["data"]) != len(texts):
                raise Refused("the wrong number of vectors")
            rows = np.array(
                [_numbers(item) for item in _in_order(answer["data"])], dtype=np.float64
            )
            _, dimensions = rows.shape
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            raise BackscrollError(self._not_embeddings()) from None
        vectors = unit_length(rows)
        self._dimensions = self._dimensions or dimensions
        if dimensions != self._dimensions:
            raise BackscrollError(
                f"{self.name} gave {dimensions} dimensions instead of {self._dimensions}; check"
                " `dimensions`, `model` and `query_model` in [embedding]."
            )
        return vectors, _reported_tokens(answer) or sum(map(estimate_tokens, texts))

    def close(self) -> None:
        self._client.close()

    def _post_compatible(self, model: str, texts: list[str], timeout_seconds: float) -> bytes:
        # Floats are every server's default, and Voyage refuses to be asked for them.
        body: dict[str, object] = {"model": model, "input": texts}
        # Base64 is a quarter of the size and needs no parsing, but not every server has it.
        if len(texts) > 1 and self._takes_base64 is not False:
            packed = body | {"encoding_format": "base64"}
            try:
                content = self._post(self._url, packed, model, timeout_seconds)
                if _A_VECTOR.search(content):  # OpenRouter declines with 200 and no data
                    self._takes_base64 = True
                    return content
            except Refused:
                if self._takes_base64:
                    raise
        content = self._post(self._url, body, model, timeout_seconds)
        if len(texts) > 1 and _A_VECTOR.search(content):
            self._takes_base64 = False
        return content

    def _post(
        self, url: str, body: Mapping[str, object], model: str, timeout_seconds: float
    ) -> bytes:
        if self._settings.dimensions:
            body = {**body, "dimensions": self._settings.dimensions}
        timeout = httpx2.Timeout(timeout_seconds, connect=min(timeout_seconds, CONNECT_SECONDS))
        try:
            with deadline(timeout_seconds):
                response = self._client.post(url, json=body, timeout=timeout)
        except httpx2.TimeoutException:
            raise Transient(
                f"{self.name} did not answer within {timeout_seconds:g} seconds; check that it is"
                " running, or raise `timeout_seconds` or lower `batch_size` in [embedding]."
            ) from None
        except Exception:  # whose words may quote the address, a proxy's or a header
            raise Transient(
                f"{self.name} cannot be reached; check the network and `base_url` in [embedding]."
            ) from None
        # Text Embeddings Inference, whose compatible route cuts long texts silently.
        if "x-compute-tokens" in response.headers:
            self._is_tei = True
        if not response.is_success:
            raise self._explain(response, model)
        content = response.content
        if not content.rstrip().endswith((b"}", b"]")):  # cut short, or a proxy's page
            raise Transient(self._not_embeddings())
        return content

    def _explain(self, response: httpx2.Response, model: str) -> BackscrollError:
        status, said = response.status_code, response.text[:2000].lower()
        if status == 402 or (status == 429 and "insufficient_quota" in said):
            return BackscrollError(
                f"{self.name} says that the quota is used up; add credit to the account."
            )
        if status == 404 or (status == 403 and _BAD_MODEL.search(said)):
            return BackscrollError(
                f"{self.name} does not offer the model `{model}`; check the model's name in"
                " [embedding], and `base_url`, which usually ends in /v1."
            )
        if status in (401, 403):
            variable = self._settings.api_key_env or "a variable named by `api_key_env`"
            return BackscrollError(f"{self.name} refused the key; put a valid one in {variable}.")
        # A 400 may quote our text, so its words only lend a reason to what a probe confirms.
        if status == 400 and _BAD_KEY.search(said):
            return Refused("HTTP 400, invalid key")
        if status == 400 and _BAD_MODEL.search(said):
            return Refused("HTTP 400, unknown model")
        if status in (400, 413, 422, 424) or (status == 500 and _OUR_REQUEST.search(said)):
            return Refused(f"HTTP {status}")
        if status == 429 and "too large" in said:
            return Refused("HTTP 429, too large")
        wait_seconds = _retry_after_seconds(response)
        if status == 429:
            return RateLimited(
                f"{self.name} is limiting requests; try later, or lower `concurrency` in"
                " [embedding].",
                wait_seconds=RATE_LIMIT_WAIT_SECONDS if wait_seconds is None else wait_seconds,
            )
        if status in (408, 409) or status >= 500:
            kind = Crashed if status == 500 else Transient
            message = f"{self.name} is failing with HTTP {status}; try again when it is back."
            return kind(message, wait_seconds=wait_seconds)
        return BackscrollError(
            f"{self.name} answered HTTP {status}; check `base_url` in [embedding]."
        )

    def _not_embeddings(self) -> str:
        return (
            f"{self.name} did not answer with embeddings; check that `base_url` in [embedding]"
            " names an OpenAI-compatible API."
        )


def unit_length(rows: NDArray[np.floating[Any]]) -> Vectors:
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise Refused("a vector that is zero or not finite")
    unit: Vectors = (rows / lengths).astype(np.float32)
    return unit


def _choose_key(settings: Embedding, api_key: str | None) -> str:
    variable = settings.api_key_env or "OPENAI_API_KEY"
    if not api_key and not settings.base_url:
        api_key = os.environ.get(variable, "").strip()
        if not api_key:
            raise BackscrollError(
                f"OpenAI needs a key; set {variable}, and name it as `api_key_env` in [embedding]."
            )
    if api_key and not re.fullmatch("[!-~]+", api_key):
        raise BackscrollError(f"{variable} holds characters that no key has; paste it again.")
    return api_key or PLACEHOLDER_KEY


def _in_order(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    indexes = [item.get("index") or 0 for item in items]  # Gemini leaves out a zero
    if not any(indexes):
        return items
    by_index = dict(zip(indexes, items, strict=True))
    return [by_index[index] for index in range(len(items))]


def _numbers(item: dict[str, Any]) -> Any:
    """Servers that ignore `encoding_format` give a list anyway."""
    written = item["embedding"]
    return np.frombuffer(base64.b64decode(written), "<f4") if isinstance(written, str) else written


def _reported_tokens(answer: dict[str, Any]) -> int:
    with suppress(KeyError, TypeError, ValueError, AttributeError, OverflowError):
        return max(int(answer["usage"].get("total_tokens") or answer["usage"]["prompt_tokens"]), 0)
    return 0


def _retry_after_seconds(response: httpx2.Response) -> float | None:
    for header, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := response.headers.get(header, "")):
            return float(value) * seconds_per_unit
    return None
