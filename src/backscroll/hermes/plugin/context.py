"""What Hermes knows about the current call. One process may serve several profiles."""

from pathlib import Path
from typing import Any


def current_home() -> Path:
    from hermes_constants import get_hermes_home  # type: ignore[import-not-found]

    return Path(get_hermes_home())


def field_of(record: Any, name: str, *default: Any) -> Any:
    """A plugin in a process of its own gets plain data in place of Hermes' objects."""
    if isinstance(record, dict):
        return record.get(name, *default) if default else record[name]
    return getattr(record, name, *default)


def session_value(name: str) -> str:
    """Such as USER_ID, CHAT_ID, THREAD_ID, MESSAGE_ID or KEY; empty outside a chat."""
    from gateway.session_context import get_session_env  # type: ignore[import-not-found]

    return str(get_session_env(f"HERMES_SESSION_{name}") or "")
