"""An overall deadline for an outgoing request, whichever HTTP client sends it.

A client's `timeout` bounds each wait for a byte, so a server that trickles its answer never trips
it. No client has a setting for the whole exchange, and each builds and pools sockets privately.
The socket's blocking methods are the one place they share, so those are wrapped here. Outside a
`deadline` block the wrappers do nothing. Looking up a name is bounded by the system's resolver.
"""

import functools
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

SLOWEST_DOWNLOAD_BYTES_PER_SECOND = 16_000
LONGEST_DOWNLOAD_SECONDS = 3600  # beyond the time limit; ends a stream that is fast but endless


class TimeLimit:
    """The time that one `deadline` block has left."""

    def __init__(self, seconds: float, *, download: bool) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._latest_end = self._end + (LONGEST_DOWNLOAD_SECONDS if download else 0)

    @property
    def passed(self) -> bool:
        return self.seconds_left() <= 0

    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def credit(self, received_bytes: int) -> None:
        """Give a download more time, but never so much that a fast start pays for a trickle."""
        earned = self._end + received_bytes / SLOWEST_DOWNLOAD_BYTES_PER_SECOND
        self._end = min(earned, time.monotonic() + self._seconds, self._latest_end)


_limits: ContextVar[tuple[TimeLimit, ...]] = ContextVar("limits", default=())


@contextmanager
def deadline(seconds: float, *, download: bool = False) -> Iterator[TimeLimit]:
    """Make this thread's blocking socket calls time out once `seconds` have gone by.

    Put one attempt inside, from sending to the last byte read. The client raises what it raises
    for any timed-out socket. For a body, `requests` calls that a `ConnectionError`, so ask
    `passed` to word the error. A `download` may go on for as long as it keeps up a modest rate.
    """
    limit = TimeLimit(seconds, download=download)
    token = _limits.set((*_limits.get(), limit))
    try:
        yield limit
    finally:
        _limits.reset(token)


def _bounded(method: Callable[..., Any], *, receives: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(sock: socket.socket, /, *arguments: Any, **options: Any) -> Any:
        limits = _limits.get()
        if not limits or (own_timeout := sock.gettimeout()) == 0:
            return method(sock, *arguments, **options)
        seconds = min(limit.seconds_left() for limit in limits)
        if seconds <= 0:
            raise TimeoutError("timed out")
        sock.settimeout(min(seconds, own_timeout or seconds))
        try:
            result = method(sock, *arguments, **options)
        finally:
            with suppress(OSError):  # another thread may have closed it
                sock.settimeout(own_timeout)
        if receives:
            for limit in limits:
                limit.credit(result if isinstance(result, int) else len(result))
        return result

    return call


# `SSLSocket.recv` and `recv_into` call `read`, and its `sendall` calls `send`.
for _class, _receiving, _others in (
    (socket.socket, ("recv", "recv_into"), ("connect", "send", "sendall")),
    (ssl.SSLSocket, ("read",), ("do_handshake", "send")),
):
    for _name in _receiving + _others:
        setattr(_class, _name, _bounded(getattr(_class, _name), receives=_name in _receiving))
