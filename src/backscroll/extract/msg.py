"""Outlook's MSG, read as the same message would be in an EML file."""

import io
import re
from collections.abc import Iterator
from email.utils import format_datetime

import compressed_rtf
from olefile import OleFileIO
from oxmsg.properties import Properties
from oxmsg.storage import Storage

from backscroll.extract import html, limits, mail, nested, rtf
from backscroll.extract.decoding import decode_file
from backscroll.records import Section

# Property ids, from MS-OXPROPS.
_CLASS, _SUBJECT, _SENT, _CC, _TO = 0x001A, 0x0037, 0x0039, 0x0E03, 0x0E04
_SENDER, _SENDER_ADDRESS, _SENDER_SMTP = 0x0C1A, 0x0C1F, 0x5D01
_RECIPIENT_KIND, _NAME, _ADDRESS, _SMTP = 0x0C15, 0x3001, 0x3003, 0x39FE
_BODY, _RTF_BODY, _HTML_BODY, _BODY_CODE_PAGE, _CODE_PAGE = 0x1000, 0x1009, 0x1013, 0x3FDE, 0x3FFD
_DATA, _SHORT_NAME, _LONG_NAME, _CONTENT_ID = 0x3701, 0x3704, 0x3707, 0x3712
_PICTURE = re.compile(r"\.(png|jpe?g|gif|bmp|webp)$", re.IGNORECASE)
_CODE_PAGES = {51949: "cp949", 65001: "utf-8", 50220: "iso2022_jp", 28591: "cp1252", 20127: "ascii"}


class _Item(Properties):
    """A message, a recipient or an attachment. oxmsg takes unmarked 8-bit text for Latin."""

    body_encoding = _str_prop_encoding = "latin-1"

    def __init__(self, storage: Storage, header_bytes: int, parent: "_Item | None" = None) -> None:
        super().__init__(storage, header_bytes)
        self.storage = storage
        self._streams = {stream.name.upper(): stream.bytes_ for stream in storage.streams}
        self._encoding: str | None = parent._encoding if parent else self.encoding(_CODE_PAGE)

    def encoding(self, key: int) -> str | None:
        page = self.int_prop_value(key)
        return _CODE_PAGES.get(page, f"cp{page}") if page else None

    def data(self, key: int, kind: int = 0x102) -> bytes:
        return self._streams.get(f"__SUBSTG1.0_{key:04X}{kind:04X}", b"")

    def text(self, key: int) -> str:
        if wide := self.data(key, 0x1F):
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        return decode_file(self.data(key, 0x1E).rstrip(b"\0"), self._encoding)


def read(job: limits.Job) -> Iterator[Section]:
    with OleFileIO(job.path) as container:
        root = Storage.from_ole(container)
    return _read_message(_Item(root, 32), job)


def _read_message(message: _Item, job: limits.Job) -> Iterator[Section]:
    if message.text(_CLASS).lower() == "ipm.note.smime":
        raise limits.encrypted()
    recipients = [_Item(each, 8, message) for each in message.storage.iter_recipient_storages()]

    def addressed(kind: int) -> str:
        named = (one for one in recipients if one.int_prop_value(_RECIPIENT_KIND) == kind)
        return ", ".join(_person(one, _NAME, _SMTP, _ADDRESS) for one in named)

    sent = message.date_prop_value(_SENT)
    opening = mail.opening(
        {
            "From": _person(message, _SENDER, _SENDER_SMTP, _SENDER_ADDRESS),
            "To": addressed(1) or message.text(_TO),
            "Cc": addressed(2) or message.text(_CC),
            "Date": format_datetime(sent) if sent else "",
            "Subject": " ".join(message.text(_SUBJECT).split()),
        }
    )
    yield opening
    for section in _body(message, job):
        yield section._replace(headings=opening.headings + section.headings)
    for storage in message.storage.iter_attachment_storages():
        yield from _read_attachment(_Item(storage, 8, message), job)


def _person(item: _Item, name_key: int, *address_keys: int) -> str:
    """Inside Exchange, an address may be a directory's path, which says nothing to a reader."""
    name = item.text(name_key)
    address = next((text for text in map(item.text, address_keys) if "@" in text), "")
    return f"{name} <{address}>" if name and address and name != address else name or address


def _body(message: _Item, job: limits.Job) -> list[Section]:
    """The richest form, since the plain one shows what the others hide."""
    page = decode_file(message.data(_HTML_BODY), message.encoding(_BODY_CODE_PAGE))
    if page := page or message.text(_HTML_BODY):
        return list(html.read(page))
    if packed := message.data(_RTF_BODY):
        rich = compressed_rtf.decompress(packed)
        if b"\\fromhtml" in rich[:200]:
            return list(html.read(rtf.wrapped_html(rich)))
        if b"\\fromtext" not in rich[:200] or not message.text(_BODY):
            return rtf.read(rich, job)
    return [Section(message.text(_BODY).strip())]


def _read_attachment(attachment: _Item, job: limits.Job) -> Iterator[Section]:
    names = map(attachment.text, (_LONG_NAME, _SHORT_NAME, _NAME))
    name = " ".join(next(filter(None, names), "attachment").split())
    inner = next(iter(attachment.storage.storages), None)
    if inner and any(stream.name == "__properties_version1.0" for stream in inner.streams):

        def read_inner(inner_job: limits.Job) -> Iterator[Section]:
            return _read_message(_Item(inner, 24), inner_job)

        yield from nested.read_with(job, "attachment", name, read_inner)
    elif not (data := attachment.data(_DATA)):
        job.gaps.append("an attachment is a link or an embedded object")
    elif not (attachment.text(_CONTENT_ID) and _PICTURE.search(name)):  # a logo or a signature
        yield from nested.read_file(job, "attachment", name, lambda: io.BytesIO(data))
