"""The server's side of HTTP/1.1, on any byte stream. It knows no paths and no credentials.

A handler sees a request's head first, so it can refuse one without reading its body.
"""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus

import h11

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import BadRequest, StrixError
from strixcore.formats import jsontext
from strixcore.limits import HTTP_HEAD_BYTES, HTTP_STALL_SECONDS, MESSAGE_BYTES

Headers = Sequence[tuple[str, str]]

_LINGER_SECONDS = 5
_HEAD_TOO_LARGE = 431
_LAST_REQUEST = (h11.SEND_BODY, h11.MUST_CLOSE, h11.ERROR)


@dataclass(slots=True)
class Response:
    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: Headers = ()


def refusal(status: int, error: StrixError, headers: Headers = ()) -> Response:
    """An error as `{"error": {kind, code, message}}`."""
    return Response(status, jsontext.dump({"error": error.to_json()}), headers=headers)


class Refused(Exception):
    """Raised while a request is served, to answer it with an error."""

    def __init__(self, status: int, error: StrixError, headers: Headers = ()) -> None:
        super().__init__(status, error)
        self.error = error
        self.response = refusal(status, error, headers)


class Request:
    """A request whose head has arrived."""

    def __init__(self, connection: _Connection, head: h11.Request) -> None:
        self.stream = connection.stream
        self.method = head.method.decode()
        self.path, _, self.query = head.target.decode("latin-1").partition("?")
        self.headers = list(head.headers)
        """In order, with lower-case names, as wsproto takes them."""
        self._connection = connection

    def header(self, name: str) -> str | None:
        """The header of this lower-case name. The values of a repeated one are joined by commas."""
        wanted = name.encode()
        values = [value for key, value in self.headers if key == wanted]
        return b", ".join(values).decode("latin-1") if values else None

    async def body(self, limit: int = MESSAGE_BYTES) -> bytes:
        """The whole body. One that declares itself too long is refused before it is read."""
        if int(self.header("content-length") or 0) > limit:
            raise _too_large(limit)
        return await self._connection.read_body(limit)

    def hand_over(self) -> bytes:
        """Take `stream` for another protocol, with the bytes that came after the head.

        The handler writes the reply to the upgrade itself, and returns None when it is done.
        """
        return self._connection.protocol.trailing_data[0]


Handler = Callable[[Request], Awaitable[Response | None]]


async def serve_http(stream: ByteStream, handle: Handler) -> None:
    """Answer requests until the peer leaves or a handler takes the stream. The caller closes it."""
    connection = _Connection(stream)
    while True:
        try:
            request = await connection.read_head()
            response = await handle(request) if request else None
        except Refused as refused:
            response = refused.response
        if response is None:
            return
        if not connection.respond(response):
            await _linger(stream)
            return
        await stream.drain()
        if connection.start_next():
            # A client that sends requests ahead must not have the loop to itself.
            await tasks.sleep(0)


class _Connection:
    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self.protocol = h11.Connection(h11.SERVER, HTTP_HEAD_BYTES)
        self._wants_body = True

    async def read_head(self) -> Request | None:
        while (event := self._next_event()) is h11.NEED_DATA:
            self.protocol.receive_data(await self.stream.read())
        if type(event) is not h11.Request:
            return None
        self._wants_body = event.method != b"HEAD"
        request = Request(self, event)
        # h11 bounds only a head that has not all arrived.
        size = len(event.target) + sum(len(name) + len(value) for name, value in request.headers)
        if size > HTTP_HEAD_BYTES:
            raise _bad_http(_HEAD_TOO_LARGE)
        return request

    async def read_body(self, limit: int) -> bytes:
        if self.protocol.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[], reason="Continue")
            self.stream.write(self.protocol.send(go_on))
        body = bytearray()
        while type(event := self._next_event()) is not h11.EndOfMessage:
            if type(event) is h11.Data:
                body += event.data
                if len(body) > limit:
                    raise _too_large(limit)
            else:
                self.protocol.receive_data(await self._rest_of_body())
        return bytes(body)

    def respond(self, response: Response) -> bool:
        """Send a response. Returns whether the connection can take another request."""
        protocol = self.protocol
        if protocol.their_state is h11.SEND_BODY:
            self._skip_arrived_body()
        headers = [*response.headers, ("Content-Length", str(len(response.body)))]
        if response.body:
            headers.append(("Content-Type", response.content_type))
        if protocol.their_state in _LAST_REQUEST or response.status == _HEAD_TOO_LARGE:
            headers.append(("Connection", "close"))
        reason = HTTPStatus(response.status).phrase
        data = protocol.send(
            h11.Response(status_code=response.status, headers=headers, reason=reason)
        )
        # After a 2xx to CONNECT, HTTP is over.
        if protocol.our_state is h11.SEND_BODY:
            if self._wants_body:
                data += protocol.send(h11.Data(response.body))
            data += protocol.send(h11.EndOfMessage())
        self.stream.write(data)
        return protocol.our_state is protocol.their_state is h11.DONE

    def start_next(self) -> bool:
        """Get ready for another request. Returns whether some of it is here already."""
        self.protocol.start_next_cycle()
        self._wants_body = True
        return bool(self.protocol.trailing_data[0])

    def _next_event(self) -> object:
        try:
            return self.protocol.next_event()
        except h11.RemoteProtocolError as error:
            # h11's own words quote the line, which may hold a token.
            raise _bad_http(error.error_status_hint) from None

    async def _rest_of_body(self) -> bytes:
        try:
            with tasks.timeout(HTTP_STALL_SECONDS):
                return await self.stream.read()
        except TimeoutError:
            message = f"no more of the body came for {HTTP_STALL_SECONDS} s; send the request again"
            raise Refused(408, BadRequest("body_stalled", message)) from None

    def _skip_arrived_body(self) -> None:
        with contextlib.suppress(h11.RemoteProtocolError):
            while type(self.protocol.next_event()) is h11.Data:
                pass


def _bad_http(status: int) -> Refused:
    if status == _HEAD_TOO_LARGE:
        fault = f"has over {HTTP_HEAD_BYTES} bytes of headers; send fewer"
    else:
        fault = "is cut short or is not HTTP/1.1; check its first line, Host and Content-Length"
    return Refused(status, BadRequest("bad_http", f"the request {fault}"))


def _too_large(limit: int) -> Refused:
    message = f"a request body may have {limit} bytes at most; send it in pieces"
    return Refused(413, BadRequest("body_too_large", message))


async def _linger(stream: ByteStream) -> None:
    """Closing on unread bytes resets a TCP connection, and the peer would lose our reply."""
    stream.write_eof()
    with contextlib.suppress(TimeoutError), tasks.timeout(_LINGER_SECONDS):
        while await stream.read():
            pass
