"""Scans and screenshots, through the Tesseract program."""

import re
import signal
import subprocess
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest
from pathlib import Path

from backscroll.errors import BackscrollError
from backscroll.extract import limits
from backscroll.records import Section

KNOWN_LINE_SHARE = 0.85  # of a line's letter triples, for it to count as read already
MIN_LINE_TRIPLES = 4  # a shorter line is mostly a misread rule or icon
_FIND_LAYOUT, _ONE_BLOCK = "3", "6"


def read_image(path: Path, languages: str | None) -> Iterator[Section]:
    pages = recognise(path, languages) if languages else []
    for number, text in enumerate(pages, 1):
        yield Section(text, f"page {number}" if len(pages) > 1 else None, approximate=True)


def recognise(picture: Path, languages: str) -> list[str]:
    """The text of each page. The worker's time limit covers Tesseract too."""
    check_installed(languages)
    pages = _read(picture, languages, _FIND_LAYOUT)
    # Layout analysis drops whole lines, and with English allowed Tesseract takes some Korean
    # words for Latin ones. A reading without either recovers much of both.
    letters = [letter for letter in "".join(pages) if letter.isalpha()]
    if sum(map(str.isascii, letters)) < len(letters) / 2:
        languages = "+".join(name for name in languages.split("+") if name != "eng")
    second = _read(picture, languages, _ONE_BLOCK) if letters and languages else []
    return [_add_missed_lines(*both) for both in zip_longest(pages, second, fillvalue="")]


def _add_missed_lines(first: str, second: str) -> str:
    known = _triples(first)
    missed = [
        line
        for line in second.split("\n")
        if len(triples := _triples(line)) >= MIN_LINE_TRIPLES
        and len(triples & known) < KNOWN_LINE_SHARE * len(triples)
    ]
    return "\n".join([first, "", "[second reading]", *missed]) if missed else first


def _triples(text: str) -> set[str]:
    letters = re.sub(r"\W", "", text)
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def _read(picture: Path, languages: str, mode: str) -> list[str]:
    # Without this setting, Tesseract puts a space between Korean syllables.
    options = ["-l", languages, "--psm", mode, "-c", "preserve_interword_spaces=1"]
    result = _run(str(picture), "stdout", *options)
    if result.returncode:
        too_large = re.search("alloc|too large", result.stderr)
        raise limits.out_of_memory() if too_large else limits.damaged()
    return [re.sub(" +", " ", page).strip() for page in result.stdout.split("\f")]


@cache
def check_installed(languages: str) -> None:
    """Tesseract only warns of a missing language, then reads nonsense with the others."""
    installed = _run("--list-langs").stdout.split()
    for language in languages.split("+"):
        if language not in installed:
            raise BackscrollError(
                f"Tesseract has no `{language}` data; install tesseract-ocr-{language}, "
                "or change files.ocr_languages."
            )


def _run(*arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        result = subprocess.run(
            ["tesseract", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError:
        raise BackscrollError(
            "OCR is on but Tesseract cannot be run; install tesseract-ocr, "
            "or set files.ocr = false."
        ) from None
    if result.returncode == -signal.SIGKILL:
        raise BackscrollError("Tesseract was killed, perhaps for want of memory; sync again.")
    return result
