"""The fictional site whose data folder `release-0.1.0.zip` holds, and the script that wrote it.

To make the archive again, run this file with the Python of a checkout of release 0.1.0:

    PYTHONPATH=CHECKOUT CHECKOUT/.venv/bin/python tests/compatibility/release_site.py
"""

import json
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import backscroll
from tests.support.company import request
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.slack_exports import said, slack_files, write_zip

RELEASE = "0fd7c6b"
ARCHIVE = Path(__file__).with_name("release-0.1.0.zip")
START_MS = 1_780_000_000_000
TOKEN = "fake-dev-token-0123456789"
DEPARTMENTS = """
[departments.dev]
token_env = "DEV_TOKEN"
sources = ["mattermost:acme/dev", "mattermost:acme/ops", "slack:old-project"]
restricted = ["mattermost:acme/board"]
reads = ["company"]

[departments.company]
sources = ["folder:handbook"]
"""
HANDBOOK = {
    "travel.md": "# 출장 규정\n\n숙박비는 하루 120,000원까지 정산합니다.\n",
    "prices.csv": "item,price\nAX-200,45000\nBX-310,72000\n",
}
# What each command printed is kept in the archive, by these names.
COMMANDS = {
    "status": ["status"],
    "verify": ["verify"],
    "audit": ["audit"],
    "rules": ["forget", "--list"],
    "preview": ["forget", "--author", "joon"],
    "thread": ["search", "배포", "-d", "dev", "--limit", "1"],
    "upload": ["search", "walrus", "-d", "dev", "--mode", "keyword", "--kind", "document"],
    "imported": ["search", "pelican", "-d", "dev", "--mode", "keyword"],
    "document": ["search", "숙박비", "-d", "dev", "--mode", "keyword"],
    "listing": ["search", "-d", "dev", "--author", "joon", "--sort", "newest"],
}


def fill(chat):
    """Post the site's history, with the same ids every time. Returns the post to forget."""
    chat.now_ms = START_MS
    chat.add_user("joon", "준", "박")
    dev, board = chat.add_channel("acme/dev", "개발팀"), chat.add_channel("acme/board")
    ops = chat.add_channel("acme/ops", private=True)

    def say(channel, text, user="mina", **options):
        chat.advance(minutes=180)
        return chat.post(channel, text, user, **options)

    root = say(dev, "배포는 목요일 오후 3시에 합니다")
    for number in range(12):
        chat.advance(minutes=1)
        chat.reply(root, f"점검 {number}번 끝났습니다. Check {number} is done.", "joon")
    say(dev, "The plan is attached", files=[chat.upload("plan.txt", b"walrus migration plan")])
    say(ops, "The heron server restarts on Sunday", "joon")
    say(board, "The ibex merger is confidential")
    forgotten = say(dev, "quokka must be forgotten")
    say(dev, "견적서는 350만원으로 보냈습니다")
    chat.advance(days=1)
    return forgotten


def deploy(root, chat, embedder):
    toml = f'timezone = "Asia/Seoul"\n{embedder.toml}{chat.connection(retries=0)}{DEPARTMENTS}'
    site = Deployment(root, toml, chat.env | {"DEV_TOKEN": TOKEN})
    (root / "handbook").mkdir()
    for name, text in HANDBOOK.items():
        (root / "handbook" / name).write_text(text, encoding="utf-8")
        os.utime(root / "handbook" / name, (START_MS // 1000,) * 2)
    return site


def export(root):
    messages = [said(f"{1_700_000_000 + n * 60}.000100", f"pelican note {n}") for n in range(5)]
    return write_zip(root / "export.zip", slack_files({"old-project": messages}))


def _answer(site, *arguments):
    run = site.cli(*arguments, "--json")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def main():
    source = Path(backscroll.__file__).parent
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=source, text=True)
    assert commit.startswith(RELEASE), f"{source} is not release 0.1.0"
    with (
        tempfile.TemporaryDirectory() as folder,
        MattermostServer() as chat,
        EmbeddingServer() as embedder,
    ):
        forgotten, site = fill(chat), deploy(Path(folder), chat, embedder)
        answers = {"sync": _answer(site, "sync")}
        answers["import"] = _answer(site, "import", export(site.root))
        with site.serve() as url:
            for query in ("quokka", "배포"):
                headers = {"Backscroll-Asker": "mina"}
                request(url, "/v1/tools/rag_search", {"query": query}, token=TOKEN, headers=headers)
        _answer(site, "forget", forgotten, "--yes")
        answers |= {name: _answer(site, *arguments) for name, arguments in COMMANDS.items()}
        stored = {name: [site.messages(name), site.files(name)] for name in ("dev", "company")}
        with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(site.data.iterdir()):
                archive.write(path, f"data/{path.name}")
            archive.writestr("answers.json", json.dumps(answers | {"stored": stored}))
            example = source.parents[1] / "config" / "backscroll.example.toml"
            archive.write(example, "every-key.toml")
            archive.writestr("flags.json", json.dumps(flags()))


def flags():
    """Each command's options."""
    from typer.main import get_command

    from backscroll.cli.app import app

    def walk(name, command):
        yield name, [flag for one in command.params for flag in one.opts if flag.startswith("-")]
        for child, below in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {child}", below)

    return dict(walk("backscroll", get_command(app)))


if __name__ == "__main__":
    main()
