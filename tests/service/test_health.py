"""Search, `status`, `doctor`, metrics and the console tell one story of a source."""

import json
import logging
import shutil
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient
from typer.testing import CliRunner

from backscroll.cli.app import app
from backscroll.errors import describe_error
from backscroll.index.opening import open_store
from backscroll.service.http import make_app
from backscroll.service.registry import Registry
from backscroll.setup import doctor
from backscroll.sync.reading import GUARDED_REMOVALS
from tests.support.company import DEPARTMENTS, TOKENS
from tests.support.listening import listening, soon

DEV = "mattermost:acme/dev"


@pytest.fixture
def client(company):
    company.say("dev", "alpaca")
    company.sync()
    with closing(Registry(company.site.config)) as registry:
        yield TestClient(make_app(registry))


def signed(department):
    return {"Authorization": f"Bearer {TOKENS[department]}"}


def samples(client, department="dev"):
    text = client.get("/metrics", headers=signed(department)).text
    return [one for family in text_string_to_metric_families(text) for one in family.samples]


def health(site, client, label, holder="dev"):
    """Return the health on which all agree, the search's warnings and doctor's complaints."""
    report = site.status()["departments"][holder]
    page = client.get("/console/overview", headers=signed("dev")).json()
    told = [one["health"] for one in report["sources"] + page["sources"] if one["source"] == label]
    told += [
        one.labels["health"]
        for one in samples(client)
        if one.name == "backscroll_source_health" and one.value and one.labels["source"] == label
    ]
    assert told == [told[0]] * 3
    warned = [one for one in site.search("alpaca", "dev")["warnings"] if label in one]
    findings = [one for one in doctor.examine(site.config, None) if one.subject == f"sync {holder}"]
    assert report["healthy"] == all(one.status == "ok" for one in findings) == (not warned)
    return told[0], "".join(warned)


def test_a_revoked_token_shows_at_once_and_mending_clears_it(company, client):
    site = company.site
    assert health(site, client, DEV) == ("ok", "")
    assert site.cli("status", "--check").returncode == 0

    site.configure(company.toml(), company.env | dict.fromkeys(company.chat.env, "revoked"))
    assert not site.sync().ok
    state, warning = health(site, client, DEV)
    assert state == "failing" and warning.startswith("The last read failed")
    checked = site.cli("status", "--check")
    assert checked.returncode == 1 and "failing" in checked.stdout
    assert site.cli("status").returncode == 0

    site.configure(company.toml(), company.env)
    with listening(site):
        soon(lambda: site.status()["departments"]["dev"]["healthy"])
    assert health(site, client, DEV) == ("ok", "")


def test_a_failure_that_only_serve_has_met(company, client):
    site = company.site
    site.configure(company.toml(), company.env | dict.fromkeys(company.chat.env, "revoked"))
    with listening(site, live=0):
        (failure,) = soon(lambda: site.status()["departments"]["dev"]["failures"])
        assert failure["source"] == DEV and "token" in failure["reason"]
        assert health(site, client, DEV)[0] == "failing"


def test_a_vanished_folder_a_stale_source_and_a_deleted_channel(company, client):
    site = company.site
    with open_store(site.settings, "write") as store:
        sources = store.index("dev").sources
        sources.update(sources.all()[0].key, synced_ms=1_600_000_000_000)
    assert health(site, client, DEV)[0] == "stale"

    for number in range(GUARDED_REMOVALS):
        company.say("dev", f"note {number}")
    company.sync()
    shutil.rmtree(company.handbook)
    company.chat.delete_channel("acme/dev")
    site.sync()
    assert health(site, client, "folder:handbook", "company")[0] == "failing"
    assert health(site, client, DEV)[0] == "deleted"


def test_a_source_that_was_never_read(company, client):
    site = company.site
    company.chat.add_channel("acme/new")
    site.configure(
        company.toml(departments=DEPARTMENTS.replace('dev"]', 'dev", "mattermost:acme/new"]', 1))
    )
    report = json.loads((checked := site.cli("status", "--check", "--json")).stdout)
    assert checked.returncode == 1 and not report["healthy"]
    assert report["departments"]["dev"]["unread"] == ["mattermost:acme/new"]
    findings = {one.subject: one for one in doctor.examine(site.config, None)}
    assert findings["sync dev"].status == "warning" and "acme/new" in findings["sync dev"].message
    assert "`notify_url_env`" in findings["failure notice"].message
    unread = {"source": "mattermost:acme/new", "health": "incomplete"}
    assert [one.value for one in samples(client) if one.labels == unread] == [1]


def test_metrics_are_the_departments_own_and_name_nothing_restricted(company, client):
    company.say("board", "the merger")
    company.sync()
    for tool, query in (("rag_search", "alpaca"), ("rag_search", "zebra"), ("made-up", "")):
        client.post(f"/v1/tools/{tool}", json={"query": query}, headers=signed("dev"))
    values = {(one.name, *one.labels.values()): one.value for one in samples(client)}
    assert values["backscroll_source_messages", DEV] == 1
    calls = {frozenset(key[1:]) for key in values if key[0] == "backscroll_calls_total"}
    expected = [{"rag_search", "ok"}, {"rag_search", "no_hits"}, {"unknown", "not_found"}]
    assert calls == set(map(frozenset, expected))

    finance = samples(client, "finance")
    finance = [one for one in finance if one.name != "backscroll_leader"]
    assert {one.labels.get("source") for one in finance} == {"mattermost:acme/finance"}
    assert client.get("/metrics").status_code == 401


def test_init_suggests_the_webhook(deploy):
    site = deploy("")
    site.config.unlink()
    (site.root / "notes").mkdir()
    made = site.cli("init", "-d", "dev", "--folder", "notes", "--yes")
    assert "`notify_url_env`" in made.stdout and "# notify_url_env" in site.config.read_text()


@pytest.mark.parametrize(("flags", "variable"), [(["--debug"], ""), ([], "1")])
def test_the_debug_switch(monkeypatch, caplog, flags, variable):
    monkeypatch.setenv("BACKSCROLL_DEBUG", variable)
    caplog.set_level(logging.INFO, "backscroll")  # which also restores it afterwards
    CliRunner().invoke(app, [*flags, "status", "--help"])
    assert logging.getLogger("backscroll").isEnabledFor(logging.DEBUG)


def test_debugging_logs_every_frame_and_no_text(caplog):
    def inner():
        raise KeyError("hunter2")

    def outer():
        try:
            inner()
        except KeyError:
            raise ValueError("hunter2") from None

    with pytest.raises(ValueError, match="hunter2") as raised:
        outer()
    describe_error(raised.value)
    assert not caplog.text
    with caplog.at_level(logging.DEBUG, "backscroll"):
        describe_error(raised.value)
    assert all(word in caplog.text for word in ("inner", "outer", "KeyError", "ValueError"))
    assert "hunter2" not in caplog.text
