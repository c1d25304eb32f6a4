import re
import subprocess
import sys
from datetime import date

import pytest
from pydantic import ValidationError

from backscroll.config import erp
from backscroll.errors import UsageError
from tests.support.erp import call, declare, example, settings_from
from tests.support.shared import CHECKOUT

TEXT = "parameters.x = { max_length = 9 }\n"
CONNECTIONS = """
[erp.connections.web]
type = "http"
url = "http://127.0.0.1"
[erp.connections.db]
type = "sql"
url = "sqlite:///erp.db"
"""


def tool(lines, connection="web", name="lookup", department="sales"):
    return f"""{CONNECTIONS}
        [erp.tools.{name}]
        connection = "{connection}"
        description = "Look up."
        departments = ["{department}"]
        fields = ["name"]
        {lines}"""


def parameter(table):
    return tool(f'path = "/{{x}}"\nparameters.x = {table}')


def sql(statement):
    return tool(f'{TEXT}statement = """{statement} """', "db")


def connection(kind, url, lines=""):
    return f'[erp.connections.erp]\ntype = "{kind}"\nurl = "{url}"\n{lines}'


MISTAKES = [
    (tool("", "wbe"), "did you mean `web`"),
    (tool("", department="sale"), "did you mean `sales`"),
    (tool("", name="rag_search"), "reserved"),
    (tool("", name="rag_read"), "reserved"),
    (tool("", name='"재고"'), "ASCII letters"),
    (tool("max_row = 3"), "did you mean `max_rows`"),
    (tool('method = "DELETE"'), "unknown key `method`"),
    (tool('path = "/{y}"'), "unknown placeholder `y`"),
    (tool('body = { a = [{ b = "{y}" }] }'), "unknown placeholder `y`"),
    (tool('path = "/{env.lower}"'), "unknown placeholder"),
    (tool('path = "/{x"'), "brace"),
    (tool(TEXT + 'path = "/{x|raw}"'), "no filter is called `raw`"),
    (tool(TEXT), "never uses its parameter `x`"),
    (tool(TEXT + 'path = "/a?b={x}"'), "move what follows into `query`"),
    (tool('body = "text"'), "TOML table"),
    (tool("body = {}\nform = {}"), "remove one"),
    (tool(TEXT + 'query."$filter" = "Name eq {x}"'), "single quotes"),
    (tool(TEXT + """query."$filter" = "A eq 'a' or B eq {x} or C eq 'c'" """), "single quotes"),
    (tool('query."$filter" = "Owner eq {asker}"'), "single quotes"),
    (tool(TEXT + 'path = "/Items({x})"'), "single quotes"),
    (tool(TEXT + """query.filters = '[["name", "=", "{x}"]]'"""), "double quotes"),
    (tool("parameters.asker = { max_length = 9 }"), "filled in by Backscroll"),
    (tool('statement = "SELECT 1"'), "is on HTTP"),
    (tool('path = "/a"', "db"), "is on SQL"),
    (parameter("{}"), "needs a bound"),
    (parameter('{ type = "integer", minimum = 1 }'), "needs bounds"),
    (parameter('{ type = "number", minimum = 0, maximum = inf }'), "maximum"),
    (parameter('{ type = "integer", minimum = 0.5, maximum = 2 }'), "whole bounds"),
    (parameter('{ type = "date", max_length = 3 }'), "no effect"),
    (parameter('{ max_length = 2, default = "abc" }'), "`default` is outside"),
    (parameter('{ max_length = 2, pattern = "(" }'), "regular expression"),
    (sql("SELECT :x, :y"), "unknown placeholder `:y`"),
    (sql("SELECT {x}"), "never uses"),
    (sql("SELECT '%:x%'"), "cannot stand in quotes"),
    (sql("SELECT :x /* :x */"), "cannot stand in quotes"),
    (sql("SELECT :x::text"), "CAST"),
    (sql("DELETE FROM t WHERE a = :x"), "can only read"),
    (sql("/* SELECT */ DELETE FROM t WHERE a = :x"), "can only read"),
    (sql("COMMIT; DELETE FROM t WHERE a = :x"), "only one statement"),
    (sql("SELECT :x; COMMIT; DELETE FROM t"), "only one statement"),
    (connection("soap", "http://127.0.0.1"), "needs a `type`"),
    (connection("http", "http://{asker}.invalid"), "unknown placeholder `asker`"),
    (connection("http", "http://127.0.0.1", 'expired = ["x"]'), "needs `login`"),
    (connection("http", "http://127.0.0.1", 'login = [{path = "{t}", keep.t = "t"}]'), "step 1"),
    (connection("http", "http://me:hunter2@127.0.0.1"), "no credentials"),
    (connection("sql", "postgresql://me:hunter2@127.0.0.1/erp"), "password_env"),
    (connection("sql", "postgresql://127.0.0.1/erp?password=hunter2"), "password_env"),
    (connection("sql", "mssql+pyodbc://me@127.0.0.1/erp"), "read_only_account"),
    (connection("sql", "erp.db"), "as SQLAlchemy does"),
]


