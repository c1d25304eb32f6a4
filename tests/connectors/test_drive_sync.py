"""What enters and leaves the index as a Drive changes."""

import itertools
import random

import pytest

from backscroll.connectors.drive.connector import DriveConnector
from backscroll.errors import BackscrollError
from tests.support.drive import DriveServer
from tests.support.drive_site import DriveSite
from tests.support.drive_state import DOC
from tests.support.drive_world import DriveWorld


@pytest.fixture
def drive():
    with DriveServer() as server:
        yield server


@pytest.fixture
def team(deploy, drive, tmp_path):
    return DriveSite(deploy, drive, tmp_path)


def listings(drive):
    return [r.query["q"].split("'")[1] for r in drive.requests if r.path.endswith("/files")]


def stop_after(monkeypatch, count):
    """End each read after so many records, as a kill would."""
    read = DriveConnector.read

    def cut_short(*args, **options):
        yield from itertools.islice(read(*args, **options), count)
        raise BackscrollError("Cut short.")

    monkeypatch.setattr(DriveConnector, "read", cut_short)


def test_short_and_empty_pages_and_a_rejected_page_token_lose_nothing(team, drive):
    drive.page_size, drive.empty_pages, drive.rejected_page_tokens = 2, True, 1
    deep = drive.folder("하위", drive.folder("상위", team.root))
    files = {drive.file("같은 이름.txt", deep, f"memo{n}"): f"memo{n}" for n in range(5)}
    drive.file("남의 것.txt", team.outside, "foreign")
    drive.file("버린 것.txt", deep, "binned", trashed=True)
    assert team.sync() == files
    files |= {drive.file("새것.txt", deep, f"new{n}"): f"new{n}" for n in range(5)}
    assert team.sync() == files
    assert not listings(drive)


def test_a_quiet_night_lists_and_downloads_nothing(team, drive):
    item = drive.file("a.txt", drive.folder("하위", team.root), "alpha")
    team.sync()
    drive.change(item)  # merely viewed
    drive.file("b.txt", team.outside, "foreign")
    assert team.sync() == {item: "alpha"}
    assert {r.path for r in drive.requests} == {
        "/token",
        f"/drive/v3/files/{team.root}",
        "/drive/v3/changes",
    }


@pytest.mark.parametrize("mime_type", ["text/plain", DOC])
def test_an_edit_is_seen_though_the_time_stays(team, drive, mime_type):
    item = drive.file("a.txt", team.root, "zebrafish", mime_type)
    team.sync()
    drive.change(item, content="octopus")
    assert team.sync() == {item: "octopus"}
    assert not team.site.holding("zebrafish")


@pytest.mark.parametrize("logged", [True, False], ids=["nightly", "full"])
@pytest.mark.parametrize("how", ["trashed", "closed", "moved"])
def test_files_and_whole_folders_leave_and_return(team, drive, how, logged):
    folder = drive.folder("상위", team.root)
    deep = drive.file("a.txt", drive.folder("하위", folder), "zebrafish")
    single = drive.file("b.txt", team.root, "octopus")
    kept = drive.file("c.txt", team.root, "kept")
    before = team.sync()
    assert set(before) == {deep, single, kept}
    for item in (folder, single):
        drive.change(
            item, logged=logged, **{"parent": team.outside} if how == "moved" else {how: True}
        )
    late = drive.file("d.txt", folder, "late")
    assert team.sync(full=not logged) == {kept: "kept"}
    assert not drive.downloads
    assert not team.site.holding("zebrafish") and not team.hits("octopus")
    for item in (folder, single):
        drive.change(item, logged=logged, parent=team.root, trashed=False, closed=False)
    assert team.sync(full=not logged) == before | {late: "late"}


