"""Text files in whatever encoding they were saved, told apart from binary files."""

import codecs
import re
from contextlib import suppress

from backscroll.extract import limits
from backscroll.text import decode

_SAMPLE_BYTES = 1 << 16
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_LONE_HIGH_BYTE = re.compile(rb"(?<![\x80-\xff])[\x80-\xff](?![\x80-\xff])")
_COMMON_CHARACTER = re.compile("[\t\n\r -\xff\u2010-\u25ff\u3000-\u33ff가-힣]")
_TERMINAL_COLOUR = re.compile("\x1b\\[[0-9;]*[mK]")  # in logs; its `m` would stick to the word
_DECLARATION = re.compile(
    rb"""<(?:meta[^>]{0,200}charset|\?xml[^>]{0,50}encoding) *= *["']?([\w-]+)""", re.IGNORECASE
)
# Programs that declare the first kind write the second.
_SUPERSETS = {"euc_kr": "cp949", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}


def looks_like_text(head: bytes) -> bool:
    return (
        head.startswith(_MARKS)
        or _unmarked_utf16(head) is not None
        or len(_CONTROL.findall(head.rstrip(b"\0") or head)) <= len(head) / 50
    )


def decode_file(data: bytes, declared: str | None = None) -> str:
    """The text, with plain line breaks. A few broken bytes cost only their own characters."""
    text = _decode(data, declared).replace("\r\n", "\n").replace("\r", "\n")
    return _TERMINAL_COLOUR.sub("", text).removesuffix("\x1a")  # how old exports mark their end


def _decode(data: bytes, declared: str | None) -> str:
    sample = data[:_SAMPLE_BYTES]
    if data.startswith(_MARKS):
        try:
            return decode(data)
        except UnicodeDecodeError:
            return data.decode("utf-8-sig" if data[0] == 0xEF else "utf-16", "replace")
    if encoding := _unmarked_utf16(sample):
        return data.decode(encoding, "replace")
    if not declared and (match := _DECLARATION.search(sample, 0, 2048)):
        declared = match[1].decode()
    encodings = ["utf-8"]  # seldom valid by chance, so it outranks a stale declaration
    with suppress(LookupError, ValueError):
        name = codecs.lookup(declared or "").name
        if name.startswith("iso2022"):  # seven-bit, so it would pass for UTF-8
            encodings.insert(0, name)
        elif not name.startswith(("utf", "ascii")) and b"a".decode(name) == "a":
            encodings.append(_SUPERSETS.get(name, name))
    # Korean takes two high bytes a syllable; an accent or a curly quote stands alone.
    first_high = match.start() if (match := _HIGH_BYTE.search(data)) else 0
    sample = data[first_high : first_high + _SAMPLE_BYTES]
    western = len(_LONE_HIGH_BYTE.findall(sample)) > len(_HIGH_BYTE.findall(sample)) / 2
    for encoding in [*encodings, "cp1252" if western else "cp949"]:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
        text = data.decode(encoding, "replace")
        if text.count("\ufffd") <= (len(text) - len(text.encode("ascii", "ignore"))) / 10:
            return text
    raise limits.unsupported()


def _unmarked_utf16(sample: bytes) -> str | None:
    """Spaces and line breaks put zero bytes in any UTF-16, as in no other text."""
    if b"\0" not in sample.rstrip(b"\0"):
        return None
    for encoding in ("utf-16-le", "utf-16-be"):
        text = sample.decode(encoding, "replace")
        if len(_COMMON_CHARACTER.findall(text)) > 0.8 * len(text):
            return encoding
    return None
