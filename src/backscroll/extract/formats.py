"""Which reader a file needs. Its content decides; its name only settles what content cannot."""

import codecs
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from backscroll.extract import (
    archive,
    compound,
    docx,
    limits,
    mail,
    markup,
    office,
    opendocument,
    plain,
    pptx,
    rtf,
    xls,
    xlsx,
)
from backscroll.extract.decoding import decode_file, looks_like_text
from backscroll.extract.package import Package
from backscroll.records import Section

_HEAD_BYTES = 8192
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_PDF = re.compile(rb"%PDF-\d\.\d")
_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP", re.DOTALL
)
# The wrappers of document DRM products that are common in Korean offices.
_DRM = re.compile(rb"\x9b DRMONE|SCDSA\d|<DOCUMENT SAFER|<## NASCA DRM")
_OTHER_FORMATS = (b"%!PS", b"HWP Document File V")
_BINARY_SUFFIXES = re.compile(r"\.(pdf|docx?|pptx?|xls[xmb]?|hwpx?|od[tsp]|png|jpe?g)")
_OFFICE_READERS: dict[str, Callable[[Package, str, limits.Job], Iterable[Section]]] = {
    "document": docx.read,
    "presentation": pptx.read,
    "workbook": xlsx.read,
}
_MAIL_HEADERS = re.compile(rb"(From \S.*\n)?([!-9;-~]+:.*\n([ \t].*\n)*){2,}")
_MAIL_ONLY_HEADER = re.compile(rb"^(mime-version|message-id|received):", re.I | re.M)


def read(job: limits.Job) -> Iterator[Section]:
    return limits.translated(lambda: _read(job))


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
        yield from _read_package(job)
    elif head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{\\rtf"):
        yield from rtf.read(path.read_bytes(), job)
    elif _IMAGE.match(head):
        if job.ocr_languages:
            from backscroll.extract import pdf

            yield from pdf.read_picture(path, job.ocr_languages)
        elif job.depth:
            job.gaps.append("a file inside it is a picture (set files.ocr = true)")
    elif _PDF.match(head.lstrip()) or (suffix == ".pdf" and _PDF.search(head, 0, 1024)):
        from backscroll.extract import pdf

        yield from pdf.read(job)
    elif _is_mail(head, suffix):
        yield from mail.read(job)
    elif looks_like_text(head):
        yield from _read_text(decode_file(path.read_bytes()), suffix, job)
    else:
        raise limits.damaged() if _BINARY_SUFFIXES.fullmatch(suffix) else limits.unsupported()


def _is_mail(head: bytes, suffix: str) -> bool:
    head = re.sub(rb"\r\n?", b"\n", head.removeprefix(codecs.BOM_UTF8))
    return bool(_MAIL_HEADERS.match(head)) and (
        suffix == ".eml" or bool(_MAIL_ONLY_HEADER.search(head.partition(b"\n\n")[0]))
    )


def _read_text(text: str, suffix: str, job: limits.Job) -> Iterator[Section]:
    if suffix in (".md", ".markdown", ".mdx"):
        return plain.read_markdown(text)
    if reader := markup.reader_for(text, suffix, job.gaps):
        return reader(text)
    if separator := plain.separator_of(text, suffix):
        return plain.read_separated(text, separator)
    if not suffix and re.match(r"\s*# \S.*\n\n", text):
        return plain.read_markdown(text)
    return iter([Section(text.strip("\n"))])


def _read_package(job: limits.Job) -> Iterator[Section]:
    with zipfile.ZipFile(job.path) as file:
        members = file.infolist()
        # `zipfile` never unpacks more than a member declares, so the sum can be trusted.
        unpacked_bytes = sum(member.file_size for member in members)
        job.allowance.check_bytes(unpacked_bytes)
        package = Package(file)
        is_locked = any(member.flag_bits & 1 for member in members)
        has_type = "mimetype" in file.namelist() and not is_locked
        media_type = file.read("mimetype").strip() if has_type else b""
        if media_type.startswith(b"application/vnd.oasis.opendocument."):
            yield from opendocument.read(package, job)
        elif media_type == b"application/hwp+zip":
            from backscroll.extract import hwpx

            yield from hwpx.read(package, job)
        elif is_locked or not (part := package.main_part()):
            yield from archive.read(file, job)
        elif part.endswith(".bin"):
            yield from xls.read(None, job)
        elif reader := _OFFICE_READERS.get(package.root_name(part)):
            yield from reader(package, part, job)
        else:
            raise limits.unsupported()


def _read_compound_file(job: limits.Job) -> Iterator[Section]:
    """Each of these readers loads much of dochan, so only the one that is needed is imported."""
    from dochan.cfb import OleFileIO

    with OleFileIO(job.path) as container:
        storage = compound.Storage(container)
        if "EncryptedPackage" in storage:
            with tempfile.NamedTemporaryFile() as package:
                package.write(office.unlock(container))
                package.flush()
                yield from _read_package(job._replace(path=package.name))
        elif b"MSGraph.Chart" in storage.read("\x01CompObj"):
            yield from compound.read_object(storage, job)
        elif "Workbook" in storage or "Book" in storage:
            yield from xls.read(storage, job)
        elif "FileHeader" in storage:
            from backscroll.extract import hwp

            yield from hwp.read(storage, job)
        elif "WordDocument" in storage:
            from backscroll.extract import doc

            yield from doc.read(storage, job)
        elif "PowerPoint Document" in storage:
            from backscroll.extract import ppt

            yield from ppt.read(job)
        elif "__properties_version1.0" in storage:
            from backscroll.extract import msg

            yield from msg.read(job)
        else:
            yield from compound.read_object(storage, job)
