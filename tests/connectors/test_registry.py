"""Platforms are found by entry point, and another package can add one."""

import json
import re
import subprocess
import sys

import pytest

from backscroll import extension
from backscroll.connectors import connect
from backscroll.errors import UsageError
from tests.support.board import BoardWorld
from tests.support.shared import CHECKOUT

PUBLIC = """AccessLost Author BackscrollError Checkpoint Connected ConnectionTable Disconnected
Failure File Gap ItemChanged ListedFiles ListedMessages Message Platform Removal Source
SourceChanged"""
ODD = '[connections.odd]\n[departments.dev]\nsources = ["odd:one"]\n'


@pytest.fixture
def board(tmp_path, board_target, add_packages):
    add_packages(board_target)
    with BoardWorld(tmp_path) as world:
        yield world


@pytest.fixture
def offer(tmp_path, add_packages):
    """Install a one-module package whose entry point `name` is the module's `IT`."""

    def install(module, code, name="odd"):
        info = tmp_path / module / f"{module}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[backscroll.platforms]\n{name} = {module}:IT\n")
        (info.parent / f"{module}.py").write_text(f"from backscroll.extension import *\n{code}")
        add_packages(info.parent)

    return install


def test_the_public_names_are_these_and_are_documented():
    assert [name for name in dir(extension) if name[0] != "_"] == extension.__all__
    assert extension.__all__ == PUBLIC.split()
    page = (CHECKOUT / "docs" / "connectors.md").read_text(encoding="utf-8")
    assert [name for name in extension.__all__ if not re.search(rf"`{name}\b", page)] == []
    example = "".join(path.read_text() for path in CHECKOUT.glob("examples/*/*/*.py"))
    assert set(re.findall(r"(?:from|import) (backscroll\S*)", example)) == {"backscroll.extension"}


def test_an_installed_platform_is_synced_searched_and_linked(board, deploy):
    site = deploy(f'{board.connection}[departments.dev]\nsources = ["board:dev"]\n', board.env)
    link = f"{board.origin}/boards/dev/notes/{board.add('the alpaca arrives on Friday')}"
    assert site.cli("sync").returncode == 0
    (hit,) = json.loads(site.cli("search", "alpaca", "-d", "dev", "--json").stdout)["hits"]
    assert hit["url"] == link
    assert "arrives on Friday" in site.cli("read", link, "-d", "dev").stdout


def test_its_settings_are_checked_like_any(board, deploy):
    site = deploy(f"{board.connection}timeout_second = 1\n[departments.dev]\n")
    with pytest.raises(UsageError, match="did you mean `timeout_seconds`"):
        _ = site.settings
    site.configure("[connections.bord]\n[departments.dev]\n")
    with pytest.raises(UsageError, match="one of mattermost, slack, drive, board, or install"):
        _ = site.settings


def test_loading_settings_imports_no_client_library(board, deploy):
    site = deploy(
        f'{board.connection}[connections.slack]\ntoken_env = "T"\n'
        '[connections.mattermost]\nurl = "https://chat.example.com"\ntoken_env = "T"\n'
        '[connections.drive]\ncredentials_file = "key.json"\n[departments.dev]\n'
    )
    code = (
        "import sys, pathlib, backscroll.config as config\n"
        "config.load_settings(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    loaded = set(
        subprocess.check_output([sys.executable, "-c", code, site.config], text=True).split()
    )
    clients = {"requests", "slack_sdk", "mattermostdriver", "googleapiclient", "websockets"}
    assert "backscroll_board" in loaded and not loaded & clients


@pytest.mark.parametrize(
    ("module", "code", "said"),
    [
        ("odd_import", "import a_missing_library", "cannot be loaded.*a_missing_library"),
        ("odd_object", "IT = 3", "not a `Platform` named `odd`"),
        ("odd_name", "IT = Platform(name='even', connector='')", "not a `Platform` named `odd`"),
        ("odd_connector", "IT = Platform(name='odd', connector='no_such:One')", "connector of"),
        (
            "odd_ability",
            "import io\ndef make(context): return io.StringIO()\n"
            "IT = Platform(name='odd', connector='odd_ability:make', abilities=['watch'])",
            "disagree on the ability `watch`",
        ),
    ],
)
def test_a_broken_package_is_named(offer, deploy, module, code, said):
    offer(module, code)
    with pytest.raises(UsageError, match=said):
        connect(deploy(ODD).settings, "odd")


def test_two_packages_cannot_share_a_name_nor_take_a_built_in_one(offer, deploy):
    offer("twin_one", "")
    offer("twin_two", "")
    offer("usurper", "raise SystemError", name="slack")
    with pytest.raises(UsageError, match="twin_one and twin_two"):
        _ = deploy(ODD).settings
    settings = deploy('[connections.slack]\ntoken_env = "T"\n[departments.dev]\n').settings
    assert settings.connections["slack"].thread_budget == 500
