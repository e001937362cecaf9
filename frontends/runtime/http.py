"""The server's side of HTTP/1.1, on any byte stream. It knows no paths and no credentials.

A handler sees a request's head first, so it can refuse one without reading its body. Each request
has an h11 parser of its own, unless h11 has just passed the same head on that connection: parsing
is half of a small call. Responses bypass it, since its sending took another quarter.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus

import h11

from strixcore import jsontext, tasks
from strixcore.errors import BadRequest, StrixError
from strixcore.limits import HTTP_HEAD_BYTES, HTTP_STALL_SECONDS, MESSAGE_BYTES
from strixcore.wire.stream import ByteStream

Headers = Sequence[tuple[str, str]]

_LINGER_SECONDS = 5
_LAST_REQUEST = (h11.SEND_BODY, h11.MUST_CLOSE, h11.ERROR)
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: (\d{1,7})(?=\r\n)")
_KNOWN_HEADS = 8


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


class _Head:
    """What h11 has parsed, in the form that handlers ask for."""

    __slots__ = ("fields", "method", "path", "query", "values")

    def __init__(self, parsed: h11.Request) -> None:
        self.method = parsed.method.decode()
        self.path, _, self.query = parsed.target.decode("latin-1").partition("?")
        self.fields = [(name.lower(), value) for name, value in parsed.headers.raw_items()]
        repeats: dict[str, list[bytes]] = {}
        for name, value in self.fields:
            repeats.setdefault(name.decode(), []).append(value)
        self.values = {name: b", ".join(each).decode("latin-1") for name, each in repeats.items()}


class Request:
    """A request whose head has arrived."""

    __slots__ = ("_body", "_connection", "_values", "headers", "method", "path", "query", "stream")

    def __init__(self, connection: _Connection, head: _Head, body: bytes | None) -> None:
        """With a `body`, the head is an earlier request's, and its length does not count."""
        self._body = body
        self.stream = connection.stream
        self.method, self.path, self.query = head.method, head.path, head.query
        self.headers = head.fields
        """In order, with lower-case names, as wsproto takes them."""
        self._connection = connection
        self._values = head.values

    def header(self, name: str) -> str | None:
        """The header of this lower-case name. The values of a repeated one are joined by commas."""
        return self._values.get(name)

    async def body(self, limit: int = MESSAGE_BYTES) -> bytes:
        """The whole body. One that declares itself too long is refused before it is read."""
        body = self._body
        if (int(self.header("content-length") or 0) if body is None else len(body)) > limit:
            raise _too_large(limit)
        return body if body is not None else await self._connection.read_body(limit)

    def hand_over(self) -> bytes:
        """Take `stream` for another protocol, with the bytes that came after the head.

        The handler writes the reply to the upgrade itself, and returns None when it is done.
        """
        return self._connection.parser.trailing_data[0]


Handler = Callable[[Request], Awaitable[Response | None]]


async def serve_http(stream: ByteStream, handle: Handler) -> None:
    """Answer requests until the peer leaves or a handler takes the stream. The caller closes it."""
    connection = _Connection(stream)
    while True:
        request = None
        try:
            request = await connection.read_head()
            response = await handle(request) if request else None
        except Refused as refused:
            response = refused.response
        if response is None:
            return
        if not connection.respond(response, request):
            await _linger(stream)
            return
        await stream.drain()
        if connection.start_next():
            # A client that sends requests ahead must not have the loop to itself.
            await tasks.sleep(0)


class _Connection:
    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self.parser = _new_parser()
        self._known: dict[tuple[bytes, bytes], _Head] = {}
        self._ahead = b""
        self._parsed = False

    async def read_head(self) -> Request | None:
        data = self._ahead or await self.stream.read()
        key, body = _whole_request(data)
        if key in self._known:
            return Request(self, self._known[key], body)
        self._parsed = True
        self.parser.receive_data(data)
        while (event := self._next_event()) is h11.NEED_DATA:
            self.parser.receive_data(await self.stream.read())
        if type(event) is not h11.Request:
            return None
        # h11 bounds only a head that has not all arrived.
        fields = event.headers.raw_items()
        if (
            len(event.target) + sum(len(name) + len(value) for name, value in fields)
            > HTTP_HEAD_BYTES
        ):
            raise _bad_http(431)
        head = _Head(event)
        once = key and b"".join(key).lower().count(b"content-length") == 1
        if (
            key
            and once
            and len(self._known) < _KNOWN_HEADS
            and _is_plain_post(event, body, self.parser)
        ):
            self._known[key] = head
        return Request(self, head, None)

    async def read_body(self, limit: int) -> bytes:
        if self.parser.they_are_waiting_for_100_continue:
            self.stream.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        while type(event := self._next_event()) is not h11.EndOfMessage:
            if type(event) is h11.Data:
                body += event.data
                if len(body) > limit:
                    raise _too_large(limit)
            else:
                self.parser.receive_data(await self._rest_of_body())
        return bytes(body)

    def respond(self, response: Response, request: Request | None) -> bool:
        """Send a response. Returns whether the connection can take another request."""
        parser = self.parser
        if parser.their_state is h11.SEND_BODY:
            self._skip_arrived_body()
        reusable = request is not None and parser.their_state not in _LAST_REQUEST
        headers = (*response.headers, *[("Connection", "close")] * (not reusable))
        head = _head(response.status, response.content_type if response.body else None, headers)
        body = b"" if request is not None and request.method == "HEAD" else response.body
        self.stream.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(response.body), body))
        return reusable

    def start_next(self) -> bool:
        """Get ready for another request. Returns whether some of it is here already."""
        self._ahead = b""
        if self._parsed:
            self._ahead, self.parser = self.parser.trailing_data[0], _new_parser()
        self._parsed = False
        return bool(self._ahead)

    def _next_event(self) -> object:
        try:
            return self.parser.next_event()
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
            while type(self.parser.next_event()) is h11.Data:
                pass


def _whole_request(data: bytes) -> tuple[tuple[bytes, bytes] | None, bytes]:
    """If `data` looks like exactly one request: its head around the length, and its body."""
    end = data.find(b"\r\n\r\n", 0, HTTP_HEAD_BYTES) + 4
    length = _LENGTH.search(data, 0, end)
    if length is None or end + int(length[1]) != len(data):
        return None, b""
    return (data[: length.start(1)], data[length.end(1) : end]), data[end:]


def _is_plain_post(head: h11.Request, body: bytes, parser: h11.Connection) -> bool:
    """Whether h11 cut it at the same place, and that one length is all that frames it."""
    names = [name.lower() for name, _ in head.headers.raw_items()]
    unusual = {b"transfer-encoding", b"expect", b"upgrade"}.intersection(names)
    return head.method == b"POST" and not unusual and parser.trailing_data[0] == body


def _new_parser() -> h11.Connection:
    return h11.Connection(h11.SERVER, HTTP_HEAD_BYTES)


@lru_cache(maxsize=64)
def _head(status: int, content_type: str | None, headers: tuple[tuple[str, str], ...]) -> bytes:
    """A response's head but for its length, as h11 has checked it."""
    typed = [("Content-Type", content_type)] if content_type else []
    fields = h11.Response(status_code=status, headers=[*headers, *typed]).headers.raw_items()
    first = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n".encode()
    return first + b"".join(b"%b: %b\r\n" % field for field in fields)


def _bad_http(status: int) -> Refused:
    if status == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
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
