"""`access = "person"`, through the service's own entry point and the test servers."""

import json
import time
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from backscroll.cli.access import caller_for
from backscroll.connectors.protocol import Gap, MembersChanged
from backscroll.directory import Directory, cache
from backscroll.errors import NotFound, UsageError
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval.explaining import explain
from backscroll.retrieval.view import IN_DOUBT, NOT_CONFIRMED
from backscroll.scope.access import Caller
from backscroll.service.http import make_app
from backscroll.service.registry import Refusal, Registry
from backscroll.setup.doctor import examine
from tests.support.listening import listening, soon
from tests.support.loopback import Response
from tests.support.mattermost import MattermostServer
from tests.support.organisation import Clock
from tests.support.slack import TOKEN, SlackServer
from tests.support.slack_socket import APP_TOKEN

TOWN, PLANS, NOTES = "mattermost:acme/town", "mattermost:acme/plans", "folder:notes"
SECRET = "fictional-department-token"


def department(*sources, rest=""):
    return (
        '[departments.dev]\naccess = "person"\ntoken_env = "DEV_TOKEN"\n'
        f"sources = {json.dumps(sources)}\n{rest}"
    )


@pytest.fixture
def chat():
    with MattermostServer() as chat:
        chat.add_channel("acme/town")
        chat.add_channel("acme/plans", private=True)
        for channel, user in (("town", "mina"), ("town", "joon"), ("plans", "mina")):
            chat.join(f"acme/{channel}", user)
        chat.post("acme/town", "harbour tour on Friday", "joon")
        upload = chat.upload("bid.txt", "harbour bid")
        chat.secret = chat.post("acme/plans", "harbour purchase", "hidden.hand", files=[upload])
        yield chat


@pytest.fixture
def site(deploy, chat):
    site = deploy(
        chat.connection() + department(TOWN, PLANS, NOTES), chat.env | {"DEV_TOKEN": SECRET}
    )
    (site.root / "notes").mkdir()
    (site.root / "notes" / "map.txt").write_text("harbour map")
    assert site.sync().ok
    return site


@pytest.fixture
def registry(site):
    with closing(Registry(site.config)) as registry:
        yield registry


def search(registry, asker, *, channel=None, direct=True, department="dev", **arguments):
    caller = Caller(department, asker, channel, direct)
    return registry.call(caller, "rag_search", {"query": "harbour", "mode": "keyword"} | arguments)


def sources(result):
    return {hit["source"] for hit in result["hits"]}


def test_the_headers_give_each_person_their_own_view_and_the_audit_log_the_rule(
    site, chat, registry
):
    mina, joon, plans = chat.user_id("mina"), chat.user_id("joon"), chat.channel("acme/plans").id
    cases = [
        ({"Asker": mina, "Direct": "1"}, {TOWN, PLANS, NOTES}, "person, in a direct message"),
        ({"Asker": mina, "Channel": plans}, {TOWN, PLANS, NOTES}, "person, in a channel"),
        ({"Asker": mina, "Direct": "0"}, {TOWN, NOTES}, "person, in a channel"),
        (
            {"Asker": mina, "Direct": "1", "Channel": chat.channel("acme/town").id},
            {TOWN, NOTES},
            "person, in a channel",
        ),
        ({"Asker": joon, "Channel": plans}, {TOWN, NOTES}, "person, in a channel"),
        ({"Direct": "1", "Channel": plans}, {TOWN, NOTES}, "no asker"),
        ({"Asker": "../me", "Direct": "1"}, {NOTES}, "unknown asker"),
        ({"Asker": "z" * 26, "Direct": "1"}, {NOTES}, "unknown asker"),
    ]
    with TestClient(make_app(registry), headers={"Authorization": f"Bearer {SECRET}"}) as client:
        for given, expected, _ in cases:
            headers = {f"Backscroll-{name}": value for name, value in given.items()}
            result = client.post("/v1/tools/rag_search", json={"query": "harbour"}, headers=headers)
            assert sources(result.json()) == expected, given
    calls = json.loads(site.cli("audit", "--json").stdout)["calls"][::-1]
    assert [(call["asker"], call["rule"]) for call in calls] == [
        (given.get("Asker"), rule) for given, _, rule in cases
    ]


def test_the_console_is_nobody_even_beside_a_user_of_its_name(chat, registry):
    chat.join("acme/plans", "console")
    chat.update_user("console", roles="system_guest")
    with TestClient(make_app(registry), headers={"Authorization": f"Bearer {SECRET}"}) as client:
        assert sources(client.post("/console/search", json={"query": "harbour"}).json()) == {
            TOWN,
            NOTES,
        }
        overview = client.get("/console/overview").text
    assert "acme/town" in overview and "plans" not in overview


