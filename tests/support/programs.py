"""Real programs that tests run against."""

import os
import shutil

import pytest

from tests.support.shared import CHECKOUT


def require(found, what):
    """Skip for want of a program, except in CI, which must have them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def system_program(name):
    return require(shutil.which(name), name)


def venv_program(environment, name):
    """A program in one of the environments that `scripts/test` makes: hermes or tryton."""
    path = CHECKOUT / f".venv-{environment}" / "bin" / name
    require(path.exists(), f"{name} (scripts/test installs it)")
    return path
