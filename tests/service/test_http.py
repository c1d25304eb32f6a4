import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.company import DEPARTMENTS, TOKENS, call, request


def items(answer):
    status, result = answer
    assert status == 200, result
    return [item for hit in result["hits"] for item in hit["items"]]


def code(answer):
    status, result = answer
    assert set(result) == {"error"} and set(result["error"]) == {"code", "message", "message_code"}
    return status, result["error"]["code"]


@pytest.fixture
def posts(company):
    posts = {name: company.say(name, f"walrus in {name}") for name in company.channels}
    company.sync()
    return posts


@pytest.fixture
def url(company, posts):
    with company.site.serve() as url:
        yield url


def test_the_routes_keep_their_contract(company, posts, url):
    assert request(url, "/healthz") == (200, {"status": "ok"})
    tools = request(url, "/v1/tools", token=TOKENS["dev"])[1]["tools"]
    assert [tool["name"] for tool in tools] == ["rag_search", "rag_read", "rag_count"]
    assert tools[1]["parameters"]["required"] == ["ref"]

    served = call(url, "dev", query="walrus", author=None)[1]
    printed = json.loads(company.site.cli("search", "walrus", "-d", "dev", "--json").stdout)
    assert served | {"now": ""} == printed | {"now": ""} and len(served["hits"]) == 2

    for path, body in (("/v1/tools", None), ("/v1/tools/rag_search", {}), ("/mcp", {})):
        for token in (None, "wrong", TOKENS["dev"][:-1], "é"):
            assert code(request(url, path, body, token=token)) == (401, "unauthorized")
    assert (
        code(call(url, "dev", "erp_stock")) == code(request(url, "/v1/other")) == (404, "not_found")
    )
    finance = call(url, "finance", query="walrus")[1]["hits"][0]["ref"]
    assert items(call(url, "finance", "rag_read", ref=finance)) == [posts["finance"]]
    assert call(url, "dev", "rag_read", ref=finance) == call(url, "dev", "rag_read", ref="gone")
    assert code(call(url, "dev", "rag_read", ref=finance)) == (404, "not_found")


def test_bad_input_is_refused_clearly_and_odd_text_is_searched(posts, url):
    bad = [
        *({"department": "finance"}, {"channel": "x"}, {"limit": 101}, {"limit": 0}),
        *({"max_chars": 50_001}, {"kind": "mail"}, {"after": "soon"}, {"query": "a" * 2001}),
        *({"query": ["a"]}, {"cursor": "x"}, {"query": None}, {"\ud800": 1}),
    ]
    path, token = "/v1/tools/rag_search", TOKENS["dev"]
    for body in (*({"query": "walrus"} | one for one in bad), b"{", b"[]", b"\xff", b"[" * 50_000):
        assert code(request(url, path, body, token=token)) == (422, "invalid_argument"), body
    assert code(request(url, path, b" " * 70_000, token=token)) == (413, "too_large")
    for odd in ('"', "NEAR(", "*", "😀", "\0", "a:b OR -c", "'; DROP TABLE chunks; --", "%s {0}"):
        assert posts["dev"] in items(call(url, "dev", query=f"{odd} walrus"))
        assert call(url, "dev", query=odd, author=odd, source=odd)[0] == 200
        assert call(url, "dev", "rag_read", ref=odd)[0] == 404
    for field in ("query", "author", "source", "after", "cursor"):
        assert call(url, "dev", **{"query": "walrus", field: "\ud800"})[0] in (200, 422)


def test_the_channel_header_opens_only_that_restricted_source(company, posts, url):
    inside = {"Backscroll-Channel": company.channels["board"]}
    assert posts["board"] in items(call(url, "finance", query="walrus", headers=inside))
    assert posts["board"] not in items(call(url, "finance", query="walrus"))
    assert posts["board"] not in items(call(url, "sales", query="walrus", headers=inside))


def test_the_configuration_and_the_index_are_followed_without_a_restart(company, posts, url):
    site = company.site
    assert posts["dev"] in items(call(url, "sales", query="walrus"))
    site.configure(company.toml(departments=DEPARTMENTS.replace('reads = ["dev"]', "")))
    assert items(call(url, "sales", query="walrus")) == [posts["sales"]]

    company.chat.delete(posts["sales"])
    later = company.say("sales", "walrus again")
    assert site.cli("sync").returncode == 0
    assert items(call(url, "sales", query="walrus")) == [later]

    site.config.write_text("[departments")
    assert "has an error" in call(url, "sales", query="walrus")[1]["warnings"][-1]
    site.configure(company.toml(), company.env | {"SALES_TOKEN": "fake-rotated"})
    assert call(url, "sales", query="walrus")[0] == 401
    assert request(url, "/v1/tools", token="fake-rotated")[0] == 200


