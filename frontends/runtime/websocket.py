"""A WebSocket over any byte stream: whole messages, or a byte stream of its own.

As a stream, bytes travel in binary messages and an empty one means "no more from me".
"""

from __future__ import annotations

from collections import deque

from wsproto import WSConnection, events
from wsproto.connection import CLIENT, SERVER, Connection, ConnectionState
from wsproto.utilities import RemoteProtocolError

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import BadRequest
from strixcore.limits import MESSAGE_BYTES

from .http import Refused, Request


class WebSocketError(ConnectionError):
    """The peer broke the protocol, or the connection ended without a close."""


class UpgradeLost(WebSocketError):
    """The server takes WebSockets, and says that our request did not ask for one."""


class WebSocket:
    def __init__(self, inner: ByteStream, received: bytes, *, client: bool) -> None:
        self.inner = inner
        self._protocol = Connection(CLIENT if client else SERVER)
        self._early = received
        self._pieces: deque[tuple[bytes, bool]] = deque()
        """Payloads, each with whether it ends its message."""
        self._read_some = False
        self._ponged = False
        self._read_ended = self._write_ended = self._closed_by_peer = False

    @property
    def hung_up(self) -> tasks.Latch:
        return self.inner.hung_up

    async def receive_message(self, limit: int = MESSAGE_BYTES) -> bytes | None:
        """The next message, text as UTF-8, or None once the peer has closed."""
        message = bytearray()
        while await self._have_pieces():
            piece, last = self._pieces.popleft()
            message += piece
            if len(message) > limit:
                raise self._fail(1009, f"a message is over {limit} bytes")
            if last:
                return bytes(message)
        return None

    def send_text(self, text: str) -> None:
        self._send(events.TextMessage(text))

    async def read(self) -> bytes:
        found: list[bytes] = []
        while not found and not self._read_ended and await self._have_pieces():
            while self._pieces and not self._read_ended:
                piece, last = self._pieces.popleft()
                if piece:
                    found.append(piece)
                self._read_ended = last and not (piece or self._read_some)
                self._read_some = not last and bool(piece or self._read_some)
        return b"".join(found)

    def write(self, data: bytes) -> None:
        if data:
            self._send_binary(data)

    async def drain(self) -> None:
        if self._closed_by_peer:
            raise BrokenPipeError("the peer has closed the WebSocket")
        await self.inner.drain()

    def write_eof(self) -> None:
        self._send_binary(b"")
        self._write_ended = True

    def close(self) -> None:
        self._send(events.CloseConnection(1000))
        self.inner.close()

    def abort(self) -> None:
        self.inner.abort()

    def _send(self, event: events.Event) -> None:
        if self._protocol.state is ConnectionState.OPEN:
            self.inner.write(self._protocol.send(event))

    def _send_binary(self, data: bytes) -> None:
        if not self._write_ended:
            self._send(events.BytesMessage(data))

    async def _have_pieces(self) -> bool:
        """Wait for some payload. False means that the peer has closed."""
        if early := self._early:
            self._early = b""
            self._parse(early)
        while not self._pieces and not self._closed_by_peer:
            if self._ponged:
                # Pongs must not pile up for a peer that pings and never reads.
                self._ponged = False
                await self.inner.drain()
            if not (data := await self.inner.read()):
                raise WebSocketError("the connection was cut")
            self._parse(data)
        return bool(self._pieces)

    def _parse(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, events.Message):
                payload = event.data.encode() if isinstance(event.data, str) else event.data
                self._pieces.append((bytes(payload), event.message_finished))
            elif isinstance(event, events.Ping):
                self._ponged = True
                self._send(event.response())
            elif isinstance(event, events.CloseConnection):
                # wsproto reports a frame that it cannot parse as a close, and stays open.
                if self._protocol.state is ConnectionState.OPEN:
                    raise self._fail(event.code, event.reason or "a frame is malformed")
                if self._protocol.state is ConnectionState.REMOTE_CLOSING:
                    self.inner.write(self._protocol.send(event.response()))
                self._closed_by_peer = True

    def _fail(self, code: int, reason: str) -> WebSocketError:
        self._send(events.CloseConnection(code, reason))
        self.inner.close()
        return WebSocketError(reason)


def accept(request: Request) -> WebSocket:
    """Answer an upgrade. The HTTP handler returns None once it is done with the result."""
    handshake = WSConnection(SERVER)
    try:
        if request.method != "GET" or request.header("upgrade") is None:
            raise ValueError
        handshake.initiate_upgrade_connection(request.headers, b"/")
        reply = handshake.send(events.AcceptConnection())
    except (RemoteProtocolError, ValueError):
        error = BadRequest("not_websocket", "this path takes only a WebSocket, of version 13")
        raise Refused(400, error, [("Sec-WebSocket-Version", "13")]) from None
    request.stream.write(reply)
    return WebSocket(request.stream, request.hand_over(), client=False)


async def connect(stream: ByteStream, host: str, target: str) -> WebSocket:
    """Ask for an upgrade. Callers set a timeout, and close `stream` on failure."""
    handshake = WSConnection(CLIENT)
    stream.write(handshake.send(events.Request(host=host, target=target)))
    head, rest = await read_response_head(stream)
    try:
        handshake.receive_data(head)
    except (RemoteProtocolError, ValueError):
        raise WebSocketError("its answer is not a WebSocket's") from None
    answer = next(handshake.events(), None)
    if isinstance(answer, events.RejectConnection) and answer.status_code == 400:
        lost = b"sec-websocket-version" in dict(answer.headers)
        raise (UpgradeLost if lost else WebSocketError)("it answered HTTP 400")
    if not isinstance(answer, events.AcceptConnection):
        raise WebSocketError(f"it answered HTTP {getattr(answer, 'status_code', 'wrongly')}")
    return WebSocket(stream, rest, client=True)


async def read_response_head(stream: ByteStream) -> tuple[bytes, bytes]:
    """The head of a response after which another protocol begins, and what followed it."""
    received = b""
    while (end := received.find(b"\r\n\r\n")) < 0:
        if len(received) > 65_536:
            raise WebSocketError("its answer is not HTTP")
        if not (data := await stream.read()):
            raise WebSocketError("it hung up without an answer")
        received += data
    return received[: end + 4], received[end + 4 :]
