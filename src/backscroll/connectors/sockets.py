"""What the connectors do alike over a websocket: opening it, reconnecting and stopping."""

import json
import logging
import random
import ssl
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, ProxyError, WebSocketException
from websockets.sync.client import ClientConnection, reconnect

from backscroll.connectors.protocol import Connected, Disconnected, Event, Gap
from backscroll.errors import BackscrollError

FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 60
STEADY_SECONDS = 30  # a connection that lasted this long starts the back-off afresh
STOP_CHECK_SECONDS = 0.25
MOST_WAITING_EVENTS = 10_000  # any more are replaced by a `Gap`
_LARGEST_FRAME_BYTES = 1 << 24
# The library logs headers and frames, which hold tokens and messages.
_SILENT = logging.Logger("websockets", logging.CRITICAL + 1)

# One connection's events. It ends when the flag is set, and raises when the connection is lost.
Session = Callable[[threading.Event], Iterator[Event]]


class Closed(BackscrollError):
    """An open websocket was closed by the other side, or by the network."""


class _Opener(reconnect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # the token goes to the configured address alone


class Socket:
    """JSON objects over an open websocket."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    def send(self, message: dict[str, Any]) -> None:
        self._connection.send(json.dumps(message))

    def receive(self) -> dict[str, Any] | None:
        """The next object, or None after a short wait. A damaged frame gives an empty object."""
        try:
            message = json.loads(self._connection.recv(STOP_CHECK_SECONDS))
        except TimeoutError:
            return None
        except (ValueError, RecursionError):
            return {}
        return message if isinstance(message, dict) else {}


@contextmanager
def open_socket(
    url: str,
    *,
    timeout_seconds: float,
    proxy: str | None,
    tls: Callable[[], ssl.SSLContext],
    headers: dict[str, str] | None = None,
) -> Iterator[Socket]:
    """Errors name only the host, since the address and the proxy's may hold secrets."""
    host = urlsplit(url).hostname
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    with ExitStack() as stack:
        try:
            opener = _Opener(
                url,
                ssl=tls() if url.startswith("wss:") else None,
                proxy=proxy or None,
                additional_headers=headers,
                compression=None,
                open_timeout=timeout_seconds,
                ping_interval=timeout_seconds / 2,
                ping_timeout=timeout_seconds / 2,
                close_timeout=STOP_CHECK_SECONDS,
                max_size=_LARGEST_FRAME_BYTES,
                logger=_SILENT,
            )
            connection = stack.enter_context(opener)
        except (OSError, WebSocketException, ValueError, ImportError) as error:
            raise BackscrollError(_why_not_open(host, error)) from None
        try:
            yield Socket(connection)
        except ConnectionClosed:
            raise Closed(
                f"The websocket to {host} was closed or went silent; if that goes on, check the "
                "network and any proxy's idle time-out."
            ) from None


def _why_not_open(host: str | None, error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return f"No secure websocket to {host} could be made; check its certificate's authority."
    if isinstance(error, InvalidStatus):
        cause = f"is blocked (HTTP {error.response.status_code})"
    elif isinstance(error, ProxyError | ImportError):  # SOCKS needs a package of its own
        cause = "is blocked by the proxy"
    else:
        cause = f"could not be opened ({type(error).__name__})"
    return f"The websocket to {host} {cause}; let proxies and firewalls pass websockets there."


def follow(session: Session, stop: threading.Event) -> Generator[Event, None, None]:
    """Run one session after another until `stop` is set.

    They run in a thread of their own, so that a slow consumer delays no acknowledgement and a
    hanging handshake delays no stop.
    """
    events: SimpleQueue[Event] = SimpleQueue()
    ended = threading.Event()
    thread = threading.Thread(
        target=_pump, args=(session, events, ended), name="websocket", daemon=True
    )
    thread.start()
    try:
        while not stop.is_set():
            with suppress(Empty):
                yield events.get(timeout=STOP_CHECK_SECONDS)
    finally:
        ended.set()
        thread.join(2 * STOP_CHECK_SECONDS)


def _pump(session: Session, events: SimpleQueue[Event], ended: threading.Event) -> None:
    last: Event | None = None
    for event in _reconnecting(session, ended):
        if events.qsize() >= MOST_WAITING_EVENTS and not isinstance(
            event, Connected | Disconnected
        ):
            if last == Gap():  # still waiting, so it covers this event too
                continue
            event = Gap()
        events.put(last := event)


def _reconnecting(session: Session, ended: threading.Event) -> Iterator[Event]:
    wait_seconds = FIRST_WAIT_SECONDS
    while not ended.is_set():
        connected_at = None
        try:
            for event in session(ended):
                if isinstance(event, Connected):
                    connected_at = time.monotonic()
                yield event
        except BackscrollError as error:
            yield Disconnected(str(error))
        except Exception as error:  # its text might quote a message
            yield Disconnected(f"Unexpected {type(error).__name__} while listening; report it.")
        if connected_at is not None and time.monotonic() - connected_at > STEADY_SECONDS:
            wait_seconds = FIRST_WAIT_SECONDS
        ended.wait(wait_seconds * random.uniform(0.75, 1.25))
        wait_seconds = min(2 * wait_seconds, LONGEST_WAIT_SECONDS)
