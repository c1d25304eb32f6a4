"""A data file that is lost, in each way, is noticed, closes what it must, and can be recovered."""

import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from backscroll.errors import StorageError
from backscroll.index.audit import Call
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.index.sqlite.site_files import AuditFile
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync.forgetting import forget, list_rules
from backscroll.sync.upkeep import backup, recover
from backscroll.sync.writer import open_writer
from tests.support.contents import problems

LOSSES = {
    "empty": lambda path, old: path.write_bytes(b""),
    "truncated": lambda path, old: path.write_bytes(path.read_bytes()[:5000]),
    "missing": lambda path, old: path.unlink(),
    "older": lambda path, old: shutil.copy(old / path.name, path),
}
each_loss = pytest.mark.parametrize("loss", LOSSES)


@pytest.fixture
def site(deploy):
    """`old` is a backup from before alpaca was forgotten and badger deleted, `good` from after."""
    site = deploy('[departments.dev]\nsources = ["folder:notes"]\n')
    (site.root / "notes").mkdir()
    for name in ("alpaca", "badger", "coyote"):
        (site.root / "notes" / f"{name}.txt").write_text(f"{name} text")
    site.sync()
    backup(site.settings, site.root / "old")
    forget(site.settings, None, "alpaca.txt", department=None, confirmed=True)
    (site.root / "notes" / "badger.txt").unlink()
    site.sync()
    backup(site.settings, site.root / "good")
    return site


def copies(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def lose(site, name, loss):
    good = copies(site.root / "good")
    LOSSES[loss](site.data / name, site.root / "old")
    assert name in str(problems(site))
    with pytest.raises(StorageError, match=name):
        backup(site.settings, site.root / "good")
    assert copies(site.root / "good") == good
    return good[name]


def assert_whole(site):
    assert site.sync().ok and not problems(site)
    assert site.found("text", "dev") == ["coyote.txt"] and not site.holding("alpaca text")


@each_loss
@pytest.mark.parametrize("name", ["dev.db", "audit.sqlite"])
def test_a_lost_index_or_audit_log(site, name, loss):
    good = lose(site, name, loss)
    if name == "dev.db":
        with pytest.raises(StorageError, match="sync"):
            site.search("text", "dev")
        assert name in site.status()["departments"]["dev"]["failures"][0]["reason"]
    if loss in ("empty", "truncated"):
        assert name in str(site.sync().as_json()) and problems(site)
        (site.data / name).unlink()
    assert any("restore" in warning for warning in site.sync().warnings)
    assert_whole(site)
    assert [path.read_bytes() for path in backup(site.settings, site.root / "good").kept] == [good]
    assert not backup(site.settings, site.root / "good").kept


@each_loss
def test_a_lost_ledger(site, loss):
    lose(site, "ledger.sqlite", loss)
    assert recover(site.settings, confirmed=False)
    for closed in (
        site.sync,
        lambda: site.search("text", "dev"),
        lambda: list_rules(site.settings),
    ):
        with pytest.raises(StorageError, match="backscroll recover"):
            closed()
    assert len(recover(site.settings, confirmed=True)) == 1
    assert_whole(site)
    assert not recover(site.settings, confirmed=True)


def test_restoring_a_whole_backup_keeps_the_later_forget_rules(site):
    shutil.copytree(site.root / "old", site.data, dirs_exist_ok=True)
    with pytest.raises(StorageError, match="backscroll recover"):
        site.search("alpaca", "dev")
    recover(site.settings, confirmed=True)
    assert "still on disk" in problems(site)[0]
    assert_whole(site)


@pytest.mark.parametrize("name", ["dev.db", "ledger.sqlite"])
def test_a_running_service_notices_an_emptied_file(site, name):
    with closing(Searcher(site.settings)) as searcher:
        assert searcher.search(Caller("dev"), SearchArguments(query="text"))["hits"]
        (site.data / name).write_bytes(b"")
        with pytest.raises(StorageError, match="is empty"):
            searcher.search(Caller("dev"), SearchArguments(query="text"))


def test_a_renamed_restricted_channel_stays_closed_without_the_ledger(office):
    office.configure(dev={"sources": ["mattermost:acme/*"], "restricted": ["mattermost:acme/dev"]})
    office.say("alpaca")
    office.sync()
    office.chat.rename(office.dev, "other", "Other")
    office.sync()
    (office.site.data / "ledger.sqlite").unlink()
    recover(office.site.settings, confirmed=True)
    assert not office.found("alpaca")
    for name in ("ledger.sqlite", "ledger.spare.json"):
        (office.site.data / name).unlink()
    with pytest.raises(StorageError, match="is missing"):
        office.found("alpaca")
    assert "present name" in office.site.cli("recover", "--yes").stderr


@pytest.mark.parametrize("log", ["no log", "commits in the log"])
def test_search_and_backup_go_on_when_no_file_can_grow(site, log):
    if log != "no log":  # as a kill leaves it
        with site.index("dev") as index:
            index.sources.all()
            (site.root / "notes" / "coyote.txt").write_text("dingo text")
            site.sync()
            with closing(SqliteIndex(site.data / "dev.db", "write")) as writer:
                writer.sources.update(1, name="renamed")
                left = {
                    name: data for name, data in copies(site.data).items() if "-shm" not in name
                }
        for name, data in left.items():
            (site.data / name).write_bytes(data)
    # The limit is lifted for the copy alone, which stands for another disk.
    program = """if True:
        from resource import *
        from backscroll.cli import main
        from backscroll.index.sqlite.database import SqliteDatabase
        def copy_to(self, target, real=SqliteDatabase.copy_to):
            setrlimit(RLIMIT_FSIZE, (-1, -1))
            real(self, target)
        SqliteDatabase.copy_to = copy_to
        setrlimit(RLIMIT_FSIZE, (0, -1))
        main()
    """
    for arguments in (["search", "text", "-d", "dev"], ["backup", "elsewhere"]):
        command = [sys.executable, "-c", program, *arguments]
        run = subprocess.run(command, cwd=site.root, capture_output=True, text=True, timeout=120)
        assert run.returncode == 0, run.stderr
        assert "coyote.txt" in run.stdout or "dev.db" in run.stdout
    assert (b"renamed" in (site.root / "elsewhere" / "dev.db").read_bytes()) == (log != "no log")


def test_what_a_killed_run_left_in_scratch_goes_before_the_next_one_reads(site):
    (site.data / "scratch" / "inner").mkdir(parents=True)
    (site.data / "scratch" / "inner" / "attachment").write_text("unredacted")
    with open_writer(site.settings):
        assert not site.holding("unredacted")


def test_a_call_dated_in_the_future_expires_with_those_logged_after_it(tmp_path):
    with closing(AuditFile(tmp_path, "write")) as audit:
        for time_ms in (10**14, 1000, 3000, 10**14 + 1):
            audit.add(Call(time_ms, "dev", None, None, "rag_search", "ok", {}, []))
        audit.expire(2000)
        assert [call.time_ms for call in audit.recent(None, 9)] == [10**14 + 1, 3000]
