"""Hooks that close the leaks for which Hermes has no setting."""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .context import current_home, session_value
from .files import RESTRICTED_FOLDER, read_env, read_state, split_list
from .inert import make_inert

P = ParamSpec("P")
T = TypeVar("T")

SILENT = "[SILENT]"  # a cron job's reply when it has nothing to post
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
    """Keep what a restricted source showed in its own channel out of the others."""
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


@_on_error({"action": "skip", "reason": _FAILED})
def screen_message(event: Any, **_: Any) -> dict[str, str] | None:
    """Direct messages skip Hermes' channel list, so under lockdown the sender must be named."""
    if _kept_by_lockdown() is None:
        return None
    source = _field(event, "source")
    if _field(source, "chat_type") != "dm":
        return None
    platform = _field(source, "platform")
    variable = f"{getattr(platform, 'value', platform).upper()}_ALLOWED_USERS"
    if _field(source, "user_id") in split_list(read_env(current_home()).get(variable)):
        return None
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


def _field(record: Any, name: str) -> Any:
    """A plugin in a process of its own gets plain data in place of Hermes' objects."""
    return record[name] if isinstance(record, dict) else getattr(record, name)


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
