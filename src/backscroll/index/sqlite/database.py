"""One SQLite file: opening, migrating, transactions and erasing."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from backscroll.errors import StorageError
from backscroll.index.database import Database, Mode, Row
from backscroll.index.filesystem import shared_file_system

APPLICATION_ID = 0x42534352  # "BSCR"
BUSY_TIMEOUT_MS = 30_000
# Emptying the log keeps writers out while it waits for readers, so it waits in short turns.
TRUNCATE_TURN_MS = 100
_READ_WRITE = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
_UNWRITABLE = (apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, apsw.IOError)


class Damaged(StorageError):
    """SQLite cannot make sense of a file."""


class Outdated(StorageError):
    """A file needs migrating, and whoever opened it does not hold the writers' lock."""


def _private_copy(original: apsw.Connection) -> apsw.Connection:
    """Copy a database to a temporary file that has no name, and close the original."""
    with closing(original):
        original.set_busy_timeout(BUSY_TIMEOUT_MS)
        copy = apsw.Connection("")
        with copy.backup("main", original, "main") as backup:
            backup.step()
    return copy


def _as_json(_cursor: apsw.Cursor, _number: int, items: Any) -> str:
    return json.dumps(items)


class SqliteDatabase(Database):
    def __init__(
        self,
        path: Path,
        migrations: Sequence[str],
        mode: Mode,
        *,
        without_backup: str = "move it away and sync again",
        locked: bool = True,
    ) -> None:
        """A missing file is created for writing, and otherwise stands in as an empty one.

        `locked` says whether a writer holds the writers' lock, which migrating needs.
        """
        self.path, self.name = path, str(path)
        self._remedy = f"restore it from a backup, or {without_backup}"
        self.mode = mode
        self._reads_only = mode in ("read", "inspect")
        self._may_migrate = locked and not self._reads_only
        self.on_disk = mode == "write" or path.exists()
        self._unguarded_at: object = None  # the files' state, if they are read without locks
        try:
            self._open(str(path) if self.on_disk else "", migrations)
        except StorageError as error:
            if not (self._reads_only and isinstance(error.__cause__, _UNWRITABLE)):
                raise
            self._open_unguarded(migrations)

    def _open(self, name: str, migrations: Sequence[str], flags: int = _READ_WRITE) -> None:
        try:
            if self.mode == "write" and not self.path.exists():
                # SQLite gives its journals the mode of the main file.
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self.connection = apsw.Connection(name, flags)
            if self.mode == "rehearse" and name:
                self.connection = _private_copy(self.connection)
        except (OSError, apsw.Error) as error:
            raise self._explain(error) from error
        try:
            self._prepare(migrations)
        except BaseException:
            self.connection.close()
            raise

    def _open_unguarded(self, migrations: Sequence[str]) -> None:
        """Read from a full or read-only disk, where the log's shared index cannot be made.

        Nothing can write there either, so it takes no locks. `disturbed` tells when that ends.
        """
        self._unguarded_at = state = self._file_state()
        _, log, journal = state
        # A log may hold commits. Under exclusive locking its index is kept in memory.
        option = "vfs=unix-none" if log or journal else "immutable=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        self._open(f"{self.path.absolute().as_uri()}?{option}", migrations, flags)

    def _file_state(self) -> list[tuple[int, int] | None]:
        states: list[tuple[int, int] | None] = []
        for suffix in ("", "-wal", "-journal"):
            try:
                status = Path(f"{self.path}{suffix}").stat()
                states.append((status.st_size, status.st_mtime_ns) if status.st_size else None)
            except OSError:
                states.append(None)
        return states

    @property
    def disturbed(self) -> bool:
        """Whether a file that is read without locks has been written to since it was opened."""
        return self._unguarded_at is not None and self._unguarded_at != self._file_state()

    @property
    def has_log(self) -> bool:
        """Whether it has a write-ahead log, with which no reader waits for a writer."""
        return bool(self.value("PRAGMA journal_mode") == "wal")

    @property
    def written(self) -> bool:
        return self.connection.total_changes() > 0

    def _prepare(self, migrations: Sequence[str]) -> None:
        if self._unguarded_at:
            self.run("PRAGMA locking_mode = EXCLUSIVE")
        self.connection.set_busy_timeout(BUSY_TIMEOUT_MS)
        # Otherwise a statement with a range or a limit is compiled again for each set of values.
        self.connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        version = self._check_format(len(migrations))
        if self._reads_only and self.on_disk and not version:
            # A writer is making the file.
            self.connection.close()
            self.connection, self.on_disk = apsw.Connection(""), False
        self.connection.convert_binding = _as_json
        if self.mode == "inspect" and version:
            return
        if 0 < version < len(migrations) and not self._may_migrate:
            raise Outdated(f"{self.path} is in an earlier release's format; run `backscroll sync`.")
        self.run("PRAGMA secure_delete = ON")
        if self.on_disk and not self._unguarded_at and self.mode != "rehearse":
            self._choose_journal()
        if self.mode == "write":
            # Message ids are random, so every batch touches pages all over their index.
            self.run("PRAGMA cache_size = -12000; PRAGMA wal_autocheckpoint = 8000")
            with suppress(OSError):  # a restored file may have come back open to others
                self.path.chmod(0o600)
        for number in range(version, len(migrations)):
            with self.transaction():
                if self.value("PRAGMA user_version") == number:  # unless another process was first
                    self.run(migrations[number])
                    self.run(f"PRAGMA application_id = {APPLICATION_ID}")
                    self.run(f"PRAGMA user_version = {number + 1}")

    def _check_format(self, newest: int) -> int:
        version, application, tables = self.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_user_version, pragma_application_id"
        )[0]
        if tables and application != APPLICATION_ID:
            raise StorageError(f"{self.path} is not Backscroll's; move it out of the data folder.")
        if version > newest:
            raise StorageError(
                f"{self.path} is in format {version} and this release reads up to {newest}; "
                "upgrade Backscroll, or restore a backup."
            )
        return int(version)

    def _choose_journal(self) -> None:
        if shared_file_system(self.path.parent):
            self.run("PRAGMA cache_spill = OFF")  # it would lock readers out until the commit
            # Readers too: one that kept the log open would bar every writer from leaving it.
            self.run("PRAGMA journal_mode = DELETE")
        elif self.mode == "write":
            self.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        try:
            return self.connection.execute(sql, values).fetchall()
        except apsw.Error as error:
            raise self._explain(error) from error

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        try:
            yield from self.connection.execute(sql, values)
        except apsw.Error as error:
            raise self._explain(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            self.connection.executemany(sql, rows).fetchall()
        except apsw.Error as error:
            raise self._explain(error) from error

    @property
    def has_settings(self) -> bool:
        """An audit log that only release 0.1.0 has written to has none."""
        return bool(self.value("SELECT 1 FROM sqlite_schema WHERE name = 'meta'"))

    def take_keys(self, table: str, count: int) -> int:
        return 1 + int(self.value("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)) or 0)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        outermost = not self.connection.in_transaction
        begin = "BEGIN IMMEDIATE" if self.mode == "write" else "BEGIN"
        self.run(begin if outermost else "SAVEPOINT step")
        try:
            yield
            self.run("COMMIT" if outermost else "RELEASE step")
        except BaseException:
            if self.connection.in_transaction:  # a full disk rolls back by itself
                self.run("ROLLBACK" if outermost else "ROLLBACK TO step; RELEASE step")
            raise

    def renew_snapshot(self) -> None:
        self.run("COMMIT; BEGIN")

    def release_removed(self, *, patient: bool = True) -> None:
        """Empty the write-ahead log, which holds old copies of pages."""
        timeout_ms = self.value("PRAGMA busy_timeout")
        give_up = time.monotonic() + (timeout_ms / 1000 if patient else 0)
        self.connection.set_busy_timeout(min(timeout_ms, TRUNCATE_TURN_MS))
        try:
            while self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                if time.monotonic() >= give_up:
                    raise StorageError(
                        f"Removed text may remain in {self.path}-wal, as a backup or another "
                        "reader is holding it; run `backscroll sync` again when that ends."
                    )
                time.sleep(2 * TRUNCATE_TURN_MS / 1000)
        finally:
            self.connection.set_busy_timeout(timeout_ms)

    def limit_cache(self, kilobytes: int) -> None:
        self.run(f"PRAGMA cache_size = -{kilobytes}")

    def check(self) -> None:
        if self.value("PRAGMA integrity_check(1)") != "ok":
            raise self._explain(apsw.CorruptError())

    def copy_to(self, target: Path) -> None:
        self.check()  # or a damaged file would take the place of its last good copy
        os.close(os.open(target, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        copy = apsw.Connection(str(target))
        try:
            with copy.backup("main", self.connection, "main") as backup:
                backup.step()
            copy.execute("PRAGMA journal_mode = DELETE").fetchall()
        except apsw.Error as error:
            raise self._explain(error, target) from error
        finally:
            copy.close()
        if self.disturbed:
            raise StorageError(f"{self.path} was written to while it was copied; run this again.")

    def close(self) -> None:
        self.connection.close()

    def _explain(self, error: Exception, path: Path | None = None) -> StorageError:
        path = path or self.path
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return Damaged(f"{path} is damaged; {self._remedy}.")
        if isinstance(error, apsw.FullError | apsw.IOError):
            return StorageError(
                f"The disk that holds {path} is full or failing ({error}); free some space and "
                "run again, as nothing stored was lost."
            )
        if isinstance(error, apsw.BusyError):
            return StorageError(f"{path} is held by another program; try again when that ends.")
        if isinstance(error, OSError | apsw.CantOpenError | apsw.ReadOnlyError):
            return StorageError(f"{path} cannot be opened ({error}); check its owner and its disk.")
        return StorageError(f"{path} gave an error ({error}); run `backscroll verify`.")
