"""A process's pool of connections to one database.

The driver's own pool would hide why it cannot connect, back off through an outage, and lend its
connections in rotation, so that each would keep changing schema and planning its statements again.
"""

import atexit
import logging
import os
import secrets
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Dumper
from psycopg.conninfo import conninfo_to_dict

from backscroll.errors import Outage, StorageError, UsageError
from backscroll.index.database import Row
from backscroll.index.postgres.errors import NO_ANSWER, explain, explain_refusal

LEAST_VERSION = 14
MOST_CONNECTIONS = 64  # turns and claims bound how many are in use, so this only stops a runaway
SPARE_CONNECTIONS = 8  # with fewer idle, a schema gets a new connection and not another's
IDLE_SECONDS = 60
WAIT_SECONDS = 10  # for a connection
WATCH_SECONDS = 1.0
OVERDUE_SECONDS = 2.0  # a longer statement has the server asked whether it is still at work
UNHEARD_SECONDS = 8.0  # by then a statement has reached the server, if it ever will
SLOW_REFUSAL_SECONDS = 1.0
PROBE_SECONDS = 5.0
# Unless the address says otherwise, a silent peer is given up after about ten seconds.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SESSION = """
    SELECT pg_backend_pid();
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 10000; SET client_connection_check_interval = 1000;
    SET lock_timeout = 30000; SET statement_timeout = 0; SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = 0;
    SET default_transaction_isolation = 'read committed';
    SET standard_conforming_strings = on; SET client_min_messages = error; SET jit = off;
    -- The server would log a failed statement, and with it stored text.
    SET log_parameter_max_length_on_error = 0;
    -- The shared SQL is written for walking indexes, and a new table's statistics say it is empty.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan"""
_AT_WORK = """
    SELECT pid FROM pg_stat_activity WHERE application_name = $1
    AND (NOT starts_with(state, 'idle') OR state_change > now() - $2 * interval '1 second')"""

logging.getLogger("psycopg").disabled = True  # its lines hold the address


class _UntypedNumber(Dumper):
    """Leaves the type to the column, since flags are given as numbers or booleans alike."""

    def dump(self, obj: int) -> bytes:
        return b"%d" % obj


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(int, _UntypedNumber)
_ADAPTERS.register_dumper(bool, _UntypedNumber)


