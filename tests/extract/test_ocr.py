import json

import pytest

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract.ocr import _add_missed_lines
from tests.support import documents
from tests.support.programs import system_program
from tests.support.shared import SHARED_DATA, needs_shared_data

LINE = "Delivery is due in March"


@pytest.fixture
def with_ocr(extractor_with):
    system_program("tesseract")
    return extractor_with(ocr=True)


def test_a_screenshot(read, with_ocr):
    (section,) = read(documents.png(*documents.picture([LINE])), "a", using=with_ocr)
    assert (section.text, section.approximate) == (LINE, True)


def test_only_the_scanned_pages_of_a_pdf_are_recognised(read, with_ocr):
    content = documents.pdf([["Typed cover"], [], ["Fax 1", documents.picture([LINE])]])
    *typed, scanned = read(content, "a.pdf", using=with_ocr)
    assert typed == read(content, "a.pdf")
    assert [section.text for section in typed] == ["Typed cover", "Fax 1"]
    assert (scanned.locator, scanned.approximate) == ("page 3", True)
    assert LINE in scanned.text


def test_a_second_reading_adds_only_what_the_first_missed():
    first, missed = "납기는 삼월 말일로 정한다", "대금은 검수 후에 지급한다"
    assert _add_missed_lines(first, "납기는 삼월말일로 정한다.\n| 1") == first
    assert (
        _add_missed_lines(first, f"{first}\n{missed}") == f"{first}\n\n[second reading]\n{missed}"
    )


@needs_shared_data
@pytest.mark.parametrize("name", ["scan_ko_derived.pdf", "screenshot_ko_derived.png"])
def test_korean_scans(with_ocr, name):
    folder = SHARED_DATA / "documents"
    samples = map(json.loads, (folder / "expected.jsonl").read_bytes().splitlines())
    phrases = next(sample["must_contain"] for sample in samples if sample["file"] == name)
    (section,) = with_ocr.extract(folder / name, name)
    assert [phrase for phrase in phrases if phrase not in section.text] == []


def test_a_broken_picture_is_damaged(read, with_ocr):
    with pytest.raises(Unreadable, match="damaged"):
        read(b"\x89PNG\r\n\x1a\n and no more", "a.png", using=with_ocr)


@pytest.mark.parametrize("missing", ["program", "language"])
def test_a_missing_tesseract_is_a_passing_trouble(read, extractor_with, monkeypatch, missing):
    if missing == "program":
        monkeypatch.setenv("PATH", "/nonexistent")
    extractor = extractor_with(ocr=True, ocr_languages="eng+absent")
    with pytest.raises(BackscrollError, match="install tesseract-ocr") as error:
        read(documents.png(1, 1, b"\0"), "a.png", using=extractor)
    assert not isinstance(error.value, Unreadable)
