import base64
import logging
import traceback
from urllib.parse import parse_qsl

import pytest

from backscroll.errors import BackscrollError, UsageError
from tests.support.erp import call
from tests.support.erp_servers import ScriptedErp
from tests.support.loopback import Response

KEY = "fake key/+&%="
ROWS = [{"name": "한빛상사"}]


def test_oauth2_client_credentials(server, http_tools):
    with ScriptedErp() as issuer:
        issuer.answer = lambda _: {"access_token": f"fake-token-{len(issuer.requests)}"}
        server.answer = lambda request: (
            ROWS if request.headers["Authorization"] == "Bearer fake-token-2" else Response("", 401)
        )
        connection = f"""
            headers.Authorization = "Bearer {{token}}"
            [[erp.connections.erp.login]]
            url = "{issuer.origin}/token"
            form = {{ grant_type = "client_credentials", client_secret = "{{env.KEY}}" }}
            keep.token = "access_token" """
        assert call(http_tools("", connection, KEY=KEY))["rows"] == ROWS
    request = issuer.requests[-1]
    assert (request.path, request.headers["Authorization"]) == ("/token", None)
    assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
    form = dict(parse_qsl(request.body.decode()))
    assert form == {"grant_type": "client_credentials", "client_secret": KEY}


def test_login_cookies_are_sent_afterwards_as_sap_business_one_wants(server, http_tools):
    def answer(request):
        if request.path == "/b1s/v2/Login":
            cookies = {
                "Set-Cookie": "B1SESSION=fake-id;HttpOnly",
                "set-cookie": "ROUTEID=.n1;path=/",
            }
            return Response({"SessionTimeout": 30}, headers=cookies)
        cookies = set(request.headers.get("Cookie", "").split("; "))
        return ROWS if cookies == {"B1SESSION=fake-id", "ROUTEID=.n1"} else Response("", 401)

    server.answer = answer
    login = 'login = [{ path = "/Login", body.Password = "{env.KEY}" }]'
    tools = http_tools('path = "/Items"', login, url=f"{server.origin}/b1s/v2/", KEY=KEY)
    assert call(tools)["rows"] == ROWS


def test_a_session_is_renewed_only_once_a_call(server, http_tools):
    server.answer = lambda request: Response("", 204 if request.path == "/Login" else 401)
    with pytest.raises(BackscrollError, match="HTTP 401"):
        call(http_tools("", 'login = [{ path = "/Login", body = {} }]'))
    assert [request.path for request in server.requests] == ["/Login", "/"] * 2


@pytest.mark.parametrize(("zone", "message"), [("a/../b", "another host"), (None, "gave no `z`")])
def test_a_logins_answer_cannot_choose_the_address(server, http_tools, zone, message):
    server.answer = {"z": zone}
    login = f'login = [{{ url = "{server.origin}", keep.zone = "z" }}]'
    with pytest.raises(BackscrollError, match=message):
        call(http_tools("", login, url=server.origin + "/{zone}"))
    assert len(server.requests) == 1


def test_netrc_does_not_replace_a_declared_header(server, http_tools, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password fake")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    header = 'headers.Authorization = "Basic {env.WHO:env.KEY|base64}"'
    call(http_tools("", header, WHO="봇", KEY=KEY))
    encoded = base64.b64encode(f"봇:{KEY}".encode()).decode()
    assert server.requests[0].headers["Authorization"] == f"Basic {encoded}"


def test_a_missing_secret_is_not_the_callers_mistake(http_tools):
    with pytest.raises(BackscrollError, match="ERP_KEY is not set") as caught:
        call(http_tools("", 'headers.Key = "{env.ERP_KEY}"'))
    assert not isinstance(caught.value, UsageError)


@pytest.mark.parametrize("outcome", ["row", "error", "cut", "timeout", "bad header"])
def test_no_credential_reaches_a_result_an_error_or_a_log(server, http_tools, caplog, outcome):
    def answer(request):
        if request.path == "/Login":
            token = "fake-token" + "\n" * (outcome == "bad header")
            return Response({"token": token}, headers={"Set-Cookie": "id=fake-cookie"})
        echo = [KEY, request.headers["Key"], request.headers["Cookie"], request.target]
        return {"name" if outcome == "row" else "error": " ".join(echo)}

    caplog.set_level(logging.DEBUG)
    server.answer = answer
    server.inject([None, outcome if outcome in ("cut", "timeout") else None])
    connection = """
        headers.Key = "{env.KEY:token|base64} {token}"
        query = { session = "{token}", key = "{env.KEY}" }
        errors = ["error"]
        login = [{ path = "/Login", body.key = "{env.KEY}", keep.token = "token" }]"""
    timeout = "timeout_seconds = 1" if outcome == "timeout" else ""
    try:
        shown = str(call(http_tools(timeout, connection, KEY=KEY)))
        assert outcome == "row"
    except BackscrollError as error:
        shown = "".join(traceback.format_exception(error))
        assert "session=" not in shown
    assert ("***" in shown) == (outcome in ("row", "error"))
    for trace in ("fake", base64.b64encode(KEY.encode()).decode()[:12]):
        assert trace not in shown + caplog.text
