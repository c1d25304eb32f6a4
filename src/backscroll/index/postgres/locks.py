"""Advisory locks, which end with their connection, and refusing a commit once one has.

A lock is held on a connection of its own, together with a second one under a random token. Anybody
can then ask whether that very holder still lives, by trying for the token. A commit is fenced by
the locks of its own thread, and by the tenure of the leader whose work it is.
"""

import secrets
import threading
from contextlib import suppress
from contextvars import ContextVar

import psycopg

from backscroll.errors import Busy, StorageError
from backscroll.index.ledger import key_hash
from backscroll.index.postgres.errors import explain
from backscroll.index.postgres.server import Connection, Server

# Long enough for `reindex`.
WRITER_WAIT_MS = 600_000
# True of a token whose holder has gone.
ABANDONED = "pg_try_advisory_xact_lock_shared({})"


class _Fence(threading.local):
    def __init__(self) -> None:
        self.tokens: list[tuple[Server, int]] = []


_fence = _Fence()
# The leader's lock. Its threads inherit this, and keep it after the lock has gone.
tenure: ContextVar["AdvisoryLock | None"] = ContextVar("tenure", default=None)


def lock_key(name: str) -> int:
    return key_hash(f"backscroll {name}")


def check_fence(server: Server, connection: Connection) -> None:
    """Raise if this thread has lost a lock, or its leader has. Call it last in a transaction."""
    tokens = [token for held_at, token in _fence.tokens if held_at is server]
    if leader := tenure.get():
        if not leader.is_held or leader.server is not server:
            raise lost_lock()
        tokens.append(leader.token)
    sql = f"SELECT 1 FROM unnest(CAST($1 AS bigint[])) t WHERE {ABANDONED.format('t')}"
    if tokens and connection.execute(sql, (tokens,)).fetchall():
        raise lost_lock()


class AdvisoryLock:
    """Excludes other threads, processes and machines. It nests, and each thread needs its own."""

    def __init__(
        self,
        server: Server,
        name: str | None,
        *,
        wait_ms: int | None = 0,
        fences: bool = True,
        lease_ms: int = 0,
    ) -> None:
        """`wait_ms` is None for no limit. With no `name`, only the token is held.

        With `lease_ms`, the lock ends once its connection has been idle for that long.
        """
        self.server = server
        self._name = name
        self._wait_ms = wait_ms
        self._fences = fences
        self._lease_ms = lease_ms
        self._depth = 0
        self.token = 0
        self.guard = threading.Lock()  # lets another thread use the connection while it is held

    @property
    def is_held(self) -> bool:
        """Whether it was taken and not released. The server may have ended it all the same."""
        return self._depth > 0

    def __enter__(self) -> None:
        if not self._depth:
            self.connection, self.token = self.server.take(), secrets.randbits(63)
            try:
                self._acquire()
            except BaseException as error:
                self._release()
                if isinstance(error, psycopg.errors.LockNotAvailable):
                    raise busy() from None
                if isinstance(error, psycopg.Error):
                    raise explain(error) from None
                raise
            self._fenced = _fence.tokens if self._fences else []
            self._fenced.append((self.server, self.token))
        self._depth += 1

    def _acquire(self) -> None:
        key = self.token if self._name is None else lock_key(self._name)
        sql = "SELECT pg_try_advisory_lock($1), pg_advisory_lock($2)" + self._lease(self._lease_ms)
        if not self.connection.execute(sql, (key, self.token)).fetchall()[0][0]:
            if self._wait_ms == 0:
                raise busy()
            # Waiters are served in order, so a backfill cannot take it again ahead of them.
            wait = f"SET LOCAL lock_timeout = {self._wait_ms or 0}; SELECT pg_advisory_lock({key})"
            self.connection.execute(wait, prepare=False)

    def _lease(self, time_ms: int) -> str:
        return f", set_config('idle_session_timeout', '{time_ms}', false)" if self._lease_ms else ""

    def __exit__(self, *_: object) -> None:
        with self.guard:
            self._depth -= 1
        if not self._depth:
            self._fenced.remove((self.server, self.token))
            self._release()

    def _release(self) -> None:
        give_back = self.server.discard
        try:
            with suppress(psycopg.Error):
                self.connection.execute("SELECT pg_advisory_unlock_all()" + self._lease(0))
                give_back = self.server.give_back
        finally:
            give_back(self.connection)


def writers_lock(server: Server) -> AdvisoryLock:
    return AdvisoryLock(server, "writer", wait_ms=WRITER_WAIT_MS)


def lost_lock() -> StorageError:
    return StorageError(
        "This run lost its lock in PostgreSQL, so it stored nothing more; run it again."
    )


def busy() -> Busy:
    return Busy("Another Backscroll run is writing to PostgreSQL; try again when it ends.")
