import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from backscroll.hermes import installer
from backscroll.hermes.plugin.files import read_env
from backscroll.index import folder_checks
from backscroll.index.opening import open_store
from backscroll.index.sqlite import storage
from backscroll.setup import doctor
from tests.support.embeddings import EmbeddingServer
from tests.support.hermes import snapshot
from tests.support.programs import system_program
from tests.support.slack import TOKEN as SLACK_TOKEN
from tests.support.slack import SlackServer

TOKENS = {"DEV_TOKEN": "fake-dev-token-0123456789", "SALES_TOKEN": "fake-sales-token-0123456789"}
DEPARTMENTS = """
[departments.dev]
token_env = "DEV_TOKEN"
sources = ["mattermost:acme/dev"]
share_private = ["mattermost:acme/dev"]
[departments.sales]
token_env = "SALES_TOKEN"
sources = ["mattermost:acme/sales"]
"""


@pytest.fixture
def make(deploy, chat):
    def make(top="", tail="", env=None, departments=DEPARTMENTS):
        toml = top + "\n" + chat.connection(retries=0) + departments + tail
        site = deploy(toml, chat.env | TOKENS | (env or {}))
        (site.root / ".env").chmod(0o600)
        return site

    return make


def found(site, status, home=None):
    findings = doctor.examine(site.config, home)
    return {each.subject: each.message for each in findings if each.status == status}


def test_a_sound_deployment_passes_and_is_left_as_it_was(make, chat):
    chat.post("acme/dev", "hello")
    with EmbeddingServer() as embedder:
        site = make(tail=embedder.toml)
        fresh = site.cli("doctor")
        assert fresh.returncode == 0 and "run `backscroll sync`" in fresh.stdout
        assert "test-model, 64 dimensions" in fresh.stdout and not site.data.exists()

        site.sync()
        before = snapshot(site.root)
        report = json.loads(site.cli("doctor", "--json").stdout)
    assert report["ok"] and {check["status"] for check in report["checks"]} == {"ok"}
    assert snapshot(site.root) == before


def test_every_fault_is_reported_in_one_run(make, chat):
    chat.leave("acme/dev")
    tail = '[departments.hr]\ntoken_env = "HR_TOKEN"\nsources = ["folder:missing"]\n'
    site = make('schedule = "nightly"', tail, {"SALES_TOKEN": TOKENS["DEV_TOKEN"]})
    result = site.cli("doctor", "--json")

    checks = json.loads(result.stdout)["checks"]
    failed = {each["subject"]: each["message"] for each in checks if each["status"] == "failed"}
    assert result.returncode == 1
    assert list(failed) == [
        "schedule",
        "token hr",
        "tokens",
        "mattermost:acme/dev",
        "folder:missing",
    ]
    assert all("; " in message for message in failed.values())  # the cause, then the remedy
    assert TOKENS["DEV_TOKEN"] not in result.stdout and chat.token not in result.stdout


def test_a_broken_configuration(deploy):
    assert "departments" in found(deploy("[departmnts.dev]"), "failed")["configuration"]


def test_a_wrong_token_fails_its_connection_once(make):
    assert list(found(make(env={"MATTERMOST_TOKEN": "wrong"}), "failed")) == [
        "connection mattermost"
    ]


def test_a_channel_that_is_listed_but_closed(make, chat):
    chat.leave("acme/sales")
    chat.compliance = True
    assert list(found(make(), "failed")) == ["mattermost:acme/sales"]


def test_one_channel_under_two_names(make):
    site = make(departments=DEPARTMENTS.replace("acme/sales", "개발팀"))
    assert "dev and sales" in found(site, "failed")["acme/dev"]


def test_a_renamed_channel_is_followed(make, chat):
    site = make()
    site.sync()
    chat.rename("acme/dev", "platform")
    assert not found(site, "failed")


def test_a_missing_slack_scope(make):
    with SlackServer() as slack:
        slack.scopes.remove("files:read")
        site = make(tail=slack.connection(), env={"SLACK_TOKEN": SLACK_TOKEN})
        assert "files:read" in found(site, "failed")["connection slack"]


def test_an_embedder_that_changed_or_is_down(make, chat):
    chat.post("acme/dev", "hello")
    with EmbeddingServer() as embedder:
        site = make(tail=embedder.toml)
        site.sync()
        embedder.dimensions = 32
        assert "32 dimensions, and dev holds 64" in found(site, "failed")["embedding"]
        embedder.down = True
        assert "503" in found(site, "failed")["embedding"]


