"""The fixed limits on a file, and the refusals that several formats share."""

import errno
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from backscroll.errors import BackscrollError, Unreadable
from backscroll.records import Section

MEGABYTE = 1024 * 1024
MAX_UNPACKED_MEGABYTES = 1024
MAX_PAGES = 5_000
MAX_TEXT_CHARS = 30_000_000
MAX_SECTIONS = 50_000
MAX_COLUMNS = 16_384
MAX_DEPTH = 5
MAX_INNER_FILES = 1000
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


def too_many_files() -> Unreadable:
    return oversized(f"it holds over {MAX_INNER_FILES:,} files")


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


def translated(read: Callable[[], Iterable[Section]]) -> Iterator[Section]:
    """Whatever a parser raises comes out as `Unreadable` or `BackscrollError`."""
    try:
        yield from read()
    except BackscrollError:
        raise
    except MemoryError:
        raise out_of_memory() from None
    except ImportError as error:
        raise BackscrollError(
            f"The file reader cannot load {error.name}; reinstall Backscroll, "
            "or raise files.memory_megabytes."
        ) from None
    except BaseException as error:  # a panic in Rust is no `Exception`
        if isinstance(error, GeneratorExit):
            raise
        # A seek to a damaged offset is EINVAL, and a decompressor's complaint has no number.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise BackscrollError(f"Cannot read the file ({error.strerror}); sync again.") from None
        raise damaged() from None


class Allowance:
    """What a file and all the files inside it, at any depth, may still unpack to."""

    def __init__(self, size_bytes: int) -> None:
        self._megabytes = unpacked_megabytes_for(size_bytes)
        self._bytes_left = self._megabytes * MEGABYTE
        self._files_left = MAX_INNER_FILES

    def check_bytes(self, count: int) -> None:
        if count > self._bytes_left:
            raise oversized(f"it unpacks to over {self._megabytes} MB")

    def take_bytes(self, count: int) -> None:
        self.check_bytes(count)
        self._bytes_left -= count

    def take_file(self, depth: int) -> None:
        if depth >= MAX_DEPTH:
            raise oversized(f"files are nested over {MAX_DEPTH} deep")
        if not self._files_left:
            raise too_many_files()
        self._files_left -= 1


class Job(NamedTuple):
    """One file for the worker to read."""

    path: str
    name: str  # a hint at the type, and no more
    ocr_languages: str | None  # None while OCR is off
    excludes: Callable[[str], bool]  # whether a file inside it, at this path, must stay out
    gaps: list[str]  # where readers note what they left out of a file that was otherwise read
    allowance: Allowance
    depth: int = 0  # how many files it is nested in
    folder: str = ""  # the path to its own members, through the files that it is nested in
