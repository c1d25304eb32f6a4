"""A real Tryton on loopback, with a fresh database of its own.

with running_tryton() as tryton:
    customer = tryton.create("party.party", name="한빛상사")
    site = deploy(tryton.example(), env=tryton.env | department_tokens)
    tryton.write("party.party", customer, name="한빛물산")
"""

import base64
import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import requests
from filelock import FileLock

from tests.support.erp import example, free_port, running
from tests.support.programs import venv_program
from tests.support.shared import CHECKOUT

PASSWORD = "fake-tryton-password"
MODULES = ["party"]


class Tryton:
    def __init__(self, url, folder):
        self.url = url
        self.database_file = folder / "erp.sqlite"
        self.env = {"TRYTON_USER": "admin", "TRYTON_PASSWORD": PASSWORD}
        self._headers = {}

    def example(self):
        """config/erp-tryton.toml, with only the address changed."""
        return example("tryton", {"http://localhost:8000/erp": self.url})

    def log_in(self):
        user_id, token, *_ = self.rpc("common.db.login", "admin", {"password": PASSWORD})
        session = base64.b64encode(f"admin:{user_id}:{token}".encode()).decode()
        self._headers = {"Authorization": f"Session {session}"}

    def rpc(self, method, *params):
        call = {"id": 1, "method": method, "params": params}
        response = requests.post(f"{self.url}/rpc/", json=call, headers=self._headers, timeout=60)
        response.raise_for_status()
        assert "error" not in response.json(), response.text
        return response.json()["result"]

    def create(self, model, **values):
        return self.rpc(f"model.{model}.create", [values], {})[0]

    def write(self, model, record_id, **values):
        self.rpc(f"model.{model}.write", [record_id], values, {})


@contextmanager
def running_tryton():
    trytond = venv_program("tryton", "trytond")
    with tempfile.TemporaryDirectory(prefix="tryton-") as name:
        folder = Path(name)
        shutil.copy(_initialised_database(trytond), folder / "erp.sqlite")
        port = free_port()
        with running([trytond, "-c", _configure(folder, port), "-d", "erp"], port, folder):
            tryton = Tryton(f"http://127.0.0.1:{port}/erp", folder)
            tryton.log_in()
            yield tryton


def _configure(folder, port):
    file = folder / "trytond.conf"
    file.write_text(f"[database]\nuri=sqlite://\npath={folder}\n[web]\nlisten=127.0.0.1:{port}\n")
    return file


def _initialised_database(trytond):
    """Initialising is slow, so it is done once for each set of installed versions."""
    installed = sorted(path.name for path in trytond.parents[1].glob("lib/*/*/trytond*.dist-info"))
    key = hashlib.sha256(repr([installed, MODULES, PASSWORD]).encode()).hexdigest()[:16]
    cached = CHECKOUT / ".cache" / f"tryton-{key}.sqlite"
    cached.parent.mkdir(exist_ok=True)
    with FileLock(cached.with_suffix(".lock")):
        if not cached.exists():
            with tempfile.TemporaryDirectory(dir=cached.parent) as name:
                folder = Path(name)
                (folder / "erp.sqlite").touch()
                (folder / "password").write_text(PASSWORD)
                admin = [trytond.with_name("trytond-admin"), "-c", _configure(folder, 0)]
                options = ["-d", "erp", "--email", "admin@example.com", "--activate-dependencies"]
                subprocess.run(
                    [*admin, *options, "-u", *MODULES],
                    env=os.environ | {"TRYTONPASSFILE": str(folder / "password")},
                    stdin=subprocess.DEVNULL,
                    check=True,
                    timeout=600,
                )
                (folder / "erp.sqlite").rename(cached)
    return cached
