"""`backscroll import` into a real index, alone and beside each platform's API."""

import json
import re
import zipfile
from pathlib import Path

import pytest

from tests.support.mattermost import MattermostServer
from tests.support.shared import SHARED_DATA, needs_shared_data
from tests.support.slack import TOKEN, SlackServer
from tests.support.slack_exports import jsonl, said, slack_files, workspace_files, write_zip

T1, T2, T3 = (f"{1_700_000_000 + second}.000100" for second in range(3))


def department(*sources):
    return f"[departments.dev]\nsources = {json.dumps(sources)}\n"


def texts(site):
    return sorted(site.messages("dev").values())


class Slack:
    """One channel, reachable by API and by export."""

    source = "slack:dev"

    def __init__(self):
        self.server, self.env = SlackServer(), {"SLACK_TOKEN": TOKEN}
        self.server.add_channel("dev")

    def post(self, text, root=None, upload=None):
        files = upload and [self.server.upload("a.txt", upload)]
        return self.server.post("dev", text, thread_ts=root, files=files)

    def edit(self, item, text):
        self.server.edit("dev", item, text)

    def delete(self, item):
        self.server.delete("dev", item)

    def export(self, path):
        return write_zip(path, workspace_files(self.server))


class Mattermost:
    source = "mattermost:acme/dev"

    def __init__(self):
        self.server = MattermostServer()
        self.env, self.edit, self.delete = self.server.env, self.server.edit, self.server.delete
        self.channel = self.server.channel(self.server.add_channel("acme/dev"))

    def post(self, text, root="", upload=None):
        files = [self.server.upload("a.txt", upload)] if upload else []
        return self.server.post(self.channel.id, text, root=root, files=files)

    def export(self, path):
        files = {}

        def entry(post):
            paths = {f"1/users/{post.user_id}/{each}/a.txt": each for each in post.file_ids}
            files.update({f"data/{name}": self.server.files[id].data for name, id in paths.items()})
            return {
                "user": self.server.users[post.user_id]["username"],
                "type": post.type,
                "message": post.message,
                "create_at": post.create_at,
                "edit_at": post.edit_at,
                "attachments": [{"path": name} for name in paths],
            }

        entries = [
            {"type": "version", "version": 1},
            {"type": "channel", "channel": {"team": "acme", "name": "dev", "type": "O"}},
        ]
        for root in (post for post in self.channel.timeline if not post.root_id):
            replies = [entry(post) for post in self.channel.timeline if post.root_id == root.id]
            place = {"team": "acme", "channel": "dev", "replies": replies[::-1]}
            entries.append({"type": "post", "post": entry(root) | place})
        return write_zip(path, {"import.jsonl": jsonl(entries)} | files)


@pytest.fixture(params=[Slack, Mattermost])
def chat(request):
    chat = request.param()
    with chat.server:
        yield chat


@pytest.fixture
def site(deploy, chat):
    return deploy(chat.server.connection() + department(chat.source), env=chat.env)


@pytest.mark.parametrize("order", ["iis", "sii", "isis"])
def test_a_message_seen_both_ways_is_stored_once(chat, site, tmp_path, order):
    root = chat.post("견적 <@UMINA> &amp; 납기")
    ids = {root, chat.post("same", root), chat.post("same", root), chat.post("", upload="단가표")}
    export, seen = chat.export(tmp_path / "export.zip"), []
    for step in order:
        assert (site.import_(export) if step == "i" else site.sync()).ok
        seen.append(texts(site))
    assert all(each == seen[0] for each in seen)
    assert site.messages("dev").keys() == ids
    assert list(site.files("dev").values()) == ["단가표"]
    [hit] = site.search("납기", "dev")["hits"]
    assert len(hit["items"]) == 3 and hit["url"]


def test_importing_twice_changes_nothing(chat, site, tmp_path):
    chat.post("답글", chat.post("견적", upload="단가표"))
    export, states = chat.export(tmp_path / "export.zip"), []
    for _ in range(2):
        assert site.import_(export).ok
        hits = site.search("견적", "dev")["hits"]
        states.append((site.messages("dev"), site.files("dev"), hits))
    assert states[0] == states[1] and len(states[0][0]) == 2


