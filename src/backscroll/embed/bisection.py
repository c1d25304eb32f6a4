"""Getting a vector for every text that can have one, out of a server that refuses some requests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backscroll.embed.endpoint import Crashed, Endpoint, RateLimited, Refused, Vectors, unit_length
from backscroll.embed.run import Run
from backscroll.embed.tokens import estimate_tokens
from backscroll.errors import BackscrollError
from backscroll.retrying import retrying

PROBE_TEXT = "test"
SHORTEST_SPLIT_CHARS = 128  # every model takes this much, so length is not why it was refused


@dataclass
class Route:
    """How requests are made, and what has been learnt of the server. Shared between threads."""

    endpoint: Endpoint
    model: str
    prefix: str
    timeout_seconds: float
    retries: int
    batch_size: int
    has_answered: bool = False


class Bisection:
    """One batch. `outcomes` grows in the texts' order, so a failure keeps what was paid for."""

    def __init__(self, route: Route, run: Run) -> None:
        self._route = route
        self._run = run
        self.outcomes: list[Vectors | str] = []  # a vector, or why there is none
        self.tokens = 0

    def embed(self, texts: Sequence[str]) -> bool:
        """Returns whether one request sufficed."""
        route = self._route
        if len(texts) <= route.batch_size:
            try:
                self.outcomes.extend(self._request(texts))
                return True
            except Refused as refusal:
                if len(texts) == 1:
                    self.outcomes.append(self._rescue(texts[0], refusal))
                    return False
        middle = min((len(texts) + 1) // 2, route.batch_size)
        first_passed, second_passed = self.embed(texts[:middle]), self.embed(texts[middle:])
        if first_passed and second_passed:  # no text was at fault, so their number was
            route.batch_size = min(route.batch_size, middle)
        return False

    def _rescue(self, text: str, refusal: Refused) -> Vectors | str:
        try:
            return self._average_halves(text, refusal)
        except Refused as last_refusal:
            self._probe()
            return f"the embedding server refused this text ({last_refusal})"

    def _average_halves(self, text: str, refusal: Refused) -> Vectors:
        if len(text) < SHORTEST_SPLIT_CHARS:
            raise refusal
        parts = []
        for half in filter(str.strip, _halves(text)):
            try:
                vector = self._request([half])[0]
            except Refused as again:
                vector = self._average_halves(half, again)
            parts.append(vector * estimate_tokens(half))
        return unit_length(np.sum(parts, axis=0))

    def _request(self, texts: Sequence[str]) -> Vectors:
        try:
            return self._send(texts, self._route.retries)
        except Crashed:
            self._probe(retries=0)
            raise Refused("HTTP 500") from None
        except RateLimited:
            if len(texts) == 1:
                raise
            # No wait helps a batch that is over the limit by itself, and not every server says so.
            self._probe(retries=min(self._route.retries, 1))
            raise Refused("HTTP 429") from None
        except Refused:
            if not self._route.has_answered:
                self._probe()
            raise

    def _probe(self, retries: int | None = None) -> None:
        """Make sure that the fault lies with our texts, and not with the server or settings."""
        route = self._route
        try:
            self._send([PROBE_TEXT], route.retries if retries is None else retries)
        except Refused as refusal:
            raise BackscrollError(
                f"{route.endpoint.name} refuses even one word ({refusal}); check the key, that"
                f" `{route.model}` is an embedding model there, and that it accepts `dimensions`"
                " if that is set in [embedding]."
            ) from None

    def _send(self, texts: Sequence[str], retries: int) -> Vectors:
        route = self._route
        inputs = [route.prefix + text for text in texts]

        def attempt() -> bytes:
            if self._run.stopped:
                raise BackscrollError("Embedding was stopped; run it again.")
            return route.endpoint.post(route.model, inputs, route.timeout_seconds)

        # A slot is kept while backing off, to spare the server, but not while parsing.
        with self._run.slots:
            try:
                content = retrying(attempt, retries=retries)
            except (Refused, Crashed):
                raise
            except BackscrollError as error:
                if len(texts) == 1 or not isinstance(error, RateLimited):
                    self._run.fail(error)  # before another batch takes the slot
                raise
        vectors, tokens = route.endpoint.read(content, inputs)
        route.has_answered = True
        self.tokens += tokens
        return vectors


def _halves(text: str) -> tuple[str, str]:
    """Cut near the middle, between lines or words if it can."""
    middle = len(text) // 2
    for gap in "\n ":
        if (cut := text.rfind(gap, middle - middle // 4, middle + 1)) > 0:
            return text[:cut], text[cut + 1 :]
    return text[:middle], text[middle:]
