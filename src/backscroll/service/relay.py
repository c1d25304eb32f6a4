"""Passing the leader's news of members and channels to the replicas that do not listen."""

import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple

from backscroll.connectors.protocol import Event, Gap, MembersChanged, SourceChanged
from backscroll.errors import StorageError
from backscroll.index.opening import storage_of
from backscroll.service.state import LiveState

LOOK_EVERY_SECONDS = 1.0

_KINDS: dict[str, Callable[..., Event]] = {
    kind.__name__: kind for kind in (Gap, MembersChanged, SourceChanged)
}


class Relay:
    """It only hastens a revocation. Without it, a replica's answers still expire in a minute."""

    def __init__(self, state: LiveState, notice: Callable[[str, Event], None]) -> None:
        self._state = state
        self._notice = notice
        self._unsent: deque[tuple[str, Event]] = deque()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)

    def start_if_needed(self) -> None:
        if not self._thread.ident and storage_of(self._state.settings).has_replicas:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def send(self, connection: str, event: Event) -> None:
        """It does not wait."""
        if storage_of(self._state.settings).has_replicas:
            self._unsent.append((connection, event))

    def _run(self) -> None:
        while True:
            with suppress(StorageError):  # calls and the election report an outage
                self._exchange()
            if self._stopping.wait(LOOK_EVERY_SECONDS):
                return

    def _exchange(self) -> None:
        settings = self._state.settings
        if not (storage := storage_of(settings)).has_replicas:
            return
        with storage.inbox("members") as inbox:
            for connection in settings.connections:
                self._notice(connection, Gap())  # for what was sent while it had no inbox
            while not self._stopping.wait(LOOK_EVERY_SECONDS) and self._state.settings is settings:
                if news := [self._unsent[place] for place in range(len(self._unsent))]:
                    inbox.send(lambda: _encode(news))
                    for _ in news:
                        self._unsent.popleft()
                for note in inbox.take():
                    for connection, kind, fields in json.loads(note):
                        # A later release may send a kind that this one does not know.
                        self._notice(connection, _KINDS[kind](*fields) if kind in _KINDS else Gap())


def _encode(news: list[tuple[str, Event]]) -> str:
    return json.dumps([(name, type(event).__name__, astuple(event)) for name, event in news])
