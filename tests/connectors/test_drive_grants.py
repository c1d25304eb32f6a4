"""Drive under person access: each asker finds exactly the files that Drive would open to them."""

import random
import re
import time
from contextlib import closing

import pytest

from backscroll.connectors import connect
from backscroll.errors import BackscrollError
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.scope.grants import GRANTS_IN_DOUBT, file_verdict
from backscroll.scope.viewer import Standing, Viewer
from backscroll.setup.source_checks import check_sources
from backscroll.sync.live import LiveWriter
from tests.support.drive import DriveServer
from tests.support.drive_permissions import entries
from tests.support.drive_sharing import GeneratedSharing
from tests.support.drive_state import DOC, Share

ANN, BOB, OUTSIDER = "ann@example.com", "bob@example.com", "eve@notexample.com"
TEAM, ADMIN = "team@example.com", GeneratedSharing.ADMIN
FOR_ANN, FOR_BOB, FOR_TEAM = Share("user", ANN), Share("user", BOB), Share("group", TEAM)


def caller(email, department="dev"):
    return Caller(department, email, viewer=Viewer(Standing.CONFIRMED, frozenset([email])))


class Office:
    """One searcher lasts through every change, as the service's does."""

    def __init__(self, deploy, drive, tmp_path):
        self.drive, self.site, self.searcher = drive, deploy(""), None
        self.key = drive.write_key(tmp_path / "key.json")
        self.above = drive.folder("위")
        self.root = drive.folder("자료", self.above, shared=True)
        drive.directory_readers.add(ADMIN)
        drive.groups[TEAM] = {ANN}
        self.configure()

    def configure(self, access="person", more="", **connection):
        self.site.configure(
            self.drive.connection(self.key, **{"groups_subject": ADMIN, "retries": 0} | connection)
            + f'[departments.dev]\nsources = ["drive:{self.root}"]\naccess = "{access}"\n{more}'
        )
        if self.searcher:
            self.searcher.close()
        self.searcher = Searcher(self.site.settings)

    def file(self, *shares, parent=None, text="budget", kind="text/plain"):
        name = f"{len(self.drive.entries)}.txt"
        return self.drive.file(name, parent or self.root, f"{text} {name}", kind, shares=shares)

    def sync(self, *, ok=True, **options):
        self.drive.requests.clear()
        self.drive.downloads.clear()
        report = self.site.sync(**options)
        assert report.ok == ok, report.failures
        return report

    def poll(self):
        """What `serve` does each minute."""
        self.drive.requests.clear()
        self.drive.downloads.clear()
        settings = self.site.settings
        with closing(LiveWriter(settings)) as live, closing(connect(settings, "drive")) as drive:
            return live.read_changes(live.targets()[0], drive)

    def search(self, email, department="dev", **arguments):
        arguments = {"query": "budget", "mode": "keyword", "limit": 20} | arguments
        return self.searcher.search(caller(email, department), SearchArguments(**arguments))

    def sees(self, email, department="dev", **arguments):
        found, cursor = set(), None
        while True:
            page = self.search(email, department, cursor=cursor, **arguments)
            found.update(item for hit in page["hits"] for item in hit["items"])
            if not (cursor := page.get("next_cursor")):
                return found

    def verdict(self, email, item):
        with self.site.index("dev") as index:
            file = index.files.copies(index.sources.all()[0].key, item)[0]
            return file_verdict(self.searcher.settings, index, file, [email])

    def asked(self, part):
        return sum(part in request.path for request in self.drive.requests)

    def doctor(self):
        return " ".join(map(str, check_sources(self.site.settings)))


@pytest.fixture
def office(deploy, tmp_path):
    with DriveServer() as drive:
        office = Office(deploy, drive, tmp_path)
        yield office
        office.searcher.close()


@pytest.fixture
def later(monkeypatch):
    """Move the clock on by some minutes."""
    real = time.time_ns
    return lambda minutes: monkeypatch.setattr(
        time, "time_ns", lambda: real() + minutes * 6 * 10**10
    )


def test_each_kind_of_grant(office):
    drive, file = office.drive, office.file
    drive.groups["all@example.com"] = {TEAM}
    folder = drive.folder("안", office.root, shares=(FOR_ANN,))
    limited = drive.folder("제한", folder, limited=True, shared=True, shares=(FOR_BOB,))
    own = {file(Share("user", "Ann@Example.com")), file(parent=folder), file(FOR_TEAM)}
    own.add(file(Share("group", "all@example.com")))
    company, public = file(Share("domain", "example.com")), file(Share("anyone"))
    bobs = file(parent=limited)
    for share in (
        Share("domain", "example.com", by_link=True),
        Share("anyone", by_link=True),
        Share("user", ANN, "publishedReader"),
        Share("user", ANN, deleted=True),
    ):
        closed = file(share)
    office.sync()
    assert office.sees(ANN) == own | {company, public}
    assert office.sees(BOB) == {bobs, company, public}
    assert office.sees(OUTSIDER) == {public}
    assert office.verdict(BOB, bobs) == (True, f"it is shared with user {BOB}")
    assert office.verdict(ANN, closed)[1].startswith("it is not shared with them")


