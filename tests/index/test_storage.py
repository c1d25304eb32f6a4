"""Data files: where they lie, who may read them, and what happens when they cannot be used."""

import shutil
import stat
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from backscroll.errors import StorageError
from backscroll.index import chunks, department, filesystem
from backscroll.index.messages import MessageRow, Messages
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.sqlite.schema import MIGRATIONS
from backscroll.index.terms import literal_terms
from backscroll.sync import derive
from backscroll.sync.upkeep import backup
from tests.support.contents import contents, problems

MOUNTS = r"""
20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 0:40 / /host\040share rw,relatime shared:1 - virtiofs host rw
22 21 8:2 / /host\040share/volume rw - ext4 /dev/sdb1 rw
23 20 0:41 / /nas rw - nfs4 nas:/export rw
24 20 0:42 / /mac rw - fuse.grpcfuse grpcfuse rw
25 20 0:43 / /covered rw - 9p host rw
26 25 0:44 / /covered rw - tmpfs tmpfs rw
"""


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(filesystem, "MOUNT_TABLE", tmp_path / "mounts")
    return lambda table: (tmp_path / "mounts").write_text(table.lstrip())


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("/srv/data", None),
        ("/host share/data", "virtiofs"),
        ("/host share/volume/data", None),
        ("/nas", "nfs4"),
        ("/nasty", None),
        ("/mac/data", "fuse.grpcfuse"),
        ("/covered/data", None),
    ],
)
def test_shared_file_systems_are_recognised(mount, tmp_path, folder, kind):
    mount(MOUNTS)
    assert filesystem.shared_file_system(tmp_path / folder) == kind


def test_a_folder_moved_to_a_shared_file_system_changes_journal(office, mount):
    def journal():
        with closing(apsw.Connection(str(office.site.data / "dev.db"))) as connection:
            return connection.pragma("journal_mode")

    office.say("alpaca")
    assert not office.sync().warnings and journal() == "wal"
    mount("1 0 0:1 / / rw - 9p host rw")
    post = office.say("badger")
    with office.site.index("dev") as index:  # as `serve` opens it before its first sync
        index.sources.all()
        assert "shared file system (9p)" in office.sync().warnings[0]
        assert journal() == "delete" and not list(office.site.data.glob("*-wal"))
    assert office.found("badger") == [post]


def test_only_the_owner_can_read_data_files(office, tmp_path):
    def open_to_others(folder):
        paths = [folder, *folder.rglob("*")]
        return [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]

    office.say("alpaca")
    office.sync()
    with office.site.index("dev") as index:
        index.sources.all()
        assert (office.site.data / "dev.db-wal").exists() and not open_to_others(office.site.data)
    backup(office.site.settings, tmp_path / "copy")
    assert not open_to_others(tmp_path / "copy")
    (office.site.data / "dev.db").chmod(0o644)
    office.sync()
    assert not open_to_others(office.site.data)


def newer(path):
    with closing(apsw.Connection(str(path))) as connection:
        connection.pragma("user_version", len(MIGRATIONS) + 1)


def foreign(path):
    path.unlink()
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute("CREATE TABLE theirs (x)")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "upgrade Backscroll"),
        (foreign, "is not Backscroll's"),
        (lambda path: path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "is damaged"),
    ],
    ids=["newer", "foreign", "header", "truncated"],
)
def test_a_file_that_cannot_be_used_is_left_alone_and_stops_no_other(office, spoil, words):
    office.say("alpaca")
    office.sync()
    path = office.site.data / "dev.db"
    spoil(path)
    before = path.read_bytes()
    post = office.say("badger", to=office.sales)
    report = office.run()
    assert report.exit_status == 1 and {name for name, _ in report.problems} == {"dev"}
    assert all(words in failure.reason for failure in report.failures)
    assert words in office.status()["failures"][0]["reason"] and words in problems(office.site)[0]
    assert office.found("badger", "sales") == [post] and not office.status("sales")["unembedded"]
    assert path.read_bytes() == before


def test_a_damaged_ledger_stops_the_sync_and_warns_of_the_forget_rules(office):
    post = office.say("alpaca")
    office.sync()
    office.forget(post)
    (office.site.data / "ledger.sqlite").write_bytes(b"\xff" * 5000)
    with pytest.raises(StorageError, match="repeat every `forget`"):
        office.run(full=True)
    assert not office.texts() and "ledger.sqlite is damaged" in problems(office.site)[0]


def test_stray_copies_in_the_data_folder_are_no_departments(office):
    office.say("alpaca")
    office.sync()
    data = office.site.data
    (data / "._dev.db").write_bytes(b"Mac OS X" * 100)
    shutil.copy(data / "dev.db", data / "dev copy.db")
    office.sync()
    assert "dev copy.db" in office.site.holding("alpaca")


