"""What Slack hides, leaves out or renumbers is not taken for deleted or lost."""

import json

import pytest

from backscroll.index.opening import open_store
from backscroll.setup.source_checks import check_sources
from backscroll.sync.forgetting import forget
from tests.support.slack import DAY_US, TOKEN, SlackServer
from tests.support.slack_exports import workspace_files, write_zip


@pytest.fixture
def slack():
    with SlackServer() as server:
        server.add_channel("dev")
        yield server


@pytest.fixture
def connect(deploy, slack, monkeypatch):
    monkeypatch.setattr("backscroll.retrying.FIRST_WAIT_SECONDS", 0)

    def connect(department='sources = ["slack:dev"]', **options):
        return deploy(configuration(slack, department, **options), env={"SLACK_TOKEN": TOKEN})

    return connect


def configuration(slack, department, **options):
    return slack.connection(**{"retries": 1} | options) + f"[departments.dev]\n{department}\n"


def synced(site, **options):
    report = site.sync(**options)
    assert report.ok, report.failures
    return site.messages("dev")


def as_release_010_left_it(site):
    with open_store(site.settings, "write") as store:
        database = store.index("dev").database
        database.run("UPDATE messages SET missing = 0")
        database.run("DELETE FROM checkpoints WHERE key IN ('sync:reader-version', 'removed')")


@pytest.mark.parametrize("old_data", [False, True])
def test_an_upgraded_plan_deletes_nothing_that_it_hid(slack, connect, old_data):
    posts = [slack.post("dev", f"post {n}", days_ago=600.5 - 6 * n) for n in range(100)]
    slack.reply("dev", posts[0], "erased with its parent", days_ago=500)
    slack.reply("dev", posts[1], "young, under an erased parent")
    slack.reply("dev", posts[1], "also sent to the channel", broadcast=True)
    revealed_reply = slack.reply("dev", posts[60], "revealed", days_ago=100)
    slack.page_cap = 30
    site = connect()
    everything = synced(site)
    slack.hidden_before_us = slack.now_us - 90 * DAY_US
    assert synced(site) == everything
    if old_data:
        as_release_010_left_it(site)
    slack.upgrade_plan()
    assert len(slack.truth("dev")) == 63
    assert synced(site) == synced(site) == synced(site, allow_removal=True) == everything
    assert "plan's limit" not in json.dumps(site.status())

    for ts in (posts[50], revealed_reply, posts[99]):  # seen again, so their absence means deletion
        slack.delete("dev", ts)
        del everything[ts]
    assert synced(site) == everything


def test_the_oldest_visible_message_is_not_taken_for_hidden(slack, connect):
    slack.post("dev", "hidden", days_ago=200)
    oldest_visible = slack.post("dev", "pasted by mistake", days_ago=5)
    slack.post("dev", "later")
    site = connect()
    slack.hidden_before_us = slack.now_us - 90 * DAY_US
    synced(site)
    slack.delete("dev", oldest_visible)
    assert list(synced(site).values()) == ["later"]


def test_a_broadcast_outlives_its_expired_parent(slack, connect):
    root = slack.post("dev", "expired", days_ago=400)
    slack.reply("dev", root, "still in the channel", broadcast=True)
    slack.upgrade_plan()
    site = connect()
    assert synced(site) == synced(site) == synced(site) == slack.truth("dev")


FAULTY_MESSAGES = {
    "empty": lambda messages: [],
    "absent": lambda messages: None,
    "first alone": lambda messages: messages[:1],
    "first left out": lambda messages: messages[1:],
    "cut short": lambda messages: messages[:-1],
}


@pytest.mark.parametrize("fault", FAULTY_MESSAGES)
@pytest.mark.parametrize("method", ["_conversations_replies", "_conversations_history"])
def test_an_answer_that_is_ok_but_incomplete_deletes_nothing(slack, connect, method, fault):
    roots = [slack.post("dev", f"root {n}") for n in range(3)]
    for number in range(3):
        slack.reply("dev", roots[1], f"reply {number}")
    site, sound = connect(), getattr(slack, method)
    everything = synced(site)

    def faulty(arguments):
        page = sound(arguments)
        return page | {"messages": FAULTY_MESSAGES[fault](page["messages"])}

    setattr(slack, method, faulty)
    [(_, _, reason)] = site.sync(full=True).failures
    assert "incomplete" in reason
    assert site.messages("dev") == everything
    setattr(slack, method, sound)
    assert synced(site) == everything


