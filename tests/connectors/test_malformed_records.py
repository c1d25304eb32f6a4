"""No field of any record, however it is spoilt, stops an import or a sync."""

import json
import random

import pytest

from tests.support.contents import problems
from tests.support.drive import DriveServer
from tests.support.drive_site import DriveSite
from tests.support.mattermost import MattermostServer
from tests.support.mattermost_site import configuration
from tests.support.mutations import BAD_VALUES, mutants, places, spoilt
from tests.support.slack import TOKEN, SlackServer
from tests.support.slack_exports import USERS, said, slack_files, write_zip

START = 1_700_000_000


def assert_survived(site, report):
    assert not [failure for failure in report.failures if "Unexpected" in failure.reason]
    assert report.exit_status == 1 and not problems(site)
    json.dumps([report.as_json(), site.status()], ensure_ascii=False).encode()


def slack_message(number):
    profile = {"name": "joon", "real_name": "박준", "display_name": "준", "title": "부장"}
    file = {
        "id": f"F{number}",
        "name": "a.txt",
        "size": 3,
        "timestamp": 1,
        "permalink": "https://x",
    }
    return said(
        f"{START + number}.000100",
        "hello <@UMINA>",
        user="UJOON",
        user_profile=profile,
        subtype="me_message",
        thread_ts=f"{START + number - 1}.000100",
        edited={"ts": f"{START + number}.500000"},
        files=[file],
        attachments=[{"title": "t", "title_link": "https://x", "fields": [{"value": "v"}]}],
        blocks=[{"type": "section", "text": {"type": "mrkdwn", "text": "block"}}],
        reactions=[{"name": "eyes", "count": 1}],
        pinned_to=["C1"],
    )


def slack_webhook(number):
    fields = {"subtype": "bot_message", "bot_id": "B1", "username": "hook", "text": "built"}
    return {"ts": f"{START + number}.000200", **fields}


def slack_edit(number):
    message = said(f"{START + number}.000300", "new", thread_ts=f"{START}.000100")
    return {"subtype": "message_changed", "ts": f"{START + number}.000400", "message": message}


def slack_deletion(number):
    times = {"ts": f"{START + number}.000600", "deleted_ts": f"{START + number}.000500"}
    return {"subtype": "message_deleted", **times}


def slack_tombstone(number):
    return {"subtype": "tombstone", "ts": f"{START + number}.000700"}


def test_a_slack_export(deploy, tmp_path):
    rng = random.Random(14)
    kinds = (slack_message, slack_webhook, slack_edit, slack_deletion, slack_tombstone)
    records = [record for kind in kinds for record in mutants(kind, rng)]
    sound = [said(f"{START + n}.000900", f"sound {n}") for n in range(len(records))]
    channels = mutants(lambda n: {"id": f"CX{n}", "name": f"x{n}", "is_private": False}, rng)
    users = mutants(lambda n: {"id": f"UX{n}", "name": "x", "profile": {"real_name": "X"}}, rng)
    files = {
        "channels.json": [*channels, {"id": "C1", "name": "a"}, {"id": "C2", "name": "b"}],
        "users.json": [*users, *USERS],
        "dms.json": list(mutants(lambda n: {"id": f"D{n}", "name": f"d{n}"}, rng)),
        "a/2023-11-14.json": [each for pair in zip(records, sound, strict=True) for each in pair],
        "b/2023-11-14.json": [said(f"{START}.000950", "quokka")],
    }
    site = deploy('[departments.dev]\nsources = ["slack:*"]\n')
    path = write_zip(tmp_path / "x.zip", {name: json.dumps(files[name]) for name in files})
    assert_survived(site, site.import_(path))
    assert {each["text"] for each in sound} <= set(site.messages("dev").values())
    assert site.search("quokka", "dev")["hits"][0]["authors"] == ["김민아"]


def test_an_unusual_space_in_a_files_link_is_no_damage(deploy, tmp_path):
    name = "Screenshot 9.41\u202fAM.png"
    message = said(f"{START}.000100", "see", files=[{"id": "F1", "name": name, "permalink": name}])
    site = deploy('[departments.dev]\nsources = ["slack:*"]\n')
    assert site.import_(write_zip(tmp_path / "x.zip", slack_files({"a": [message]}))).ok
    assert list(site.files("dev")) == ["F1"]


def test_a_slack_sync(deploy):
    with SlackServer() as server:
        server.add_channel("dev")
        channel = server.channels["dev"]
        sample = slack_message(0)
        del sample["ts"], sample["thread_ts"]
        sample["files"][0]["name"] = "a.key"  # excluded, so that none is downloaded
        for path in filter(None, places(sample)):
            for bad in BAD_VALUES:
                ts = server.post("dev", "")
                channel.messages[ts] = spoilt(sample, path, bad) | {"ts": ts}
        sound = server.post("dev", "sound", days_ago=30)
        toml = f'{server.connection()}[departments.dev]\nsources = ["slack:dev"]\n'
        site = deploy(toml, {"SLACK_TOKEN": TOKEN})
        assert_survived(site, site.sync())
        assert sound in site.messages("dev")


