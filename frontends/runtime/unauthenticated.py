"""The limit on connections that have not authenticated: so many, for so long."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.tasks.scheduler import Timer
from strixcore.limits import STRANGER_SECONDS, STRANGERS


class Unauthenticated:
    """When it is full the oldest goes, so idle strangers cannot keep a real client out."""

    def __init__(self, capacity: int = STRANGERS, seconds: float = STRANGER_SECONDS) -> None:
        self._capacity = capacity
        self._seconds = seconds
        self._waiting: dict[ByteStream, Timer] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    @contextlib.contextmanager
    def holding(self, stream: ByteStream) -> Iterator[Callable[[], None]]:
        """Serve a new connection in this block. Call what it gives once the peer has proved itself.

        Until then the stream may be aborted, which its reader sees as a `ConnectionError`.
        """
        if len(self._waiting) >= self._capacity:
            self._drop(next(iter(self._waiting)))
        self._waiting[stream] = tasks.call_later(self._seconds, lambda: self._drop(stream))
        try:
            yield lambda: self._release(stream)
        finally:
            self._release(stream)

    def _release(self, stream: ByteStream) -> None:
        if timer := self._waiting.pop(stream, None):
            timer.cancel()

    def _drop(self, stream: ByteStream) -> None:
        self._release(stream)
        stream.abort()
