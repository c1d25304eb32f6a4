"""Threads that write to the store."""

import contextvars
import threading
from collections.abc import Callable


def heir(name: str, target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Make a daemon thread with this one's context, so that a leader's tenure binds it too."""
    run = contextvars.copy_context().run
    return threading.Thread(target=run, args=(target, *arguments), name=name, daemon=True)