def test_a_thread_without_its_parent_is_asked_for_again(slack, connect):
    slack.reply("dev", slack.post("dev", "root"), "reply")
    sound, faults = slack._conversations_replies, [{"messages": []}]
    slack._conversations_replies = lambda arguments: faults.pop() if faults else sound(arguments)
    assert synced(connect()) == slack.truth("dev")


@pytest.mark.parametrize("entry", ["dev", "d*"])
def test_empty_listings_lose_no_channel_or_name(slack, connect, entry):
    slack.post("dev", "<@UJUN> 견적")
    site = connect(f'sources = ["slack:{entry}"]')
    everything = synced(site)
    slack._conversations_list = lambda _: {"channels": []}
    slack._users_list = lambda _: {"members": []}
    assert synced(site) == everything
    slack._conversations_info = lambda _: {}
    site.sync()
    assert site.found("견적", "dev")


@pytest.mark.parametrize("entry", ["dev", "d*"])
def test_an_archived_channel_stays_searchable_until_it_resumes(slack, connect, entry):
    post = slack.post("dev", "견적 확인")
    site = connect(f'sources = ["slack:{entry}"]')
    synced(site)
    slack.archive("dev")
    for full in (False, True, False):
        report = site.sync(full=full)
        assert report.exit_status == 0 and "archived" in " ".join(report.warnings)
        assert site.found("견적", "dev") == [post]
    assert "archived" in json.dumps(site.status())
    (source,) = site.status()["departments"]["dev"]["sources"]
    assert source["health"] == "archived" and site.status()["healthy"]
    assert "failed" not in {finding[0] for finding in check_sources(site.settings)}
    slack.channels["dev"].archived = False
    assert not site.sync().ok  # open again, and changing unseen
    assert site.found("견적", "dev") == []
    slack.channels["dev"].member = True
    slack.post("dev", "resumed")
    assert synced(site) == slack.truth("dev")
    assert "archived" not in json.dumps(site.status())


def test_a_channel_archived_during_its_read_is_frozen(slack, connect):
    post = slack.post("dev", "견적 확인")
    site, history = connect(), slack._conversations_history
    synced(site)
    slack._conversations_history = lambda arguments: slack.archive("dev") or history(arguments)
    synced(site)
    assert site.found("견적", "dev") == [post]


def test_archiving_reopens_only_what_an_older_release_withdrew(slack, connect):
    post = slack.post("dev", "견적 확인")
    site = connect()
    synced(site)
    slack.channels["dev"].member = False
    site.sync()
    slack.archive("dev")
    assert not site.sync().ok
    assert site.found("견적", "dev") == []
    as_release_010_left_it(site)
    synced(site)
    assert site.found("견적", "dev") == [post]


def test_a_channel_that_is_not_found_is_withdrawn_and_not_erased(slack, connect):
    post = slack.post("dev", "견적 확인")
    site = connect()
    synced(site)
    del slack.channels["dev"]
    assert not site.sync().ok
    assert site.found("견적", "dev") == [] and post in site.messages("dev")


def private_channel(slack):
    channel = slack.add_channel("deal", private=True)
    channel.id = "G0DEAL"
    return channel


@pytest.mark.parametrize(
    ("before", "after", "new_id"),
    [("deal", "deal", "C0DEAL"), ("G0DEAL", "G0DEAL", "C0OTHER"), ("G0DEAL", "C0OTHER", "C0OTHER")],
)
def test_a_channel_keeps_everything_under_a_new_id(slack, connect, tmp_path, before, after, new_id):
    channel = private_channel(slack)
    kept, secret, deleted = (slack.post("deal", text) for text in ("견적 확인", "secret", "typo"))
    site = connect(f'restricted = ["slack:{before}"]')
    synced(site)
    [hit] = site.search("견적", "dev", channel="G0DEAL")["hits"]
    link = "https://acme.slack.example/archives/{}/p{}".format
    secret_link = link("G0DEAL", secret.replace(".", ""))
    forget(site.settings, None, secret_link, department=None, confirmed=True)
    slack.share("deal", new_id)
    channel.name, channel.previous_names = "ext-deal", ["deal"]
    export = write_zip(tmp_path / "export.zip", workspace_files(slack))
    slack.delete("deal", deleted)
    news = slack.post("deal", "news")
    site.configure(configuration(slack, f'restricted = ["slack:{after}"]'))

    assert synced(site).keys() == synced(site, full=True).keys() == {kept, news}
    assert site.import_(export).stored == 1
    assert site.messages("dev").keys() == {kept, news}
    assert site.found("견적", "dev") == []
    [moved] = site.search("견적", "dev", channel=new_id)["hits"]
    assert moved["url"] == link(new_id, kept.replace(".", ""))
    for ref in (hit["ref"], hit["url"], moved["url"]):
        assert "견적 확인" in json.dumps(site.read(ref, "dev", channel=new_id), ensure_ascii=False)
    assert "failed" not in {finding[0] for finding in check_sources(site.settings)}


