"""The loop: the core's scheduler, woken by descriptors, signals and threads."""

from __future__ import annotations

import contextlib
import os
import queue
import selectors
import signal
import threading
import time
from collections import deque
from typing import TypeVar, cast

from strixcore.engine import tasks
from strixcore.engine.tasks import scheduler
from strixcore.engine.tasks.scheduler import Callback, run_callback

T = TypeVar("T")

_MOST_THREADS = 16
# epoll takes its timeout in milliseconds, as a 32-bit number.
_LONGEST_SLEEP = 86_400.0
_UNWATCHED = (None, None)


class Loop(scheduler.Scheduler):
    now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        super().__init__()
        self.before_sleep: Callback | None = None
        self._selector = selectors.DefaultSelector()
        self._watched: dict[int, list[Callback | None]] = {}
        self._signal_handlers: dict[int, Callback] = {}
        self._jobs: queue.SimpleQueue[tuple[Callback, Callback] | None] = queue.SimpleQueue()
        self._finished_jobs: deque[Callback] = deque()
        self._threads = 0
        self._open_jobs = 0
        self._spare_threads = 0
        self._wake_read, self._wake_write = os.pipe()
        self._waker_lock = threading.Lock()
        self._closed = False
        os.set_blocking(self._wake_read, False)
        os.set_blocking(self._wake_write, False)
        self.on_readable(self._wake_read, self._woken)

    def run(self, work: tasks.Work[T]) -> T:
        """Turn until `work` is done."""
        main = tasks.Task(work, watched=True)
        while True:
            pause = self.run_due()
            if main.done.fired:
                return main.result()
            if self.before_sleep and pause != 0:
                self.before_sleep()
            for key, events in self._selector.select(pause and min(pause, _LONGEST_SLEEP)):
                if events & selectors.EVENT_READ and (reader := key.data[0]):
                    run_callback(reader)
                if events & selectors.EVENT_WRITE and (writer := key.data[1]):
                    run_callback(writer)

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        if self._signal_handlers:
            signal.set_wakeup_fd(-1)
        self._selector.close()
        self._watched.clear()
        with self._waker_lock:
            self._closed = True
            os.close(self._wake_read)
            os.close(self._wake_write)

    def on_readable(self, fd: int, callback: Callback | None) -> None:
        """Call back whenever `fd` can be read, or stop doing so."""
        self._watch(fd, 0, callback)

    def on_writable(self, fd: int, callback: Callback | None) -> None:
        # Every write that the kernel takes whole ends here.
        if callback or self._watched.get(fd, _UNWATCHED)[1]:
            self._watch(fd, 1, callback)

    def forget(self, fd: int) -> None:
        """Stop watching `fd`. Call this before closing it."""
        if callbacks := self._watched.pop(fd, None):
            callbacks[:] = None, None
            self._selector.unregister(fd)

    def on_signal(self, number: int, callback: Callback) -> None:
        self._signal_handlers[number] = callback
        signal.set_wakeup_fd(self._wake_write, warn_on_full_buffer=False)
        signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})

    def in_thread(self, work: Callback, then: Callback) -> None:
        self._open_jobs += 1
        if self._threads < min(self._open_jobs, _MOST_THREADS + self._spare_threads):
            self._threads += 1
            threading.Thread(target=self._work_off_jobs, daemon=True).start()
        self._jobs.put((work, then))

    def in_spare_thread(self, work: Callback, then: Callback) -> None:
        def ended() -> None:
            self._spare_threads -= 1
            then()

        self._spare_threads += 1
        self.in_thread(work, ended)

    def _watch(self, fd: int, slot: int, callback: Callback | None) -> None:
        callbacks = self._watched.get(fd) or [None, None]
        before = _events(callbacks)
        callbacks[slot] = callback
        after = _events(callbacks)
        # Tasks that outlive the loop close their streams when they are collected.
        if after == before or self._closed:
            return
        if not after:
            self.forget(fd)
        elif before:
            self._selector.modify(fd, after, callbacks)
        else:
            self._selector.register(fd, after, callbacks)
            self._watched[fd] = callbacks

    def _work_off_jobs(self) -> None:
        while job := self._jobs.get():
            job[0]()
            self._finished_jobs.append(job[1])
            del job
            with self._waker_lock, contextlib.suppress(BlockingIOError):
                if not self._closed:
                    os.write(self._wake_write, b"\0")

    def _woken(self) -> None:
        # In this order, the signals that stop a process are handled before SIGCHLD.
        for number in sorted(set(os.read(self._wake_read, 4096))):
            if handler := self._signal_handlers.get(number):
                self.soon(handler)
        while self._finished_jobs:
            self._open_jobs -= 1
            self.soon(self._finished_jobs.popleft())


def _events(callbacks: list[Callback | None]) -> int:
    reader, writer = callbacks
    return (selectors.EVENT_READ if reader else 0) | (selectors.EVENT_WRITE if writer else 0)


def current() -> Loop:
    return cast(Loop, scheduler.current())


def run(work: tasks.Work[T]) -> T:
    """Run `work` on a loop of its own."""
    with contextlib.closing(Loop()) as loop:
        return loop.run(work)
