"""`transfer`, there and back."""

import json
import random
import shutil
import threading
import zipfile
from contextlib import closing

import apsw
import pytest

from backscroll.errors import BackscrollError, Busy, StorageError, UsageError
from backscroll.index.copying import AUDIT_TABLES, DEPARTMENT_TABLES, LEDGER_TABLES
from backscroll.index.opening import open_store, storage_of
from backscroll.retrieval.view import SUPERSEDED
from backscroll.sync.claims import BULK_RUN
from backscroll.sync.forgetting import lift, list_rules
from backscroll.sync.report import ProgressReporter
from backscroll.sync.transferring import transfer
from backscroll.sync.upkeep import backup, recover
from tests.compatibility import release_site
from tests.support.company import request
from tests.support.contents import problems
from tests.support.deployment import Deployment
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.moving import TOKEN, everything, log_call, without_postgres
from tests.support.postgres import shared_cluster


def traffic(move, action):
    """What the platforms and the embedder are asked during an action."""
    asked = move.chat.requests, move.drive.requests, move.embedder.requests
    for requests in asked:
        requests.clear()
    action()
    return [sorted(one.path for one in requests) for requests in asked]


def ends(move, back):
    return (move.database, move.files) if back else (move.files, move.database)


both_ways = pytest.mark.parametrize("back", [False, True], ids=["there", "back"])


@both_ways
def test_everything_arrives_and_the_next_sync_is_an_ordinary_one(move, back):
    source, target = ends(move, back)
    move.fill(source)
    usual, before = traffic(move, source.sync), everything(source)
    tables = {key[1] if isinstance(key, tuple) else key for key in before}
    assert tables >= {*DEPARTMENT_TABLES, *LEDGER_TABLES, *AUDIT_TABLES, "tokens", "vectors", "erp"}
    hits = source.search("배포 견적서", "dev")["hits"]

    assert traffic(move, lambda: move.transfer(back=back)) == [[], [], []]
    assert everything(target) == before and ("old", "messages") in before
    assert not problems(target) and hits and target.search("배포 견적서", "dev")["hits"] == hits
    assert traffic(move, target.sync) == usual

    post = move.say("okapi", user=move.chat.add_user("newcomer"))
    target.sync(full=True)
    assert target.found("okapi", "dev", mode="keyword") == [post]
    assert not target.found("quokka", "dev", mode="keyword") and not problems(target)
    assert move.forget(target, post) == 3


@pytest.mark.parametrize("stored", [False, True], ids=["fetched", "stored"])
def test_a_nul_in_a_title_does_not_stop_it(move, stored):
    move.chat.rename("acme/dev", "dev", "De\0v")
    post = move.say("okapi")
    assert move.files.sync().ok
    if stored:
        with closing(apsw.Connection(str(move.files.data / "dev.db"))) as file:
            file.execute("UPDATE sources SET title = ? WHERE name = 'acme/dev'", ("De\0v",))
    move.transfer()
    assert move.database.found("okapi", "dev") == [post] and not problems(move.database)


def test_a_path_too_long_for_a_b_tree_is_transferred_and_synced(move):
    rng, share = random.Random(0), move.files.root / "share"
    folder = share.joinpath(*(rng.randbytes(120).hex() for _ in range(14)))
    folder.mkdir(parents=True)
    (folder / "a.txt").write_text("okapi")
    move.configure(move.toml + f'[departments.notes]\nsources = ["folder:{share}"]\n')
    assert move.files.sync().ok
    move.transfer()
    (folder / "b.txt").write_text("badger")
    assert move.database.sync().ok
    assert sorted(move.database.files("notes").values()) == ["badger", "okapi"]


def test_no_table_is_left_out(move):
    move.fill(move.files)
    derived = ("terms", "term_", "vectors", "message_counts", "sqlite_", "meta")
    with open_store(move.files.settings, "read") as store, closing(store.audit()) as log:
        for database, copied in (
            (store.index("dev").database, DEPARTMENT_TABLES),
            (store.ledger.database, LEDGER_TABLES),
            (log.database, AUDIT_TABLES),
        ):
            names = database.column("SELECT name FROM sqlite_schema WHERE type = 'table'")
            assert {name for name in names if not name.startswith(derived)} == set(copied)


