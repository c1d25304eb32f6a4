"""A large department, backfilled from the test Mattermost and kept for the next run."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from backscroll.index.chunks import chunk_text
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.schema import MIGRATIONS
from backscroll.index.sqlite.storage import SqliteStorage
from backscroll.index.terms import ANALYSER_VERSION, analyse, length_of
from benchmarks.chat import endless_channels
from benchmarks.measuring import CACHE, note, run_backscroll
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

DEPARTMENT = "chat"
MESSAGES_PER_CHUNK = 7  # a first guess, for cutting the last channel short
MOST_BACKFILLED = 100_000  # chunks; a larger department is made of copies of that one


def department_table(name: str) -> str:
    """Configure a department whose channels came through a connection of the same name."""
    connection = "mattermost" if name == DEPARTMENT else name
    return (
        f'[connections.{connection}]\ntype = "mattermost"\nurl = "http://127.0.0.1"\n'
        f'token_env = "UNUSED"\n[departments.{name}]\nsources = ["{connection}:acme/*"]\n'
        f'token_env = "TOKEN_{name.upper()}"\n'
    )


@contextmanager
def building(path: Path) -> Iterator[Path]:
    """Yield a scratch folder, which takes the name only once it is complete."""
    note(f"Building {path.name}")
    scratch = path.with_name(f"{path.name}-unfinished")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    yield scratch
    scratch.rename(path)


def corpus(chunks: int, embedder: EmbeddingServer) -> Path:
    """Return a folder whose `data` holds about this many chunks. Peers keep theirs beside it."""
    folder, times = CACHE / f"search-{chunks}", round(chunks / MOST_BACKFILLED)
    if not folder.exists():
        with building(folder) as scratch:
            if chunks <= MOST_BACKFILLED:
                _backfill(scratch, chunks, embedder)
            else:
                shutil.copytree(corpus(MOST_BACKFILLED, embedder) / "data", scratch / "data")
                _multiply(scratch, times)
    if times > 1:
        _renew_copied_terms(folder, times)
    with SqliteStorage(folder / "data").open(
        "write"
    ) as store:  # which upgrades its format and its terms
        store.index(DEPARTMENT)
    return folder


def _multiply(folder: Path, times: int) -> None:
    """Copy every channel under new names, with messages, chunks, terms and vectors of its own."""
    with SqliteStorage(folder / "data").open("write") as store:
        index = store.index(DEPARTMENT)
        db = index.database
        index.vectors.load_extension()
        db.run("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        tables = ("sources", "authors", "messages", "chunks", "embeddings")
        last = {table: db.value(f"SELECT max(rowid) FROM {table}") for table in tables}
        db.run("CREATE TEMP TABLE first AS SELECT rowid AS id, vector FROM vectors")
        for copy in range(1, times):
            note(f"Copy {copy} of {times - 1}")
            source, author, message, chunk, vector = (last[table] * copy for table in tables)
            in_source = {"source": f"source + {source}"}
            hashed = {"hash": f"hash - sign(hash) * {copy}"}
            renamed = {name: f"{name} || '-{copy}'" for name in ("id", "name")}
            renamed["handle"] = f"printf('%02x', {copy}) || substr(handle, 3)"
            authors = (
                f"(SELECT ',' || group_concat(value + {author}) || ','"
                " FROM json_each('[' || trim(authors, ',') || ']'))"
            )
            changes = {
                "sources": renamed | {"key": f"key + {source}"},
                "authors": in_source | {"key": f"key + {author}"},
                "messages": in_source | {"key": f"key + {message}", "author": f"author + {author}"},
                "embeddings": hashed | {"id": f"id + {vector}"},
                "chunks": in_source
                | hashed
                | {"id": f"id + {chunk}", "vector": f"vector + {vector}", "authors": authors},
                "chunk_texts": {"chunk": f"chunk + {chunk}"},
            }
            with index.transaction():
                for table, changed in changes.items():
                    _copy_rows(db, table, last.get(table, last["chunks"]), changed)
                db.run(
                    "INSERT INTO vectors (rowid, vector)"
                    f" SELECT id + {vector}, vec_int8(vector) FROM first"
                )
        db.set_setting("analyser", 0)  # the copies have no terms yet


def _renew_copied_terms(folder: Path, times: int) -> None:
    """Make outdated terms again, as a writer would, but analyse each text once for all copies."""
    with closing(SqliteDatabase(folder / "data" / f"{DEPARTMENT}.db", MIGRATIONS, "write")) as db:
        if db.setting("analyser") == ANALYSER_VERSION:
            return
        note(f"Making the terms of {folder.name}")
        step = db.value("SELECT max(id) FROM chunks") // times
        texts = db.stream("SELECT chunk, context, body FROM chunk_texts WHERE chunk <= ?", (step,))
        terms = [(i, analyse(chunk_text(context, body))) for i, context, body in texts]
        with db.transaction():
            db.run("INSERT INTO terms (terms) VALUES ('delete-all')")
            for first in range(0, step * times, step):
                sql = "INSERT INTO terms (rowid, list) VALUES (?, ?)"
                db.run_many(sql, ((first + i, listed) for i, listed in terms))
            for first in range(0, step * times, step):
                sql = "UPDATE chunks SET length = ?2 WHERE id = ?1 AND length != ?2"
                db.run_many(sql, ((first + i, length_of(listed)) for i, listed in terms))
            db.set_setting("analyser", ANALYSER_VERSION)


def _copy_rows(db: SqliteDatabase, table: str, last_row: int, changed: dict[str, str]) -> None:
    names = db.column("SELECT name FROM pragma_table_info(?)", (table,))
    columns = ", ".join(changed.get(name, name) for name in names)
    db.run(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE rowid <= {last_row}")


def _backfill(folder: Path, wanted: int, embedder: EmbeddingServer) -> None:
    config = folder / "backscroll.toml"
    messages = chunks = 0
    with MattermostServer() as server:
        (folder / ".env").write_text(f"MATTERMOST_TOKEN={server.token}\n")
        department = f'[departments.{DEPARTMENT}]\nsources = ["mattermost:acme/*"]\n'
        config.write_text(embedder.toml + server.connection() + department)
        for name, log in endless_channels():
            per_chunk = messages / chunks if chunks else MESSAGES_PER_CHUNK
            channel = server.add_channel(f"acme/{name}")
            messages += len(server.load(channel, log[: int((wanted - chunks) * per_chunk * 1.1)]))
            run_backscroll(config, "backfill", f"mattermost:acme/{name}")
            # The test servers would otherwise hold every post and text in memory.
            for held in (server.posts, server.channel(channel).timeline, server.requests):
                held.clear()
            embedder.requests.clear()
            embedder.texts.clear()
            with SqliteStorage(folder / "data").open("read") as store:
                index = store.index(DEPARTMENT)
                chunks = sum(index.chunks.count(row.key)[0] for row in index.sources.all())
            note(f"Backfilled {messages:,} messages as {chunks:,} chunks")
            if chunks >= wanted * 0.999:
                return
