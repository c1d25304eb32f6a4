import os

import pytest

from tests.support.company import Company
from tests.support.deployment import Deployment

pytest_plugins = ["tests.support.stores"]

os.environ["LANGUAGE"] = "en"  # whatever the machine's locale

# A broad sample that starts no Hermes, browser, database server or model.
QUICK = (
    *("chunking/*", "compatibility/*", "config/*", "lookup/*", "messages/*", "rerank/*"),
    *("connectors/*_render.py", "connectors/test_export_reading.py", "erp/test_declarations.py"),
    *("extract/test_formats.py", "extract/test_tables.py", "hermes/test_plugin.py"),
    *("index/test_storage.py", "index/test_vectors.py", "scope/test_inert.py"),
    *("retrieval/test_filters.py", "retrieval/test_later.py", "retrieval/test_ranking.py"),
    *("retrieval/test_spellings.py", "retrieval/test_terms.py", "service/test_revoking.py"),
    *("sync/test_derive.py", "sync/test_private_channels.py", "sync/test_rules.py"),
    *("tests/test_clock.py", "tests/test_docs.py"),
)


@pytest.fixture
def deploy(tmp_path):
    """Make a deployment from TOML text. Each call has a folder of its own."""
    sites = []

    def make(toml, env=None, **options):
        sites.append(Deployment(tmp_path / f"site{len(sites) + 1}", toml, env, **options))
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def company(deploy):
    company = Company(deploy)
    with company.chat:
        yield company


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.match("test_*.py"):
        return not any(map(collection_path.match, QUICK)) or None
    return None


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the quick tier.")
    parser.addoption(
        "--histories", type=int, default=2, help="How many seeds each sync property test tries."
    )


def pytest_generate_tests(metafunc):
    if "history_seed" in metafunc.fixturenames:
        metafunc.parametrize("history_seed", range(metafunc.config.getoption("histories")))
