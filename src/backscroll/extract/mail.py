"""EML with its attachments, and web pages saved in the same form."""

import codecs
import re
import tempfile
from collections.abc import Callable, Iterator
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from pathlib import Path
from typing import cast

from backscroll.errors import Unreadable
from backscroll.extract import limits, markup
from backscroll.extract.decoding import decode_file
from backscroll.records import Section

Reader = Callable[[limits.Job], Iterator[Section]]
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.I)


def read(job: limits.Job, read_file: Reader) -> Iterator[Section]:
    data = Path(job.path).read_bytes().removeprefix(codecs.BOM_UTF8)
    message = message_from_bytes(data)
    if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        raise limits.encrypted()
    shown = ("From", "To", "Cc", "Date", "Subject")
    lines = [f"{name}: {value}" for name in shown if (value := _header(message, name))]
    headings = tuple(filter(None, [_header(message, "Subject")]))
    yield Section("\n".join(lines), None, headings)
    for part in _leaves(message):
        name = _file_name(part)
        if part.get("Content-ID") and part.get_content_maintype() == "image":
            continue  # a logo or a signature
        if name or part.get_content_maintype() == "message":
            yield from _read_attachment(part, name or "message.eml", job, read_file)
        elif part.get_content_type() in ("text/html", "text/plain"):
            text = decode_file(_content(part), part.get_content_charset())
            is_html = part.get_content_subtype() == "html"
            for section in markup.read_html(text) if is_html else [Section(text.strip())]:
                yield section._replace(headings=headings + section.headings)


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


def _read_attachment(
    part: Message, name: str, job: limits.Job, read_file: Reader
) -> Iterator[Section]:
    if job.excludes(name):
        return
    place = f"attachment {name}"
    with tempfile.NamedTemporaryFile() as file:
        file.write(_content(part))
        file.flush()
        try:
            if job.depth >= limits.MAX_ATTACHMENT_DEPTH:
                raise limits.oversized("it is nested too deeply")
            for section in read_file(job._replace(path=file.name, name=name, depth=job.depth + 1)):
                locator = ", ".join(filter(None, [place, section.locator]))
                yield section._replace(locator=locator, headings=(name, *section.headings))
        except Unreadable as refusal:
            # Without its name, which may be excluded later.
            job.gaps.append(f"an attachment was left out ({refusal.reason})")
            yield Section(f"Attachment {name} was not read: {refusal.reason}.", place, (name,))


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
