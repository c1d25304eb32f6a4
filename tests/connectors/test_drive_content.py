"""Drive's formats, refusals and credentials."""

import json
from contextlib import closing

import pytest

from backscroll.config import DriveConnection
from backscroll.connectors.drive.connector import DriveConnector
from backscroll.connectors.drive.transport import GOOGLE_HOSTS
from backscroll.connectors.web import may_receive_token
from backscroll.errors import AccessLost, BackscrollError, UsageError
from tests.support.documents import pptx, xlsx
from tests.support.drive import ACCOUNT, DriveServer
from tests.support.drive_site import DriveSite
from tests.support.drive_state import DOC, NATIVE, SHEET, SLIDES
from tests.support.loopback import Response


@pytest.fixture
def drive(monkeypatch):
    monkeypatch.setattr("backscroll.retrying.FIRST_WAIT_SECONDS", 0.001)
    with DriveServer() as server:
        yield server


@pytest.fixture
def team(deploy, drive, tmp_path):
    return DriveSite(deploy, drive, tmp_path)


def connect(drive, key, **options):
    keys = {"type": "drive", "credentials_file": key.name, "url": drive.url} | options
    return closing(DriveConnector(DriveConnection(**keys), key))


def test_a_doc_is_cited_by_heading_without_its_images(team, drive):
    image = "data:image/png;base64," + "QUJD" * 300_000
    text = (
        f"# 배포\n\n서버의 MAX\\_RETRY 값 ![][image1] 확인 ![구성도]({image})\n\n"
        f"```\nmatch a\\.b\n```\n\n[image1]: <{image}>\n"
    )
    item = drive.file("운영/배포 안내", team.root, text, DOC)
    stored = team.sync()[item]
    assert "QUJD" not in stored and "image1" not in stored
    assert "MAX_RETRY" in stored and "구성도" in stored and "a\\.b" in stored
    (hit,) = team.hits("MAX_RETRY")
    assert hit["items"] == [item] and hit["authors"] == ["김가상"]
    assert hit["url"] == f"https://drive.example.com/file/d/{item}/view"
    assert hit["time"].startswith("2026-07-15T01:02:03") and "운영／배포 안내" in hit["title"]


def test_every_sheet_and_the_notes_of_slides_are_read(team, drive):
    sheets = {"재고": [["품목"], ["zebrafish"]], "단가": [["품목"], ["octopus"]]}
    workbook = drive.file("장부", team.root, xlsx(sheets), SHEET)
    deck = drive.file("발표", team.root, pptx([("표지", "본문", "narwhal")]), SLIDES)
    team.sync()
    for word, item, place in (("octopus", workbook, "단가"), ("narwhal", deck, "slide 1")):
        (hit,) = team.hits(word)
        assert hit["items"] == [item] and place in hit["locator"]


def test_a_secret_in_a_doc_is_redacted_despite_markdown_escapes(team, drive):
    secret = "a1B2c3D4e5" * 3 + "f6G7h8"
    item = drive.file("메모", team.root, "배포용 ghp" + f"\\_{secret} 입니다", DOC)
    assert "배포용" in team.sync()[item]
    assert not team.site.holding(secret)


def test_an_export_over_ten_megabytes_comes_by_its_link(team, drive):
    text = "zebrafish\n\n[image1]: <data:image/png;base64," + "QUJD" * 3_000_000 + ">\n\noctopus"
    item = drive.file("큰 문서", team.root, text, DOC)
    assert team.sync()[item].split() == ["zebrafish", "octopus"]
    assert drive.requests[-2].path == f"/link/{item}"


def test_a_sign_in_page_is_not_taken_for_an_export(team, drive):
    item = drive.file("문서", team.root, "alpha", DOC)
    team.sync()
    drive.export_limit_bytes = 1
    drive.link_answer = Response("<html>Sign in</html>", headers={"Content-Type": "text/html"})
    drive.change(item, content="beta")
    assert not team.run().ok
    assert team.files() == {item: "alpha"}
    drive.link_answer = None
    assert team.sync() == {item: "beta"}


def test_the_token_goes_to_no_other_host(team, drive):
    item = drive.file("문서", team.root, "alpha", DOC)
    drive.export_limit_bytes = 1
    with DriveServer() as other:
        drive.link_origin = other.origin
        assert not team.run().ok
        assert not other.requests
        other.respond = lambda request: Response("from a signed address")
        drive.link_origin = None
        drive.link_answer = Response("", 307, {"Location": other.origin + "/signed"})
        assert team.sync() == {item: "from a signed address"}
        assert ["Authorization" in request.headers for request in other.requests] == [False]


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://docs.google.com/feeds/download", True),
        ("https://www.googleapis.com/drive/v3/files", True),
        ("http://docs.google.com/feeds/download", False),
        ("https://docs.google.com.example.com/", False),
        ("https://docs.google.com@example.com/", False),
        ("https://script.google.com/macros", False),
    ],
)
def test_which_addresses_count_as_googles(url, trusted):
    assert may_receive_token(url, GOOGLE_HOSTS, None) is trusted


def test_forbidding_downloads_drops_the_text_and_allowing_them_restores_it(team, drive):
    item = drive.file("a.txt", team.root, "zebrafish")
    team.sync()
    drive.change(item, can_download=False)
    assert team.sync() == {}
    assert "forbidden" in team.listed() and not team.site.holding("zebrafish")
    drive.change(item, can_download=True)
    assert team.sync() == {item: "zebrafish"}


def test_lasting_refusals_are_listed_and_not_retried(team, drive):
    drive.file("설문", team.root, "", NATIVE + "form")
    flagged = drive.file("a.txt", team.root, "x", refusal=(403, "cannotDownloadAbusiveFile"))
    fine = drive.file("b.txt", team.root, "beta")
    assert team.sync() == {fine: "beta"}
    assert "unsupported" in team.listed() and "malware" in team.listed()
    team.sync(full=True)
    assert not [request for request in drive.requests if flagged in request.path]


