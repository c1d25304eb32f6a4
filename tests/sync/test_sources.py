"""Sources that are renamed, lost, limited, emptied, taken out, moved or claimed twice."""

import pytest

from backscroll.errors import StorageError
from backscroll.index.department import Index
from backscroll.sync import placing
from backscroll.sync.importing import import_export
from tests.support.contents import contents, differences
from tests.support.drive import DriveServer
from tests.support.drive_site import DriveSite
from tests.support.office import DEV, SALES


def states(office, department="dev"):
    return {one["source"]: one["state"] for one in office.status(department)["sources"]}


def fail(*_):
    raise StorageError("Planted.")


def test_a_stored_id_beats_a_reused_name(office):
    old = office.say("alpaca before")
    office.sync()
    ref = office.site.search("alpaca", "dev")["hits"][0]["ref"]
    office.chat.rename(office.dev, "dev-old")
    office.say("badger in a stranger", to=office.chat.add_channel("acme/dev"))
    new = office.say("alpaca after")
    assert "was renamed to acme/dev-old" in office.sync().warnings[0]
    assert set(office.found("alpaca")) == {old, new} and not office.found("badger")
    assert old in office.site.read(ref, "dev")["hits"][0]["items"]


def test_a_reused_name_does_not_stand_in_for_a_lost_channel(office):
    office.say("alpaca")
    office.sync()
    del office.chat.channels[office.dev]
    successor = office.chat.add_channel("acme/dev")
    post = office.say("badger", to=successor)
    assert f"write mattermost:{successor}" in office.run().failures[0].reason
    assert not office.found("badger") and not office.site.holding("alpaca")
    office.configure(dev=[f"mattermost:{successor}"])
    office.sync()
    assert office.found("badger") == [post] and not office.found("alpaca")


@pytest.mark.parametrize("entry", [DEV, "mattermost:acme/d*"])
def test_regained_access_catches_up_before_anything_is_shown(office, entry):
    office.configure(dev=[entry])
    office.chat.compliance = True
    kept, erased = office.say("alpaca stays"), office.say("alpaca goes")
    office.sync()
    office.chat.leave(office.dev)
    office.run()
    assert states(office) == {DEV: "withdrawn"} and not office.found("alpaca")
    assert "access was lost" in str(office.site.search("alpaca", "dev")["warnings"])
    office.chat.hard_delete(erased)
    office.chat.join(office.dev)
    office.sync()
    assert office.found("alpaca") == [kept] and not office.embedder.texts


def test_a_channel_made_private_leaves_a_patterns_search(office):
    office.configure(dev=["mattermost:acme/d*"])
    office.say("alpaca")
    office.sync()
    office.chat.channel(office.dev).type = "P"
    office.say("badger")
    office.sync()
    assert not office.found("alpaca") and not office.site.holding("badger")


def test_what_a_plan_hid_is_taken_for_deleted_only_after_it_was_seen_again(office):
    posts = office.load([f"note {n}" for n in range(40)])
    office.sync()
    office.chat.visible_from_ms = office.chat.posts[posts[30]].create_at
    for post in (posts[5], posts[35]):
        office.chat.hard_delete(post)
    assert "plan's limit" in office.sync(full=True).warnings[0]
    assert office.site.messages("dev").keys() == set(posts) - {posts[35]}
    assert office.status()["sources"][0]["hidden_until"]
    office.chat.visible_from_ms = 0
    assert not office.sync(full=True).warnings
    office.chat.hard_delete(posts[6])
    office.sync(full=True)
    assert office.site.messages("dev") == office.chat.truth(office.dev) | {posts[5]: "note 5"}


def test_a_hard_deletion_arrives_with_the_weekly_full_read(office):
    post = office.say("alpaca")
    office.say("badger")
    office.sync()
    office.chat.hard_delete(post)
    office.sync()
    assert office.found("alpaca")
    office.configure("reconcile_days = 1e-9")
    office.sync()
    assert not office.site.holding("alpaca")


