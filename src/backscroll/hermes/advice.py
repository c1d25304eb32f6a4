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
    if not profile.locked_down:
        yield "Anyone who can talk to this bot can use all its Hermes tools; add --lockdown."
    else:
        if threads := shared_threads(home):
            yield threads
        if others := sorted(set(split_list(lookup(config, ("plugins", "enabled")))) - {NAME}):
            yield f"Lockdown leaves other plugins ({', '.join(others)}) on; check their tools."
    if isolated := host_isolation(config):
        yield isolated
    if profile.mattermost_token and not profile.allowed_channels:
        yield "This bot answers in any channel that it joins; set MATTERMOST_ALLOWED_CHANNELS."
    if lookup(config, TOOL_SEARCH) not in ("off", False):
        yield f'Newer Hermes releases may hide rag_search; set {".".join(TOOL_SEARCH)} to "off".'
    readable = [department, *settings.department(department).reads]
    if any(settings.department(name).restricted for name in readable):
        if profile.reach:
            yield (
                f"Restricted channels are not safe from this bot, which has {profile.reach[0]}; "
                "use --lockdown with no terminal."
            )
        if provider and provider != "holographic":
            yield (
                f"The {provider} memory may record answers in a restricted channel and recall "
                "them elsewhere; turn it off in this profile."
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


def shared_threads(home: Path) -> str | None:
    """A shared gateway reads the setting from the default profile, which is never edited."""
    try:
        config = read_config(home)
    except UsageError:  # reported as that profile's problem
        config = {}
    defaults = {"thread_sessions_per_user": False, "group_sessions_per_user": True}
    missing = [f"`{key}: true`" for key, usual in defaults.items() if not config.get(key, usual)]
    if not missing:
        return None
    return (
        "Where one gateway serves every profile, as on Hermes after 0.19, people in a thread share "
        f"tool results unless the default profile separates them; put {' and '.join(missing)} in "
        f"{home / CONFIG_FILE} yourself."
    )


def host_isolation(config: Config) -> str | None:
    if str(lookup(config, ("plugins", "isolation"))).strip().lower() != "host":
        return None
    return (
        "Under `plugins.isolation: host` the plugin is not told who asks or where, so restricted "
        "channels stay closed and a lockdown may drop every message; set it to `in_process`."
    )


def restart_commands(profile: str) -> str:
    return (
        f"`hermes -p {profile} gateway restart` if this profile has a gateway of its own, as on "
        "Hermes 0.19, or `hermes gateway restart` for the whole gateway that later releases share"
    )
