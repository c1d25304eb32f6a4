"""Refs and cursors. A ref names an item and a position in it, so it outlives any chunk."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from backscroll.connectors.links import linked_item
from backscroll.errors import UsageError
from backscroll.index.files import FileRow
from backscroll.index.messages import Position, Post
from backscroll.retrieval.view import OpenSource

_REF = re.compile(r"(?:m-([0-9a-f]{12})-([^~]+)|f-([0-9a-f]{12}))(?:~([0-9]{1,12}))?")


class Target(NamedTuple):
    source: OpenSource
    item: Post | FileRow
    offset: int = 0


def message_ref(source: OpenSource, message_id: str, offset: int = 0) -> str:
    return f"m-{source.row.handle}-{message_id}" + (f"~{offset}" if offset else "")


def file_ref(file: FileRow, offset: int = 0) -> str:
    return f"f-{file.handle}" + (f"~{offset}" if offset else "")


def shown_refs(hit: dict[str, Any]) -> list[str]:
    """A ref for each item of a hit, without positions."""
    match = _REF.fullmatch(hit["ref"])
    assert match is not None
    return [f"f-{match[3]}"] if match[3] else [f"m-{match[1]}-{item}" for item in hit["items"]]


def find_targets(written: str, sources: list[OpenSource]) -> Iterator[Target]:
    """What a ref, a permalink or a bare id stands for among these sources."""
    written = written.strip().strip("<>")
    if match := _REF.fullmatch(written):
        source_handle, message_id, file_handle, offset = match.groups()
        for source in sources:
            found: list[Post] | list[FileRow] = []
            if file_handle:
                found = _kept(source.index.files.by_handle(source.row.key, file_handle))
            elif source.row.handle == source_handle:
                found = _posts(source, message_id)
            yield from (Target(source, item, int(offset or 0)) for item in found)
        return
    item_id, source_id = linked_item(written) or (written, None)
    for source in sources:
        if source_id in (None, source.row.source.id):
            files = _kept(source.index.files.copies(source.row.key, item_id))
            yield from (Target(source, item) for item in _posts(source, item_id) or files)


def _kept(files: list[FileRow]) -> list[FileRow]:
    return [file for file in files if file.state != "forgotten"]


def _posts(source: OpenSource, message_id: str) -> list[Post]:
    messages, key = source.index.messages, source.row.key
    renamed = messages.by_alias(key, message_id)
    post = messages.post(key, renamed.id if renamed else message_id)
    return [post] if post else []


def just_after(position: Position) -> Position:
    """The least position past this one, as no id holds a control character."""
    return position[0], position[1] + "\x01"


def make_cursor(*values: int | str) -> str:
    return base64.urlsafe_b64encode(json.dumps(values).encode()).decode().rstrip("=")


def parse_cursor(cursor: str, *types: type) -> list[Any]:
    try:
        values = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        if [type(value) for value in values] == list(types) and all(
            0 <= value < 2**62 if isinstance(value, int) else value.encode() is not None
            for value in values
        ):
            return list(values)
    except (ValueError, TypeError, RecursionError):
        pass
    raise UsageError("That `cursor` is not from this call; repeat it with its own `next_cursor`.")