@pytest.mark.parametrize(
    ("total", "gone", "stops"), [(30, 16, True), (30, 15, False), (9, 9, False)]
)
def test_the_guard_stops_when_most_of_a_source_goes_missing(office, total, gone, stops):
    posts = office.load([f"note {n}" for n in range(total)])
    office.sync()
    for post in posts[:gone]:
        office.chat.hard_delete(post)
    assert office.run(full=True).exit_status == stops
    assert len(office.texts()) == total - (0 if stops else gone)


def test_the_guard_keeps_asking_while_news_still_arrives(office):
    posts = office.load([f"note {n}" for n in range(30)])
    office.sync()
    for post in posts[:25]:
        office.chat.hard_delete(post)
    office.run(full=True)
    for number in range(40):  # now the missing ones are no longer most of the channel
        office.say(f"news {number}")
    assert office.run().exit_status == 1 and len(office.texts()) == 70
    assert "--allow-removal" in office.status()["failures"][0]["reason"]
    assert office.site.cli("backfill", DEV, "--allow-removal").returncode == 0
    assert office.site.messages("dev") == office.chat.truth(office.dev)
    assert not office.status()["failures"]


def test_the_guard_lets_go_when_the_files_are_back(office, tmp_path):
    notes = office.site.root / "notes"
    (notes / "2025").mkdir(parents=True)
    for number in range(12):
        (notes / "2025" / f"{number}.txt").write_text(f"note {number}")
    office.configure(dev=["folder:notes"])
    office.sync()
    (notes / "2025").rename(tmp_path / "away")
    (notes / "2025").mkdir()
    assert office.run().exit_status == 1 and office.status()["documents"] == 12
    (tmp_path / "away").rename(notes / "2025")
    office.sync()
    assert office.status()["documents"] == 12 and not office.embedder.texts


def test_deletions_that_the_platform_reports_are_not_guarded(office):
    posts = office.load([f"note {n}" for n in range(30)])
    office.sync()
    for post in posts:
        office.chat.delete(post)
    office.sync()
    assert not office.texts()


def test_files_that_drive_closes_to_us_go_unguarded_and_come_back(deploy, tmp_path):
    """Holding them back would leak them, and Drive has no history that only the index holds."""
    with DriveServer() as drive:
        team = DriveSite(deploy, drive, tmp_path)
        folder = drive.folder("인사", team.root)
        for number in range(12):
            drive.file(f"{number}.txt", folder, f"alpaca {number}")
        before = team.sync()
        drive.change(folder, closed=True)
        assert not team.sync() and not team.site.holding("alpaca")
        drive.change(folder, closed=False)
        assert team.sync() == before and len(before) == 12


def test_a_source_taken_out_is_unsearchable_at_once_and_kept(office):
    post = office.say("alpaca")
    office.sync()
    office.configure(dev=[], sales=[SALES])
    assert not office.found("alpaca")
    office.sync()
    assert states(office) == {DEV: "not configured"} and office.texts() == ["alpaca"]
    office.configure()
    office.sync()
    assert office.found("alpaca") == [post] and not office.embedder.texts


def test_a_moved_source_takes_everything_along_and_leaves_no_copy(office):
    root = office.say("alpaca", uploads={"plan.txt": "badger", "pay.txt": "coyote"})
    office.chat.reply(root, "dingo")
    office.sync()
    assert office.site.import_(office.export("egret")).ok
    before = contents(office.site)
    office.configure(dev=[], sales={"sources": [SALES, DEV], "exclude": ["pay.*"]})
    assert not office.found("alpaca") and not office.found("coyote", "sales")

    report = office.sync()
    assert "moved from dev to sales" in report.warnings[0] and not office.embedder.texts
    assert not contents(office.site, "sales") - before
    for word in ("alpaca", "badger", "dingo", "egret"):
        assert office.site.holding(word) == ["sales.db"] and office.found(word, "sales")
    assert not office.site.holding("coyote")
    assert {upload.downloads for upload in office.chat.files.values()} == {1}


