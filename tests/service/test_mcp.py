import json
import signal
from subprocess import PIPE

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.company import TOKENS, request
from tests.support.deployment import COMMAND


@pytest.fixture
def posts(company):
    posts = {name: company.say(name, f"walrus in {name}") for name in company.channels}
    company.sync()
    return posts


async def check_finance(client, posts):
    tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["rag_search", "rag_read", "rag_count"]
    found = await client.call_tool("rag_search", {"query": "walrus"})
    (hit,) = found.structured_content["hits"]
    assert hit["items"] == [posts["finance"]]
    assert json.loads(found.content[0].text) == found.structured_content
    assert not (await client.call_tool("rag_read", {"ref": hit["ref"]})).is_error
    counted = await client.call_tool("rag_count", {"query": "walrus", "author": "민수"})
    assert counted.structured_content["refs"] == [hit["ref"]]
    for name, arguments, code in (
        ("rag_count", {"mentions": "me"}, "invalid_argument"),
        ("rag_read", {"ref": posts["board"]}, "not_found"),
        ("rag_read", {"ref": posts["dev"]}, "not_found"),
        ("rag_search", {"query": "walrus", "department": "dev"}, "invalid_argument"),
    ):
        refused = await client.call_tool(name, arguments)
        assert refused.is_error and refused.structured_content["error"]["code"] == code


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http_where_no_header_opens_a_restricted_source(company, posts, mode):
    headers = {
        "Authorization": f"Bearer {TOKENS['finance']}",
        "Backscroll-Channel": company.channels["board"],
    }

    async def talk(url):
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            await check_finance(client, posts)

    with company.site.serve() as url:
        anyio.run(talk, url)


def test_a_foreign_origin_is_refused_even_with_a_token(company):
    def status(origin, **headers):
        headers |= {"Origin": origin, "Accept": "application/json, text/event-stream"}
        headers |= {"Content-Type": "application/json"}
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return request(url, "/mcp", ping, token=TOKENS["dev"], headers=headers)[0]

    with company.site.serve() as url:
        for origin in ("https://evil.example", "null", "http://localhost.evil.example", "http://["):
            assert status(origin) == 403
        assert status("http://rebound.example:80", Host="rebound.example:80") == 403
        assert status(url) == status("http://localhost:6274") == 200


def test_over_stdio(company, posts):
    arguments = [*COMMAND[1:], "mcp", "-d", "finance", "--config", str(company.site.config)]

    async def talk():
        async with Client(StdioServerParameters(command=COMMAND[0], args=arguments)) as client:
            await check_finance(client, posts)

    anyio.run(talk)


def test_ctrl_c_ends_it_while_it_waits_for_input(company):
    with company.site.start("mcp", "-d", "dev", stdin=PIPE, stdout=PIPE, stderr=PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == -signal.SIGINT and server.stderr.read() == b""
