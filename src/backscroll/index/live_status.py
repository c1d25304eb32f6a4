"""What a running `serve` knows to be current, in a file that other processes can read.

`serve` keeps the file locked and rewrites it regularly. One that is unlocked or old was left by a
process that died or hangs, and is ignored.
"""

import fcntl
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

from backscroll.clock import age_ms, now_ms

STATUS_FILE = "live.json"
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


def read_live_status(folder: Path) -> LiveStatus:
    path = folder / STATUS_FILE
    with suppress(OSError, ValueError, LookupError, TypeError):
        for _ in range(2):  # it is also unlocked just after being replaced
            with path.open("rb") as file:
                if _is_locked(file) and age_ms((stored := json.load(file))["time"]) < BELIEVED_MS:
                    connections = {
                        name: ConnectionStatus(*rest) for name, *rest in stored["states"]
                    }
                    return LiveStatus(connections, frozenset(stored["sources"]), stored["failures"])
    return LiveStatus()


def _is_locked(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


class LiveStatusFile:
    """The writing side, for one thread."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / STATUS_FILE
        self._descriptor: int | None = None
        self._written = LiveStatus(), 0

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
        draft = self._path.with_suffix(".new")
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(draft, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)
        earlier, self._descriptor = self._descriptor, descriptor
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(descriptor, json.dumps(stored).encode())
            draft.replace(self._path)
        finally:
            if earlier is not None:  # after a failure too, so that the old file is not believed
                os.close(earlier)
        self._written = status, now_ms()

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None
