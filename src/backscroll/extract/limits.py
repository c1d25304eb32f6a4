"""The fixed limits on a file, and the refusals that several formats share."""

from typing import NamedTuple

from backscroll.errors import Unreadable

MEGABYTE = 1024 * 1024
MAX_UNPACKED_BYTES = 2048 * MEGABYTE
MAX_PAGES = 5_000
MAX_TEXT_CHARS = 30_000_000
MAX_ATTACHMENT_DEPTH = 5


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


def unsupported(what: str = "this type of file") -> Unreadable:
    return Unreadable("unsupported", f"{what} cannot be read; save it as PDF, DOCX, XLSX or text")


class Job(NamedTuple):
    """One file for the worker to read."""

    path: str
    name: str  # a hint at the type, and no more
    ocr_languages: str | None  # None while OCR is off
    depth: int = 0  # how many mails it is nested in
