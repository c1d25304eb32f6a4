"""A real PostgreSQL cluster of the test's own, on loopback."""

import atexit
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

import psycopg

from tests.support.erp import free_port
from tests.support.programs import require

PASSWORD = "fake p@ss/word:%"
ROLE = "indexer"  # an ordinary one
_TEMPLATE = "with_pgvector"


def _installations():
    """Yield the folders of programs: that on the path, then Debian's."""
    for program in (shutil.which("pg_config"), shutil.which("initdb")):
        if program:
            yield Path(program).resolve().parent
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def _has_pgvector(programs):
    if not (programs / "pg_config").exists():
        return False
    shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension", "vector.control").exists()


@cache
def find_programs(*, pgvector):
    found = (one for one in _installations() if (one / "initdb").exists())
    return next((one for one in found if not pgvector or _has_pgvector(one)), None)


def require_programs(*, pgvector):
    what = "PostgreSQL with pgvector (see CONTRIBUTING.md)" if pgvector else "PostgreSQL"
    return require(find_programs(pgvector=pgvector), what)


class Cluster:
    """`settings` are the server's. Unless they say otherwise, it does not wait for the disk.

    One that was stopped in a given `folder` starts again with its databases.
    """

    def __init__(self, *, pgvector=True, folder=None, **settings):
        self.programs = require_programs(pgvector=pgvector)
        self.port = free_port()
        self._settings = {"fsync": "off", "max_connections": 200} | settings
        self._numbers = itertools.count(1)
        self._process = None
        # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.folder = folder or Path(tempfile.mkdtemp(prefix="postgres-"))
        if (self.folder / "data").exists():
            self.start()
        else:
            self._create(pgvector)

    def _create(self, pgvector):
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
            shutil.chown(self.folder / "password", self._user)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale"]
        subprocess.run(
            [self.programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", *options],
            cwd=self.folder,
            user=self._user,
            check=True,
            timeout=120,
            stdout=subprocess.DEVNULL,
        )
        self.start()
        if pgvector:
            self.run(f"CREATE ROLE {ROLE} LOGIN PASSWORD '{PASSWORD}'")
            self.run(f"CREATE DATABASE {_TEMPLATE}")
            self.run("CREATE EXTENSION vector", database=_TEMPLATE)

    def start(self):
        server = [self.programs / "postgres", "-D", "data", "-k", "", "-h", "127.0.0.1"]
        server += [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                [*server, "-p", str(self.port)],
                cwd=self.folder,
                user=self._user,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.connect().close()
            except psycopg.OperationalError:  # it listens a moment before it is ready
                alive = self._process.poll() is None and time.monotonic() < deadline
                assert alive, (self.folder / "server.log").read_text()
                time.sleep(0.05)

    def stop(self, *, crash=False):
        """It waits for no client. After a `crash`, the next start replays the log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait(120)

    def connect(self, database="postgres"):
        """As the superuser, in autocommit."""
        address = {"host": "127.0.0.1", "port": self.port, "dbname": database}
        return psycopg.connect(**address, user="postgres", password=PASSWORD, autocommit=True)

    def run(self, sql, database="postgres"):
        with self.connect(database) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, name=None):
        """Make one as the manual tells an operator to, and return its name."""
        name = name or f"site{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name} OWNER {ROLE} TEMPLATE {_TEMPLATE} STRATEGY file_copy")
        return name

    def drop_database(self, name):
        self.run(f"DROP DATABASE {name} WITH (FORCE)")

    def url(self, database):
        return f"postgresql://{ROLE}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def live_rows(self, database):
        """Return each schema's rows as bytes."""
        held = defaultdict(bytes)
        with self.connect(database) as connection:
            sql = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname ^@ 'backscroll'"
            for schema, table in connection.execute(f"{sql} ORDER BY 1, 2").fetchall():
                held[schema] += _copy_of(connection, f'"{schema}".{table}')
        return held

    def close(self):
        if self._process is not None and self._process.poll() is None:
            self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def _copy_of(connection, table):
    with connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT binary)") as copy:
        return b"".join(copy)


@cache
def shared_cluster():
    """This process's cluster, for tests that do not stop it."""
    cluster = Cluster()
    atexit.register(cluster.close)
    return cluster


@contextmanager
def running_postgres():
    """Yields the superuser's connection to a cluster that need not have pgvector."""
    with closing(Cluster(pgvector=False)) as cluster, cluster.connect() as connection:
        yield connection
