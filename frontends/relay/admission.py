"""The pace at which the relay takes new connections.

Past the limit on unauthenticated connections, the oldest is dropped. When every device comes back
at once, none would ever finish. So newcomers wait in the kernel's queue while handshakes fill that
limit, and only briefly if silent connections do.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from strixcore.engine.link.stream import ByteStream
from strixcore.limits import STRANGERS

from ..runtime.sockets import ACCEPTS_PER_TURN, Listener
from ..runtime.unauthenticated import Unauthenticated

_NEARLY_FULL = STRANGERS - ACCEPTS_PER_TURN
_BUSY_PAUSE_SECONDS = 3
_SILENT_PAUSE_SECONDS = 0.05


class NewConnection(NamedTuple):
    note_progress: Callable[[], None]
    admit: Callable[[], None]


class Admission:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._unauthenticated = Unauthenticated()
        self._under_way: set[ByteStream] = set()

    @contextlib.contextmanager
    def holding(self, connection: ByteStream) -> Iterator[NewConnection]:
        with self._unauthenticated.holding(connection) as release:

            def note_progress() -> None:
                self._under_way.add(connection)
                self._pace()

            def admit() -> None:
                release()
                self._under_way.discard(connection)
                self._pace()

            self._pace()
            try:
                yield NewConnection(note_progress, admit)
            finally:
                admit()

    def _pace(self) -> None:
        self._listener.resume()
        if len(self._unauthenticated) > _NEARLY_FULL:
            busy = len(self._under_way) > _NEARLY_FULL / 2
            self._listener.pause(_BUSY_PAUSE_SECONDS if busy else _SILENT_PAUSE_SECONDS)
