"""Backscroll as an operator gets it: installed in a clean environment, outside the checkout."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.chat_model import ChatModel
from tests.support.company import request
from tests.support.deployment import POSTGRES_LINE, Deployment, wait_for
from tests.support.erp import free_port
from tests.support.hermes import HermesHome
from tests.support.mattermost import MattermostServer
from tests.support.programs import system_program
from tests.support.shared import CHECKOUT

pytestmark = pytest.mark.xdist_group("installed")

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def run(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", timeout=500, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` folder of an environment that holds the wheel and what it declares, and no more."""
    folder = tmp_path_factory.mktemp("installed")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pins = ("--constraint", CHECKOUT / "requirements/dev.txt")
    run(*PIP, "--python", folder / "venv", "install", "--no-compile", *pins, *folder.glob("*.whl"))
    return folder / "venv" / "bin"


def test_demo_runs_from_the_wheel(programs, tmp_path):
    assert "Rolled back to v2.3.0" in run(programs / "backscroll", "demo", cwd=tmp_path)


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a git checkout")
def test_demo_runs_from_a_git_url(programs, tmp_path):
    system_program("git")
    run(*PIP, "install", "--no-deps", "--target", tmp_path / "git", f"git+{CHECKOUT.as_uri()}")
    # Ahead of the wheel's copy, whose environment lends the dependencies.
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "git")}}
    where = run(programs / "python", "-c", "import backscroll; print(backscroll)", **options)
    assert str(tmp_path / "git") in where
    assert "Rolled back to v2.3.0" in run(programs / "backscroll", "demo", **options)


def test_without_the_extra_no_postgresql_code_is_imported(programs, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.deployment.COMMAND", [str(programs / "backscroll")])
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")  # which lists failed imports too
    toml = '[departments.dev]\ntoken_env = "TOKEN"\nsources = ["folder:notes"]\n'
    site = Deployment(tmp_path, toml, {"TOKEN": "fake-token"})
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "one.txt").write_text("walrus")
    results = [site.cli(*one.split()) for one in ("sync", "search walrus -d dev", "doctor")]
    assert [one.returncode for one in results] == [0, 0, 0] and "one.txt" in results[1].stdout
    with site.serve(schedule=True) as url:
        body = {"query": "walrus"}
        assert request(url, "/v1/tools/rag_search", body, token="fake-token")[1]["hits"]
    for log in (*(one.stderr for one in results), site.log.read_text()):
        imported = re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE)
        assert "backscroll.index.sqlite.store" in imported
        assert [name for name in imported if "psycopg" in name or "postgres" in name] == []

    site.configure(POSTGRES_LINE + toml)
    for command in ("sync", "search walrus -d dev", "serve --port 0", "transfer"):
        refused = site.cli(*command.split())
        assert refused.returncode == 2 and 'pip install ".[postgres]"' in refused.stderr, command


def test_the_store_and_erp_tools_each_have_their_extra(programs):
    code = "from importlib.metadata import requires; print(*requires('backscroll'), sep='\\n')"
    declared = run(programs / "python", "-c", code)
    pattern = r"^([\w-]+).*; extra == .(postgres\w*).$"
    assert sorted(re.findall(pattern, declared, re.MULTILINE)) == [
        ("psycopg", "postgres"),
        ("psycopg", "postgresql"),
        ("sqlalchemy", "postgresql"),
    ]


def test_from_nothing_to_a_cited_answer_and_its_deletion(programs, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.deployment.COMMAND", [str(programs / "backscroll")])
    site = Deployment(tmp_path / "site", "")
    for file in site.root.iterdir():
        file.unlink()

    def backscroll(*arguments):
        result = site.cli(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    with MattermostServer() as chat, ChatModel() as model:
        channel = chat.add_channel("acme/sales", "영업팀", private=True)
        quote = chat.post("acme/sales", "한빛상사에 견적을 1,250만원으로 보냈습니다", "joon")
        chat.advance(days=1)
        hermes, port = HermesHome(tmp_path / "hermes", chat, model), free_port()
        bot, home = hermes.add_bot("sales", ["acme/sales"]), ("--home", hermes.path)
        search = [("rag_search", {"query": "한빛상사 견적"})]

        assert "mattermost-sales:acme/sales" in backscroll(
            "init", *home, "--timezone", "Asia/Seoul"
        )
        assert "Failed: 0" in backscroll("doctor", *home)
        backscroll("backfill", "mattermost-sales:acme/sales")
        profile = ("--profile", "sales", "-d", "sales", "--url", f"http://127.0.0.1:{port}")
        backscroll("hermes", "install", *home, *profile, "--lockdown")
        assert "its token opens sales" in backscroll("doctor", *home)

        with site.serve(port=port, schedule=True) as url, bot.running():
            answer = bot.ask("그 거래처에 얼마로 보냈죠?", search).text
            assert "1,250만원" in answer and f"{chat.url}/acme/pl/{quote}" in answer

            def found(where=channel):
                token = site.settings.secret("BACKSCROLL_SALES_TOKEN")
                options = {"token": token, "headers": {"Backscroll-Channel": where}}
                return request(url, "/v1/tools/rag_search", search[0][1], **options)[1]["hits"]

            assert found() and not found("elsewhere")  # `init` restricts a private channel
            chat.delete(quote)
            nightly = site.config.read_text("utf-8")
            site.configure(nightly.replace('schedule = "30 3', 'schedule = "* *'))
            wait_for(lambda: not found(), "the scheduled sync", seconds=150)

            # The bot's first answer quotes the message and is still in the channel, but is not
            # taken as evidence.
            assert bot.ask("다시 알려 주세요", search).text.startswith("I found nothing.")
            assert "1,250만원" in str(site.messages("sales").values())
            assert quote not in site.messages("sales")
