"""What `doctor` checks of the server, the database and the role."""

from collections.abc import Iterator

from backscroll.errors import StorageError
from backscroll.findings import Finding, guarded
from backscroll.index.postgres.schema import check_encoding, vector_schema
from backscroll.index.postgres.server import Server

_RIGHTS = """
    SELECT has_database_privilege(current_database(), 'CREATE'),
           has_database_privilege(current_database(), 'TEMPORARY')"""
_OWNED_BY_OTHERS = """
    SELECT nspname FROM pg_namespace n WHERE starts_with(nspname, 'backscroll_') AND (
        NOT pg_has_role(nspowner, 'USAGE') OR EXISTS (
            SELECT FROM pg_class WHERE relnamespace = n.oid AND NOT pg_has_role(relowner, 'USAGE')))
    ORDER BY 1"""
_CLOSED_EXTENSION = """
    SELECT CAST(CAST(extnamespace AS regnamespace) AS text) FROM pg_extension
    WHERE extname = 'vector' AND NOT has_schema_privilege(extnamespace, 'USAGE')"""


def examine_server(server: Server) -> Iterator[Finding]:
    """Raise if the server cannot be reached, or is too old."""
    with server.connection() as connection:
        version = "{}.{}".format(*divmod(connection.info.server_version, 10_000))
        if connection.execute("SHOW transaction_read_only").fetchall() == [("on",)]:
            raise StorageError("This PostgreSQL server is read-only; give the primary's address.")
    yield Finding("ok", "PostgreSQL", f"version {version}")
    yield from guarded("encoding", _encoding(server))
    yield from guarded("pgvector", _extension(server))
    yield from guarded("database role", _rights(server))


def _encoding(server: Server) -> Iterator[Finding]:
    with server.connection() as connection:
        check_encoding(connection)
    yield Finding("ok", "encoding", "UTF8")


def _extension(server: Server) -> Iterator[Finding]:
    with server.connection() as connection:
        sql = "SELECT installed_version FROM pg_available_extensions WHERE name = 'vector'"
        if not (rows := connection.execute(sql).fetchall()):
            raise StorageError(
                "pgvector is not on the server; install 0.8 or later there, and have a superuser "
                "run `CREATE EXTENSION vector` in the database."
            )
        vector_schema(connection)
    yield Finding("ok", "pgvector", f"version {rows[0][0]}")


def _rights(server: Server) -> Iterator[Finding]:
    subject = "database role"
    with server.connection() as connection:
        ((creates, rehearses),) = connection.execute(_RIGHTS).fetchall()
        foreign = [name for (name,) in connection.execute(_OWNED_BY_OTHERS)]
        closed = [name for (name,) in connection.execute(_CLOSED_EXTENSION)]
    if not creates:
        raise StorageError("It cannot make schemas; grant it `CREATE` on the database.")
    if closed:
        raise StorageError(f"It cannot use pgvector; grant it `USAGE` on the schema {closed[0]}.")
    if foreign:
        raise StorageError(
            f"It does not own all of {', '.join(foreign)}; connect as their owner, or restore "
            "them as this role with `pg_restore --no-owner`."
        )
    if rehearses:
        yield Finding("ok", subject, "it has the rights that it needs")
    else:
        advice = "It cannot run `sync --dry-run`; grant it `TEMPORARY` on the database."
        yield Finding("warning", subject, advice)