def bulk_post(number, text="hello @mina", **fields):
    post = {"user": "mina", "message": text, "create_at": (START + number) * 1000}
    return {"type": "post", "post": {"team": "acme", "channel": "dev", **post, **fields}}


def full_bulk_post(number):
    reply = {"user": "joon", "message": "reply", "create_at": (START + number) * 1000 + 1}
    return bulk_post(
        number,
        type="",
        edit_at=1,
        is_pinned=True,
        props={"from_webhook": "true", "override_username": "ci", "attachments": [{"text": "t"}]},
        attachments=[{"path": f"users/u/f{number}/a.txt"}],
        reactions=[{"emoji_name": "eyes"}],
        replies=[reply],
    )


def test_a_mattermost_export(deploy, tmp_path):
    rng = random.Random(14)
    channel = {"team": "acme", "name": "dev", "display_name": "개발", "type": "O"}
    user = {"first_name": "준", "last_name": "박", "position": "부장"}
    kinds = (
        lambda n: {"type": "channel", "channel": channel | {"name": f"x{n}"}},
        lambda n: {"type": "user", "user": user | {"username": f"u{n}"}},
        lambda n: {"type": "bot", "bot": {"username": f"u{n}", "display_name": "Bot"}},
        lambda n: {"type": "direct_post", "direct_post": {"replies": []}},
        full_bulk_post,
    )
    lines = [line for kind in kinds for line in mutants(kind, rng)]
    by_each = [bulk_post(-n, user=f"u{n}") for n in range(200)]
    sound = [bulk_post(10**6 + n, f"sound {n}") for n in range(len(lines))]
    head = [{"type": "version", "version": 1}, {"type": "channel", "channel": channel}]
    mixed = [each for pair in zip(lines, sound, strict=True) for each in pair]
    (path := tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, head + by_each + mixed)))
    site = deploy('[departments.dev]\nsources = ["mattermost:*/*"]\n')
    assert_survived(site, site.import_(path))
    assert {each["post"]["message"] for each in sound} <= set(site.messages("dev").values())


def test_a_bad_reply_costs_its_thread_nothing_else(deploy, tmp_path):
    replies = [{"user": "joon", "message": "kept", "create_at": START * 1000 + 1}, {"user": 7}]
    lines = [{"type": "version", "version": 1}, bulk_post(0, "root", replies=replies)]
    (path := tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, lines)))
    site = deploy('[departments.dev]\nsources = ["mattermost:acme/dev"]\n')
    report = site.import_(path)
    assert sorted(site.messages("dev").values()) == ["kept", "root"]
    assert report.skipped == {"damaged": 1} and report.failures[0].item == "x.jsonl, line 2"


def test_a_mattermost_sync(deploy):
    with MattermostServer() as server:
        dev = server.add_channel("acme/dev")
        sample = server.post(dev, "hello", files=[server.upload("a.xyz", "")], props={"a": "b"})
        server.react(sample)
        as_json, sample = server.post_json, server.post_json(server.posts[sample])
        placing = ((), ("id",), ("channel_id",), ("create_at",))
        spoiling = {
            server.post(dev, "spoilt"): (path, bad)
            for path in places(sample)
            for bad in BAD_VALUES
            if path not in placing
        }
        sound = {server.post(dev, "sound") for _ in range(3)}
        server.post(dev, "sound", at=server.now_ms - 10**6)

        def post_json(post):
            own = {"id": post.id, "create_at": post.create_at}
            return (
                spoilt(sample | own, *spoiling[post.id]) if post.id in spoiling else as_json(post)
            )

        site = deploy(configuration(server, "acme/dev"), env=server.env)
        assert site.sync().ok
        server.post_json = post_json
        sound.add(server.post(dev, "sound"))
        assert_survived(site, site.sync(full=True))
        assert sound <= site.messages("dev").keys()
        assert_survived(site, site.sync())


@pytest.mark.parametrize("field", ["id", "channel_id", "create_at"])
def test_a_post_that_cannot_be_placed_is_not_taken_for_deleted(deploy, field):
    with MattermostServer() as server:
        post = server.post(server.add_channel("acme/dev"), "kept")
        site = deploy(configuration(server, "acme/dev"), env=server.env)
        site.sync()
        as_json = server.post_json
        server.post_json = lambda post: as_json(post) | {field: None}
        assert_survived(site, site.sync(full=True))
        assert site.messages("dev") == {post: "kept"}


@pytest.mark.parametrize("logged", [True, False], ids=["nightly", "first"])
def test_a_drive_sync(deploy, tmp_path, logged):
    with DriveServer() as drive:
        team, describe, rng = DriveSite(deploy, drive, tmp_path), drive._describe, random.Random(14)
        if logged:
            team.sync()
        sample = describe(drive.entries[drive.file("a.txt", team.root, "")])
        spoiling = {
            drive.file("a.txt", team.root, ""): (path, bad)
            for path in places(sample)
            for bad in rng.sample(BAD_VALUES, 4)
            if path
        }
        drive._describe = lambda entry, *options: (
            spoilt(describe(entry, *options), *spoiling[entry.id])
            if entry.id in spoiling
            else describe(entry, *options)
        )
        sound = drive.file("last.txt", team.root, "sound")
        assert_survived(team.site, team.run())
        assert team.files() == {sound: "sound"}
