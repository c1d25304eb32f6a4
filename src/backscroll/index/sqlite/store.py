"""The data folder: its files, opened as needed and checked against each other."""

import json
from collections.abc import Callable, Collection
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from backscroll.errors import StorageError
from backscroll.index.database import Mode
from backscroll.index.marks import read_mark
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.index.sqlite.lock import WriterLock, open_upgraded
from backscroll.index.sqlite.losses import (
    Register,
    check_ledger,
    department_files,
    inspect,
    save_spare,
)
from backscroll.index.sqlite.site_files import (
    AUDIT_FILE,
    LEDGER_FILE,
    AuditFile,
    LedgerFile,
)
from backscroll.index.store import Lag, Storage, Store

BACKGROUND_CACHE_KB = 2000

File = TypeVar("File", SqliteIndex, LedgerFile)


def _identity(path: Path, mode: Mode) -> object:
    """It changes when a file is replaced or emptied, and for a reader with each ledger write."""
    try:
        status = path.stat()
    except OSError:
        return None
    follows_writes = mode == "read" and path.name == LEDGER_FILE
    return status.st_ino, status.st_size > 0, follows_writes and status.st_mtime_ns


class SqliteStore(Store):
    def __init__(self, storage: Storage, mode: Mode, *, background: bool) -> None:
        super().__init__(storage, mode, background=background)
        self.folder = storage.folder
        self._indexes: dict[str, SqliteIndex] = {}
        self._ledger: LedgerFile | None = None
        self._identities: dict[Path, object] = {}
        self._lock = WriterLock(self.folder)
        self.lock = self._lock if mode == "write" else nullcontext()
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
    def ledger(self) -> LedgerFile:
        if self._ledger is not None and self._replaced(self._ledger.database):
            self._ledger.close()
            self._ledger = None
        if self._ledger is None:
            with self.lock:
                check_ledger(self.folder)
                self._ledger = self._open(LedgerFile, self.folder / LEDGER_FILE)
        return self._ledger

    @property
    def _register(self) -> Register:
        return Register(self.ledger.database)

    def index(self, department: str) -> SqliteIndex:
        if department in self._indexes and self._replaced(self._indexes[department].database):
            self._indexes.pop(department).close()
        if department not in self._indexes:
            with self.lock:
                self._indexes[department] = self._open_index(self.folder / f"{department}.db")
        return self._indexes[department]

    def _open_index(self, path: Path) -> SqliteIndex:
        # Moving a file away is how an operator asks for it to be built afresh.
        afresh = False
        if self.mode != "read" and not self.background:
            afresh = self._register.begin_if_missing(path)
        else:
            with closing(inspect(path)) as found:
                if not found.on_disk:
                    self._register.require(found)
        lost = afresh and self._register.expects(path)
        index = self._open(SqliteIndex, path)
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
                file.database.limit_cache(BACKGROUND_CACHE_KB)
            return file

        return open_upgraded(path, attempt, lambda: kind(path, "write").close())

    def _replaced(self, database: SqliteDatabase) -> bool:
        """Whether a file appeared, went or was restored since a long-lived store opened it."""
        if self.mode != "read" and not self.background:
            return False
        opened = self._identities[database.path] if database.on_disk else None
        return opened != _identity(database.path, self.mode) or database.disturbed

    def audit(self) -> AuditFile:
        return AuditFile(self.folder, self.mode, locked=self._lock.held or self.mode == "rehearse")

    def departments(self) -> list[str]:
        return sorted({path.stem for path in department_files(self.folder)} | self._indexes.keys())

    def lag(self, department: str) -> Lag | None:
        index = self.index(department)  # first, as opening it may reopen the ledger
        return self._register.lag(index.database)

    def adopt(self, department: str) -> None:
        with self.lock:
            self._register.enter(self.index(department).database, rebuilt=True)

    def check_audit(self, *, thoroughly: bool = False) -> None:
        with closing(inspect(self.folder / AUDIT_FILE)) as audit:
            self._register.check(audit)
            if thoroughly:
                audit.check()

    def seal(self, removed_from: Collection[str] = ()) -> None:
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
