"""Log-ins and calls stay within an ERP's limits. Each `restart` stands for a new process."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import pytest

from backscroll.errors import BackscrollError, UsageError
from tests.support.erp import call, declare, example, settings_from
from tests.support.erp_servers import Ecount
from tests.support.loopback import Response

STOCK = [{"WH_DES": "본사", "PROD_CD": "12404", "PROD_DES": "볼트", "BAL_QTY": "7"}]
WRONG = {"ECOUNT_API_KEY": "fake-wrong-key"}
LOGIN = 'login = [{ path = "/Login", body.key = "{env.KEY}" }]'


@pytest.fixture
def ecount():
    with Ecount() as server:
        yield server


@pytest.fixture
def toml(ecount):
    hosts = ("oapi", "oapi{zone}")
    return example("ecount", {f"https://{h}.ecount.com": f"{ecount.origin}/{h}" for h in hosts})


@pytest.fixture
def restart(tmp_path, ecount, toml):
    return lambda **env: declare(tmp_path, toml, ecount.env | env)


@pytest.fixture
def advance(monkeypatch):
    """Move the clock, for Backscroll and the server alike. Sleeping moves it too."""
    real, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(skipped))
    monkeypatch.setattr("backscroll.erp.rationing.sleep", skipped.append)
    return skipped.append


def logins(server):
    return sum(request.path.endswith("Login") for request in server.requests)


def error_of(tools, connection="ecount"):
    with pytest.raises(BackscrollError) as caught:
        tools.check(connection)
    return str(caught.value)


def stored(folder):
    return "".join(file.read_text() for file in (folder / "data").rglob("*") if file.is_file())


def test_the_ecount_example_finds_its_zone_and_keeps_its_session(ecount, restart, advance):
    tools = restart()
    assert tools.check("ecount") == "logged in"
    result = call(tools, "erp_stock", product=12404)
    assert result["rows"] == STOCK
    today = datetime.fromisoformat(result["fetched_at"]).strftime("%Y%m%d")
    assert ecount.requests[-1].json() == {"PROD_CD": "12404", "BASE_DATE": today}
    assert call(tools, "erp_stock", product="other")["rows"] == []
    assert logins(ecount) == 1


def test_processes_share_one_login_and_one_pace(ecount, restart, advance, tmp_path):
    processes = [restart() for _ in range(4)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: call(processes[n % 4], "erp_stock", product=n), range(12)))
    assert restart().check("ecount") == "logged in"
    assert (logins(ecount), ecount.over_quota) == (1, 0)
    for secret in (*ecount.sessions, "fake-", "BOTUSER"):
        assert secret not in stored(tmp_path)
    advance(600)
    restart().check("ecount")
    assert logins(ecount) == 2


@pytest.mark.parametrize("status", [200, 500])
def test_calls_that_find_the_session_expired_share_one_login(ecount, restart, advance, status):
    processes = [restart(), restart()]
    for tools in processes:
        tools.check("ecount")
    ecount.sessions.clear()
    ecount.expiry_status = status
    advance(600)
    with ThreadPoolExecutor(12) as pool:
        codes = range(12404, 12416)
        answers = list(pool.map(lambda n: call(processes[n % 2], "erp_stock", product=n), codes))
    assert [answer["rows"] for answer in answers] == [STOCK] + [[]] * 11
    assert (logins(ecount), ecount.over_quota) == (2, 0)


def test_a_session_that_ends_early_waits_for_the_next_allowed_login(ecount, restart, advance):
    tools = restart()
    tools.check("ecount")
    ecount.sessions.clear()
    with pytest.raises(BackscrollError, match="one log-in every 600 seconds"):
        call(tools, "erp_stock", product=12404)
    advance(600)
    assert call(tools, "erp_stock", product=12404)["rows"] == STOCK
    assert ecount.over_quota == 0


@pytest.mark.parametrize("wrong", [WRONG, {"ECOUNT_COMPANY": "99999"}])
def test_refused_logins_stop_for_good(ecount, restart, advance, tmp_path, caplog, wrong):
    for _ in range(40):
        message = error_of(restart(**wrong))
        advance(301)
    advance(365 * 86_400)
    assert error_of(restart(**wrong)) == message and "erp resume ecount" in message
    assert (ecount.failed_logins, ecount.over_quota) == (3, 0)
    assert caplog.text.count("Log-ins are stopped") == 1
    assert "fake-" not in stored(tmp_path) + caplog.text
    assert restart().check("ecount") == "logged in"  # with the credentials corrected


def test_guessing_at_credentials_stops_before_the_address_is_blocked(ecount, restart, advance):
    for number in range(20):
        error_of(restart(ECOUNT_API_KEY=f"fake-guess-{number}"))
        advance(number % 2 * 600)
    assert ecount.failed_logins == 6
    advance(600)
    serving = restart()
    assert "erp resume" in error_of(serving)
    assert restart().resume("ecount")
    assert serving.check("ecount") == "logged in"
    assert not restart().resume("ecount")


def test_the_commands_share_the_count_and_resume_allows_one_try(ecount, toml, deploy):
    site = deploy(toml, ecount.env | WRONG)
    for _ in range(3):
        tools = declare(site.root, toml, ecount.env | WRONG)
        tools.resume("ecount")
        error_of(tools)
        ecount.last_served.clear()
    assert "erp resume ecount" in site.cli("doctor").stdout
    assert ecount.failed_logins == 3
    assert json.loads(site.cli("erp", "resume", "ecount", "--json").stdout) == {"resumed": True}
    assert "erp resume ecount" in error_of(tools) and "erp resume ecount" in error_of(tools)
    assert ecount.failed_logins == 4
    with pytest.raises(UsageError, match="those that do: ecount"):
        tools.resume("ecuont")


def test_any_erp_is_tried_ever_more_rarely_and_then_not_at_all(server, http_tools, advance):
    server.answer, counts = Response("", 401), []
    for seconds in (0, 30, 31, 100, 21, 10**6):
        advance(seconds)
        error_of(http_tools("", LOGIN, KEY="fake-key"), "erp")
        counts.append(logins(server))
    assert counts == [1, 1, 2, 2, 3, 3]


def test_an_outage_is_not_counted(ecount, restart):
    ecount.inject(["503", "cut"] * 4)
    for _ in range(8):
        ecount.last_served.clear()
        assert "next try" not in error_of(restart())
    ecount.last_served.clear()
    assert restart().check("ecount") == "logged in"


def test_a_login_whose_answer_is_lost_counts_where_logins_are_rationed(server, http_tools):
    server.inject(["timeout"])
    tools = http_tools("timeout_seconds = 1", f"login_interval_seconds = 600\n{LOGIN}", KEY="k")
    with suppress(BackscrollError):
        call(tools)
    assert "gave no answer (next try" in error_of(tools, "erp")


def test_a_shared_session_keeps_its_cookies(server, http_tools):
    server.answer = Response([], headers={"Set-Cookie": "id=fake-cookie; path=/"})
    for _ in range(2):
        call(http_tools("", f"login_interval_seconds = 600\n{LOGIN}", KEY="fake-key"))
    assert (logins(server), server.requests[-1].headers["Cookie"]) == (1, "id=fake-cookie")


@pytest.mark.parametrize("damage", ["", "{}", "[1"])
def test_a_damaged_record_stops_logins_until_resumed(ecount, restart, advance, tmp_path, damage):
    error_of(restart(**WRONG))
    advance(600)
    (record,) = (tmp_path / "data").rglob("*.json")
    record.write_text(damage)
    assert "damaged" in error_of(restart())
    restart().resume("ecount")
    assert restart().check("ecount") == "logged in"


def test_no_login_is_sent_that_cannot_be_counted(ecount, restart, tmp_path):
    (tmp_path / "data").touch()
    assert "cannot be written" in error_of(restart())
    assert not ecount.requests


def test_a_call_whose_turn_is_beyond_its_deadline_is_refused_at_once(server, http_tools, advance):
    tools = http_tools("", "call_interval_seconds = 600")
    call(tools)
    with pytest.raises(BackscrollError, match="one call every 600 seconds"):
        call(tools)
    advance(-365 * 86_400)  # a clock that is set right again holds nothing up
    assert call(tools)["rows"]


def test_an_ecount_declaration_without_limits_gets_productions(tmp_path):
    toml = example("ecount", {"login_interval_seconds": "#", "call_interval_seconds": "#"})
    connection = settings_from(tmp_path, toml).erp.connections["ecount"]
    assert (connection.login_interval_seconds, connection.call_interval_seconds) == (600, 1)
