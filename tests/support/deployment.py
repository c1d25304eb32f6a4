"""A configuration and its data folder, driven in this process or through the real command."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

from backscroll.config import load_settings
from backscroll.index.opening import open_store
from backscroll.retrieval.arguments import ReadArguments, SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync.importing import import_export
from backscroll.sync.status import status
from backscroll.sync.syncing import backfill, sync

COMMAND = (sys.executable, "-m", "backscroll")
DATABASE_VARIABLE = "BACKSCROLL_DATABASE_URL"
POSTGRES_LINE = f'postgres.url_env = "{DATABASE_VARIABLE}"\n'


class Deployment:
    on_postgres = False  # see `stores.py`

    def __init__(self, root, toml, env=None, *, cluster=None, database=None):
        """With a `cluster` it is in PostgreSQL: in a new database, or as a replica in that one."""
        if cluster is None and self.on_postgres:
            from tests.support.postgres import shared_cluster

            cluster = shared_cluster()
        self.cluster, self._owns_database = cluster, cluster is not None and database is None
        self.database = cluster.new_database() if self._owns_database else database
        self.root = root
        self.config = root / "backscroll.toml"
        self.data = root / "data"
        root.mkdir(parents=True, exist_ok=True)
        self.configure(toml, env or {})

    def configure(self, toml, env=None):
        if self.cluster:
            toml = POSTGRES_LINE + toml.replace(POSTGRES_LINE, "")
            if env is not None:
                env = env | {DATABASE_VARIABLE: self.cluster.url(self.database)}
        self.config.write_text(toml, encoding="utf-8")
        if env is not None:
            lines = [
                f"{name}={json.dumps(value, ensure_ascii=False)}\n" for name, value in env.items()
            ]
            (self.root / ".env").write_text("".join(lines), encoding="utf-8")

    def close(self):
        if self._owns_database:
            from backscroll.index.postgres.server import close_servers

            close_servers(self.cluster.url(self.database))
            self.cluster.drop_database(self.database)

    @property
    def settings(self):
        return load_settings(self.config)

    def sync(self, **options):
        return sync(self.settings, **options)

    def backfill(self, source, **options):
        return backfill(self.settings, source, **options)

    def import_(self, path):
        return import_export(self.settings, path)

    def status(self):
        return status(self.settings)

    def search(self, query, department, *, channel=None, **arguments):
        with closing(Searcher(self.settings)) as searcher:
            caller = Caller(department, channel=channel)
            return searcher.search(caller, SearchArguments(query=query, **arguments))

    def found(self, query, department, **arguments):
        """The items of every hit, best hit first."""
        hits = self.search(query, department, **arguments)["hits"]
        return [item for hit in hits for item in hit["items"]]

    def read(self, ref, department, *, channel=None, **arguments):
        with closing(Searcher(self.settings)) as searcher:
            caller = Caller(department, channel=channel)
            return searcher.read(caller, ReadArguments(ref=ref, **arguments))

    @contextmanager
    def index(self, department):
        with open_store(self.settings, "read") as store:
            yield store.index(department)

    def messages(self, department):
        with self.index(department) as index:
            rows = index.sources.all()
            return {one.id: one.text for row in rows for one in index.messages.scan(row.key)}

    def files(self, department):
        with self.index(department) as index:
            return {
                file.id: "\n".join(section.text for section in index.files.sections(file.key))
                for row in index.sources.all()
                for file in index.files.of(row.key)
                if file.state != "forgotten"
            }

    def stored_bytes(self):
        """The bytes of each file in the data folder, and each schema's live rows as if a file's."""
        held = {path.name: _bytes_of(path) for path in self.data.rglob("*") if path.is_file()}
        for schema, rows in self.cluster.live_rows(self.database).items() if self.cluster else ():
            kind, _, department = schema.removeprefix("backscroll_").partition("_")
            held[f"{department}.db" if department else f"{kind}.sqlite"] = rows
        return held

    def holding(self, needle):
        """The names in `stored_bytes` that hold this text or these bytes."""
        needle = needle.encode() if isinstance(needle, str) else needle
        return [name for name, content in self.stored_bytes().items() if needle in content]

    def drop_department(self, department):
        """As an operator does to have it built afresh."""
        if self.cluster:
            self.cluster.run(f"DROP SCHEMA backscroll_d_{department} CASCADE", self.database)
        else:
            (self.data / f"{department}.db").unlink()

    def drop_everything(self):
        shutil.rmtree(self.data, ignore_errors=True)
        if self.cluster:
            self.close()
            self.cluster.new_database(self.database)

    def save_copy(self):
        """Copy the data folder, or dump the database as the manual says."""
        if self.cluster:
            self._run_client("pg_dump", "--format=custom", "--file", self.root / "dump")
        else:
            shutil.copytree(self.data, self.root / "copy of data")

    def restore_copy(self):
        self.drop_everything()
        if self.cluster:
            options = ("--no-owner", "--no-comments", "--single-transaction")
            self._run_client("pg_restore", *options, self.root / "dump")
        else:
            shutil.copytree(self.root / "copy of data", self.data)

    def _run_client(self, program, *arguments):
        url = self.cluster.url(self.database)
        subprocess.run([self.cluster.programs / program, "--dbname", url, *arguments], check=True)

    def start(self, *arguments, **options):
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.root, env=_environment(), **options)

    def cli(self, *arguments, input=None, timeout=300):
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=self.root,
            env=_environment(),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )

    @contextmanager
    def serve(self, *, port=0, schedule=False, start_seconds=90):
        """Run the real `serve`, and yield its URL. Its process is `server`, and its log `log`."""
        self.log = self.root / "serve.log"
        flags = [] if schedule else ["--no-schedule"]
        with self.log.open("wb") as log:
            self.server = self.start("serve", "--port", port, *flags, stdout=log, stderr=log)
        try:
            yield wait_for(self._served_url, "the service to start", start_seconds)
        finally:
            self.server.send_signal(signal.SIGTERM)
            try:
                self.server.wait(30)
            finally:
                self.server.kill()

    def _served_url(self):
        log = self.log.read_text(encoding="utf-8", errors="replace")
        assert self.server.poll() is None, log
        match = re.search(r"Serving on (http://\S+)\s", log)
        return match and match[1]


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def _bytes_of(path):
    """A running service's claims and status file come and go."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _environment():
    return {name: value for name, value in os.environ.items() if name != "BACKSCROLL_CONFIG"}