@pytest.mark.parametrize("logged", [True, False], ids=["nightly", "full"])
def test_what_moves_within_the_source_is_not_downloaded_again(team, drive, logged):
    upper = drive.folder("상위", team.root)
    lower = drive.folder("하위", upper)
    doomed = drive.folder("임시", team.root)
    files = {drive.file("a.txt", at, "alpha"): "alpha" for at in (upper, lower, doomed)}
    team.sync()
    drive.change(upper, logged=logged)
    drive.change(lower, logged=logged, parent=drive.folder("새 폴더", team.root))
    drive.change(upper, logged=logged, parent=lower)  # parent and child swap places
    drive.change(list(files)[2], logged=logged, parent=upper)
    drive.delete(doomed)
    assert team.sync(full=not logged) == files
    assert not drive.downloads


def test_excluded_files_and_folders_are_never_downloaded(team, drive):
    team.configure(exclude=["*급여*", "contracts/*"])
    kept = drive.file("공지.txt", team.root, "notice")
    drive.file("7월 급여", team.root, "secret", DOC)
    drive.file("a.txt", drive.folder("2026", drive.folder("급여/상여", team.root)), "secret")
    drive.file("a.txt", drive.folder("2026", drive.folder("Contracts", team.root)), "secret")
    drive.file(".env", team.root, "secret")
    assert team.sync() == {kept: "notice"}
    assert drive.downloads == [kept]


def test_renaming_a_folder_excludes_and_readmits_all_below_it(team, drive):
    team.configure(exclude=["*급여*"])
    folder = drive.folder("일반", team.root)
    deep = drive.folder("2026", folder)
    old = drive.file("a.txt", deep, "zebrafish")
    assert team.sync() == {old: "zebrafish"}
    new = drive.file("b.txt", deep, "octopus")  # logged before the rename
    drive.change(folder, name="급여")
    assert team.sync() == {}
    assert not drive.downloads and not team.site.holding("zebrafish")
    drive.change(folder, name="공개")
    assert team.sync() == {old: "zebrafish", new: "octopus"}


def test_an_incomplete_listing_removes_nothing_and_is_tried_again(team, drive):
    folder = drive.folder("하위", team.root)
    old = drive.file("a.txt", folder, "alpha")
    gone = drive.file("b.txt", drive.folder("버릴 것", team.root), "beta")
    team.sync()
    new = drive.file("c.txt", folder, "gamma")
    drive.delete(drive.entries[gone].parent)
    drive.incomplete.add(folder)
    assert [item for _, item, _ in team.run(full=True).failures] == ["하위"]
    assert team.files() == {old: "alpha"}
    drive.incomplete.clear()
    assert team.sync() == {old: "alpha", new: "gamma"}


def test_what_moved_below_a_folder_that_cannot_be_listed_stays(team, drive):
    broken = drive.folder("고장", team.root)
    folder = drive.folder("하위", team.root)
    files = {drive.file("a.txt", at, "alpha"): "alpha" for at in (folder, team.root)}
    team.configure(retries=0)
    team.sync()
    unseen = drive.folder("새 폴더", broken)
    for item in (folder, list(files)[1]):
        drive.change(item, parent=unseen)
    drive.change(broken, refusal=(500, "internalError"))
    assert not team.run(full=True).ok
    assert team.files() == files
    drive.change(broken, refusal=None, logged=False)
    assert team.sync() == files
    assert not drive.downloads


def test_absence_from_a_listing_is_confirmed_before_removal(team, drive):
    folder = drive.folder("하위", team.root)
    files = {drive.file("a.txt", at, "alpha"): "alpha" for at in (folder, team.root)}
    team.sync()
    drive.omitted = {folder, *files}
    assert team.sync(full=True) == files


def test_changes_made_during_the_first_walk_are_replayed(team, drive):
    folder = drive.folder("하위", team.root)
    item = drive.file("a.txt", folder, "alpha")

    def dodge(request):
        if folder in request.query.get("q", ""):
            drive.change(item, parent=team.root)

    drive.before = dodge
    assert team.sync() == {item: "alpha"}


def test_a_rejected_change_token_starts_a_new_walk(team, drive):
    old = drive.file("a.txt", team.root, "alpha")
    kept = drive.file("b.txt", team.root, "beta")
    team.sync()
    drive.delete(old)
    drive.change_epoch += 1
    assert team.sync() == {kept: "beta"}
    team.sync()
    assert not listings(drive)


