"""The library's way to the hub: connections, and results as their dataclasses."""

from __future__ import annotations

import os
import select
import threading
from typing import Any, SupportsFloat, TypeVar

from ..errors import BadRequest
from ..formats import frames
from ..formats.shapes import from_json
from ..home import locate, own_socket
from ..limits import UNLIMITED
from .connection import Connection, ConnectionLost, answered_within, connect_hub, connect_if_running

R = TypeVar("R")


class Calls:
    """Each call takes a connection of its own, so threads and forks may share one hub."""

    def __init__(self, home: str | None = None, caller: str = "library") -> None:
        self._home, self._caller = home, caller
        self._lock = threading.Lock()
        self._pid = os.getpid()
        first = connect_hub(home, caller)
        self._client = first.client
        self._idle: list[Connection] | None = [first]

    def call(
        self, tool: str, arguments: dict[str, Any] | None = None, /, **more: Any
    ) -> dict[str, Any]:
        """Call any tool with its own argument names, and get its result as a dict."""
        given = {k: v for k, v in {**(arguments or {}), **more}.items() if v is not None}
        with answered_within(given.get("timeoutMs", given.get("waitMs"))):
            try:
                reply = self._exchange(tool, given)
            except ConnectionLost as lost:
                if not lost.unread:
                    raise
                reply = self._exchange(tool, given)
        result: dict[str, Any] = frames.parse_message(reply)["result"]
        return result

    def typed(self, shape: type[R], tool: str, /, **arguments: Any) -> R:
        """As `call`, with the result as one of the dataclasses in `strixcore.results`."""
        return from_json(shape, self.call(tool, arguments))

    def open_connection(self) -> Connection:
        """A connection that is the caller's to close, for a streaming operation."""
        connection = connect_hub(self._home, self._caller)
        connection.client = self._client
        return connection

    def open_if_running(self) -> Connection | None:
        """As `open_connection`, but it starts no hub."""
        if connection := connect_if_running(own_socket(locate(self._home)), self._caller):
            connection.client = self._client
        return connection

    def close(self) -> None:
        """Disconnect. The hub and its sessions go on."""
        with self._lock:
            idle, self._idle = self._idle or [], None
        for connection in idle:
            connection.close()

    def _exchange(self, tool: str, arguments: dict[str, Any]) -> bytes:
        connection = self._take()
        try:
            connection.request(tool, arguments)
            reply = connection.receive_reply()
        except BaseException:
            # The reply may still come, and must not pass for the next call's.
            connection.close()
            raise
        self._give_back(connection)
        return reply

    def _take(self) -> Connection:
        if self._pid != os.getpid():
            # A forked child on its parent's connections would get other processes' replies.
            self._pid, self._lock = os.getpid(), threading.Lock()
            for inherited in self._idle or ():
                inherited.close()
            self._idle = None if self._idle is None else []
        while True:
            with self._lock:
                if self._idle is None:
                    raise BadRequest("closed", "this hub was closed; call strixcore.connect()")
                connection = self._idle.pop() if self._idle else None
            if connection is None:
                return self.open_connection()
            if not _has_ended(connection):
                return connection
            connection.close()

    def _give_back(self, connection: Connection) -> None:
        with self._lock:
            if self._idle is not None:
                return self._idle.append(connection)
        return connection.close()


def milliseconds(seconds: float | None) -> int:
    """A timeout as the tools take it. None is no limit."""
    if seconds is None:
        return UNLIMITED
    # NaN is not 0 or more either.
    if not (isinstance(seconds, SupportsFloat) and float(seconds) >= 0):
        raise BadRequest(
            "bad_argument", f"give a number of seconds, 0 or more, or None; not {seconds!r:.40}"
        )
    return round(min(float(seconds) * 1000, UNLIMITED))


def _has_ended(idle: Connection) -> bool:
    """The hub sends nothing unasked, so an idle connection that is readable is at its end."""
    poll = select.poll()
    poll.register(idle.socket, select.POLLIN)
    return bool(poll.poll(0))
