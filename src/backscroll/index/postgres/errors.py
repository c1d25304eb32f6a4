"""The driver's errors as ours. Their text may hold the address or stored text, so it is dropped."""

import psycopg
from psycopg import errors

from backscroll.errors import Outage, StorageError

NO_ANSWER = (
    "PostgreSQL does not answer; check that it is running, and the address that "
    "`postgres.url_env` names."
)


def explain(error: psycopg.Error) -> StorageError:
    state = error.sqlstate or ""
    if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
        return StorageError("PostgreSQL is held by another program; try again when that ends.")
    if isinstance(error, errors.InsufficientPrivilege):
        return StorageError(
            "The PostgreSQL role lacks a right; grant it CREATE on the database, and let it own "
            "the `backscroll` schemas."
        )
    if isinstance(error, errors.DiskFull | errors.OutOfMemory):
        return StorageError(
            "PostgreSQL has run out of disk or memory; free some and run again, as nothing stored "
            "was lost."
        )
    if isinstance(error, errors.ReadOnlySqlTransaction):
        return StorageError("This PostgreSQL server is read-only; give the primary's address.")
    if isinstance(error, psycopg.OperationalError) and state[:2] in ("", "08", "57"):
        return Outage(
            "The connection to PostgreSQL was lost; try again, as nothing stored was lost."
        )
    name = type(error).__name__
    return StorageError(f"PostgreSQL gave an error ({name}); run `backscroll doctor`.")


def explain_refusal(error: Exception) -> Outage:
    """A failed connection has no error code, so its text must tell."""
    text = str(error)

    def says(*phrases: str) -> bool:
        return any(phrase in text for phrase in phrases)

    if says("password", "pg_hba.conf", "role ", "permission denied"):
        return Outage(
            "PostgreSQL refused the log-in; check the role, its password and pg_hba.conf."
        )
    if says("does not exist"):
        return Outage("PostgreSQL has no such database; create it, or correct its name.")
    if says("database system is"):
        return Outage("PostgreSQL is starting or stopping; try again in a moment.")
    if says("too many", "connection slots"):
        return Outage("PostgreSQL has no connection to spare; raise its `max_connections`.")
    if says("SSL", "certificate"):
        return Outage("TLS with PostgreSQL failed; check `sslmode` and the certificates.")
    return Outage(NO_ANSWER)
