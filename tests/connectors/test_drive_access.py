"""Removals that are checked first, resource keys, limited-access folders and slow answers."""

import random

import pytest

from tests.support.drive import DriveServer, error
from tests.support.drive_site import DriveSite
from tests.support.drive_state import DOC, FOLDER
from tests.support.drive_world import DriveWorld


@pytest.fixture
def drive():
    with DriveServer() as server:
        yield server


@pytest.fixture
def team(deploy, drive, tmp_path):
    return DriveSite(deploy, drive, tmp_path)


def fill(drive, folder, count=3):
    return {drive.file(f"{n}.txt", folder, f"memo{n}"): f"memo{n}" for n in range(count)}


def refuse(drive, item, answers):
    """Give these answers in turn to direct questions about the item."""
    respond = drive.respond
    drive.respond = lambda request: (
        answers.pop() if answers and request.path.endswith(item) else respond(request)
    )


@pytest.mark.parametrize("what", ["folder", "files"])
def test_a_removal_in_the_log_is_checked_first(team, drive, what):
    folder = drive.folder("견적", team.root)
    files = fill(drive, folder, 30)
    team.sync()
    drive.falsely_removed = {folder} if what == "folder" else set(files)
    for item in drive.falsely_removed:
        drive.change(item)
    assert team.sync() == files and not drive.downloads


@pytest.mark.parametrize("what", ["folder", "file"])
def test_a_removal_that_cannot_be_checked_waits_for_the_next_sync(team, drive, what):
    team.configure(retries=0)
    folder = drive.folder("견적", team.root)
    files = fill(drive, folder, 1)
    team.sync()
    item = folder if what == "folder" else next(iter(files))
    drive.change(item, parent=team.outside)
    if what == "folder":
        drive.file("late.txt", folder, "another team's")
    refuse(drive, item, answers := [error(500, "internalError")] * 9)
    assert not team.run().ok and team.files() == files
    answers.clear()
    assert team.sync() == {}


def test_one_404_for_a_shortcuts_target_erases_nothing(team, drive):
    team.configure(follow_shortcuts=True)
    files = fill(drive, team.outside)
    drive.shortcut("바로가기", team.root, team.outside)
    team.sync()
    refuse(drive, team.outside, [error(404, "notFound")])
    assert team.sync() == files and not drive.downloads


@pytest.mark.parametrize(
    "address", ["https://drive.google.com/drive/folders/{}?usp=sharing&", "{}?"]
)
def test_resource_keys_are_sent_and_remembered(team, drive, address):
    drive.change(team.root, resource_key="0-root_KEY")
    assert "resourcekey" in team.run().failures[0].reason
    team.configure(address.format(team.root) + "resourcekey=0-root_KEY", follow_shortcuts=True)
    folder = drive.folder("옛 자료", team.root, resource_key="0-folder")
    far = drive.file("far.txt", team.outside, "gamma", resource_key="0-target")
    drive.shortcut("바로가기", team.root, far)
    files = {
        drive.file("a.txt", folder, "alpha", resource_key="0-file"): "alpha",
        drive.file("b", folder, "beta", DOC, resource_key="0-doc"): "beta",
        far: "gamma",
    }
    assert team.sync() == files == team.sync()
    drive.omitted = {folder, *files}  # so each is asked for, with a key from an earlier run
    assert team.sync(full=True) == files
    drive.delete(folder)
    assert team.sync() == {far: "gamma"}
    assert not team.site.holding("0-file") and not team.site.holding("0-folder")


@pytest.mark.parametrize("logged", [True, False], ids=["nightly", "full"])
def test_a_limited_access_folder_is_listed_as_not_read(team, drive, logged):
    folder = drive.folder("인사", drive.folder("본사", team.root))
    files = fill(drive, drive.folder("2026", folder))
    team.sync()
    drive.change(folder, limited=True, logged=logged)
    for full in (not logged, False):
        assert team.sync(full=full) == {} and not team.site.holding("memo1")
        assert "본사/인사/" in team.listed() and "limited access" in team.listed()
    drive.change(folder, limited=False, logged=logged)
    assert team.sync(full=not logged) == files and "limited access" not in team.listed()


def test_a_limited_folder_that_is_excluded_is_not_listed(team, drive):
    team.configure(exclude=["급여/*"])
    for name in ("급여", "법무"):
        drive.folder(name, team.root, limited=True)
    team.sync()
    assert "법무" in team.listed() and "급여" not in team.listed()


def test_a_shortcuts_target_that_becomes_limited_is_dropped(team, drive):
    team.configure(follow_shortcuts=True)
    folder = drive.folder("인사", team.outside)
    files = fill(drive, folder)
    drive.shortcut("바로가기", team.root, folder)
    assert team.sync() == files
    drive.change(folder, limited=True)
    assert team.sync() == {} and "limited access" in team.listed()
    drive.change(folder, limited=False)
    assert team.sync() == files and "limited access" not in team.listed()


@pytest.mark.parametrize("sound", [0, 1, 5], ids=["the token", "a description", "a download"])
def test_a_trickling_answer_is_given_up(team, drive, sound):
    team.configure(timeout_seconds=0.5, retries=0)
    fill(drive, team.root, 1)
    drive.inject([None] * sound + ["trickle-headers"])
    assert "did not answer" in team.run().failures[0].reason
    assert (drive.requests[sound].query.get("alt") == "media") == (sound == 5)


def test_any_history_of_limits_keys_and_false_removals_ends_at_the_truth(
    deploy, tmp_path, history_seed
):
    rng, world = random.Random(history_seed), DriveWorld(tmp_path)
    with world.server as drive:
        site = deploy(f'{world.connection}[departments.dev]\nsources = ["{world.source}"]')
        for night in range(5):
            for step in range(12):
                world.shuffle(rng) if step % 3 else world.add(f"memo{night}x{step}")
            folders = [entry for entry in drive.below(world.root) if entry.mime_type == FOLDER]
            for folder in rng.sample(folders, len(folders) // 2):
                drive.change(folder.id, limited=rng.random() < 0.4, resource_key="0-key")
            stored = site.files("dev") if night else {}
            drive.falsely_removed = {item for item in stored if rng.random() < 0.3}
            assert site.sync(full=rng.random() < 0.3).ok
            truth = {item: text for item, text in world.truth().items() if drive.visible(item)}
            assert {item: text for item, text in site.files("dev").items() if text} == truth
