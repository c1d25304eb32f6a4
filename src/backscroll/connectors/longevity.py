"""What a connector needs to be kept for days: caches that expire, and a pace for its requests."""

import threading
import time

from backscroll.connectors.protocol import Event, Gap, MembersChanged, SourceChanged

CHANNELS_SECONDS = 300
USERS_SECONDS = 3600


class Staleness:
    """Which caches are out of date. The watching thread notes events; the reading one asks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._channels_due = time.monotonic() + CHANNELS_SECONDS
        self._users_due = time.monotonic() + USERS_SECONDS
        self._users: set[str] = set()

    def note(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Gap | SourceChanged):
                self._channels_due = 0
            if event in (Gap(), MembersChanged()):
                self._users_due = 0
            elif isinstance(event, MembersChanged) and event.user_id and not event.source_id:
                self._users.add(event.user_id)

    def take_channels(self) -> bool:
        """Whether to drop the channels, which the caller must then do."""
        with self._lock:
            if due := time.monotonic() >= self._channels_due:
                self._channels_due = time.monotonic() + CHANNELS_SECONDS
            return due

    def take_users(self) -> set[str] | None:
        """The users to drop, or None for all."""
        with self._lock:
            users, self._users = self._users, set()
            if time.monotonic() < self._users_due:
                return users
            self._users_due = time.monotonic() + USERS_SECONDS
            return None


class Pace:
    """A token bucket. Short waits let work gather, where a rate limit would stop it for long."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._burst_seconds = (burst - 1) * self._interval
        self._full_at = 0.0

    def wait(self) -> None:
        if seconds := self.reserve():
            time.sleep(seconds)

    def reserve(self) -> float:
        """Take the next turn, and return the seconds until it comes."""
        now = time.monotonic()
        start = max(self._full_at, now)
        self._full_at = start + self._interval
        return max(start - self._burst_seconds - now, 0)