def test_a_forgotten_channel_stays_forgotten_under_a_new_id(slack, connect):
    private_channel(slack)
    slack.post("deal", "secret")
    site = connect('sources = ["slack:deal"]')
    synced(site)
    forget(site.settings, "source", "slack:deal", department=None, confirmed=True)
    slack.share("deal")
    site.configure(configuration(slack, 'sources = ["slack:C0DEAL"]'))
    assert synced(site) == {}


def test_a_new_channel_with_the_old_name_inherits_nothing(slack, connect):
    private_channel(slack)
    old = slack.post("deal", "견적 확인")
    site = connect('sources = ["slack:deal"]')
    synced(site)
    slack.add_channel("deal", private=True)
    slack.post("deal", "another team's 견적")
    assert not site.sync().ok
    assert site.messages("dev").keys() == {old} and site.found("견적", "dev") == []


@pytest.mark.parametrize(
    ("error", "retried"),
    [
        *[(code, False) for code in ("not_visible", "canvas_disabled_user_team", "not_in_channel")],
        *[(code, True) for code in ("internal_error", "missing_scope")],
    ],
)
def test_files_that_slack_will_not_describe_stop_nothing(slack, connect, error, retried):
    def share(name):
        stub = {"id": slack.upload(name, f"text of {name}")["id"], "file_access": "check_file_info"}
        slack.post("dev", f"see {name}", files=[stub])
        return stub["id"]

    known, site = share("known.txt"), connect()
    synced(site)
    withheld = [share(f"{number}.txt") for number in range(5)]
    slack.errors["files.info"] = error
    assert site.sync().ok != retried
    assert site.messages("dev") == slack.truth("dev")
    assert site.files("dev") == {known: "text of known.txt"} | dict.fromkeys(withheld, "")
    listed = site.status()["departments"]["dev"]["failures"]
    assert {(one["item"], one["permanent"]) for one in listed} == {
        (f, not retried) for f in withheld
    }
    slack.errors.clear()
    synced(site)
    assert all(site.files("dev").values())


def test_a_token_for_a_whole_grid(slack, connect):
    slack.whole_grid = True
    slack.add_channel("sales", team="T2")
    slack.post("dev", "<@UJUN> here")
    slack.post("sales", "there")
    site = connect('sources = ["slack:dev", "slack:sales"]')
    assert sorted(synced(site).values()) == ["@Jun Park here", "there"]

    slack.add_channel("first general").name = "general"
    slack.add_channel("general", team="T2")
    slack.post("general", "of the second workspace")
    site.configure(configuration(slack, 'sources = ["slack:general"]'))
    assert "team_id" in site.sync().failures[0].reason
    site.configure(configuration(slack, 'sources = ["slack:general"]', team_id='"T9"'))
    assert "team_id" in site.sync().failures[0].reason
    site.configure(configuration(slack, 'sources = ["slack:general"]', team_id='"T2"'))
    assert "of the second workspace" in synced(site).values()


def test_messages_stored_by_an_older_release_gain_their_blocks(slack, connect):
    root = slack.post("dev", "root", days_ago=300)
    reply = slack.reply("dev", root, "alert", days_ago=200)
    site = connect(thread_budget=0)
    synced(site)
    card = {"type": "card", "body": {"type": "mrkdwn", "text": "disk full"}}
    slack.channels["dev"].messages[reply]["blocks"] = [card]
    assert synced(site)[reply] == "alert"
    as_release_010_left_it(site)
    assert synced(site)[reply] == "alert\ndisk full"
