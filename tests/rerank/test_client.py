import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from backscroll.config import Settings
from backscroll.errors import BackscrollError
from backscroll.rerank.client import MAX_REPLY_BYTES, RerankClient
from tests.support.loopback import Response
from tests.support.rerankers import PATHS, RerankServer

PASSAGES = ["lunch menu", "환불 규정 refund policy", "refund"]


def client(server, secrets=None, top="", **keys):
    values = tomllib.loads(f"{top}\n[departments.dev]\n{server.table(**keys)}")
    return closing(RerankClient(Settings.build(values, Path("backscroll.toml"), secrets or {})))


@pytest.mark.parametrize("api", PATHS)
def test_each_api_gives_scores_in_the_order_sent(api):
    with (
        RerankServer(api, api_key="k3y") as server,
        client(server, {"RERANK_KEY": "k3y"}, api_key_env="RERANK_KEY") as reranker,
    ):
        assert reranker.score("refund policy", PASSAGES) == [0, 0.2, 0.1]
        server.requests.clear()
        assert reranker.score("환불", PASSAGES) == [0, 0.1, 0]
        assert reranker.score("refund", []) == []
        assert len(server.requests) == 1


@pytest.mark.parametrize("api", ["vllm", "llama.cpp", "tei"])
def test_passages_too_long_for_the_model_are_still_scored(api):
    with RerankServer(api, max_chars=700) as server, client(server) as reranker:
        assert reranker.score("refund " * 200, ["lunch", "refund " + "가" * 1400]) == [0, 0.1]


def test_another_server_may_take_over_the_address():
    with RerankServer("tei") as server, client(server) as reranker:
        for server.api in ("tei", "vllm", "tei"):
            assert reranker.score("refund", PASSAGES) == [0, 0.1, 0.1]


def test_the_query_and_the_passages_are_redacted():
    with RerankServer() as server, client(server, top="redact = ['PRJ-\\d+']") as reranker:
        reranker.score("who has PRJ-77", ["PRJ-77 is here", "password: hunter2-Xy9!"])
        sent = server.requests[0].body
    assert b"is here" in sent and b"PRJ-77" not in sent and b"hunter2" not in sent


def rows(*pairs):
    return {"results": [{"index": index, "relevance_score": score} for index, score in pairs]}


@pytest.mark.parametrize(
    "body",
    [
        "<html>Sign in</html>",
        {"error": "busy"},
        {"results": None},
        [0.1, 0.2],
        rows((0, 1)),
        rows((0, 1), (0, 2)),
        rows((0, 1), (2, 2)),
        rows((0, 1), (1, 2), (1, 3)),
        rows((0, 1), (1, None)),
        rows((0, 1), (1, "high")),
        rows((0, 1), (1, float("nan"))),
        pytest.param("[" * 100_000, id="nested"),
        pytest.param(" " * (MAX_REPLY_BYTES + 1), id="endless"),
    ],
)
def test_an_answer_without_one_score_for_each_passage_is_refused(body):
    with RerankServer() as server, client(server) as reranker:
        server.reply = Response(body)
        with pytest.raises(BackscrollError, match="a score for each passage"):
            reranker.score("q", ["a", "b"])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("timeout", "within 0.2 seconds"),
        ("trickle", "within 0.2 seconds"),
        ("trickle-headers", "within 0.2 seconds"),
        ("cut", "cannot be reached"),
        ("429", "limiting requests"),
        ("404", "check `url`"),
        ("503", "failing with HTTP 503"),
    ],
)
def test_a_failure_is_named_and_the_next_call_works(fault, said):
    seconds = 0.2 if "seconds" in said else 30
    with RerankServer() as server, client(server, timeout_seconds=seconds) as reranker:
        server.inject([fault])
        with pytest.raises(BackscrollError, match=said):
            reranker.score("refund", PASSAGES)
        if seconds > 1:
            assert reranker.score("refund", PASSAGES) == [0, 0.1, 0.1]


@pytest.mark.parametrize("key", ["wr0ng", "wr0ng\n키", ""])
def test_a_bad_key_is_named_by_its_variable_only(key):
    with (
        RerankServer(api_key="k3y") as server,
        client(server, {"RERANK_KEY": key}, api_key_env="RERANK_KEY") as reranker,
        pytest.raises(BackscrollError, match="RERANK_KEY") as raised,
    ):
        reranker.score("refund", PASSAGES)
    assert "wr0ng" not in str(raised.value)


def test_a_redirect_takes_no_text_elsewhere():
    with RerankServer() as server, RerankServer() as other, client(server) as reranker:
        server.reply = Response("", 307, {"Location": other.url})
        with pytest.raises(BackscrollError, match="HTTP 307"):
            reranker.score("refund", PASSAGES)
        assert other.requests == []
