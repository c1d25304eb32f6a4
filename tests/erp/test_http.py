import gzip
import json
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backscroll.erp import results
from backscroll.erp.executor import WORKER_NAME
from backscroll.erp.transport import MAX_ANSWER_BYTES
from backscroll.errors import BackscrollError, UsageError
from tests.support.erp import call, free_port
from tests.support.erp_servers import ScriptedErp
from tests.support.loopback import Response
from tests.support.programs import system_program

TEXT = "parameters.x = { max_length = 100 }\n"
AWKWARD = [*"'\"\\/?#&=%+;{}$() .한a", "{env.KEY}", "%2e", "' or 1 eq 1 or '"]


def test_a_result_holds_the_declared_fields_and_its_time(server, http_tools):
    server.answer = {"d": [{"name": "가", "cost": 1, "unit.": {"name": "kg"}}, {"name": "나"}]}
    result = call(http_tools('rows = "d"', fields='["name", "unit..name"]'))
    fetched_at = datetime.fromisoformat(result.pop("fetched_at"))
    assert fetched_at.utcoffset() == timedelta(hours=9)
    assert abs(datetime.now(UTC) - fetched_at) < timedelta(minutes=1)
    rows = [{"name": "가", "unit..name": "kg"}, {"name": "나", "unit..name": None}]
    assert result == {"rows": rows, "truncated": False, "cached": False}


@pytest.mark.parametrize(
    ("answer", "count", "truncated"),
    [
        ({"value": []}, 0, False),
        ({"value": {"name": "a"}}, 1, False),
        ({"value": [{"name": "a"}] * 30}, 30, False),
        ({"value": [{"name": "a"}] * 31}, 30, True),
        ({"value": [{"name": "a"}], "@odata.nextLink": "Items?$skip=1"}, 1, True),
        ({"value": [{"name": "a" * 9000}] * 30}, 24, True),
    ],
)
def test_a_result_says_when_it_was_cut(server, http_tools, answer, count, truncated):
    server.answer = answer
    result = call(http_tools('rows = "value"\nmax_rows = 30\nquery."$top" = "{limit}"'))
    assert (len(result["rows"]), result["truncated"]) == (count, truncated)
    assert server.requests[0].target == "/?$top=31"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp949"])
def test_an_answer_is_read_as_korean_systems_send_it(server, http_tools, encoding):
    body = '[{"name": "한빛\r\n상사"}, {"name": NaN}]'.encode(encoding)
    server.answer = Response(gzip.compress(body), headers={"Content-Encoding": "gzip"})
    assert call(http_tools())["rows"] == [{"name": "한빛\n상사"}, {"name": None}]


def test_an_argument_stays_data_everywhere(server, http_tools):
    tools = http_tools(
        TEXT
        + """
        path = "/api/n{x}n/Items('{x}')"
        query = { plain = "{x}", list = [["=", "{x}"]], "$filter" = "A eq 'a' and B eq '{x}'" }
        body = { whole = "{x}", part = ["{{{x}}}"], count = "{limit}" }""",
        KEY="fake-unused-key",
    )

    @settings(
        max_examples=80, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(st.sampled_from(AWKWARD), max_size=6).map(lambda parts: f"a{''.join(parts)}z"))
    def check(text):
        if re.search(r"[/\\;]\.\.?[/\\;]", text):
            return
        call(tools, x=text)
        request, literal = server.requests[-1], "'{}'".format(text.replace("'", "''"))
        segments = [unquote(segment) for segment in request.path.split("/")]
        assert segments == ["", "api", f"n{text}n", f"Items({literal})"]
        assert json.loads(request.query.pop("list")) == [["=", text]]
        assert request.query == {"plain": text, "$filter": f"A eq 'a' and B eq {literal}"}
        assert request.json() == {"whole": text, "part": [f"{{{text}}}"], "count": 21}

    check()


@pytest.mark.parametrize("text", ["..", ".", "../admin", "a/../../b", "..\\b", "..;", ""])
def test_an_argument_cannot_leave_its_place_in_a_path(server, http_tools, text):
    tools = http_tools('parameters.x = { max_length = 20, default = "" }\npath = "/items/{x}/a"')
    with pytest.raises(UsageError, match="cannot be empty"):
        call(tools, x=text)
    assert server.requests == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"error": "no such field", "value": []}, r"reported an error \(no such field\)"),
        ({"value": None}, "without rows"),
        ({"value": {"fault": "down"}}, "none of the tool's `fields`"),
        ("<html>Log in</html>", "did not answer in JSON"),
        ("[" * 100_000, "did not answer in JSON"),
        ('{"value": {"name": ' + "[" * 700 + "]" * 700 + "}}", "nested too deeply"),
        (Response({"value": []}, 500), "HTTP 500"),
        (Response("", 401), "check the credentials"),
        (Response("", 429), "quota"),
    ],
    ids=range(9),
)
def test_a_failure_is_never_an_empty_result(server, http_tools, answer, message):
    server.answer = answer
    with pytest.raises(BackscrollError, match=message) as caught:
        call(http_tools('rows = "value"', 'errors = ["error"]'))
    assert not isinstance(caught.value, UsageError)
    assert len(server.requests) == 1


