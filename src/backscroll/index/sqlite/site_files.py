"""The two files that belong to no department: the ledger and the audit log."""

from functools import partial
from pathlib import Path

from backscroll.index.audit import AuditLog
from backscroll.index.database import Mode
from backscroll.index.ledger import Ledger
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.lock import open_upgraded
from backscroll.index.sqlite.schema import AUDIT_MIGRATIONS, LEDGER_MIGRATIONS

LEDGER_FILE = "ledger.sqlite"
AUDIT_FILE = "audit.sqlite"
RECOVER = "run `backscroll recover`, and repeat every `forget` that it cannot find"
AUDIT_BUSY_TIMEOUT_MS = 1000  # every call waits behind it


class LedgerFile(Ledger):
    database: SqliteDatabase

    def __init__(self, path: Path, mode: Mode, *, locked: bool = True) -> None:
        super().__init__(
            SqliteDatabase(path, LEDGER_MIGRATIONS, mode, without_backup=RECOVER, locked=locked)
        )
        if mode == "write":
            # Or a power cut could take back a forget rule, or leave it behind the other files.
            self.database.run("PRAGMA synchronous = FULL")


class AuditFile(AuditLog):
    database: SqliteDatabase

    def __init__(self, folder: Path, mode: Mode, *, locked: bool = False) -> None:
        """Calls are logged without the writers' lock. `locked` says that the caller holds it."""
        path = folder / AUDIT_FILE
        opener = partial(SqliteDatabase, path, AUDIT_MIGRATIONS)
        super().__init__(
            open_upgraded(
                path, lambda: opener(mode, locked=locked), lambda: opener("write").close()
            )
        )
        if mode == "write":
            # It only appends, so a writer's usual page cache would fill for nothing.
            self.database.run(
                f"PRAGMA busy_timeout = {AUDIT_BUSY_TIMEOUT_MS}; PRAGMA cache_size = 50"
            )
        self._opened = _place(path)

    def is_at(self, folder: Path) -> bool:
        return self._opened is not None and self._opened == _place(folder / AUDIT_FILE)


def _place(path: Path) -> tuple[Path, int] | None:
    return (path, path.stat().st_ino) if path.exists() else None
