"""`folder:` sources, on a real file system."""

import errno
import io
import json
import os
import random
import shutil
import unicodedata
from types import SimpleNamespace

import pytest

from backscroll.config import load_settings
from backscroll.connectors.folder import FolderConnector
from backscroll.errors import BackscrollError, UsageError
from backscroll.records import File
from tests.support.folder import FolderWorld

NOTHING_STORED = SimpleNamespace(files=list, checkpoint=lambda key: None)


@pytest.fixture
def site(deploy):
    return deploy('exclude = ["*급여*"]\n[departments.dev]\nsources = ["folder:./share/"]')


@pytest.fixture
def share(site):
    (site.root / "share").mkdir()
    return site.root / "share"


def save(root, name, text="memo"):
    path = root / os.fsdecode(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def synced(site):
    report = site.sync()
    assert report.ok, report.failures
    return {item: text for item, text in site.files("dev").items() if text}


def listing(root, path):
    connector = FolderConnector(load_settings(root / "backscroll.toml"))
    (source,) = connector.resolve(path)
    assert connector.resolve(source.id) == [source]
    records = connector.read(source, NOTHING_STORED, full=False)
    return {record.id: record for record in records if isinstance(record, File)}


def deny(monkeypatch, name):
    """File modes would not stop root, whom tests may run as."""
    real = os.open

    def guarded(path, *args, **options):
        if path == name:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *args, **options)

    monkeypatch.setattr(os, "open", guarded)


def test_edits_moves_and_deletions_are_followed(deploy, tmp_path):
    rng, world = random.Random(1), FolderWorld(tmp_path)
    site = deploy(f'[departments.dev]\nsources = ["{world.source}"]')
    for night in range(6):
        items = [world.add(f"memo{night}x{number}") for number in range(3)]
        assert synced(site) == world.truth()
        world.edit(items[0], f"edit{night}x0")  # the same size and modification time
        world.delete(items[1])
        assert synced(site) == world.truth()
        world.shuffle(rng)
        world.shuffle(rng)


def test_moving_the_whole_deployment_keeps_the_source(site, share, tmp_path_factory):
    save(share, "a.txt")
    before = listing(site.root, "./share/")
    moved = tmp_path_factory.mktemp("moved") / "site"
    shutil.copytree(site.root, moved)
    sources = [
        FolderConnector(load_settings(root / "backscroll.toml")).resolve(path)
        for root, path in ((site.root, "./share/"), (moved, "share"))
    ]
    assert sources[0] == sources[1]
    assert listing(moved, "share").keys() == before.keys() == {"a.txt"}


def test_names_that_read_alike_or_are_not_utf8_lose_no_file(site, share):
    names = ["회의.txt", unicodedata.normalize("NFD", "회의.txt"), "회의.txt".encode("cp949")]
    names += [
        "견적/단가.txt".encode("cp949"),
        b"\xff\xff.txt",
        unicodedata.normalize("NFD", "맥.txt"),
    ]
    for number, name in enumerate(names):
        save(share, name, f"memo{number}")
    files = synced(site)
    assert sorted(files.values()) == [f"memo{number}" for number in range(6)]
    assert [files[name] for name in ("회의.txt", "견적/단가.txt", "맥.txt")] == [
        "memo0",
        "memo3",
        "memo5",
    ]


def test_a_root_named_on_a_mac_is_found(site):
    save(site.root, unicodedata.normalize("NFD", "자료/규정/a.txt"))
    assert list(listing(site.root, "자료/규정")) == ["a.txt"]


def test_exclude_covers_folders_in_any_form_and_key_files(site, share):
    for name in ("급여/2026/a.txt", "급여/b.txt".encode("cp949"), ".env", "server.pem"):
        save(share, name, "secret")
    save(share, unicodedata.normalize("NFD", "7월 급여.txt"), "secret")
    (share / "plain").symlink_to(share / "급여")
    save(share, "공지.txt")
    assert synced(site) == {"공지.txt": "memo"}