def test_nothing_of_a_closed_channel_shows_in_warnings_candidates_or_reads(site, chat, registry):
    text = site.config.read_text().replace(f'"{PLANS}"', f'"{PLANS}", "mattermost:acme/unsynced"')
    site.configure(text)
    joon = chat.user_id("joon")
    results = [search(registry, joon, **one) for one in ({"author": "hidden"}, {"source": "x"}, {})]
    for word in ("plans", "unsynced", "hidden.hand", "purchase", "bid"):
        assert word not in json.dumps(results)
    with pytest.raises(Refusal, match="Nothing open to you"):
        registry.call(Caller("dev", joon, direct=True), "rag_read", {"ref": chat.secret})
    hits = search(registry, chat.user_id("mina"))["hits"]
    assert [hit["source"] for hit in hits if hit.get("restricted")] == [PLANS, PLANS]


def test_reading_a_department_does_not_get_around_its_person_access(site, chat, registry):
    site.configure(site.config.read_text() + '[departments.sales]\nreads = ["dev"]\n')
    assert sources(search(registry, chat.user_id("joon"), department="sales")) == {TOWN, NOTES}
    assert PLANS in sources(search(registry, chat.user_id("mina"), department="sales"))


def test_department_access_asks_the_platform_nothing(site, chat, registry):
    site.configure(site.config.read_text().replace('"person"', '"department"'))
    chat.requests.clear()
    assert sources(search(registry, "z" * 26)) == {TOWN, PLANS, NOTES}
    assert chat.requests == []


def test_a_warm_search_makes_no_request(chat, registry):
    for asker in (chat.user_id("mina"), "z" * 26, None):
        search(registry, asker)
        chat.requests.clear()
        search(registry, asker)
        assert chat.requests == []


@pytest.mark.parametrize(
    ("path", "left", "warning"),
    [("/users/", {NOTES}, NOT_CONFIRMED), ("/channels/", {TOWN, NOTES}, IN_DOUBT)],
)
@pytest.mark.parametrize("answer", [Response("down", 500), Response([{"odd": 1}])])
def test_a_failing_platform_denies_with_a_warning(chat, registry, path, left, warning, answer):
    chat.before_request = lambda request: request.path.startswith(f"/api/v4{path}") and answer
    result = search(registry, chat.user_id("mina"))
    assert (sources(result), result["warnings"]) == (left, [warning])
    chat.before_request = None
    assert sources(search(registry, chat.user_id("mina"))) == {TOWN, PLANS, NOTES}


def test_events_end_access_without_waiting_for_the_cache(site, chat):
    mina = chat.user_id("mina")
    changes = [
        (lambda: chat.leave("acme/plans", "mina"), {TOWN, NOTES}),
        (lambda: chat.join("acme/plans", "mina"), {TOWN, PLANS, NOTES}),
        (lambda: chat.leave_team("acme", "mina"), {NOTES}),
        (lambda: chat.join("acme/plans", "mina"), {TOWN, PLANS, NOTES}),
        (lambda: chat.make_private("acme/town"), {PLANS, NOTES}),
        (lambda: chat.update_user("mina", delete_at=1), {NOTES}),
    ]
    with listening(site, live=2) as registry:
        assert sources(search(registry, mina)) == {TOWN, PLANS, NOTES}
        for change, expected in changes:
            change()
            soon(lambda expected=expected: sources(search(registry, mina)) == expected)


def test_slack_events_end_access_and_a_rate_limit_is_not_waited_out(deploy):
    with SlackServer() as slack:
        slack.add_channel("plans", private=True)
        slack.join("plans", "UMINA")
        slack.post("plans", "harbour purchase")
        connection = slack.connection(app_token_env='"APP_TOKEN"')
        env = {"SLACK_TOKEN": TOKEN, "APP_TOKEN": APP_TOKEN}
        site = deploy(connection + department("slack:plans"), env)
        site.sync()
        with listening(site) as registry:
            assert sources(search(registry, "UMINA")) == {"slack:plans"}
            slack.leave("plans", "UMINA")
            soon(lambda: not sources(search(registry, "UMINA")))
            slack.errors["users.info"] = "ratelimited"
            slack.calls.clear()
            assert [search(registry, "UJUN")["warnings"] for _ in range(2)] == [[NOT_CONFIRMED]] * 2
            assert len(slack.called("users.info")) == 1


