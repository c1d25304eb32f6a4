"""Rows made ready for JSON and small enough for a model, and their short stay in memory."""

import json
import math
import threading
import time
from collections.abc import Hashable
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from backscroll.erp.executor import Fetched
from backscroll.errors import BackscrollError
from backscroll.text import clean

MAX_VALUE_CHARS = 2000
MAX_RESULT_CHARS = 50_000
MAX_CACHED_RESULTS = 128


def build_result(fetched: Fetched, zone: ZoneInfo) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    chars = 0
    for record in fetched.rows:
        row = _plain(record, zone)
        chars += len(json.dumps(row, ensure_ascii=False)) + len(", ")
        if chars > MAX_RESULT_CHARS:
            break
        rows.append(row)
    if fetched.rows and not rows:
        raise BackscrollError(
            f"One ERP row is over {MAX_RESULT_CHARS:,} characters; declare narrower `fields`."
        )
    return {
        "rows": rows,
        "truncated": fetched.more or len(rows) < len(fetched.rows),
        "fetched_at": datetime.now(zone).isoformat(timespec="seconds"),
        "cached": False,
    }


def _plain(value: Any, zone: ZoneInfo) -> Any:
    match value:
        case None | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():  # as text, since a float would round an amount
            return format(value, "f")
        case datetime() if value.tzinfo:
            return value.astimezone(zone).isoformat()
        case date():
            return value.isoformat()
        case bytes() | memoryview():
            return f"({len(value)} bytes)"
        case dict():
            return {clean(str(key)): _plain(member, zone) for key, member in value.items()}
        case list() | tuple():
            return [_plain(member, zone) for member in value]
    text = clean(str(value))
    return text if len(text) <= MAX_VALUE_CHARS else f"{text[: MAX_VALUE_CHARS - 1]}…"


class Cache:
    """One tool's latest results. They are held as JSON, so that no caller can alter another's."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, str]] = {}  # oldest first

    def get(self, key: Hashable) -> dict[str, Any] | None:
        with self._lock:
            now = time.monotonic()
            self._entries = {k: entry for k, entry in self._entries.items() if entry[0] > now}
            entry = self._entries.get(key)
        return {**json.loads(entry[1]), "cached": True} if entry else None

    def put(self, key: Hashable, result: dict[str, Any]) -> None:
        if not self._seconds:
            return
        with self._lock:
            self._entries[key] = (time.monotonic() + self._seconds, json.dumps(result))
            if len(self._entries) > MAX_CACHED_RESULTS:
                del self._entries[next(iter(self._entries))]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