def test_an_answer_that_breaks_off_is_a_failure(server, http_tools):
    server.inject(["cut"])
    with pytest.raises(BackscrollError, match="hung up"):
        call(http_tools())


@pytest.mark.parametrize("status", [200, 302])
@pytest.mark.parametrize("compressed", [False, True])
def test_an_oversized_answer_is_refused(server, http_tools, status, compressed):
    body, headers = b" " * MAX_ANSWER_BYTES + b"[]", {"Location": "/"}
    if compressed:
        body, headers = gzip.compress(body), headers | {"Content-Encoding": "gzip"}
    server.answer = Response(body, status, headers)
    with pytest.raises(BackscrollError, match="narrow the request"):
        call(http_tools())


def test_a_redirect_is_not_followed(server, http_tools):
    with ScriptedErp() as other:
        server.answer = Response("", 307, {"Location": other.origin})
        with pytest.raises(BackscrollError, match="redirects are never followed"):
            call(http_tools())
    assert other.requests == []


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_trickle_does_not_outlast_the_time_out(server, http_tools, start):
    def trickle(request):
        request.handler.wfile.write(start)
        while not server.closing.wait(0.02):
            request.handler.wfile.write(b" ")

    server.answer = trickle
    tools = http_tools("timeout_seconds = 0.3")
    with pytest.raises(BackscrollError, match=r"within 0\.3 seconds"):
        call(tools)
    # The request itself ends too, or a few such calls would take every worker for good.
    for worker in threading.enumerate():
        if worker.name == WORKER_NAME:
            worker.join(10)
            assert not worker.is_alive()


def test_a_private_certificate_needs_its_issuer(server, http_tools, tmp_path):
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=erp"
    options += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    subprocess.run([system_program("openssl"), *options.split()], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    server.use_tls(context)
    with pytest.raises(BackscrollError, match="no trusted certificate"):
        call(http_tools())
    assert call(http_tools("", 'ca_file = "ca.pem"'))["rows"] == [{"name": "한빛상사"}]


def test_check_says_how_little_it_knows_without_a_login(http_tools):
    assert "only calling a tool tests the credentials" in http_tools().check("erp")
    with pytest.raises(BackscrollError, match="could not be reached"):
        http_tools(url=f"http://127.0.0.1:{free_port()}").check("erp")


def test_nothing_is_cached_unless_declared(server, http_tools):
    tools = http_tools()
    assert [call(tools)["cached"] for _ in range(2)] == [False, False]
    assert len(server.requests) == 2


def test_a_cached_result_keeps_its_time_and_expires(server, http_tools, monkeypatch):
    tools = http_tools(TEXT + 'query.x = "{x}"\ncache_seconds = 60')
    first = call(tools, x="a", asker="kim")
    assert call(tools, x="a", asker="lee") == first | {"cached": True}
    first["rows"].clear()
    assert call(tools, x="a")["rows"]
    assert not call(tools, x="b")["cached"]
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 61)
    assert not call(tools, x="a")["cached"]


def test_one_asker_never_gets_anothers_cached_rows(server, http_tools):
    server.answer = lambda request: [{"name": request.query["owner"]}]
    tools = http_tools('query.owner = "{asker}"\ncache_seconds = 60')
    askers = ["kim", "lee"] * 8
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda asker: call(tools, asker=asker), askers))
    assert [answer["rows"][0]["name"] for answer in answers] == askers
    assert len(server.requests) == 2


def test_the_cache_is_bounded_and_holds_no_failure(server, http_tools, monkeypatch):
    monkeypatch.setattr(results, "MAX_CACHED_RESULTS", 2)
    tools = http_tools(TEXT + 'query.x = "{x}"\ncache_seconds = 60')
    server.inject(["503"])
    with pytest.raises(BackscrollError):
        call(tools, x="a")
    assert [call(tools, x=x)["cached"] for x in "abcca"] == [False, False, False, True, False]
    tools.close()
    assert not call(tools, x="a")["cached"]
