"""What an operator must still see to after `install`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backscroll.config import Settings
from backscroll.errors import UsageError
from backscroll.hermes.plugin.files import NAME, split_list
from backscroll.hermes.profiles import CONFIG_FILE, Profile, read_config
from backscroll.hermes.settings import TOOL_SEARCH, Config
from backscroll.hermes.yaml_text import lookup

SOUL_LINE = (
    "Before answering about our work, people, customers or decisions, call rag_search and cite "
    "its links; if it finds nothing, say so."
)


def advise(
    settings: Settings, home: Path, profile: Profile, config: Config, state: dict[str, Any]
) -> Iterator[str]:
    department, provider = state["department"], lookup(config, ("memory", "provider"))
    personal = is_personal(settings, department)
    if personal and (shared := own_shared_threads(config)):
        yield shared
    if personal or profile.locked_down:
        yield from filter(None, [shared_threads(home)])
    if not profile.locked_down:
        yield "Anyone who can talk to this bot can use all its Hermes tools; add --lockdown."
    elif others := sorted(set(split_list(lookup(config, ("plugins", "enabled")))) - {NAME}):
        yield f"Lockdown leaves other plugins ({', '.join(others)}) on; check their tools."
    if isolated := host_isolation(config):
        yield isolated
    if profile.mattermost_token and not profile.allowed_channels:
        yield "This bot answers in any channel that it joins; set MATTERMOST_ALLOWED_CHANNELS."
    if lookup(config, TOOL_SEARCH) not in ("off", False):
        yield f'Newer Hermes releases may hide rag_search; set {".".join(TOOL_SEARCH)} to "off".'
    readable = [department, *settings.department(department).reads]
    if personal and profile.reach:
        yield (
            f"Person access does not hold for this bot, which has {profile.reach[0]} and so can "
            "claim to be anyone; use --lockdown with no terminal."
        )
    if personal or any(settings.department(name).restricted for name in readable):
        if profile.reach and not personal:
            yield (
                f"Restricted channels are not safe from this bot, which has {profile.reach[0]}; "
                "use --lockdown with no terminal."
            )
        if provider and provider != "holographic":
            yield (
                f"The {provider} memory may record answers from a private or restricted source "
                "and recall them elsewhere; turn it off in this profile."
            )
    if state["recall"]:
        yield (
            "Recall is on. Hermes stores the recalled text in its own state.db, which neither a "
            "deletion nor `forget` reaches; --no-recall turns it off."
        )
    if memory := memory_off(config, state):
        yield memory  # last, so that it is the line left on the screen


def memory_off(config: Config, state: dict[str, Any]) -> str | None:
    if not state.get("lockdown") or "memory" in state.get("keep", ()):
        return None
    provider = lookup(config, ("memory", "provider"))
    also = f" The {provider} memory stays on without its tools." if provider else ""
    return (
        "MEMORY IS OFF. Lockdown switches off this bot's memory tools, so it saves nothing that "
        f"people ask it to remember, and MEMORY.md and USER.md are kept but not read.{also} To "
        "keep memory, install with --lockdown --keep memory."
    )


def is_personal(settings: Settings, department: str) -> bool:
    """Whether person access governs anything that the department reads."""
    readable = [department, *settings.department(department).reads]
    return any(settings.department(name).access == "person" for name in readable)


def own_shared_threads(config: Config) -> str | None:
    if not (missing := _unseparated(config)):
        return None
    return (
        "People in a thread or channel share one conversation with this bot, so what it found for "
        f"one person can be shown to another; add --lockdown, or put {missing} in the profile's "
        f"{CONFIG_FILE}."
    )


def _unseparated(config: Config) -> str:
    """Return the settings that would give each person a conversation of their own."""
    defaults = {"thread_sessions_per_user": False, "group_sessions_per_user": True}
    missing = (key for key, usual in defaults.items() if not config.get(key, usual))
    return " and ".join(f"`{key}: true`" for key in missing)


def shared_threads(home: Path) -> str | None:
    """A shared gateway reads the setting from the default profile, which is never edited."""
    try:
        config = read_config(home)
    except UsageError:  # reported as that profile's problem
        config = {}
    if not (missing := _unseparated(config)):
        return None
    return (
        "Where one gateway serves every profile, as on Hermes after 0.19, people in a thread share "
        f"tool results unless the default profile separates them; put {missing} in "
        f"{home / CONFIG_FILE} yourself."
    )


def host_isolation(config: Config) -> str | None:
    if str(lookup(config, ("plugins", "isolation"))).strip().lower() != "host":
        return None
    return (
        "Under `plugins.isolation: host` the plugin is not told who asks or where, so restricted "
        "and private sources stay closed and a lockdown may drop every message; set it to "
        "`in_process`."
    )


def restart_commands(profile: str) -> str:
    return (
        f"`hermes -p {profile} gateway restart` if this profile has a gateway of its own, as on "
        "Hermes 0.19, or `hermes gateway restart` for the whole gateway that later releases share"
    )