class Connection(psycopg.Connection[Row]):
    schema: str | None = None  # its search path
    backend = 0  # the server's process
    idle_since = 0.0
    statements = 0  # of writers, since its plans were last discarded
    waiting_since: float | None = None  # for the server

    def wait(self, *arguments: Any, **options: Any) -> Any:
        self.waiting_since = time.monotonic()
        try:
            return super().wait(*arguments, **options)
        finally:
            self.waiting_since = None

    @property
    def has_ended(self) -> bool:
        """Whether the server has closed an idle connection, which costs no round trip to learn."""
        if self.closed:
            return True
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def cut(self) -> None:
        """Make it fail, from any thread. Closing it would free what its user is waiting on."""
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(self.fileno())) as copy:
            copy.shutdown(socket.SHUT_RDWR)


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
        # What tells this process's sessions from others'. The server keeps 63 bytes of ASCII.
        label = ascii(given.get("application_name", "backscroll"))[1:-1][:50]
        self.session_name = f"{label} {secrets.token_hex(6)}"
        self._options: dict[str, Any] = _DEFAULTS | given | {"application_name": self.session_name}
        self._options |= {"client_encoding": "UTF8", "autocommit": True, "context": _ADAPTERS}
        self._options |= {"cursor_factory": psycopg.RawCursor, "prepare_threshold": 1}
        self.prepared: set[str] = set()  # the schemas that are known to be in this format
        self._turn = threading.Condition()  # guards the fields below
        self._idle: list[Connection] = []  # the latest used is last
        self._lent: set[Connection] = set()
        self._connecting = 0
        self._silent = False  # while it is, callers are told so and do not wait to find out
        self._watched = self._closed = False

    def take(self, schema: str | None = None) -> Connection:
        """Borrow a connection, by preference one on this schema. Return it by `give_back`."""
        with self._turn:
            if not self._turn.wait_for(self._has_room, WAIT_SECONDS):
                raise Outage(
                    "PostgreSQL gave no connection in time; try again when it is less busy."
                )
            if self._silent:
                raise Outage(NO_ANSWER)
            while connection := self._pop_idle(schema):
                if not connection.has_ended:
                    self._lent.add(connection)
                    return connection
                connection.close()
            self._connecting += 1
        try:
            return self._add()
        except Outage:
            with self._turn:  # a server that allows no more may still serve those that it has
                if self._silent or not self._idle or self._idle[0].has_ended:
                    raise
                self._lent.add(connection := self._idle.pop(0))
                return connection
        finally:
            with self._turn:
                self._connecting -= 1
                self._turn.notify()

    def _has_room(self) -> bool:
        return len(self._lent) + self._connecting < MOST_CONNECTIONS

    def _pop_idle(self, schema: str | None) -> Connection | None:
        for place in reversed(range(len(self._idle))):
            if self._idle[place].schema == schema:
                return self._idle.pop(place)
        return self._idle.pop(0) if len(self._idle) >= SPARE_CONNECTIONS else None

    def _connect(self) -> Connection:
        started = time.monotonic()
        try:
            return Connection.connect(**self._options)
        except (psycopg.Error, ValueError) as error:  # the second for a name that is not a host's
            refusal = explain_refusal(error)
        with self._turn:
            is_slow = time.monotonic() - started > SLOW_REFUSAL_SECONDS
            self._silent = is_slow and str(refusal) == NO_ANSWER
            self._start_watching()
        raise refusal

    def _add(self) -> Connection:
        connection = self._connect()
        with self._turn:
            self._lent.add(connection)
            self._start_watching()
        try:
            check_version(connection)
            connection.prepared_max = 300
            connection.backend = connection.execute(_SESSION, prepare=False).fetchall()[0][0]
        except BaseException as error:
            self.discard(connection)
            if isinstance(error, psycopg.Error):
                raise explain(error) from None
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        is_idle = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        with self._turn:
            self._lent.discard(connection)
            if is_idle and not self._closed:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.close()
            self._turn.notify()

    def discard(self, connection: Connection) -> None:
        """Give back a connection that must not be lent again."""
        with self._turn:
            connection.close()
            self.give_back(connection)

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
        with self._turn:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    # A statement may rightly take hours, and TCP sees nothing wrong with a hung server or a proxy
    # that has lost its peer. So a thread asks the server about statements that are overdue.

    def _start_watching(self) -> None:
        if not self._watched:
            self._watched = True
            threading.Thread(target=self._watch, name="postgres", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self._turn:
                now = time.monotonic()
                while self._idle and now - self._idle[0].idle_since > IDLE_SECONDS:
                    self._idle.pop(0).close()
                if self._closed or not (self._idle or self._lent or self._silent):
                    self._watched, self._silent = False, False
                    return
                overdue = {
                    connection: since
                    for connection in self._lent
                    if (since := connection.waiting_since) and now - since > OVERDUE_SECONDS
                }
            if overdue or self._silent:
                self._cut_unanswered(overdue, now)
                if not self._silent and overdue:
                    time.sleep(OVERDUE_SECONDS)

    def _cut_unanswered(self, overdue: dict[Connection, float], now: float) -> None:
        at_work = self._backends_at_work()
        with self._turn:
            unanswered = [
                connection
                for connection, since in overdue.items()
                if connection.waiting_since == since
                if self._silent
                or (
                    at_work is not None
                    and connection.backend not in at_work
                    and now - since > UNHEARD_SECONDS
                )
            ]
            # In a silence the others go too, or each would be waited for in its turn.
            for connection in [*self._lent, *self._idle] if unanswered and self._silent else ():
                connection.cut()
            for connection in unanswered:
                connection.cut()

    def _backends_at_work(self) -> set[int] | None:
        """Return None if the server does not say."""
        with suppress(Outage), closing(self._connect()) as probe:
            timer = threading.Timer(PROBE_SECONDS, probe.cut)
            timer.daemon = True
            timer.start()
            try:
                rows = probe.execute(_AT_WORK, (self.session_name, OVERDUE_SECONDS)).fetchall()
            except psycopg.Error:
                self._silent = timer.finished.is_set()
            else:
                self._silent = False
                return {backend for (backend,) in rows}
            finally:
                timer.cancel()
        return None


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
