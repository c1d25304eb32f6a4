"""What the service builds from the configuration, and builds again when that changes."""

import logging
import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backscroll.config import Settings, load_settings
from backscroll.config.loading import read_dotenv, read_text
from backscroll.directory import Directory
from backscroll.erp import LiveTools
from backscroll.errors import UsageError, describe_error
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval.searcher import Searcher
from backscroll.scheduler import Schedule
from backscroll.scope.access import Tokens
from backscroll.scope.redaction import Redactor
from backscroll.service.revocations import Doubt, doubt_everything, find_doubt

log = logging.getLogger("backscroll")


class State:
    def __init__(
        self, settings: Settings, earlier: "State | None" = None, doubt: Doubt | None = None
    ) -> None:
        """With a `doubt`, the settings stand in for files that do not load."""
        self.doubt = doubt
        self.settings = settings
        self.tokens = Tokens(settings, strict=doubt is None)
        self.schedule = Schedule(settings.schedule, settings.zone)
        self.redactor = Redactor(settings.redact)
        readers = Readers(storage_of(settings), background=True)
        self.searcher = Searcher(settings, readers=readers)
        self.directory = Directory(settings, readers)
        self.erp: LiveTools = LiveTools(settings, earlier.erp if earlier else None)
        self.users = 0

    def warn_of_closed_departments(self) -> None:
        for name, department in self.settings.departments.items():
            if department.token_env and not self.settings.optional_secret(department.token_env):
                log.warning("%s is not set, so %s is closed.", department.token_env, name)
        if not self.tokens:
            log.warning("No department has a token, so all calls over HTTP are refused.")


def _storage_rules(settings: Settings) -> set[tuple[str, ...]]:
    return {
        *(("redact", pattern) for pattern in settings.redact),
        *(
            ("exclude", name, pattern)
            for name, department in settings.departments.items()
            for pattern in settings.exclude + department.exclude
        ),
    }


class LiveState:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._stamp = self._files_stamp()
        self._state = State(load_settings(file))
        self._loaded_text = read_text(file)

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

    @property
    def settings(self) -> Settings:
        """The settings in force. It is the same object until the files change."""
        with self.current() as state:
            return state.settings

    def _reload_if_changed(self) -> None:
        stamp = self._files_stamp()
        if stamp == self._stamp:
            return
        self._stamp, old = stamp, self._state
        try:
            text = read_text(self._file)
            self._state, self._loaded_text = State(load_settings(self._file), old), text
        except Exception as error:
            log.error("The earlier configuration stays in force. %s", describe_error(error))
            self._fall_back(old)
        else:
            log.info("The configuration changed, and was loaded again.")
            self._state.warn_of_closed_departments()
            if _storage_rules(self._state.settings) - _storage_rules(old.settings):
                log.warning(
                    "What a new `redact` or `exclude` rule covers can be found until the next "
                    "sync; run `backscroll sync` to apply it now."
                )
        self._close_if_done(old)

    def _fall_back(self, old: State) -> None:
        """Keep the earlier settings, with today's secrets and without what may be revoked."""
        old.doubt = doubt = doubt_everything(old.settings)  # which stands if the rest fails
        dotenv: dict[str, str] = {}
        with suppress(UsageError, OSError):
            dotenv = read_dotenv(self._file.with_name(".env"))
        if postgres := old.settings.postgres:  # or its loss would keep the old tokens in force too
            dotenv[postgres.url_env] = old.settings.secret(postgres.url_env)
        with suppress(UsageError):
            doubt = find_doubt(old.settings, self._loaded_text, read_text(self._file))
        with suppress(UsageError):
            settings = Settings.build(tomllib.loads(self._loaded_text), self._file, dotenv)
            self._state = State(settings, old, doubt)
        self._state.warn_of_closed_departments()
        if closed := sorted(doubt.departments & old.settings.departments.keys()):
            log.error("Closed until the file is corrected: %s.", ", ".join(closed))

    def _close_if_done(self, state: State) -> None:
        if state is not self._state and not state.users:
            state.directory.close()
            state.searcher.close()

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
        self._state.directory.close()
        self._state.searcher.close()
        self._state.erp.close()
