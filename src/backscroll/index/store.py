"""The data folder: its files, opened as needed and checked against each other."""

import json
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self, TypeVar

from backscroll.errors import StorageError
from backscroll.index.audit import AUDIT_FILE, AuditLog
from backscroll.index.database import Database, Mode
from backscroll.index.department import Index
from backscroll.index.ledger import LEDGER_FILE, Ledger
from backscroll.index.lock import open_upgraded, writer_lock
from backscroll.index.losses import (
    Lag,
    Register,
    check_ledger,
    department_files,
    inspect,
    save_spare,
)
from backscroll.index.marks import read_mark

File = TypeVar("File", Index, Ledger)


def _identity(path: Path) -> object:
    """It changes when a file is replaced or emptied. The ledger's changes with any write."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size > 0, path.name == LEDGER_FILE and status.st_mtime_ns


class Store:
    def __init__(self, folder: Path, mode: Mode) -> None:
        self.folder = folder
        self.mode = mode
        self.warnings: list[str] = []  # of losses that a writer carried on from
        self._indexes: dict[str, Index] = {}
        self._ledger: Ledger | None = None
        self._identities: dict[Path, object] = {}
        self._cleanup = ExitStack()
        self.locked = mode == "write" or (mode == "rehearse" and folder.is_dir())
        if self.locked:
            self._cleanup.enter_context(writer_lock(folder))
        if mode == "write":
            try:
                self._open_everything()
            except BaseException:
                self.close()
                raise

    def _open_everything(self) -> None:
        """Migrate every file at once, since readers cannot while this holds the lock."""
        register, path = self._register, self.folder / AUDIT_FILE
        try:
            if path.exists():
                with closing(inspect(path)) as found:
                    register.require(found)
            with closing(self.audit()) as audit:
                lost = register.lag(audit.database) is not None
                register.enter(audit.database, rebuilt=lost)
            if lost:
                self.warnings.append(f"{path} was lost or restored, so it may lack earlier calls.")
        except StorageError as error:
            self.warnings.append(str(error))
        for department in self.departments():
            with suppress(StorageError):  # it is raised again to whoever needs that file
                self.index(department)

    @property
    def ledger(self) -> Ledger:
        if self._ledger is not None and self._replaced(self._ledger.database):
            self._ledger.close()
            self._ledger = None
        if self._ledger is None:
            check_ledger(self.folder)
            self._ledger = self._open(Ledger, self.folder / LEDGER_FILE)
        return self._ledger

    @property
    def _register(self) -> Register:
        return Register(self.ledger.database)

    def index(self, department: str) -> Index:
        if department in self._indexes and self._replaced(self._indexes[department].database):
            self._indexes.pop(department).close()
        if department not in self._indexes:
            self._indexes[department] = self._open_index(self.folder / f"{department}.db")
        return self._indexes[department]

    def _open_index(self, path: Path) -> Index:
        # Moving a file away is how an operator asks for it to be built afresh.
        afresh = self.mode != "read" and not path.exists()
        if not afresh:
            with closing(inspect(path)) as found:
                if not found.on_disk:
                    self._register.require(found)
        lost = afresh and self._register.expects(path)
        index = self._open(Index, path)
        if lost:
            self._register.enter(index.database, rebuilt=True)
            self.warnings.append(
                f"{path} was missing, so it is built afresh. Only a backup has its imported and "
                "plan-hidden history: restore that copy to keep them."
            )
        return index

    def _open(self, kind: Callable[[Path, Mode], File], path: Path) -> File:
        def attempt() -> File:
            self._identities[path] = _identity(path)
            return kind(path, self.mode)

        return open_upgraded(path, attempt, lambda: kind(path, "write").close())

    def _replaced(self, database: Database) -> bool:
        """A reader lives long enough to see a file appear, go, or be restored."""
        if self.mode != "read":
            return False
        opened = self._identities[database.path] if database.on_disk else None
        return opened != _identity(database.path) or database.disturbed

    def audit(self) -> AuditLog:
        """The caller closes it."""
        return AuditLog(self.folder, self.mode, locked=self.locked)

    def departments(self) -> list[str]:
        """Every department with a file, whether or not it is still configured."""
        return sorted({path.stem for path in department_files(self.folder)} | self._indexes.keys())

    def lag(self, department: str) -> Lag | None:
        """How the department's file is behind the ledger's record. Call it before any snapshot."""
        return self._register.lag(self.index(department).database)

    def check_current(self, department: str) -> str | None:
        """Refuse a restored file that holds removed text, and warn of one that is just behind."""
        lag = self.lag(department)
        if lag and lag.misses_removals:
            raise StorageError(lag.message)
        return lag and lag.message

    def adopt(self, department: str) -> None:
        """Accept a restored file, once what the ledger knows has been applied to it."""
        self._register.enter(self.index(department).database, rebuilt=True)

    def check_audit(self, *, thoroughly: bool = False) -> None:
        """Raise if the audit log has lost calls."""
        with closing(inspect(self.folder / AUDIT_FILE)) as audit:
            self._register.check(audit)
            if thoroughly:
                audit.check()

    def seal(self, removed_from: Collection[str] = ()) -> None:
        """Record what this run wrote. `removed_from` are departments whose text was removed."""
        ledger_mark = save_spare(self.ledger)
        for department, index in self._indexes.items():
            database = index.database
            with suppress(StorageError):  # a file that cannot be written has been reported
                if (database.written or not read_mark(database)) and not self.lag(department):
                    removed = department in removed_from or index.sources.withdrew
                    self._register.enter(database, removed=removed)
                if read_mark(database, "ledger") != ledger_mark:
                    database.set_setting("ledger", json.dumps(ledger_mark))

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
