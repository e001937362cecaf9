"""The frames in which clients, daemons and keepers talk: a kind, a length, then the bytes.

The CLI imports this on every run, so it imports almost nothing.
"""

from __future__ import annotations

from ..errors import BadRequest, Unavailable, error_from_json
from ..limits import MESSAGE_BYTES, MIB, REPLY_BYTES
from . import jsontext

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1

MESSAGE = 1
"""A JSON object."""
MESSAGE_PART = 2
"""The start of a reply that is too long for one frame."""
DATA = 3
"""Bytes of a terminal, a file, or a command's stdin or stdout."""
ERROR_DATA = 4
"""Bytes of a command's stderr."""

STDIO_MARK = b"\0strixd stdio 1\n"
"""Where `strixd stdio` starts talking, after whatever the shell's start-up files print."""

_HEADER_BYTES = 5


class FrameError(ConnectionError):
    """The peer does not speak this protocol."""


def pack(kind: int, payload: bytes) -> bytes:
    return bytes((kind,)) + len(payload).to_bytes(4, "big") + payload


def pack_message(message: object) -> bytes:
    payload = jsontext.dump(message)
    if len(payload) > MESSAGE_BYTES:
        raise BadRequest(
            "too_large", f"a request may hold {MESSAGE_BYTES // MIB} MiB; send it in pieces"
        )
    return pack(MESSAGE, payload)


def pack_reply(message: object) -> bytes:
    payload = jsontext.dump(message)
    if len(payload) > REPLY_BYTES:
        raise Unavailable(
            "too_large", f"the reply is over {REPLY_BYTES // MIB} MiB; ask for less at a time"
        )
    *parts, last = (
        payload[at : at + MESSAGE_BYTES] for at in range(0, len(payload), MESSAGE_BYTES)
    )
    return b"".join(pack(MESSAGE_PART, part) for part in parts) + pack(MESSAGE, last)


def parse_message(payload: bytes) -> dict[str, Any]:
    """Decode a `MESSAGE` frame. One that carries an error raises it."""
    try:
        message = jsontext.parse(payload)
    except ValueError as error:
        raise FrameError(f"a message is not JSON: {error}") from None
    if not isinstance(message, dict):
        raise FrameError("a message is not a JSON object")
    if "error" in message:
        raise error_from_json(message["error"])
    return message


class FrameReader:
    """Bytes in, frames out. Only a side that reads replies allows more than one frame's worth."""

    __slots__ = ("_buffer", "_limit", "_parts")

    def __init__(self, *, replies: bool = False) -> None:
        self._buffer = bytearray()
        self._parts = b""
        self._limit = REPLY_BYTES if replies else MESSAGE_BYTES

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_frame(self) -> tuple[int, bytes] | None:
        """The next kind and payload, or None if more bytes are needed."""
        buffer = self._buffer
        while len(buffer) >= _HEADER_BYTES:
            kind, size = buffer[0], int.from_bytes(buffer[1:_HEADER_BYTES], "big")
            if not MESSAGE <= kind <= ERROR_DATA:
                raise FrameError(f"unknown frame kind {kind}")
            if size > MESSAGE_BYTES or len(self._parts) + size > self._limit:
                raise FrameError(f"a message is over the limit of {MESSAGE_BYTES // MIB} MiB")
            end = _HEADER_BYTES + size
            if len(buffer) < end:
                break
            if kind == MESSAGE_PART and size != MESSAGE_BYTES:
                raise FrameError("a part of a message is not full")
            payload, self._parts = self._parts + memoryview(buffer)[_HEADER_BYTES:end], b""
            del buffer[:end]
            if kind != MESSAGE_PART:
                return kind, payload
            self._parts = payload
        return None

    def take_rest(self) -> bytes:
        """Whatever came after the last whole frame."""
        rest = self._parts + self._buffer
        self._parts, self._buffer = b"", bytearray()
        return rest
