"""A link: the multiplexer at work on a byte stream, with its streams as `ByteStream`s."""

from __future__ import annotations

from collections.abc import Callable

from strixcore.errors import Unavailable
from strixcore.limits import KIB, LINK_STREAMS

from .. import tasks
from .multiplexer import Multiplexer, StreamState
from .stream import ByteStream
from .timing import Timing

_QUEUED_BYTES = 128 * KIB


class Link:
    """The hub's end opens streams. The node's end is given each one through `accept`."""

    def __init__(
        self, pipe: ByteStream, timing: Timing, accept: Callable[[LinkStream], None] | None = None
    ) -> None:
        self.multiplexer = Multiplexer(opens=accept is None)
        self.closed = tasks.Latch()
        self.cause = ""
        """Why it closed."""
        self.last_heard = tasks.now()
        self._pipe = pipe
        self._timing = timing
        self._accept = accept
        self._streams: dict[StreamState, LinkStream] = {}
        self._has_output = tasks.Signal()

    async def run(self, received: bytes = b"") -> None:
        """Carry the streams until the link closes. `received` was read with the hello."""
        try:
            with tasks.unless(self.closed):
                await tasks.race(self._receive(received), self._send(), self._keep_alive())
        except ConnectionError as error:
            self.close(error.strerror or str(error) or "the connection was cut")
        finally:
            self.close("the connection was closed")

    def open(self) -> LinkStream:
        if len(self.multiplexer.states) >= LINK_STREAMS:
            raise Unavailable(
                "too_many_streams",
                f"a node serves {LINK_STREAMS:,} calls and connections at once; let some end",
            )
        state = self.multiplexer.open()
        stream = self._streams[state] = LinkStream(self, state)
        if self.closed.fired:
            self.multiplexer.cut()
        self.settle()
        return stream

    def close(self, cause: str) -> None:
        """Reset every stream, and the pipe."""
        if not self.closed.fired:
            self.cause, self._accept = cause, None
            self._pipe.abort()
            self.closed.fire()
            self.multiplexer.cut()
            self.settle()

    def settle(self) -> None:
        """Wake whoever the multiplexer's last moves concern."""
        for state in self.multiplexer.take_changed():
            stream = self._streams.get(state)
            if stream is None:
                stream = self._streams[state] = LinkStream(self, state)
                if self._accept:
                    self._accept(stream)
            if state.gone:
                del self._streams[state]
            if state.gone or state.ended:
                stream.hung_up.fire()
            stream.changed.fire()
        if self.multiplexer.has_data_to_send():
            self._has_output.fire()

    async def _receive(self, received: bytes) -> None:
        data = received or await self._pipe.read()
        while data:
            self.last_heard = tasks.now()
            self.multiplexer.receive_data(data, self.last_heard)
            self.settle()
            data = await self._pipe.read()

    async def _send(self) -> None:
        while True:
            while not self.multiplexer.has_data_to_send():
                await tasks.wait(self._has_output)
            self._pipe.write(self.multiplexer.data_to_send())
            self.settle()
            # What waits here, and not in the pipe, can still be overtaken by a keystroke.
            await self._pipe.drain()

    async def _keep_alive(self) -> None:
        timing = self._timing
        while (left := self.last_heard + timing.dead - tasks.now()) > 0:
            self.multiplexer.ping(tasks.now())
            self.settle()
            await tasks.sleep(min(timing.ping, left))
        raise ConnectionAbortedError(f"nothing was heard for {timing.dead:g} s")


class LinkStream:
    """One numbered stream. A drop of the link resets it."""

    __slots__ = ("_link", "_multiplexer", "_state", "changed", "hung_up")

    def __init__(self, link: Link, state: StreamState) -> None:
        self.hung_up = tasks.Latch()
        self.changed = tasks.Signal()
        self._link = link
        self._multiplexer = link.multiplexer
        self._state = state

    async def read(self) -> bytes:
        state = self._state
        if state.is_narrow:
            self._multiplexer.make_room(state)
            self._link.settle()
        while not state.inbox and not self.hung_up.fired:
            await tasks.wait(self.changed)
        data = self._multiplexer.read(state, tasks.now())
        if not data and not state.ended:
            raise ConnectionResetError(self._link.cause or "the stream was reset")
        self._link.settle()
        return data

    def write(self, data: bytes) -> None:
        self._multiplexer.write(self._state, data)
        self._link.settle()

    async def drain(self) -> None:
        while self._state.unsent > (0 if self._state.is_narrow else _QUEUED_BYTES):
            await tasks.wait(self.changed)
        if self._state.gone:
            raise BrokenPipeError(self._link.cause or "the stream was closed")

    def narrow(self) -> None:
        """Hold as little as it can, since it may be one of many. Call it as soon as it is open."""
        self._multiplexer.narrow(self._state)

    async def await_gone(self) -> None:
        """After `close`, what is queued stays here for as long as the peer gives it no room."""
        while not self._state.gone:
            await tasks.wait(self.changed)

    def write_eof(self) -> None:
        self._multiplexer.end(self._state)
        self._link.settle()

    def close(self) -> None:
        self._multiplexer.close(self._state)
        self._link.settle()
        self.hung_up.fire()
        self.changed.fire()

    def abort(self) -> None:
        self._multiplexer.reset(self._state)
        self._link.settle()
