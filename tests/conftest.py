import itertools

import pytest

from tests.support.company import Company
from tests.support.deployment import Deployment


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
