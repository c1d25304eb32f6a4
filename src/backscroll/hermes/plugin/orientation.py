"""Telling the model, with each question, what day it is and whether it is in a thread.

Hermes' own prompt gives only the day that a conversation began, in the container's time zone.
"""

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from .context import current_home, session_value
from .files import read_state
from .tools import CURRENT


def orient(**_: Any) -> dict[str, str]:
    try:
        now = datetime.now(ZoneInfo(read_state(current_home())["timezone"]))
    except KeyError:  # not installed here, or a system without time zone data
        now = datetime.now().astimezone()
    lines = [describe_dates(now)]
    if session_value("THREAD_ID") not in ("", session_value("MESSAGE_ID")):
        lines.append(f'This message is in a thread, which rag_read shows with ref "{CURRENT}".')
    return {"context": f"[Backscroll: {' '.join(lines)}]"}


def describe_dates(now: datetime) -> str:
    """Models miscount days, so the commonest periods come worked out."""
    today = now.date()
    monday, first = today - timedelta(days=today.weekday()), today.replace(day=1)
    return (
        f"Now is {now:%A %Y-%m-%d %H:%M} ({now.tzinfo}). "
        f"Yesterday is after={today - timedelta(days=1)} before={today}. "
        f"Last week is after={monday - timedelta(weeks=1)} before={monday}; "
        f"last month is after={(first - timedelta(days=1)).replace(day=1)} before={first}."
    )
