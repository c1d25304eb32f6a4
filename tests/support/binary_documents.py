"""The least that makes an HWP 5, a Word 97, a PowerPoint 97 and an Outlook file."""

import struct
import zlib
from itertools import accumulate

from tests.support.documents import compound_file


def hwp_record(tag, level, data):
    return struct.pack("<I", tag | level << 10 | len(data) << 20) + data


def hwp_string(text):
    return struct.pack("<H", len(text)) + text.encode("utf-16-le")


def hwp_paragraph(text, *, shape=0, level=0):
    head = hwp_record(66, level, struct.pack("<I4xH14x", len(text) + 1, shape))
    return head + hwp_record(67, level + 1, f"{text}\r".encode("utf-16-le"))


def hwp(paragraphs, *, password=False, levels=(), extra=None, compressed=True):
    """A paragraph is text or records. Paragraph shape n + 1 is `levels[n]`: (template, style)."""

    def packed(data):
        if not compressed:
            return data
        return zlib.compress(data, wbits=-15) + struct.pack("<II", zlib.crc32(data), len(data))

    body = b"".join(hwp_paragraph(each) if isinstance(each, str) else each for each in paragraphs)
    header = struct.pack("<32sII216x", b"HWP Document File", 0x05000300, 2 * password + compressed)
    numbering = b"".join(
        struct.pack("<I8x", style << 5) + hwp_string(template)
        for template, style in [*levels, *[("", 0)] * 7][:7]
    )
    heads = [0, *(2 << 23 | depth << 25 for depth in range(len(levels)))]
    information = (
        hwp_record(16, 0, struct.pack("<H24x", 1))
        + hwp_record(18, 1, struct.pack("<HH", 2, 1) + hwp_string("OLE"))
        + hwp_record(23, 1, numbering + struct.pack("<H7I", 0, *[1] * 7))
        + b"".join(hwp_record(25, 1, struct.pack("<I26xH22x", head, 1)) for head in heads)
    )
    streams = {"DocInfo": information, "BodyText/Section0": body} | (extra or {})
    return compound_file({"FileHeader": header} | {n: packed(d) for n, d in streams.items()})


def doc(paragraphs, *, superseded="", password=False, levels=(), hidden=None):
    """A paragraph is text, or (depth, text) in a list of `levels`: (template, style).

    A fast save leaves `superseded` text in the file, outside the table of pieces.
    """
    listed = [each if isinstance(each, tuple) else (None, each) for each in paragraphs]
    text = "".join(f"{each}\r" for _, each in listed)
    start = 1024 + 2 * len(superseded)
    stream = bytes(1024) + f"{superseded}{text}".encode("utf-16-le")
    stream += bytes(-len(stream) % 512)

    def page(ends, properties, entry_size):
        """Where each run of text ends, then where in the page its properties are."""
        front, back = struct.pack(f"<{len(ends) + 1}I", start, *(start + 2 * e for e in ends)), b""
        for each in properties:
            back = each.ljust(len(each) + len(each) % 2, b"\0") + back
            front += bytes([(510 - len(back)) // 2 if each else 0]).ljust(entry_size, b"\0")
        return front.ljust(510 - len(back), b"\0") + back + bytes([0, len(ends)])

    numbered = [
        b"" if depth is None else struct.pack("<BHHHHB", 5, 0, 0x460B, 1, 0x260A, depth)
        for depth, _ in listed
    ]
    first = text.index(hidden) if hidden else 0
    ends = [first, first + len(hidden or ""), len(text)]
    pages = len(stream) // 512
    stream += page(ends, [b"", struct.pack("<BHB", 3, 0x083C, 1), b""], 1)
    stream += page(list(accumulate(len(each) + 1 for _, each in listed)), numbered, 13)
    piece = struct.pack("<IIHIH", 0, len(text), 0, start, 0)
    rules = b"".join(
        struct.pack("<iB23x", 1, style) + hwp_string(template)
        for template, style in [*levels, *[("", 0)] * 9][:9]
    )
    parts = {
        12: struct.pack("<3I", start, len(stream), pages),
        13: struct.pack("<3I", start, len(stream), pages + 1),
        33: struct.pack("<BI", 2, len(piece)) + piece,
        74: struct.pack("<Ii16x", 1, 7),
        73: struct.pack("<Hi24x", 1, 7),  # its levels follow it, outside its stated size
    }
    places = dict(zip(parts, accumulate(map(len, parts.values()), initial=0), strict=False))
    information = (
        struct.pack("<HH6xH20x", 0xA5EC, 0xC1, 0x1200 | password << 8)
        + struct.pack("<H28xH12xI72xH", 14, 22, len(text), 93)
        + b"".join(struct.pack("<II", places.get(n, 0), len(parts.get(n, ""))) for n in range(93))
    )
    stream = information + stream[len(information) :]
    return compound_file({"WordDocument": stream, "1Table": b"".join(parts.values()) + rules})


def msg(properties, attachments=()):
    """Properties are text or bytes by id. An attachment is a name, with bytes or properties."""

    def streams(values, header_size, folder=""):
        found, listing = {}, bytes(header_size)
        for key, value in values.items():
            key, kind = (
                key if isinstance(key, tuple) else (key, 0x1F if isinstance(value, str) else 0x102)
            )
            data = value.encode("utf-16-le") if isinstance(value, str) else value
            found[f"{folder}__substg1.0_{key:04X}{kind:04X}"] = data
            listing += struct.pack("<HHIQ", kind, key, 6, len(data))
        return found | {f"{folder}__properties_version1.0": listing}

    members = streams(properties, 32)
    for number, (name, content) in enumerate(attachments):
        folder = f"__attach_version1.0_#{number:08X}/"
        if isinstance(content, dict):
            members |= streams({0x3001: name}, 8, folder)
            members |= streams(content, 24, f"{folder}__substg1.0_3701000D/")
        else:
            members |= streams({0x3707: name, 0x3701: content}, 8, folder)
    return compound_file(members)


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
