"""The SQL executor: one bound statement in a read-only transaction that is never committed."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, NullPool, create_engine, exc, make_url, text

from backscroll.config import Settings
from backscroll.config.erp import SqlConnection, Tool
from backscroll.erp.executor import Deadline, Fetched, detail, secret
from backscroll.errors import BackscrollError

_SQLITE_STEPS_BETWEEN_CHECKS = 10_000


class SqlExecutor:
    def __init__(self, name: str, connection: SqlConnection, settings: Settings) -> None:
        self._name = name
        self._connection = connection
        self._settings = settings

    def fetch(self, tool: Tool, values: dict[str, Any], deadline: Deadline) -> Fetched:
        assert tool.statement
        statement = text(tool.statement).bindparams(**values)
        with self._read_only(deadline, max_rows=tool.max_rows + 1) as connection:
            # Streaming bounds memory; on PostgreSQL it also admits nothing but a single query.
            streaming = connection.execution_options(stream_results=True)
            with streaming.execute(statement) as result:
                columns = list(result.keys())
                positions = {field: self._position(field, columns) for field in tool.fields}
                records = result.fetchmany(tool.max_rows + 1)
        rows = [{field: record[at] for field, at in positions.items()} for record in records]
        return Fetched(rows[: tool.max_rows], more=len(rows) > tool.max_rows)

    def check(self, deadline: Deadline) -> str:
        with self._read_only(deadline, max_rows=1) as connection:
            dialect = connection.dialect.name
        if dialect in _GUARDS:
            return f"connected to {dialect}, read-only"
        return f"connected to {dialect}; only the account's rights prevent writing"

    def _position(self, field: str, columns: list[str]) -> int:
        # Databases fold the case of an unquoted name, and not all the same way.
        folded = [column.casefold() for column in columns]
        if field.casefold() not in folded:
            raise BackscrollError(
                f"ERP `{self._name}` returned no column `{field}`; correct the tool's `fields`."
            )
        return columns.index(field) if field in columns else folded.index(field.casefold())

    @contextmanager
    def _read_only(self, deadline: Deadline, *, max_rows: int) -> Iterator[Connection]:
        """A connection of its own, so that nothing a statement sets can reach the next one."""
        variable = self._connection.password_env
        password = secret(self._settings, variable) if variable else None
        failure = "could not be opened ({}); check `url`, the password and that it is running"
        try:
            url, options = self._address(password, deadline)
            engine = create_engine(
                url, poolclass=NullPool, connect_args=options, hide_parameters=True
            )
            with engine.connect() as connection:  # rolls back on leaving
                if guard := _GUARDS.get(connection.dialect.name):
                    guard(connection, deadline, max_rows)
                failure = "refused the statement ({}); check that it is valid and only reads"
                yield connection
            return
        except ImportError as error:
            problem = f"needs the database driver `{error.name}`; install it beside Backscroll"
        except exc.DataError:  # its message may quote a column that the tool does not return
            problem = "met a value of the wrong type; check the arguments and the statement's casts"
        except exc.DBAPIError as error:
            problem = failure.format(detail(str(error.orig), [password or ""]))
        except (exc.SQLAlchemyError, ValueError, TypeError) as error:
            problem = failure.format(type(error).__name__)
        if deadline.passed:
            raise deadline.error()
        raise BackscrollError(f"ERP `{self._name}` {problem}.")

    def _address(self, password: str | None, deadline: Deadline) -> tuple[URL, dict[str, Any]]:
        url = make_url(self._connection.url).set(password=password)
        backend, seconds = url.get_backend_name(), deadline.seconds_left()
        if backend == "sqlite":
            file = self._settings.path(url.database or "").absolute().as_uri()
            return url.set(database=file, query={"mode": "ro", "uri": "true"}), {"timeout": seconds}
        if url.drivername == "postgresql":  # SQLAlchemy 2.0 would choose psycopg2
            url = url.set(drivername="postgresql+psycopg")
        if url.get_driver_name() in ("psycopg", "psycopg2", "pymysql", "mysqldb"):
            return url, {"connect_timeout": math.ceil(seconds)}
        return url, {}


def _guard_sqlite(connection: Connection, deadline: Deadline, max_rows: int) -> None:
    database = connection.connection.driver_connection
    assert database
    # A read-only file still lets ATTACH and VACUUM INTO write other files.
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.set_progress_handler(lambda: deadline.passed, _SQLITE_STEPS_BETWEEN_CHECKS)
    # The driver's own decoding fails with an error that quotes the value.
    database.text_factory = lambda data: data.decode(errors="replace")
    connection.exec_driver_sql("PRAGMA query_only = ON")
    connection.exec_driver_sql("PRAGMA schema_version").close()  # fails unless it is a database


def _guard_postgresql(connection: Connection, deadline: Deadline, max_rows: int) -> None:
    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {_milliseconds_left(deadline)}")


def _guard_mysql(connection: Connection, deadline: Deadline, max_rows: int) -> None:
    milliseconds = _milliseconds_left(deadline)
    time_limit = f"max_execution_time = {milliseconds}"
    if getattr(connection.dialect, "is_mariadb", False):
        time_limit = f"max_statement_time = {milliseconds / 1000}"
    # The driver reads a result to its end before closing it, so the server must cut it short.
    connection.exec_driver_sql(f"SET SESSION {time_limit}, sql_select_limit = {max_rows}")
    # For the session too, since a statement such as DROP first ends the open transaction.
    connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    connection.exec_driver_sql("START TRANSACTION READ ONLY")


def _milliseconds_left(deadline: Deadline) -> int:
    return math.ceil(deadline.seconds_left() * 1000)


_GUARDS = {
    "sqlite": _guard_sqlite,
    "postgresql": _guard_postgresql,
    "mysql": _guard_mysql,
    "mariadb": _guard_mysql,
}