def test_links_special_files_and_litter_are_passed_over(site, share):
    outside = save(site.root, "outside/secret.txt", "secret")
    for name, target in {"a.txt": outside, "out": outside.parent, "up": share, "x": "x"}.items():
        (share / name).symlink_to(target)
    os.mkfifo(share / "pipe.txt")
    for name in (".git/HEAD", "@eaDir/a.txt", "#recycle/a.txt", ".DS_Store", "._b.txt"):
        save(share, name)
    for name in ("Thumbs.db", "~$b.docx", ".~lock.b.odt#", "b.txt"):
        save(share, name)
    assert list(listing(site.root, "share")) == ["b.txt"]
    assert synced(site) == {"b.txt": "memo"}
    assert "Symbolic links are not followed; this folder has 4." in json.dumps(site.status())


@pytest.mark.parametrize("swap", ["file", "folder", "pipe"])
def test_what_takes_a_files_place_after_the_listing_is_not_read(site, share, swap):
    outside = save(site.root, "outside/a.txt", "secret")
    path = save(share, "sub/a.txt")
    (file,) = listing(site.root, "share").values()
    path.unlink()
    if swap == "folder":
        path.parent.rmdir()
        path.parent.symlink_to(outside.parent)
    else:
        path.symlink_to(outside) if swap == "file" else os.mkfifo(path)
    with pytest.raises(BackscrollError):
        file.download(io.BytesIO())


def test_backscrolls_own_files_are_never_read(deploy):
    site = deploy(
        '[connections.drive]\ncredentials_file = "conf/g.json"\n'
        '[departments.dev]\nsources = ["folder:."]',
        env={"SOME_TOKEN": "fake"},
    )
    os.link(save(site.root, "conf/g.json", "{}"), site.root / "alias.txt")
    save(site.root, "a.txt")
    save(site.root, "data/note.txt")
    assert list(listing(site.root, ".")) == ["a.txt"]
    with pytest.raises(UsageError, match="data folder"):
        listing(site.root, "data")


@pytest.mark.parametrize("left_behind", [None, [], [".DS_Store"]])
def test_an_unmounted_root_fails_and_removes_nothing(site, share, left_behind):
    save(share, "a.txt")
    synced(site)
    shutil.rmtree(share)
    if left_behind is not None:
        share.mkdir()
        for name in left_behind:
            save(share, name)
    ((_, _, reason),) = site.sync(full=True).failures
    assert "backscroll forget" in reason
    assert site.search("memo", "dev")["hits"]


def test_an_unmounted_share_below_the_root_keeps_its_files(site, share, monkeypatch):
    files = {name: "memo" for name in ("nas/a.txt", "plain/b.txt") if save(share, name)}
    real = os.stat

    def on_another_device(path, **options):
        status = real(path, **options)
        if path != "nas":
            return status
        return os.stat_result((*status[:2], status.st_dev + 1, *status[3:]))

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", on_another_device)
        assert synced(site) == files
    for name in files:
        (share / name).unlink()
    for _ in range(2):
        assert [item for _, item, _ in site.sync().failures] == ["nas"]
        assert site.files("dev") == {"nas/a.txt": "memo"}
    (share / "nas").rmdir()
    assert synced(site) == {}


def test_an_unreadable_subfolder_keeps_its_files_while_the_rest_goes_on(site, share, monkeypatch):
    for name in ("locked/deep/a.txt", "locked2/b.txt"):
        save(share, name)
    synced(site)
    (share / "locked2/b.txt").unlink()
    save(share, "c.txt")
    deny(monkeypatch, "locked")
    assert [item for _, item, _ in site.sync().failures] == ["locked"]
    assert set(site.files("dev")) == {"locked/deep/a.txt", "c.txt"}


def test_an_excluded_folder_need_not_be_readable(site, share, monkeypatch):
    save(share, "급여/a.txt")
    save(share, "b.txt")
    deny(monkeypatch, "급여")
    assert synced(site) == {"b.txt": "memo"}


def test_a_file_closed_to_us_is_listed_as_forbidden(site, share, monkeypatch):
    path = save(share, "a.txt")
    synced(site)
    path.chmod(0)
    deny(monkeypatch, "a.txt")
    assert synced(site) == {}
    assert "forbidden" in json.dumps(site.status())
