"""The data folder: its files, opened as needed, and the lock that keeps writers apart."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from backscroll.errors import Busy, StorageError
from backscroll.index.database import Database, Mode
from backscroll.index.department import Index
from backscroll.index.ledger import Ledger

LEDGER_FILE = "ledger.sqlite"
AUDIT_FILE = "audit.sqlite"
LOCK_FILE = "writer.lock"
_DEPARTMENT_NAME = re.compile(r"\w[\w-]*")


def _identity(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


class Store:
    def __init__(self, folder: Path, mode: Mode) -> None:
        self.folder = folder
        self.mode = mode
        self._indexes: dict[str, Index] = {}
        self._ledger: Ledger | None = None
        self._identities: dict[Path, int | None] = {}
        self._cleanup = ExitStack()
        if mode == "write" or (mode == "rehearse" and folder.is_dir()):
            self._lock()

    def _lock(self) -> None:
        from filelock import FileLock, Timeout

        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._cleanup.enter_context(FileLock(self.folder / LOCK_FILE, timeout=0, mode=0o600))
        except Timeout:
            raise Busy(
                f"Another Backscroll run is writing to {self.folder}; try again when it ends."
            ) from None
        except OSError as error:
            raise StorageError(
                f"{self.folder} cannot be written ({error.strerror}); check its owner and its "
                "disk, or set `data_dir`."
            ) from None

    @property
    def ledger(self) -> Ledger:
        path = self.folder / LEDGER_FILE
        if self._ledger is not None and self._replaced(self._ledger.database):
            self._ledger.close()
            self._ledger = None
        if self._ledger is None:
            self._identities[path] = _identity(path)
            self._ledger = Ledger(path, self.mode)
        return self._ledger

    def index(self, department: str) -> Index:
        path = self.folder / f"{department}.db"
        if department in self._indexes and self._replaced(self._indexes[department].database):
            self._indexes.pop(department).close()
        if department not in self._indexes:
            self._identities[path] = _identity(path)
            self._indexes[department] = Index(path, self.mode)
        return self._indexes[department]

    def _replaced(self, database: Database) -> bool:
        """A reader lives long enough to see a file appear, go, or be restored."""
        opened = self._identities[database.path] if database.on_disk else None
        return self.mode == "read" and opened != _identity(database.path)

    def departments(self) -> list[str]:
        """Every department with a file, whether or not it is still configured."""
        names = {path.stem for path in self.folder.glob("*.db")}
        # Not `._dev.db` or `dev copy.db`, which a Mac or a person may leave beside them.
        return sorted(set(filter(_DEPARTMENT_NAME.fullmatch, names)) | self._indexes.keys())

    def close(self) -> None:
        with self._cleanup:
            for index in self._indexes.values():
                index.close()
            if self._ledger is not None:
                self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
