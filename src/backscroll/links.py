"""Permalinks, made and read without a client library or the network."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from backscroll.records import Source

_MATTERMOST_POST = re.compile(r"/(?:pl|threads)/(\w+)/?$")
_SLACK_MESSAGE = re.compile(r"/archives/(\w+)/p(\d+)(\d{6})/?$")
_SLACK_FILE = re.compile(r"/files/\w+/(F\w+)")
_DRIVE_FILE = re.compile(r"/d/([\w-]+)")


class Linked(NamedTuple):
    item_id: str
    source_id: str | None = None  # where an item's id is unique only within its source


def permalink(source: Source, message_id: str, root_id: str | None) -> str | None:
    """`link_base` is `SITE/TEAM/pl/` on Mattermost and `WORKSPACE/archives/CHANNEL/` on Slack."""
    if source.link_base is None:
        return None
    if source.platform == "slack":
        thread = f"?thread_ts={root_id}&cid={source.current_id}" if root_id else ""
        return f"{source.link_base}p{message_id.replace('.', '')}{thread}"
    return source.link_base + message_id


def linked_item(url: str) -> Linked | None:
    """The message or file that a pasted link points to."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    if match := _SLACK_MESSAGE.search(parts.path):
        return Linked(f"{match[2]}.{match[3]}", match[1])
    for pattern in (_MATTERMOST_POST, _SLACK_FILE, _DRIVE_FILE):
        if match := pattern.search(parts.path):
            return Linked(match[1])
    if ids := parse_qs(parts.query).get("id"):
        return Linked(ids[0])
    return None
