"""The live status as a locked file."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

from backscroll.index.live_status import LiveStatus, LiveStatusPublisher, parse_live_status

STATUS_FILE = "live.json"


def read_live_status(folder: Path) -> LiveStatus:
    path = folder / STATUS_FILE
    with suppress(OSError, ValueError, LookupError, TypeError):
        for _ in range(2):  # it is also unlocked just after being replaced
            with path.open("rb") as file:
                if _is_locked(file):
                    return parse_live_status(file.read())
    return LiveStatus()


def _is_locked(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


class LiveStatusFile(LiveStatusPublisher):
    def __init__(self, folder: Path) -> None:
        self._path = folder / STATUS_FILE
        self._descriptor: int | None = None

    def _write(self, text: str) -> None:
        draft = self._path.with_suffix(".new")
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(draft, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)
        earlier, self._descriptor = self._descriptor, descriptor
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(descriptor, text.encode())
            draft.replace(self._path)
        finally:
            if earlier is not None:  # after a failure too, so that the old file is not believed
                os.close(earlier)

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None
