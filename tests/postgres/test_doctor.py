"""`doctor` on a real server."""

import shutil

import pytest

from backscroll.index.postgres import server
from backscroll.setup import doctor
from tests.support.deployment import DATABASE_VARIABLE
from tests.support.moving import without_postgres
from tests.support.postgres import ROLE, shared_cluster

TOML = '[departments.dev]\ntoken_env = "DEV_TOKEN"\nsources = ["folder:notes"]\n'
ENV = {"DEV_TOKEN": "fake-dev-token-0123456789"}


@pytest.fixture
def site(deploy):
    site = deploy(TOML, ENV, cluster=shared_cluster())
    (site.root / ".env").chmod(0o600)
    (site.root / "notes").mkdir()
    (site.root / "notes" / "one.txt").write_text("walrus")
    return site


def found(site, status):
    findings = doctor.examine(site.config, None)
    return {one.subject: one.message for one in findings if one.status == status}


def test_a_sound_database_passes(site):
    assert site.sync().ok and not found(site, "failed") and not found(site, "warning")
    passed = found(site, "ok")
    assert passed.keys() > {"PostgreSQL", "encoding", "pgvector", "database role", "schemas"}
    assert passed["pgvector"].startswith("version 0.") and "data files" not in passed


GIVE_AWAY = "ALTER DATABASE {db} OWNER TO postgres;"
FAULTS = {
    "no extension": ("DROP EXTENSION vector", "pgvector", "`CREATE EXTENSION vector`"),
    "an old extension": (
        "UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'",
        "pgvector",
        "0.7.4 is too old",
    ),
    "no CREATE": (GIVE_AWAY, "database role", "grant it `CREATE`"),
    "no USAGE": (
        "CREATE SCHEMA closed; ALTER EXTENSION vector SET SCHEMA closed",
        "database role",
        "`USAGE` on the schema closed",
    ),
    "another owner": ("CREATE SCHEMA backscroll_ledger", "database role", "backscroll_ledger;"),
    "read-only": (
        "ALTER DATABASE {db} SET default_transaction_read_only = on",
        "PostgreSQL",
        "the primary's address",
    ),
    "no CONNECT": (
        GIVE_AWAY + "REVOKE CONNECT ON DATABASE {db} FROM public",
        "PostgreSQL",
        "refused the log-in",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_remedy(site, fault):
    sql, subject, remedy = FAULTS[fault]
    site.cluster.run(sql.format(db=site.database), site.database)
    assert remedy in found(site, "failed")[subject]


def test_a_role_that_cannot_rehearse_is_warned(site):
    grants = (
        f"GRANT CREATE ON DATABASE {{db}} TO {ROLE}; REVOKE TEMP ON DATABASE {{db}} FROM public"
    )
    site.cluster.run((GIVE_AWAY + grants).format(db=site.database))
    assert site.sync().ok and not found(site, "failed")
    assert "`TEMPORARY`" in found(site, "warning")["database role"]


def test_another_encoding_is_refused(site):
    site.cluster.drop_database(site.database)
    options = f"OWNER {ROLE} ENCODING 'SQL_ASCII' TEMPLATE template0"
    site.cluster.run(f"CREATE DATABASE {site.database} {options}")
    assert "SQL_ASCII; create it with `ENCODING 'UTF8'`" in found(site, "failed")["encoding"]


def test_an_old_server_is_refused(site, monkeypatch):
    monkeypatch.setattr(server, "LEAST_VERSION", 99)  # as only one release is installed
    assert "too old; use 99 or later" in found(site, "failed")["PostgreSQL"]


def test_a_wrong_address_is_named_and_not_shown(site):
    url = site.cluster.url(site.database)
    for wrong, cause in (
        (url + "x", "no such database"),
        (url.replace("fake", "false"), "refused the log-in"),
        (url.replace("postgresql:", "sql:"), "cannot be read"),
        ("", DATABASE_VARIABLE),
    ):
        (site.root / ".env").write_text(f"{DATABASE_VARIABLE}={wrong}")
        failed = str(found(site, "failed"))
        assert cause in failed and "127.0.0.1" not in failed and "word%" not in failed
        server.close_servers(wrong)


def test_files_in_the_data_folder_are_pointed_out_at_each_stage_of_a_move(site):
    files = without_postgres(site)
    assert files.sync().ok
    assert "run `backscroll transfer`" in found(site, "failed")["schemas"]
    assert site.cli("transfer").returncode == 0 and not found(site, "failed")
    assert "later deletions do not erase" in found(site, "warning")["data folder"]
    assert "`backscroll transfer --back`" in found(files, "warning")["data files"]
    assert f"the files in {site.data}" in site.cli("forget", "folder:notes").stdout
    shutil.rmtree(site.data)
    assert not found(site, "warning") and not found(site, "failed")
