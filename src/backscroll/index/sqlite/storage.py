"""The data folder as a site's storage."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from backscroll.findings import Finding, guarded
from backscroll.index.audit import AuditLog
from backscroll.index.database import Mode
from backscroll.index.filesystem import shared_file_system
from backscroll.index.folder_checks import SUBJECT, free_space, writable_ancestor
from backscroll.index.ledger import Ledger
from backscroll.index.live_status import LiveStatus
from backscroll.index.sqlite.backup import back_up
from backscroll.index.sqlite.inbox import FileInbox
from backscroll.index.sqlite.key_values import KeyValueFiles
from backscroll.index.sqlite.leftovers import LEFT_FILE
from backscroll.index.sqlite.live_status import LiveStatusFile, read_live_status
from backscroll.index.sqlite.lock import WriterLock
from backscroll.index.sqlite.losses import check_finished, check_ledger
from backscroll.index.sqlite.recovery import LedgerRecovery
from backscroll.index.sqlite.site_files import AUDIT_FILE, LEDGER_FILE, AuditFile, LedgerFile
from backscroll.index.sqlite.store import SqliteStore
from backscroll.index.store import Backup, Storage

AMPLE_FREE_BYTES = 1_000_000_000


class SqliteStorage(Storage):
    ledger_name, audit_name = LEDGER_FILE, AUDIT_FILE
    has_replicas = False

    @property
    def exists(self) -> bool:
        return self.folder.is_dir()

    def open(self, mode: Mode, *, background: bool = False) -> SqliteStore:
        return SqliteStore(self, mode, background=background)

    def holds(self, department: str) -> bool:
        return (self.folder / f"{department}.db").exists()

    def open_ledger(self, mode: Mode) -> Ledger:
        if mode == "write":
            check_ledger(self.folder)  # or an empty ledger would take a lost one's place
        return LedgerFile(self.folder / LEDGER_FILE, mode, locked=False)

    def audit_for_logging(self, opened: AuditLog | None) -> AuditLog:
        # Anew if the file was moved, removed or restored, or calls would go to the old one.
        if isinstance(opened, AuditFile) and opened.is_at(self.folder):
            return opened
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return AuditFile(self.folder, "write")

    def claim(self, job: str, *, wait: bool = True) -> AbstractContextManager[object]:
        return self.scratch.job(job, wait=wait)

    @contextmanager
    def inbox(self, kind: str) -> Iterator[FileInbox]:
        with self.scratch.file(kind) as path:
            yield FileInbox(self.scratch, kind, path)

    def lead(self) -> AbstractContextManager[None]:
        return nullcontext()

    def renew_lead(self) -> bool:
        return True

    def key_values(self, kind: str) -> KeyValueFiles:
        return KeyValueFiles(self.folder / kind)

    def live_status(self) -> LiveStatus:
        return read_live_status(self.folder)

    def live_status_publisher(self) -> LiveStatusFile:
        return LiveStatusFile(self.folder)

    def caution(self) -> str | None:
        if kind := shared_file_system(self.folder):
            return (
                f"{self.folder} is on a shared file system ({kind}), so the slower rollback "
                "journal is used; a local disk or a Docker named volume is safer."
            )
        return self._left_behind()

    def is_superseded(self) -> bool:
        return os.access(f"{self.folder}/{LEFT_FILE}", os.F_OK)  # every search asks

    def _left_behind(self) -> str | None:
        if self.is_superseded():
            note = self.folder / LEFT_FILE
            return (
                "This site was copied to PostgreSQL, and these files know nothing that was deleted "
                f"or forgotten there; run `backscroll transfer --back`, or delete {note} to go on "
                "from them."
            )
        return None

    def examine(self) -> Iterator[Finding]:
        yield from guarded(SUBJECT, self._examine_folder())
        yield from guarded("data files", self._examine_files())

    def _examine_folder(self) -> Iterator[Finding]:
        folder = self.folder
        if kind := shared_file_system(writable_ancestor(folder)):
            advice = "which is slower and less safe; use a local disk or a Docker named volume."
            problem = f"{folder} is on a shared file system ({kind}), {advice}"
            yield Finding("warning", SUBJECT, problem)
        largest = max((file.stat().st_size for file in folder.glob("*.db")), default=0)
        yield free_space(folder, max(AMPLE_FREE_BYTES, largest))

    def _examine_files(self) -> Iterator[Finding]:
        with self.open("read") as store:
            store.check_audit()
        if warning := self._left_behind():
            yield Finding("warning", "data files", warning)
        else:
            yield Finding("ok", "data files", "neither the ledger nor the audit log is lost")

    def back_up(self, departments: Iterable[str], folder: Path) -> Backup:
        return back_up(self.folder, departments, folder)

    @contextmanager
    def recovery(self) -> Iterator[LedgerRecovery | None]:
        with WriterLock(self.folder):
            check_finished(self.folder)
            recovery = LedgerRecovery(self.folder)
            yield recovery if recovery.needed else None
