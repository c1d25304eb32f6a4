"""What docs/postgres.md says of erasing, checked on a real cluster's bytes."""

import subprocess
from contextlib import closing

import pytest

from backscroll.retrieval.words import query_words
from backscroll.sync.forgetting import forget_matches
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.postgres import ROLE, Cluster

WORD, NAME = b"zyxquokka", b"zyxhana"


@pytest.fixture
def cluster():
    with closing(Cluster(autovacuum="off", log_statement="all")) as cluster:
        yield cluster


def test_what_leaves_at_once_what_stays_and_what_forces_it_out(cluster, deploy):
    cluster.run(f"ALTER ROLE {ROLE} SET log_parameter_max_length = 0")
    with MattermostServer() as chat, EmbeddingServer() as embedder:
        chat.add_channel("acme/dev")
        chat.add_user(NAME.decode())
        for number in range(40):  # often enough to be among the commonest values
            chat.advance(days=1)
            chat.post("acme/dev", *(WORD.decode(), NAME.decode()) if number % 2 else ["kept"])
        sources = '[departments.dev]\nsources = ["mattermost:acme/dev"]\n'
        toml = embedder.toml + chat.connection() + sources
        site = deploy(toml, chat.env, cluster=cluster, database=cluster.new_database())
        assert site.sync().ok
    with site.index("dev") as index:
        sql = "SELECT vector FROM chunks JOIN chunk_texts ON chunk = id WHERE body LIKE ?"
        vector = index.vectors.get([index.database.value(sql, (f"%{WORD.decode()}%",))]).tobytes()

    def run(sql):
        return cluster.run(sql, site.database)

    def kept_in(folder):
        run("CHECKPOINT")
        files = [one.read_bytes() for one in (cluster.folder / folder).rglob("*") if one.is_file()]
        return {one for one in (WORD, NAME, vector) if any(one in file for file in files)}

    def dump():
        command = [cluster.programs / "pg_dump", cluster.url(site.database)]
        return subprocess.check_output(command)

    def next_log_file():
        run("SELECT pg_current_xact_id()")
        run("SELECT pg_switch_wal()")

    run("ANALYZE")
    statistics = str(run("SELECT CAST(s AS text) FROM pg_stats s WHERE schemaname ^@ 'backscroll'"))
    assert "time_ms" in statistics and "zyx" not in statistics
    assert vector.hex() not in statistics and WORD in dump()

    with cluster.connect(site.database) as reader, reader.transaction():
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        words = [word.is_in for word in query_words(WORD.decode())]
        assert forget_matches(site.settings, words, department=None, confirmed=True).report.ok
        assert not site.found(WORD.decode(), "dev", mode="keyword")
        assert not any(map(site.holding, (WORD, NAME, vector))) and b"zyx" not in dump()
        assert kept_in("data/base") == {WORD, NAME, vector}  # dead rows

    run("VACUUM")
    assert WORD in kept_in("data/base")  # free space, in pages and indexes
    run("VACUUM FULL")
    assert not kept_in("data/base")

    next_log_file()
    assert kept_in("data/pg_wal") == {WORD, NAME, vector}  # in a file that awaits reuse
    cluster.run("ALTER SYSTEM SET wal_recycle = off")
    cluster.run("SELECT pg_reload_conf()")
    for _ in run("SELECT * FROM pg_ls_waldir()"):
        next_log_file()
    assert not kept_in(".")  # which has the server's log too
    assert len(site.found("kept", "dev", mode="keyword", limit=100)) == 20

    cluster.run(f"ALTER ROLE {ROLE} RESET log_parameter_max_length")
    assert site.cli("search", WORD.decode(), "-d", "dev", "--mode", "keyword").returncode == 0
    assert WORD in (cluster.folder / "server.log").read_bytes()
