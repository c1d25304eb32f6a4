"""The schemas' formats, and making and migrating them. Append steps, and never edit one.

The tables are those of `sqlite/schema.py`, which explains their columns. All text is compared by
its bytes, as it is there.
"""

import hashlib
import re
from typing import NamedTuple

from backscroll.errors import StorageError
from backscroll.index.postgres.locks import lock_key
from backscroll.index.postgres.server import Connection, Server

LEAST_PGVECTOR = (0, 8)
SIGN_BITS = 4096

_META = "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT);  -- values are JSON"

_DEPARTMENT = (
    f"""
    {_META}

    CREATE TABLE sources (
        key bigserial PRIMARY KEY,
        handle TEXT NOT NULL UNIQUE,
        platform TEXT NOT NULL,
        id TEXT NOT NULL,
        name TEXT NOT NULL,
        title TEXT NOT NULL,
        link_base TEXT,
        public boolean NOT NULL,
        connection TEXT NOT NULL,
        withdrawn boolean NOT NULL DEFAULT FALSE,
        hidden_until_ms bigint NOT NULL DEFAULT 0,
        synced_ms bigint,
        reconciled_ms bigint,
        pass_unfinished boolean NOT NULL DEFAULT FALSE,
        rules TEXT NOT NULL DEFAULT '',
        derivation TEXT NOT NULL DEFAULT '',
        notices TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX sources_by_id ON sources (id);

    CREATE TABLE checkpoints (
        source bigint NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (source, key)
    );

    CREATE TABLE failures (
        source TEXT NOT NULL, item TEXT NOT NULL, reason TEXT NOT NULL, rowid bigserial PRIMARY KEY
    );

    CREATE TABLE authors (
        key bigserial PRIMARY KEY,
        source bigint NOT NULL,
        id TEXT NOT NULL,
        username TEXT NOT NULL,
        full_name TEXT NOT NULL,
        nickname TEXT NOT NULL,
        own_bot boolean NOT NULL,
        title TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX authors_by_source ON authors (source);
    CREATE INDEX own_bots ON authors (key) WHERE own_bot;

    CREATE TABLE messages (
        key bigserial,
        source bigint NOT NULL,
        id TEXT NOT NULL,
        time_ms bigint NOT NULL,
        author bigint NOT NULL,
        root_id TEXT,
        origin integer NOT NULL,
        edited_ms bigint NOT NULL,
        alias TEXT,
        missing integer NOT NULL DEFAULT 0,
        text TEXT NOT NULL,
        mentions TEXT NOT NULL DEFAULT '',
        pinned boolean NOT NULL DEFAULT FALSE,
        reactions TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (source, id)
    );
    CREATE INDEX messages_by_time ON messages (source, time_ms, id);
    CREATE INDEX messages_by_author ON messages (author);
    CREATE INDEX replies ON messages (source, root_id, time_ms, id) WHERE root_id IS NOT NULL;
    CREATE INDEX aliased_messages ON messages (source, alias) WHERE alias IS NOT NULL;
    CREATE INDEX provisional_messages ON messages (source, time_ms) WHERE origin = 2;
    CREATE INDEX missing_messages ON messages (source) WHERE missing = 1;
    CREATE INDEX mentioning_messages ON messages (source, time_ms) WHERE mentions != '';
    CREATE INDEX pinned_messages ON messages (source, time_ms) WHERE pinned;
    CREATE INDEX reacted_messages ON messages (source, time_ms) WHERE reactions != '';

    CREATE TABLE files (
        key bigserial PRIMARY KEY,
        source bigint NOT NULL,
        id TEXT NOT NULL,
        message_id TEXT NOT NULL,
        handle TEXT NOT NULL,
        path TEXT NOT NULL,
        parent TEXT,
        time_ms bigint NOT NULL,
        author bigint,
        url TEXT,
        fingerprint TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        bytes_hash TEXT NOT NULL,
        text_hash TEXT NOT NULL,
        outdated integer NOT NULL,
        missing boolean NOT NULL
    );
    -- A folder's file has its path for an id, which may be too long for a B-tree.
    CREATE UNIQUE INDEX files_by_id ON files (source, hashtextextended(id, 0), message_id);
    CREATE INDEX uploads ON files (source, message_id);
    CREATE INDEX files_by_handle ON files (handle);
    CREATE INDEX files_by_time ON files (source, time_ms, handle);
    CREATE INDEX files_by_author ON files (author) WHERE author IS NOT NULL;
    CREATE INDEX missing_files ON files (source) WHERE missing;
    CREATE INDEX failed_files ON files (source) WHERE state = 'failed';

    CREATE TABLE sections (
        file bigint NOT NULL,
        locator TEXT,
        headings TEXT NOT NULL,
        table_header TEXT,
        approximate boolean NOT NULL,
        text TEXT NOT NULL,
        rowid bigserial,
        PRIMARY KEY (file, rowid)
    );

    CREATE TABLE chunks (
        id bigint PRIMARY KEY,
        source bigint NOT NULL,
        unit TEXT NOT NULL,
        kind bigint NOT NULL,
        start_ms bigint NOT NULL,
        end_ms bigint NOT NULL,
        first_id TEXT NOT NULL,
        messages integer NOT NULL,
        "offset" bigint NOT NULL,
        size integer NOT NULL,
        authors TEXT NOT NULL,
        locator TEXT,
        hash bigint NOT NULL,
        length integer NOT NULL,
        vector bigint
    );
    CREATE INDEX chunks_by_place ON chunks (source, unit, start_ms);
    CREATE INDEX chunks_by_vector ON chunks (vector) WHERE vector IS NOT NULL;
    CREATE INDEX unembedded_chunks ON chunks (hash) WHERE vector IS NULL;

    CREATE TABLE chunk_texts (chunk bigint PRIMARY KEY, context TEXT NOT NULL, body TEXT NOT NULL);

    -- See `term_index.py`.
    CREATE TABLE postings (
        term TEXT NOT NULL, block integer NOT NULL, chunks bytea NOT NULL, PRIMARY KEY (term, block)
    ) WITH (fillfactor = 80);

    -- See `vectors.py`.
    CREATE TABLE embeddings (
        id bigserial PRIMARY KEY,
        hash bigint NOT NULL UNIQUE,
        crc bigint NOT NULL,
        vector bytea NOT NULL
    ) WITH (toast_tuple_target = 8160);

    -- See `graph_building.py`, which replaces `signs` with a table that has an HNSW index.
    CREATE TABLE centre (vector bytea NOT NULL);
    CREATE TABLE signs (id bigint PRIMARY KEY, bits bit({SIGN_BITS}) NOT NULL);
    CREATE FUNCTION drop_signs() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        DELETE FROM signs WHERE id = old.id;
        RETURN NULL;
    END $$;
    CREATE TRIGGER vector_removed AFTER DELETE ON embeddings
    FOR EACH ROW EXECUTE FUNCTION drop_signs();

    CREATE TABLE grant_sets (
        key bigserial PRIMARY KEY,
        grants TEXT NOT NULL,
        EXCLUDE USING hash (grants WITH =)  -- unique, and too long for a B-tree
    );
    CREATE TABLE file_grants (
        file bigint PRIMARY KEY,
        source bigint NOT NULL,
        grant_set bigint NOT NULL,
        digest TEXT NOT NULL
    );
    CREATE INDEX file_grants_by_source ON file_grants (source, grant_set);
    CREATE INDEX file_grants_by_set ON file_grants (grant_set);
    CREATE TABLE grant_groups (
        source bigint NOT NULL,
        principal TEXT NOT NULL,
        read_ms bigint NOT NULL,
        members TEXT NOT NULL,
        PRIMARY KEY (source, principal)
    );
    CREATE TABLE grant_reads (
        source bigint PRIMARY KEY, checked_ms bigint NOT NULL, cursor TEXT NOT NULL
    );

    CREATE FUNCTION drop_file_grants() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        DELETE FROM file_grants WHERE file = old.key;
        RETURN NULL;
    END $$;
    CREATE TRIGGER file_replaced AFTER UPDATE ON files FOR EACH ROW WHEN (
        old.text_hash != new.text_hash OR old.parent IS DISTINCT FROM new.parent
        OR (old.state = 'forgotten') != (new.state = 'forgotten')
    ) EXECUTE FUNCTION drop_file_grants();

    -- Once for a statement: row by row, each would walk past those that went before it.
    CREATE FUNCTION drop_files_grants() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        DELETE FROM file_grants WHERE file = ANY(ARRAY(SELECT key FROM gone));
        RETURN NULL;
    END $$;
    CREATE TRIGGER files_removed AFTER DELETE ON files REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION drop_files_grants();

    CREATE FUNCTION drop_source_grants() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        DELETE FROM grant_groups WHERE source = old.key;
        DELETE FROM grant_reads WHERE source = old.key;
        RETURN NULL;
    END $$;
    CREATE TRIGGER source_removed AFTER DELETE ON sources
    FOR EACH ROW EXECUTE FUNCTION drop_source_grants();

    CREATE FUNCTION drop_unused_sets() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        DELETE FROM grant_sets WHERE key = ANY(ARRAY(SELECT DISTINCT grant_set FROM gone))
        AND NOT EXISTS (SELECT 1 FROM file_grants WHERE grant_set = grant_sets.key);
        RETURN NULL;
    END $$;
    CREATE TRIGGER grants_removed AFTER DELETE ON file_grants REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION drop_unused_sets();

    -- One new version serves a whole transaction.
    INSERT INTO meta VALUES ('grants_version', '0');
    CREATE FUNCTION note_grants() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS $$ BEGIN
        IF current_setting('backscroll.grants_noted', TRUE) IS DISTINCT FROM tg_table_schema THEN
            PERFORM set_config('backscroll.grants_noted', tg_table_schema, TRUE);
            UPDATE meta SET value = CAST(floor(random() * 2 ^ 52) AS bigint)
            WHERE key = 'grants_version';
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER grants_changed AFTER INSERT OR DELETE ON file_grants
    FOR EACH ROW EXECUTE FUNCTION note_grants();
    CREATE TRIGGER groups_changed AFTER INSERT OR DELETE ON grant_groups
    FOR EACH ROW EXECUTE FUNCTION note_grants();
    CREATE TRIGGER group_changed AFTER UPDATE ON grant_groups
    FOR EACH ROW WHEN (new.members != old.members) EXECUTE FUNCTION note_grants();
    """,
)

