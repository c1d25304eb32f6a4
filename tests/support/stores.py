"""A pytest plugin that runs the contract suite twice: on SQLite, and on PostgreSQL."""

import pytest

from tests.support.deployment import Deployment

# Modules that reach their data only through a `Deployment`, apart from tests marked `sqlite_only`.
CONTRACT = (
    "connectors/test_contract.py",
    "connectors/test_drive_grants.py",
    "directory/test_person_access.py",
    "evaluation/test_usage.py",
    "histories/test_histories.py",
    "retrieval/test_counting.py",
    "index/test_catalog.py",
    "retrieval/test_filters.py",
    "retrieval/test_later.py",
    "retrieval/test_people_filters.py",
    "retrieval/test_reading_back.py",
    "retrieval/test_scope.py",
    "retrieval/test_spellings.py",
    "service/test_fresh_reading.py",
    "service/test_health.py",
    "service/test_listener.py",
    "service/test_revoking.py",
    "sync/test_annotations.py",
    "sync/test_embedding.py",
    "sync/test_forget.py",
    "sync/test_live_writer.py",
    "sync/test_rules.py",
    "sync/test_sources.py",
    "sync/test_upkeep.py",
)


class OnPostgres(pytest.Module):
    """A second collection of a module, with module-wide fixtures of its own."""


def pytest_addoption(parser):
    parser.addoption(
        "--store", choices=["sqlite", "postgres"], help="Run every test on this store alone."
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "sqlite_only: it is about the data folder's files")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path, parent):
    modules = yield
    store = parent.config.getoption("store")
    in_contract = any(map(file_path.match, CONTRACT)) and not parent.config.getoption("quick")
    if not modules or store == "sqlite" or not (store or in_contract):
        return modules
    again = OnPostgres.from_parent(parent, path=file_path, nodeid=f"{modules[0].nodeid}::postgres")
    return [again] if store else [*modules, again]


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not (item.getparent(OnPostgres) and item.get_closest_marker("sqlite_only"))
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    Deployment.on_postgres = item.getparent(OnPostgres) is not None
