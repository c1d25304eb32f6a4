"""Electing the one replica that schedules and listens."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from backscroll.index.postgres.errors import explain
from backscroll.index.postgres.locks import AdvisoryLock, tenure
from backscroll.index.postgres.schema import RUNNING, prepare
from backscroll.index.postgres.server import Server

LEASE_MS = 8000  # the server ends the session of a leader that is silent for this long

_LEADER = f'"{RUNNING.schema}".leader'
# A frozen leader's other sessions would keep the writers' lock, its claims and its rows.
_DEPOSE = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name IN (TABLE {_LEADER}) AND application_name != $1
    AND usename = current_user
    AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
"""
_SUCCEED = f"WITH earlier AS (DELETE FROM {_LEADER}) INSERT INTO {_LEADER} VALUES ($1)"


@contextmanager
def lead(server: Server) -> Iterator[None]:
    prepare(server, RUNNING)
    lock = AdvisoryLock(server, "leader", fences=False, lease_ms=LEASE_MS)
    with lock:
        try:
            for sql in (_DEPOSE, _SUCCEED):
                lock.connection.execute(sql, (server.session_name,), prepare=False)
        except psycopg.Error as error:
            raise explain(error) from None
        earlier = tenure.set(lock)
        try:
            yield
        finally:
            tenure.reset(earlier)


def renew_lead(server: Server) -> bool:
    if (lock := tenure.get()) is not None and lock.server is server:
        with suppress(psycopg.Error), lock.guard:
            return lock.is_held and bool(lock.connection.execute("SELECT 1"))
    return False
