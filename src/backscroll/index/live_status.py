"""What a running `serve` knows to be current, published for other processes to read.

`serve` holds a lock on it and renews it regularly. One that is unlocked or old was left by a
process that died or hangs, and is ignored.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal, NamedTuple

from backscroll.clock import age_ms, now_ms

HEARTBEAT_MS = 10_000
BELIEVED_MS = 3 * HEARTBEAT_MS


class ConnectionStatus(NamedTuple):
    state: Literal["live", "polling", "off"] = "off"
    since_ms: int | None = None
    reason: str | None = None  # why it is not live


class LiveStatus(NamedTuple):
    connections: Mapping[str, ConnectionStatus] = {}
    sources: frozenset[str] = frozenset()  # the handles of those that are live
    failures: Mapping[str, str] = {}  # why a read fails, by source or entry of `sources`


def parse_live_status(published: str | bytes) -> LiveStatus:
    stored = json.loads(published)
    if age_ms(stored["time"]) >= BELIEVED_MS:
        return LiveStatus()
    connections = {name: ConnectionStatus(*rest) for name, *rest in stored["states"]}
    return LiveStatus(connections, frozenset(stored["sources"]), stored["failures"])


class LiveStatusPublisher(ABC):
    """For one thread."""

    _written = LiveStatus(), 0

    def publish(self, status: LiveStatus) -> None:
        """Write the status if it has changed, or if a heartbeat is due."""
        if status == self._written[0] and age_ms(self._written[1]) < HEARTBEAT_MS:
            return
        stored = {
            "time": now_ms(),
            "states": [(name, *one) for name, one in status.connections.items()],
            "sources": sorted(status.sources),
            "failures": dict(status.failures),
        }
        self._write(json.dumps(stored))
        self._written = status, now_ms()

    @abstractmethod
    def _write(self, text: str) -> None:
        """After a failure, the earlier status must not be believed."""

    @abstractmethod
    def close(self) -> None: ...
