import itertools
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from backscroll import retrying
from backscroll.config import Embedding
from backscroll.embed import Embedder, embedder, estimate_tokens
from backscroll.errors import BackscrollError
from tests.support.embeddings import EmbeddingServer, error, hashed_ngrams
from tests.support.loopback import Response

KEY = "plainly-fake-key"
TEXTS = [f"private message {number} 견적" for number in range(100)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0.001)
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as stack:

        def connect(key=KEY, **settings):
            settings = {"model": "test-model", "base_url": server.url, "retries": 2} | settings
            client = Embedder(Embedding(**settings), key)
            stack.callback(client.close)
            return client

        yield connect


def collect(client, texts=TEXTS):
    vectors, rejected = {}, {}
    for batch in client.embed(enumerate(texts)):
        assert batch.vectors.dtype == np.float32 and not vectors.keys() & set(batch.keys)
        vectors.update(zip(batch.keys, batch.vectors, strict=True))
        rejected.update(batch.rejected)
    return vectors, rejected


def assert_right(vectors, texts=TEXTS, without=()):
    assert sorted(vectors) == [key for key in range(len(texts)) if key not in without]
    for key, vector in vectors.items():
        np.testing.assert_allclose(vector, hashed_ngrams([texts[key]])[0], atol=1e-6)


def sizes(server):
    return [len(request.json()["input"]) for request in server.requests]


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    "traps",
    [
        {},
        {"reverses": True, "omits_index_zero": True},
        {"max_inputs": 7},
        {"on_base64": "ignores"},
        {"on_base64": "refuses", "max_inputs": 7},
        {"on_base64": "empties"},
        {"refuses_float": True, "max_inputs": 1},
        {"max_request_chars": 200},
        {"max_request_chars": 200, "explains_429": False},
        {"accepts_dimensions": False},
        {"model": lambda texts: hashed_ngrams(texts) * 40},
        {"model": lambda texts: hashed_ngrams(texts[:1])},
    ],
)
def test_every_key_gets_its_own_unit_vector(server, connect, traps):
    vars(server).update(traps)
    assert_right(collect(connect())[0])


def test_tokens_are_reported_or_else_estimated(server, connect):
    assert sum(batch.tokens for batch in connect().embed(enumerate(TEXTS))) == server.tokens
    server.reports_usage = False
    estimate = sum(map(estimate_tokens, TEXTS))
    assert sum(batch.tokens for batch in connect().embed(enumerate(TEXTS))) == estimate


def test_korean_is_not_estimated_like_english():
    assert estimate_tokens("") == 0
    assert 8 <= estimate_tokens("The release was rolled back on Friday evening.") <= 14
    assert 15 <= estimate_tokens("금요일 저녁에 배포를 되돌렸습니다.") <= 22


def test_requests_go_on_while_the_caller_stores_but_only_so_far(server, connect):
    server.latency = 0.15
    readers = []

    def items():
        for number in itertools.count():
            readers.append(threading.current_thread())
            yield number, f"text {number}"

    batches = connect(batch_size=2, concurrency=3).embed(items())
    assert not readers
    next(batches)
    wait_until(lambda: len(server.requests) == 6)
    time.sleep(0.3)
    assert (len(server.requests), server.most_in_flight) == (6, 3)
    assert readers == [threading.current_thread()] * 12
    batches.close()


def test_a_slow_batch_holds_up_no_other_and_closing_does_not_wait_for_it(server, connect):
    server.inject(["timeout"])
    batches = connect(batch_size=1, concurrency=2).embed(enumerate(TEXTS))
    assert len(list(itertools.islice(batches, 20))) == 20
    batches.close()
    time.sleep(0.1)
    assert len(server.requests) <= 24


