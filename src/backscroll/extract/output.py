"""Bounds on what a reader hands to the main process, whose memory has no cap."""

import re
from collections.abc import Iterable, Iterator

from backscroll.extract import limits
from backscroll.records import Section
from backscroll.text import clean

MAX_LABEL_CHARS = 255  # of a heading; a locator may be twice as long
MAX_HEADINGS = 12
MAX_HEADER_CHARS = 100_000
# Each step after this one copies a section, some of them several times.
MAX_SECTION_CHARS = 1_000_000
_KEY_BLOCK_CHARS = 20_000
_WIDE = re.compile("[\U00010000-\U0010ffff]")


def bounded(sections: Iterable[Section], size_bytes: int) -> Iterator[Section]:
    """Clean sections of limited size. Labels count as text, since each section repeats them."""
    allowed_chars = limits.text_chars_for(size_bytes)
    count = chars = 0
    for text, locator, headings, header, approximate in sections:
        if not (text and not text.isspace()) and not header:
            if approximate:
                yield Section("", approximate=True)  # a sign of life after a page of OCR
            continue
        if len(header or "") > MAX_HEADER_CHARS:
            text, header = f"{header}\n{text}", ""
        locator = locator and _label(locator, 2 * MAX_LABEL_CHARS)
        headings = tuple(_label(heading, MAX_LABEL_CHARS) for heading in headings[:MAX_HEADINGS])
        label_chars = sum(map(len, (locator or "", header or "", *headings)))
        chars += len(text)
        for part in _parts(text):
            # One emoji makes Python keep every character of its string in four bytes.
            count, chars = count + 1, chars + label_chars + len(part) * bool(_WIDE.search(part))
            if chars > allowed_chars:
                raise limits.too_much_text(allowed_chars)
            if count > limits.MAX_SECTIONS:
                raise limits.too_many_sections()
            yield Section(_plain(part), locator, headings, header and _plain(header), approximate)


def _label(text: str, max_chars: int) -> str:
    if len(text) > max_chars:
        # Between words, as half of a secret would not be recognised and redacted.
        text = (text[:max_chars].rpartition(" ")[0] or text[: max_chars - 1]) + "…"
    return _plain(text)


def _plain(text: str) -> str:
    """Nobody types a non-breaking hyphen into a search, and redaction looks for the plain one."""
    return clean(text).replace("\u2011", "-")


def _parts(text: str) -> Iterator[str]:
    """A table's part that ends in a line break goes on in the next section."""
    start = 0
    while len(text) - start > MAX_SECTION_CHARS:
        earliest, latest = start + MAX_SECTION_CHARS // 2, start + MAX_SECTION_CHARS
        # Redaction sees one section at a time, so a key block must not be cut.
        while (key := text.rfind("-----BEGIN", latest - _KEY_BLOCK_CHARS, latest)) > earliest:
            latest = key
        borders = (
            text.rfind(border, max(earliest, latest - _KEY_BLOCK_CHARS), latest) + len(border)
            for border in ("\n\n", "\n", ". ", " ")
        )
        end = next((border for border in borders if border > earliest), latest)
        yield text[start:end]
        start = end
    yield text[start:]
