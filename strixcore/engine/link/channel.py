"""Frames over a byte stream: one conversation between a caller and a daemon."""

from __future__ import annotations

from strixcore.errors import StrixError
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject

from .stream import ByteStream


class Channel:
    __slots__ = ("_reader", "stream")

    def __init__(self, stream: ByteStream, *, replies: bool = False) -> None:
        self.stream = stream
        self._reader = frames.FrameReader(replies=replies)

    def send(self, message: JsonObject) -> None:
        self.stream.write(frames.pack_message(message))

    def send_data(self, data: bytes, kind: int = frames.DATA) -> None:
        self.stream.write(frames.pack(kind, data))

    def send_with_data(self, message: JsonObject, data: bytes) -> None:
        """A message and its data in one write, so that the peer wakes once."""
        self.stream.write(frames.pack_message(message) + frames.pack(frames.DATA, data))

    def send_result(self, result: JsonObject) -> None:
        self.stream.write(frames.pack_reply({"result": result}))

    def send_error(self, error: StrixError) -> None:
        self.stream.write(frames.pack_reply({"error": error.to_json()}))

    async def receive_frame(self) -> tuple[int, bytes] | None:
        """The next kind and payload, or None at a clean end."""
        while (frame := self._reader.next_frame()) is None:
            data = await self.stream.read()
            if not data:
                if self._reader.take_rest():
                    raise frames.FrameError("the stream ended inside a frame")
                return None
            self._reader.feed(data)
        return frame

    async def receive(self) -> JsonObject:
        """The next message. An error that the peer sent is raised."""
        frame = await self.receive_frame()
        if frame is None:
            raise ConnectionResetError("the stream ended before a message")
        if frame[0] != frames.MESSAGE:
            raise frames.FrameError("data came in place of a message")
        return frames.parse_message(frame[1])

    async def leave(self) -> None:
        """Stop sending, and wait until the peer has gone too.

        Closing with its input unread would reset the stream, and lose what it has yet to read.
        """
        await self.stream.drain()
        self.stream.write_eof()
        while await self.stream.read():
            pass

    def take_rest(self) -> bytes:
        """Bytes read past the last frame, for whoever goes on with the bare stream."""
        return self._reader.take_rest()

    def has_unread(self) -> bool:
        return bool(self._reader)
