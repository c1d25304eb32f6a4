"""What the export readers yield, however the export was packed or damaged."""

import io
import json
import os
import random
import struct
import unicodedata
import zipfile
from collections import Counter

import pytest

from backscroll.connectors.exports import archive, open_export, streams
from backscroll.errors import Unreadable, UsageError
from backscroll.records import Failure, Message, Removal, Skipped
from tests.support.slack_exports import as_bytes, jsonl, said, slack_files, write_folder, write_zip

T1, T2, T3, NEXT_DAY = (f"{1_700_000_000 + s}.000100" for s in (0, 1, 2, 90_000))
SALES = slack_files({"영업팀": [said(T1, "견적 보냈습니다")]})
HEADER = [
    {"type": "version", "version": 1},
    {"type": "channel", "channel": {"team": "acme", "name": "dev", "type": "O"}},
]
UPLOAD = f"20240101/teams/noteam/channels/{'c' * 26}/users/{'u' * 26}/{'f' * 26}/단가.txt"


def post(text, time_ms=1000, **fields):
    body = {"team": "acme", "channel": "dev", "user": "mina", "message": text, "create_at": time_ms}
    return {"type": "post", "post": body | fields}


class Read:
    """Everything in an export."""

    def __init__(self, path):
        self.messages, self.removed, self.failed, self.files = [], [], [], {}
        self.skipped = Counter()
        export = open_export(path)
        self.sources = export.sources()
        for _, record in export.read(frozenset(self.sources)):
            match record:
                case Message():
                    self.messages.append(record)
                    self.files |= {file.id: content_of(file) for file in record.files}
                case Removal():
                    self.removed.append(record.id)
                case Failure():
                    self.failed.append(record.item)
                case Skipped():
                    self.skipped[record.reason] += record.count
        export.close()
        self.texts = [message.text for message in self.messages]


def content_of(file):
    out = io.BytesIO()
    try:
        file.download(out)
    except Unreadable:
        return None
    return out.getvalue()


def renamed(files, rename):
    return {rename(name): content for name, content in files.items()}


def nfd(name):
    return unicodedata.normalize("NFD", name)


PACKINGS = {
    "flagged": lambda path, files: write_zip(path, files),
    "unflagged": lambda path, files: write_zip(path, files, unflagged="utf-8"),
    "cp949": lambda path, files: write_zip(path, files, unflagged="cp949"),
    "nfd": lambda path, files: write_zip(path, renamed(files, nfd), unflagged="utf-8"),
    "wrapped": lambda path, files: write_zip(path, renamed(files, "내보내기 1/{}".format)),
    "backslashes": lambda path, files: write_zip(
        path, renamed(files, lambda n: n.replace("/", "\\"))
    ),
    "macosx": lambda path, files: write_zip(
        path, files | {f"__MACOSX/{name}": b"\0\5" for name in files} | {".DS_Store": b"\0"}
    ),
    "folder": write_folder,
    "nfd folder": lambda path, files: write_folder(path, renamed(files, nfd)),
    "cp949 folder": lambda path, files: write_folder(
        path, renamed(files, lambda name: os.fsdecode(name.encode("cp949")))
    ),
}


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_packing_makes_no_difference(tmp_path, pack):
    read = Read(pack(tmp_path / "slack", SALES))
    assert [source.name for source in read.sources] == ["영업팀"]
    assert (read.texts, read.failed, read.skipped) == (["견적 보냈습니다"], [], {})
    entries = [*HEADER, post("첨부", attachments=[{"path": UPLOAD}])]
    read = Read(pack(tmp_path / "bulk", {"import.jsonl": jsonl(entries), f"data/{UPLOAD}": "9원"}))
    assert (read.texts, read.files) == (["첨부"], {"f" * 26: "9원".encode()})


def test_a_folder_name_that_unzip_garbled_or_widened(tmp_path):
    garbled = renamed(SALES, lambda name: name.encode().decode("cp437"))
    assert len(Read(write_folder(tmp_path / "a", garbled)).texts) == 1
    narrow = renamed(slack_files({"テスト": [said(T1, "x")]}), lambda n: n.replace("テスト", "ﾃｽﾄ"))
    assert Read(write_folder(tmp_path / "b", narrow)).texts == ["x"]


