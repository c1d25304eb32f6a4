"""Statements whose work must not grow with the table, whatever its statistics say."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from backscroll.index.files import FileRow
from backscroll.index.opening import open_store
from backscroll.index.postgres import database as postgres
from backscroll.index.postgres.dialect import translate
from backscroll.records import ListedMessages, Source
from backscroll.retrieval.arguments import CountArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller

ROWS = 3000


@pytest.fixture
def store(move):
    with open_store(move.database.settings, "write") as store:
        yield store


def rows_read(database, table):
    """By this connection lately, through the table's indexes."""
    sql = "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid"
    return database.value(f"{sql} = to_regclass(?)", (table,))


@contextmanager
def plans(monkeypatch, having):
    """Collect the plans of the statements that have this text, as they are run."""
    found, real = [], postgres.PostgresDatabase.rows

    def rows(database, sql, *given, **options):
        if having in sql:
            with database.connection() as connection:
                explain = f"EXPLAIN (GENERIC_PLAN) {translate(sql)}".encode()
                result = connection.pgconn.exec_(explain)
                found.append(str([result.get_value(row, 0) for row in range(result.ntuples)]))
        return real(database, sql, *given, **options)

    with monkeypatch.context() as patch:
        patch.setattr(postgres.PostgresDatabase, "rows", rows)
        yield found


@pytest.mark.parametrize("mode", ["write", "rehearse"])
def test_a_plan_made_for_an_empty_table_does_not_outlast_it(move, mode):
    settings = move.database.settings
    with open_store(settings, mode) as store, (index := store.index("dev")).transaction():
        for number in range(postgres.REPLAN_AFTER):
            name = f"folder/{number}.txt"
            assert not index.files.copies(1, name)
            index.files.put(FileRow(None, 1, name, "", name, name, None, 0, None, None))
        before = rows_read(index.database, "files")
        assert index.files.copies(1, "folder/7.txt")
        assert rows_read(index.database, "files") - before == 1


def test_a_long_list_is_hashed_and_not_walked_for_each_row(store, monkeypatch):
    index = store.index("dev")
    with plans(monkeypatch, "json_each") as found:
        index.files.mark_missing(1, frozenset("ab"))
        index.messages.mark_missing(1, ListedMessages(frozenset("ab")), 0)
        store.audit().showing(["a", "b"])
    assert len(set(found)) == 3 and all("hashed SubPlan" in plan for plan in found), found


def test_a_count_reads_its_spans_and_not_the_whole_source(move, store, monkeypatch):
    move.say("okapi")
    move.database.sync()
    database = store.index("dev").database
    database.run(
        "INSERT INTO messages (source, id, time_ms, author, origin, edited_ms, text) SELECT source,"
        f" n, n, author, 0, 0, 'other' FROM messages, generate_series(1, {ROWS}) n"
    )
    database.release_removed()
    with plans(monkeypatch, " span ") as found, closing(Searcher(move.database.settings)) as reader:
        assert reader.count(Caller("dev"), CountArguments(query="okapi"))["total"] == 1
    assert found and all("Index Cond: ((source = $1) AND (time_ms >=" in plan for plan in found)


def test_storing_vectors_reads_only_their_chunks(store):
    index = store.index("dev")
    database = index.database

    def add_chunks(first, vector):
        database.run(
            "INSERT INTO chunks SELECT n, 1, 's', 0, n, n, '', 1, 0, 0, ',', NULL, n, 1,"
            f" {vector} FROM generate_series({first}, {first + ROWS - 1}) n"
        )

    add_chunks(1, "n")
    database.release_removed()  # by these statistics, no chunk waits for a vector
    with index.transaction():
        add_chunks(ROWS + 1, "NULL")
        index.vectors.begin_space("model", 4)
        before = rows_read(database, "chunks")
        index.vectors.add("model", [ROWS + 1, ROWS + 2], np.ones((2, 4), np.float32))
        assert rows_read(database, "chunks") - before < 20
        assert index.vectors.count_wanted("model") == 2 * ROWS - 2


def test_removing_a_sources_files_checks_their_grants_once(store):
    index = store.index("dev")
    database, row = index.database, index.sources.add("drive", Source("drive", "a", "a", "A"))
    with index.transaction():
        for name in map(str, range(100)):
            key = index.files.put(FileRow(None, row.key, name, "", name, name, None, 0, None, None))
            index.grants.put(row.key, key, (), "")
    version = index.grants.version
    updates = "SELECT pg_stat_get_xact_tuples_updated(to_regclass('meta'))"
    with index.transaction():
        before = rows_read(database, "file_grants"), database.value(updates)
        index.remove_source(row)
        assert rows_read(database, "file_grants") - before[0] < 400
        assert database.value(updates) - before[1] == 1
    assert index.grants.version != version and not database.rows("SELECT * FROM grant_sets")