@pytest.mark.parametrize("moved_in", [False, True], ids=["backfill", "moved in"])
def test_a_long_walk_resumes(team, drive, monkeypatch, moved_in):
    if moved_in:
        team.sync()
    top = drive.folder("상위", team.outside)
    folders = [drive.folder(str(n), top) for n in range(12)]
    files = {drive.file("a.txt", folder, "alpha"): "alpha" for folder in folders}
    drive.change(top, parent=team.root)
    with monkeypatch.context() as patch:
        stop_after(patch, 28)
        team.run()
    done = [folder for folder in listings(drive)[:-1] if folder in folders]
    assert 3 < len(done) < 11
    assert team.sync() == files
    assert not set(done) & set(listings(drive))


@pytest.mark.parametrize("member", [True, False])
def test_a_shared_drive_is_read_by_members_and_by_guests_of_one_folder(team, drive, member):
    top = drive.shared_drive("영업 공유", member=member)
    folder = drive.folder("견적", top, shared=not member)
    old = drive.file("a.txt", folder, "alpha")
    team.configure(top if member else folder)
    assert team.sync() == {old: "alpha"}
    new = drive.file("b.txt", folder, "beta")
    drive.change(old, trashed=True)
    assert team.sync() == {new: "beta"}
    assert not listings(drive)


def test_joining_the_shared_drive_switches_to_its_log(team, drive):
    top = drive.shared_drive("영업 공유", member=False)
    folder = drive.folder("견적", top, shared=True)
    team.configure(folder)
    team.sync()
    drive.change(top, shared=True)
    item = drive.file("a.txt", folder, "alpha")
    assert team.sync() == {item: "alpha"}


@pytest.mark.parametrize("loss", [{"shared": False}, {"trashed": True}])
def test_a_lost_root_is_withdrawn_until_it_returns(team, drive, loss):
    item = drive.file("a.txt", drive.folder("하위", team.root), "alpha")
    team.sync()
    drive.change(team.root, **loss)
    team.run()
    assert not team.hits("alpha")
    drive.change(item, content="alpha beta")
    drive.change(team.root, shared=True, trashed=False)
    assert team.sync() == {item: "alpha beta"}
    assert team.hits("beta")


def test_a_root_lost_in_mid_walk_is_not_taken_for_an_empty_one(team, drive):
    item = drive.file("a.txt", team.root, "alpha")
    team.sync()
    drive.before = lambda request: "q" in request.query and drive.change(team.root, shared=False)
    team.run(full=True)
    drive.before = lambda request: None
    drive.change(team.root, shared=True)
    assert team.sync() == {item: "alpha"}
    assert not drive.downloads


def test_shortcuts_are_followed_only_on_request(team, drive):
    own = drive.file("own.txt", team.root, "own")
    far = drive.folder("먼 곳", team.outside)
    inner = drive.file("inner.txt", drive.folder("하위", far), "inner")
    single = drive.file("single.txt", team.outside, "single")
    links = [drive.shortcut("바로가기", team.root, target) for target in (far, single, own, inner)]
    for cycle in (team.root, far, links[0], drive.folder("닫힌 곳")):
        drive.shortcut("되돌이", far, cycle)
    assert team.sync() == {own: "own"}
    assert "Shortcuts not followed: 4" in team.listed()
    team.configure(follow_shortcuts=True)
    assert team.sync() == {own: "own", inner: "inner", single: "single"}
    assert sorted(drive.downloads) == sorted([inner, single])
    drive.change(inner, content="edited", logged=False)
    drive.change(single)
    assert team.sync() == {own: "own", inner: "edited", single: "single"}
    drive.delete(links[0])
    drive.delete(links[1])
    assert team.sync() == {own: "own", inner: "edited"}
    team.configure()
    assert team.sync() == {own: "own"}


def test_a_shortcut_to_a_folder_above_its_own_ends(team, drive):
    lower = drive.folder("하위", team.outside)
    files = {drive.file("a.txt", at, "alpha"): "alpha" for at in (lower, team.outside)}
    drive.shortcut("아래로", team.root, lower)
    drive.shortcut("위로", lower, team.outside)
    team.configure(follow_shortcuts=True)
    assert team.sync() == files == team.sync()


