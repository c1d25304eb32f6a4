"""A real PostgreSQL cluster of the test's own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.erp import free_port, running
from tests.support.programs import require

PASSWORD = "fake p@ss/word:%"


@contextmanager
def running_postgres():
    """Yields the superuser's connection, in autocommit."""
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    initdb = Path(require(debian or shutil.which("initdb"), "PostgreSQL")).resolve()
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale"]
        subprocess.run(
            [initdb, "-D", "data", "-U", "postgres", "-E", "UTF8", *options],
            cwd=folder,
            user=user,
            check=True,
            timeout=120,
        )
        port = free_port()
        server = [initdb.with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        with running([*server, "-p", str(port)], port, folder, user=user) as process:
            try:
                with _connect(port) as connection:
                    yield connection
            finally:
                process.send_signal(signal.SIGINT)  # a shutdown that waits for no client


def _connect(port):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(
                host="127.0.0.1", port=port, user="postgres", password=PASSWORD, autocommit=True
            )
        except psycopg.OperationalError:  # it listens a moment before it is ready
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
