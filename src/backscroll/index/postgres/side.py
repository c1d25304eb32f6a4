"""PostgreSQL's part in a transfer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.copying import LEDGER_TABLES, Tables
from backscroll.index.database import Database, Row
from backscroll.index.department import Index
from backscroll.index.ledger import Ledger
from backscroll.index.postgres.arrival import UNFINISHED
from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.department import PostgresIndex
from backscroll.index.postgres.locks import AdvisoryLock, writers_lock
from backscroll.index.postgres.schema import department_layout
from backscroll.index.postgres.storage import AuditTable, PostgresStorage, PostgresStore
from backscroll.index.store import Storage
from backscroll.index.transfer import Side

_COLUMNS = """
    SELECT attname, atttypid = CAST('boolean' AS regtype) FROM pg_attribute
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped AND attname != 'rowid'"""


class PostgresTables(Tables):
    database: PostgresDatabase

    def _expressions(self, table: str) -> Mapping[str, str]:
        columns = self.database.rows(_COLUMNS, (table,))
        return {name: f"CAST({name} AS integer)" if flag else name for name, flag in columns}

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        self.database.copy(table, columns, rows)

    def _counter(self, table: str, key: str) -> int:
        sql = "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(?, ?) AS regclass))"
        taken = self.database.setting(f"last key of {table}")
        return max(int(self.database.value(sql, (table, key)) or 0), int(taken or 0))

    def set_last_key(self, table: str, key: str, last: int) -> None:
        self.database.run("SELECT setval(pg_get_serial_sequence(?, ?), ?)", (table, key, last))
        self.database.set_setting(f"last key of {table}", last)  # see `take_keys`


class DatabaseSide(Side):
    storage: PostgresStorage

    def __init__(self, storage: Storage) -> None:
        assert isinstance(storage, PostgresStorage)
        self.storage = storage
        self._server = storage.server

    def lock(self) -> AdvisoryLock:
        return writers_lock(self._server)

    def open_whole(self) -> PostgresStore:
        return PostgresStore(self.storage, "read", background=False, beside_files=True)

    def tables(self, database: Database) -> Tables:
        return PostgresTables(database)

    def departments(self) -> list[str]:
        return self.storage.departments()

    def unsound(self, problem: str) -> StorageError:
        return StorageError(problem)

    def occupied(self, problem: StorageError | None = None) -> BackscrollError:
        return problem or BackscrollError(
            "PostgreSQL holds data that the data folder may lack, so nothing was changed; give "
            "the address of an empty database."
        )

    def attempt(self) -> str | None:
        attempt: str | None = self.storage.open_ledger("read").database.setting(UNFINISHED)
        return attempt

    def begin(self, attempt: str) -> None:
        self.storage.open_ledger("write").database.set_setting(UNFINISHED, attempt)

    def open_index(self, department: str) -> PostgresIndex:
        return PostgresIndex(self._server, department, "write")

    def drop_index(self, department: str) -> None:
        schema, ledger = department_layout(department).schema, self.storage.open_ledger("write")
        with ledger.database.transaction():
            ledger.database.run(f'DROP SCHEMA IF EXISTS "{schema}" CASCADE')
            ledger.database.run("DELETE FROM made_schemas WHERE name = ?", (schema,))
        self._server.prepared.discard(schema)

    def load_vectors(self, index: Index, rows: Sequence[Row]) -> None:
        self.tables(index.database).load("embeddings", ("id", "hash", "crc", "vector"), rows)

    def open_audit(self) -> Database:
        return AuditTable(self._server, "write").database

    @contextmanager
    def finishing(self) -> Iterator[Ledger]:
        with closing(self.storage.open_ledger("write")) as ledger, ledger.database.transaction():
            for table in (*LEDGER_TABLES, "meta"):  # and the mark of being unfinished with it
                ledger.database.run(f"DELETE FROM {table}")
            yield ledger

    def note_direction(self, *, is_source: bool) -> None:
        """The data folder's note serves both."""