def test_a_full_disk_destroys_nothing(office):
    office.say("alpaca")
    office.sync()
    before = office.site.messages("dev")
    office.load([f"{n}" + " a long note" * 50 for n in range(1500)])
    limit = (office.site.data / "dev.db").stat().st_size + 100_000
    limited = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        "from backscroll.cli import main; main()"
    )
    command = [sys.executable, "-c", limited, "--config", office.site.config, "sync", "--full"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 1 and "is full or failing" in run.stderr
    assert "Traceback" not in run.stderr and "Unexpected" not in run.stderr
    assert before.items() <= office.site.messages("dev").items() and not problems(office.site)
    office.sync()
    assert office.site.messages("dev") == office.chat.truth(office.dev)


def test_a_migration_that_fails_stays_pending(tmp_path):
    path, first = tmp_path / "x.db", "CREATE TABLE a (x); INSERT INTO a VALUES (1)"
    SqliteDatabase(path, [first], "write").close()
    with pytest.raises(StorageError, match="no such table"):
        SqliteDatabase(
            path, [first, "DELETE FROM a; CREATE TABLE b (x); DROP TABLE absent"], "write"
        )
    with closing(SqliteDatabase(path, [first, "CREATE TABLE b (x)"], "write")) as file:
        assert file.value("PRAGMA user_version") == 2 and file.column("SELECT * FROM a") == [1]


def test_a_dry_run_does_not_upgrade_the_format(tmp_path):
    path, steps = tmp_path / "x.db", ["CREATE TABLE a (x)", "CREATE TABLE b (x)"]
    SqliteDatabase(path, steps[:1], "write").close()
    before = path.read_bytes()
    with closing(SqliteDatabase(path, steps, "rehearse")) as file:
        file.run("INSERT INTO b VALUES (1)")
    assert path.read_bytes() == before


def test_a_new_analyser_replaces_the_old_terms_before_anything_is_erased(office, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(chunks, "analyse", lambda text: text[::-1])
        for module in (chunks, department):
            older.setattr(module, "ANALYSER_VERSION", 0)
        deleted, kept = office.say("alpaca"), office.say("badger")
        assert office.run().ok and office.site.holding("acapla")
    office.chat.delete(deleted)
    office.sync()
    assert not office.site.holding("acapla") and office.found("badger") == [kept]


def test_terms_without_canonical_ones_serve_until_a_sync_adds_those(office, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(chunks, "analyse", literal_terms)
        for module in (chunks, department):
            older.setattr(module, "ANALYSER_VERSION", 1)
        office.say("임대료 120만원")
        assert office.run().ok
    assert office.found("120만원") and not office.found("1,200,000원")
    office.sync()
    assert office.found("1,200,000원") == office.found("120만원") != []
    deleted = office.say("AlpacaWool")
    assert office.sync().ok and office.found("wool")
    office.chat.delete(deleted)
    office.sync()
    assert not office.site.holding("wool") and not problems(office.site)


def test_a_new_chunker_needs_no_refetch(office, monkeypatch):
    office.load([f"note {n}" for n in range(20)], apart_ms=1000)
    with monkeypatch.context() as older:
        older.setattr(derive.Recipe.__new__, "__defaults__", (0,))
        older.setattr(derive, "stable_cuts", lambda posts, thread: list(range(1, len(posts))))
        assert office.run().ok and office.status()["chunks"] == 20
    assert not problems(office.site)
    report = office.sync()
    assert not report.sources[0].read and office.status()["chunks"] < 5
    upgraded = contents(office.site)
    shutil.rmtree(office.site.data)
    office.sync()
    assert contents(office.site) == upgraded


def test_message_counts_follow_every_change_from_the_format_before_them(tmp_path):
    def put(file, message_id, author):
        Messages(file).put(1, MessageRow(message_id, 0, author, None, 0, 0, None, 0, "text"))

    def counts():
        return dict(file.rows("SELECT * FROM message_counts"))

    with closing(SqliteDatabase(tmp_path / "dev.db", MIGRATIONS[:4], "write")) as file:
        for message_id, author in zip("abc", (1, 1, 2), strict=True):
            put(file, message_id, author)
    with closing(SqliteDatabase(tmp_path / "dev.db", MIGRATIONS, "write")) as file:
        assert counts() == {1: 2, 2: 1}
        for message_id, author in zip("acbde", (1, 3, 3, 4, 4), strict=True):
            put(file, message_id, author)
        assert counts() == {1: 1, 3: 2, 4: 2}
        for message_id in "ad":
            Messages(file).delete(1, message_id)
        assert counts() == {3: 2, 4: 1}
