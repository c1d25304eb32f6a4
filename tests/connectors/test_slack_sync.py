"""Slack through the real SDK and a real index."""

import json
import random
import time
from contextlib import closing

import pytest

from backscroll.connectors.exports import open_export
from backscroll.connectors.slack import scan
from backscroll.sync.message_intake import MessageIntake
from tests.support.loopback import Response
from tests.support.slack import DAY_US, TOKEN, SlackServer, SlackWorld, to_ts, to_us
from tests.support.slack_exports import workspace_files, write_zip


@pytest.fixture
def slack():
    with SlackServer() as server:
        server.add_channel("dev")
        yield server


@pytest.fixture
def connect(deploy, slack):
    def connect(schedule="*/15 * * * *", **options):
        department = '[departments.dev]\nsources = ["slack:dev"]\n'
        toml = f'schedule = "{schedule}"\n' + slack.connection(retries=0, **options) + department
        return deploy(toml, env={"SLACK_TOKEN": TOKEN})

    return connect


@pytest.fixture
def wait(monkeypatch, slack):
    """Let hours pass, for Slack and for the connector."""
    passed_ms = [0]
    monkeypatch.setattr(scan, "now_ms", lambda: time.time_ns() // 1_000_000 + passed_ms[0])

    def wait(hours):
        passed_ms[0] += int(hours * scan.HOUR_MS)
        slack.now_us += int(hours * scan.HOUR_MS) * 1000

    return wait


def synced(site, **options):
    report = site.sync(**options)
    assert report.ok, report.failures
    return site.messages("dev")


def status(site):
    return json.dumps(site.status(), ensure_ascii=False)


def old_history(slack, count=12):
    """More than a run between scans reads, on short pages."""
    slack.page_cap = 4
    return [slack.post("dev", f"old {n}", days_ago=300 - n) for n in range(count)]


def test_hits_are_cited(slack, connect):
    slack.add_user("UEXT", "guest", "Guest Lee", stranger=True)
    root = slack.post("dev", "<@UEXT> 배포 일정", days_ago=3)
    slack.reply("dev", root, "금요일 확정", user="UEXT")
    slack.post("dev", "<@UJUN> has joined the channel", subtype="channel_join")
    hook = {"subtype": "bot_message", "user": None, "bot_id": "B7", "username": "Grafana"}
    alert = slack.post("dev", "", attachments=[{"text": "disk quota exceeded"}], **hook)
    slack.post("dev", None, days_ago=9)
    nameless = slack.post("dev", "no user", user=None, subtype="new_kind", days_ago=8)
    site = connect()
    stored = synced(site)
    assert (len(stored), stored[root], stored[nameless]) == (4, "@Guest Lee 배포 일정", "no user")
    [hit] = site.search("quota", "dev")["hits"]
    assert (hit["items"], hit["authors"]) == ([alert], ["Grafana"])
    channel = slack.channels["dev"].id
    assert hit["url"] == f"https://acme.slack.example/archives/{channel}/p{alert.replace('.', '')}"


def test_broadcasts_tombstones_and_vanished_parents(slack, connect):
    kept, purged, emptied = (slack.post("dev", f"root {n}") for n in range(3))
    slack.reply("dev", kept, "stays", broadcast=True)
    slack.reply("dev", purged, "goes with its parent")
    only_reply = slack.reply("dev", emptied, "goes alone", broadcast=True)
    site = connect()
    assert synced(site) == slack.truth("dev")
    slack.delete("dev", kept)
    slack.purge_thread("dev", purged)
    slack.delete("dev", only_reply)
    assert sorted(synced(site).values()) == ["root 2", "stays"]


@pytest.mark.parametrize(
    ("schedule", "hours"),
    [("30 3 * * *", [0]), ("@daily", [2]), ("@hourly", [23]), ("0 */6 * * *", [6, 6, 6, 3])],
)
def test_old_changes_arrive_with_the_nightly_scan(slack, connect, wait, schedule, hours):
    old = old_history(slack)
    site = connect(schedule, thread_budget=0)
    synced(site)
    slack.reply("dev", old[0], "a late reply")
    slack.edit("dev", old[1], "edited")
    slack.delete("dev", old[2])
    for gap in hours:
        wait(gap)
        stored = synced(site)
    assert stored == slack.truth("dev")


def test_a_frequent_run_reads_only_recent_history(slack, connect, wait):
    old = old_history(slack, 40)
    slack.reply("dev", old[0], "dormant", days_ago=200)
    gone, root = slack.post("dev", "typo"), slack.post("dev", "root")
    reply = slack.reply("dev", root, "frist")
    site = connect()
    synced(site)
    wait(0.25)
    slack.delete("dev", gone)
    slack.edit("dev", reply, "first")
    slack.post("dev", "news")
    slack.calls.clear()
    assert synced(site) == slack.truth("dev")
    assert len(slack.called("conversations.history")) == 1
    assert [call["ts"] for call in slack.called("conversations.replies")] == [root]


def test_replies_are_reread_in_rotation_and_all_by_a_full_sync(slack, connect, wait):
    replies = [slack.reply("dev", root, "before", days_ago=100) for root in old_history(slack, 6)]
    site = connect(thread_budget=2)
    synced(site)
    first_notice = status(site).partition("no earlier than ")[2][:10]
    for reply in replies:
        slack.edit("dev", reply, "after")
    for night in (1, 2, 3):
        wait(24)
        assert list(synced(site).values()).count("after") == 2 * night
        assert (f"no earlier than {first_notice}" in status(site)) == (night < 3)
    for reply in replies:
        slack.edit("dev", reply, "again")
    assert synced(site, full=True) == slack.truth("dev")


def test_pages_that_end_inside_a_millisecond_lose_nothing(slack, connect):
    start_us = to_us(slack.tick()) // 1000 * 1000
    burst = [slack.post("dev", f"n{n}", at=to_ts(start_us + n * 199)) for n in range(30)]
    slack.page_cap, slack.empty_pages = 3, True
    site = connect()
    assert synced(site) == synced(site, full=True) == slack.truth("dev")
    for ts in burst[::4]:
        slack.delete("dev", ts)
    assert synced(site, full=True) == slack.truth("dev")


def test_an_interrupted_scan_deletes_nothing_and_resumes(slack, connect):
    old = old_history(slack, 40)
    site, answer = connect("@daily"), slack.respond
    everything = synced(site)
    slack.edit("dev", old[0], "edited")
    slack.calls.clear()
    slack.respond = lambda request: (
        answer(request) if len(slack.called("conversations.history")) < 8 else Response("", 502)
    )
    assert not site.sync(full=True).ok
    assert site.messages("dev") == everything
    slack.respond = answer
    slack.calls.clear()
    slack.post("dev", "meanwhile")
    assert synced(site) == slack.truth("dev")
    assert len(slack.called("conversations.history")) == 1 + 3


def test_a_failing_thread_holds_up_nothing_else_and_is_tried_again(slack, connect):
    old = old_history(slack)
    reply = slack.reply("dev", old[3], "behind an error", days_ago=100)
    slack.errors["conversations.replies", old[3]] = "internal_error"
    site = connect()
    assert [item for _, item, _ in site.sync().failures] == [f"thread {old[3]}"]
    assert site.messages("dev").keys() == slack.truth("dev").keys() - {reply}
    slack.errors.clear()
    assert synced(site) == slack.truth("dev")


@pytest.mark.parametrize("error", ["invalid_auth", "missing_scope", "fatal_error"])
def test_an_error_is_no_deletion(slack, connect, error):
    slack.post("dev", "견적 확인")
    site = connect()
    synced(site)
    slack.errors["conversations.history"] = error
    assert not site.sync(full=True).ok
    assert site.search("견적", "dev")["hits"]


def test_leaving_a_channel_withdraws_it(slack, connect):
    slack.post("dev", "견적 확인")
    site = connect()
    synced(site)
    slack.channels["dev"].member = False
    site.sync()
    assert site.search("견적", "dev")["hits"] == []
    slack.channels["dev"].member = True
    synced(site)
    assert site.search("견적", "dev")["hits"]


@pytest.mark.parametrize("options", [{}, {"history_days": 90}, {"history_days": 365}])
def test_history_that_the_free_plan_hides_is_kept(slack, connect, options):
    old = old_history(slack, 6)
    slack.reply("dev", old[0], "a recent reply to a hidden parent")
    slack.reply("dev", old[1], "a hidden reply", days_ago=200)
    slack.post("dev", "visible", days_ago=30)
    deleted = slack.post("dev", "deleted", days_ago=20)
    site = connect(**options)
    synced(site)
    slack.hidden_before_us = slack.now_us - 90 * DAY_US
    slack.delete("dev", deleted)
    assert synced(site, full=True) == slack.truth("dev")
    assert synced(site) == slack.truth("dev")


@pytest.mark.parametrize("always_limited", [False, True])
def test_history_hidden_sooner_than_the_free_plan_would_is_kept(slack, connect, always_limited):
    for days in (200, 60, 10):
        slack.post("dev", "kept", days_ago=days)
    site, history = connect(), slack._conversations_history
    synced(site)
    slack.hidden_before_us = slack.now_us - 30 * DAY_US
    if always_limited:
        slack._conversations_history = lambda arguments: history(arguments) | {"is_limited": True}
    assert synced(site, full=True) == slack.truth("dev")
    assert "history_days" in status(site)


@pytest.mark.parametrize("options", [{}, {"history_days": 90}])
def test_the_oldest_visible_message_can_be_deleted(slack, connect, options):
    old_history(slack, 2)
    only_visible = slack.post("dev", "pasted by mistake")
    site = connect(**options)
    synced(site)
    slack.hidden_before_us = slack.now_us - 90 * DAY_US
    slack.delete("dev", only_visible)
    assert synced(site) == slack.truth("dev")


def test_a_parent_that_the_plan_hides_between_scans_keeps_its_replies(slack, connect, wait):
    root = slack.post("dev", "about to be hidden", days_ago=89.99)
    for number in range(8):
        slack.post("dev", f"later {number}", days_ago=9)
    slack.reply("dev", root, "still being discussed")
    slack.page_cap = 4
    site = connect()
    synced(site)
    for hours in (1, 24):
        wait(hours)
        slack.hidden_before_us = slack.now_us - 90 * DAY_US
        assert synced(site) == slack.truth("dev")


def test_throttling_is_explained_and_a_long_scan_gives_way(slack, connect, wait):
    old_history(slack, 100)
    slack.page_cap, answer = 15, slack.respond

    def slowly(request):
        wait(0.2 * request.path.endswith("history"))
        return answer(request)

    slack.respond = slowly
    site = connect()
    [(_, _, reason)] = site.sync().failures
    assert "15 messages" in reason and "export" in reason
    assert len(site.messages("dev")) == 45
    slack.respond = answer
    assert synced(site) == slack.truth("dev")
    assert "15 messages" in status(site)


def test_uploads_follow_their_files(slack, connect):
    kept, deleted, hidden = (slack.upload(f"{n}.txt", f"단가표 {n}") for n in range(3))
    shared = slack.upload("connect.txt", "단가표 3")
    link = {"id": "FX", "name": "기획안", "mode": "external", "url_private": "https://d.example/1"}
    stub = {"id": shared["id"], "file_access": "check_file_info"}
    ts = slack.post("dev", None, files=[kept, deleted, hidden, link, stub])
    site = connect()
    assert "[file: 기획안 (https://d.example/1)]" in synced(site)[ts]
    assert len(site.files("dev")) == 4
    for file, mode in ((deleted, "tombstone"), (hidden, "hidden_by_limit")):
        file_id = file["id"]
        file.clear()
        file |= {"id": file_id, "mode": mode}
    slack.requests.clear()
    assert "1.txt" not in synced(site, full=True)[ts]
    assert sorted(site.files("dev").values()) == ["단가표 0", "단가표 2", "단가표 3"]
    assert not [request for request in slack.requests if request.path.startswith("/files-pri")]


def test_a_login_page_is_reported_and_the_files_come_once_the_scope_is_added(slack, connect):
    old = old_history(slack)
    slack.post("dev", "top", files=[slack.upload("a.txt", "first")], days_ago=400)
    slack.reply("dev", old[0], "reply", files=[slack.upload("b.txt", "second")], days_ago=200)
    slack.scopes.remove("files:read")
    site = connect()
    assert ["files:read" in reason for _, _, reason in site.sync().failures] == [True, True]
    assert site.search("Acme", "dev")["hits"] == []
    slack.scopes.add("files:read")
    synced(site)
    assert sorted(site.files("dev").values()) == ["first", "second"]


@pytest.mark.parametrize("seed", range(3))
def test_each_night_matches_the_workspace(deploy, tmp_path, monkeypatch, seed):
    rng, world, clock = random.Random(seed), SlackWorld(tmp_path), [scan.now_ms()]
    monkeypatch.setattr(scan, "now_ms", lambda: clock[0])
    try:
        department = '[departments.dev]\nsources = ["slack:dev"]\n'
        site = deploy(world.connection + department, env=world.env)
        for night in range(6):
            for step in range(12):
                item = rng.choice(sorted(world.truth()) or [world.add("first")])
                match rng.randrange(5):
                    case 0:
                        world.reply(item, f"reply {night} {step}")
                    case 1:
                        world.edit(item, f"edit {night} {step}")
                    case 2:
                        world.delete(item)
                    case 3:
                        world.shuffle(rng)
                    case _:
                        world.add(f"post {night} {step}")
            clock[0] += scan.DAY_MS
            assert synced(site) == world.truth()
    finally:
        world.close()


def test_titles_mentions_pins_and_reactions_come_by_api_and_export(
    slack, connect, tmp_path, monkeypatch
):
    slack.add_user("UMINA", "mina", "김민아", title="부장")
    root = slack.post("dev", "<@UJUN> <@UGONE> <@UMINA> <@UJUN> <!here>")
    reply = slack.reply("dev", root, "확정")
    site, seen, take = connect(), {}, MessageIntake.take
    synced(site)
    slack.channels["dev"].messages[root]["pinned_to"] = [slack.channels["dev"].id]
    slack.react("dev", reply, "white_check_mark", "UJUN")
    slack.react("dev", reply, "+1::skin-tone-2", "UJUN")
    slack.react("dev", reply, "+1", "UMINA")
    monkeypatch.setattr(MessageIntake, "take", lambda self, m: take(self, seen.setdefault(m.id, m)))
    synced(site)
    with closing(open_export(write_zip(tmp_path / "e.zip", workspace_files(slack)))) as export:
        records = [record for _, record in export.read(frozenset(export.sources()))]
    for messages in ([seen[root], seen[reply]], records):
        assert [(m.author.title, m.mentions, m.pinned, m.reactions) for m in messages] == [
            ("부장", ("jun", "mina"), True, ()),
            ("부장", (), False, (("+1", 2), ("white_check_mark", 1))),
        ]
