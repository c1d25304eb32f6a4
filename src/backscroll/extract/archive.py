"""ZIP archives. Each member is read like any other file."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO

from backscroll.extract import limits, nested
from backscroll.extract.decoding import legacy_encoding
from backscroll.records import Section

_ENCRYPTED, _UTF8_NAME = 1, 1 << 11
_UNICODE_PATH = 0x7075
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|(\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*|~\$[^/]*)$)")
# Programs and other formats that are ZIP files inside, whose parts are not documents.
_OTHER_FORMATS = {"[Content_Types].xml", "mimetype", "META-INF/MANIFEST.MF", "Index/Document.iwa"}


def read(archive: zipfile.ZipFile, job: limits.Job) -> Iterator[Section]:
    if _OTHER_FORMATS & set(archive.namelist()):
        raise limits.unsupported()
    members = [
        (name, member)
        for name, member in _named(archive.infolist())
        if not name.endswith("/") and not _CLUTTER.search(name)
    ]
    if len(members) > limits.MAX_INNER_FILES:
        raise limits.too_many_files()
    if members and all(member.flag_bits & _ENCRYPTED for _, member in members):
        raise limits.encrypted()
    for name, member in members:
        yield from nested.read_file(job, "member", name, partial(_open, archive, member))


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise limits.encrypted()
    try:
        return archive.open(member)
    except NotImplementedError:  # a method of compression
        raise limits.unsupported() from None


def _named(members: list[zipfile.ZipInfo]) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Windows writes names in its own code page, and macOS in UTF-8 without saying so."""
    raw = {m: m.orig_filename.encode("cp437") for m in members if not m.flag_bits & _UTF8_NAME}
    # One name is too short to tell its encoding by.
    unmarked = b"\n".join(name for name in raw.values() if not _is_utf8(name))
    legacy = legacy_encoding(unmarked) if unmarked else "utf-8"
    if legacy == "cp1252":
        legacy = "cp850"  # its counterpart for file names
    for member in members:
        name = member.filename
        if member in raw:
            encoding = "utf-8" if _is_utf8(raw[member]) else legacy
            name = _unicode_path(member, raw[member]) or raw[member].decode(encoding, "replace")
        yield name.replace("\\", "/").removeprefix("./").lstrip("/"), member


def _is_utf8(name: bytes) -> bool:
    return name.decode("utf-8", "ignore").encode() == name


def _unicode_path(member: zipfile.ZipInfo, raw_name: bytes) -> str:
    extra = member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == struct.pack("<I", zlib.crc32(raw_name)):
            return extra[9 : 4 + size].decode("utf-8", "replace")
        extra = extra[4 + size :]
    return ""