_LEDGER = (
    f"""
    {_META}
    CREATE TABLE made_schemas (name TEXT PRIMARY KEY);  -- so that a dropped one is noticed
    CREATE TABLE bindings (selector TEXT PRIMARY KEY, ids TEXT NOT NULL);
    CREATE TABLE rules (
        id bigserial PRIMARY KEY,
        kind TEXT NOT NULL,
        label TEXT NOT NULL,
        created_ms bigint NOT NULL,
        hashes TEXT NOT NULL,
        department TEXT,
        sources TEXT NOT NULL DEFAULT '[]'
    );
    CREATE TABLE tombstones (hash bigint PRIMARY KEY);
    CREATE TABLE runs (id bigserial PRIMARY KEY, department TEXT NOT NULL, summary TEXT NOT NULL);
    """,
)

_AUDIT = (
    f"""
    {_META}
    CREATE TABLE calls (
        time_ms bigint NOT NULL,
        department TEXT NOT NULL,
        asker TEXT,
        channel TEXT,
        tool TEXT NOT NULL,
        outcome TEXT NOT NULL,
        arguments TEXT NOT NULL,
        refs TEXT NOT NULL,
        rule TEXT NOT NULL DEFAULT 'department',
        message TEXT,
        unlisted boolean NOT NULL DEFAULT FALSE,
        rowid bigserial PRIMARY KEY
    );
    CREATE INDEX calls_by_time ON calls (time_ms);
    CREATE INDEX calls_by_message ON calls (message) WHERE message IS NOT NULL;
    """,
)

