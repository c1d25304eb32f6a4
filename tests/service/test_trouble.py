"""The service while something beside it is slow, broken or being changed."""

import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import apsw
import pytest

from backscroll.erp.tools import MAX_CALLS_UNDER_WAY
from backscroll.scope.access import Caller
from backscroll.service.registry import Refusal, Registry
from tests.support import deployment
from tests.support.company import DEPARTMENTS, TOKENS, call, request
from tests.support.erp import example, lookup_toml
from tests.support.erp_servers import Ecount, ScriptedErp

SALES = Caller("sales")


def audited(site):
    return json.loads(site.cli("audit", "--json").stdout, parse_constant=pytest.fail)["calls"]


def test_an_erp_that_hangs_starves_no_search_and_holds_up_no_stop(company):
    site, post = company.site, company.say("sales", "walrus")
    with ScriptedErp() as erp, ThreadPoolExecutor(60) as pool:
        erp.answer = lambda _: erp.closing.wait(120) and None
        tools = lookup_toml("http", erp.origin, "", '["name"]', "timeout_seconds = 100")
        site.configure(company.toml(tables=tools))
        with company.sync().serve() as url:
            calls = [pool.submit(call, url, "sales", "lookup") for _ in range(60)]
            ended = as_completed(calls, timeout=30)
            for _ in range(len(calls) - MAX_CALLS_UNDER_WAY):
                status, refusal = next(ended).result()
                assert status == 502 and "busy" in refusal["error"]["message"]
            assert call(url, "sales", query="walrus")[1]["hits"][0]["items"] == [post]
            assert sum(not one.done() for one in calls) == MAX_CALLS_UNDER_WAY
        assert site.server.returncode == 0
    assert "ERROR" not in site.log.read_text()


def test_an_erp_session_and_cache_outlive_edits_that_leave_them_alone(company):
    site = company.site
    with Ecount() as erp:
        hosts = {f"https://{h}.ecount.com": f"{erp.origin}/{h}" for h in ("oapi", "oapi{zone}")}
        toml, env = example("ecount", hosts), company.env | erp.env
        site.configure(toml, env)
        with closing(Registry(site.config)) as registry:

            def after(toml, env):
                site.configure(toml, env)
                cached = registry.call(SALES, "erp_stock", {"product": "12404"})["cached"]
                return cached, sum(one.path.endswith("Login") for one in erp.requests)

            assert after(toml, env) == (False, 1)
            assert after(f"{toml}\n[departments.new]", env | {"OTHER": "1"}) == (True, 1)
            assert after(toml.replace('"BAL_QTY"', '"WH_CD"'), env) == (False, 1)
            erp.env["ECOUNT_API_KEY"] = "fake-new-key"
            erp.last_served.clear()
            assert after(toml, env | erp.env) == (False, 2)
            with pytest.raises(Refusal, match="no such tool"):
                closed = toml.replace('departments = ["sales"]', 'departments = ["new"]')
                after(f"{closed}\n[departments.new]", env | erp.env)


@pytest.mark.sqlite_only
def test_a_backup_holding_the_audit_log_delays_no_call_and_no_erasing_for_good(company):
    site = company.site
    with closing(Registry(site.config)) as registry:
        registry.call(SALES, "rag_search", {"query": "zyzzyva"})
        with closing(apsw.Connection(str(site.data / "audit.sqlite"))) as backup:
            backup.execute("BEGIN; SELECT * FROM calls").fetchall()
            site.configure(company.toml(tables="[service]\naudit_days = 0"))
            caller = threading.Thread(
                target=registry.call, args=(SALES, "rag_search", {"query": "x"})
            )
            caller.start()
            caller.join(15)  # SQLite is otherwise told to wait for 30 seconds
            assert not caller.is_alive() and site.holding("zyzzyva")
        registry.auditor.expire(site.settings, at_ms=time.time_ns() // 1_000_000 + 61_000)
        assert site.holding("zyzzyva") == []


@pytest.mark.sqlite_only
def test_calls_are_audited_whatever_they_hold_and_after_a_restore(company):
    site = company.site
    site.configure(company.toml(tables="[service]\naudit_days = 999_999_999_999"))
    with closing(Registry(site.config)) as registry:
        registry.call(SALES, "rag_search", {"query": "before"})
        shutil.rmtree(site.data)
        for value in (["\ud800"], float("nan"), 5):
            with pytest.raises(Refusal):
                registry.call(SALES, "rag_search", {"kind": value})
        kinds = [one["arguments"]["kind"] for one in audited(site)]
    assert kinds == [5, "nan", "['\\ud800']"]


def test_a_reload_says_what_it_leaves_undone(company, caplog):
    site = company.site
    with closing(Registry(site.config)) as registry:
        assert not caplog.text
        env = {name: value for name, value in company.env.items() if name != "DEV_TOKEN"}
        site.configure(company.toml(), env)
        assert registry.department(TOKENS["dev"]) is None
        assert "DEV_TOKEN is not set, so dev is closed" in caplog.text
        for top, own in (("redact = ['EMP']", ""), ("redact = ['EMP']", "exclude = ['pay*']")):
            caplog.clear()
            site.configure(company.toml(top, departments=DEPARTMENTS + own))
            registry.tools("sales")
            assert "until the next sync" in caplog.text


def test_an_unforeseen_failure_is_answered_and_logged_without_its_words(company, monkeypatch):
    broken = (
        "from backscroll.service.registry import Registry; from backscroll.cli import main;"
        "Registry.tools = lambda *_: {}['fake-secret']; main()"
    )
    monkeypatch.setattr(deployment, "COMMAND", (deployment.COMMAND[0], "-c", broken))
    site = company.site
    with site.serve() as url:
        status, answer = request(url, "/v1/tools", token=TOKENS["dev"])
        assert (status, answer["error"]["code"]) == (503, "unavailable")
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
            client.sendall(b"not HTTP\r\n\r\n")
            assert b" 400 " in client.recv(100)
    (line,) = [line for line in site.log.read_text().splitlines() if "ERROR" in line]
    assert "Unexpected KeyError" in line and "fake-secret" not in site.log.read_text()