@pytest.mark.parametrize("step", [(placing, "_copy_vectors"), (Index, "remove_source")])
def test_a_move_that_fails_loses_no_imported_history(office, monkeypatch, step):
    office.say("alpaca")
    deleted = office.say("badger")
    office.sync()
    assert office.site.import_(office.export("egret")).ok
    office.configure(dev=[], sales=[DEV])
    office.chat.delete(deleted)
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        assert office.run().exit_status == 1
    office.sync()
    assert office.texts("sales") == ["alpaca", "egret"]
    assert office.site.holding("egret") == ["sales.db"] and not office.site.holding("badger")


@pytest.mark.sqlite_only
def test_two_names_for_one_file_do_not_move_a_source_out_of_it(office):
    """As `Dev.db` and `dev.db` are on a Mac."""
    office.say("alpaca")
    office.sync()
    assert office.site.import_(office.export("egret")).ok
    (office.site.data / "Dev.db").symlink_to("dev.db")
    office.configure(Dev=[DEV])
    assert office.run().exit_status == 2 and office.texts() == ["alpaca", "egret"]


def test_a_source_claimed_twice_is_shown_to_neither(office):
    office.say("alpaca")
    office.sync()
    office.configure(dev=[DEV], sales=[SALES, f"mattermost:{office.dev}"])
    post = office.say("badger", to=office.sales)
    report = office.run()
    assert report.exit_status == 2 and "claimed by dev and sales" in report.failures[0].reason
    assert not office.found("alpaca") and not office.found("alpaca", "sales")
    assert office.texts() == ["alpaca"] and office.found("badger", "sales") == [post]


def test_a_named_source_wins_over_a_pattern(office):
    office.configure(dev=["mattermost:acme/*"], sales=[SALES])
    office.say("alpaca", to=office.sales)
    office.sync()
    assert office.site.holding("alpaca") == ["sales.db"]


def test_a_new_title_or_time_zone_equals_a_fresh_index(office):
    office.load([f"note {n}" for n in range(12)])
    office.sync()
    office.chat.rename(office.dev, "dev", "개발팀")
    office.configure('timezone = "Asia/Seoul"')
    office.sync()
    updated = contents(office.site)
    office.site.drop_everything()
    office.sync()
    assert not differences(updated, contents(office.site))


@pytest.mark.parametrize("goes_private", [False, True])
def test_an_export_from_before_a_rename_is_the_same_channel(office, goes_private):
    office.configure(dev=["mattermost:acme/*"])
    deleted = office.say("alpaca")
    office.say("badger")
    export = office.export("camel")
    office.sync()
    office.chat.delete(deleted)
    office.sync()
    office.chat.rename(office.dev, "platform")
    if goes_private:
        office.chat.make_private(office.dev)
    office.sync()
    import_export(office.site.settings, export)
    assert not office.site.holding("alpaca")
    assert len(office.found("badger")) == len(office.found("camel")) == (not goes_private)


def test_an_export_from_after_an_unseen_rename_joins_its_channel(office):
    office.configure(dev=["mattermost:acme/*"])
    edited = office.say("alpaca")
    office.sync()
    office.chat.rename(office.dev, "platform")
    import_export(office.site.settings, office.export("camel"))
    office.chat.edit(edited, "badger")
    office.sync()
    assert office.texts() == ["badger", "camel"]
    assert not office.site.holding("alpaca")


def test_an_earlier_channel_of_the_same_name_stays_apart(office):
    office.configure(dev=["mattermost:acme/*"])
    office.chat.post(office.sales, "alpaca")
    export = office.export("camel")
    office.chat.rename(office.dev, "old")
    office.sync()
    import_export(office.site.settings, export)
    office.chat.rename(office.sales, "dev")
    office.sync()
    counts = [one["messages"] for one in office.status()["sources"] if one["source"] == DEV]
    assert counts == [1, 1]