def test_a_round_trip_replaces_the_old_files_and_what_was_deleted_meanwhile(move):
    files, database = move.files, move.database
    deleted = move.say("pangolin")
    move.fill(files)
    backup(files.settings, files.root / "before")
    done = database.cli("transfer")
    assert done.returncode == 0 and "delete them" in done.stderr, done.stderr
    assert move.transfer().already_there
    move.chat.delete(deleted)
    lift(database.settings, 1)
    assert not any("postgres" in one for one in database.sync().warnings)
    log_call(database, 7)
    assert "dev.db" in files.holding("pangolin")
    before = everything(database)

    done = database.cli("transfer", "--back", "--json")
    assert json.loads(done.stdout)["calls"] == 4 and "take [postgres] out" in done.stderr
    assert everything(files) == before and not problems(files) and not files.holding("pangolin")
    assert not recover(files.settings, confirmed=False)
    assert not any("PostgreSQL" in one or "afresh" in one for one in files.sync().warnings)
    assert backup(files.settings, files.root / "before").kept

    move.say("and away again")
    files.sync()
    move.transfer()
    assert everything(database) == everything(files)

    shutil.copy(next((files.root / "before").glob("dev.db.earlier-?")), files.data / "dev.db")
    with pytest.raises(StorageError, match="not the file last written"):
        files.search("pangolin", "dev")


@both_ways
def test_going_on_with_the_source_is_warned_of_and_never_overwrites_newer_data(move, back):
    source, target = ends(move, back)
    move.fill(source)
    move.transfer(back=back)
    move.say("okapi")
    assert any("PostgreSQL" in warning for warning in source.sync().warnings)
    target.sync()
    warned = [SUPERSEDED in one.search("okapi", "dev")["warnings"] for one in ends(move, False)]
    assert warned == [not back, False]
    before = everything(source), everything(target)
    for way in (True, False):
        with pytest.raises(BackscrollError, match="nothing was changed"):
            move.transfer(back=way)
    assert (everything(source), everything(target)) == before


def test_another_sites_database_is_not_overwritten(move, deploy):
    move.fill(move.files)
    other = deploy(
        '[departments.hr]\nsources = ["folder:."]\n',
        cluster=move.database.cluster,
        database=move.database.database,
    )
    (other.root / "note.txt").write_text("someone else's")
    other.configure('[departments.hr]\nsources = ["folder:."]\n', {})
    assert other.sync().ok
    before = everything(other)
    refused = move.database.cli("transfer")
    assert refused.returncode == 1 and "an empty database" in refused.stderr
    assert everything(other) == before


@both_ways
def test_an_empty_source_replaces_nothing(move, back):
    _, target = ends(move, back)
    move.fill(target)
    with pytest.raises(BackscrollError, match="nothing to transfer"):
        move.transfer(back=back)
    with pytest.raises(UsageError, match=r"add \[postgres\]"):
        transfer(move.files.settings, back=back)


def test_adding_postgres_without_a_transfer_forgets_no_rule(move):
    database = move.database
    move.fill(move.files)
    for action in (
        database.sync,
        lambda: database.sync(dry_run=True),
        lambda: database.search("quokka", "dev"),
        lambda: list_rules(database.settings),
    ):
        with pytest.raises(StorageError, match="run `backscroll transfer`"):
            action()
    assert "run `backscroll transfer`" in str(database.status())
    move.transfer()
    move.forget(move.files, move.files.found("walrus", "dev")[0])
    with pytest.raises(StorageError, match="forget rules that PostgreSQL lacks"):
        database.search("walrus", "dev")
    shutil.rmtree(database.data)
    assert database.found("walrus", "dev")


def test_a_running_service_waits_for_the_site_and_its_own_calls_stay_in_the_log(move, deploy):
    move.fill(move.files)
    site = move.database
    replica = deploy(move.toml, move.chat.env | {"DEV_TOKEN": TOKEN}, **_same_database(site))
    replica.status()
    statuses = []
    with replica.serve() as url:

        def ask():
            return request(url, "/v1/tools/rag_search", {"query": "walrus"}, token=TOKEN)

        class Asking(ProgressReporter):
            def advance(self, count):
                statuses.append(ask()[0])

        assert not ask()[1]["hits"]
        move.transfer(progress=Asking())
        assert set(statuses) == {503} and ask()[1]["hits"]
    calls = everything(site)["calls"]
    assert calls[-3:] == everything(move.files)["calls"] and len(calls) == 3 + len(statuses) + 2


def _same_database(site):
    return {"cluster": site.cluster, "database": site.database}