def test_a_denied_file_changes_nothing_that_the_asker_gets(office):
    mine = office.file(FOR_ANN, text="budget of the year")

    def answers():
        results = [office.search(ANN), office.search(ANN, query=None, sort="newest")]
        results.append(office.search(ANN, query="zeppelim"))
        results.append(office.searcher.count(caller(ANN), CountArguments(query="budget")))
        return re.sub(r"\d\d:\d\d:\d\d", "", str(results))  # when it synced, and now

    office.sync()
    before = answers()
    secret = [office.file(FOR_BOB, text="budget budget zeppelin") for _ in range(25)]
    office.sync()
    assert answers() == before
    assert office.sees(ANN) == {mine}
    assert office.sees(BOB) == set(secret)
    for ref in (office.search(BOB)["hits"][0]["ref"], secret[0]):
        assert office.searcher.read(caller(BOB), ReadArguments(ref=ref))["hits"]
        with pytest.raises(BackscrollError):
            office.searcher.read(caller(ANN), ReadArguments(ref=ref))
    with office.searcher.view(caller(OUTSIDER)) as view:
        assert not (view.sources or view.warnings)


def test_a_grant_expires_between_two_calls(office, later):
    file = office.file(Share("user", ANN, expires=int(time.time()) + 600))
    office.sync()
    assert office.sees(ANN) == {file}
    later(11)
    assert office.sees(ANN) == set()
    assert "expired" in office.verdict(ANN, file)[1]


def test_a_poll_follows_sharing_and_downloads_nothing(office, later):
    drive = office.drive
    folder = drive.folder("안", office.root)
    document = office.file(parent=drive.folder("더 안", folder), kind=DOC)
    office.sync()
    for item in (document, folder, office.above):
        for change, expected in ((drive.share, {document}), (drive.unshare, set())):
            change(item, FOR_ANN)
            assert office.poll().ok
            assert (office.sees(ANN), drive.downloads) == (expected, [])
    drive.share(document, FOR_TEAM)
    office.poll()
    assert office.sees(ANN) == {document}
    drive.groups[TEAM] = {BOB}
    later(10)
    office.poll()
    assert (office.sees(ANN), office.sees(BOB)) == (set(), {document})
    drive.change(folder, shares=(FOR_ANN,), logged=False)
    office.poll()
    assert (office.sees(ANN), office.asked("/permissions"), office.asked("/admin")) == (set(), 1, 0)
    later(61)
    office.poll()
    assert (office.sees(ANN), drive.downloads) == ({document}, [])


def test_an_edit_is_read_after_a_change_of_sharing_or_with_one(office):
    document = office.file(kind=DOC)
    office.sync()
    office.drive.share(document, FOR_ANN)
    office.sync()
    office.drive.change(document, content="budget two")
    office.sync()
    assert office.sees(ANN, query="two") == {document}
    office.drive.change(document, content="budget three", shares=(FOR_BOB,))
    office.sync(full=True)
    assert office.sees(BOB, query="three") == {document}


def test_old_grants_deny_with_a_warning(office, later):
    file = office.file(FOR_ANN)
    office.sync()
    office.drive.refusal = (503, "backendError")
    later(25 * 60)
    assert not office.poll().ok
    assert office.sees(ANN) == {file}
    later(26 * 60)
    assert office.sees(ANN) == set()
    assert GRANTS_IN_DOUBT in office.search(ANN)["warnings"]
    assert GRANTS_IN_DOUBT not in office.search(BOB)["warnings"]
    office.drive.refusal = None
    office.poll()
    assert office.sees(ANN) == {file}


def test_new_text_is_not_shown_under_older_grants(office):
    file = office.file(FOR_ANN)
    office.sync()
    office.drive.change(file, content="budget cuts", shares=())

    def fail_after_the_download(request):
        if office.drive.downloads and "/permissions" in request.path:
            office.drive.refusal = (503, "backendError")

    office.drive.before = fail_after_the_download
    office.sync(ok=False)
    assert office.site.files("dev") == {file: "budget cuts"}
    assert office.sees(ANN) == set()


@pytest.mark.parametrize("reader", ["dev", "sales"])
def test_switching_to_person_access(office, reader):
    files = {office.file(FOR_ANN), office.file(FOR_ANN, kind=DOC)}
    office.file(FOR_BOB)
    sales = '[departments.sales]\nreads = ["dev"]\naccess = "person"\n'
    for _ in range(2):
        office.configure("department")
        office.sync()
        assert office.asked("/permissions") + office.asked("/admin") == 0
        assert not office.site.holding(BOB)
        office.configure(*(["person"] if reader == "dev" else ["department", sales]))
        assert office.sees(ANN, reader) == set()
        assert GRANTS_IN_DOUBT in office.search(ANN, reader)["warnings"]
        office.sync()
        assert (office.sees(ANN, reader), office.drive.downloads) == (files, [])


