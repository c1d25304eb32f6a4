"""The writers' lock, which is held for one commit or one migration at a time."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from backscroll.errors import Busy, StorageError
from backscroll.index.scratch import busy, try_lock, unwritable
from backscroll.index.sqlite.database import Outdated

LOCK_FILE = "writer.lock"
QUEUE_FILE = "writer.queue"
# Long enough for `reindex`, or for compacting a large file.
WAIT_SECONDS = 600.0
POLL_SECONDS = 0.002
# A writer migrates every file before it does anything else, so a reader's wait is short.
UPGRADE_WAIT_SECONDS = 5.0

T = TypeVar("T")


class WriterLock:
    """Excludes other threads and processes. It nests, and each thread needs its own.

    A writer holds a second lock while it waits, so that a backfill cannot take the first again
    before a waiting writer has had its turn.
    """

    def __init__(self, folder: Path, wait_seconds: float = WAIT_SECONDS) -> None:
        self._folder = folder
        self._wait_seconds = wait_seconds
        self._depth = 0

    @property
    def held(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> None:
        if not self._depth:
            give_up = time.monotonic() + self._wait_seconds
            try:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                queue = self._acquire(QUEUE_FILE, give_up)
                try:
                    self._descriptor = self._acquire(LOCK_FILE, give_up)
                finally:
                    os.close(queue)
            except OSError as error:
                raise unwritable(self._folder, error) from None
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            os.close(self._descriptor)

    def _acquire(self, name: str, give_up: float) -> int:
        descriptor = os.open(self._folder / name, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            while not try_lock(descriptor):
                if time.monotonic() >= give_up:
                    raise busy(self._folder)
                time.sleep(POLL_SECONDS)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor


def open_upgraded(path: Path, open_file: Callable[[], T], migrate: Callable[[], None]) -> T:
    """Open a file without the lock. If it is outdated, take the lock and migrate it first."""
    give_up = time.monotonic() + UPGRADE_WAIT_SECONDS
    while True:
        try:
            return open_file()
        except Outdated:
            pending = f"{path} must be upgraded from an earlier release's format"
        try:
            with WriterLock(path.parent, wait_seconds=0):
                migrate()
        except Busy:
            if time.monotonic() > give_up:
                raise StorageError(
                    f"{pending}, and another run holds the lock; try again when that ends."
                ) from None
            time.sleep(0.05)
        except StorageError as error:
            raise StorageError(f"{pending}, which needs a writable disk. {error}") from None
