"""Hooks that close the leaks for which Hermes has no setting."""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .askers import current_chat_type, is_by_person, is_one_to_one, platform_of
from .client import Client, Unavailable
from .context import current_home, field_of, session_value
from .files import RESTRICTED_FOLDER, SEARCH_TOOLS, read_env, read_state, split_list
from .inert import make_inert

P = ParamSpec("P")
T = TypeVar("T")

SILENT = "[SILENT]"  # a cron job's reply when it has nothing to post
CONFIRMING_SECONDS = 3.0  # Hermes runs the hook on its event loop
MAX_PATHS_TRIED = 1000  # in one run of path characters; Hermes ignores a hook that takes too long

# What these store is shown in every channel of the profile.
_REMEMBERING_TOOLS = ("memory", "fact_store", "skill_manage")
_KEPT_TOOLS = {
    "memory": ("memory", "fact_store", "fact_feedback"),
    "skills": ("skills_list", "skill_view", "skill_manage"),
}
_PATH_RUN = re.compile(r"[\w.\-/\\~]+")
_PATH_START = re.compile(r"(?<![/\w.])~?/")
_PATH_END = re.compile(r"\.\w+")
_FAILED = "Backscroll's guard failed; run `backscroll doctor --home` on this Hermes home."
_log = logging.getLogger(__name__)


def _on_error(denial: T) -> Callable[[Callable[P, T | None]], Callable[P, T | None]]:
    """Make a hook return `denial` when it raises, which Hermes would take for consent."""

    def decorate(guard: Callable[P, T | None]) -> Callable[P, T | None]:
        @functools.wraps(guard)
        def closed(*arguments: P.args, **options: P.kwargs) -> T | None:
            try:
                return guard(*arguments, **options)
            except Exception as error:
                _log.error("%s (%s in %s)", _FAILED, type(error).__name__, guard.__name__)
                return denial

        return closed

    return decorate


def note_restricted(home: Path, channel: str) -> None:
    """On disk, because Hermes' conversations outlive its process."""
    (home / RESTRICTED_FOLDER).mkdir(parents=True, exist_ok=True)
    (home / RESTRICTED_FOLDER / _marker(channel)).touch()


@_on_error({"action": "block", "message": _FAILED})
def screen_tool(tool_name: str = "", **_: Any) -> dict[str, str] | None:
    """Keep what a restricted or private result showed in one channel out of the others."""
    if tool_name not in (*_REMEMBERING_TOOLS, "session_search"):
        return None
    try:
        markers = [file.name for file in (current_home() / RESTRICTED_FOLDER).iterdir()]
    except FileNotFoundError:
        return None
    if not markers:
        return None
    if tool_name == "session_search":
        return _block(tool_name, "Past conversations hold restricted text. Use rag_search.")
    # A subagent or an isolated plugin is told no channel, and may be in a restricted one.
    if not (channel := session_value("CHAT_ID")) or _marker(channel) in markers:
        return _block(tool_name, "This may hold restricted text, and memory and skills are shared.")
    return None


@_on_error({"action": "block", "message": _FAILED})
def screen_cron_tool(
    own_tools: Collection[str], tool_name: str = "", session_id: str = "", **_: Any
) -> dict[str, str] | None:
    """Hold cron jobs to the lockdown, since a job's own toolsets override the profile's."""
    if not str(session_id).startswith("cron_") or tool_name in own_tools:
        return None
    keep = _kept_by_lockdown()
    if keep is None or "terminal" in keep:
        return None
    if any(tool_name in _KEPT_TOOLS.get(name, ()) for name in keep):
        return None
    return _block(tool_name, "This profile is locked down, and so are its cron jobs.")


@_on_error({"action": "block", "message": _FAILED})
def screen_direct_tool(tool_name: str = "", **_: Any) -> dict[str, str] | None:
    """Whoever is let into a direct message only by person access gets only what that governs."""
    if tool_name in SEARCH_TOOLS or current_chat_type() != "dm" or _kept_by_lockdown() is None:
        return None
    if _is_named(session_value("PLATFORM"), session_value("USER_ID")):
        return None
    return _block(tool_name, "A direct message has only search. Ask in the department's channel.")


@_on_error({"action": "skip", "reason": _FAILED})
def screen_message(event: Any, **_: Any) -> dict[str, str] | None:
    """Direct messages skip Hermes' channel list, so under lockdown the sender must be known."""
    if (keep := _kept_by_lockdown()) is None:
        return None
    source = field_of(event, "source")
    if field_of(source, "chat_type") != "dm":
        return None
    platform, account = platform_of(event), field_of(source, "user_id")
    if _is_named(platform, account):
        return None
    alone = is_one_to_one(platform, "dm", field_of(source, "chat_id", ""))
    # With the terminal kept, `@file:` in a message reads files without any tool.
    if account and alone and is_by_person(event) and "terminal" not in keep:
        try:
            if Client.of(current_home()).confirms(account, CONFIRMING_SECONDS):
                return None
        except Unavailable as reason:
            _log.warning("Backscroll could not confirm a direct message's sender: %s.", reason)
    return {"action": "skip", "reason": "Backscroll's lockdown: the sender is not an allowed user"}


@_on_error(f"This reply was withheld. {_FAILED}")
def screen_reply(response_text: str = "", platform: str = "", **_: Any) -> str | None:
    """Even in strict mode, Hermes uploads any profile's cached file that a reply names."""
    keep = _kept_by_lockdown()
    if keep is None or "terminal" in keep:
        return None
    # Disarmed, the marker would be posted. Hermes honours it at the start or as the last line.
    said = response_text.strip().upper()
    if platform == "cron" and (said.startswith(SILENT) or said.endswith(f"\n{SILENT}")):
        return SILENT
    screened = _PATH_RUN.sub(_disarm_path, make_inert(response_text))
    # Hermes takes the first hook's text, so give other plugins their turn when nothing changed.
    return screened if screened != response_text else None


def _kept_by_lockdown() -> list[str] | None:
    """None without a lockdown. A lost or damaged record counts as one that keeps nothing."""
    state = read_state(current_home())
    return split_list(state.get("keep")) if state.get("lockdown") or not state else None


def _is_named(platform: str, account: str) -> bool:
    return account in split_list(read_env(current_home()).get(f"{platform.upper()}_ALLOWED_USERS"))


def _block(tool_name: str, reason: str) -> dict[str, str]:
    return {"action": "block", "message": f"{tool_name} is turned off. {reason}"}


def _disarm_path(match: re.Match[str]) -> str:
    run = match[0]
    starts = [start.start() for start in _PATH_START.finditer(run)]
    ends = [end.end() for end in _PATH_END.finditer(run)]
    paths = (run[start:end] for start in starts for end in ends if start < end)
    # Unlike pathlib's, these two never raise on a name that is too long or not ours to see.
    exists = (os.path.isfile(os.path.expanduser(path)) for path in paths)  # noqa: PTH111, PTH113
    unsafe = len(starts) * len(ends) > MAX_PATHS_TRIED or any(exists)
    return run.replace("/", "／") if unsafe else run


def _marker(channel: str) -> str:
    return hashlib.sha256(channel.encode()).hexdigest()