def test_slack_grid_opens_a_public_channel_to_its_own_workspace_only(deploy):
    with SlackServer() as slack:
        slack.whole_grid = True
        for name, team in (("east", "T1"), ("west", "T2")):
            slack.add_channel(name, team=team)
            slack.post(name, "harbour")
        slack.update_user("UJUN", enterprise_user={"enterprise_id": "E1", "teams": ["T1", "T2"]})
        site = deploy(slack.connection() + department("slack:*"), {"SLACK_TOKEN": TOKEN})
        site.sync()
        with closing(Registry(site.config)) as registry:
            assert sources(search(registry, "UMINA")) == {"slack:east"}
            assert sources(search(registry, "UJUN")) == {"slack:east", "slack:west"}


def test_members_only_and_an_unjoined_probe_each_close_public_channels(site, chat, registry):
    chat.join_team("acme", "sora")
    sora, text = chat.user_id("sora"), site.config.read_text()
    assert TOWN in sources(search(registry, sora))
    site.configure(text.replace("[departments", "members_only = true\n[departments"))
    assert sources(search(registry, sora)) == {NOTES}
    site.configure(text)
    chat.add_channel("acme/lobby", joined=False)
    chat.compliance = True
    chat.before_request = lambda request: request.path.endswith("/client") and Response({})
    assert sources(search(registry, sora)) == {NOTES}


@pytest.fixture
def asking(site):
    """Return a directory with a clock of its own, and that clock."""
    clock = Clock()
    with (
        closing(Readers(storage_of(site.settings))) as readers,
        closing(Directory(site.settings, readers, clock=clock, deadline_seconds=60)) as directory,
    ):
        yield directory, clock


def joined(directory, asker, live=False):
    viewer = directory.identify(Caller("dev", asker, direct=True), lambda _: live).viewer
    return {one for one, member in viewer.chats["mattermost"].member_of.items() if member}


def test_a_channel_of_more_than_a_page_misses_nobody(chat, asking):
    directory, clock = asking
    names = [f"user{number}" for number in range(450)]
    for name in names:
        chat.join("acme/plans", name)
    assert all(joined(directory, chat.user_id(name)) for name in names[::45])
    assert not joined(directory, chat.user_id("joon"))
    chat.leave("acme/plans", "user0")
    clock.now += 60
    assert not joined(directory, chat.user_id("user0"))


def test_an_answer_that_an_event_overtook_is_not_kept(chat, asking):
    directory, _ = asking
    mina, plans = chat.user_id("mina"), chat.channel("acme/plans").id

    def answer_late(request):
        if request.path.endswith("/members"):
            chat.before_request = None
            answer = chat.respond(request)
            chat.leave(plans, "mina")
            directory.notice("mattermost", MembersChanged(plans, mina))
            return answer
        return None

    chat.before_request = answer_late
    assert joined(directory, mina) == {plans}
    assert joined(directory, mina) == set()


def test_old_memberships_stand_in_only_where_that_is_safe(deploy, chat):
    names = [f"acme/room{number}" for number in range(cache.MOST_RENEWED + 5)]
    rooms = [chat.add_channel(name, private=True) for name in names]
    for room in rooms[:3]:
        chat.join(room, "mina")
    site = deploy(chat.connection() + department(*(f"mattermost:{one}" for one in names)), chat.env)
    site.sync()
    clock, mina = Clock(), chat.user_id("mina")
    with (
        closing(Readers(storage_of(site.settings))) as readers,
        closing(Directory(site.settings, readers, clock=clock, deadline_seconds=60)) as directory,
    ):
        assert joined(directory, mina) == set(rooms[:3])
        chat.leave(rooms[0], "mina")
        clock.now += 60
        chat.requests.clear()
        assert joined(directory, mina) == set(rooms[1:3])
        assert len(chat.requests) < cache.MOST_RENEWED / 2
        chat.leave(rooms[1], "mina")
        directory.notice("mattermost", Gap())
        assert joined(directory, mina, live=True) == {rooms[2]}


def test_a_silent_platform_costs_one_deadline(site, chat):
    with closing(Readers(storage_of(site.settings))) as readers:
        directory = Directory(
            site.settings, readers, deadline_seconds=cache.SLOW_FAILURE_SECONDS + 0.2
        )
        chat.inject(["trickle"])
        chat.requests.clear()
        started = time.monotonic()
        for _ in range(2):
            caller = directory.identify(Caller("dev", chat.user_id("mina")))
            assert caller.viewer.standing == "unconfirmed asker"
        assert len(chat.requests) == 1 and time.monotonic() - started < 25
        directory.close()


