"""Every command that uses the store, on PostgreSQL: when it is up, and when it is down."""

import logging
import re
import sys
from contextlib import closing

import pytest
import typer.main

from backscroll.cli import main
from backscroll.cli.app import app
from backscroll.index.postgres.server import close_servers
from tests.support.moving import Move
from tests.support.postgres import PASSWORD, ROLE, Cluster
from tests.support.slack_exports import said, slack_files, write_zip

# These use no store, or never end, and have tests of their own.
OTHERS = {"demo", "rotate-token", "hermes", "erp", "serve", "mcp"}


@pytest.fixture
def move(deploy):
    with closing(Cluster()) as cluster, closing(Move(deploy, cluster)) as move:
        yield move
        close_servers()


@pytest.fixture
def run(move, monkeypatch, capfd, caplog):
    """The real entry point, in this process, with every logger at its most talkative."""
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "backscroll")
    for name in ("guard_streams", "_set_up_logging", "gc.set_threshold", "sys.setswitchinterval"):
        monkeypatch.setattr(f"backscroll.cli.{name}", lambda *_: None)
    monkeypatch.setattr("backscroll.cli.common._chosen", {})
    monkeypatch.chdir(move.database.root)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["backscroll", "--debug", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capfd.readouterr())

    return run


def test_each_works_and_each_fails_cleanly_in_an_outage(move, run, caplog):
    site, post = move.database, move.say("배포 okapi")
    move.configure(move.toml + '[departments.past]\nsources = ["slack:past"]\n')
    write_zip(site.root / "export.zip", slack_files({"past": [said("1700000000.000100", "auk")]}))
    (site.root / "notes").mkdir()
    (site.root / "questions.csv").write_text(f"question,expected\nokapi,{post}\n")
    commands = {
        "sync --dry-run": "Dry run",
        "sync": "acme/dev",
        "backfill mattermost:acme/dev": "acme/dev",
        "import export.zip": "slack:past",
        "doctor": "pgvector",
        "status": "available",
        "search 배포 -d dev": "okapi",
        f"read {post} -d dev": "okapi",
        "count okapi -d dev": "1",
        f"why {post} -d dev --as mina": "",
        "eval questions.csv -d dev": "1.0",
        "gaps -d dev": "",
        "feedback -d dev": "",
        "audit": "",
        "verify": "agree",
        "reindex --vectors": "acme/dev",
        "recover --yes": "The ledger is sound",
        f"forget {post}": "okapi",
        f"forget {post} --yes": "dead rows",
        "forget --list": "item",
        "forget --lift 1": "no longer",
        "source remove mattermost:acme/gone -d dev": "out of search",
        "transfer --back": "take [postgres] out",
    }
    configuring = {"init -d notes --folder notes --yes": "notes"}
    tried = {command.split()[0] for command in (*commands, *configuring, "backup")}
    assert tried | OTHERS == set(typer.main.get_command(app).commands)
    shown, wrong = "", []
    for command, expected in (commands | configuring).items():
        if command == "transfer --back":
            assert not [path for path in site.data.rglob("*") if path.is_file()]
        status, output = run(command)
        if status or expected not in output or re.search(r"\.db\b|\.sqlite|data file", output):
            wrong.append((command, output))
        shown += output
    status, output = run("backup ../copy")
    assert status == 2 and "pg_dump" in output

    site.cluster.stop()
    close_servers()
    for command in (*commands, "transfer"):
        status, output = run(command.replace("acme/gone", "acme/dev"))
        if status != 1 or "PostgreSQL does not answer" not in output or "as it is" in output:
            wrong.append((command, output))
        shown += output
    assert wrong == []
    ours = [one.getMessage() for one in caplog.records if not one.name.startswith("tests")]
    for secret in (PASSWORD, "word%3A", f":{site.cluster.port}", f"={site.cluster.port}", ROLE):
        assert secret not in shown + str(ours)