def test_a_shortcut_does_not_get_round_exclude(team, drive):
    team.configure(exclude=["*급여*"], follow_shortcuts=True)
    inside = drive.folder("2026", drive.folder("급여", team.root))
    beyond = drive.folder("급여", team.outside)
    drive.file("b.txt", beyond, "secret")
    for target in (inside, drive.file("a.txt", inside, "secret"), beyond):
        drive.shortcut("평범한 이름", team.root, target)
    assert team.sync() == {}
    assert not drive.downloads


@pytest.mark.parametrize("seed", range(2))
def test_any_history_cut_short_anywhere_ends_at_the_truth(deploy, tmp_path, monkeypatch, seed):
    rng, world = random.Random(seed), DriveWorld(tmp_path)
    with world.server:
        site = deploy(f'{world.connection}[departments.dev]\nsources = ["{world.source}"]')
        for night in range(6):
            for step in range(12):
                world.shuffle(rng) if step % 4 else world.add(f"memo{night}x{step}")
            with monkeypatch.context() as patch:
                stop_after(patch, rng.randrange(15))
                site.sync(full=rng.random() < 0.3)
            for _ in range(3):
                world.shuffle(rng)
            assert site.sync().ok
            assert site.files("dev") == world.truth()


@pytest.mark.parametrize("later", [False, True], ids=["from the start", "named later"])
def test_a_folder_that_is_a_source_itself_is_left_to_it(team, drive, later):
    inner = drive.folder("재무", drive.folder("본사", team.root))
    own = drive.file("a.txt", team.root, "handbook")
    theirs = drive.file("b.txt", drive.folder("결산", inner), "zebrafish")
    if later:
        assert set(team.sync()) == {own, theirs}
    address = f"https://drive.google.com/drive/folders/{inner}?usp=sharing"
    finance = f'[departments.finance]\nsources = ["drive:{address}"]\n'
    team.site.configure(team.site.config.read_text() + finance)
    assert set(team.sync()) == {own}
    assert team.site.found("zebrafish", "finance") == [theirs]
    assert not [name for name in team.site.holding("zebrafish") if "finance" not in name]

    drive.change(inner, name="재무팀", parent=team.root)
    drive.change(own, parent=inner)
    drive.file("c.txt", inner, "new")
    assert team.sync() == team.sync(full=True) == {}
    assert len(team.site.files("finance")) == 3
    team.configure()
    assert len(team.sync()) == 3


def test_no_shortcut_leads_into_another_source(team, drive):
    below = drive.folder("결산", team.outside)
    targets = [team.outside, below, drive.file("a.txt", below, "zebrafish")]
    for number, target in enumerate(targets):
        drive.shortcut(f"link {number}", team.root, target)
    team.configure(follow_shortcuts=True)
    assert len(team.sync()) == 1
    finance = f'[departments.finance]\nsources = ["drive:{team.outside}"]\n'
    team.site.configure(team.site.config.read_text() + finance)
    assert team.sync() == {}


def test_a_server_that_gives_only_the_essentials(team, drive):
    """Errors without a reason, no `drives.get`, and a removal that still carries its file."""
    answer = drive.respond

    def respond(request):
        if "/drives/" in request.path:
            request.path = "/drive/v3/files/none"
        response = answer(request)
        if response.status == 404:
            response.body["error"].pop("errors")
        for change in response.body["changes"] if request.path.endswith("/changes") else ():
            change.setdefault("file", {"id": change["fileId"], "mimeType": DOC, "parents": [root]})
        return response

    root = drive.shared_drive("영업")
    logged, unlogged, kept = (drive.file("a.txt", root, "text") for _ in range(3))
    drive.respond = respond
    team.configure(root)
    team.sync()
    drive.delete(logged)
    assert set(team.sync()) == {unlogged, kept}
    drive.change(unlogged, closed=True, logged=False)
    assert set(team.sync(full=True)) == {kept}
