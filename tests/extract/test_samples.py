"""Files as a `folder:` source, from sync to search."""

import json
import shutil
from email.message import EmailMessage

from backscroll.extract import Extractor
from backscroll.sync import rules
from tests.support import documents
from tests.support.embeddings import EmbeddingServer
from tests.support.shared import SHARED_DATA, needs_shared_data

CONFIG = '[departments.dev]\nsources = ["folder:files"]\n'


def squeeze(text):
    return "".join(text.split())


def found(site, phrase):
    """The hits that show the phrase, by file."""
    hits = site.search(phrase, "dev", limit=10, max_chars=50_000)["hits"]
    return {hit["items"][0]: hit for hit in hits if squeeze(phrase) in squeeze(hit["text"])}


def skipped(site):
    failures = site.status()["departments"]["dev"]["failures"]
    return {failure["item"]: failure["reason"].partition(":")[0] for failure in failures}


def test_files_are_found_with_their_place_and_bad_ones_are_listed(deploy):
    site = deploy(CONFIG)
    files = {
        "lease.pdf": documents.pdf([["Cover"], ["The sub-", "contractor pays."]]),
        "재고.xlsx": documents.xlsx({"창고": [["품목", "할인"], ["육각볼트", (0.025, "0.0%")]]}),
        "견적서.docx": b"PK\x03\x04 cut short",
    }
    (site.root / "files").mkdir()
    for name, content in files.items():
        (site.root / "files" / name).write_bytes(content)
    assert site.sync().ok
    assert found(site, "subcontractor")["lease.pdf"]["locator"] == "page 2"
    assert found(site, "육각볼트 | 2.5%")["재고.xlsx"]["locator"] == "sheet 창고, row 1 of 1"
    assert skipped(site) == {"견적서.docx": "damaged"}
    assert list(found(site, "견적서")) == ["견적서.docx"]


def test_what_is_left_out_of_a_file_is_listed(deploy):
    site = deploy(CONFIG)
    message = EmailMessage()
    message["Subject"] = "quotation"
    message.add_attachment(b"%PDF-1.4 cut", "application", "pdf", filename="a.pdf")
    folder = site.root / "files"
    folder.mkdir()
    (folder / "a.eml").write_bytes(message.as_bytes())
    (folder / "a.pdf").write_bytes(documents.pdf([["Cover"], [documents.picture(["Signed"])], []]))
    for full in (False, True):
        assert site.sync(full=full).ok
        assert skipped(site) == {"a.eml": "partly read", "a.pdf": "partly read"}
    assert found(site, "Cover") and found(site, "quotation")
    assert "pictures fill 1 of 3 pages" in site.cli("status").stdout
    (folder / "a.pdf").write_bytes(documents.pdf([["Cover"], []]))
    assert site.sync().ok
    assert list(skipped(site)) == ["a.eml"]


def test_exclude_reaches_the_attachments_of_a_mail(deploy):
    site = deploy('exclude = ["*급여*"]\n' + CONFIG)
    message = EmailMessage()
    message["Subject"] = "3월 자료"
    for name, text in {"급여.txt": "salary", ".env": "setting", "공지.txt": "notice"}.items():
        message.add_attachment(text, filename=name)
    (site.root / "files").mkdir()
    (site.root / "files" / "a.eml").write_bytes(message.as_bytes())
    assert site.sync().ok
    assert [word for word in ("salary", "setting", "notice") if found(site, word)] == ["notice"]


def test_a_new_extractor_embeds_only_the_passages_that_read_differently(deploy, monkeypatch):
    blocks = [block for n in range(30) for block in ((1, f"조항 {n}"), f"본문 {n}")]
    with EmbeddingServer() as embedder:
        site = deploy(embedder.table() + CONFIG)
        (site.root / "files").mkdir()
        (site.root / "files/a.docx").write_bytes(documents.docx(blocks))
        extract = Extractor.extract

        def with_a_bookmark(*arguments):
            first, *rest = extract(*arguments)
            return [first._replace(text=f"[bookmark: x] {first.text}"), *rest]

        with monkeypatch.context() as older:
            older.setattr(rules, "EXTRACTOR_VERSION", rules.EXTRACTOR_VERSION - 1)
            older.setattr(Extractor, "extract", with_a_bookmark)
            assert site.sync().ok and site.holding("bookmark")
        embedder.texts.clear()
        assert site.sync().ok and not site.holding("bookmark")
        assert embedder.texts == ["a.docx > 조항 0\n조항 0\n\n본문 0"]


@needs_shared_data
def test_the_public_samples(deploy):
    site = deploy(CONFIG)
    folder = SHARED_DATA / "documents"
    shutil.copytree(folder, site.root / "files", ignore=shutil.ignore_patterns("expected.jsonl"))
    samples = list(map(json.loads, (folder / "expected.jsonl").read_bytes().splitlines()))
    refusals = {s["file"]: s["or_refusal"].replace("_", " ") for s in samples if s["or_refusal"]}
    assert site.sync().ok
    assert skipped(site) == refusals
    missed = [
        (sample["file"], phrase)
        for sample in samples
        for phrase in sample["must_contain"]
        if sample["file"] not in refusals and sample["file"] not in found(site, phrase)
    ]
    assert missed == []
    assert "ko_league_rules.pdf" in found(site, "서스펜디드")  # wrapped after its first syllable
