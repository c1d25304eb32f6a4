"""config/erp-tryton.toml against the real Tryton."""

import json
import sqlite3
from contextlib import closing

import pytest
import requests

from backscroll.errors import BackscrollError
from tests.support.erp import call, declare
from tests.support.tryton import running_tryton

pytestmark = pytest.mark.xdist_group("tryton")

TOKENS = {
    "BACKSCROLL_SALES_TOKEN": "fake-sales-token-" + "s" * 32,
    "BACKSCROLL_DEV_TOKEN": "fake-dev-token-" + "d" * 32,
}


@pytest.fixture(scope="module")
def tryton():
    with running_tryton() as tryton:
        yield tryton


@pytest.fixture
def site(tryton, deploy):
    """The example, with something for sales to index."""
    sources = '[departments.sales]\nsources = ["folder:notes"]'
    site = deploy(tryton.example().replace("[departments.sales]", sources), env=tryton.env | TOKENS)
    (site.root / "notes").mkdir()
    (site.root / "notes" / "memo.txt").write_text("견적은 금요일까지 보낸다.", encoding="utf-8")
    return site


def names(result):
    return [row["name"] for row in result["rows"]]


def test_sales_sees_live_changes_that_are_never_stored_and_dev_sees_no_tool(tryton, site):
    customer = tryton.create("party.party", name="한빛상사", code="CUSTOMER-7731")
    sales, dev = ({"Authorization": f"Bearer {token}"} for token in TOKENS.values())
    with site.serve() as url:

        def listing(headers):
            response = requests.get(f"{url}/v1/tools", headers=headers, timeout=30)
            assert "rag_search" in response.text
            return response.text

        def look_up(headers, tool="erp_customer", **more):
            arguments = {"name": "한빛", **more}
            return requests.post(
                f"{url}/v1/tools/{tool}", json=arguments, headers=headers, timeout=30
            )

        assert "erp_customer" in listing(sales)
        (row,) = look_up(sales).json()["rows"]
        assert row == {"code": "CUSTOMER-7731", "name": "한빛상사", "phone": "", "email": ""}
        tryton.write("party.party", customer, name="한빛물산")
        assert names(look_up(sales).json()) == ["한빛물산"]
        assert look_up(sales, department="dev").status_code == 422

        assert "erp_customer" not in listing(dev)
        assert look_up(dev).status_code == look_up(dev, "erp_absent").status_code == 404

    assert site.sync().ok
    assert site.holding("금요일")
    for text in ("상사", "물산", "CUSTOMER-7731", tryton.env["TRYTON_PASSWORD"]):
        assert site.holding(text) == site.holding(json.dumps(text).strip('"')) == []
        assert text not in site.log.read_text(encoding="utf-8")


def test_the_command_line_calls_a_tool_for_its_department_only(tryton, site):
    tryton.create("party.party", name="누리전자")
    done = site.cli("erp", "call", "erp_customer", "-d", "sales", "name=누리", "--json")
    assert names(json.loads(done.stdout)) == ["누리전자"]
    refused = site.cli("erp", "call", "erp_customer", "-d", "dev", "name=누리", "--json")
    assert refused.returncode != 0
    assert "누리전자" not in refused.stdout + refused.stderr


def test_wildcards_and_quotes_are_searched_for_and_rows_are_limited(tryton, tmp_path):
    for name in ["100% 면", "O'Neil", *(f"대리점 {number:02}" for number in range(11))]:
        tryton.create("party.party", name=name)
    tools = declare(tmp_path, tryton.example(), tryton.env)
    assert names(call(tools, "erp_customer", name="%")) == ["100% 면"]
    assert names(call(tools, "erp_customer", name="'")) == ["O'Neil"]
    result = call(tools, "erp_customer", name="대리점")
    assert (len(result["rows"]), result["truncated"]) == (10, True)


def test_an_ended_session_is_renewed(tryton, tmp_path):
    tryton.create("party.party", name="가람식품")
    tools = declare(tmp_path, tryton.example(), tryton.env)
    assert tools.check("tryton") == "logged in"
    with closing(sqlite3.connect(tryton.database_file, isolation_level=None)) as database:
        database.execute("DELETE FROM ir_session WHERE id = (SELECT max(id) FROM ir_session)")
        (before,) = database.execute("SELECT count(*) FROM ir_session").fetchone()
        assert names(call(tools, "erp_customer", name="가람")) == ["가람식품"]
        assert database.execute("SELECT count(*) FROM ir_session").fetchone() == (before + 1,)


def test_an_error_inside_a_200_is_noticed(tryton, tmp_path):
    tools = declare(tmp_path, tryton.example().replace('"ASC"', '"SIDEWAYS"'), tryton.env)
    with pytest.raises(BackscrollError, match="reported an error") as caught:
        call(tools, "erp_customer", name="가람")
    assert "Traceback" not in str(caught.value)


def test_wrong_credentials_are_reported(tryton, tmp_path):
    tools = declare(tmp_path, tryton.example(), tryton.env | {"TRYTON_USER": "nobody"})
    with pytest.raises(BackscrollError, match="HTTP 401; check the credentials"):
        tools.check("tryton")
