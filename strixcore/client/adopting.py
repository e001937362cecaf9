"""A script's adoption of a session, which it holds again after a restart or a dropped link."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterator

from ..errors import StrixError, Unavailable
from ..formats.frames import FrameError
from .calls import Calls
from .connection import Connection

_RETRY_SECONDS = 0.25


@contextlib.contextmanager
def adopted(hub: Calls, uuid: str) -> Iterator[None]:
    """A thread holds the session, since the script may be busy."""
    holder = _Holder(hub, uuid)
    thread = threading.Thread(target=holder.keep, name="strix-adoption", daemon=True)
    thread.start()
    try:
        yield
    finally:
        holder.leave()
        # Its stream ends once the session is free.
        thread.join()


class _Holder:
    def __init__(self, hub: Calls, uuid: str) -> None:
        self._hub, self._uuid = hub, uuid
        self._leaving = threading.Event()
        self._adopt(hub.open_connection())

    def keep(self) -> None:
        while self._is_cut() and self._adopt_again():
            if self._leaving.is_set():
                self.leave()
                self._is_cut()
                return

    def leave(self) -> None:
        self._leaving.set()
        with contextlib.suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_WR)

    def _adopt(self, connection: Connection) -> None:
        try:
            connection.request("sessions_adopt", {"uuid": self._uuid})
            connection.receive()
        except BaseException:
            connection.close()
            raise
        self._connection = connection

    def _is_cut(self) -> bool:
        """Wait for the stream's end. One that was released, or left, ends with a result."""
        with contextlib.closing(self._connection):
            try:
                self._connection.receive()
            except (StrixError, FrameError):
                return True
        return False

    def _adopt_again(self) -> bool:
        """It starts no hub, which its owner may have stopped."""
        while True:
            is_last_try = self._leaving.wait(_RETRY_SECONDS)
            try:
                if connection := self._hub.open_if_running():
                    self._adopt(connection)
                    return True
            except (Unavailable, FrameError):
                pass
            except StrixError:
                return False
            if is_last_try:
                return False
