"""Naming channels, and what is said when the server cannot be read."""

import socket
from contextlib import closing

import pytest

from backscroll.config import MattermostConnection
from backscroll.connectors.mattermost.connector import MattermostConnector
from backscroll.errors import AccessLost, BackscrollError, SourceDeleted
from backscroll.records import Source
from tests.support.loopback import Response
from tests.support.mattermost import ApiError, MattermostServer


def connect(url, token, **keys):
    keys = {"type": "mattermost", "token_env": "MATTERMOST_TOKEN", "retries": 0} | keys
    return closing(MattermostConnector(MattermostConnection(url=url, **keys), token))


@pytest.fixture
def server():
    with MattermostServer("/chat") as server:
        server.add_team("acme", "Acme Korea")
        server.add_channel("acme/dev", "개발팀", private=True)
        server.add_channel("acme/qa", "QA/Release", joined=False)
        server.add_channel("acme/payroll", private=True, joined=False)
        server.archive(server.add_channel("acme/old", joined=False))
        server.add_channel("acme/town-square", "Town Square")
        server.add_channel("labs/town-square", "Town Square", joined=False)
        yield server


@pytest.fixture
def connector(server):
    with connect(server.url, server.token) as connector:
        yield connector


def names(sources):
    return [source.name for source in sources]


def complaint(url, token, **keys):
    """The one sentence that resolving gives, which must not withdraw the source."""
    with connect(url, token, **keys) as connector, pytest.raises(BackscrollError) as caught:
        connector.resolve("acme/dev")
    message = str(caught.value)
    assert not isinstance(caught.value, AccessLost)
    assert ". " not in message and "; " in message and token not in message
    return message


def test_every_way_to_name_a_channel(server, connector):
    channel = server.channel("acme/dev").id
    post = server.post(channel, "hello")
    source = Source("mattermost", channel, "acme/dev", "개발팀", f"{server.url}/acme/pl/")
    for path in (
        "acme/dev",
        "ACME/Dev",
        "dev",
        "~dev",
        "개발팀",
        "acme/개발팀",
        "acme korea/개발팀",
        channel,
        f"{server.url}/acme/channels/dev",
        f"{server.url}/acme/channels/dev/{post}?view=1",
        f"{server.url}/acme/channels/{channel}",
        f"{server.url}/acme/pl/{post}",
    ):
        assert connector.resolve(path) == [source], path


def test_unjoined_and_archived_public_channels_can_be_named(server, connector):
    assert names(connector.resolve(server.channel("acme/qa").id)) == ["acme/qa"]
    assert names(connector.resolve("QA/Release")) == ["acme/qa"]
    assert names(connector.resolve("acme/old")) == ["acme/old"]


def test_a_name_that_looks_like_an_id(server, connector):
    server.add_channel("acme/" + "a" * 26, "영업")
    assert connector.resolve("a" * 26)[0].title == "영업"


def test_an_ambiguous_name_lists_the_candidates(connector):
    with pytest.raises(BackscrollError, match="acme/town-square, labs/town-square") as caught:
        connector.resolve("Town Square")
    assert not isinstance(caught.value, AccessLost)


def test_an_id_that_no_channel_has(connector):
    with pytest.raises(SourceDeleted, match="permanently deleted, or the id is wrong"):
        connector.resolve("z" * 26)


@pytest.mark.parametrize("path", ["acme/nope", "acme/payroll", "https://[", "x/../y"])
def test_an_unknown_or_closed_channel(connector, path):
    with pytest.raises(AccessLost, match=r"@backscroll no channel .*add that account"):
        connector.resolve(path)


def test_patterns_match_public_channels_alone(connector):
    assert names(connector.resolve("acme/*")) == ["acme/old", "acme/qa", "acme/town-square"]
    assert names(connector.resolve("*/town-*")) == ["acme/town-square", "labs/town-square"]
    assert connector.resolve("acme/dev*") == []


def test_patterns_leave_out_what_the_server_closes(server, connector):
    server.compliance = True
    assert names(connector.resolve("acme/*")) == ["acme/town-square"]


