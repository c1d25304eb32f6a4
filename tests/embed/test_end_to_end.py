import pytest

from tests.support.embeddings import EmbeddingServer, minilm

NOTES = {
    "runbook.txt": "Rolling back a release takes five minutes.",
    "lunch.txt": "The canteen serves noodles on a Friday.",
    "leave.txt": "Ask a manager before booking annual leave.",
    "printer.txt": "Order a toner cartridge when the printer blinks.",
    "hiring.txt": "A new engineer joins the platform team in March.",
}


@pytest.fixture
def server():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def site(deploy, server):
    site = deploy(f'{server.toml}\n[departments.dev]\nsources = ["folder:notes"]\n')
    (site.root / "notes").mkdir()
    for name, text in NOTES.items():
        (site.root / "notes" / name).write_text(text)
    return site


def unembedded(site):
    return site.status()["departments"]["dev"]["unembedded"]


def test_a_real_model_finds_a_paraphrase(site, server):
    server.model = minilm()
    assert site.sync().ok
    best = site.search("reverting a deploy", "dev")["hits"][0]
    assert best["items"] == ["runbook.txt"] and "vector" in best["matched"]
    by_keyword = site.search("reverting deploy", "dev", mode="keyword")["hits"]
    assert not by_keyword


def test_ingest_completes_with_the_embedder_down_and_catches_up_later(site, server):
    server.down = True
    report = site.sync()
    assert not report.ok and "HTTP 503" in str(report.failures)
    assert site.files("dev").keys() == NOTES.keys() and unembedded(site) == len(NOTES)
    answer = site.search("noodles", "dev")
    assert answer["hits"][0]["items"] == ["lunch.txt"] and answer["warnings"]

    server.down = False
    assert site.sync().ok and unembedded(site) == 0
    server.texts.clear()
    assert site.sync().ok and not server.texts


@pytest.mark.parametrize("trouble", ["down", "hangs"])
def test_search_answers_by_keyword_and_says_so(site, server, trouble):
    assert site.sync().ok
    setattr(server, trouble, True)
    answer = site.search("noodles", "dev")
    assert [(hit["items"], hit["matched"]) for hit in answer["hits"]] == [
        (["lunch.txt"], ["keyword"])
    ]
    assert any("keyword" in warning.lower() for warning in answer["warnings"])


def test_no_secret_or_excluded_file_reaches_the_embedder_or_the_disk(site, server):
    files = {
        "wifi.txt": "손님 와이파이 비밀번호: hunter2입니다",
        "accounts.csv": "팀,서버,비밀번호\n개발,mail,sunshine\n,erp,moonlight\n",
        "prod.env": "GREETING=starlight",
    }
    for name, text in files.items():
        (site.root / "notes" / name).write_text(text, encoding="utf-8")
    assert site.sync().ok
    sent = "\n".join(server.texts).encode()
    stored = b"".join(path.read_bytes() for path in site.root.glob("data/**/*") if path.is_file())
    for place in (sent, stored):
        assert "와이파이".encode() in place and b"erp | [redacted]" in place
        assert not any(s in place for s in (b"hunter2", b"sunshine", b"moonlight", b"starlight"))
