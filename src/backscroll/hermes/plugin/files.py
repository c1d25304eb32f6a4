"""The files in a profile that the installer writes and the plugin reads on every call."""

import json
import re
from pathlib import Path
from typing import Any

NAME = "backscroll"  # of the plugin, its toolset and its folder in a profile
PLUGIN_FOLDER = Path("plugins", NAME)
ENV_FILE = Path(".env")  # Hermes keeps its file tools away from a file of this name
STATE_FILE = Path(NAME, "state.json")
TOOLS_FILE = Path(NAME, "tools.json")
RESTRICTED_FOLDER = Path(NAME, "restricted")
LOADED_FOLDER = Path(NAME, "loaded")
SEARCH_TOOLS = ("rag_search", "rag_read", "rag_count")
TOKEN_VARIABLE = "BACKSCROLL_TOKEN"

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"(.*?)"|'(.*?)'|(.*?))[ \t]*(?:[ \t]#.*)?$""",
    re.MULTILINE,
)


def read_env(home: Path) -> dict[str, str]:
    try:
        text = (home / ENV_FILE).read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return {}
    return {name: "".join(spellings) for name, *spellings in _ASSIGNMENT.findall(text)}


def read_state(home: Path) -> dict[str, Any]:
    """What `install` recorded; empty if it has not run here or the record is damaged."""
    try:
        state = json.loads((home / STATE_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return state if isinstance(state, dict) else {}


def is_own(state: dict[str, Any], home: Path) -> bool:
    """False for a clone. A profile mounted alone in a container may have any folder name."""
    return bool(state) and (home.parent.name != "profiles" or state.get("profile") == home.name)


def split_list(value: object) -> list[str]:
    """Hermes takes a list of ids as a YAML list or separated by commas."""
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [text for item in items if (text := str(item).strip())]
