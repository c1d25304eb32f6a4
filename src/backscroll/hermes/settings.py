"""The settings that `install` makes in a profile's `config.yaml`, and how they are taken back."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from backscroll.errors import UsageError
from backscroll.hermes.plugin.files import NAME, split_list
from backscroll.hermes.yaml_text import ABSENT, Keys, assign, lookup

Config = dict[str, Any]

# What `--keep` may name, and the toolsets that each spares.
KEEPABLE = {"memory": ["memory"], "terminal": ["terminal", "file"], "skills": ["skills"]}
WORKING_FOLDER = f"{NAME}/empty"
TOOL_SEARCH = ("tools", "tool_search", "enabled")
_PLATFORM_VARIABLES = {
    "mattermost": "MATTERMOST_TOKEN",
    "slack": "SLACK_BOT_TOKEN",
    "telegram": "TELEGRAM_BOT_TOKEN",
    "discord": "DISCORD_BOT_TOKEN",
    "matrix": "MATRIX_HOMESERVER",
}


class Record(TypedDict):
    """One setting that `install` changed."""

    keys: list[str]
    before: NotRequired[Any]
    after: Any
    tables: int  # how many of the tables above it were there already


def platforms(config: Config, env: dict[str, str]) -> list[str]:
    """Where the bot chats. Mattermost's token may be in the container's environment, unseen."""
    found = [
        name
        for name, variable in _PLATFORM_VARIABLES.items()
        if env.get(variable) or platform_value(config, name, "token")
    ]
    return found or ["mattermost"]


def platform_value(config: Config, platform: str, key: str) -> Any:
    for table in _platform_tables(platform):
        if value := lookup(config, (*table, key)) or lookup(config, (*table, "extra", key)):
            return value
    return None


def connecting(config: Config, chats: list[str]) -> Iterator[tuple[Keys, Any]]:
    lists = [("plugins", "enabled")]
    lists += [keys for chat in chats if _has_list(config, keys := ("platform_toolsets", chat))]
    for keys in lists:
        if NAME not in (names := split_list(lookup(config, keys))):
            yield keys, [*names, NAME]
    yield from _without_name(config, [("plugins", "disabled"), ("agent", "disabled_toolsets")])
    if lookup(config, TOOL_SEARCH) is None:
        yield TOOL_SEARCH, "off"  # or newer releases hide the tools, and their guidance


def disconnecting(config: Config) -> Iterator[tuple[Keys, Any]]:
    """For lists that the operator has changed since, or that a clone inherited."""
    toolsets = lookup(config, ("platform_toolsets",))
    chats = toolsets if isinstance(toolsets, dict) else {}
    lists: list[Keys] = [("plugins", "enabled"), *(("platform_toolsets", chat) for chat in chats)]
    return _without_name(config, lists)


def locking(
    config: Config, chats: list[str], keep: Collection[str], folder: Path
) -> Iterator[tuple[Keys, Any]]:
    """`folder` is the profile's, as Hermes sees it."""
    spared = [toolset for name in KEEPABLE if name in keep for toolset in KEEPABLE[name]]
    commands = ["new", "stop", *(["approve", "deny"] if "terminal" in keep else [])]
    for chat in dict.fromkeys(["mattermost", *chats]):
        yield ("platform_toolsets", chat), [NAME, "no_mcp", *spared]
        # Hermes reads only the first of these tables that exists, so a new one would hide it.
        tables = _platform_tables(chat)
        table = next((keys for keys in tables if isinstance(lookup(config, keys), dict)), tables[0])
        for key, value in (
            ("allow_admin_from", ["nobody"]),  # an empty list makes everyone an administrator
            ("group_allow_admin_from", ["nobody"]),
            ("group_user_allowed_commands", commands),
        ):
            if not platform_value(config, chat, key):
                yield (*table, key), value
    yield ("platform_toolsets", "cron"), [NAME, "no_mcp", *spared]
    yield ("gateway", "strict"), True
    yield ("gateway", "trust_recent_files"), False
    yield ("thread_sessions_per_user",), True
    if lookup(config, ("group_sessions_per_user",)) is False:
        yield ("group_sessions_per_user",), True
    if "terminal" not in keep:
        # Written out, since a gateway that serves several profiles expands no variable here.
        yield ("terminal", "cwd"), str(folder / WORKING_FOLDER)
        if lookup(config, ("skills", "inline_shell")):
            yield ("skills", "inline_shell"), False
    if "memory" not in keep:
        yield ("memory", "memory_enabled"), False
        yield ("memory", "user_profile_enabled"), False


def apply(config: Config, changes: dict[Keys, Any]) -> tuple[Config, list[Record]]:
    original, records = config, []
    for keys, value in changes.items():
        if (before := lookup(original, keys, ABSENT)) == value:
            continue
        above = [lookup(original, keys[:depth]) for depth in range(1, len(keys))]
        for depth, table in enumerate(above, start=1):
            if not isinstance(table, dict | None):
                raise UsageError(
                    f"`{'.'.join(keys[:depth])}` in config.yaml is not a table, so "
                    f"`{keys[depth]}` cannot be set in it; make it one or remove it."
                )
        record = Record(keys=list(keys), after=value, tables=len(above) - above.count(None))
        if before is not ABSENT:
            record["before"] = before
        records.append(record)
        config = assign(config, keys, value)
    return config, records


def revert(config: Config, records: list[Record]) -> Config:
    """Take back each change, unless the operator has changed that setting since."""
    for record in records:
        keys = tuple(record["keys"])
        if lookup(config, keys, ABSENT) == record["after"]:
            config = assign(config, keys, record.get("before", ABSENT))
            for depth in range(len(keys) - 1, record["tables"], -1):
                if lookup(config, keys[:depth]) == {}:
                    config = assign(config, keys[:depth], ABSENT)
    return config


def _platform_tables(platform: str) -> list[Keys]:
    return [(platform,), ("gateway", "platforms", platform), ("platforms", platform)]


def _has_list(config: Config, keys: Keys) -> bool:
    return isinstance(lookup(config, keys), list)


def _without_name(config: Config, lists: list[Keys]) -> Iterator[tuple[Keys, Any]]:
    for keys in lists:
        if _has_list(config, keys) and NAME in (names := lookup(config, keys)):
            yield keys, [name for name in names if name != NAME]
