"""What every connector must do. A new one joins by adding its `World` to `WORLDS`.

`pytest tests/connectors/test_contract.py --histories 200` is the long run. The `realmattermost`
cases need a disposable server, as docs/mattermost.md says.
"""

import random
import re
from contextlib import closing

import pytest

from backscroll import retrying
from tests.support.board import BoardWorld
from tests.support.contents import contents, data_bytes, differences, problems
from tests.support.drive_world import DriveWorld
from tests.support.embeddings import EmbeddingServer
from tests.support.folder import FolderWorld
from tests.support.mattermost import MattermostWorld
from tests.support.mattermost_remote import RealMattermostWorld, RemoteMattermostWorld
from tests.support.slack import SlackWorld
from tests.support.world import FAULTS

WORLDS = (
    MattermostWorld,
    RemoteMattermostWorld,
    RealMattermostWorld,
    SlackWorld,
    DriveWorld,
    FolderWorld,
    BoardWorld,
)
WORDS = ("견적서를", "보냈습니다", "release", "DS-1234", "내일", "회의", "rollback", "맞나요?")
MARKER = r"mk\d{6}q"


@pytest.fixture(params=WORLDS, ids=lambda world: world.__name__.removesuffix("World").lower())
def world(request, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0)
    if request.param is BoardWorld:
        request.getfixturevalue("add_packages")(request.getfixturevalue("board_target"))
    with closing(request.param(tmp_path)) as world:
        yield world


@pytest.fixture
def embedder():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def new_site(deploy, world, embedder):
    connection = world.connection
    if not isinstance(world, RealMattermostWorld):
        connection = re.sub(r"timeout_seconds = \S+", "timeout_seconds = 0.4", connection)
    toml = f'{embedder.toml}{connection}[departments.dev]\nsources = ["{world.source}"]\n'
    return lambda: deploy(toml, world.env)


@pytest.fixture
def site(new_site):
    return new_site()


def stored(site):
    return site.messages("dev") or site.files("dev")


def clean_sync(site, **options):
    report = site.sync(**options)
    assert report.ok, report.failures
    return report


def test_posts_edits_and_deletions_reach_the_next_sync(world, site):
    kept, edited, deleted = map(world.add, ("alpaca stays", "badger changes", "coyote goes"))
    assert site.backfill(world.source).ok
    assert stored(site) == world.truth() and deleted in site.found("coyote", "dev", mode="keyword")

    world.edit(edited, "dingo took its place")
    world.delete(deleted)
    added = world.add("egret is new")
    clean_sync(site)
    assert stored(site) == world.truth() and stored(site).keys() == {kept, edited, added}
    assert edited in site.found("dingo", "dev", mode="keyword")
    assert not site.holding("badger") and not site.holding("coyot")


def test_reading_again_changes_nothing_and_pays_for_nothing(world, site, embedder):
    for number in range(5):
        world.add(f"note {number}")
    clean_sync(site)
    before, paid = contents(site), len(embedder.texts)
    for full in (False, True):
        (tally,) = clean_sync(site, full=full).sources
        assert (tally.added, tally.updated, tally.removed, tally.files_read) == (0, 0, 0, 0)
    assert contents(site) == before and len(embedder.texts) == paid


def test_lost_access_deletes_nothing(world, site):
    item = world.add("alpaca stays")
    clean_sync(site)
    world.set_readable(False)
    assert site.sync(full=True).exit_status == 1
    assert stored(site) == {item: "alpaca stays"}
    # An unmounted share says nothing of who may read it, so a folder is not withdrawn.
    assert site.found("alpaca", "dev") == ([item] if isinstance(world, FolderWorld) else [])

    world.set_readable(True)
    world.edit(item, "alpaca is back")
    clean_sync(site)
    assert site.found("alpaca", "dev") == [item] and stored(site) == world.truth()
    assert not site.status()["departments"]["dev"]["failures"]


@pytest.mark.parametrize("fault", ["500", "cut"])
def test_an_outage_from_any_request_on_deletes_nothing(world, site, fault):
    for number in range(4):
        world.add(f"note {number}")
    clean_sync(site)
    before = contents(site)
    for sound in range(50):
        world.inject([None] * sound + [fault] * 500)
        report = site.sync(full=True)
        assert contents(site) == before
        assert site.status()["departments"]["dev"]["sources"][0]["state"] == "available"
        if report.ok:
            break
    assert report.ok and (sound or not world.connection)


class History:
    """Seeded doings of a platform's users. Each text has a marker that no other has."""

    def __init__(self, world, seed):
        self.world, self.rng, self.texts_written = world, random.Random(seed), 0

    def text(self):
        self.texts_written += 1
        words = self.rng.choices(WORDS, k=self.rng.choice([1, 3, 8, 8, 30, 80, 500]))
        return " ".join([f"mk{self.texts_written:06}q", *words])

    def act(self):
        world, rng = self.world, self.rng
        live = sorted(world.truth())
        deed = rng.choice(["add", "add", "reply", "edit", "delete", "shuffle", "shuffle"])
        if deed == "shuffle":
            world.shuffle(rng)
        elif not live or deed == "add" or (deed == "reply" and not world.threaded):
            world.add(self.text())
        elif deed == "reply":
            world.reply(rng.choice(live), self.text())
        elif deed == "edit":
            world.edit(rng.choice(live), self.text())
        else:
            world.delete(rng.choice(live))

    def faults(self):
        """A few sound answers, then stray faults, or an outage that outlasts the retries."""
        rng = self.rng
        quick = [fault for fault in FAULTS if fault != "timeout"]
        faults = [None] * rng.randrange(12)
        if rng.random() < 0.5:
            faults += rng.choices(quick, k=rng.choice([5, 300]))
        else:
            faults += rng.choices([None, None, *quick], k=30)
        if rng.random() < 0.15:
            faults.insert(rng.randrange(6), "timeout")
        return faults


def test_any_history_ends_equal_to_a_fresh_backfill(world, new_site, embedder, history_seed):
    history, site = History(world, history_seed), new_site()
    rng = history.rng
    for _ in range(8):
        for _ in range(rng.randrange(16)):
            history.act()
        locked_out = rng.random() < 0.1
        world.set_readable(not locked_out)
        world.inject(history.faults() if rng.random() < 0.7 else [])
        embedder.down = rng.random() < 0.2
        report = site.sync(full=rng.random() < 0.3)
        assert not [failure for failure in report.failures if "Unexpected" in failure.reason]
        assert not problems(site)
        world.set_readable(True)
    world.inject([])
    embedder.down = False

    # A few deletions can be most of so small a source.
    clean_sync(site, full=True, allow_removal=True)
    fresh = new_site()
    assert fresh.backfill(world.source).ok
    assert not differences(contents(site), contents(fresh))
    assert stored(site) == world.truth()
    assert not problems(site) and not site.status()["departments"]["dev"]["unembedded"]
    on_disk = set(re.findall(MARKER, data_bytes(site).decode("latin-1")))
    assert on_disk <= set(re.findall(MARKER, " ".join(world.truth().values())))
