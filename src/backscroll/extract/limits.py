"""The fixed limits on a file, and the refusals that several formats share."""

from collections.abc import Callable
from typing import NamedTuple

from backscroll.errors import Unreadable

MEGABYTE = 1024 * 1024
MAX_UNPACKED_MEGABYTES = 1024
MAX_PAGES = 5_000
MAX_TEXT_CHARS = 30_000_000
MAX_ATTACHMENT_DEPTH = 5
OUT_OF_MEMORY_STATUS = 12  # how a worker ends that has no memory left even to say so


def oversized(what: str) -> Unreadable:
    return Unreadable("oversized", f"{what}; split it into smaller files")


def too_much_text() -> Unreadable:
    return oversized(f"it holds over {MAX_TEXT_CHARS:,} characters")


def out_of_memory() -> Unreadable:
    return Unreadable("oversized", "it needs too much memory; raise files.memory_megabytes")


def encrypted() -> Unreadable:
    return Unreadable("encrypted", "save a copy without its password or DRM")


def damaged() -> Unreadable:
    return Unreadable("damaged", "open it in its own program and save it again")


def unsupported() -> Unreadable:
    return Unreadable("unsupported", "save it as PDF, DOCX, XLSX or UTF-8 text")


def check_pages(count: int) -> None:
    if count > MAX_PAGES:
        raise oversized(f"it has over {MAX_PAGES:,} pages or slides")


class Job(NamedTuple):
    """One file for the worker to read."""

    path: str
    name: str  # a hint at the type, and no more
    ocr_languages: str | None  # None while OCR is off
    excludes: Callable[[str], bool]  # whether an attachment of this name must stay out
    gaps: list[str]  # where readers note what they left out of a file that was otherwise read
    depth: int = 0  # how many mails it is nested in
