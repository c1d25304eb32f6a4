"""EML with its attachments, and web pages saved in the same form."""

import codecs
import io
import re
from collections.abc import Iterator
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from functools import partial
from pathlib import Path
from typing import cast

from backscroll.errors import Unreadable
from backscroll.extract import html, limits, nested
from backscroll.extract.decoding import decode_file
from backscroll.records import Section

_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.I)


def read(job: limits.Job) -> Iterator[Section]:
    message = message_from_bytes(Path(job.path).read_bytes().removeprefix(codecs.BOM_UTF8))
    if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        raise limits.encrypted()
    shown = ("From", "To", "Cc", "Date", "Subject")
    yield (first := opening({name: _header(message, name) for name in shown}))
    for part in _leaves(message):
        name, kind = _file_name(part), part.get_content_type()
        if (part.get("Content-ID") and kind.startswith("image/")) or kind.endswith("-signature"):
            continue  # a logo, or a signature of either sort
        if not name and kind in ("text/html", "text/plain"):
            text = decode_file(_content(part), part.get_content_charset())
            for section in html.read(text) if kind == "text/html" else [Section(text.strip())]:
                yield section._replace(headings=first.headings + section.headings)
        elif name or not (part.get("Content-Location") or kind.startswith("image/")):
            name = name or ("message.eml" if kind.startswith("message/") else "unnamed")
            yield from nested.read_file(job, "attachment", name, partial(_open, part))


def opening(headers: dict[str, str]) -> Section:
    lines = [f"{name}: {value}" for name, value in headers.items() if value]
    return Section("\n".join(lines), None, tuple(filter(None, [headers["Subject"]])))


def _leaves(part: Message) -> Iterator[Message]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    children = cast(list[Message], part.get_payload())
    if part.get_content_subtype() == "alternative":
        # The last is the richest, and the plain one is often only a note that says so.
        bodies = [child for child in children if child.get_content_subtype() != "calendar"]
        children = bodies[-1:]
    for child in children:
        yield from _leaves(child)


def _content(part: Message) -> bytes:
    if part.is_multipart():
        return b"".join(inner.as_bytes() for inner in cast(list[Message], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))


def _open(part: Message) -> io.BytesIO:
    return io.BytesIO(_content(part))


def _header(message: Message, name: str) -> str:
    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    return _decode_words(next(values, ""))


def _file_name(part: Message) -> str:
    # `get_filename` would replace the raw CP949 bytes that Korean mailers put in a name.
    decoded = Message()
    for header in ("Content-Disposition", "Content-Type"):
        decoded[header] = _header(part, header)
    return " ".join(decoded.get_filename("").split())


def _decode_words(value: str) -> str:
    """Korean mailers write raw bytes, or declare EUC-KR for CP949, which `email` would garble."""

    def decode_run(run: re.Match[str]) -> str:
        words = decode_header(run[0])
        return "".join(w if isinstance(w, str) else decode_file(w, charset) for w, charset in words)

    try:
        value = decode_file(value.encode("utf-8", "surrogateescape"))
        value = _ENCODED_WORDS.sub(decode_run, value)
    except (Unreadable, HeaderParseError):
        pass  # a garbled header should not cost the message
    return " ".join(value.split())