# What running processes tell each other. A token is that of a lock which the row's owner holds.
_RUNNING = (
    """
    CREATE TABLE live_status (token bigint PRIMARY KEY, status TEXT NOT NULL);
    CREATE TABLE inboxes (token bigint PRIMARY KEY, kind TEXT NOT NULL);
    CREATE TABLE notes (
        inbox bigint NOT NULL REFERENCES inboxes ON DELETE CASCADE,
        note TEXT NOT NULL,
        rowid bigserial,
        PRIMARY KEY (inbox, rowid)
    );
    CREATE TABLE leader (session_name TEXT NOT NULL);
    CREATE TABLE key_values (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));
    """,
)


class Layout(NamedTuple):
    schema: str
    migrations: tuple[str, ...]
    department: str = ""
    not_rehearsed: tuple[str, ...] = ()  # tables that a dry run finds empty, as it never reads them


LEDGER = Layout("backscroll_ledger", _LEDGER)
AUDIT = Layout("backscroll_audit", _AUDIT)
RUNNING = Layout("backscroll_running", _RUNNING)
_DEPARTMENT_PREFIX = "backscroll_d_"
# ANALYZE would keep samples of these columns' text, terms and vectors after they were erased.
_SAMPLED = """
    SELECT relname, attname FROM pg_namespace n JOIN pg_class c ON relnamespace = n.oid
    JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    WHERE nspname = $1 AND relkind = 'r' AND attnum > 0 AND typcategory NOT IN ('N', 'B')"""
_NOTE_MADE = f"INSERT INTO {LEDGER.schema}.made_schemas VALUES ($1) ON CONFLICT DO NOTHING"


