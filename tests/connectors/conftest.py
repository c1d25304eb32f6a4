import os
import subprocess
import sys

import pytest

from backscroll.config import platforms
from tests.support.shared import CHECKOUT


@pytest.fixture(scope="session")
def board_target(tmp_path_factory):
    """The example package, built and installed by pip with no network."""
    target = tmp_path_factory.mktemp("packages")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    package = CHECKOUT / "examples" / "backscroll-board"
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", target, package]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return target


@pytest.fixture
def add_packages(monkeypatch):
    """Put a folder of installed packages in reach of this process and its children."""

    def forget():
        platforms.find_platform.cache_clear()
        platforms._installed.cache_clear()

    def add(folder):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        forget()

    yield add
    forget()
