"""The selected session's screen. A thread reads it, so that no node can hold up a key."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable

from strixcore.client.connection import Connection
from strixcore.errors import StrixError, Unavailable
from strixcore.formats.frames import FrameError
from strixcore.formats.shapes import ShapeError, from_json
from strixcore.results.watching import Picture

from .lines import FAINT, Line, harmless, screen_line

# A key that is held down passes over many sessions.
_SETTLE_SECONDS = 0.04
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.2, 10
_FRAME_SECONDS = 0.05


class Preview:
    def __init__(
        self, connect: Callable[[], Connection], uuid: str, rows: int, changed: Callable[[], None]
    ) -> None:
        """`changed` is called in the thread, whenever there are new `lines`."""
        self.uuid, self.rows = uuid, rows
        self.lines: list[Line] = []
        self._connect, self._changed = connect, changed
        self._connection: Connection | None = None
        self._pause = _SETTLE_SECONDS
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._closed.set()
            if self._connection:
                self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _follow(self) -> None:
        while not self._closed.wait(self._pause):
            try:
                with contextlib.closing(self._connect()) as connection:
                    with self._lock:
                        self._connection = connection
                    self._read(connection)
            except (Unavailable, OSError):
                self._pause = min(max(2 * self._pause, _FIRST_RETRY_SECONDS), _LAST_RETRY_SECONDS)
            except (StrixError, FrameError, ShapeError) as error:
                self._show([[(FAINT, harmless(f" No preview: {error!s:.300}"))]])
                return

    def _read(self, connection: Connection) -> None:
        connection.request("sessions_watch_screen", {"uuid": self.uuid, "previewRows": self.rows})
        lines: list[Line] = [[] for _ in range(self.rows)]
        while not self._closed.is_set():
            picture = from_json(Picture, connection.receive().get("result"))
            for at in range(self.rows):
                if at >= picture.rows:
                    lines[at] = []
                elif (row := picture.changed.get(str(at))) is not None:
                    lines[at] = screen_line(row)
            self._show(lines.copy())
            self._pause = 0
            self._closed.wait(_FRAME_SECONDS)
            connection.send({})

    def _show(self, lines: list[Line]) -> None:
        self.lines = lines
        if not self._closed.is_set():
            self._changed()
