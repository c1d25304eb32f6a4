"""The data folder: its files, opened as needed and checked against each other."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Self, TypeVar

from backscroll.errors import StorageError
from backscroll.index.audit import AUDIT_FILE, AuditLog
from backscroll.index.database import Database, Mode
from backscroll.index.department import Index
from backscroll.index.ledger import LEDGER_FILE, Ledger
from backscroll.index.lock import WriterLock, open_upgraded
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


def _identity(path: Path, mode: Mode) -> object:
    """It changes when a file is replaced or emptied, and for a reader with each ledger write."""
    try:
        status = path.stat()
    except OSError:
        return None
    follows_writes = mode == "read" and path.name == LEDGER_FILE
    return status.st_ino, status.st_size > 0, follows_writes and status.st_mtime_ns


class Store:
    """One thread's connections. Writers hold `lock` for each transaction, and no longer."""

    def __init__(self, folder: Path, mode: Mode, *, background: bool = False) -> None:
        """A `background` writer opens files as needed, and never replaces one that was lost."""
        self.folder = folder
        self.mode = mode
        self.background = background
        self.warnings: list[str] = []  # of losses that a writer carried on from
        self._indexes: dict[str, Index] = {}
        self._ledger: Ledger | None = None
        self._identities: dict[Path, object] = {}
        self._lock = WriterLock(folder)
        self.lock: AbstractContextManager[None] = self._lock if mode == "write" else nullcontext()
        if mode == "write" and not background:
            try:
                with self.lock:
                    self._open_everything()
            except BaseException:
                self.close()
                raise

    def _open_everything(self) -> None:
        """Migrate every file at once, so that no reader has to wait for the lock to do it."""
        register, path = self._register, self.folder / AUDIT_FILE
        try:
            register.begin_if_missing(path)
            with closing(self.audit()) as audit:
                lost = register.lag(audit.database) is not None
                register.enter(audit.database, rebuilt=lost)
            if lost:
                self.warnings.append(f"{path} was lost or restored, so it may lack earlier calls.")
        except StorageError as error:
            self.warnings.append(str(error))
        for department in self.departments():
            with suppress(StorageError):  # it is raised again to whoever needs that file
                index = self.index(department)
                # A run that was killed never said whether it removed anything.
                if register.unsealed and not self.lag(department):
                    register.enter(index.database, removed=True)
        with suppress(StorageError):  # a full disk is reported by the run's first real write
            register.unsealed = True

    @property
    def ledger(self) -> Ledger:
        if self._ledger is not None and self._replaced(self._ledger.database):
            self._ledger.close()
            self._ledger = None
        if self._ledger is None:
            with self.lock:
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
            with self.lock:
                self._indexes[department] = self._open_index(self.folder / f"{department}.db")
        return self._indexes[department]

    def _open_index(self, path: Path) -> Index:
        # Moving a file away is how an operator asks for it to be built afresh.
        afresh = False
        if self.mode != "read" and not self.background:
            afresh = self._register.begin_if_missing(path)
        else:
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
            self._identities[path] = _identity(path, self.mode)
            file = kind(path, self.mode)
            if self.background:
                self._identities[path] = _identity(path, self.mode)  # it may have just been made
                file.database.use_small_cache()
            return file

        return open_upgraded(path, attempt, lambda: kind(path, "write").close())

    def _replaced(self, database: Database) -> bool:
        """Whether a file appeared, went or was restored since a long-lived store opened it."""
        if self.mode != "read" and not self.background:
            return False
        opened = self._identities[database.path] if database.on_disk else None
        return opened != _identity(database.path, self.mode) or database.disturbed

    def audit(self) -> AuditLog:
        """The caller closes it."""
        return AuditLog(self.folder, self.mode, locked=self._lock.held or self.mode == "rehearse")

    def departments(self) -> list[str]:
        """Every department with a file, whether or not it is still configured."""
        return sorted({path.stem for path in department_files(self.folder)} | self._indexes.keys())

    def lag(self, department: str) -> Lag | None:
        """How the department's file is behind the ledger's record. Call it before any snapshot."""
        index = self.index(department)  # first, as opening it may reopen the ledger
        return self._register.lag(index.database)

    def check_current(self, department: str) -> str | None:
        """Refuse a restored file that holds removed text, and warn of one that is just behind."""
        lag = self.lag(department)
        if lag and lag.misses_removals:
            raise StorageError(lag.message)
        return lag and lag.message

    def adopt(self, department: str) -> None:
        """Accept a restored file, once what the ledger knows has been applied to it."""
        with self.lock:
            self._register.enter(self.index(department).database, rebuilt=True)

    def check_audit(self, *, thoroughly: bool = False) -> None:
        """Raise if the audit log has lost calls."""
        with closing(inspect(self.folder / AUDIT_FILE)) as audit:
            self._register.check(audit)
            if thoroughly:
                audit.check()

    def seal(self, removed_from: Collection[str] = ()) -> None:
        """Record what this run wrote. `removed_from` are departments whose text was removed."""
        with self.lock:
            ledger_mark = save_spare(self.ledger)
            for department, index in list(self._indexes.items()):
                database = index.database
                with suppress(StorageError):  # a file that cannot be written has been reported
                    if (database.written or not read_mark(database)) and not self.lag(department):
                        removed = department in removed_from or index.sources.withdrew
                        self._register.enter(database, removed=removed)
                        index.sources.withdrew = False
                    if read_mark(database, "ledger") != ledger_mark:
                        database.set_setting("ledger", json.dumps(ledger_mark))
            if not self.background:
                self._register.unsealed = False

    def close(self) -> None:
        for index in self._indexes.values():
            index.close()
        if self._ledger is not None:
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
