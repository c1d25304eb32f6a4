"""A data folder that release 0.1.0 wrote opens whole, and what was public then still works."""

import json
import zipfile

import pytest
from typer.testing import CliRunner

from backscroll.cli.app import app
from backscroll.config import load_settings
from backscroll.errors import StorageError
from backscroll.index.sqlite import lock
from backscroll.sync.upkeep import backup, recover
from tests.compatibility import release_site
from tests.support.contents import problems
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.slack_exports import said, slack_files, write_zip

with zipfile.ZipFile(release_site.ARCHIVE) as _archive:
    THEN = json.loads(_archive.read("answers.json"))


@pytest.fixture
def site(tmp_path):
    with MattermostServer() as chat, EmbeddingServer() as embedder:
        release_site.fill(chat)
        site = release_site.deploy(tmp_path, chat, embedder)
        site.chat, site.embedder = chat, embedder
        with zipfile.ZipFile(release_site.ARCHIVE) as archive:
            archive.extractall(tmp_path)
        yield site


def answer(site, *arguments):
    run = CliRunner().invoke(app, [*map(str, arguments), "--json", "--config", str(site.config)])
    assert run.exit_code == 0, (run.output, run.exception)
    return json.loads(run.stdout)


def fields(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, path)


def stored(site):
    return {name: [site.messages(name), site.files(name)] for name in THEN["stored"]}


@pytest.mark.parametrize("name", release_site.COMMANDS)
def test_each_command_works_first_thing_after_an_upgrade_and_keeps_its_fields(site, name):
    now, then = answer(site, *release_site.COMMANDS[name]), THEN[name]
    assert set(fields(then)) <= set(fields(now))
    if "hits" in then:
        best, best_then = now["hits"][0], then["hits"][0]
        assert best["source"] == best_then["source"]
        assert set(best["items"]) & set(best_then["items"])
        read = answer(site, "read", best_then["ref"], "-d", "dev")
        assert set(best_then["items"]) & {item for hit in read["hits"] for item in hit["items"]}
    for key in ("calls", "rules"):
        for old, new in zip(then.get(key, []), now.get(key, []), strict=True):
            assert old.items() <= new.items()


def test_it_opens_whole(site):
    assert stored(site) == THEN["stored"] and not problems(site)
    for name, now in site.status()["departments"].items():
        then = THEN["status"]["departments"][name]
        for count in ("messages", "documents", "chunks", "unembedded"):
            assert now[count] == then[count]
    assert site.search("견적서 보냈습니다", "dev", mode="vector")["hits"]
    assert site.found("heron", "dev", mode="keyword")  # private then, and shared then
    assert not site.found("ibex", "dev", mode="keyword")


def test_nothing_is_embedded_again_lost_or_brought_back(site):
    export = release_site.export(site.root)
    for command in (["sync"], ["sync", "--full"], ["import", export], ["reindex"]):
        now = answer(site, *command)
        assert set(fields(THEN.get(command[0], {}))) <= set(fields(now))
        assert not site.embedder.texts and stored(site) == THEN["stored"], command
    assert not problems(site) and not site.holding("must be forgotten")
    assert site.found("heron", "dev", mode="keyword")


def test_every_configuration_key_still_loads(site):
    settings = load_settings(site.root / "every-key.toml")
    assert settings.departments["sales"].restricted == ["mattermost:acme/sales-leads"]


def test_every_command_keeps_its_flags(site):
    now = release_site.flags()
    for command, flags in json.loads((site.root / "flags.json").read_text()).items():
        assert set(flags) <= set(now[command]), command


def test_nothing_is_migrated_without_the_lock_or_by_a_backup(site, monkeypatch):
    monkeypatch.setattr(lock, "UPGRADE_WAIT_SECONDS", 0)
    before = {path: path.read_bytes() for path in site.data.iterdir()}
    with lock.WriterLock(site.data):
        with pytest.raises(StorageError, match="another run holds the lock"):
            site.search("pelican", "dev")
        assert len(backup(site.settings, site.root / "copy").files) == 4
    assert {path: path.read_bytes() for path in before} == before
    assert site.found("pelican", "dev", mode="keyword") and site.sync().ok
    assert not backup(site.settings, site.root / "copy").kept


@pytest.mark.parametrize("name", ["dev.db", "ledger.sqlite"])
def test_a_file_lost_before_the_upgrade_is_noticed(site, name):
    (site.data / name).write_bytes(b"")
    with pytest.raises(StorageError, match=f"{name} is empty"):
        site.search("pelican", "dev")
    assert f"{name} is empty" in str(problems(site))
    if name == "ledger.sqlite":
        assert "cannot be found: 1." in recover(site.settings, confirmed=True)[1]
        assert site.found("pelican", "dev", mode="keyword")


def test_the_next_sync_and_import_add_titles_pins_and_reactions_without_embedding(site):
    chat = site.chat
    post = next(iter(chat.channel("acme/ops").timeline))
    edited = post.update_at
    chat.react(post.id, "eyes")
    chat.edit(post.id, pinned=True)
    post.update_at = edited  # as if from before the upgrade, so only a full read sees it
    chat.users[chat.user_id("joon")]["position"] = "과장"
    note = said("1700000000.000100", "pelican note 0") | {"pinned_to": ["C1"]}
    export = write_zip(site.root / "again.zip", slack_files({"old-project": [note]}))
    assert site.sync().ok and site.import_(export).ok
    assert not site.embedder.texts and stored(site) == THEN["stored"] and not problems(site)
    with site.index("dev") as index:
        rows = [row for one in index.sources.all() for row in index.messages.scan(one.key)]
        pinned = {
            row.id: (row.reactions, index.authors.get(row.author).title)
            for row in rows
            if row.pinned
        }
    assert pinned == {post.id: ("eyes:1", "과장"), note["ts"]: ("", "")}
