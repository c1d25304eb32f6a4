"""Hooks that close the leaks for which Hermes has no setting."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from .context import current_home, session_value
from .files import RESTRICTED_FOLDER, read_env, read_state, split_list
from .inert import make_inert

# What these store is shown in every channel of the profile.
_REMEMBERING_TOOLS = ("memory", "fact_store", "skill_manage")
_PATH_RUN = re.compile(r"[\w.\-/\\~]+")
_PATH_START = re.compile(r"(?<![/\w.])~?/")
_PATH_END = re.compile(r"\.\w+")


def note_restricted(home: Path, channel: str) -> None:
    """On disk, because Hermes' conversations outlive its process."""
    marker = _marker(home, channel)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def screen_tool(tool_name: str = "", **_: Any) -> dict[str, str] | None:
    """Keep what a restricted source showed in its own channel out of the others."""
    home = current_home()
    if tool_name in _REMEMBERING_TOOLS and _marker(home, session_value("CHAT_ID")).exists():
        message = "This channel is restricted, and memory and skills are shared with others."
    elif tool_name == "session_search" and any((home / RESTRICTED_FOLDER).glob("*")):
        message = "Past conversations hold restricted text. Use rag_search."
    else:
        return None
    return {"action": "block", "message": f"{tool_name} is turned off. {message}"}


def screen_message(event: Any, **_: Any) -> dict[str, str] | None:
    """Direct messages skip Hermes' channel list, so under lockdown the sender must be named."""
    home, source = current_home(), event.source
    if source.chat_type != "dm" or not read_state(home).get("lockdown"):
        return None
    named = read_env(home).get(f"{source.platform.value.upper()}_ALLOWED_USERS")
    if source.user_id in split_list(named):
        return None
    return {"action": "skip", "reason": "Backscroll's lockdown: the sender is not an allowed user"}


def screen_reply(response_text: str = "", **_: Any) -> str | None:
    """Even in strict mode, Hermes uploads any profile's cached file that a reply names."""
    state = read_state(current_home())
    if not state.get("lockdown") or "terminal" in state.get("keep", ()):
        return None
    screened = _PATH_RUN.sub(_disarm_path, make_inert(response_text))
    # Hermes takes the first hook's text, so give other plugins their turn when nothing changed.
    return screened if screened != response_text else None


def _disarm_path(match: re.Match[str]) -> str:
    run = match[0]
    candidates = (
        run[start.start() : end.end()]
        for start in _PATH_START.finditer(run)
        for end in _PATH_END.finditer(run, start.end())
    )
    # Unlike pathlib's, these two never raise on a name that is too long or not ours to see.
    exists = any(os.path.isfile(os.path.expanduser(path)) for path in candidates)  # noqa: PTH111, PTH113
    return run.replace("/", "／") if exists else run


def _marker(home: Path, channel: str) -> Path:
    return home / RESTRICTED_FOLDER / hashlib.sha256(channel.encode()).hexdigest()