def test_patterns_leave_out_closed_archives(server, connector):
    server.archives_readable = False
    assert names(connector.resolve("acme/*")) == ["acme/qa", "acme/town-square"]


def test_a_pattern_sees_past_the_first_page_of_channels(server, connector):
    for number in range(450):
        server.add_channel(f"acme/room-{number}", joined=False)
    assert len(connector.resolve("acme/room-*")) == 450
    assert len(server.requests) < 15


def test_direct_and_group_messages_cannot_be_named(server, connector):
    direct = server.add_direct("backscroll", "mina")
    group = server.add_direct("backscroll", "mina", "joon")
    link = f"{server.url}/acme/pl/{server.post(direct, 'psst')}"
    for path in (direct, group, link, f"{server.url}/acme/messages/@mina"):
        with pytest.raises(AccessLost, match="never indexed"):
            connector.resolve(path)
    with pytest.raises(AccessLost):
        connector.resolve("backscroll, mina, joon")
    assert names(connector.available()) == [
        "acme/dev",
        "acme/old",
        "acme/qa",
        "acme/town-square",
        "labs/town-square",
    ]


def test_check_says_who_we_are(server, connector):
    assert connector.check() == f"@backscroll at {server.url}, in acme, labs"
    with (
        connect(server.url, server.add_bot("new")) as lonely,
        pytest.raises(BackscrollError, match="@new is in no team"),
    ):
        lonely.check()


@pytest.mark.parametrize("ending", ["/", "/api/v4", "/api/v4/"])
def test_addresses_and_tokens_as_people_paste_them(server, ending):
    with connect(server.url + ending, f" {server.token}\n") as connector:
        assert connector.resolve("dev")[0].link_base == f"{server.url}/acme/pl/"


def test_links_use_the_public_address(server):
    with connect(server.url, server.token, site_url="https://chat.example.com/") as connector:
        assert connector.resolve("dev")[0].link_base == "https://chat.example.com/acme/pl/"


def test_netrc_does_not_replace_the_token(connector, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password fake")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert names(connector.resolve("dev")) == ["acme/dev"]


@pytest.mark.parametrize("token", ["wrong-fake", "가짜", "two\nlines"])
def test_a_wrong_token(server, token):
    assert "token in MATTERMOST_TOKEN" in complaint(server.url, token)


def test_an_unreachable_server():
    with socket.socket() as deaf:  # bound, so that the port is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        assert "Cannot reach" in complaint(f"http://127.0.0.1:{deaf.getsockname()[1]}", "fake")


def test_a_silent_server_is_waited_for_once(server):
    server.inject(["timeout"])
    with connect(server.url, server.token, timeout_seconds=0.1) as connector:
        for path in ("acme/dev", "acme/qa"):
            with pytest.raises(BackscrollError, match=r"did not answer within 0\.1 seconds"):
                connector.resolve(path)
    assert len(server.requests) == 1


def test_an_address_that_is_no_mattermost(server):
    for url in (server.origin, f"{server.url}/acme/channels/dev"):
        assert "does not answer as Mattermost" in complaint(url, server.token)
    server.before_request = lambda _: Response({"hello": "world"})
    assert "does not answer as Mattermost" in complaint(server.url, server.token)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Response("<html>Forbidden</html>", 403), "proxy or firewall"),
        (Response({"message": "Forbidden"}, 403), "proxy or firewall"),
        (Response("", 302, {"Location": "/login?state=x"}), "redirects to http://127.0.0.1;"),
        (Response("<html>Bad gateway</html>", 502), "HTTP 502"),
        (ApiError(403, "api.context.mfa_required.app_error").response, "multi-factor"),
    ],
)
def test_other_answers(server, answer, words):
    server.before_request = lambda _: answer
    assert words in complaint(server.url, server.token)


def test_rate_limits_are_waited_out(server, monkeypatch):
    waits = []
    monkeypatch.setattr("backscroll.retrying.time.sleep", waits.append)
    server.rate_limited = lambda: Response("limit exceeded", 429, {"Retry-After": "7"})
    server.inject(["429", "429"])
    with connect(server.url, server.token, retries=2) as connector:
        assert names(connector.resolve("acme/dev")) == ["acme/dev"]
    assert waits == [7, 7]
