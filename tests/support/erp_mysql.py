"""A real MySQL or MariaDB on loopback, whichever `mysqld` is."""

import getpass
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pymysql

from tests.support.erp import free_port, running
from tests.support.programs import system_program


@contextmanager
def running_mysql():
    """Yields root's connection to the database `erp`, in autocommit."""
    mysqld = system_program("mysqld")
    version = subprocess.run([mysqld, "--version"], capture_output=True, text=True, check=True)
    with tempfile.TemporaryDirectory(prefix="mysql-") as name:
        folder, port = Path(name), free_port()
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        server = [mysqld, *options]
        if "MariaDB" in version.stdout:
            base = Path(mysqld).parents[1]
            initialise = [base / "bin" / "mariadb-install-db", *options, f"--basedir={base}"]
            initialise.append("--auth-root-authentication-method=normal")
        else:
            server.append("--mysqlx=OFF")
            initialise = [*server, "--initialize-insecure"]
        subprocess.run(initialise, check=True, timeout=120)
        server += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        with (
            running(server, port, folder),
            pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as root,
        ):
            root.query("CREATE DATABASE erp CHARACTER SET utf8mb4")
            root.select_db("erp")
            yield root
