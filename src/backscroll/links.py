"""Permalinks, made and read without a client library or the network."""

from contextlib import suppress
from typing import NamedTuple

from backscroll.config.platforms import find_platform
from backscroll.records import Source


class Linked(NamedTuple):
    item_id: str
    source_id: str | None = None  # where an item's id is unique only within its source


def permalink(source: Source, message_id: str, root_id: str | None) -> str | None:
    if source.link_base is None:
        return None
    platform = find_platform(source.platform)
    if platform and platform.permalink:
        return platform.permalink(source, message_id, root_id)
    return source.link_base + message_id


def linked_item(platform_name: str, url: str) -> Linked | None:
    """The message or file of this platform that a pasted link points to."""
    platform = find_platform(platform_name)
    with suppress(ValueError):  # not an address
        if platform and platform.linked_item and (found := platform.linked_item(url)):
            return Linked(*found)
    return None
