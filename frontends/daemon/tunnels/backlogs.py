"""The node's end of the way back: listeners whose connections wait for a hub to take them."""

from __future__ import annotations

import os
from collections import deque

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.ops.listening import ONE_CONNECTION, Bound
from strixcore.limits import REVERSE_WAITING_CONNECTIONS

from ...runtime.sockets import Listener
from ...runtime.streams import SocketStream
from . import endpoints


class SocketBacklogs:
    def __init__(self) -> None:
        self._open: dict[str, _Backlog] = {}

    def open(self, key: str, place: str, socket_mark: str | None, tell: ByteStream) -> _Backlog:
        backlog = self._open[key] = _Backlog(os.path.expanduser(place), socket_mark, tell)
        backlog.closed.listen(lambda: self._open.pop(key, None))
        return backlog

    def take_oldest(self, key: str) -> ByteStream | None:
        return self._open[key].take_oldest() if key in self._open else None

    def close(self) -> None:
        for backlog in list(self._open.values()):
            backlog.close()


class _Backlog:
    def __init__(self, place: str, socket_mark: str | None, tell: ByteStream) -> None:
        listening, mark = endpoints.bind(place, socket_mark)
        self.bound = Bound(socket_mark=mark) if mark else Bound(port=listening.getsockname()[1])
        self.closed = tasks.Latch()
        self._place, self._tell = place, tell
        self._waiting: deque[SocketStream] = deque()
        self._listener = Listener(listening, self._announce)

    def take_oldest(self) -> SocketStream | None:
        return self._waiting.popleft() if self._waiting else None

    def reset_oldest(self) -> None:
        if client := self.take_oldest():
            client.abort()

    def close(self) -> None:
        self._listener.close()
        endpoints.remove_own_socket(self._place, self.bound.socket_mark)
        while self._waiting:
            self.reset_oldest()
        self.closed.fire()

    async def _announce(self, client: SocketStream) -> None:
        if self.closed.fired or len(self._waiting) >= REVERSE_WAITING_CONNECTIONS:
            client.abort()
            return
        self._waiting.append(client)
        self._tell.write(ONE_CONNECTION)
        await tasks.wait(client.closed)
