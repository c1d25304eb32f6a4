"""PDF, page by page, with OCR for the pages that are pictures."""

import ctypes
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2
from pypdfium2 import raw

from backscroll.extract import limits, ocr
from backscroll.records import Section

PAGES_PER_OPENING = 50  # PDFium keeps every font and picture it has met until the file is closed
OCR_DOTS_PER_INCH = 300
MAX_OCR_PIXELS = 20_000_000
MAX_ENLARGED_PIXELS = 4_000_000  # a larger picture is a scan, a photo or a high-density screen's
# A scanner or a fax may stamp a line of real text on the picture of a page.
MAX_STAMP_CHARS = 200
# PDFium puts U+FFFE or U+0002 in place of a hyphen that ends a line.
_HYPHEN_WRAP = re.compile(r"(?<![^\W_])([^\W_]*)(?:[\ufffe\x02]|[-\xad] ?\n(?=[a-z]))([^\W_]*)")
_WORD = re.compile(r"[^\W_]+")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read(job: limits.Job) -> Iterator[Section]:
    path = Path(job.path)
    pages = [(text := _page_text(page), _is_scan(page, text)) for page in _pages(path)]
    scans = sum(is_scan for _, is_scan in pages)
    if job.ocr_languages:
        limits.check_scans(scans, path.stat().st_size)
    words = {word for text, _ in pages for word in _whole_words(text)}
    for index, (text, is_scan) in enumerate(pages):
        locator = f"page {index + 1}"
        yield Section(_mend_wraps(text, words), locator)
        if is_scan and job.ocr_languages:
            with _open(path) as document, closing(document[index]) as page:
                seen = _recognise(page, OCR_DOTS_PER_INCH / 72, job.ocr_languages)
            yield Section(_mend_wraps(seen, words | _whole_words(seen)), locator, approximate=True)
    if scans and not job.ocr_languages:
        job.gaps.append(f"pictures fill {scans} of {len(pages)} pages (set files.ocr = true)")


def read_picture(path: Path, languages: str) -> Iterator[Section]:
    """By way of a PDF, so that a screenshot can be enlarged: Tesseract misreads small letters."""
    with ocr.as_pdf(path, languages) as converted, _open(converted) as document:
        limits.check_pages(len(document))
        limits.check_scans(len(document), path.stat().st_size)
        for index in range(len(document)):
            with closing(document[index]) as page:
                scale = 2 if math.prod(page.get_size()) <= MAX_ENLARGED_PIXELS else 1
                seen = _recognise(page, scale, languages)
            locator = f"page {index + 1}" if len(document) > 1 else None
            yield Section(seen, locator, approximate=True)


def _open(path: Path) -> closing[Any]:
    try:
        return closing(pypdfium2.PdfDocument(path))
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise (limits.encrypted() if locked else limits.damaged()) from None


def _pages(path: Path) -> Iterator[Any]:
    with _open(path) as document:
        count = len(document)
    limits.check_pages(count)
    for first in range(0, count, PAGES_PER_OPENING):
        with _open(path) as document:
            for index in range(first, min(first + PAGES_PER_OPENING, count)):
                with closing(document[index]) as page:
                    yield page


def _page_text(page: Any) -> str:
    with closing(page.get_textpage()) as layer:
        parts = [layer.get_text_range(), *_annotations(page)]
    return "\n\n".join(parts).replace("\r\n", "\n").translate(_LIGATURES).strip()


def _annotations(page: Any) -> Iterator[str]:
    """Comments, and what was typed into a form's fields."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        for key in () if is_hidden else (b"Contents", b"V"):
            if raw.FPDFAnnot_GetValueType(annotation, key) == raw.FPDF_OBJECT_STRING:
                size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
                buffer = (ctypes.c_ushort * (size // 2))()
                raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
                yield bytes(buffer)[:-2].decode("utf-16-le", "replace")
        raw.FPDFPage_CloseAnnot(annotation)


def _whole_words(text: str) -> set[str]:
    return set(_WORD.findall(_HYPHEN_WRAP.sub(" ", text).lower()))


def _mend_wraps(text: str, words: set[str]) -> str:
    """Join `con-⏎tract`, but keep the hyphen of `long-⏎term`: the document's words tell which."""

    def mend(wrap: re.Match[str]) -> str:
        left, right = wrap[1], wrap[2]
        joined = left + right
        if joined.lower() in words:
            return joined
        in_one_case = right.islower() or joined.isupper()
        compound = {left.lower(), right.lower()} <= words
        return joined if joined.isalpha() and in_one_case and not compound else f"{left}-{right}"

    return _HYPHEN_WRAP.sub(mend, text)


def _recognise(page: Any, scale: float, languages: str) -> str:
    scale = min(scale, math.sqrt(MAX_OCR_PIXELS / math.prod(page.get_size())))
    with tempfile.NamedTemporaryFile() as picture:
        with closing(page.render(scale=scale, grayscale=True)) as bitmap:
            picture.write(b"P5 %d %d 255\n" % (bitmap.stride, bitmap.height))
            picture.write(bitmap.buffer)
        picture.flush()
        return ocr.recognise(Path(picture.name), languages)


def _is_scan(page: Any, text: str) -> bool:
    if len(text) > MAX_STAMP_CHARS:
        return False
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))  # pictures, or letters drawn as outlines
    bounds = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > math.prod(page.get_size()) / 3)
