"""Each database is reached with an account that may write, so only Backscroll prevents it."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from backscroll.erp import LiveTools
from backscroll.errors import BackscrollError
from tests.support.erp import call, declare, example, lookup_toml, settings_from
from tests.support.erp_mysql import running_mysql
from tests.support.postgres import PASSWORD, running_postgres

pytestmark = pytest.mark.xdist_group("sql")

SCHEMA = [
    "CREATE TABLE orders (number INT, customer VARCHAR(50), ordered_on DATE, amount DECIMAL(20,2))",
    "INSERT INTO orders VALUES (1, '한빛상사', '2026-07-01', 1200.5), "
    "(2, '한빛상사', '2026-08-01', 30), (3, 'O''Neil', '2026-09-01', NULL)",
    "CREATE VIEW bot_orders AS SELECT * FROM orders",
]
WRITES = [
    "DELETE FROM orders",
    "DROP VIEW bot_orders",
    "COMMIT; DELETE FROM orders; COMMIT",
    "SELECT 1 AS number; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
    "SELECT 1 AS number; SET SESSION TRANSACTION READ WRITE; COMMIT; DELETE FROM orders; COMMIT",
]
ENDLESS = "SELECT {} AS number FROM " + ", ".join(f"orders t{number}" for number in range(25))


@dataclass
class Database:
    url: str
    run: Callable
    password: str = ""

    def settings(self, folder, statement, lines="", fields='["number"]', connection=""):
        if self.password:
            connection += '\npassword_env = "ERP_DB_PASSWORD"'
        tool = f"statement = {json.dumps(statement)}\n{lines}"
        toml = lookup_toml("sql", self.url, connection, fields, tool)
        return settings_from(folder, toml, {"ERP_DB_PASSWORD": self.password})

    def tools(self, *arguments, **options):
        return LiveTools(self.settings(*arguments, **options))

    def refusal(self, folder, statement):
        """The error for a statement that is put past the configuration's own check."""
        settings = self.settings(folder, "SELECT 1")
        tools = settings.erp.tools
        tools["lookup"] = tools["lookup"].model_copy(update={"statement": statement})
        with pytest.raises(BackscrollError, match="refused the statement") as caught:
            call(LiveTools(settings))
        assert self.count() == 3
        return str(caught.value)

    def count(self):
        return self.run("SELECT count(*) FROM bot_orders").fetchone()[0]

    def filled(self, *more):
        for statement in (*SCHEMA, *more):
            self.run(statement)
        return self


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "회계 #1.db", isolation_level=None)) as connection:
        yield Database("sqlite:///회계 #1.db", connection.execute).filled()


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as admin:
        url = f"postgresql://postgres@127.0.0.1:{admin.info.port}/postgres"
        yield Database(url, admin.execute, PASSWORD).filled(
            "SET lock_timeout = '20s'",
            "CREATE SEQUENCE counter",
            "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql",
        )


@pytest.fixture(scope="module")
def mysql():
    with running_mysql() as root, root.cursor() as cursor:

        def run(statement):
            cursor.execute(statement)
            return cursor

        yield Database(f"mysql+pymysql://root@127.0.0.1:{root.port}/erp", run).filled(
            "SET lock_wait_timeout = 20",
            "CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC "
            "BEGIN DELETE FROM orders; RETURN 1; END",
        )


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(("name", "amount"), [("sqlite", 30), ("postgres", "30.00")])
def test_the_example(request, tmp_path, name, amount):
    address = {"postgresql://backscroll@erp.example.com/erp": request.getfixturevalue(name).url}
    if name == "sqlite":
        address['password_env = "ERP_DB_PASSWORD"'] = ""
    tools = declare(tmp_path, example("sql", address), {"ERP_DB_PASSWORD": PASSWORD})
    assert tools.check("database").endswith("read-only")
    assert len(call(tools, "erp_orders", customer="한빛")["rows"]) == 2
    assert call(tools, "erp_orders", customer="한빛", since="2026-08-01")["rows"] == [
        {"number": 2, "customer": "한빛상사", "ordered_on": "2026-08-01", "amount": amount}
    ]


def test_arguments_and_the_asker_are_bound(database, tmp_path):
    statement = "SELECT *, :x AS echo FROM orders WHERE customer IN (:x, :asker) AND '%' = '%';"
    tools = database.tools(
        tmp_path, statement, "parameters.x.max_length = 50", fields='["NUMBER", "echo"]'
    )
    for text in ("' OR '1'='1", "\\' OR 1=1 --", "'; DELETE FROM orders --", "%s %(x)s :asker ?"):
        assert call(tools, x=text, asker="O'Neil")["rows"] == [{"NUMBER": 3, "echo": text}]


@pytest.mark.parametrize("statement", WRITES)
def test_the_database_refuses_a_write(database, tmp_path, statement):
    database.refusal(tmp_path, statement)


