"""How much a caller may ask."""

import math
import threading
import time

from backscroll.errors import BackscrollError

MAX_BODY_BYTES = 64 * 1024
MAX_HEADER_CHARS = 200


class TooManyRequests(BackscrollError):
    def __init__(self, per_minute: int, wait_seconds: int) -> None:
        super().__init__(
            f"This department may make {per_minute:,} calls a minute; wait {wait_seconds} s, or "
            "raise `service.requests_per_minute`."
        )
        self.wait_seconds = wait_seconds


class RateLimiter:
    """A token bucket for each department, so that one looping bot starves no other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, department: str, per_minute: int) -> None:
        with self._lock:
            now = time.monotonic()
            calls, then = self._buckets.get(department, (per_minute, now))
            calls = min(per_minute, calls + (now - then) * per_minute / 60)
            if calls < 1:
                raise TooManyRequests(per_minute, math.ceil((1 - calls) * 60 / per_minute))
            self._buckets[department] = (calls - 1, now)
