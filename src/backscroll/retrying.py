"""The one retry loop that the connectors and the embedder share."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from backscroll.errors import BackscrollError

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120


class Transient(BackscrollError):
    """A failure worth another try, after `wait_seconds` if the server named a time."""

    def __init__(self, message: str, *, wait_seconds: float | None = None) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


def retrying(attempt: Callable[[], T], *, retries: int) -> T:
    """Call `attempt` until it stops raising `Transient`, or raise the last one."""
    for number in range(retries):
        try:
            return attempt()
        except Transient as error:
            backoff = FIRST_WAIT_SECONDS * 2**number * random.uniform(0.75, 1.25)
            wait = backoff if error.wait_seconds is None else error.wait_seconds
            time.sleep(min(max(wait, 0), LONGEST_WAIT_SECONDS))
    return attempt()
