"""The built-in platforms, with their links. Every command loads this, so it imports no client."""

import re
from urllib.parse import parse_qs, urlsplit

from backscroll.config.connections import DriveConnection, MattermostConnection, SlackConnection
from backscroll.config.platforms import Platform
from backscroll.records import Source


def _mattermost_item(url: str) -> tuple[str, None] | None:
    match = re.search(r"/(?:pl|threads)/(\w+)/?$", urlsplit(url).path)
    return (match[1], None) if match else None


def _slack_permalink(source: Source, message_id: str, root_id: str | None) -> str:
    thread = f"?thread_ts={root_id}&cid={source.current_id}" if root_id else ""
    return f"{source.link_base}p{message_id.replace('.', '')}{thread}"


def _slack_item(url: str) -> tuple[str, str | None] | None:
    path = urlsplit(url).path
    if match := re.search(r"/archives/(\w+)/p(\d+)(\d{6})/?$", path):
        return f"{match[2]}.{match[3]}", match[1]
    match = re.search(r"/files/\w+/(F\w+)", path)
    return (match[1], None) if match else None


def _drive_item(url: str) -> tuple[str, None] | None:
    parts = urlsplit(url)
    ids = re.findall(r"/d/([\w-]+)", parts.path) or parse_qs(parts.query).get("id")
    return (ids[0], None) if ids else None


MATTERMOST = Platform(  # a source's `link_base` is SITE/TEAM/pl/
    name="mattermost",
    connector="backscroll.connectors.mattermost.connector:connect",
    settings=MattermostConnection,
    abilities=("watch", "read_items", "members"),
    importable=True,
    linked_item=_mattermost_item,
)
SLACK = Platform(  # a source's `link_base` is WORKSPACE/archives/CHANNEL/
    name="slack",
    connector="backscroll.connectors.slack.connector:connect",
    settings=SlackConnection,
    abilities=("watch", "read_items", "members"),
    change_feed=False,
    importable=True,
    permalink=_slack_permalink,
    linked_item=_slack_item,
)
DRIVE = Platform(
    name="drive",
    connector="backscroll.connectors.drive.connector:connect",
    settings=DriveConnection,
    chat=False,
    linked_item=_drive_item,
)
FOLDER = Platform(
    name="folder", connector="backscroll.connectors.folder:connect", settings=None, chat=False
)
