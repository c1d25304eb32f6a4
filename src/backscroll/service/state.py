"""What the service builds from the configuration, and builds again when that changes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backscroll.config import Settings, load_settings
from backscroll.erp import LiveTools
from backscroll.errors import UsageError
from backscroll.retrieval.searcher import Searcher
from backscroll.scheduler import Schedule
from backscroll.scope.access import Tokens
from backscroll.scope.redaction import Redactor

log = logging.getLogger("backscroll")


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tokens = Tokens(settings)
        self.schedule = Schedule(settings.schedule, settings.zone)
        self.redactor = Redactor(settings.redact)
        self.searcher = Searcher(settings)
        self.erp = LiveTools(settings)
        self.users = 0
        self.superseded_by_broken_file = False

    def close(self) -> None:
        self.searcher.close()
        self.erp.close()


class LiveState:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._stamp = self._files_stamp()
        self._state = State(load_settings(file))

    @contextmanager
    def current(self) -> Iterator[State]:
        """The files are looked at on every call, so that access ends the moment it is taken out."""
        with self._lock:
            self._reload_if_changed()
            state = self._state
            state.users += 1
        try:
            yield state
        finally:
            with self._lock:
                state.users -= 1
                self._close_if_done(state)

    def _reload_if_changed(self) -> None:
        stamp = self._files_stamp()
        if stamp == self._stamp:
            return
        self._stamp, old = stamp, self._state
        try:
            self._state = State(load_settings(self._file))
        except UsageError as error:
            old.superseded_by_broken_file = True
            log.error("The earlier configuration stays in force. %s", error)
        else:
            log.info("The configuration changed, and was loaded again.")
            self._close_if_done(old)

    def _close_if_done(self, state: State) -> None:
        if state is not self._state and not state.users:
            state.close()

    def _files_stamp(self) -> list[tuple[int, int, int] | None]:
        stamps: list[tuple[int, int, int] | None] = []
        for file in (self._file, self._file.with_name(".env")):
            try:
                status = file.stat()
                stamps.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError:
                stamps.append(None)
        return stamps

    def close(self) -> None:
        self._state.close()
