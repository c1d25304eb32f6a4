import itertools
import os

import pytest

from tests.support.company import Company
from tests.support.deployment import Deployment

os.environ["LANGUAGE"] = "en"  # whatever the machine's locale


@pytest.fixture
def deploy(tmp_path):
    """Make a deployment from TOML text. Each call has a folder of its own."""
    numbers = itertools.count(1)
    return lambda toml, env=None: Deployment(tmp_path / f"site{next(numbers)}", toml, env)


@pytest.fixture
def company(deploy):
    company = Company(deploy)
    with company.chat:
        yield company


def pytest_addoption(parser):
    parser.addoption(
        "--histories", type=int, default=2, help="How many seeds each sync property test tries."
    )


def pytest_generate_tests(metafunc):
    if "history_seed" in metafunc.fixturenames:
        metafunc.parametrize("history_seed", range(metafunc.config.getoption("histories")))