@pytest.mark.parametrize("ending", ["\r\n\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_files_saved_again_by_an_editor(tmp_path, encoding, ending):
    def saved(text):
        return text.replace("\n", ending).encode(encoding)

    files = {name: saved(as_bytes(content).decode()) for name, content in SALES.items()}
    assert Read(write_folder(tmp_path / "slack", files)).texts == ["견적 보냈습니다"]
    (tmp_path / "bulk.txt").write_bytes(saved(jsonl([*HEADER, post("견적")])))
    read = Read(tmp_path / "bulk.txt")
    assert (read.texts, read.failed) == (["견적"], [])


def test_korean_that_begins_late_in_a_cp949_file(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 16)
    items = ["x" * 100, "견적 보냈습니다"]
    content = json.dumps(items, ensure_ascii=False).encode("cp949")
    assert list(streams.array_items(io.BytesIO(content))) == items


@pytest.mark.parametrize(("generator", "scale"), [("script", 1000), ("mattermost-server", 1)])
def test_times_in_seconds_unless_the_server_itself_holds_them(tmp_path, generator, scale):
    reply = {"user": "mina", "message": "b", "create_at": 1_700_000_001}
    entries = [
        HEADER[0] | {"info": {"generator": generator}},
        post("a", 1_700_000_000, replies=[reply]),
        post("c", 1_700_000_002_000),
    ]
    (tmp_path / "b.jsonl").write_text(jsonl(entries))
    times = [message.time_ms for message in Read(tmp_path / "b.jsonl").messages]
    assert times == [1_700_000_000 * scale, 1_700_000_001 * scale, 1_700_000_002_000]


def test_a_decomposed_korean_name_reads_like_a_composed_one(tmp_path):
    user = {"type": "user", "user": {"username": "mina", "first_name": "민아", "last_name": "김"}}
    (tmp_path / "b.jsonl").write_text(nfd(jsonl([*HEADER, user, post("견적")])))
    assert Read(tmp_path / "b.jsonl").messages[0].author.full_name == "김민아"


def test_enterprise_grid_nests_its_workspaces(tmp_path):
    files = renamed(SALES, "teams/korea/{}".format)
    files["org_users.json"] = files.pop("teams/korea/users.json")
    [message] = Read(write_zip(tmp_path / "grid.zip", files)).messages
    assert message.author.full_name == "김민아"


def test_slackdump_adds_the_files(tmp_path):
    uploads = [{"id": f"F{n}", "name": f"{n}.txt"} for n in (1, 2, 3)]
    files = slack_files({"dev": [said(T1, "", files=uploads)]})
    files |= {"__uploads/F1/1.txt": "one", "dev/attachments/F2-2.txt": "two"}
    read = Read(write_zip(tmp_path / "dump.zip", files))
    assert [file.path for file in read.messages[0].files] == ["1.txt", "2.txt", "3.txt"]
    assert (read.files["F1"], read.files["F2"]) == (b"one", b"two")


def test_every_slack_record_is_accounted_for(tmp_path):
    broadcast = said(T2, "both", subtype="thread_broadcast", thread_ts=T1)
    messages = [said(T1, "gone", subtype="tombstone"), broadcast, broadcast]
    files = slack_files({"dev": [*messages, said(T3, "hi", subtype="channel_join")]})
    files |= {"dms.json": [{"id": "D1"}], "mpims.json": [{"id": "G1", "name": "trio"}]}
    for folder in ("D1", "trio", "FC:F1:notes", "stray"):
        files[f"{folder}/2023-11-14.json"] = [said(T1, "not for the index")]
    read = Read(write_zip(tmp_path / "export.zip", files))
    assert (read.texts, read.removed) == (["both"], [T1])
    assert read.skipped == {
        "deleted": 1,
        "duplicate": 1,
        "system message": 1,
        "direct message": 2,
        "canvas comment": 1,
        "folder stray is not in the list of channels": 1,
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda ts, text: {"text": text, "original_ts": ts, "previous": {"text": "draft"}},
        lambda ts, text: {"message": said(ts, text), "previous_message": said(ts, "draft")},
        lambda ts, text: {"text": text, "original": said(ts, "draft")},
    ],
    ids=["flat", "nested", "original"],
)
def test_only_the_final_version_is_yielded(tmp_path, change):
    def record(subtype, at, ts, text):
        return {"type": "message", "subtype": subtype, "ts": at} | change(ts, text)

    before_export = "1600000000.000100"
    messages = [
        said(T1, "draft", blocks=[{"type": "markdown", "text": "draft block"}]),
        said(T2, "draft"),
        record("message_changed", NEXT_DAY, T1, "final"),
        record("message_changed", T3, T1, "draft 2"),
        record("message_deleted", NEXT_DAY, T2, "draft"),
        record("message_changed", T3, before_export, "older, edited"),
    ]
    read = Read(write_zip(tmp_path / "export.zip", slack_files({"dev": messages})))
    assert {m.id: m.text for m in read.messages} == {T1: "final", before_export: "older, edited"}
    assert read.removed == [T2]
    assert read.skipped == {"edit or deletion record": 3, "deleted": 1}


def test_made_up_ids_survive_edits_renames_and_reordering(tmp_path):
    def ids(*entries):
        (tmp_path / "bulk").write_text(jsonl([*HEADER, *entries]))
        return {message.text: message.id for message in Read(tmp_path / "bulk").messages}

    replies = [{"user": "mina", "message": text, "create_at": 1000} for text in ("r1", "r2")]
    first = ids(post("a", replies=replies), post("other", 5), post("tie"))
    assert len(set(first.values())) == 5 and all(map(str.isalnum, first.values()))
    second = ids(post("b", replies=replies[::-1], channel="new"), post("tie", channel="new"))
    assert second == {"b": first["a"]} | {text: first[text] for text in ("r1", "r2", "tie")}


def test_damage_is_named_and_the_rest_is_read(tmp_path):
    files = slack_files({"dev": [said(NEXT_DAY, "sound")]})
    files["dev/2023-01-01.json"] = json.dumps([said(T1, "before the cut"), said(T2, "cut")])[:-9]
    files["dev/2023-01-02.json"] = [7, {"text": "no ts"}, said(T3, "after junk")]
    files["dev/2023-01-03.json"] = "[" * 100_000
    files["dev/2023-01-04.json"] = ""
    read = Read(write_zip(tmp_path / "export.zip", files))
    assert read.texts == ["before the cut", "after junk", "sound"]
    assert [item.removeprefix("dev/2023-01-") for item in read.failed] == [
        *("01.json", "02.json, record 1", "02.json, record 2", "03.json", "04.json")
    ]
    faulty = jsonl([post("a", "noon"), post(["b"]), post("c", 10**30), [], post("d", replies=[1])])
    faulty += jsonl([post("e") | {"type": "Post"}])
    (tmp_path / "b.jsonl").write_text(jsonl(HEADER) + "{cut\n" + faulty + jsonl([post("sound")]))
    read = Read(tmp_path / "b.jsonl")
    assert read.texts == ["d", "sound"]  # a bad reply does not take its root along
    assert read.failed == [f"b.jsonl, line {number}" for number in range(3, 10)]


def test_a_member_damaged_in_the_zip_is_named(tmp_path):
    path = write_zip(tmp_path / "a.zip", slack_files({"dev": [said(T1, "a"), said(NEXT_DAY, "b")]}))
    data = bytearray(path.read_bytes())
    data[data.index(b"2023-11-14.json") + 25] ^= 0xFF
    path.write_bytes(data)
    read = Read(path)
    assert (read.texts, read.failed) == (["b"], ["dev/2023-11-14.json"])


def test_records_are_the_same_wherever_a_block_ends(monkeypatch):
    rng = random.Random(1)
    for _ in range(50):
        monkeypatch.setattr(streams, "BLOCK_BYTES", rng.randrange(4, 40))
        items = [
            {"text": "".join(rng.choices('가,]"\\ \n😀', k=9))} for _ in range(rng.randrange(5))
        ]
        assert list(streams.array_items(io.BytesIO(as_bytes(items)))) == items
        found = streams.lines(io.BytesIO(jsonl(items).encode()))
        assert [json.loads(line) for _, line in found] == items


def test_an_overlong_record_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    monkeypatch.setattr(streams, "MAX_RECORD_CHARS", 500)
    (tmp_path / "b.jsonl").write_text(jsonl([*HEADER, post("x" * 2000), post("sound")]))
    read = Read(tmp_path / "b.jsonl")
    assert (read.texts, read.failed) == (["sound"], ["b.jsonl, line 3"])
    read = Read(write_zip(tmp_path / "a.zip", slack_files({"dev": [said(T1, "x" * 2000)]})))
    assert read.failed == ["dev/2023-11-14.json"]


def test_no_path_or_link_leads_out_of_a_folder(tmp_path):
    outside = write_folder(tmp_path / "outside", {"a.txt": "private", "day": [said(T1, "private")]})
    paths = ["../outside/a.txt", "../../outside/a.txt", str(outside / "a.txt"), "link", "dir/a.txt"]
    entries = [*HEADER, post("첨부", attachments=[{"path": path} for path in paths])]
    bulk = write_folder(tmp_path / "bulk", {"import.jsonl": jsonl(entries), "data/x": ""})
    (bulk / "data" / "link").symlink_to(outside / "a.txt")
    (bulk / "data" / "dir").symlink_to(outside)
    for path in (bulk, bulk / "import.jsonl"):
        assert list(Read(path).files.values()) == [None] * 5
    slack = write_folder(tmp_path / "slack", SALES)
    (slack / "영업팀" / "2020-01-01.json").symlink_to(outside / "day")
    read = Read(slack)
    assert (read.texts, read.failed) == (["견적 보냈습니다"], ["영업팀/2020-01-01.json"])


def test_a_lone_jsonl_reaches_only_the_data_folder_beside_it(tmp_path):
    entries = [*HEADER, post("첨부", attachments=[{"path": "notes.txt"}, {"path": UPLOAD}])]
    write_folder(tmp_path, {"b.jsonl": jsonl(entries), "notes.txt": "x", f"data/{UPLOAD}": "y"})
    assert list(Read(tmp_path / "b.jsonl").files.values()) == [None, b"y"]


def test_what_is_no_export_is_told_what_was_expected(tmp_path):
    files = {"empty": "", "a.jsonl": '{"id": 1}\n', "day.json": [said(T1, "x")], "b": b"\xff\xfe\0"}
    folder = write_folder(tmp_path / "folder", files)
    for path in (*folder.iterdir(), folder, write_zip(tmp_path / "z", files), tmp_path / "absent"):
        with pytest.raises(UsageError, match=r"expected a Slack .* or a Mattermost"):
            open_export(path)
    whole = write_zip(tmp_path / "cut.zip", SALES)
    whole.write_bytes(whole.read_bytes()[:-40])
    with pytest.raises(UsageError, match="incomplete"):
        open_export(whole)
    with pytest.raises(UsageError, match="list of channels"):
        open_export(write_zip(tmp_path / "other.zip", {"channels.json": {"tv": 1}}))
    with pytest.raises(UsageError, match="one at a time"):
        open_export(write_folder(tmp_path / "two", dict.fromkeys("ab", jsonl(HEADER))))


def test_an_export_past_the_limits_is_refused_unread(tmp_path, monkeypatch):
    path = write_zip(tmp_path / "a.zip", SALES)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 3 * 2**30)  # the declared size
    (tmp_path / "bomb.zip").write_bytes(data)
    with pytest.raises(UsageError, match="200 times"):
        open_export(tmp_path / "bomb.zip")
    monkeypatch.setattr(archive, "MAX_FILES", 2)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 2)  # makes it write a zip64 end record
    for each in (path, write_zip(tmp_path / "64.zip", SALES), write_folder(tmp_path / "f", SALES)):
        with pytest.raises(UsageError, match="limit of 2 files"):
            open_export(each)
