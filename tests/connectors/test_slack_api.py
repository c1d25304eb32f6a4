"""Finding channels, and the transport: retries, downloads and where the token may go."""

import io
import logging
import time

import pytest
from ruamel.yaml import YAML

from backscroll.config import SlackConnection
from backscroll.connectors.slack.api import FILE_HOSTS, Api
from backscroll.connectors.slack.connector import SlackConnector
from backscroll.connectors.web import may_receive_token
from backscroll.errors import AccessLost, BackscrollError, Unreadable
from tests.support.loopback import LoopbackServer, Response
from tests.support.shared import CHECKOUT
from tests.support.slack import TOKEN, SlackServer


class Elsewhere(LoopbackServer):
    def respond(self, request):
        return Response("served elsewhere")


@pytest.fixture
def slack():
    with SlackServer() as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(time, "sleep", seconds.append)
    return seconds


def settings(slack, **options):
    return SlackConnection(type="slack", token_env="SLACK_TOKEN", url=slack.url, **options)


@pytest.fixture
def api(slack):
    api = Api(settings(slack, timeout_seconds=1), TOKEN)
    yield api
    api.close()


def connector(slack, token=TOKEN):
    return SlackConnector(settings(slack), token)


def downloaded(api, file):
    out = io.BytesIO()
    api.download(file, out)
    return out.getvalue()


def test_a_channel_is_found_by_name_id_or_url(slack):
    slack.page_cap, slack.empty_pages = 1, True
    slack.add_channel("general")
    channel = slack.add_channel("영업-Team", private=True)
    urls = (
        f"https://acme.slack.example/archives/{channel.id}/p1",
        f"https://x/client/T1/{channel.id}",
    )
    for path in ("영업-team", "#영업-Team", channel.id, *urls):
        [source] = connector(slack).resolve(path)
        assert (source.id, source.name, source.public) == (channel.id, "영업-Team", False)
        assert source.link_base == f"https://acme.slack.example/archives/{channel.id}/"
    for path in ("nowhere", "C99999999"):
        with pytest.raises(AccessLost):
            connector(slack).resolve(path)


def test_a_pattern_gives_readable_public_channels(slack):
    slack.add_channel("eng-web")
    slack.add_channel("eng-secret", private=True)
    slack.add_channel("eng-unjoined", member=False)
    assert [each.name for each in connector(slack).resolve("eng-*")] == ["eng-web"]
    slack.is_bot = False
    assert [each.name for each in connector(slack).resolve("eng-*")] == ["eng-web", "eng-unjoined"]


def test_a_bot_is_known_by_its_token_too(slack, monkeypatch):
    monkeypatch.setattr("tests.support.slack.TOKEN", "xoxb-fake")
    slack._auth_test = lambda _: {"user_id": "UBOT"}
    slack.add_channel("unjoined", member=False)
    assert connector(slack, "xoxb-fake").resolve("*") == []


def test_a_missing_scope_is_not_a_lost_channel(slack):
    slack.add_channel("general")
    slack.add_channel("secret", private=True)
    slack.scopes.remove("groups:read")
    assert connector(slack).resolve("general")
    with pytest.raises(BackscrollError, match="groups:read") as caught:
        connector(slack).resolve("secret")
    assert not isinstance(caught.value, AccessLost)


def test_check_names_what_falls_short(slack):
    slack.add_channel("general")
    slack.post("general", "hello")
    manifest = YAML(typ="safe").load(CHECKOUT / "config" / "slack-manifest.yaml")
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == slack.scopes
    assert connector(slack).check() == "bot backscroll in Acme"
    with pytest.raises(BackscrollError, match="SLACK_TOKEN"):
        connector(slack, "fake-wrong-token").check()
    slack.errors["conversations.replies"] = "not_allowed_token_type"
    with pytest.raises(BackscrollError, match="use a user token"):
        connector(slack).check()
    slack.scopes.remove("files:read")
    with pytest.raises(BackscrollError, match="files:read"):
        connector(slack).check()