@pytest.mark.parametrize("import_first", [False, True])
def test_an_old_export_brings_nothing_back(chat, site, tmp_path, import_first):
    root = chat.post("root")
    edited, reply = chat.post("wrongprice"), chat.post("secretreply", root)
    deleted = chat.post("secretpost", upload="secretfile")
    export = chat.export(tmp_path / "export.zip")
    if import_first:
        site.import_(export)
    site.sync()
    chat.edit(edited, "rightprice")
    chat.delete(deleted)
    chat.delete(reply)
    assert site.sync().ok and site.import_(export).ok
    assert (texts(site), site.files("dev")) == (["rightprice", "root"], {})
    assert not any(map(site.holding, ("wrongprice", "secretreply", "secretpost", "secretfile")))


def test_the_apis_version_replaces_an_imported_one(chat, site, tmp_path):
    item = chat.post("before")
    site.import_(chat.export(tmp_path / "export.zip"))
    chat.edit(item, "after")
    site.sync()
    assert site.messages("dev") == {item: "after"}


@pytest.mark.parametrize("step", [1, -1])
def test_the_later_of_two_exports_wins_and_absence_deletes_nothing(chat, site, tmp_path, step):
    edited, absent = chat.post("before"), chat.post("only in the first")
    exports = [chat.export(tmp_path / "1.zip")]
    chat.edit(edited, "after")
    chat.delete(absent)
    exports.append(chat.export(tmp_path / "2.zip"))
    for export in exports[::step]:
        assert site.import_(export).ok
    assert texts(site) == ["after", "only in the first"]


def test_an_export_without_attachments_neither_blocks_nor_removes_them(deploy, tmp_path):
    chat, site = Mattermost(), deploy(department(Mattermost.source))
    with chat.server:
        chat.post("첨부", upload="단가표")
        whole = chat.export(tmp_path / "export.zip")
    with zipfile.ZipFile(whole) as archive:
        bare = Path(archive.extract("import.jsonl", tmp_path / "bare"))
    for export, text in ((bare, ""), (whole, "단가표"), (bare, "단가표")):
        assert site.import_(export).ok
        assert list(site.files("dev").values()) == [text]


def test_an_export_supplies_what_a_mattermost_plan_hides(deploy, tmp_path):
    chat = Mattermost()
    with chat.server:
        chat.post("hidden", upload="hidden file")
        chat.server.visible_from_ms = chat.server.advance(days=1)
        chat.post("visible")
        site = deploy(chat.server.connection() + department(chat.source), env=chat.env)
        site.sync()
        assert texts(site) == ["visible"]
        site.import_(chat.export(tmp_path / "export.zip"))
        site.sync(full=True)
        assert texts(site) == ["hidden", "visible"]
        assert list(site.files("dev").values()) == ["hidden file"]


@pytest.mark.parametrize(("named", "stored"), [([], ["open"]), (["slack:hr"], ["closed", "open"])])
def test_private_channels_only_when_named_and_direct_messages_never(
    deploy, tmp_path, named, stored
):
    files = slack_files({"영업팀": [said(T1, "open")], "hr": [said(T2, "closed")]})
    files["groups.json"] = [files["channels.json"].pop()]
    files |= {"dms.json": [{"id": "D1"}], "D1/2023-11-14.json": [said(T1, "whisper")]}
    site = deploy(department("slack:*", "slack:D1", *named))
    report = site.import_(write_zip(tmp_path / "export.zip", files, unflagged="cp949"))
    assert texts(site) == stored
    assert (report.stored + sum(report.skipped.values()), report.skipped["direct message"]) == (
        3,
        1,
    )
    assert not site.holding("whisper")


def test_neither_superseded_text_nor_a_token_is_kept(deploy, tmp_path):
    token = "-".join(["xoxe", "4815162342", "fake"])
    url = f"https://files.slack.com/files-pri/T1-F1/a.pdf?t={token}"
    file = {"id": "F1", "name": "계약서.pdf", "url_private": url, "permalink": url}
    change = {"type": "message", "previous": {"text": "firstdraft"}, "ts": "1700090000.000100"}
    messages = [
        said(T1, "firstdraft"),
        said(T2, "firstdraft"),
        said(T3, f"<{url}|link>", files=[file]),
        change | {"subtype": "message_changed", "original_ts": T1, "text": "finaltext"},
        change | {"subtype": "message_deleted", "original_ts": T2},
    ]
    site = deploy(department("slack:dev"))
    done = site.cli("import", str(write_zip(tmp_path / "a.zip", slack_files({"dev": messages}))))
    assert done.returncode == 0, done.stderr
    assert site.search("finaltext", "dev")["hits"] and site.search("계약서", "dev")["hits"]
    assert not site.holding("firstdraft") and not site.holding("4815162342")
    assert "4815162342" not in done.stdout + done.stderr


