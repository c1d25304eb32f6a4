"""Requests to the Backscroll service.

`http.client` follows no redirect and uses no proxy, so the token goes to one address only.
"""

import json
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from .askers import Asker
from .context import session_value
from .files import TOKEN_VARIABLE, is_own, read_env, read_state

HEALTH_INTERVAL_SECONDS = 1.5
HEALTH_TIMEOUT_SECONDS = 3.0
MAX_RESPONSE_BYTES = 4_000_000
_TOOL_KEYS = ("name", "description", "parameters")


class Unavailable(Exception):
    """No usable answer. The message is a clause for the model, without address or token."""


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)

    @classmethod
    def of(cls, home: Path) -> Self:
        try:
            state, token = read_state(home), read_env(home).get(TOKEN_VARIABLE)
        except OSError:
            raise Unavailable("this profile's files are unreadable; check their owner") from None
        if not (token and is_own(state, home) and state.get("url")):
            raise Unavailable("this profile is not connected; run `backscroll hermes install`")
        return cls(state["url"], token)

    def list_tools(self, timeout_seconds: float) -> list[dict[str, Any]]:
        listing = self._request("GET", "/v1/tools", None, {}, timeout_seconds)
        try:
            return [{key: tool[key] for key in _TOOL_KEYS} for tool in listing["tools"]]
        except (KeyError, TypeError):
            raise Unavailable("its address gave no list of tools") from None

    def call(
        self, tool: str, arguments: object, *, asker: Asker, channel: str, timeout_seconds: float
    ) -> dict[str, Any]:
        """The tool's result, or the service's `error` object."""
        path, headers = f"/v1/tools/{quote(tool, safe='')}", _origin(asker, channel)
        return self._request("POST", path, json.dumps(arguments).encode(), headers, timeout_seconds)

    def confirms(self, account: str, timeout_seconds: float) -> bool:
        """Whether access is by person, and the platform says that this is a current user."""
        headers = _origin(Asker(account), "")
        return (
            self._request("GET", "/v1/asker", None, headers, timeout_seconds).get("confirmed")
            is True
        )

    def _request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], seconds: float
    ) -> dict[str, Any]:
        headers = headers | {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
        }
        deadline = time.monotonic() + seconds
        pending = self._start(method, path, body, headers, seconds)
        # A slow tool is worth waiting for only while the service itself still answers.
        while not wait([pending], min(HEALTH_INTERVAL_SECONDS, deadline - time.monotonic())).done:
            left = min(HEALTH_TIMEOUT_SECONDS, deadline - time.monotonic())
            if left <= 0 or not self._responds(pending, left):
                raise Unavailable("the service did not answer in time")
        status, data = pending.result()
        if status == 401:
            raise Unavailable("the token was refused; run `backscroll hermes install` again")
        try:
            answer = json.loads(data)
        except ValueError:
            answer = None
        if isinstance(answer, dict) and (status == 200 or isinstance(answer.get("error"), dict)):
            return answer
        raise Unavailable(f"its address gave HTTP {status} and no result")

    def _responds(self, pending: Future[tuple[int, bytes]], seconds: float) -> bool:
        probe = self._start("GET", "/healthz", None, {}, seconds)
        wait([pending, probe], seconds, "FIRST_COMPLETED")
        return pending.done() or (probe.done() and probe.exception() is None)

    def _start(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], seconds: float
    ) -> Future[tuple[int, bytes]]:
        """In a thread, since a socket's time-out covers neither DNS nor a trickling answer."""
        future: Future[tuple[int, bytes]] = Future()
        deadline = time.monotonic() + seconds

        def exchange() -> None:
            address = urlsplit(self.url)
            kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
            try:
                with closing(kind(address.netloc, timeout=seconds)) as connection:
                    connection.connect()
                    with _cut_off_at(deadline, connection.sock):
                        connection.request(method, address.path.rstrip("/") + path, body, headers)
                        with connection.getresponse() as response:
                            answer = response.status, response.read(MAX_RESPONSE_BYTES)
            except (OSError, HTTPException, ValueError):
                answer = None
            if time.monotonic() >= deadline:
                future.set_exception(Unavailable("the service did not answer in time"))
            elif answer is None:
                future.set_exception(Unavailable("the service cannot be reached"))
            else:
                future.set_result(answer)

        threading.Thread(target=exchange, daemon=True).start()
        return future


def _origin(asker: Asker, channel: str) -> dict[str, str]:
    origin = {
        "Asker": asker.id,
        "Channel": channel,
        "Direct": "1" if asker.direct else "",
        "Message": session_value("MESSAGE_ID") if channel else "",  # ties feedback to its calls
        "Unlisted": "" if channel else "1",  # no question of a person's, so no gap in `gaps`
    }
    return {f"Backscroll-{name}": quote(value, safe="") for name, value in origin.items() if value}


@contextmanager
def _cut_off_at(deadline: float, connection: socket.socket) -> Iterator[None]:
    """Hang up at the deadline, or a trickling answer would keep its thread in Hermes for ever."""

    def hang_up() -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(deadline - time.monotonic(), hang_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
