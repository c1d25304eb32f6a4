"""What the HTTP and SQL executors share: their interface, their deadline and their discretion."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote, quote_plus

from backscroll.config import Settings
from backscroll.config.erp import Tool
from backscroll.deadline import deadline as socket_deadline
from backscroll.errors import BackscrollError, UsageError
from backscroll.text import clean

T = TypeVar("T")

MAX_CALLS_AT_ONCE = 8
MAX_DETAIL_CHARS = 200
WORKER_NAME = "backscroll-erp"


class Deadline:
    def __init__(self, connection: str, seconds: float) -> None:
        self._connection = connection
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def seconds_left(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise self.error()
        return seconds

    def error(self) -> BackscrollError:
        return BackscrollError(
            f"ERP `{self._connection}` did not answer within {self._seconds:g} seconds; "
            "try again later, or raise the tool's `timeout_seconds`."
        )


class Fetched(NamedTuple):
    rows: list[dict[str, Any]]  # the declared fields of up to `max_rows` rows
    more: bool


class Executor(Protocol):
    def fetch(self, tool: Tool, values: dict[str, Any], deadline: Deadline) -> Fetched: ...

    def check(self, deadline: Deadline) -> str: ...


class Workers:
    """Holds callers to their deadline, even through a slow name look-up or a database driver.
    Work left behind keeps its slot until it ends, so its sockets get the same deadline."""

    def __init__(self) -> None:
        self._slots = threading.BoundedSemaphore(MAX_CALLS_AT_ONCE)

    def run(self, work: Callable[[], T], deadline: Deadline) -> T:
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                with socket_deadline(deadline.seconds_left()):
                    outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                self._slots.release()

        seconds = deadline.seconds_left()
        end = time.monotonic() + seconds
        if self._slots.acquire(timeout=seconds):
            threading.Thread(target=attempt, name=WORKER_NAME, daemon=True).start()
            if wait([outcome], timeout=end - time.monotonic()).done:
                return outcome.result()
        raise deadline.error()


def secret(settings: Settings, variable: str) -> str:
    try:
        return settings.secret(variable)
    except UsageError:
        # The caller's arguments are not at fault, and a bot need not learn where .env is.
        raise BackscrollError(f"{variable} is not set; export it or add it to .env.") from None


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also as it looks once sent in a URL or in JSON."""
    forms = {
        form
        for each in secrets
        for form in (each, quote(each, safe=""), quote_plus(each), json.dumps(each)[1:-1])
    }
    for form in sorted(forms - {""}, key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def detail(message: str, secrets: Iterable[str]) -> str:
    """An ERP's own words, fit for an error: the first line, with no secret and no URL query."""
    line = clean(mask(message, secrets)).strip().partition("\n")[0][: MAX_DETAIL_CHARS * 10]
    return re.sub(r"\?[^\s=?]+=\S*", "", line)[:MAX_DETAIL_CHARS].rstrip(". ")
