"""The selected session's screen. A thread reads it, so that no node can hold up a key."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import NamedTuple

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
_MOST_ROWS = 120


class Content(NamedTuple):
    lines: list[Line]
    cursor: int | None = None

    def window(self, rows: int) -> list[Line]:
        """The last rows, unless that would leave out the cursor."""
        first = len(self.lines) - rows
        if self.cursor is not None and self.cursor < first:
            first = self.cursor - rows // 2
        return self.lines[max(first, 0) :][: max(rows, 0)]


def squeezed(lines: list[Line], cursor: int | None) -> Content:
    """Blank rows count as one: an agent's answer may be a whole screen above its input box."""
    kept: list[Line] = []
    place, after_text = None, False
    for at, line in enumerate(lines):
        has_text = any(text.strip() for _, text in line)
        place = len(kept) if at == cursor else place
        if has_text or after_text:
            kept.append(line)
        after_text = has_text
    return Content(kept if after_text else kept[:-1], place)


class Preview:
    def __init__(self, connect: Callable[[], Connection], uuid: str, changed: Callable[[], None]):
        """`changed` is called in the thread, whenever there is new `content`."""
        self.uuid, self.content = uuid, Content([])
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
                self._show(Content([[(FAINT, harmless(f" No preview: {error!s:.300}"))]]))
                return

    def _read(self, connection: Connection) -> None:
        connection.request("sessions_watch_screen", {"uuid": self.uuid, "previewRows": _MOST_ROWS})
        lines: dict[int, Line] = {}
        while not self._closed.is_set():
            picture = from_json(Picture, connection.receive().get("result"))
            rows = range(min(picture.rows, _MOST_ROWS))
            changed = ((at, picture.changed.get(str(at))) for at in rows)
            lines.update((at, screen_line(row)) for at, row in changed if row is not None)
            cursor = picture.cursor[0] if picture.cursor else None
            self._show(squeezed([lines.get(at, []) for at in rows], cursor))
            self._pause = 0
            self._closed.wait(_FRAME_SECONDS)
            connection.send({})

    def _show(self, content: Content) -> None:
        self.content = content
        if not self._closed.is_set():
            self._changed()
