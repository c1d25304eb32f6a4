"""The registry of platforms. Each one is a `Platform`, named by an entry point."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from backscroll.config.connections import ConnectionTable
from backscroll.errors import UsageError
from backscroll.records import Source

GROUP = "backscroll.platforms"
# Listed here and not in the package's metadata, so that finding them searches no installed
# packages, works from any checkout, and cannot be overridden.
_BUILT_IN = {
    name: EntryPoint(name, f"backscroll.connectors.platforms:{name.upper()}", GROUP)
    for name in ("mattermost", "slack", "drive", "folder")
}


@dataclass(frozen=True, kw_only=True)
class Platform:
    """What is known of a platform without importing its client library."""

    name: str
    connector: str  # `module:callable`, which takes a `Context` and returns a `Connector`
    settings: type[ConnectionTable] | None = ConnectionTable  # None: it takes no connection
    chat: bool = True  # its sources are channels of messages, as opposed to folders of files
    abilities: Collection[str] = ()  # the optional methods that its connector has
    # Whether a read that is not `full` finds every change, in a request or two. If not, such reads
    # are spaced out, and a thread is fetched whenever it is asked for.
    change_feed: bool = True
    importable: bool = False  # exports can fill its sources, so a connection is optional
    # From a source, a message's id and its thread's. The default is `link_base` and then the id.
    permalink: Callable[[Source, str, str | None], str] | None = None
    # From a pasted URL: an item's id, and its source's if the item's is unique only there.
    linked_item: Callable[[str], tuple[str, str | None] | None] | None = None


@cache
def find_platform(name: str) -> Platform | None:
    entries = [_BUILT_IN[name]] if name in _BUILT_IN else _installed().get(name)
    if not entries:
        return None
    if len(entries) > 1:
        modules = " and ".join(sorted(entry.module for entry in entries))
        raise UsageError(f"The platform `{name}` is offered by {modules}; uninstall all but one.")
    (entry,) = entries
    try:
        platform = entry.load()
    except Exception as error:
        raise UsageError(
            f"The platform `{name}` cannot be loaded from {entry.value} "
            f"({type(error).__name__}: {error}); reinstall or upgrade its package."
        ) from None
    if not (isinstance(platform, Platform) and platform.name == name):
        raise UsageError(f"{entry.value} is not a `Platform` named `{name}`; tell its author.")
    return platform


def is_chat(name: str) -> bool:
    """A platform whose package was uninstalled counts as chat, which has the stricter rules."""
    platform = find_platform(name)
    return platform is None or platform.chat


def has_change_feed(name: str) -> bool:
    platform = find_platform(name)
    return platform is not None and platform.change_feed


def needs_connection(name: str) -> bool:
    platform = find_platform(name)
    return platform is None or not (platform.importable or platform.settings is None)


def connection_table(values: Any) -> Any:
    """Check a `[connections.NAME]` against the table of the platform that its `type` names."""
    if not isinstance(values, dict):
        return values
    platform = find_platform(str(values.get("type")))
    if platform is None or platform.settings is None:
        known = ", ".join(name for name in _BUILT_IN | _installed() if name != "folder")
        raise ValueError(
            f"it needs a `type`; set it to one of {known}, or install the platform's package"
        )
    return platform.settings.model_validate(values)


@cache
def _installed() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        if re.fullmatch(r"[a-z][a-z0-9_-]*", entry.name):  # it goes before a colon in `sources`
            found.setdefault(entry.name, []).append(entry)
    return found