def test_a_public_channel_known_only_from_an_export_is_open_to_all(deploy, tmp_path):
    export = tmp_path / "export"
    for listing, name in (("channels", "town"), ("groups", "plans")):
        (export / name).mkdir(parents=True)
        (export / f"{listing}.json").write_text(
            json.dumps([{"id": f"C{name.upper()}", "name": name}])
        )
        message = {"type": "message", "user": "U1", "text": "harbour", "ts": "1700000000.000100"}
        (export / name / "2023-11-14.json").write_text(json.dumps([message]))
    (export / "users.json").write_text("[]")
    site = deploy(department("slack:town", "slack:plans"))
    assert site.import_(export).stored == 2
    with closing(Registry(site.config)) as registry:
        for asker in (None, "UMINA"):
            assert sources(search(registry, asker, channel="CPLANS")) == {"slack:town"}


@pytest.mark.parametrize(
    ("people", "complaint"),
    [
        ('[people.a]\nemails = ["a"]', "no e-mail address"),
        ('[people.a]\naccounts = ["U1"]', "CONNECTION:ID"),
        ('[people.a]\naccounts = ["teams:U1"]', "names no chat connection"),
        ('[people.a]\nemails = ["a@example.com"]', "may be different people"),
        (
            '[people.a]\naccounts = ["slack:U1"]\n[people.b]\naccounts = ["slack:U1"]',
            "both a and b",
        ),
    ],
)
def test_an_unclear_person_is_refused(deploy, people, complaint):
    connections = "".join(
        f'[connections.{name}]\nurl = "https://chat.example.com"\ntoken_env = "T"\n'
        for name in ("mattermost", "slack")
    )
    with pytest.raises(UsageError, match=complaint):
        _ = deploy(f"{connections}{department()}{people}").settings


def test_people_gives_an_address_that_the_server_hides(site, chat, registry):
    chat.shows_email = False
    site.configure(site.config.read_text() + '[people.mina]\nemails = ["Mina.Kim@Example.com"]\n')
    with registry.live.current() as state:
        callers = (Caller("dev", chat.user_id(name)) for name in ("mina", "joon"))
        emails = [state.directory.identify(caller).viewer.emails for caller in callers]
    assert emails == [{"mina.kim@example.com"}, set()]


def test_the_command_line_sees_everything_and_previews_a_person(site, chat):
    def found(*flags):
        return sources(
            json.loads(site.cli("search", "harbour", "-d", "dev", "--json", *flags).stdout)
        )

    assert found() == found("--as", "@mina") == {TOWN, PLANS, NOTES}
    town = chat.channel("acme/town").id
    assert found("--as", "mina@example.com", "--channel", town) == {TOWN, NOTES}
    counted = site.cli("count", "purchase", "-d", "dev", "--as", "joon", "--json")
    assert json.loads(counted.stdout)["total"] == 0
    assert "Nothing open" in site.cli("read", chat.secret, "-d", "dev", "--as", "joon").stderr
    explained = site.cli("why", chat.secret, "-d", "dev", "--as", "joon").stdout
    assert "@joon on mattermost" in explained
    assert "not shown, because they are not a member" in explained


def test_why_gives_the_rule_for_each_source(site, chat):
    site.configure(site.config.read_text() + "[departments.sales]\n")

    def rules(written, asker, department="dev", channel=None):
        caller = caller_for(site.settings, department, asker, channel)
        verdicts = explain(site.settings, caller, written)["verdicts"]
        return [(one["rule"], one["shown"]) for one in verdicts]

    assert rules("mattermost:*", "mina") == [("member_direct", True), ("readable", True)]
    assert rules("mattermost:*", "") == [("no_asker", False), ("public", True)]
    assert rules(chat.secret, "mina", channel="elsewhere") == [("wrong_place", False)]
    assert rules(chat.secret, "nobody") == [("not_confirmed", False)]
    assert rules(chat.secret, "mina", "sales") == [("other_department", False)]
    with pytest.raises(NotFound):
        rules("nothing", "mina")


def test_me_is_the_account_that_the_asker_was_matched_with(chat, registry):
    assert sources(search(registry, "joon@example.com", author="me")) == {TOWN}


def test_doctor_names_what_keeps_people_from_their_sources(site, chat):
    def findings():
        return [one for one in examine(site.config, None) if "member" in one.subject + one.message]

    assert [one.status for one in findings()] == ["ok"]
    chat.leave("acme/town")
    chat.verifies_email = False
    site.configure(
        site.config.read_text()
        + chat.connection(type="mattermost").replace(".mattermost]", ".other]")
    )
    warnings = " ".join(one.message for one in findings() if one.status == "warning")
    assert "not in acme/town" in warnings and "does not verify" in warnings
    site.configure(department(NOTES))
    assert "person access" in [
        one.subject for one in examine(site.config, None) if one.status == "failed"
    ]
