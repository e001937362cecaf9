"""The pace at which the relay takes new connections.

A full lobby turns out its oldest. When every device comes back at once, that would push each out
half-way in, and none would ever finish. So newcomers wait in the kernel's queue while the lobby is
full of handshakes, and only briefly if it is full of silent connections.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from strixcore.limits import STRANGERS
from strixcore.wire.stream import ByteStream

from ..runtime.lobby import Lobby
from ..runtime.sockets import ACCEPTS_PER_TURN, Listener

_CROWD = STRANGERS - ACCEPTS_PER_TURN
_BUSY_PAUSE_SECONDS = 3
_SILENT_PAUSE_SECONDS = 0.05


class Stranger(NamedTuple):
    note_progress: Callable[[], None]
    admit: Callable[[], None]


class Door:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._lobby = Lobby()
        self._under_way: set[ByteStream] = set()

    @contextlib.contextmanager
    def holding(self, connection: ByteStream) -> Iterator[Stranger]:
        with self._lobby.holding(connection) as leave_lobby:

            def note_progress() -> None:
                self._under_way.add(connection)
                self._pace()

            def admit() -> None:
                leave_lobby()
                self._under_way.discard(connection)
                self._pace()

            self._pace()
            try:
                yield Stranger(note_progress, admit)
            finally:
                admit()

    def _pace(self) -> None:
        self._listener.resume()
        if len(self._lobby) > _CROWD:
            busy = len(self._under_way) > _CROWD / 2
            self._listener.pause(_BUSY_PAUSE_SECONDS if busy else _SILENT_PAUSE_SECONDS)
