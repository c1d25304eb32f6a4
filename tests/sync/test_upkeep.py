"""`verify`, `reindex` and `backup`."""

import shutil

import pytest

from backscroll.errors import StorageError, UsageError
from backscroll.index.opening import open_store
from backscroll.sync.report import ProgressReporter
from backscroll.sync.upkeep import backup, reindex
from tests.support.contents import contents, differences, problems

FIRST = "(SELECT min(id) FROM chunks)"
# What is done to the file, and what `verify` must say.
FAULTS = {
    f"DELETE FROM chunks WHERE id = {FIRST}": "Texts of no chunk",
    f"DELETE FROM chunk_texts WHERE chunk = {FIRST}": "Chunks without text",
    "UPDATE chunk_texts SET body = body || '!'": "does not match their hash",
    "UPDATE chunks SET end_ms = end_ms + 1": "differ from its records",
    f"UPDATE chunks SET source = 99 WHERE id = {FIRST}": "Chunks of no source",
    "UPDATE chunks SET vector = (SELECT max(id) FROM embeddings)": "the wrong vector",
    "UPDATE chunks SET vector = NULL": "Vectors of no chunk",
    "UPDATE embeddings SET crc = crc + 1": "do not match their checksums",
    "INSERT INTO checkpoints VALUES (99, '', '1')": "Checkpoints of no source",
    "INSERT INTO sections VALUES (99, NULL, '[]', NULL, FALSE, 'ghost')": "Sections of no file",
}
SQLITE_FAULTS = {
    "INSERT INTO terms (terms) VALUES ('delete-all')": "missing or left-over terms",
    "INSERT INTO terms (rowid, list) VALUES (9999, 'ghost')": "missing or left-over terms",
    "DELETE FROM vectors WHERE rowid = 1": "missing or left over",
    "DELETE FROM embeddings WHERE id = 1": "missing or left over",
}
POSTGRES_FAULTS = {
    "DELETE FROM postings": "missing or left-over terms",
    r"INSERT INTO postings VALUES ('ghost', 19, '\x0f270000')": "missing or left-over terms",
    "DELETE FROM embeddings WHERE id = 1": "the wrong vector",
}
# These change the records themselves, which only the platform can put right.
RECORD_FAULTS = {
    "UPDATE messages SET text = 'ghost' WHERE root_id IS NOT NULL": "differ from its records",
    "UPDATE messages SET source = 99 WHERE text = 'badger'": "Messages of no source",
    "DELETE FROM messages WHERE text = 'alpaca'": "Uploads of no message",
    "DELETE FROM authors": "without their author",
}


@pytest.fixture
def filled(office):
    root = office.say("alpaca", uploads={"plan.txt": "견적서"})
    office.chat.reply(root, "coyote", "joon")
    office.say("badger")
    office.sync()
    return office


def plant(office, sql):
    with open_store(office.site.settings, "write") as store:
        if not office.site.cluster:
            store.index("dev").vectors.load_extension()
        store.index("dev").database.run(sql)


def own_faults(site):
    return POSTGRES_FAULTS if site.cluster else SQLITE_FAULTS


def test_verify_finds_each_kind_of_fault_and_reindex_mends_it(filled):
    site, sound = filled.site, contents(filled.site)
    site.save_copy()
    for sql, words in (FAULTS | own_faults(site) | RECORD_FAULTS).items():
        site.restore_copy()
        plant(filled, sql)
        assert words in "\n".join(problems(site)), sql
        filled.chat.requests.clear()
        assert reindex(site.settings).ok, sql
        assert not problems(site) and not filled.chat.requests, sql
        if sql in RECORD_FAULTS:
            filled.sync(full=True)
        assert not differences(contents(site), sound) and not site.holding("ghost"), sql


def test_verify_exits_with_1_and_reindex_pays_for_nothing(filled):
    plant(filled, next(iter(own_faults(filled.site))))
    run = filled.site.cli("verify")
    assert run.returncode == 1 and "backscroll reindex" in run.stdout
    filled.embedder.texts.clear()
    assert reindex(filled.site.settings).ok and not filled.embedder.texts
    assert filled.found("견적")


@pytest.mark.sqlite_only
def test_a_damaged_page_is_found_and_does_not_replace_the_backup(office, tmp_path):
    office.load([f"note {number}" for number in range(300)])
    office.sync()
    backup(office.site.settings, tmp_path / "copy")
    good = {path: path.read_bytes() for path in (tmp_path / "copy").iterdir()}
    with office.site.index("dev") as index:
        page = index.database.value("SELECT rootpage FROM sqlite_schema WHERE name = 'messages'")
        size = index.database.value("PRAGMA page_size")
    with (office.site.data / "dev.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert "dev.db is damaged" in problems(office.site)[0]
    with pytest.raises(StorageError, match="is damaged"):
        backup(office.site.settings, tmp_path / "copy")
    assert {path: path.read_bytes() for path in (tmp_path / "copy").iterdir()} == good


@pytest.mark.sqlite_only
def test_a_backup_taken_in_the_middle_of_a_sync_restores_and_resumes(office, tmp_path):
    class BackingUp(ProgressReporter):
        read = 0

        def advance(self, count):
            self.read += count
            if count and self.read == 1700:  # within a transaction, after others have committed
                backup(office.site.settings, tmp_path / "copy")

    office.load([f"note {number}" for number in range(2500)], apart_ms=100_000)
    office.sync(progress=BackingUp())
    whole = contents(office.site)
    shutil.rmtree(office.site.data)
    shutil.copytree(tmp_path / "copy", office.site.data)
    assert 0 < len(office.texts()) < 1700 and not problems(office.site)
    assert office.sync().sources[0].read < 2500
    assert not differences(contents(office.site), whole)


@pytest.mark.sqlite_only
def test_restoring_beside_todays_ledger_keeps_things_forgotten_and_deleted(office, tmp_path):
    forgotten, deleted, _ = map(office.say, ("alpaca", "badger", "coyote"))
    office.sync()
    assert office.site.cli("backup", tmp_path / "copy").returncode == 0
    office.forget(forgotten)
    office.chat.delete(deleted)
    office.say("dingo")
    office.sync()
    shutil.copy(tmp_path / "copy" / "dev.db", office.site.data)
    assert office.texts() == ["alpaca", "badger", "coyote"]
    office.sync()
    assert office.texts() == ["coyote", "dingo"] and not office.site.holding("alpaca")


@pytest.mark.sqlite_only
def test_backup_refuses_the_data_folder_and_an_empty_one(office, tmp_path):
    with pytest.raises(UsageError, match="no index yet"):
        backup(office.site.settings, tmp_path / "copy")
    office.sync()
    with pytest.raises(UsageError, match="inside the data folder"):
        backup(office.site.settings, office.site.data / "copy")
