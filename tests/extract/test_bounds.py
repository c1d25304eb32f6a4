"""Small files that would multiply into much text, many sections or much time."""

import os
from contextlib import closing
from email.message import EmailMessage

import pytest

from backscroll.chunking.document import chunk_document
from backscroll.config import Files
from backscroll.errors import Unreadable
from backscroll.extract import Extractor, limits
from backscroll.extract.output import MAX_SECTION_CHARS, bounded
from backscroll.records import Section
from tests.support import documents


def ods(row):
    return documents.opendocument("spreadsheet", f'<table:table table:name="a">{row}</table:table>')


def repeated_row(count, value):
    cell = f'<table:table-cell office:value="{value}"/>'
    return f'<table:table-row table:number-rows-repeated="{count}">{cell}</table:table-row>'


REFUSED = {
    "headings.md": (lambda: "# h\nx\n" * (limits.MAX_SECTIONS + 1), "headings"),
    "rows.ods": (lambda: ods(repeated_row(999_999_999, "1")), "repeats a row"),
    "strings.xlsx": (lambda: documents.xlsx({"a": [["ab" * 15_000]] * 200}), "5,000,000 char"),
    "padding.docx": (lambda: documents.docx([" " * (33 << 20)]), "unpacks to over 32 MB"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_multiplies_is_refused(read, name):
    build, detail = REFUSED[name]
    with pytest.raises(Unreadable, match=f"oversized.*{detail}"):
        read(build(), name)


def test_vast_ranges_and_unclosed_tags_cost_nothing(read):
    assert read(ods(repeated_row(999_999_999, " ") + repeated_row(1, "7")), "a.ods")[0].text == "7"
    sheet = {"a": [["x", "y"], ["group", "b"], [None, "c"]]}
    workbook = documents.xlsx(sheet, merged=["A2:A4000000000"] * 1000)
    assert read(workbook, "a.xlsx")[0].text == "group | b\ngroup | c"
    for unclosed in ("<a ", "<!--", "</", "<?"):
        assert read("<html>seen" + unclosed * 60_000, "a.html")[0].text == "seen"


def test_labels_are_cut_short_and_count_as_text(read):
    (section,) = read(documents.xlsx({"n " * 100_000: [["a"]]}), "a.xlsx")
    assert len(section.locator) < 600
    labelled = [Section("x", None, ("word " * 20_000,) * 12)] * 2000
    with pytest.raises(Unreadable, match="characters"):
        list(bounded(labelled, 1000))


def test_work_out_of_proportion_to_the_size_is_stopped(read, extractor_with, monkeypatch):
    monkeypatch.setattr(limits, "cpu_seconds_for", lambda *_: 0.02)
    with pytest.raises(Unreadable, match=r"oversized.*too much work"):
        read("a,b\n" * 500_000, "a.csv", using=extractor_with())


def test_a_long_table_is_split_but_its_rows_are_counted_as_one():
    rows = "\n".join(f"item {number} | {'x' * 90}" for number in range(25_000))
    sections = list(bounded([Section(rows, None, (), "a | b")], len(rows)))
    assert len(sections) == 3
    assert "".join(section.text for section in sections) == rows
    last = chunk_document("a.csv", sections)[-1]
    assert last.locator.endswith("25000 of 25000")


def test_a_long_text_is_not_split_inside_a_key():
    key = "-----BEGIN FICTIONAL KEY-----\n\n" + "AAAA\n" * 100 + "-----END FICTIONAL KEY-----"
    text = "line\n" * (MAX_SECTION_CHARS // 5 - 20) + key
    assert [key in section.text for section in bounded([Section(text)], len(text))] == [False, True]


def test_an_attachment_waits_in_the_scratch_folder(tmp_path):
    inner = EmailMessage()
    inner["Subject"] = "inner"
    inner.add_attachment("secret", filename="a.txt")
    outer = EmailMessage()
    outer["Subject"] = "outer"
    outer.add_attachment(inner)
    (tmp_path / "a.eml").write_bytes(outer.as_bytes())
    scratch, waiting = tmp_path / "scratch", []

    def look(name):
        waiting.extend(file for _, _, files in os.walk(scratch) for file in files)
        return False

    with closing(Extractor(Files(), scratch)) as extractor:
        extractor.extract(tmp_path / "a.eml", "a.eml", look)
    assert waiting
    assert not list(scratch.iterdir())