@pytest.mark.parametrize(
    ("refusal", "tries"),
    [
        ((403, "userRateLimitExceeded"), 2),
        ((503, "backendError"), 2),
        ((403, "downloadQuotaExceeded"), 1),
        ((403, "somethingNew"), 1),
        ((404, "notFound"), 1),
    ],
)
def test_a_failed_download_keeps_the_old_text_and_is_retried(team, drive, refusal, tries):
    item = drive.file("a.txt", team.root, "alpha")
    team.sync()
    drive.change(item, content="beta", refusal=refusal)
    other = drive.file("b.txt", team.root, "gamma")
    assert not team.run().ok
    assert sum(item in r.path and r.query["alt"] == "media" for r in drive.requests) == tries
    assert team.files() == {item: "alpha", other: "gamma"}
    drive.change(item, refusal=None, logged=False)
    assert team.sync() == {item: "beta", other: "gamma"}


def test_a_file_deleted_before_its_download_or_its_retry_leaves(team, drive):
    failed = drive.file("a.txt", team.root, "alpha", refusal=(500, "backendError"))
    assert not team.run().ok
    drive.change(failed, trashed=True, logged=False)
    fleeting = drive.file("b.txt", team.root, "beta")
    drive.before = lambda r: r.query.get("alt") == "media" and drive.delete(fleeting)
    assert team.sync() == {}
    assert ".txt" not in team.listed()


def test_an_outage_ends_the_read_instead_of_trying_every_file(team, drive):
    files = {drive.file("a.txt", team.root, "alpha"): "alpha" for _ in range(20)}

    def fail(request):
        drive.refusal = (503, "backendError") if len(drive.downloads) == 2 else None

    drive.before = fail
    assert not team.run().ok
    assert len(drive.requests) < 15
    drive.before, drive.refusal = lambda request: None, None
    assert team.sync() == files
    assert len(drive.downloads) == 18


@pytest.mark.parametrize("fault", ["429", "502", "timeout", "cut"])
def test_every_request_survives_a_fault(team, drive, fault):
    team.configure(timeout_seconds=0.25, retries=4)
    files = {
        drive.file("a.txt", team.root, "alpha beta", kind): "alpha beta"
        for kind in ("text/plain", DOC)
    }
    drive.inject([fault, None, None] + [fault, None] * 10)
    assert team.sync() == files


@pytest.mark.parametrize(
    "refusal",
    [(401, "authError"), (403, "accessNotConfigured"), (403, "dailyLimitExceeded"), (404, "")],
)
def test_a_refused_connection_fails_and_withdraws_nothing(team, drive, refusal):
    drive.file("a.txt", team.root, "alpha")
    team.sync()
    drive.refusal = refusal
    ((_, _, reason),) = team.run(full=True).failures
    assert f"{refusal[0]} {refusal[1]}".strip() in reason
    assert team.hits("alpha")


def test_each_kind_of_credentials(drive, tmp_path):
    key, token = drive.write_key(tmp_path / "key"), drive.write_user_token(tmp_path / "token")
    key.write_text(key.read_text(), encoding="utf-16")  # as PowerShell's `>` saves it
    drive.delegated.add("boss@example.com")
    with connect(drive, key, url=drive.origin) as connector:
        assert connector.check() == ACCOUNT
        drive.tokens.clear()
        assert connector.check() == ACCOUNT
    with connect(drive, key, subject="boss@example.com") as connector:
        assert connector.check() == "boss@example.com"
    with connect(drive, token) as connector:
        assert connector.check() == "owner@example.com"
    with (
        connect(drive, key, subject="other@example.com") as connector,
        pytest.raises(BackscrollError, match="unauthorized_client"),
    ):
        connector.check()
    with pytest.raises(UsageError, match="subject"):
        connect(drive, token, subject="boss@example.com")
    drive.revoked = True
    with connect(drive, token) as connector, pytest.raises(BackscrollError, match="invalid_grant"):
        connector.check()


@pytest.mark.parametrize(
    "content",
    [
        None,
        "",
        "[]",
        {"installed": {"client_id": "x", "client_secret": "hush"}},
        {"type": "external_account", "credential_source": {"file": "hush"}},
        {"type": "service_account", "client_email": "a", "token_uri": "b", "private_key": "hush"},
    ],
)
def test_other_credentials_files_are_refused_without_being_quoted(drive, tmp_path, content):
    key = tmp_path / "key.json"
    if content is not None:
        key.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UsageError, match=r"key\.json") as error:
        connect(drive, key)
    assert "hush" not in str(error.value) and not drive.requests


def test_sources_are_named_by_id_or_address(drive, tmp_path):
    folder, top = drive.folder("자료", shared=True), drive.shared_drive("영업 공유")
    with connect(drive, drive.write_key(tmp_path / "key")) as connector:
        for path in (
            folder,
            f"{folder}?usp=sharing",
            f"https://drive.google.com/drive/u/0/folders/{folder}?usp=drive_link",
            f"https://drive.google.com/open?id={folder}",
        ):
            (source,) = connector.resolve(path)
            assert (source.id, source.name, source.title) == (folder, folder, "자료")
        assert connector.resolve(top)[0].title == "영업 공유"
        assert set(connector.available()) == {source, *connector.resolve(top)}
        for wrong in ("자료", "eng-*", "x' or 'a", drive.file("a.txt", folder, "alpha")):
            with pytest.raises(UsageError):
                connector.resolve(wrong)
        with pytest.raises(AccessLost, match="share it"):
            connector.resolve(drive.folder("닫힌 곳"))
