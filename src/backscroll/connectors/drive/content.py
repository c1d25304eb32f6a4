"""A Drive file's bytes: as stored, or exported from Google's own formats."""

import mmap
import re
import tempfile
from typing import IO, NamedTuple

import requests

from backscroll.connectors import web
from backscroll.connectors.drive.api import NATIVE, Api, Item
from backscroll.connectors.drive.transport import Refused
from backscroll.errors import BackscrollError, Unreadable


class _Format(NamedTuple):
    mime_type: str
    suffix: str


_OFFICE = "application/vnd.openxmlformats-officedocument."
_MARKDOWN = _Format("text/markdown", ".md")
_EXPORTS = {
    NATIVE + "document": _MARKDOWN,
    NATIVE + "spreadsheet": _Format(_OFFICE + "spreadsheetml.sheet", ".xlsx"),  # CSV has one sheet
    NATIVE + "presentation": _Format(_OFFICE + "presentationml.presentation", ".pptx"),
    NATIVE + "drawing": _Format("application/pdf", ".pdf"),
}
_LASTING_REFUSALS = {
    "cannotDownloadFile": ("forbidden", "its owner does not allow downloads"),
    "cannotExportFile": ("forbidden", "Drive does not allow its export"),
    "cannotDownloadAbusiveFile": ("forbidden", "Drive flags it as malware or spam"),
    "fileNotDownloadable": ("unsupported", "Drive cannot download it"),
    "fileNotExportable": ("unsupported", "Drive cannot export it"),
}
# Each match gives way to its one group. Escapes go because `API\_KEY` would slip past both search
# and redaction; `\#` and `\|` stay, as they would turn into headings and table cells.
_MARKDOWN_NOISE = re.compile(
    rb"(^```(?s:.*?)^```)"
    rb"|^\[[^\]\n]{1,100}\]: *<?data:[^\n]*"
    rb"|!\[([^\]\n]{0,1000})\](?:\[image\d+\]|\(<?data:[^)\n]*\))"
    rb"|data:image/[\w.+-]{1,30};base64,[\w+/=]*"
    rb"|\\([-_.+=*!~&<>()\[\]\\])",
    re.MULTILINE,
)


def export_suffix(item: Item) -> str:
    return _EXPORTS[item.mime_type].suffix if item.mime_type in _EXPORTS else ""


def download(api: Api, item: Item, out: IO[bytes]) -> None:
    if item.limited:
        raise Unreadable("forbidden", "the folder has limited access; add the account to it")
    wanted = _EXPORTS.get(item.mime_type)
    if wanted is None and item.mime_type.startswith(NATIVE):
        kind = item.mime_type.removeprefix(NATIVE)
        raise Unreadable("unsupported", f"Drive has no text export of a Google {kind}")
    if not item.can_download:
        raise Unreadable(*_LASTING_REFUSALS["cannotDownloadFile"])
    try:
        if wanted is None:
            api.download(item.id, api.media_url(item.id), lambda answer: web.save_body(answer, out))
        elif wanted is _MARKDOWN:
            with tempfile.TemporaryFile() as whole:
                _export(api, item, wanted, whole)
                _copy_text(whole, out)
        else:
            _export(api, item, wanted, out)
    except Refused as error:
        if error.reason in _LASTING_REFUSALS:
            raise Unreadable(*_LASTING_REFUSALS[error.reason]) from None
        if error.status == 413:
            raise Unreadable("oversized", "Drive will not export so much") from None
        raise


def _export(api: Api, item: Item, wanted: _Format, out: IO[bytes]) -> None:
    def save(response: requests.Response) -> None:
        if web.is_web_page(response):
            raise BackscrollError("Google sent a sign-in page instead of the export; sync again.")
        web.save_body(response, out)

    try:
        api.download(item.id, api.export_url(item.id, wanted.mime_type), save)
    except Refused as error:
        if error.reason != "exportSizeLimitExceeded":
            raise
        if not (link := api.export_link(item.id, wanted.mime_type)):
            raise Unreadable("oversized", "Drive offers no export of it over 10 MB") from None
        api.download(item.id, link, save)


def _copy_text(markdown: IO[bytes], out: IO[bytes]) -> None:
    """Mapped rather than read, since images can make a short document very large."""
    markdown.flush()
    if not markdown.tell():
        return
    with mmap.mmap(markdown.fileno(), 0, access=mmap.ACCESS_READ) as text:
        position = 0
        while noise := _MARKDOWN_NOISE.search(text, position):
            out.write(text[position : noise.start()] + b"".join(noise.groups(b"")))
            position = noise.end()
        out.write(text[position:])
