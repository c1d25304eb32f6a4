"""What running processes tell each other: inboxes, and the live status."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from backscroll.errors import StorageError
from backscroll.index.database import Mode
from backscroll.index.live_status import LiveStatus, LiveStatusPublisher, parse_live_status
from backscroll.index.postgres.database import PostgresDatabase
from backscroll.index.postgres.locks import ABANDONED, AdvisoryLock
from backscroll.index.postgres.schema import RUNNING
from backscroll.index.postgres.server import Server

_ABANDONED = ABANDONED.format("token")


def _tables(server: Server, mode: Mode) -> PostgresDatabase:
    return PostgresDatabase(server, RUNNING, mode, shared=True)


class TableInbox:
    def __init__(self, database: PostgresDatabase, kind: str, token: int) -> None:
        self._db = database
        self._kind = kind
        self._token = token

    def take(self) -> list[str]:
        return self._db.column("DELETE FROM notes WHERE inbox = ? RETURNING note", (self._token,))

    def send(self, note: Callable[[], str]) -> None:
        others = "FROM inboxes WHERE kind = ?1 AND token != ?2"
        if self._db.rows(f"SELECT 1 {others}", (self._kind, self._token)):
            sql = f"INSERT INTO notes SELECT token, ?3 {others} FOR KEY SHARE"
            self._db.run(sql, (self._kind, self._token, note()))


@contextmanager
def open_inbox(server: Server, kind: str) -> Iterator[TableInbox]:
    database, lock = _tables(server, "write"), AdvisoryLock(server, None)
    with lock:
        database.run(f"DELETE FROM inboxes WHERE {_ABANDONED}")
        database.run("INSERT INTO inboxes VALUES (?, ?)", (lock.token, kind))
        try:
            yield TableInbox(database, kind, lock.token)
        finally:
            with suppress(StorageError):
                database.run("DELETE FROM inboxes WHERE token = ?", (lock.token,))


def read_live_status(server: Server) -> LiveStatus:
    status = _tables(server, "read").value(f"SELECT status FROM live_status WHERE NOT {_ABANDONED}")
    return parse_live_status(status) if status else LiveStatus()


class LiveStatusRow(LiveStatusPublisher):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._held = ExitStack()
        self._lock: AdvisoryLock | None = None

    def _write(self, text: str) -> None:
        try:
            database = _tables(self._server, "write")
            if self._lock is None or self._lock.connection.has_ended:
                self.close()
                self._lock = AdvisoryLock(self._server, None, fences=False)
                self._held.enter_context(self._lock)
            with database.transaction():
                database.run("DELETE FROM live_status")
                database.run("INSERT INTO live_status VALUES (?, ?)", (self._lock.token, text))
        except StorageError:
            self.close()
            raise

    def close(self) -> None:
        self._held.close()
        self._lock = None