@pytest.mark.parametrize(("toml", "message"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_is_found_on_loading(tmp_path, toml, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        settings_from(tmp_path, toml)
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def arguments(tmp_path):
    lines = """
        parameters.schema = { max_length = 5, pattern = "[가-힣0-9]+", description = "A name." }
        parameters.count = { type = "integer", minimum = 1, maximum = 9, default = 2 }
        parameters.amount = { type = "number", minimum = 0, maximum = 1.5, default = 0 }
        parameters.open = { type = "boolean", default = false }
        parameters.from = { type = "date", default = 2026-01-01 }
        parameters.kind = { choices = ["a", "b"], default = "a" }
        body = ["{schema}", "{count}", "{amount}", "{open}", "{from}", "{kind}"]"""
    return declare(tmp_path, tool(lines)).for_department("sales")[0].arguments


def test_arguments_accept_a_command_lines_strings(arguments):
    given = {"count": "3", "amount": "1.5", "open": "true", "from": "2026-07-15", "kind": "b"}
    parsed = arguments.model_validate({"schema": " \u1112\u1161\u11ab ", **given})
    expected = {"count": 3, "amount": 1.5, "open": True, "from": date(2026, 7, 15), "kind": "b"}
    assert parsed.model_dump() == {"schema": "한", **expected}
    assert arguments.model_validate({"schema": 12404}).model_dump()["schema"] == "12404"


@pytest.mark.parametrize(
    "wrong",
    [
        *({"schema": value} for value in ("", " ", "123456", "1a", None, ["1"], True)),
        *({"count": value} for value in (0, 10, "1 OR 1", 1.5)),
        *({"amount": value} for value in ("nan", 2)),
        *({"from": value} for value in ("0", "지난달", "2026-02-30")),
        *({name: "c"} for name in ("kind", "open", "asker", "department", "argument_0")),
    ],
)
def test_arguments_are_bounded(arguments, wrong):
    with pytest.raises(ValidationError):
        arguments.model_validate({"schema": "1"} | wrong)


def test_the_schema_states_the_bounds(arguments):
    schema = arguments.model_json_schema()
    assert (schema["required"], schema["additionalProperties"]) == (["schema"], False)
    properties = schema["properties"]
    assert properties["schema"].items() >= {"maxLength": 5, "description": "A name."}.items()
    assert properties["count"].items() >= {"minimum": 1, "maximum": 9, "default": 2}.items()
    assert properties["from"].items() >= {"format": "date", "default": "2026-01-01"}.items()
    assert properties["kind"]["enum"] == ["a", "b"]


def test_reading_a_department_grants_none_of_its_tools(tmp_path):
    tools = declare(tmp_path, '[departments.sales]\n[departments.dev]\nreads=["sales"]' + tool(""))
    assert [each.name for each in tools.for_department("sales")] == ["lookup"]
    assert tools.for_department("dev") == []


def test_no_erp_means_no_tools(tmp_path):
    tools = declare(tmp_path, "")
    tools.close()
    assert tools.for_department("sales") == []


def test_a_tool_that_uses_the_asker_needs_one(tmp_path):
    with pytest.raises(UsageError, match="who is asking"):
        call(declare(tmp_path, tool('query.owner = "{asker}"')))


def test_heavy_libraries_wait_for_a_call_and_a_missing_one_is_named(tmp_path):
    script = """
import pathlib, sys
from tests.support.erp import declare
tools = declare(pathlib.Path(sys.argv[1]), sys.argv[2])
tools.for_department("sales")[0].arguments
assert not {"requests", "sqlalchemy"} & sys.modules.keys()
sys.modules["sqlalchemy"] = None
tools.check("database")
"""
    command = [sys.executable, "-c", script, tmp_path, example("sql", {})]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert "install Backscroll with its `sql` extra" in done.stderr.splitlines()[-1]


def test_the_manual_has_every_key_and_its_examples_load(tmp_path):
    manual = (CHECKOUT / "docs" / "erp.md").read_text(encoding="utf-8")
    tables = (erp.Parameter, erp.LoginStep, erp.HttpConnection, erp.SqlConnection, erp.Tool)
    assert [key for each in tables for key in each.model_fields if f"`{key}`" not in manual] == []
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for toml in examples:
        assert settings_from(tmp_path, toml).erp.connections