def test_faults_are_retried(slack, api, waits):
    slack.inject(["500", "502", "timeout", "cut"])
    assert api.call("auth.test")["team"] == "Acme"
    file = slack.upload("a.txt", "x" * 300_000)
    slack.inject(["cut", "429", "504"])
    assert downloaded(api, file) == b"x" * 300_000
    slack.errors["auth.test"] = "internal_error"
    with pytest.raises(BackscrollError, match="internal_error"):
        api.call("auth.test")
    assert len(waits) == 4 + 3 + 4


@pytest.mark.parametrize("fault", ["trickle", "trickle-headers"])
def test_a_trickling_answer_meets_the_deadline(slack, fault):
    api, file = (
        Api(settings(slack, timeout_seconds=0.3, retries=0), TOKEN),
        slack.upload("a", "x" * 999),
    )
    slack.inject([fault, fault])
    with pytest.raises(BackscrollError, match="did not answer"):
        api.call("auth.test")
    with pytest.raises(BackscrollError, match="download failed"):
        downloaded(api, file)
    api.close()


def test_rate_limits_are_waited_out_as_told(slack, api, waits):
    slack.rate_limited = lambda: Response({"ok": False}, 429, {"retry-after": "37"})
    slack.inject(["429"] * 8)
    assert api.call("auth.test")["ok"]
    assert waits == [37] * 8
    slack.inject(["429"] * 100)
    with pytest.raises(BackscrollError, match="rate limiting"):
        api.call("auth.test")


def test_responses_stay_out_of_the_log(api, caplog):
    with caplog.at_level(logging.DEBUG):
        assert api.call("users.list")["members"]
    assert "mina" not in caplog.text


@pytest.mark.parametrize("name", ["a.txt", "a.html", "sizeless.html", "canvas"])
def test_a_login_page_is_a_missing_scope_but_a_real_page_is_not(slack, api, name):
    file = slack.upload(name, "<html>회의록</html>")
    if name == "sizeless.html":
        del file["size"]
    if name == "canvas":
        file |= {"filetype": "quip", "mimetype": "text/html", "size": 3}
    assert downloaded(api, file) == "<html>회의록</html>".encode()
    slack.scopes.remove("files:read")
    with pytest.raises(BackscrollError, match=r"missing scope.*files:read"):
        downloaded(api, file)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a.pdf", True),
        ("https://FILES.slack.com/a", True),
        ("https://proxy.example:8443/files/a", True),
        ("https://proxy.example/files/a", False),
        ("http://proxy.example:8443/files/a", False),
        ("http://files.slack.com/a", False),
        ("https://files.slack.com:444/a", False),
        ("https://files.slack.com.other.example/a", False),
        ("https://files.slack.com@other.example/a", False),
        ("https://other.example\\@files.slack.com/a", False),
        ("https://other.example/files.slack.com", False),
        ("https://[", False),
        ("", False),
    ],
)
def test_which_hosts_may_receive_the_token(url, allowed):
    assert may_receive_token(url, FILE_HOSTS, "https://proxy.example:8443/api/") is allowed


def test_the_token_never_reaches_another_server(slack, api):
    with Elsewhere() as other:
        with pytest.raises(Unreadable):
            downloaded(api, slack.upload("a.txt", "text", url_private=other.origin + "/a"))
        assert other.requests == []

        file, target = slack.upload("b.txt", ""), slack.upload("c.txt", "moved")
        slack.content[file["id"]] = Response("", 302, {"Location": target["url_private"]})
        assert downloaded(api, file) == b"moved"
        slack.content[file["id"]] = away = Response("", 302, {"Location": other.origin + "/b"})
        assert downloaded(api, file) == b"served elsewhere"

        slack.respond = lambda _: away
        with pytest.raises(BackscrollError):
            Api(settings(slack, retries=0), TOKEN).call("auth.test")
        assert [request.headers["Authorization"] for request in other.requests] == [None, None]
