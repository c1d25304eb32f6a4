"""A process's pool of connections to one database."""

import atexit
import logging
import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from backscroll.errors import StorageError, UsageError
from backscroll.index.database import Row
from backscroll.index.postgres.errors import explain, explain_refusal

LEAST_VERSION = 14
# Turns and claims bound how many are in use, so this only stops a runaway.
MOST_CONNECTIONS = 100
IDLE_SECONDS = 60
WAIT_SECONDS = 10  # for a connection
WAIT_TURN_SECONDS = 0.25
# Unless the address says otherwise, a silent peer is given up after about ten seconds.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "backscroll",
}
_SESSION = """
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 10000; SET client_connection_check_interval = 1000;
    SET lock_timeout = 30000; SET statement_timeout = 0; SET idle_session_timeout = 0;
    SET standard_conforming_strings = on; SET client_min_messages = error; SET jit = off;
    -- The server would log a failed statement, and with it stored text.
    SET log_parameter_max_length_on_error = 0;
    -- The shared SQL is written for walking indexes, and a new table's statistics say it is empty.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan"""

for _name in ("psycopg", "psycopg.pool"):  # their warnings hold the address
    logging.getLogger(_name).disabled = True


class _UntypedNumber(Dumper):
    """Leaves the type to the column, since flags are given as numbers or booleans alike."""

    def dump(self, obj: int) -> bytes:
        return b"%d" % obj


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(int, _UntypedNumber)
_ADAPTERS.register_dumper(bool, _UntypedNumber)


class Connection(psycopg.Connection[Row]):
    schema: str | None = None  # its search path

    @property
    def has_ended(self) -> bool:
        """Whether the server has closed an idle connection, which costs no round trip to learn."""
        if self.closed:
            return True
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))


class Server:
    """Safe to share between threads."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise UsageError(
                "The address that `postgres.url_env` names cannot be read; write it as "
                "postgresql://ROLE:PASSWORD@HOST/DATABASE, with special characters percent-encoded."
            ) from None
        self._options: dict[str, Any] = _DEFAULTS | given
        self._options |= {"client_encoding": "UTF8", "autocommit": True, "context": _ADAPTERS}
        self._options |= {"cursor_factory": psycopg.RawCursor, "prepare_threshold": 1}
        self._answers = False
        self.prepared: set[str] = set()  # the schemas that are known to be in this format
        self._pool = ConnectionPool(
            connection_class=Connection,
            kwargs=self._options,
            min_size=0,
            max_size=MOST_CONNECTIONS,
            max_idle=IDLE_SECONDS,
            configure=self._configure,
            # It would back off for minutes. The next caller tries again instead.
            reconnect_timeout=0.01,
            reconnect_failed=self._note_outage,
            num_workers=2,
            open=True,
        )

    def _configure(self, connection: Connection) -> None:
        connection.prepared_max = 300
        connection.execute(_SESSION, prepare=False)

    def _note_outage(self, _: object = None) -> None:
        self._answers = False

    def _probe(self) -> None:
        """Connect on the caller's thread, since the pool does not say why it cannot."""
        try:
            with Connection.connect(**self._options) as connection:
                check_version(connection)
        except psycopg.Error as error:
            raise explain_refusal(error) from None
        self._answers = True

    def take(self) -> Connection:
        """Borrow a connection, to be returned by `give_back`."""
        give_up = time.monotonic() + WAIT_SECONDS
        while True:
            if not self._answers:
                self._probe()
            try:
                connection = self._pool.getconn(WAIT_TURN_SECONDS)
            except PoolTimeout:
                self._note_outage()
                if time.monotonic() > give_up:
                    raise StorageError(
                        "PostgreSQL gave no connection in time; try again when it is less busy."
                    ) from None
                continue
            if not connection.has_ended:
                return connection
            connection.close()
            self._pool.putconn(connection)

    def give_back(self, connection: Connection) -> None:
        if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            connection.close()
        self._pool.putconn(connection)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self.take()
        try:
            yield connection
        except psycopg.Error as error:
            raise explain(error) from None
        finally:
            self.give_back(connection)

    def close(self) -> None:
        with suppress(psycopg.Error):
            self._pool.close(timeout=1)


def check_version(connection: Connection) -> None:
    if (major := connection.info.server_version // 10_000) < LEAST_VERSION:
        raise StorageError(f"PostgreSQL {major} is too old; use {LEAST_VERSION} or later.")


_lock = threading.Lock()
_servers: dict[tuple[int, str], Server] = {}


def server_at(url: str) -> Server:
    key = (os.getpid(), url)  # a forked process must not share sockets
    with _lock:
        if key not in _servers:
            _servers[key] = Server(url)
        return _servers[key]


@atexit.register
def close_servers(url: str | None = None) -> None:
    with _lock:
        for pid, own_url in list(_servers):
            if pid == os.getpid() and url in (None, own_url):
                _servers.pop((pid, own_url)).close()
