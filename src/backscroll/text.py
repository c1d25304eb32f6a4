"""The one way that text is decoded, cleaned and compared."""

import codecs
import re
import unicodedata

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Control characters, lone surrogates and invisible spaces. A joiner stays: emoji need it.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\ufeff\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\u2028\u2029]")


def decode(data: bytes) -> str:
    """Read bytes as people's editors save them. Raises `UnicodeDecodeError` otherwise."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        # Detectors take short CP949 for Big5; strict UTF-8 first leaves no such doubt.
        return data.decode("cp949")


def clean(text: str) -> str:
    """NFC with plain line breaks and no control characters. NFKC would corrupt `ㆍ`."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", _LINE_BREAK.sub("\n", text))
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """The form in which names compare: case and Unicode form make no difference."""
    return clean(text).casefold()


def some_of(names: list[str], most: int = 5) -> str:
    """List the first few names for a message, and count the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
