"""The order in which callbacks run. It knows no descriptors: the runtime's loop adds those."""

from __future__ import annotations

import heapq
import itertools
import logging
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

Callback = Callable[[], object]

# Callbacks that keep making more must still let I/O in.
_CALLBACKS_PER_TURN = 256

_log = logging.getLogger(__name__)
_thread = threading.local()


class Timer:
    __slots__ = ("_scheduler", "callback")

    def __init__(self, scheduler: Scheduler, callback: Callback) -> None:
        self._scheduler = scheduler
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        if self.callback is not None:
            self.callback = None
            self._scheduler.note_cancelled()


class Scheduler(ABC):
    """Ready callbacks and timers. Making one makes it this thread's current scheduler."""

    def __init__(self) -> None:
        self._ready: deque[Callback] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._cancelled = 0
        self.soon: Callable[[Callback], None] = self._ready.append
        self.running: Any = None
        """The task that is taking its step."""
        _thread.scheduler = self

    @abstractmethod
    def now(self) -> float:
        """Seconds on a clock that never goes back."""

    @abstractmethod
    def in_thread(self, work: Callback, then: Callback) -> None:
        """Run `work` elsewhere, and `then` here once it is done."""

    def in_spare_thread(self, work: Callback, then: Callback) -> None:
        """As `in_thread`, but other work never waits for it. The caller bounds their number."""
        self.in_thread(work, then)

    def at(self, deadline: float, callback: Callback) -> Timer:
        timer = Timer(self, callback)
        heapq.heappush(self._timers, (deadline, next(self._order), timer))
        return timer

    def note_cancelled(self) -> None:
        self._cancelled += 1
        if self._cancelled > 64 + len(self._timers) // 2:
            self._timers[:] = [entry for entry in self._timers if entry[2].callback is not None]
            heapq.heapify(self._timers)
            self._cancelled = 0

    def run_due(self) -> float | None:
        """Run one turn. Returns the seconds until there is more to do, or None for never."""
        timers, ready = self._timers, self._ready
        now = self.now()
        while timers and timers[0][0] <= now:
            timer = heapq.heappop(timers)[2]
            callback, timer.callback = timer.callback, None
            if callback is not None:
                run_callback(callback)
        for _ in range(_CALLBACKS_PER_TURN):
            if not ready:
                break
            run_callback(ready.popleft())
        while timers and timers[0][2].callback is None:
            heapq.heappop(timers)
        if ready:
            return 0.0
        return max(0.0, timers[0][0] - self.now()) if timers else None


def run_callback(callback: Callback) -> None:
    """One callback's fault must not stop the daemon."""
    try:
        callback()
    except Exception:
        _log.exception("a callback failed")


def current() -> Scheduler:
    scheduler: Scheduler = _thread.scheduler
    return scheduler