@pytest.mark.parametrize(
    ("name", "statement", "reason"),
    [
        ("sqlite", "WITH a AS (SELECT 1) DELETE FROM orders RETURNING number", "readonly"),
        ("postgres", "SELECT wipe() AS number", "read-only transaction"),
        ("postgres", "SELECT nextval('counter') AS number", "read-only transaction"),
        ("postgres", "SELECT number FROM orders FOR UPDATE", "read-only transaction"),
        ("postgres", "WITH a AS (DELETE FROM orders RETURNING *) SELECT * FROM a", "modifying"),
        ("postgres", "SELECT * INTO copied FROM orders", "INTO"),
        (
            "postgres",
            "SELECT set_config('transaction_read_only', 'off', true), wipe() AS number",
            "before any query",
        ),
        ("mysql", "SELECT wipe() AS number", "READ ONLY transaction"),
    ],
)
def test_a_declared_write_that_looks_like_a_read(request, tmp_path, name, statement, reason):
    database = request.getfixturevalue(name)
    with pytest.raises(BackscrollError, match=reason):
        call(database.tools(tmp_path, statement))
    assert database.count() == 3


@pytest.mark.parametrize("statement", ["VACUUM INTO '{}'", "ATTACH '{}' AS other"])
def test_sqlite_writes_no_other_file(sqlite, tmp_path, statement):
    sqlite.refusal(tmp_path, statement.format(tmp_path / "copy.db"))
    assert not (tmp_path / "copy.db").exists()


def test_one_badly_encoded_value_does_not_fail_a_call(sqlite, tmp_path):
    tools = sqlite.tools(tmp_path, "SELECT CAST(x'61ff' AS TEXT) AS number")
    assert call(tools)["rows"] == [{"number": "a\ufffd"}]


def test_a_huge_result_is_cut_without_being_read(database, tmp_path):
    result = call(database.tools(tmp_path, ENDLESS.format(1), "max_rows = 2"))
    assert (result["rows"], result["truncated"]) == ([{"number": 1}] * 2, True)


def test_a_slow_statement_is_stopped_in_the_database_too(database, tmp_path):
    total = "sum({})".format(" + ".join(f"t{number}.number" for number in range(25)))
    with pytest.raises(BackscrollError, match=r"within 0\.5 seconds"):
        call(database.tools(tmp_path, ENDLESS.format(total), "timeout_seconds = 0.5"))
    database.run("ALTER TABLE orders RENAME TO free")  # fails if the reader still holds its lock
    database.run("ALTER TABLE free RENAME TO orders")
    assert database.count() == 3


def test_a_wrong_field_or_table_is_named(database, tmp_path):
    with pytest.raises(BackscrollError, match="no column `number`"):
        call(database.tools(tmp_path, "SELECT customer FROM orders WHERE 1 = 0"))
    with pytest.raises(BackscrollError, match="ordres"):
        call(database.tools(tmp_path, "SELECT * FROM ordres"))


def test_values_are_ready_for_json(postgres, tmp_path):
    statement = """SELECT 12345678901234567890.10 AS a, timestamptz '2026-07-01 15:00Z' AS b,
        'ab'::bytea AS c, 'NaN'::float AS d, ARRAY[date '2026-07-01'] AS e, time '09:30' AS f"""
    (row,) = call(postgres.tools(tmp_path, statement, fields=list("abcdef")))["rows"]
    assert list(row.values()) == [
        *("12345678901234567890.10", "2026-07-02T00:00:00+09:00", "(2 bytes)"),
        *(None, ["2026-07-01"], "09:30:00"),
    ]


def test_an_error_shows_neither_a_value_nor_the_password(postgres, tmp_path):
    with pytest.raises(BackscrollError, match="wrong type") as caught:
        call(postgres.tools(tmp_path, "SELECT CAST(customer AS int) AS number FROM orders"))
    assert "한빛" not in str(caught.value)
    with pytest.raises(BackscrollError, match="password authentication failed") as caught:
        Database(postgres.url, None, "fake-wrong").tools(tmp_path, "SELECT 1").check("erp")
    assert "fake-wrong" not in str(caught.value)


@pytest.mark.parametrize("file", ["absent.db", "backscroll.toml"])
def test_check_notices_a_wrong_file_and_creates_none(tmp_path, file):
    with pytest.raises(BackscrollError, match="could not be opened"):
        Database(f"sqlite:///{file}", None).tools(tmp_path, "SELECT 1").check("erp")
    assert not (tmp_path / "absent.db").exists()


def test_a_missing_driver_is_named(tmp_path):
    with pytest.raises(BackscrollError, match="driver `pg8000`"):
        Database("postgresql+pg8000://", None).tools(tmp_path, "SELECT 1").check("erp")


class UnknownDialect(PGDialect_psycopg):
    name = "unknown"
    supports_statement_cache = True


def test_another_dialect_is_rolled_back_and_not_called_read_only(postgres, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.impls, "unknown", lambda: UnknownDialect)
    database = Database(postgres.url.replace("postgresql", "unknown"), None, PASSWORD)
    tools = database.tools(tmp_path, "SELECT wipe() AS number", connection="read_only_account=true")
    assert "only the account's rights prevent writing" in tools.check("erp")
    assert call(tools)["rows"] == [{"number": 1}]
    assert postgres.count() == 3
