"""Keeping glibc's allocator from holding on to what searches have freed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # from malloc.h
LEAST_MAPPED_BYTES = 256 << 10
BURST_CALLS = 3  # at once; fewer leave little, which the next call would only have to get back


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocator() -> None:
    if libc := _glibc():
        libc.mallopt(M_ARENA_MAX, 1)  # or each thread that has searched keeps a heap of its own
        libc.mallopt(M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES)  # or large arrays would stay in it


class Bursts:
    """Gives the heap's free pages back when a burst of calls ends. Use it on the event loop."""

    def __init__(self) -> None:
        self._running = self._most = 0

    @contextmanager
    def call(self) -> Iterator[None]:
        self._running += 1
        self._most = max(self._most, self._running)
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                if self._most >= BURST_CALLS and (libc := _glibc()):
                    libc.malloc_trim(0)
                self._most = 0
