"""The lock that keeps writers apart, and under which files are migrated."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from backscroll.errors import Busy, StorageError
from backscroll.index.database import Outdated

LOCK_FILE = "writer.lock"
# A writer migrates every file before it does anything else, so a reader's wait is short.
UPGRADE_WAIT_SECONDS = 5.0

T = TypeVar("T")


@contextmanager
def writer_lock(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(folder / LOCK_FILE, timeout=0, mode=0o600))
        except Timeout:
            raise Busy(
                f"Another Backscroll run is writing to {folder}; try again when it ends."
            ) from None
        except OSError as error:
            raise StorageError(
                f"{folder} cannot be written ({error.strerror}); check its owner and its "
                "disk, or set `data_dir`."
            ) from None
        yield


def open_upgraded(path: Path, open_file: Callable[[], T], migrate: Callable[[], None]) -> T:
    """Open a file without the lock. If it is outdated, take the lock and migrate it first."""
    give_up = time.monotonic() + UPGRADE_WAIT_SECONDS
    while True:
        try:
            return open_file()
        except Outdated:
            pending = f"{path} must be upgraded from an earlier release's format"
        try:
            with writer_lock(path.parent):
                migrate()
        except Busy:
            if time.monotonic() > give_up:
                raise StorageError(
                    f"{pending}, and another run holds the lock; try again when that ends."
                ) from None
            time.sleep(0.05)
        except StorageError as error:
            raise StorageError(f"{pending}, which needs a writable disk. {error}") from None
