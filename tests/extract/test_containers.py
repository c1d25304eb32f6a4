"""ZIP archives and Outlook messages, and the rules that reach the files inside them."""

import unicodedata

import compressed_rtf
import pytest

from backscroll.errors import Unreadable
from backscroll.extract import limits
from tests.support import binary_documents, documents, rich_documents
from tests.support.documents import package

SUBJECT, BODY, RTF_BODY, HTML_BODY = 0x37, 0x1000, 0x1009, 0x1013


def with_raw_name(name, content):
    """`zipfile` marks any name that is not ASCII as UTF-8."""
    stand_in = b"#" * len(name)
    return package({stand_in.decode(): content}).replace(stand_in, name)


def locked(content):
    at = int.from_bytes(content[-6:-2], "little") + 8
    return content[:at] + b"\1" + content[at + 1 :]


@pytest.mark.parametrize("encoding", ["cp949", "utf-8", "marked"])
def test_a_members_name_in_any_form(read, encoding):
    name = (
        "제출\\견적.txt" if encoding == "cp949" else unicodedata.normalize("NFD", "제출/견적.txt")
    )
    content = (
        package({name: "값"})
        if encoding == "marked"
        else with_raw_name(name.encode(encoding), "값")
    )
    assert [(s.text, s.locator) for s in read(content, "a")] == [("값", "member 제출/견적.txt")]


def test_members_are_read_like_files_and_a_bad_one_costs_only_itself(read):
    inner = package({"a.xlsx": documents.xlsx({"s": [["값"]]})})
    members = {
        "locked.txt": "x",
        "in.zip": inner,
        "cut.pdf": "%PDF-1.4",
        "__MACOSX/._a": "x",
        "d/": "",
    }
    gaps = []
    sections = read(locked(package(members)), "a.zip", lambda _: False, gaps)
    assert [(s.locator, s.text) for s in sections] == [
        ("member locked.txt", "Member locked.txt was not read: encrypted."),
        ("member in.zip, member a.xlsx, sheet s", "값"),
        ("member cut.pdf", "Member cut.pdf was not read: damaged."),
    ]
    assert gaps == ["a member was left out (encrypted)", "a member was left out (damaged)"]


@pytest.mark.parametrize(
    ("build", "refusal"),
    [
        (
            lambda: package({f"{n}.txt": "x" for n in range(limits.MAX_INNER_FILES + 1)}),
            "1,000 files",
        ),
        (lambda: package({"a.txt": bytes(33 << 20)}), "unpacks to over 32 MB"),
        (lambda: locked(package({"a.txt": "x"})), "encrypted"),
    ],
)
def test_an_archive_past_a_limit_is_refused(read, build, refusal):
    with pytest.raises(Unreadable, match=refusal):
        read(build(), "a.zip")


def test_the_limits_hold_across_nested_archives(read):
    deep = b"x"
    for _ in range(limits.MAX_DEPTH + 1):
        deep = package({"a": deep})
    many, large = package({f"{n}": "x" for n in range(600)}), package({"a": bytes(20 << 20)})
    for content, limit in (
        (deep, "5 deep"),
        (package({"a": many, "b": many}), "1,000 files"),
        (package({"a": large, "b": large}), "32 MB"),
    ):
        gaps = []
        read(content, "a.zip", lambda _: False, gaps)
        assert limit in gaps[-1]


def test_exclusion_and_redaction_reach_every_member(deploy):
    config = '[departments.dev]\nsources = ["folder:files"]\n'
    site = deploy('exclude = ["hr/*.csv"]\n' + config)
    inner = package({"급여/a.txt": "salary", ".ssh/config": "hostname", "id_rsa": "keyfile"})
    members = {"in.zip": inner, "b.csv": "roster", "c.txt": "notice 900101-1234567"}
    (site.root / "files/hr").mkdir(parents=True)
    (site.root / "files/hr/a.zip").write_bytes(package(members))

    def found():
        assert site.sync().ok
        words = ("salary", "hostname", "keyfile", "roster", "notice", "900101-1234567")
        return [word for word in words if site.search(word, "dev")["hits"]]

    assert found() == ["salary", "notice"]
    site.configure('exclude = ["hr/*.csv", "a.zip/in.zip/급여"]\n' + config)
    assert found() == ["notice"]
    site.configure(config)
    assert found() == ["salary", "roster", "notice"]


WRAPPED = (
    r"\fromhtml1{\*\htmltag64 <p hidden>}x{\*\htmltag64 <p>}"
    r"\htmlrtf {\b y\htmlrtf0 샘\u54540? 발송\htmlrtf }"
)


@pytest.mark.parametrize(
    "body",
    [
        {BODY: "샘플 발송"},
        {(BODY, 0x1E): "샘플 발송\0".encode("cp949")},
        {BODY: "x 샘플 발송", HTML_BODY: "<p hidden>x<p>샘플 발송".encode("cp949")},
        {RTF_BODY: compressed_rtf.compress(rich_documents.rtf(r"{\v x}샘플 발송"))},
        {RTF_BODY: compressed_rtf.compress(rich_documents.rtf(WRAPPED))},
    ],
    ids=["plain", "8-bit", "html", "rtf", "html in rtf"],
)
def test_an_outlook_message_in_each_form(read, body):
    content = binary_documents.msg({SUBJECT: "회신", 0xC1A: "가람", 0xC1F: "g@example.com"} | body)
    assert [s.text for s in read(content, "a")] == [
        "From: 가람 <g@example.com>\nSubject: 회신",
        "샘플 발송",
    ]


def test_an_outlook_messages_attachments(read):
    attachments = [
        ("메모.txt", b"note"),
        ("급여.txt", b"x"),
        ("전달", {SUBJECT: "원문", BODY: "내용"}),
    ]
    sections = read(binary_documents.msg({}, attachments), "a.msg", lambda name: "급여" in name)
    assert [(s.locator, s.text) for s in sections] == [
        ("attachment 메모.txt", "note"),
        ("attachment 전달", "Subject: 원문"),
        ("attachment 전달", "내용"),
    ]