def test_nothing_is_retried_after_closing(server, connect):
    server.rate_limited = lambda: Response("slow down", 429, {"Retry-After": "0.5"})
    server.inject([None, "429"])
    batches = connect(batch_size=1, concurrency=1).embed(enumerate(TEXTS))
    next(batches)
    wait_until(lambda: len(server.requests) == 2)
    batches.close()
    time.sleep(0.8)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "fault", ["429", "500", "502", "408", "timeout", "cut", "trickle", "trickle-headers"]
)
def test_passing_faults_are_retried(server, connect, fault):
    server.inject([None, fault, fault])
    assert_right(collect(connect(timeout_seconds=0.5))[0])


def test_a_smaller_batch_size_is_remembered(server, connect):
    server.max_inputs = 10
    client = connect(concurrency=1)
    collect(client, TEXTS[:32])
    assert [size for size in sizes(server) if size > 10] == [32, 32, 16, 16]  # in both encodings
    server.requests.clear()
    collect(client)
    assert sorted(sizes(server)) == [4] + [8] * 12


@pytest.mark.parametrize(("on_base64", "floats"), [("honours", 0), ("refuses", 4), ("empties", 4)])
def test_base64_is_used_unless_refused(server, connect, on_base64, floats):
    server.on_base64 = on_base64
    collect(connect(concurrency=1))
    encodings = [request.json().get("encoding_format") for request in server.requests]
    assert encodings == ["base64"] * (1 if floats else 4) + [None] * floats


def test_a_refused_text_costs_only_itself(server, connect):
    server.refuses = "message 41 "
    client = connect()
    vectors, rejected = collect(client, [*TEXTS, " \n"])
    assert_right(vectors, without=[41])
    assert rejected == {
        41: "the embedding server refused this text (HTTP 400)",
        100: "the text is empty",
    }
    server.requests.clear()
    collect(client, TEXTS[:32])
    assert sizes(server) == [32]


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_an_unusable_vector_is_rejected(server, connect, value):
    server.model = lambda texts: [
        np.full(64, value) if text == TEXTS[5] else hashed_ngrams([text])[0] for text in texts
    ]
    vectors, rejected = collect(connect())
    assert_right(vectors, without=[5])
    assert "zero or not finite" in rejected[5]


@pytest.mark.parametrize("status", [400, 413, 500])
@pytest.mark.parametrize("gap", ["\n", " ", ""])
def test_a_long_text_is_split_and_averaged_whole(server, connect, status, gap):
    server.max_chars, server.too_long_status = 300, status
    text = gap.join(["배포서버"] * 150 + ["invoice"] * 150)
    vectors, rejected = collect(connect(document_prefix="passage: "), ["short", text])
    accepted = [request.json()["input"][0] for request in server.requests]
    pieces = [piece for piece in accepted if 20 < len(piece) <= 300]
    assert gap.join(piece.removeprefix("passage: ") for piece in pieces) == text
    assert not rejected and np.linalg.norm(vectors[1]) == pytest.approx(1)
    assert all(vectors[1] @ end > 0.3 for end in hashed_ngrams([pieces[0], pieces[-1]]))


def test_tei_is_not_left_to_cut_a_long_text(server, connect):
    text = "배포서버 " * 60 + "invoice " * 100
    server.tei_context_chars = 300
    client = connect()
    for _ in range(2):
        vectors, rejected = collect(client, [TEXTS[0], text])
        assert not rejected and vectors[1] @ hashed_ngrams(["invoice " * 30])[0] > 0.4
        assert_right({0: vectors[0]}, TEXTS[:1])
    assert hashed_ngrams([text[:300]])[0] @ hashed_ngrams(["invoice " * 30])[0] < 0.4
    assert server.texts.count(text) == 1


def test_tei_behind_a_proxy_that_hides_its_own_route(server, connect):
    server.tei_context_chars = 300
    server._answer_natively = lambda _: Response("not found", 404)
    texts = [text * 8 for text in TEXTS]
    assert_right(collect(connect(concurrency=1), texts)[0], texts)
    assert [request.path for request in server.requests].count("/embed") == 1


