"""A relayed stream that drops its WebSocket and outer TLS once it carries only TLS of its own.

Sealing sealed records again, on both hops, doubles what a tunnel costs. Each direction sheds by
itself: a `close_notify` with no WebSocket close before it ends the outer TLS, and the inner records
follow bare. To a firewall they look like more of the outer ones.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.link.tls import TlsStream

from .websocket import WebSocket, WebSocketError

_SEALED_RECORD = b"\x17\x03\x03"


class _Shedding:
    def __init__(self, socket: WebSocket) -> None:
        assert isinstance(socket.inner, TlsStream)
        self.peer_has_shed = tasks.Signal()
        self._socket, self._outer = socket, socket.inner
        self._source: ByteStream = socket
        self._sink: ByteStream = socket

    @property
    def hung_up(self) -> tasks.Latch:
        return self._socket.hung_up

    async def read(self) -> bytes:
        try:
            return await self._source.read()
        except WebSocketError:
            if (rest := self._outer.take_rest()) is None:
                raise
        self._source = self._outer.inner
        self.peer_has_shed.fire()
        return rest or await self._source.read()

    def write(self, data: bytes) -> None:
        self._sink.write(data)

    async def drain(self) -> None:
        await self._sink.drain()

    def write_eof(self) -> None:
        """The inner TLS has its own half-close, so an end of the bare stream ends both ways."""
        if self._sink is self._socket:
            self._socket.write_eof()
        else:
            self._sink.close()

    def close(self) -> None:
        self._sink.close()

    def abort(self) -> None:
        self._sink.abort()

    def shed(self) -> None:
        self._outer.write_eof()
        self._sink = self._outer.inner


class DeviceEnd(_Shedding):
    """For a `TlsStream` to run on. Certificates and the handshake's start stay under cover."""

    def write(self, data: bytes) -> None:
        if self._sink is self._socket and data.startswith(_SEALED_RECORD):
            self.shed()
        self._sink.write(data)


@contextlib.contextmanager
def relay_ends(one: WebSocket, other: WebSocket) -> Iterator[tuple[ByteStream, ByteStream]]:
    """Two ends to splice. What comes bare from either goes on bare, from the same record on."""
    first, second = _Shedding(one), _Shedding(other)
    first.peer_has_shed.listen(second.shed)
    second.peer_has_shed.listen(first.shed)
    try:
        yield first, second
    finally:
        # In a cycle, their buffers would wait for the collector.
        first.peer_has_shed.ignore(second.shed)


def can_shed(socket: WebSocket) -> bool:
    return isinstance(socket.inner, TlsStream)