def test_a_deleted_file_takes_its_grants_along(office):
    file = office.file(FOR_BOB)
    office.sync()
    assert office.site.holding(BOB)
    office.drive.delete(file)
    office.sync()
    assert not office.site.holding(BOB)


def test_unreadable_sharing_denies_and_is_reported(office):
    files = [office.file(FOR_ANN) for _ in range(4)]
    office.sync()
    office.drive.sharing_refusals[files[0]] = (503, "backendError")
    office.sync(ok=False)
    assert office.sees(ANN) == set(files[1:])
    office.drive.sharing_refusals.clear()
    office.poll()
    assert office.sees(ANN) == set(files)
    office.drive.editor = False
    assert "shown to nobody" in " ".join(office.sync().warnings)
    assert (office.sees(ANN), office.asked("/permissions")) == (set(), 1)
    assert "an editor" in office.doctor()


@pytest.mark.parametrize("subject", ["", "not-delegated@example.com"])
def test_groups_deny_where_the_credentials_cannot_read_them(office, subject):
    file = office.file(FOR_TEAM, FOR_BOB)
    office.sync()
    assert TEAM not in office.doctor()
    office.configure(groups_subject=subject)
    office.sync()
    assert (office.sees(ANN), office.sees(BOB)) == (set(), {file})
    assert TEAM in office.doctor()
    assert TEAM in office.verdict(ANN, file)[1]


def test_an_outage_of_the_directory_denies_until_the_next_poll(office):
    file = office.file(FOR_TEAM)
    office.sync()
    office.drive.directory_refusal = (503, "backendError")
    office.sync(ok=False)
    assert office.sees(ANN) == set()
    office.drive.directory_refusal = None
    office.poll()
    assert office.sees(ANN) == {file}


def test_a_shared_drive_past_its_pages_and_batches(office):
    drive = office.drive
    office.root = drive.shared_drive("공유")
    office.configure()
    drive.groups[TEAM] = {f"a{number}@example.com" for number in range(450)} | {ANN}
    crowd = [Share("user", f"b{number}@example.com") for number in range(120)]
    drive.share(office.root, *crowd, FOR_TEAM)
    for number in range(520):  # forms need no download
        drive.file(f"budget {number}", office.root, "", "application/vnd.google-apps.form")
    guests = office.file(FOR_BOB)
    office.sync()
    assert office.asked("/permissions") == 4  # two pages each, for the drive and for that file
    assert office.searcher.count(caller(ANN), CountArguments(query="budget"))["total"] == 521
    assert office.sees(BOB) == {guests}
    drive.change(office.root, members_only=True)
    office.poll()
    assert office.sees(BOB) == set()
    assert office.verdict(ANN, guests)[0]


def test_a_shortcut_grants_nothing_of_its_target(office):
    drive = office.drive
    drive.share(office.root, FOR_ANN)
    elsewhere = drive.folder("밖", shared=True, shares=(FOR_BOB,))
    folder = drive.folder("안", elsewhere)
    files = {office.file(parent=parent) for parent in (elsewhere, folder, folder, folder)}
    for target in list(drive.entries[elsewhere].children):
        drive.shortcut("바로가기", office.root, target)
    office.configure(follow_shortcuts=True)
    office.sync()
    assert (office.sees(ANN), office.sees(BOB)) == (set(), files)


@pytest.mark.parametrize("in_shared_drive", [False, True])
def test_generated_sharing_agrees_with_the_oracle(office, later, history_seed, in_shared_drive):
    drive = office.drive
    people = [f"p{number}@example.com" for number in range(5)] + [OUTSIDER]
    world = GeneratedSharing(
        office.drive,
        people,
        random.Random(history_seed),
        files=16,
        text="budget {}".format,
        in_shared_drive=in_shared_drive,
    )
    office.root = world.root
    office.configure()
    office.sync()
    for step in range(1, 6):
        before = {file: entries(drive, drive.entries[file]) for file in world.files}
        for _ in range(3):
            world.change()
        later(10 * step)  # groups fall due, and the hourly read of everything does not
        assert office.poll().ok
        # Only a change that has left no trace in the sharing is taken for an edit.
        for file in drive.downloads:
            assert entries(drive, drive.entries[file]) == before[file]
        for person in people:
            assert office.sees(person) == world.readable(person)
            explained = {file for file in world.files[::4] if office.verdict(person, file)[0]}
            assert explained == world.readable(person) & set(world.files[::4])