def test_erp_connections(make, tmp_path):
    with closing(sqlite3.connect(tmp_path / "good.db")) as database:
        database.execute("CREATE TABLE stock (item)")
    tail = "".join(
        f'[erp.connections.{name}]\ntype = "sql"\nurl = "sqlite:///{tmp_path}/{name}.db"\n'
        for name in ("good", "absent")
    )
    site = make(tail=tail)
    assert "ERP good" in found(site, "ok")
    assert list(found(site, "failed")) == ["ERP absent"]


def test_ocr_needs_its_languages(make):
    system_program("tesseract")
    assert "OCR" in found(make(tail='[files]\nocr = true\nocr_languages = "eng"'), "ok")
    site = make(tail='[files]\nocr = true\nocr_languages = "xyz"')
    assert "tesseract-ocr-xyz" in found(site, "failed")["OCR"]


def test_the_data_folder(make, monkeypatch):
    assert "data_dir" in found(make('data_dir = ".env/data"'), "failed")["data folder"]
    site = make()
    monkeypatch.setattr(storage, "shared_file_system", lambda _: "virtiofs")
    assert "named volume" in found(site, "warning")["data folder"]
    monkeypatch.setattr(folder_checks, "LEAST_FREE_BYTES", 2 * shutil.disk_usage(site.root).total)
    assert "free some space" in found(site, "failed")["data folder"]


def test_a_stale_failed_or_damaged_index(make, chat):
    site = make()
    site.sync()
    with open_store(site.settings, "write") as store:
        sources = store.index("dev").sources
        sources.update(sources.all()[0].key, synced_ms=1_600_000_000_000)
    assert "2020-09-13" in found(site, "failed")["sync dev"]

    chat.leave("acme/dev")
    site.sync()
    (site.data / "sales.db").write_bytes(b"not a database" * 100)
    failed = found(site, "failed")
    assert "last run failed" in failed["sync dev"] and "damaged" in failed["sync sales"]


def connect(site, home, name, **options):
    options = {"department": name, "lockdown": True} | options
    installer.install(site.settings, home=home, profile=name, url="http://backscroll", **options)


def test_hermes_profiles(make, home, add_profile):
    site = make()
    dev, sales = add_profile("dev", ["acme/dev"]), add_profile("sales", ["acme/sales"])
    connect(site, home, "dev")
    assert "not connected" in found(site, "warning", home)["bot sales"]
    connect(site, home, "sales", department="dev")
    assert "opens dev, not sales" in found(site, "warning", home)["bot sales"]
    connect(site, home, "sales")
    assert not found(site, "failed", home)

    (dev / "plugins" / "backscroll" / "guards.py").unlink()
    assert "stale or damaged" in found(site, "failed", home)["plugin dev"]

    connect(site, home, "dev", lockdown=False)
    assert "can read the Backscroll token of sales" in found(site, "failed", home)["bot dev"]
    connect(site, home, "dev")
    shutil.copy(dev / ".env", sales / ".env")
    assert "opens dev, not sales" in found(site, "failed", home)["bot sales"]


def test_rotating_a_token_is_one_step(make, home, add_profile):
    site = make()
    folders = {name: add_profile(name, [f"acme/{name}"]) for name in ("dev", "sales")}
    for name in folders:
        connect(site, home, name)
    before = (site.root / ".env").read_text()

    site.cli("rotate-token", "-d", "dev")
    assert "opens no department" in found(site, "failed", home)["bot dev"]
    result = site.cli("rotate-token", "-d", "dev", "--home", home)

    new = site.settings.secret("DEV_TOKEN")
    assert result.returncode == 0 and new not in result.stdout + result.stderr
    assert (site.root / ".env").read_text() == before.replace(f'"{TOKENS["DEV_TOKEN"]}"', new)
    held = [read_env(folder)["BACKSCROLL_TOKEN"] for folder in folders.values()]
    assert held == [new, TOKENS["SALES_TOKEN"]]
    assert not found(site, "failed", home)  # so the lockdown is still in force


def test_a_token_from_the_environment_is_not_rotated_in_vain(make, monkeypatch):
    monkeypatch.setenv("DEV_TOKEN", "from-the-environment")
    result = make().cli("rotate-token", "-d", "dev")
    assert result.returncode == 2 and "wins over .env" in result.stderr


def test_a_private_channel_that_a_whole_department_can_search_is_warned_of(make):
    site = make(departments='[departments.dev]\nsources = ["mattermost:acme/dev"]\n')
    assert "share_private" in found(site, "warning")["mattermost:acme/dev"]
    site = make(departments='[departments.dev]\nrestricted = ["mattermost:acme/dev"]\n')
    assert "mattermost:acme/dev" not in found(site, "warning")
