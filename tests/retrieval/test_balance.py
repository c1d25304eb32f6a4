"""The balance between the legs: as pure functions, and through a real index."""

import json
import random
import re
import zlib
from contextlib import closing

import numpy as np
import pytest

from backscroll.clock import DAY_MS
from backscroll.index import agreement
from backscroll.index.candidates import Candidate, ChunkKey
from backscroll.index.scoped import SAMPLE_VECTORS
from backscroll.retrieval import ranking
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.balance import measure_balance
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.setup import doctor
from tests.support.company import Company, at
from tests.support.embeddings import EmbeddingServer

UNRELATED = [Candidate(ChunkKey("dev", 100 + n), cosine=0.1 - n / 1000) for n in range(100)]


def order(agreement, *candidates):
    pool = [Candidate(ChunkKey("dev", at), **values) for at, values in enumerate(candidates)]
    ranked = ranking.rank([*pool, *UNRELATED], {}, agreement)
    return [one.candidate.key.id for one in ranked if one.candidate.key.id < 100]


def test_agreement_decides_between_a_partial_match_and_a_paraphrase():
    pair = {"keyword": 0.3, "coverage": 0.6, "cosine": 0.3}, {"cosine": 0.7}
    assert [order(agreement, *pair) for agreement in (0.2, 0.7)] == [[0, 1], [1, 0]]


@pytest.mark.parametrize("agreement", [None, 0, 0.5, 1])
def test_what_holds_at_any_agreement(agreement):
    near = {"cosine": 0.9}
    assert order(agreement, near, {"keyword": 0.4, "coverage": 1, "cosine": 0})[0] == 1
    assert order(agreement, near, {"keyword": 0.01, "coverage": 0.1, "identifiers": 1})[0] == 1
    assert order(agreement, near, {"keyword": 0.2, "respelled": 0.1, "cosine": 0})[0] == 1
    strays = [{"keyword": 0.3, "coverage": 0.6, "cosine": 0}] * 20
    assert order(agreement, {"cosine": 0.3}, *strays).index(0) <= 2
    equals = [
        {"keyword": 0.4, "coverage": 1, "cosine": 0.9 - day / 50, "time_ms": day * DAY_MS}
        for day in range(30)
    ]
    assert order(agreement, *equals)[:2] == [29, 28]


def on_subjects(count, seed=0):
    """Texts in groups of three, which share some made-up words."""
    rng = random.Random(seed)
    return [
        " ".join(f"w{seed}x{number // 3}x{word}" for word in rng.sample(range(8), 5))
        for number in range(count)
    ]


def random_vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).standard_normal(32)


def knows_subjects(texts):
    subjects = [[*re.findall(r"w\d+x\d+", text), text][0] for text in texts]
    return np.array(list(map(random_vector, subjects))) + 0.2 * knows_nothing(texts)


def knows_nothing(texts):
    return np.array(list(map(random_vector, texts)))


def measured(texts, model):
    vectors = model(texts).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return agreement.measure_agreement(list(map(agreement.Probe.of, texts)), vectors)


def test_agreement_tells_a_good_model_from_a_useless_one_even_among_copies():
    texts = on_subjects(300)
    assert measured(texts, knows_subjects) > 0.6
    assert measured(texts, knows_nothing) < 0.1
    assert measured(texts + texts[:150], knows_nothing) < 0.1


@pytest.mark.parametrize(
    "texts", [on_subjects(99), ["..."] * 200, ["backup done"] * 200, [f"w{n}" for n in range(200)]]
)
def test_too_little_evidence_gives_no_agreement(texts):
    assert measured(texts, knows_subjects) is None


@pytest.fixture
def company(deploy):
    company = Company(deploy)
    with closing(company.chat), EmbeddingServer(knows_subjects) as company.embedder:
        company.site.configure(company.toml(tables=company.embedder.toml))
        yield company


def post_apart(company, channel, texts):
    start_ms, channel = at("2024-01-01T10:00"), company.channels[channel]
    return [
        company.chat.post(channel, text, "minsu", at=start_ms + number * DAY_MS // 4)
        for number, text in enumerate(texts)
    ]


@pytest.mark.parametrize(("model", "status"), [(knows_subjects, "ok"), (knows_nothing, "warning")])
def test_status_and_doctor_report_it_with_no_text_embedded(company, model, status):
    company.embedder.model = model
    post_apart(company, "finance", on_subjects(150))
    site = company.sync()
    company.embedder.texts.clear()
    departments = json.loads(site.cli("status", "--json").stdout)["departments"]
    assert (departments["finance"]["balance"]["vector_weight"] > 1) == (status == "ok")
    assert departments["dev"]["balance"]["agreement"] is None
    assert company.embedder.texts == []
    findings = {one.subject: one for one in doctor.examine(site.config, None)}
    assert findings["balance finance"].status == status
    assert findings["balance dev"].status == "ok"


def test_only_the_scope_decides_it_and_a_running_searcher_follows(company, monkeypatch):
    posts = post_apart(company, "finance", on_subjects(SAMPLE_VECTORS + 100))
    site = company.sync()
    before = measure_balance(site.settings, "finance")
    assert before.agreement > 0.5
    runs, measure = [], agreement.measure_agreement
    monkeypatch.setattr(agreement, "measure_agreement", lambda *a: runs.append(1) or measure(*a))
    arguments = SearchArguments(query="w0x7x1 w0x9x2 w0x9x3")
    with closing(Searcher(site.settings)) as searcher:
        hits = searcher.search(Caller("finance"), arguments)["hits"]
        company.embedder.model = knows_nothing
        post_apart(company, "board", on_subjects(300, seed=1))
        company.sync()
        assert searcher.search(Caller("finance"), arguments)["hits"] == hits
        assert len(runs) == 1
        assert measure_balance(site.settings, "finance") == before

        company.embedder.model = knows_subjects
        for post in posts[-60:]:
            company.chat.delete(post)
        company.sync()
        runs.clear()
        hits = searcher.search(Caller("finance"), arguments)["hits"]
        assert len(runs) == 1
    assert site.search(arguments.query, "finance")["hits"] == hits


def test_the_days_new_posts_do_not_have_it_measured_again(company, monkeypatch):
    post_apart(company, "finance", on_subjects(150))
    runs, measure = [], agreement.measure_agreement
    monkeypatch.setattr(agreement, "measure_agreement", lambda *a: runs.append(1) or measure(*a))
    with closing(Searcher(company.site.settings)) as searcher:
        for time in ("10:00", "10:01", "15:00"):
            post = company.say("finance", f"kiwi at {time}", when=f"2026-05-01T{time}")
            company.sync()
            hits = searcher.search(Caller("finance"), SearchArguments(query="kiwi"))["hits"]
            assert any(post in hit["items"] for hit in hits)
    assert len(runs) == 1
