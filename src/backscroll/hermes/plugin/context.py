"""What Hermes knows about the current call. One process may serve several profiles."""

from pathlib import Path


def current_home() -> Path:
    from hermes_constants import get_hermes_home  # type: ignore[import-not-found]

    return Path(get_hermes_home())


def session_value(name: str) -> str:
    """USER_ID, USER_NAME, CHAT_ID, THREAD_ID or MESSAGE_ID; empty outside a chat."""
    from gateway.session_context import get_session_env  # type: ignore[import-not-found]

    return str(get_session_env(f"HERMES_SESSION_{name}") or "")
