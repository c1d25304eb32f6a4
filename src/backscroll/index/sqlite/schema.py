"""The files' formats. A version is the count of steps: append, never edit."""

# A department's.
MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

    CREATE TABLE sources (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        handle TEXT NOT NULL UNIQUE,      -- names the source in refs, wherever it moves
        platform TEXT NOT NULL,
        id TEXT NOT NULL,
        name TEXT NOT NULL,
        title TEXT NOT NULL,
        link_base TEXT,
        public INTEGER NOT NULL,
        connection TEXT NOT NULL,
        withdrawn INTEGER NOT NULL DEFAULT 0,
        hidden_until_ms INTEGER NOT NULL DEFAULT 0,
        synced_ms INTEGER,
        reconciled_ms INTEGER,
        pass_unfinished INTEGER NOT NULL DEFAULT 0,
        rules TEXT NOT NULL DEFAULT '',       -- the rules and extractor that made its records
        derivation TEXT NOT NULL DEFAULT '',  -- what made its chunks from them
        notices TEXT NOT NULL DEFAULT ''
    ) STRICT;

    CREATE TABLE checkpoints (
        source INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (source, key)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE failures (source TEXT NOT NULL, item TEXT NOT NULL, reason TEXT NOT NULL) STRICT;

    -- One row for each way that someone has appeared, so a rename reaches a message with its sync.
    CREATE TABLE authors (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        source INTEGER NOT NULL,
        id TEXT NOT NULL,
        username TEXT NOT NULL,
        full_name TEXT NOT NULL,
        nickname TEXT NOT NULL,
        own_bot INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX authors_by_source ON authors (source);

    CREATE TABLE messages (
        key INTEGER PRIMARY KEY,
        source INTEGER NOT NULL,
        id TEXT NOT NULL,
        time_ms INTEGER NOT NULL,
        author INTEGER NOT NULL,
        root_id TEXT,
        origin INTEGER NOT NULL,          -- see `messages.Origin`
        edited_ms INTEGER NOT NULL,
        alias TEXT,                       -- the made-up id under which an export holds it
        missing INTEGER NOT NULL DEFAULT 0,   -- absent from a listing; removed as the read ends
        text TEXT NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX messages_by_id ON messages (source, id);
    CREATE INDEX messages_by_time ON messages (source, time_ms);
    CREATE INDEX messages_by_author ON messages (author);
    CREATE INDEX replies ON messages (source, root_id, time_ms) WHERE root_id IS NOT NULL;
    CREATE INDEX aliased_messages ON messages (source, alias) WHERE alias IS NOT NULL;
    CREATE INDEX provisional_messages ON messages (source, time_ms) WHERE origin = 2;
    CREATE INDEX missing_messages ON messages (source) WHERE missing;

    CREATE TABLE files (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        source INTEGER NOT NULL,
        id TEXT NOT NULL,
        message_id TEXT NOT NULL,         -- empty unless it is an upload
        handle TEXT NOT NULL,
        path TEXT NOT NULL,
        parent TEXT,
        time_ms INTEGER NOT NULL,
        author INTEGER,
        url TEXT,
        fingerprint TEXT NOT NULL,
        state TEXT NOT NULL,              -- see `files.State`
        reason TEXT NOT NULL,
        bytes_hash TEXT NOT NULL,
        text_hash TEXT NOT NULL,
        outdated INTEGER NOT NULL,        -- read under rules that kept less than today's would
        missing INTEGER NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX files_by_id ON files (source, id, message_id);
    CREATE INDEX uploads ON files (source, message_id);
    CREATE INDEX files_by_handle ON files (handle);
    CREATE INDEX files_by_time ON files (source, time_ms);
    CREATE INDEX files_by_author ON files (author) WHERE author IS NOT NULL;
    CREATE INDEX missing_files ON files (source) WHERE missing;
    CREATE INDEX failed_files ON files (source) WHERE state = 'failed';

    CREATE TABLE sections (
        file INTEGER NOT NULL,
        locator TEXT,
        headings TEXT NOT NULL,
        table_header TEXT,
        approximate INTEGER NOT NULL,
        text TEXT NOT NULL
    ) STRICT;
    CREATE INDEX sections_by_file ON sections (file);

    -- Narrow, so that searching can load it whole. `chunks.Place` explains the columns.
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        source INTEGER NOT NULL,
        unit TEXT NOT NULL,
        kind INTEGER NOT NULL,
        start_ms INTEGER NOT NULL,
        end_ms INTEGER NOT NULL,
        first_id TEXT NOT NULL,
        messages INTEGER NOT NULL,
        offset INTEGER NOT NULL,
        size INTEGER NOT NULL,
        authors TEXT NOT NULL,
        locator TEXT,
        hash INTEGER NOT NULL,
        length INTEGER NOT NULL,          -- in terms
        vector INTEGER
    ) STRICT;
    CREATE INDEX chunks_by_place ON chunks (source, unit, start_ms);
    CREATE INDEX chunks_by_vector ON chunks (vector);
    CREATE INDEX unembedded_chunks ON chunks (hash) WHERE vector IS NULL;

    -- Kept because FTS5 erases a chunk only when given exactly the terms that it indexed.
    CREATE TABLE chunk_texts (
        chunk INTEGER PRIMARY KEY, context TEXT NOT NULL, body TEXT NOT NULL
    ) STRICT;

    -- The vectors are in the sqlite-vec table `vectors`, made once their dimension is known.
    CREATE TABLE embeddings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER NOT NULL UNIQUE, crc INTEGER NOT NULL
    ) STRICT;

    -- Holds no text. `backscroll.index.terms` makes the terms; chunks keep their own lengths.
    CREATE VIRTUAL TABLE terms USING fts5(
        list, content = '', columnsize = 0, tokenize = "ascii tokenchars '-._'"
    );
    CREATE VIRTUAL TABLE term_instances USING fts5vocab(terms, instance);
    CREATE VIRTUAL TABLE term_counts USING fts5vocab(terms, row);
    """,
    "CREATE INDEX sources_by_id ON sources (id);",
    """
    ALTER TABLE authors ADD COLUMN title TEXT NOT NULL DEFAULT '';
    ALTER TABLE messages ADD COLUMN mentions TEXT NOT NULL DEFAULT '';
    ALTER TABLE messages ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE messages ADD COLUMN reactions TEXT NOT NULL DEFAULT '';
    CREATE INDEX mentioning_messages ON messages (source, time_ms) WHERE mentions != '';
    CREATE INDEX pinned_messages ON messages (source, time_ms) WHERE pinned;
    CREATE INDEX reacted_messages ON messages (source, time_ms) WHERE reactions != '';
    """,
    """
    CREATE TABLE grant_sets (key INTEGER PRIMARY KEY, grants TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE file_grants (
        file INTEGER PRIMARY KEY,
        source INTEGER NOT NULL,
        grant_set INTEGER NOT NULL,
        digest TEXT NOT NULL
    ) STRICT;
    CREATE INDEX file_grants_by_source ON file_grants (source, grant_set);
    CREATE INDEX file_grants_by_set ON file_grants (grant_set);
    CREATE TABLE grant_groups (
        source INTEGER NOT NULL,
        principal TEXT NOT NULL,
        read_ms INTEGER NOT NULL,
        members TEXT NOT NULL,
        PRIMARY KEY (source, principal)
    ) STRICT;
    CREATE TABLE grant_reads (
        source INTEGER PRIMARY KEY, checked_ms INTEGER NOT NULL, cursor TEXT NOT NULL
    ) STRICT;

    -- New text, or a new place, is not shown under grants that were read before it.
    CREATE TRIGGER file_replaced BEFORE INSERT ON files WHEN new.key IN (
        SELECT key FROM files WHERE key = new.key AND (text_hash != new.text_hash
        OR parent IS NOT new.parent OR (state = 'forgotten') != (new.state = 'forgotten')))
    BEGIN DELETE FROM file_grants WHERE file = new.key; END;
    CREATE TRIGGER file_removed AFTER DELETE ON files
    BEGIN DELETE FROM file_grants WHERE file = old.key; END;
    CREATE TRIGGER source_removed AFTER DELETE ON sources BEGIN
        DELETE FROM grant_groups WHERE source = old.key;
        DELETE FROM grant_reads WHERE source = old.key;
    END;

    INSERT INTO meta VALUES ('grants_version', 0);
    CREATE TRIGGER grants_added AFTER INSERT ON file_grants
    BEGIN UPDATE meta SET value = random() WHERE key = 'grants_version'; END;
    CREATE TRIGGER grants_removed AFTER DELETE ON file_grants BEGIN
        DELETE FROM grant_sets WHERE key = old.grant_set
        AND NOT EXISTS (SELECT 1 FROM file_grants WHERE grant_set = old.grant_set);
        UPDATE meta SET value = random() WHERE key = 'grants_version';
    END;
    CREATE TRIGGER group_added AFTER INSERT ON grant_groups
    BEGIN UPDATE meta SET value = random() WHERE key = 'grants_version'; END;
    CREATE TRIGGER group_changed AFTER UPDATE ON grant_groups WHEN new.members != old.members
    BEGIN UPDATE meta SET value = random() WHERE key = 'grants_version'; END;
    CREATE TRIGGER group_removed AFTER DELETE ON grant_groups
    BEGIN UPDATE meta SET value = random() WHERE key = 'grants_version'; END;
    """,
    """
    CREATE INDEX own_bots ON authors (key) WHERE own_bot;

    -- Tells which authors have a message, in a twentieth of the room of an index on them all.
    CREATE TABLE message_counts (author INTEGER PRIMARY KEY, messages INTEGER NOT NULL) STRICT;
    INSERT INTO message_counts SELECT author, count(*) FROM messages GROUP BY author;
    DROP INDEX messages_by_author;
    CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
        INSERT INTO message_counts VALUES (new.author, 1)
        ON CONFLICT DO UPDATE SET messages = messages + 1;
    END;
    CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN
        DELETE FROM message_counts WHERE author = old.author AND messages = 1;
        UPDATE message_counts SET messages = messages - 1 WHERE author = old.author;
    END;
    CREATE TRIGGER author_changed AFTER UPDATE OF author ON messages
    WHEN new.author != old.author BEGIN
        DELETE FROM message_counts WHERE author = old.author AND messages = 1;
        UPDATE message_counts SET messages = messages - 1 WHERE author = old.author;
        INSERT INTO message_counts VALUES (new.author, 1)
        ON CONFLICT DO UPDATE SET messages = messages + 1;
    END;
    """,
)

LEDGER_MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
    -- The ids that an entry of `sources` last stood for, as a JSON list.
    CREATE TABLE bindings (selector TEXT PRIMARY KEY, ids TEXT NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE rules (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        label TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        hashes TEXT NOT NULL
    ) STRICT;
    CREATE TABLE tombstones (hash INTEGER PRIMARY KEY) STRICT;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, department TEXT NOT NULL, summary TEXT NOT NULL
    ) STRICT;
    """,
    """
    ALTER TABLE rules ADD COLUMN department TEXT;
    ALTER TABLE rules ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
    """,
)

AUDIT_MIGRATIONS = (
    """
    CREATE TABLE calls (
        time_ms INTEGER NOT NULL,
        department TEXT NOT NULL,
        asker TEXT,
        channel TEXT,
        tool TEXT NOT NULL,
        outcome TEXT NOT NULL,
        arguments TEXT NOT NULL,
        refs TEXT NOT NULL      -- of every message and file shown, not only each hit's first
    ) STRICT;
    CREATE INDEX calls_by_time ON calls (time_ms);
    """,
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;",
    "ALTER TABLE calls ADD COLUMN rule TEXT NOT NULL DEFAULT 'department';",
    """
    ALTER TABLE calls ADD COLUMN message TEXT;
    ALTER TABLE calls ADD COLUMN unlisted INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX calls_by_message ON calls (message) WHERE message IS NOT NULL;
    """,
)
