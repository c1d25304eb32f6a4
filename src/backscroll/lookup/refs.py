"""Refs. A ref names an item and a position in it, so it outlives any chunk."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.links import linked_item
from backscroll.lookup.sources import OpenSource

_REF = re.compile(r"(?:m-([0-9a-f]{12})-([^~]+)|f-([0-9a-f]{12}))(?:~([0-9]{1,12}))?")


class Target(NamedTuple):
    source: OpenSource
    item: Post | FileRow
    offset: int = 0


def message_ref(source: OpenSource, message_id: str, offset: int = 0) -> str:
    return f"m-{source.row.handle}-{message_id}" + (f"~{offset}" if offset else "")


def file_ref(file: FileRow, offset: int = 0) -> str:
    return handle_ref(file.handle) + (f"~{offset}" if offset else "")


def handle_ref(file_handle: str) -> str:
    return f"f-{file_handle}"


def shown_refs(hit: dict[str, Any]) -> list[str]:
    """A ref for each item of a hit and of its `later`, without positions."""
    match = _REF.fullmatch(hit["ref"])
    assert match is not None
    own = [f"f-{match[3]}"] if match[3] else [f"m-{match[1]}-{item}" for item in hit["items"]]
    return own + [one["ref"].partition("~")[0] for one in hit.get("later", ())]


def refs_in(result: dict[str, Any]) -> list[str]:
    """Return a ref for each item that a search or a read shows, or that a count cites."""
    if "hits" in result:
        return list(dict.fromkeys(ref for hit in result["hits"] for ref in shown_refs(hit)))
    return list(dict.fromkeys(ref for one in (result, *result["groups"]) for ref in one["refs"]))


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
    for source in sources:
        item_id, source_id = linked_item(source.row.source.platform, written) or (written, None)
        if source_id in (None, source.row.source.id, source.row.source.current_id):
            files = _kept(source.index.files.copies(source.row.key, item_id))
            yield from (Target(source, item) for item in _posts(source, item_id) or files)


def _kept(files: list[FileRow]) -> list[FileRow]:
    return [file for file in files if file.state != "forgotten"]


def _posts(source: OpenSource, message_id: str) -> list[Post]:
    messages, key = source.index.messages, source.row.key
    renamed = messages.by_alias(key, message_id)
    post = messages.post(key, renamed.id if renamed else message_id)
    return [post] if post else []
