"""One schema in PostgreSQL. It holds a pooled connection only for a statement or a transaction."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count, islice
from typing import Any

import psycopg

from backscroll.errors import StorageError
from backscroll.index.database import Database, Mode, Row
from backscroll.index.postgres.dialect import translate
from backscroll.index.postgres.errors import explain
from backscroll.index.postgres.locks import check_fence, lock_key
from backscroll.index.postgres.schema import Layout, prepare
from backscroll.index.postgres.server import Connection, Server

PAGE_ROWS = 2000
# Statements of a writer. A plan that was made for a small table may read the whole of it, and the
# server plans again only after ANALYZE, which is late in a backfill and never comes in a dry run.
REPLAN_AFTER = 2000
_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = $1"
_WRITES = ("INSERT", "UPDATE", "DELETE")
_SEARCH_KEYS = ("generation", "vector_generation", "space", "dimensions", "grants_version")
_SEARCH_SETTINGS = f"SELECT key, value FROM meta WHERE key IN {_SEARCH_KEYS}"

_cursor_numbers = count()


def _bound(values: Sequence[Any]) -> list[Any]:
    return list(map(_storable, values))


def _storable(value: Any) -> Any:
    if type(value) is str:  # its text cannot hold a NUL, which a title or a cursor may
        return value.replace("\0", "\ufffd")
    if type(value) in (tuple, list):
        return _bound(value) if value and type(value[0]) is str else list(value)
    return value


class PostgresDatabase(Database):
    def __init__(self, server: Server, layout: Layout, mode: Mode, *, shared: bool = False) -> None:
        """A missing schema is made. Writers of a `shared` one neither take turns nor need locks."""
        self.name, self.mode = f"The schema {layout.schema}", mode
        self.schema = layout.schema
        self._server, self._layout, self._shared = server, layout, shared
        self._held: Connection | None = None
        self._copy: Connection | None = None  # whose temporary tables a rehearsal writes to
        self._unchanging: dict[str, list[Row]] = {}
        self._deferred_sql = ""
        self._deferred: list[Sequence[Any]] = []
        self.writes = 0  # counts whatever may have changed a row, except deferred statements
        prepare(server, layout)

    def another_reader(self) -> "PostgresDatabase":
        return PostgresDatabase(self._server, self._layout, "read")

    def _take(self) -> Connection:
        if self.mode == "rehearse":
            return self._copy or self._copy_tables()
        prepare(self._server, self._layout)
        connection = self._server.take(self.schema)
        try:
            if connection.schema != self.schema:
                # Nothing else is on the path, so no statement can reach another department.
                connection.schema = None
                connection.execute(f'SET search_path = "{self.schema}"', prepare=False)
                connection.schema = self.schema
        except BaseException:
            self._server.give_back(connection)
            raise
        return connection

    def _copy_tables(self) -> Connection:
        connection = self._server.take()
        try:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET search_path = pg_temp")
            for (table,) in connection.execute(_TABLES, (self.schema,)).fetchall():
                original = f'"{self.schema}".{table}'
                connection.execute(f"CREATE TEMP TABLE {table} (LIKE {original} INCLUDING ALL)")
                if table not in self._layout.not_rehearsed:
                    connection.execute(f"INSERT INTO {table} SELECT * FROM {original}")
            connection.execute("COMMIT")
        except BaseException:
            self._server.discard(connection)
            raise
        self._copy = connection
        return connection

    def _give_back(self, connection: Connection) -> None:
        if connection is not self._copy:
            self._server.give_back(connection)

    def _explain(self, error: psycopg.Error) -> StorageError:
        if isinstance(error, psycopg.errors.UndefinedTable):
            self._server.prepared.clear()  # dropped or being restored, so look again
        return explain(error)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend the connection, for what only PostgreSQL has. Write only inside a transaction."""
        try:
            if self._held is not None:
                self._flush(self._held)
                yield self._held
                return
            connection = self._take()
            try:
                yield connection
            finally:
                self._give_back(connection)
        except psycopg.Error as error:
            raise self._explain(error) from None

    def defer(self, sql: str, values: Sequence[Any]) -> None:
        """Run a write of this transaction later, with others, but before any other statement."""
        assert self._held is not None
        if sql != self._deferred_sql:
            with self.connection():
                self._deferred_sql = sql
        self._deferred.append(_bound(values))

    def _flush(self, connection: Connection) -> None:
        if self._deferred:
            rows, self._deferred = self._deferred, []
            connection.cursor().executemany(translate(self._deferred_sql), rows)

    def rows(self, sql: str, values: Sequence[Any] = (), *, binary: bool = False) -> list[Row]:
        if sql.startswith(_WRITES):
            self.writes += 1
            if self._held is None and self.mode == "write":
                with self.transaction():  # which checks the writer's locks
                    return self.rows(sql, values, binary=binary)
        with self.connection() as connection:
            connection.statements += self.mode != "read"
            if connection.statements >= REPLAN_AFTER:
                connection.statements = 0
                connection.execute("DISCARD PLANS", prepare=False)
            cursor = connection.execute(translate(sql), _bound(values), binary=binary)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Row]:
        if self._held is None:
            yield from self.rows(sql, values)
            return
        name = f"rows_{next(_cursor_numbers)}"  # one that is left open ends with the transaction
        self._run_once(f"DECLARE {name} CURSOR FOR {translate(sql)}", values)
        while page := self._run_once(f"FETCH {PAGE_ROWS} FROM {name}"):
            yield from page
        self._run_once(f"CLOSE {name}")

    def _run_once(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self.connection() as connection:
            cursor = connection.execute(sql, _bound(values), prepare=False)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = iter(rows)
        self.writes += 1
        if page := list(islice(rows, PAGE_ROWS)):
            with self.transaction() if self._held is None else nullcontext():
                while page:
                    with self.connection() as connection:
                        connection.cursor().executemany(translate(sql), map(_bound, page))
                    page = list(islice(rows, PAGE_ROWS))

    def copy(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        """Insert many rows, inside a transaction."""
        sql = f"""COPY {table} ("{'", "'.join(columns)}") FROM STDIN"""
        with self.connection() as connection, connection.cursor().copy(sql) as copy:
            for row in rows:
                copy.write_row(_bound(row))

    def unchanging(self, sql: str) -> list[Row]:
        """As `rows`, but asked only once in a reader's snapshot."""
        if self._held is None or self.mode != "read":
            return self.rows(sql)
        if (rows := self._unchanging.get(sql)) is None:
            rows = self._unchanging[sql] = self.rows(sql)
        return rows

    def setting(self, key: str) -> Any:
        if key in _SEARCH_KEYS:
            stored: dict[str, str] = dict(self.unchanging(_SEARCH_SETTINGS))
            return json.loads(stored.get(key, "null"))
        return json.loads(super().setting(key) or "null")

    def set_setting(self, key: str, value: Any) -> None:
        super().set_setting(key, json.dumps(value))

    def take_keys(self, table: str, count: int) -> int:
        last = int(self.setting(f"last key of {table}") or 0)
        self.set_setting(f"last key of {table}", last + count)
        return last + 1

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._held is not None:
            with self._savepoint():
                yield
            return
        with self.connection() as connection:
            takes_turn = self.mode == "write" and not self._shared
            begin = "BEGIN" if self.mode in ("write", "rehearse") else _SNAPSHOT
            if takes_turn:
                # A writer that has just lost its lock may still be committing.
                begin += f"; SELECT pg_advisory_xact_lock({lock_key(self.schema)})"
            self._held = connection
            try:
                connection.execute(begin, prepare=False)
                yield
                self._flush(connection)
                if self.mode == "write":
                    check_fence(self._server, connection)
                if connection.execute("COMMIT").statusmessage != "COMMIT" and begin != _SNAPSHOT:
                    raise explain(psycopg.errors.InFailedSqlTransaction())
            except BaseException:
                with suppress(psycopg.Error):
                    connection.execute("ROLLBACK")
                raise
            finally:
                self._held, self._deferred, self._unchanging = None, [], {}

    def check_fence(self, connection: Connection) -> None:
        """Call it last in a transaction that `transaction` did not begin."""
        check_fence(self._server, connection)

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._run_once("SAVEPOINT step")
        try:
            yield
            self._run_once("RELEASE step")
        except BaseException:
            self._deferred, self.writes = [], self.writes + 1
            with suppress(StorageError):
                self._run_once("ROLLBACK TO step; RELEASE step")
            raise

    def renew_snapshot(self) -> None:
        self._run_once(f"COMMIT; {_SNAPSHOT}")
        self._unchanging = {}

    def release_removed(self) -> None:
        """Free the dead rows for reuse. Their bytes stay until they are written over."""
        tables = [f'"{self.schema}".{table}' for table in self.column(_TABLES, (self.schema,))]
        self._run_once(f"VACUUM (ANALYZE, SKIP_LOCKED, TRUNCATE off) {', '.join(tables)}")

    def limit_cache(self, kilobytes: int) -> None:
        """The server holds the cache."""

    def check(self) -> None:
        """The server checks each page that it reads, if it has checksums."""
        self.run("SELECT count(*) FROM meta")

    def close(self) -> None:
        if self._copy is not None:
            self._server.discard(self._copy)  # and its tables with it
            self._copy = None