def test_a_text_that_crashes_the_server_is_singled_out(server, connect):
    respond = server.respond
    server.respond = lambda request: (
        error(500, "EOF") if TEXTS[7] in request.json()["input"] else respond(request)
    )
    vectors, rejected = collect(connect())
    assert_right(vectors, without=[7])
    assert "HTTP 500" in rejected[7]


@pytest.mark.parametrize(
    ("traps", "settings", "message", "most_requests"),
    [
        ({"api_key": "other"}, {"api_key_env": "MY_KEY"}, "refused the key.*MY_KEY", 4),
        ({"models": ["other"]}, {}, "does not offer the model `test-model`", 4),
        ({"out_of_quota": True}, {}, "quota is used up", 4),
        ({"max_request_chars": 1, "explains_429": False}, {}, "limiting requests", 40),
        ({"down": True}, {}, "HTTP 503", 12),
        ({"hangs": True}, {"timeout_seconds": 0.1}, "did not answer within 0.1", 12),
        ({"accepts_dimensions": False}, {"dimensions": 8}, "even one word.*dimensions", 24),
        ({"model": lambda texts: np.ones((len(texts), 4))}, {"dimensions": 8}, "4 dimensions", 8),
        ({"model": lambda texts: np.zeros((len(texts), 4))}, {}, "even one word .a vector", 16),
        ({"respond": lambda _: error(500, TEXTS[0])}, {}, "HTTP 500", 32),
        ({"respond": lambda _: error(400, "API key not valid.")}, {}, "invalid key", 24),
        ({"respond": lambda _: Response("<html>Log in</html>")}, {}, "with embeddings", 12),
        ({"respond": lambda _: Response("", 307, {"Location": "/v2"})}, {}, "HTTP 307", 4),
    ],
)
def test_failures_name_cause_and_remedy(server, connect, traps, settings, message, most_requests):
    vars(server).update(traps)
    client = connect(**settings)
    with pytest.raises(BackscrollError, match=message) as caught:
        next(client.embed(enumerate(TEXTS * 20)))
    assert len(server.requests) <= most_requests  # of 63 batches, at most 8 are begun
    assert ";" in str(caught.value) and caught.value.__cause__ is None
    assert KEY not in str(caught.value) and "private" not in str(caught.value)
    with pytest.raises(BackscrollError, match=message if "hangs" not in traps else "2 seconds"):
        client.embed_query("private")


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 1, "embedding": [1, 0]}, {"index": 1, "embedding": [0, 1]}],
        [{"index": 0, "embedding": [1, 0]}, {"index": 1, "embedding": [1]}],
        [{"index": 0, "embedding": [[1, 0]]}, {"index": 1, "embedding": [[0, 1]]}],
        [{"index": 0}, {"index": 1}],
        [1, 2],
        None,
    ],
)
def test_a_malformed_answer_gives_no_vector(server, connect, data):
    server.respond = lambda _: Response({"data": data})
    with pytest.raises(BackscrollError, match="did not answer with embeddings"):
        next(connect().embed([(1, "a"), (2, "b")]))