def test_exit_status_for_damage_and_for_what_is_no_export(deploy, tmp_path):
    files = slack_files({"dev": [said(T1, "sound")], "random": [said(T1, "unrouted")]})
    files["dev/2020-01-01.json"] = "[{"
    site = deploy(department("slack:dev"))
    done = site.cli("import", str(write_zip(tmp_path / "a.zip", files)))
    assert (done.returncode, texts(site)) == (1, ["sound"])
    assert all(name in done.stdout + done.stderr for name in ("dev/2020-01-01.json", "random"))
    done = site.cli("import", str(write_zip(tmp_path / "b.zip", {"a.txt": "text"})))
    assert done.returncode == 2 and "channels.json" in done.stderr


def records_in(path):
    """Counted without the readers."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            days = [name for name in archive.namelist() if re.search(r"-\d\d\.json$", name)]
            return sum(len(json.loads(archive.read(name))) for name in days)
    entries = map(json.loads, path.read_text().splitlines())
    posts = [entry[entry["type"]] for entry in entries if entry["type"].endswith("post")]
    return sum(1 + len(post["replies"] or ()) for post in posts)


@needs_shared_data
def test_every_message_of_other_peoples_exports_is_accounted_for(deploy, tmp_path):
    exports = [path for path in SHARED_DATA.glob("*-exports/*") if path.suffix != ".txt"]
    assert exports
    site = deploy(department("slack:*", "mattermost:*"))
    for path in sorted(exports):
        report = site.import_(path)
        assert report.ok and report.stored, (path.name, report.failures)
        assert report.stored + sum(report.skipped.values()) == records_in(path), path.name


def test_an_excluded_upload_leaves_not_even_its_name(deploy, tmp_path):
    files = [{"id": "F1", "name": "급여대장.xlsx"}, {"id": "F2", "name": "계약서.pdf"}]
    site = deploy('exclude = ["*급여*"]\n' + department("slack:dev"))
    export = write_zip(tmp_path / "a.zip", slack_files({"dev": [said(T1, "첨부", files=files)]}))
    assert site.import_(export).ok
    assert site.found("계약서", "dev") == ["F2"]
    assert not site.holding("급여대장")


def test_a_snippet_is_read_as_far_as_the_export_holds_it(deploy, tmp_path):
    whole = {"id": "F1", "name": "a.sh", "mode": "snippet", "preview": "ls -l", "size": 6}
    cut = whole | {"id": "F2", "name": "b.sh", "preview": "df -h", "lines_more": 40}
    day = [said(T1, "", files=[whole, cut])]
    site = deploy(department("slack:dev"))
    assert site.import_(write_zip(tmp_path / "a.zip", slack_files({"dev": day}))).ok
    assert site.files("dev") == {"F1": "ls -l", "F2": "df -h"}
    (listed,) = site.status()["departments"]["dev"]["failures"]
    assert listed["item"] == "b.sh" and listed["reason"].startswith("partly read")
    fuller = slack_files({"dev": day}) | {"__uploads/F2/b.sh": b"df -h; du"}
    for name, files in (("b.zip", fuller), ("c.zip", slack_files({"dev": day}))):
        assert site.import_(write_zip(tmp_path / name, files)).ok
        assert site.files("dev")["F2"] == "df -h; du"


def test_the_body_of_a_mail_sent_into_slack_is_read_from_an_export(deploy, tmp_path):
    mail = {"id": "F1", "name": "견적 v1.2", "mode": "email", "plain_text": "납기는 금요일입니다"}
    export = write_zip(tmp_path / "a.zip", slack_files({"dev": [said(T1, "", files=[mail])]}))
    site = deploy(department("slack:dev"))
    assert site.import_(export).ok
    assert site.files("dev") == {"F1": "납기는 금요일입니다"}
