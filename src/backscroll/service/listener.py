"""Live updates inside `serve`: a follower for each connection, their status, and late vectors."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from backscroll.clock import now_ms
from backscroll.config import Settings
from backscroll.connectors.protocol import Event
from backscroll.errors import StorageError, describe_error
from backscroll.index.live_status import LiveStatus, LiveStatusPublisher
from backscroll.index.opening import storage_of
from backscroll.service.state import LiveState
from backscroll.sync.following import RESTART_SECONDS, Follower
from backscroll.sync.live import MOST_CHUNKS_EMBEDDED, LiveWriter
from backscroll.threads import heir

log = logging.getLogger("backscroll")

LOOK_EVERY_SECONDS = 2.0  # at the configuration
LAG_SECONDS = 5.0  # a source whose events wait longer is not called live
EMBED_EVERY_SECONDS = 15.0
EMBED_OUTAGE_SECONDS = 120.0
STOP_WAIT_SECONDS = 2.0

Subscriber = Callable[[str, Event], None]


class Listener:
    """Follows every live connection. Until it is started, no source is current."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._followers: dict[str, Follower] = {}
        self._subscribers: list[Subscriber] = []
        self._stopping = threading.Event()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def subscribe(self, subscriber: Subscriber) -> None:
        """Call it with the connection's name and each `MembersChanged`, `SourceChanged` or `Gap`.

        It runs on the thread that hears events, so it must be quick. Events may name channels that
        are not configured. A reload of the configuration gives a `Gap` on reconnecting.
        """
        self._subscribers.append(subscriber)

    def is_live(self, connection: str) -> bool:
        """Whether the connection's events are arriving."""
        follower = self._followers.get(connection)
        return follower is not None and follower.status.state == "live"

    def current(self, lag_seconds: float = 0) -> frozenset[str]:
        """Return the handles of the live sources in which no event has waited longer than that."""
        followers = self._followers.values()
        return frozenset(handle for one in followers for handle in one.current(lag_seconds))

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    def is_behind(self, handle: str) -> bool:
        """Whether a source may have events or a gap that are not stored yet."""
        if not self.is_started:  # another replica's status says so only after `LAG_SECONDS`
            return storage_of(self._state.settings).has_replicas
        return handle not in self.current()

    def start(self) -> None:
        """Call it once."""
        self._thread = heir("listener", self._supervise)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread is not None:
            self._thread.join(2 * STOP_WAIT_SECONDS)

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow(self._state.settings)
            except Exception as error:
                log.error("Live updates stopped, and will start again. %s", describe_error(error))
                self._stopping.wait(RESTART_SECONDS)

    def _follow(self, settings: Settings) -> None:
        """Follow the connections until the settings change or the service stops."""

        def is_outdated() -> bool:
            return self._stopping.is_set() or self._state.settings is not settings

        used = {selector.connection for _, selector in settings.selectors()}
        followers = {
            name: Follower(
                settings,
                name,
                on_event=self._announce,
                on_change=self._wake.set,
                is_outdated=is_outdated,
            )
            for name, connection in settings.connections.items()
            if connection.live and name in used
        }
        ended = threading.Event()
        if followers and settings.embedding:
            heir("settled", _embed_settled, settings, ended).start()
        for follower in followers.values():
            follower.start()
        self._followers = followers
        try:
            with closing(storage_of(settings).live_status_publisher()) as publisher:
                while not is_outdated():
                    self._publish(publisher)
                    self._wake.wait(LOOK_EVERY_SECONDS)
                    self._wake.clear()
        finally:
            self._followers = {}
            ended.set()
            for follower in followers.values():
                follower.stop()
            deadline = time.monotonic() + STOP_WAIT_SECONDS
            for follower in followers.values():
                follower.join(deadline)

    def _publish(self, publisher: LiveStatusPublisher) -> None:
        if connections := {name: one.status for name, one in self._followers.items()}:
            failures = {k: v for one in self._followers.values() for k, v in one.failures().items()}
            # On a full or read-only disk nothing is called live, and the reads log the cause.
            with suppress(OSError, StorageError):
                publisher.publish(LiveStatus(connections, self.current(LAG_SECONDS), failures))

    def _announce(self, connection: str, event: Event) -> None:
        for subscriber in self._subscribers:
            try:
                subscriber(connection, event)
            except Exception as error:
                log.error("An event was not handled. %s", describe_error(error))


def _embed_settled(settings: Settings, ended: threading.Event) -> None:
    assert settings.embedding is not None
    settle_seconds = settings.embedding.settle_seconds
    seconds = interval = min(EMBED_EVERY_SECONDS, max(settle_seconds, 0.25))
    logged: set[str] = set()
    with closing(LiveWriter(settings)) as writer:
        while not ended.wait(seconds):
            report = writer.embed(now_ms() - round(settle_seconds * 1000))
            lines = {*report.log_lines(), *report.warnings}
            for line in sorted(lines - logged):
                log.warning("%s", line.removeprefix(": "))  # a failure of no one source
            logged = lines
            if report.embedded == MOST_CHUNKS_EMBEDDED:
                seconds = 0
            else:
                seconds = interval if report.ok else min(2 * seconds + 1, EMBED_OUTAGE_SECONDS)
