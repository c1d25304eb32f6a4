"""Scans and screenshots, through the Tesseract program."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from backscroll.errors import BackscrollError
from backscroll.extract import limits

MIN_LINE_TRIPLES = 4  # a shorter line is mostly a misread rule or icon
_FIND_LAYOUT, _ONE_BLOCK, _ONE_LINE = "3", "6", "13"  # the last is by far the quickest


@contextmanager
def as_pdf(picture: Path, languages: str) -> Iterator[Path]:
    """The picture's pages, a point to a pixel. Tesseract decodes formats that PDFium cannot."""
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "picture")
        options = ("--dpi", "72", "-c", "tessedit_create_pdf=1")
        _process(picture, str(base), languages, _ONE_LINE, *options)
        yield base.with_suffix(".pdf")


def recognise(picture: Path, languages: str) -> str:
    """The text of one page. The worker's time limit covers Tesseract too."""
    first = _read(picture, languages, _FIND_LAYOUT)
    # Layout analysis drops whole lines, and with English allowed Tesseract takes some Korean
    # words for Latin ones. A reading without either recovers much of both.
    letters = [letter for letter in first if letter.isalpha()]
    if sum(map(str.isascii, letters)) < len(letters) / 2:
        languages = "+".join(name for name in languages.split("+") if name != "eng")
    second = _read(picture, languages, _ONE_BLOCK) if letters and languages else ""
    return _add_missed_lines(first, second)


def _add_missed_lines(first: str, second: str) -> str:
    """Where the readings differ either may be right, so both are kept."""
    known = _triples(first)
    missed = [
        line
        for line in second.split("\n")
        if len(triples := _triples(line)) >= MIN_LINE_TRIPLES and not triples <= known
    ]
    return "\n".join([first, "", "[second reading]", *missed]) if missed else first


def _triples(text: str) -> set[str]:
    letters = re.sub(r"\W", "", text)
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def _read(picture: Path, languages: str, mode: str) -> str:
    # Without this setting, Tesseract puts a space between Korean syllables.
    text = _process(picture, "stdout", languages, mode, "-c", "preserve_interword_spaces=1")
    return re.sub(" +", " ", text).strip()


def _process(picture: Path, output: str, languages: str, mode: str, *options: str) -> str:
    check_installed(languages)
    result = _run(str(picture), output, "-l", languages, "--psm", mode, *options)
    if result.returncode:
        too_large = re.search("alloc|too large", result.stderr)
        raise limits.out_of_memory() if too_large else limits.damaged()
    return result.stdout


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
