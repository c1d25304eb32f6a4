"""The fixed limits on a file, and the refusals that several formats share."""

from collections.abc import Callable
from typing import NamedTuple

from backscroll.errors import Unreadable

MEGABYTE = 1024 * 1024
MAX_UNPACKED_MEGABYTES = 1024
MAX_PAGES = 5_000
MAX_TEXT_CHARS = 30_000_000
MAX_SECTIONS = 50_000
MAX_COLUMNS = 16_384
MAX_ATTACHMENT_DEPTH = 5
OUT_OF_MEMORY_STATUS = 12  # how a worker ends that has no memory left even to say so
# What a file may cost also grows with its size, so that a small one is never a large job.
MAX_EXPANSION = 200
FREE_TEXT_CHARS = 5_000_000
FREE_UNPACKED_MEGABYTES = 32
FREE_CPU_SECONDS, CPU_SECONDS_PER_MEGABYTE = 15, 60
FREE_OCR_PAGES, MIN_BYTES_PER_SCAN = 20, 1000


def text_chars_for(size_bytes: int) -> int:
    return min(MAX_TEXT_CHARS, max(FREE_TEXT_CHARS, MAX_EXPANSION * size_bytes))


def unpacked_megabytes_for(size_bytes: int) -> int:
    expanded = MAX_EXPANSION * size_bytes // MEGABYTE
    return min(MAX_UNPACKED_MEGABYTES, max(FREE_UNPACKED_MEGABYTES, expanded))


def cpu_seconds_for(size_bytes: int, timeout_seconds: float) -> float:
    """Raising the time-out past its default of 300 s raises this in proportion."""
    seconds = FREE_CPU_SECONDS + CPU_SECONDS_PER_MEGABYTE * size_bytes / MEGABYTE
    return seconds * max(1, timeout_seconds / 300)


def check_scans(count: int, size_bytes: int) -> None:
    if count > FREE_OCR_PAGES + size_bytes // MIN_BYTES_PER_SCAN:
        raise oversized("it has more pages to recognise than a scan of its size can hold")


def oversized(what: str) -> Unreadable:
    return Unreadable("oversized", f"{what}; split it into smaller files")


def too_much_text(allowed_chars: int = MAX_TEXT_CHARS) -> Unreadable:
    return oversized(f"it holds over {allowed_chars:,} characters")


def too_many_sections() -> Unreadable:
    return oversized(f"it has over {MAX_SECTIONS:,} headings, tables or parts")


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
