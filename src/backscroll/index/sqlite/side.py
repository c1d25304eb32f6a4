"""The data folder's part in a transfer."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.copying import Tables
from backscroll.index.database import Database, Row
from backscroll.index.department import Index
from backscroll.index.marks import advance_mark
from backscroll.index.scratch import unwritable
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.index.sqlite.leftovers import LEFT_FILE, LEFT_TEXT
from backscroll.index.sqlite.lock import WriterLock
from backscroll.index.sqlite.losses import (
    SPARE_FILE,
    UNFINISHED_FILE,
    Register,
    department_files,
    save_spare,
)
from backscroll.index.sqlite.site_files import LEDGER_FILE, AuditFile, LedgerFile
from backscroll.index.sqlite.storage import SqliteStorage
from backscroll.index.store import Store
from backscroll.index.transfer import Side


class SqliteTables(Tables):
    def _expressions(self, table: str) -> Mapping[str, str]:
        names = self.database.column("SELECT name FROM pragma_table_info(?)", (table,))
        return {name: name for name in names}

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self.database.run_many(sql, rows)

    def _counter(self, table: str, key: str) -> int:
        return self.database.take_keys(table, 0) - 1

    def set_last_key(self, table: str, key: str, last: int) -> None:
        self.database.run("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        self.database.run(
            "INSERT INTO sqlite_sequence SELECT name, ? FROM sqlite_schema"
            " WHERE name = ? AND sql LIKE '%AUTOINCREMENT%'",
            (last, table),
        )


class FolderSide(Side):
    def __init__(self, folder: Path) -> None:
        self.storage = SqliteStorage(folder)
        self._folder = folder

    def lock(self) -> WriterLock:
        return WriterLock(self._folder)

    def open_whole(self) -> Store:
        return self.storage.open("read")

    def tables(self, database: Database) -> Tables:
        return SqliteTables(database)

    def departments(self) -> list[str]:
        return [path.stem for path in department_files(self._folder)]

    def unsound(self, problem: str) -> StorageError:
        if self.attempt() is not None:
            return StorageError(problem)
        return StorageError(
            "The data folder cannot be transferred as it is; take [postgres] out of the "
            f"configuration while you mend it. {problem}"
        )

    def occupied(self, problem: StorageError | None = None) -> BackscrollError:
        return BackscrollError(
            f"{self._folder} holds data that PostgreSQL may lack, so nothing was changed; move its "
            "files away, or set another `data_dir`."
        )

    def attempt(self) -> str | None:
        path = self._folder / UNFINISHED_FILE
        return path.read_text() if path.exists() else None

    def begin(self, attempt: str) -> None:
        if attempt != self.attempt():
            self._write(UNFINISHED_FILE, attempt)
        # A running service then opens the ledger again, and finds the mark.
        self._remove(LEDGER_FILE)
        self._remove(SPARE_FILE)

    def open_index(self, department: str) -> SqliteIndex:
        return SqliteIndex(self._folder / f"{department}.db", "write")

    def drop_index(self, department: str) -> None:
        self._remove(f"{department}.db")

    def load_vectors(self, index: Index, rows: Sequence[Row]) -> None:
        assert isinstance(index, SqliteIndex)
        index.vectors.load_extension()
        index.database.run_many("INSERT INTO embeddings VALUES (?, ?, ?)", (r[:3] for r in rows))
        sql = "INSERT INTO vectors (rowid, vector) VALUES (?, vec_int8(?))"
        index.database.run_many(sql, ((row[0], row[3]) for row in rows))

    def open_audit(self) -> Database:
        return AuditFile(self._folder, "write", locked=True).database

    @contextmanager
    def finishing(self) -> Iterator[LedgerFile]:
        with closing(LedgerFile(self._folder / LEDGER_FILE, "write")) as ledger:
            with ledger.database.transaction():
                yield ledger
                advance_mark(ledger.database)
            # So that any file from before the transfer is refused as one that holds removed text.
            register, mark = Register(ledger.database), save_spare(ledger)
            with closing(AuditFile(self._folder, "write", locked=True)) as audit:
                register.enter(audit.database)
            for department in self.departments():
                with closing(self.open_index(department)) as index:
                    index.database.run("PRAGMA synchronous = FULL")
                    register.enter(index.database, removed=True)
                    index.database.set_setting("ledger", json.dumps(mark))
        self._remove(UNFINISHED_FILE)

    def note_direction(self, *, is_source: bool) -> None:
        if is_source:
            self._write(LEFT_FILE, LEFT_TEXT)
        else:
            self._remove(LEFT_FILE)

    def _write(self, name: str, text: str) -> None:
        try:
            (self._folder / name).touch(0o600)
            with (self._folder / name).open("w") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unwritable(self._folder, error) from None

    def _remove(self, name: str) -> None:
        try:
            # The file first: without its log it may be damaged, and SQLite drops a log without one.
            for suffix in ("", "-wal", "-shm", "-journal"):
                (self._folder / f"{name}{suffix}").unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self._folder, error) from None
