"""Which reader a file needs. Its content decides; its name only settles what content cannot."""

import codecs
import errno
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract import limits, mail, markup, office, opendocument, plain, xls, xlsx
from backscroll.extract.decoding import decode_file, looks_like_text
from backscroll.records import Section

_HEAD_BYTES = 8192
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_PDF = re.compile(rb"%PDF-\d\.\d")
_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP", re.DOTALL
)
# The wrappers of document DRM products that are common in Korean offices.
_DRM = re.compile(rb"\x9b DRMONE|SCDSA\d|<DOCUMENT SAFER|<## NASCA DRM")
_OTHER_FORMATS = (b"{\\rtf", b"%!PS", b"HWP Document File V")
_BINARY_SUFFIXES = re.compile(r"\.(pdf|docx?|pptx?|xls[xmb]?|hwpx?|od[tsp]|png|jpe?g)")
_MAIL_HEADERS = re.compile(rb"(From \S.*\n)?([!-9;-~]+:.*\n([ \t].*\n)*){2,}")
_MAIL_ONLY_HEADER = re.compile(rb"^(mime-version|message-id|received):", re.I | re.M)


def read(job: limits.Job) -> Iterator[Section]:
    """Whatever a parser raises comes out as `Unreadable` or `BackscrollError`."""
    try:
        yield from _read(job)
    except BackscrollError:
        raise
    except MemoryError:
        raise limits.out_of_memory() from None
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
        raise limits.damaged() from None


def _read(job: limits.Job) -> Iterator[Section]:
    path = Path(job.path)
    suffix = PurePosixPath(job.name).suffix.lower()
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if _DRM.match(head):
        raise limits.encrypted()
    if head.startswith(_OTHER_FORMATS):
        raise limits.unsupported()
    if head.startswith(_COMPOUND_FILE):
        yield from _read_compound_file(job)
    elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _read_package(path)
    elif _IMAGE.match(head):
        if job.ocr_languages:
            from backscroll.extract import pdf

            yield from pdf.read_picture(path, job.ocr_languages)
        elif job.depth:
            job.gaps.append("an attachment is a picture (set files.ocr = true)")
    elif _PDF.match(head.lstrip()) or (suffix == ".pdf" and _PDF.search(head, 0, 1024)):
        from backscroll.extract import pdf

        yield from pdf.read(job)
    elif _MAIL_HEADERS.match(head.removeprefix(codecs.BOM_UTF8)) and (
        suffix == ".eml" or _MAIL_ONLY_HEADER.search(re.split(rb"\n\r?\n", head)[0])
    ):
        yield from mail.read(job, read)
    elif looks_like_text(head):
        yield from _read_text(decode_file(path.read_bytes()), suffix)
    else:
        raise limits.damaged() if _BINARY_SUFFIXES.fullmatch(suffix) else limits.unsupported()


def _read_text(text: str, suffix: str) -> Iterator[Section]:
    if suffix in (".md", ".markdown", ".mdx"):
        return plain.read_markdown(text)
    if reader := markup.reader_for(text, suffix):
        return reader(text)
    if separator := plain.separator_of(text, suffix):
        return plain.read_separated(text, separator)
    if not suffix and re.match(r"\s*# \S.*\n\n", text):
        return plain.read_markdown(text)
    return iter([Section(text.strip("\n"))])


def _read_package(path: Path) -> Iterator[Section]:
    with zipfile.ZipFile(path) as package:
        members = package.infolist()
        # `zipfile` never unpacks more than a member declares, so the sum can be trusted.
        unpacked_bytes = sum(member.file_size for member in members)
        allowed_megabytes = limits.unpacked_megabytes_for(path.stat().st_size)
        if unpacked_bytes > allowed_megabytes * limits.MEGABYTE:
            raise limits.oversized(f"it unpacks to over {allowed_megabytes} MB")
        if any(member.flag_bits & 1 for member in members):
            raise limits.encrypted()
        names = set(package.namelist())
        media_type = package.read("mimetype").strip() if "mimetype" in names else b""
        if media_type.startswith(b"application/vnd.oasis.opendocument."):
            yield from opendocument.read(package)
        elif "xl/workbook.xml" in names:
            yield from xlsx.read(package)
        elif "xl/workbook.bin" in names:
            yield from xls.read(path, b"")
        elif media_type == b"application/hwp+zip":
            yield from office.read(path, "hwpx")
        elif any(re.fullmatch(r"word/document\d*\.xml|ppt/presentation\.xml", n) for n in names):
            yield from office.read(path, "ooxml")
        else:
            raise Unreadable("unsupported", "an archive is not opened; add the files in it")


def _read_compound_file(job: limits.Job) -> Iterator[Section]:
    from dochan.cfb import OleFileIO

    path = Path(job.path)
    with OleFileIO(job.path) as container:
        if container.exists("EncryptedPackage"):
            with tempfile.NamedTemporaryFile() as package:
                package.write(office.unlock(container))
                package.flush()
                yield from _read_package(Path(package.name))
        elif container.exists("Workbook"):
            yield from xls.read(path, container.openstream("Workbook").read())
        elif container.exists("Book"):
            yield from xls.read(path, b"")
        elif container.exists("FileHeader"):
            yield from office.read(path, "hwp")
        elif container.exists("WordDocument") or container.exists("PowerPoint Document"):
            yield from office.read(path, "binary")
        else:
            raise limits.unsupported()
