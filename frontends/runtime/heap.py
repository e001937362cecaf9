"""Giving freed memory back to the system, which glibc does only for the top of a heap."""

from __future__ import annotations

import ctypes
import time

from strixcore.limits import MIB

from . import loop

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SHORTEST_REST_SECONDS = 1
_REST_PER_TRIM = 500


def keep_trim() -> None:
    """Trim now and then as this loop goes to sleep. It is never woken for that."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    # Each thread would get a heap of its own, whose top no trim reaches.
    libc.mallopt(_M_ARENA_MAX, 1)
    # Between our trims, a stream's buffers must not go back to the kernel and be faulted in again.
    libc.mallopt(_M_MMAP_THRESHOLD, MIB)
    libc.mallopt(_M_TRIM_THRESHOLD, 4 * MIB)
    due = time.monotonic() + _SHORTEST_REST_SECONDS

    def trim_if_due() -> None:
        nonlocal due
        if time.monotonic() >= due:
            before = time.thread_time()
            libc.malloc_trim(ctypes.c_size_t(0))
            spent = time.thread_time() - before
            due = time.monotonic() + max(_SHORTEST_REST_SECONDS, spent * _REST_PER_TRIM)

    loop.current().before_sleep = trim_if_due
