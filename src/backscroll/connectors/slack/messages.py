"""Messages from Slack's API to records, with their uploads."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import IO

from backscroll.connectors.protocol import Inventory
from backscroll.connectors.slack import render
from backscroll.connectors.slack.api import Api, Refused
from backscroll.connectors.slack.render import Json, Renderer
from backscroll.connectors.validation import MALFORMED, check
from backscroll.errors import AccessLost, BackscrollError, Unreadable
from backscroll.records import Failure, File, Message, Record, Removal
from backscroll.retrying import Transient

MAX_FAILED_LOOK_UPS = 3  # after these, `files.info` is down, and is left alone until the next read

_UNDESCRIBED = "undescribed"  # the fingerprint of a file that `files.info` did not give


class Converter:
    def __init__(self, api: Api, renderer: Renderer, inventory: Inventory) -> None:
        self._api = api
        self._renderer = renderer
        self._inventory = inventory
        self._outages: list[Transient] = []

    def records(self, raw: Json) -> Iterator[Record]:
        if render.is_tombstone(raw):
            yield Removal("message", raw["ts"])
        elif not render.is_system(raw):
            try:
                message = self._message(raw)
                check(message)
            except MALFORMED:
                yield Failure(raw["ts"], "Slack sent this message in a form that is not understood")
            else:
                yield message

    def _message(self, raw: Json) -> Message:
        files: list[Json] = []
        errors: dict[str, BackscrollError] = {}
        for file in raw.get("files") or ():
            try:
                files.append(self._described(file))
            except (Refused, AccessLost, Transient) as error:
                if getattr(error, "code", "") not in ("file_not_found", "file_deleted"):
                    errors[file["id"]] = error
        if raw.get("files"):
            raw = raw | {"files": files}
        message = self._renderer.message(raw)
        uploads = [
            render.upload_record(file, message, partial(self._api.download, file))
            for file in render.uploads(raw)
            if not render.is_external(file)
        ]
        message.files = (*uploads, *(self._undescribed(message, *one) for one in errors.items()))
        return message

    def _described(self, file: Json) -> Json:
        """In a channel shared with another workspace, a message gives only its files' ids."""
        if file.get("file_access") != "check_file_info":
            return file
        if len(self._outages) >= MAX_FAILED_LOOK_UPS:
            raise Transient(str(self._outages[-1]))
        try:
            described: Json = self._api.call("files.info", file=file["id"])["file"]
        except Transient as error:
            self._outages.append(error)
            raise
        return described

    def _undescribed(self, message: Message, file_id: str, error: BackscrollError) -> File:
        """A file that is listed as not read. If it was read earlier, its text stays."""
        if isinstance(error, Transient) or (isinstance(error, Refused) and error.blames_token):
            fault = BackscrollError(str(error))
        else:
            code = f" ({error.code})" if isinstance(error, Refused) else ""
            fault = Unreadable("forbidden", f"Slack withholds it from the app{code}")

        def download(_: IO[bytes]) -> None:
            raise fault

        known = (file_id, message.id) in self._described_uploads
        return File(file_id, file_id, _UNDESCRIBED, message.time_ms, download, hidden=known)

    @cached_property
    def _described_uploads(self) -> set[tuple[str, str | None]]:
        files = self._inventory.files()
        return {(file.id, file.parent) for file in files if file.fingerprint != _UNDESCRIBED}