def test_an_unreachable_server(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = connect(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        with pytest.raises(BackscrollError, match="cannot be reached"):
            collect(client)


@pytest.mark.parametrize("status", ["400", "503"])
def test_what_was_paid_for_is_yielded_before_a_failure(server, connect, status):
    server.max_inputs = 16
    server.inject([None] * 4 + [status] * 1000)  # the whole twice, a probe, and the first half
    batches = []
    with pytest.raises(BackscrollError):
        batches.extend(connect().embed(enumerate(TEXTS[:32])))
    assert [(batch.keys, batch.rejected) for batch in batches] == [(list(range(16)), [])]
    assert len(server.requests) <= 10


def test_a_request_in_flight_at_a_failure_is_still_yielded(server, connect):
    server.latency = 0.3
    server.inject([None, "401"])
    batches = []
    with pytest.raises(BackscrollError, match="refused the key"):
        batches.extend(connect(concurrency=2, batch_size=10).embed(enumerate(TEXTS)))
    assert [len(batch.keys) for batch in batches] == [10] and len(server.requests) == 2


def test_openai_variables_are_ignored(server, connect, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-More: ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.origin}/ambient")
    connect(key=None).embed_query("a")
    connect().embed_query("a")
    assert [r.headers["Authorization"] for r in server.requests] == [
        "Bearer no-key",
        f"Bearer {KEY}",
    ]
    assert not any("ambient" in str(request.headers) for request in server.requests)


def test_a_badly_pasted_key_is_not_sent_or_shown(server, connect):
    with pytest.raises(BackscrollError, match=r"^MY_KEY holds characters that no key has; paste"):
        collect(connect(key="“fake”", api_key_env="MY_KEY"))
    assert not server.requests


@pytest.mark.parametrize("ending", ["/", "/embeddings"])
def test_base_url_as_people_paste_it(server, connect, ending):
    assert connect(base_url=server.url + ending, dimensions=8).embed_query("a").shape == (8,)


def test_queries_use_their_own_model_and_prefix_and_are_cached(server, connect):
    client = connect(query_model="asker", query_prefix="query: ")
    vector = client.embed_query("견적\0\ud800")
    np.testing.assert_allclose(vector, hashed_ngrams(["query: 견적"], name="asker")[0], atol=1e-6)
    assert abs(vector @ hashed_ngrams(["query: 견적"])[0]) < 0.5
    assert client.embed_query(" 견적") is vector and not vector.flags.writeable
    assert len(server.requests) == 1


def test_queries_from_many_threads(connect):
    client = connect()
    client.prepare()
    with ThreadPoolExecutor(8) as pool:
        assert_right(dict(enumerate(pool.map(client.embed_query, TEXTS))))


def test_a_failed_query_is_not_cached(server, connect):
    client = connect()
    server.inject(["503"])
    with pytest.raises(BackscrollError):
        client.embed_query("a")
    assert client.embed_query("a").shape == (64,)


def test_the_query_deadline_holds_against_an_answer_that_trickles(server, connect, monkeypatch):
    def trickle(request):
        request.handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
        while not server.closing.wait(0.05):
            request.handler.wfile.write(b" ")

    monkeypatch.setattr(embedder, "QUERY_DEADLINE_SECONDS", 0.5)
    server.respond = trickle
    with pytest.raises(BackscrollError, match=r"did not answer within 0\.5 seconds"):
        connect().embed_query("a")


def test_a_query_that_gives_up_lets_the_model_finish_loading(server, connect, monkeypatch):
    monkeypatch.setattr(embedder, "QUERY_DEADLINE_SECONDS", 0.1)
    server.load_seconds = 1.5
    client = connect()
    with pytest.raises(BackscrollError, match="did not answer"):
        client.embed_query("a")
    wait_until(lambda: not server.load_seconds)
    assert client.embed_query("b").shape == (64,)


def test_few_queries_stay_open_on_a_server_that_hangs(server, connect, monkeypatch):
    monkeypatch.setattr(embedder, "QUERY_DEADLINE_SECONDS", 0.1)
    server.inject(["timeout"] * 12)
    client, before = connect(), set(threading.enumerate())
    with ThreadPoolExecutor(12) as pool:
        assert all(
            one.exception() for one in [pool.submit(client.embed_query, t) for t in TEXTS[:12]]
        )
    started = [one for one in set(threading.enumerate()) - before if one.name == "embedding"]
    wait_until(lambda: sum(one.is_alive() for one in started) == embedder.MOST_PATIENT_QUERIES)


def test_importing_is_cheap_and_a_hanging_request_does_not_block_exit(server):
    server.inject(["timeout"])
    program = f"""
import sys
from backscroll.config import Embedding
from backscroll.embed import Embedder
client = Embedder(Embedding(model="m", base_url="{server.url}", batch_size=1), None)
assert not list(client.embed([])) and not sys.modules.keys() & {{"httpx2", "numpy"}}
batches = client.embed([(1, "a"), (2, "b")])
next(batches)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=30)
    assert len(server.requests) == 2
