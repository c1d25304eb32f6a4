"""A PostgreSQL database as a site's storage. The data folder holds only scratch files.

The database is backed up and restored whole, so its schemas cannot fall behind each other.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.findings import Finding, guarded
from backscroll.index.audit import AuditLog
from backscroll.index.database import Mode
from backscroll.index.folder_checks import SUBJECT, free_space
from backscroll.index.ledger import Ledger
from backscroll.index.live_status import LiveStatus
from backscroll.index.postgres.arrival import check_finished, check_nothing_left_behind
from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.department import PostgresIndex
from backscroll.index.postgres.examining import examine_server
from backscroll.index.postgres.key_values import KeyValueTable
from backscroll.index.postgres.leading import lead, renew_lead
from backscroll.index.postgres.locks import AdvisoryLock, writers_lock
from backscroll.index.postgres.running import (
    LiveStatusRow,
    TableInbox,
    open_inbox,
    read_live_status,
)
from backscroll.index.postgres.schema import AUDIT, LEDGER, department_layout, stored_departments
from backscroll.index.postgres.server import Server, server_at
from backscroll.index.sqlite.leftovers import leftovers
from backscroll.index.store import Backup, Storage, Store


class AuditTable(AuditLog):
    def __init__(self, server: Server, mode: Mode) -> None:
        super().__init__(PostgresDatabase(server, AUDIT, mode, shared=True))


def _copy_in(folder: Path) -> str:
    return (
        f"{folder} holds a copy of the site that nothing written to PostgreSQL reaches; take "
        "[postgres] out of the configuration to use it, or delete its files."
    )


class PostgresStorage(Storage):
    ledger_name, audit_name = LEDGER.schema, AUDIT.schema
    has_replicas = True

    def __init__(self, folder: Path, url: str) -> None:
        super().__init__(folder)
        self.server = server_at(url)

    def open(self, mode: Mode, *, background: bool = False) -> "PostgresStore":
        return PostgresStore(self, mode, background=background)

    def departments(self) -> list[str]:
        with self.server.connection() as connection:
            return stored_departments(connection)

    def each_department(self) -> Iterator[PostgresDatabase]:
        for name in self.departments():
            yield PostgresDatabase(self.server, department_layout(name), "read")

    def holds(self, department: str) -> bool:
        return department in self.departments()

    def open_ledger(self, mode: Mode) -> Ledger:
        return Ledger(PostgresDatabase(self.server, LEDGER, mode))

    def audit_for_logging(self, opened: AuditLog | None) -> AuditLog:
        return AuditTable(self.server, "write")

    def claim(self, job: str, *, wait: bool = True) -> AbstractContextManager[object]:
        return AdvisoryLock(self.server, f"job {job}", wait_ms=None if wait else 0)

    def inbox(self, kind: str) -> AbstractContextManager[TableInbox]:
        return open_inbox(self.server, kind)

    def lead(self) -> AbstractContextManager[None]:
        return lead(self.server)

    def renew_lead(self) -> bool:
        return renew_lead(self.server)

    def key_values(self, kind: str) -> KeyValueTable:
        return KeyValueTable(self.server, kind)

    def live_status(self) -> LiveStatus:
        return read_live_status(self.server)

    def live_status_publisher(self) -> LiveStatusRow:
        return LiveStatusRow(self.server)

    def caution(self) -> str | None:
        if (left := leftovers(self.folder)) and not left.transferred:
            return _copy_in(self.folder)
        return None

    def examine(self) -> Iterator[Finding]:
        yield from guarded(SUBJECT, self._examine_folder())
        findings = list(guarded("PostgreSQL", examine_server(self.server)))
        yield from findings
        if all(finding.status != "failed" for finding in findings):
            yield from guarded("schemas", self._examine_schemas())

    def _examine_folder(self) -> Iterator[Finding]:
        yield free_space(self.folder)
        if (left := leftovers(self.folder)) and left.transferred:
            warning = (
                f"{self.folder} still holds the files that were transferred, with text that later "
                "deletions do not erase; delete them once `backscroll verify` passes."
            )
            yield Finding("warning", SUBJECT, warning)
        elif left:
            yield Finding("warning", SUBJECT, _copy_in(self.folder))

    def _examine_schemas(self) -> Iterator[Finding]:
        with self.open("read") as store:
            store.ledger.check()
            store.check_audit()
        yield Finding("ok", "schemas", "the ledger and the audit log can be read")

    def remnants(self) -> list[str]:
        places = ["PostgreSQL's dead rows, write-ahead log and stand-bys (see docs/postgres.md)"]
        return places + [f"the files in {self.folder}"] * (leftovers(self.folder) is not None)

    def back_up(self, departments: Iterable[str], folder: Path) -> Backup:
        raise UsageError(
            "This site is in PostgreSQL; back its whole database up with `pg_dump --format=custom`."
        )

    def recovery(self) -> AbstractContextManager[None]:
        with self.open("read") as store:
            store.ledger.check()  # which says what to do if it is lost
        return nullcontext()


class PostgresStore(Store):
    storage: PostgresStorage

    def __init__(
        self, storage: PostgresStorage, mode: Mode, *, background: bool, beside_files: bool = False
    ) -> None:
        """Unless `beside_files`, it refuses to stand in for a site that is still in files."""
        super().__init__(storage, mode, background=background)
        self._indexes: dict[str, PostgresIndex] = {}
        self._ledger: Ledger | None = None
        self._beside_files = beside_files
        self.lock = writers_lock(storage.server) if mode == "write" else nullcontext()
        if mode != "read" and not background:
            self._check_arrival()

    def _check_arrival(self) -> None:
        storage = self.storage
        ledger = storage.open_ledger("read")
        check_finished(ledger)  # every time, as a transfer may begin while a service runs
        if not self._beside_files:
            check_nothing_left_behind(storage.folder, ledger, storage.each_department())
            self._beside_files = True

    @property
    def ledger(self) -> Ledger:
        self._check_arrival()
        if self._ledger is None:
            self._ledger = self.storage.open_ledger(self.mode)
        return self._ledger

    def index(self, department: str) -> PostgresIndex:
        if department not in self._indexes:
            self._check_arrival()
            with self.lock:
                if self.mode == "write" and not self.background:
                    self._accept_loss(department)
                self._indexes[department] = PostgresIndex(
                    self.storage.server, department, self.mode
                )
        return self._indexes[department]

    def _accept_loss(self, department: str) -> None:
        """Dropping a schema is how an operator asks for it to be built afresh."""
        schema = department_layout(department).schema
        lost = "made_schemas WHERE name = ?1 AND name NOT IN (SELECT nspname FROM pg_namespace)"
        if self.ledger.database.rows(f"DELETE FROM {lost} RETURNING name", (schema,)):
            self.storage.server.prepared.discard(schema)
            self.warnings.append(
                f"{schema} was missing, so it is built afresh. Only a backup has its imported and "
                "plan-hidden history: restore that copy to keep them."
            )

    def audit(self) -> AuditLog:
        return AuditTable(self.storage.server, self.mode)

    def departments(self) -> list[str]:
        return self.storage.departments()

    def lag(self, department: str) -> None:
        return None

    def adopt(self, department: str) -> None:
        """No department lags."""

    def check_audit(self, *, thoroughly: bool = False) -> None:
        AuditTable(self.storage.server, "read").database.check()

    def seal(self, removed_from: Collection[str] = ()) -> None:
        """There is nothing to record."""

    def close(self) -> None:
        for index in self._indexes.values():
            index.close()
        if self._ledger is not None:
            self._ledger.close()
