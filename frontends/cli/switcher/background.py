"""Calls to the hub, off the loop, so that a slow node or a frozen hub holds up no key."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from strixcore.client.connection import Connection
from strixcore.errors import StrixError, Unavailable

Result = dict[str, Any]

_MOST_CALLS = 16


class Background:
    """`select` finds `ready` readable when `finish` has something to do."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self.connect = connect
        # Never closed: a thread may outlive the loop, and must not write to another file.
        self.ready, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._ended: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._running = 0

    def call_now(self, operation: str, arguments: dict[str, object]) -> Result:
        with contextlib.closing(self.connect()) as connection:
            return connection.call(operation, {k: v for k, v in arguments.items() if v is not None})

    def call(
        self,
        operation: str,
        arguments: dict[str, object],
        done: Callable[[Result], object],
        failed: Callable[[StrixError], object],
    ) -> None:
        """One of the two is called later, by `finish`."""

        def work() -> None:
            try:
                outcome = functools.partial(done, self.call_now(operation, arguments))
            except StrixError as error:
                outcome = functools.partial(failed, error)
            except OSError as error:
                outcome = functools.partial(failed, Unavailable("system_error", str(error)))
            self._ended.put(outcome)
            self.wake()

        if self._running >= _MOST_CALLS:
            failed(Unavailable("busy", "earlier calls are still unanswered; try again later"))
        else:
            self._running += 1
            threading.Thread(target=work, daemon=True).start()

    def wake(self) -> None:
        """From any thread."""
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, b"!")

    def finish(self) -> None:
        os.read(self.ready, 4096)
        while not self._ended.empty():
            self._running -= 1
            self._ended.get()()