def test_one_departments_rate_limit_spares_the_others(company, posts, url):
    company.site.configure(company.toml(tables="[service]\nrequests_per_minute = 3"))
    answers = [call(url, "dev", query="walrus") for _ in range(4)]
    assert [status for status, _ in answers] == [200, 200, 200, 429]
    assert "requests_per_minute" in answers[-1][1]["error"]["message"]
    assert call(url, "sales", query="walrus")[0] == 200


def test_concurrent_callers_each_keep_their_scope(posts, url):
    expected = {"dev": {"dev", "town-square"}, "sales": {"sales", "dev"}, "finance": {"finance"}}
    departments = list(expected) * 30
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda name: call(url, name, query="walrus"), departments)
        for name, answer in zip(departments, answers, strict=True):
            assert set(items(answer)) == {posts[channel] for channel in expected[name]}


def test_calls_are_audited_after_redaction_and_never_logged(company, posts, url):
    site, secret = company.site, "ghp_" + "a1B2" * 9
    asker = {"Backscroll-Asker": "%EB%AF%BC%EC%88%98", "Backscroll-Channel": "c1"}
    hit = call(url, "finance", query=f"walrus {secret}", headers=asker)[1]["hits"][0]
    call(url, "dev", "rag_read", ref=hit["ref"])
    refused, answered = json.loads(site.cli("audit", "--json").stdout)["calls"]
    assert (refused["department"], refused["outcome"], refused["refs"]) == ("dev", "not_found", [])
    assert answered | {"time": ""} == {
        **{"time": "", "department": "finance", "asker": "민수", "channel": "c1"},
        **{"outcome": "weak", "rule": "department"},
        **{"tool": "rag_search", "arguments": {"query": "walrus [redacted]"}, "refs": [hit["ref"]]},
    }
    assert not site.holding(secret)
    assert "민수 through finance" in site.cli("forget", hit["url"]).stdout
    log = site.log.read_text()
    assert not [text for text in ("walrus", secret, *company.env.values()) if text in log]


def test_a_count_is_the_commands_knows_the_asker_and_is_audited(company, posts, url):
    asker = {"Backscroll-Asker": company.chat.user_id("minsu")}
    served = call(url, "dev", "rag_count", query="walrus", author="me", by="source", headers=asker)
    command = ("count", "walrus", "-d", "dev", "--author", "me", "--as", "minsu", "--by", "source")
    printed = json.loads(company.site.cli(*command, "--json").stdout)
    assert served[1] | {"now": ""} == printed | {"now": ""} and printed["total"] == 2
    assert "Total: 2 " in company.site.cli(*command).stdout
    (audited,) = json.loads(company.site.cli("audit", "--json").stdout)["calls"]
    assert (audited["tool"], audited["refs"]) == ("rag_count", printed["refs"])


def test_old_calls_leave_the_audit_log(company, posts):
    site = company.site
    with site.serve() as url:
        call(url, "dev", query="zyzzyva")
    assert site.holding("zyzzyva") in (["audit.sqlite"], ['"backscroll_audit".calls'])
    site.configure(company.toml(tables="[service]\naudit_days = 0"))
    with site.serve() as url:
        call(url, "dev", query="zyzzyva")
        assert site.holding("zyzzyva") == []


def test_serve_refuses_to_start_wrongly(company, url):
    site = company.site
    taken = site.cli("serve", "--port", url.rpartition(":")[2])
    assert taken.returncode == 1 and "change --port" in taken.stderr
    site.configure(company.toml(), company.env | {"SALES_TOKEN": TOKENS["dev"]})
    shared = site.cli("serve", "--port", "0")
    assert shared.returncode == 2 and "same token" in shared.stderr
    assert TOKENS["dev"] not in shared.stderr


def test_serve_answers_by_keyword_when_the_embedding_key_is_unusable(company, posts):
    embedding = f'[embedding]\nmodel = "m"\nbase_url = "{company.chat.url}"\napi_key_env = "KEY"'
    company.site.configure(company.toml(tables=embedding), company.env | {"KEY": "가짜 키"})
    with company.site.serve() as url:
        answer = call(url, "finance", query="walrus")
    assert items(answer) == [posts["finance"]] and "KEY holds" in str(answer[1]["warnings"])