def department_layout(department: str) -> Layout:
    name = department
    if not re.fullmatch(r"[a-z0-9_]{1,40}", name):  # a schema's name has at most 63 bytes
        name = "-" + hashlib.sha256(department.encode()).hexdigest()[:16]
    return Layout(_DEPARTMENT_PREFIX + name, _DEPARTMENT, department, ("postings", "signs"))


def stored_departments(connection: Connection) -> list[str]:
    sql = "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, $1)"
    schemas = connection.execute(sql, (_DEPARTMENT_PREFIX,)).fetchall()
    return sorted(_format(connection, schema)[1] for (schema,) in schemas)


def _format(connection: Connection, schema: str) -> tuple[int, str]:
    """Return a schema's version, which is 0 if it is missing, and its department."""
    sql = """
        SELECT relname FROM pg_namespace n
        LEFT JOIN pg_class ON relnamespace = n.oid AND relname = 'format' WHERE nspname = $1"""
    if not (found := connection.execute(sql, (schema,)).fetchall()):
        return 0, ""
    if found[0][0] and (rows := connection.execute(f'TABLE "{schema}".format').fetchall()):
        return rows[0][0], rows[0][1]
    raise StorageError(
        f"The schema {schema} is not Backscroll's, or is still being restored; drop it, or wait."
    )


def vector_schema(connection: Connection) -> str:
    """Return, quoted, the schema that pgvector was installed in."""
    sql = "SELECT CAST(CAST(extnamespace AS regnamespace) AS text), extversion FROM pg_extension"
    if not (rows := connection.execute(f"{sql} WHERE extname = 'vector'").fetchall()):
        raise StorageError(
            "The database lacks pgvector; have a superuser run `CREATE EXTENSION vector` in it."
        )
    schema, version = rows[0]
    if tuple(map(int, re.findall(r"\d+", version))) < LEAST_PGVECTOR:
        raise StorageError(
            f"pgvector {version} is too old; install 0.8 or later, and run "
            "`ALTER EXTENSION vector UPDATE`."
        )
    return str(schema)


def check_encoding(connection: Connection) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise StorageError(
            f"The database's encoding is {encoding}; create it with `ENCODING 'UTF8'` instead."
        )


def prepare(server: Server, layout: Layout) -> None:
    """Make or migrate a schema. Of several processes, one does it and the others wait."""
    if layout.schema in server.prepared:
        return
    if layout is not LEDGER:
        prepare(server, LEDGER)  # first, as it lists the others
    with server.connection() as connection:
        if _checked_version(connection, layout) < len(layout.migrations):
            with connection.transaction():
                connection.execute("SET LOCAL lock_timeout = 0")
                connection.execute("SELECT pg_advisory_xact_lock($1)", (lock_key("migration"),))
                _migrate(connection, layout)
    server.prepared.add(layout.schema)


def _checked_version(connection: Connection, layout: Layout) -> int:
    version, newest = _format(connection, layout.schema)[0], len(layout.migrations)
    if version > newest:
        raise StorageError(
            f"The schema {layout.schema} is in format {version} and this release reads up to "
            f"{newest}; upgrade Backscroll, or restore a backup."
        )
    return version


def _migrate(connection: Connection, layout: Layout) -> None:
    check_encoding(connection)
    extension = vector_schema(connection)
    version = _checked_version(connection, layout)
    connection.execute(f'SET LOCAL search_path = "{layout.schema}"')
    if not version:
        if layout is LEDGER and stored_departments(connection):
            raise StorageError(
                f"The schema {LEDGER.schema} is missing, so forgotten or restricted text could be "
                "shown; restore the whole database from one backup."
            )
        if layout.department and not connection.execute(_NOTE_MADE, (layout.schema,)).rowcount:
            raise StorageError(
                f"The schema {layout.schema} is missing; restore the whole database from one "
                "backup, or sync to begin it afresh."
            )
        connection.execute(f'CREATE SCHEMA "{layout.schema}"')
        connection.execute("CREATE TABLE format (version integer NOT NULL, department text)")
        connection.execute("INSERT INTO format VALUES (0, $1)", (layout.department,))
    for step in layout.migrations[version:]:
        step = step.replace(" TEXT", ' text COLLATE "C"').replace("PGVECTOR.", f"{extension}.")
        connection.execute(step, prepare=False)
    for table, column in connection.execute(_SAMPLED, (layout.schema,)).fetchall():
        connection.execute(f'ALTER TABLE {table} ALTER "{column}" SET STATISTICS 0', prepare=False)
    connection.execute("UPDATE format SET version = $1", (len(layout.migrations),))
