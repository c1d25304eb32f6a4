"""`earlier_cursor`: reading back from the middle of a thread, a run of messages or a document."""

import re

import pytest

from tests.support.company import at


def read_whole(site, ref, max_chars):
    """Return the text of every page, found by going back and on from the first one."""

    def read(cursor):
        page = site.read(ref, "dev", cursor=cursor, max_chars=max_chars)
        [hit] = page["hits"]
        assert len(hit["text"]) <= max_chars
        return hit | {"next_cursor": page["next_cursor"]}

    pages = [read(None)]
    assert "earlier_cursor" in pages[0]
    while cursor := pages[0].get("earlier_cursor"):
        pages.insert(0, read(cursor))
    assert pages[1]["text"].startswith(read(pages[0]["next_cursor"])["text"][:40])
    while cursor := pages[-1]["next_cursor"]:
        pages.append(read(cursor))
    return "".join(page["text"] for page in pages)


@pytest.mark.parametrize("threaded", [True, False])
def test_a_conversation_is_read_back_once_and_in_order(company, threaded):
    start, ids = at("2026-03-02T10:00"), []
    texts = [chr(0xAC00 + number) * 3 for number in range(120)]
    texts[5] = "\n".join(chr(0xB000 + number) * 9 for number in range(200))  # over two pages
    for number, text in enumerate(texts):
        root = ids[0] if ids and threaded else ""
        ids.append(company.chat.post("acme/dev", text, "mina", at=start + number * 1000, root=root))
    whole = read_whole(company.sync(), ids[100], 900)
    said = re.sub(r"\[[\d :-]+\] [^:]*: |\s", "", whole)
    assert said == "".join(texts).replace("\n", "")


@pytest.mark.parametrize("max_chars", [700, 4000])
def test_a_document_is_read_back_once_and_in_order(company, max_chars):
    text = "\n\n".join(f"Rule {number}: " + "keep the desk tidy. " * 8 for number in range(90))
    (company.handbook / "rules.txt").write_text(text.replace("Rule 70:", "Rule 70: alpaca"))
    site = company.sync()
    ref = site.search("alpaca", "dev")["hits"][0]["ref"]
    [alone] = site.read(ref, "dev", max_chars=50_000)["hits"]
    assert "earlier_cursor" not in alone
    assert "".join(read_whole(site, ref, max_chars).split()) == "".join(alone["text"].split())
