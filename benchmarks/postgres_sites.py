"""The benchmarks' own PostgreSQL cluster, and the corpora transferred to it. Both are kept."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backscroll.index.postgres.server import close_servers
from backscroll.sync.transferring import transfer
from benchmarks.corpus import DEPARTMENT, corpus, department_table
from benchmarks.measuring import CACHE, note
from benchmarks.search_service import UNLIMITED, tokens
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.postgres import Cluster

SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "4GB"}
_POINTER = CACHE / "postgres-cluster"  # to its folder, as the server's user may not enter this one


@contextmanager
def kept_cluster() -> Iterator[Cluster]:
    if not (_POINTER.exists() and Path(_POINTER.read_text()).exists()):
        CACHE.mkdir(exist_ok=True)
        _POINTER.write_text(tempfile.mkdtemp(prefix="backscroll-postgres-", dir="/var/tmp"))
    note(f"The cluster is kept in {_POINTER.read_text()}")
    cluster = Cluster(folder=Path(_POINTER.read_text()), **SETTINGS)
    try:
        yield cluster
    finally:
        close_servers()
        cluster.stop()


def both_sites(
    cluster: Cluster, chunks: int, embedder: EmbeddingServer
) -> tuple[Deployment, Deployment]:
    """Return a corpus in SQLite and in PostgreSQL. An unfinished transfer goes on."""
    toml, env = embedder.toml + UNLIMITED + department_table(DEPARTMENT), tokens(DEPARTMENT)
    files, name = Deployment(corpus(chunks, embedder), toml, env), f"chunks_{chunks}"
    if not cluster.run(f"SELECT FROM pg_database WHERE datname = '{name}'"):
        cluster.new_database(name)
    site = Deployment(cluster.folder / name, toml, env, cluster=cluster, database=name)
    if not (done := site.root / "transferred").exists():
        note(f"Transferring {chunks:,} chunks")
        shutil.copytree(files.data, site.data, dirs_exist_ok=True)  # a transfer marks its source
        transfer(site.settings)
        shutil.rmtree(site.data)
        done.touch()
    return files, site
