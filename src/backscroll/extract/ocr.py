"""Scans and screenshots, through the Tesseract program."""

import re
import signal
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from backscroll.errors import BackscrollError
from backscroll.extract import limits
from backscroll.records import Section


def read_image(path: Path, languages: str | None) -> Iterator[Section]:
    pages = recognise(path, languages) if languages else []
    for number, text in enumerate(pages, 1):
        yield Section(text, f"page {number}" if len(pages) > 1 else None, approximate=True)


def recognise(picture: Path, languages: str) -> list[str]:
    """The text of each page. The worker's time limit covers Tesseract too."""
    _check_installed(languages)
    # Without this setting, Tesseract puts a space between Korean syllables.
    result = _run(str(picture), "stdout", "-l", languages, "-c", "preserve_interword_spaces=1")
    if result.returncode:
        too_large = re.search("alloc|too large", result.stderr)
        raise limits.out_of_memory() if too_large else limits.damaged()
    return [re.sub(" +", " ", page).strip() for page in result.stdout.split("\f")]


@cache
def _check_installed(languages: str) -> None:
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
