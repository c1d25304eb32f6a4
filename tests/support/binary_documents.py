"""The least that makes an HWP 5, a Word 97 and a PowerPoint 97 file."""

import struct
import zlib

from tests.support.documents import compound_file


def hwp(paragraphs, *, password=False):
    def record(tag, level, data):
        return struct.pack("<I", tag | level << 10 | len(data) << 20) + data

    def packed(data):
        return zlib.compress(data, wbits=-15) + struct.pack("<II", zlib.crc32(data), len(data))

    body = b"".join(
        record(66, 0, struct.pack("<I20x", len(text) + 1))
        + record(67, 1, f"{text}\r".encode("utf-16-le"))
        for text in paragraphs
    )
    header = struct.pack("<32sII216x", b"HWP Document File", 0x05000300, 3 if password else 1)
    properties = record(16, 0, struct.pack("<H24x", 1))
    return compound_file(
        {"FileHeader": header, "DocInfo": packed(properties), "BodyText/Section0": packed(body)}
    )


def doc(paragraphs, *, superseded="", password=False):
    """A fast save leaves `superseded` text in the file, outside the table of pieces."""
    text = "".join(f"{each}\r" for each in paragraphs)
    stale = superseded.encode("utf-16-le")
    piece = struct.pack("<IIHIH", 0, len(text), 0, 1024 + len(stale), 0)
    pieces = struct.pack("<BI", 2, len(piece)) + piece
    information = (
        struct.pack("<HH6xH20x", 0xA5EC, 0xC1, 0x1200 | password << 8)
        + struct.pack("<H28xH12xI72x", 14, 22, len(text))
        + struct.pack("<H264xII472x", 93, 0, len(pieces))
    )
    stream = information.ljust(1024, b"\0") + stale + text.encode("utf-16-le")
    return compound_file({"WordDocument": stream, "1Table": pieces})


def ppt(*saves):
    """Each save lists its slides' titles and bodies, and is appended to those before it."""

    def record(kind, data, instance=0, version=0):
        return struct.pack("<HHI", version | instance << 4, kind, len(data)) + data

    def text(role, value):
        return record(3999, struct.pack("<I", role)) + record(4000, value.encode("utf-16-le"))

    stream, last_edit = b"", 0
    for slides in saves:
        listing = b"".join(
            record(1011, struct.pack("<5I", 2 + n, 0, 2, 256 + n, 0))
            + text(0, title)
            + text(1, body)
            for n, (title, body) in enumerate(slides)
        )
        objects = [record(1000, record(4080, listing, version=15), version=15)]
        objects += [record(1006, record(1007, bytes(24), version=2), version=15)] * len(slides)
        directory = struct.pack("<I", 1 | len(objects) << 20)
        for each in objects:
            directory += struct.pack("<I", len(stream))
            stream += each
        edit = struct.pack("<8x4I4x", last_edit, len(stream), 1, len(objects) + 1)
        stream += record(6002, directory)
        last_edit = len(stream)
        stream += record(4085, edit)
    user = record(4086, struct.pack("<3I12x", 20, 0xE391C05F, last_edit))
    return compound_file({"PowerPoint Document": stream, "Current User": user})