def test_a_service_on_the_old_files_does_not_serve_half_of_the_new(move):
    move.fill(move.files)
    move.transfer()
    post = move.say("okapi")
    move.database.sync()
    statuses, settings = [], move.database.settings
    shutil.copy(move.files.config, move.database.config)
    with move.database.serve() as url:

        def ask():
            body = {"query": "okapi", "mode": "keyword"}
            return request(url, "/v1/tools/rag_search", body, token=TOKEN)

        class Asking(ProgressReporter):
            def advance(self, count):
                statuses.append(ask()[0])

        assert not ask()[1]["hits"]
        transfer(settings, back=True, progress=Asking())
        assert set(statuses) == {503} and post in ask()[1]["hits"][0]["items"]
    assert not problems(move.files)


@both_ways
def test_a_run_on_either_side_refuses_it_and_a_forget_waits_for_it(move, back):
    source, target = ends(move, back)
    post = move.say("okapi")
    move.fill(source)
    for side in (source, target):
        with storage_of(side.settings).claim(BULK_RUN), pytest.raises(Busy):
            move.transfer(back=back)
    forgetter = threading.Thread(target=move.forget, args=(source, post))

    class Meddling(ProgressReporter):
        def advance(self, count):
            if forgetter.ident is None:
                forgetter.start()
                forgetter.join(1)
                for side in (source, target):
                    with pytest.raises(Busy):
                        side.sync()
            assert forgetter.is_alive()

    assert move.transfer(back=back, progress=Meddling()).rules == 1
    forgetter.join()
    assert not source.found("okapi", "dev", mode="keyword")
    assert not problems(target) if back else "rules that PostgreSQL lacks" in str(problems(target))


def _change(path, sql):
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute(sql)


DAMAGES = {
    "is missing": lambda data: (data / "dev.db").unlink(),
    "is empty": lambda data: (data / "audit.sqlite").write_bytes(b""),
    "is damaged": lambda data: (data / "old.db").write_bytes(b"rubbish" * 1000),
    "not the file last written": lambda data: shutil.copy(data.parent / "early/dev.db", data),
    "older than the files": lambda data: shutil.copy(data.parent / "early/ledger.sqlite", data),
    "checksums": lambda data: _change(data / "dev.db", "UPDATE embeddings SET crc = 1"),
    "their hash": lambda data: _change(data / "dev.db", "UPDATE chunk_texts SET body = 'x'"),
}


def test_a_damaged_lagging_or_restored_source_is_refused(move):
    files = move.files
    move.say("early")
    files.sync()
    backup(files.settings, files.root / "early")
    move.fill(files)
    shutil.copytree(files.data, files.root / "sound")
    for cause, damage in DAMAGES.items():
        damage(files.data)
        with pytest.raises(StorageError, match=f"cannot be transferred.*{cause}"):
            move.transfer()
        shutil.rmtree(files.data)
        shutil.copytree(files.root / "sound", files.data)
    assert "walrus" not in str(move.database.cluster.live_rows(move.database.database))
    move.transfer()
    database = move.database
    database.cluster.run("UPDATE backscroll_d_dev.embeddings SET crc = 1", database.database)
    with pytest.raises(StorageError, match="checksums"):
        move.transfer(back=True)


def test_a_folder_from_release_0_1_0_goes_there_and_back(tmp_path, monkeypatch):
    with MattermostServer() as chat, EmbeddingServer() as embedder:
        release_site.fill(chat)
        monkeypatch.setattr(Deployment, "on_postgres", bool(shared_cluster()))
        with closing(release_site.deploy(tmp_path, chat, embedder)) as site:
            with zipfile.ZipFile(release_site.ARCHIVE) as archive:
                archive.extractall(tmp_path)
            then = json.loads((tmp_path / "answers.json").read_text())
            for back, now in ((False, site), (True, without_postgres(site))):
                transfer(site.settings, back=back)
                assert transfer(site.settings, back=back).already_there
                assert not problems(now) and now.sync(full=True).ok and not embedder.texts
                stored = {name: [now.messages(name), now.files(name)] for name in then["stored"]}
                assert stored == then["stored"] and not problems(now)
                assert now.read(then["thread"]["hits"][0]["ref"], "dev")["hits"]
                assert len(everything(now)["calls"]) == len(then["audit"]["calls"])
                assert list_rules(now.settings)[0].items() >= then["rules"]["rules"][0].items()
