"""The one shape of every byte pipe: sockets, TLS, WebSockets, ssh and a link's streams."""

from __future__ import annotations

import functools
from collections import deque
from typing import Protocol

from strixcore.limits import KIB

from .. import tasks

_PIPE_BYTES = 256 * KIB
_LAST_WORDS_SECONDS = 1


class ByteStream(Protocol):
    @property
    def hung_up(self) -> tasks.Latch:
        """Fires when the peer stops sending or the stream closes, even while nobody reads."""

    async def read(self) -> bytes:
        """The next bytes, or none at a clean end. A broken stream raises `ConnectionError`."""

    def write(self, data: bytes) -> None:
        """Queue bytes. It never fails: `drain` reports a broken stream."""

    async def drain(self) -> None:
        """Wait until the queue is short. Whoever writes without end calls this between writes."""

    def write_eof(self) -> None:
        """Stop sending, after what is queued, and go on reading."""

    def close(self) -> None:
        """Send what is queued, then end both ways."""

    def abort(self) -> None:
        """End at once, so that the peer sees a reset and not a clean end."""


class Child(Protocol):
    """A process on pipes."""

    @property
    def stdin(self) -> ByteStream: ...

    @property
    def stdout(self) -> ByteStream: ...

    @property
    def stderr(self) -> ByteStream: ...

    async def exit_code(self) -> int: ...

    def signal(self, number: int) -> None: ...

    def close(self) -> None:
        """Hang up on it if it still runs. It gets no EOF but from `stdin.write_eof`."""


class Pipes(Protocol):
    async def start(self, argv: list[str], env: dict[str, str], cwd: str) -> Child: ...


async def splice(one: ByteStream, other: ByteStream, *, last_words: bool = False) -> None:
    """Join two streams until both have ended. If either breaks, both are reset.

    With `last_words`, what the broken one had sent goes ahead of the reset, as it would over TCP.
    A server that refuses an upload answers and hangs up, and the client must hear why.
    """
    carry = functools.partial(_pump_last_words, tasks.Latch()) if last_words else pump
    try:
        await tasks.gather([carry(one, other), carry(other, one)])
    except BaseException:
        one.abort()
        other.abort()
        raise
    one.close()
    other.close()


async def pump(source: ByteStream, sink: ByteStream) -> None:
    while data := await source.read():
        sink.write(data)
        # Or an idle connection would keep its last bytes.
        del data
        await sink.drain()
    sink.write_eof()


async def _pump_last_words(either_ended: tasks.Latch, source: ByteStream, sink: ByteStream) -> None:
    try:
        await pump(source, sink)
    except ConnectionError as error:
        if isinstance(error, BrokenPipeError):
            await tasks.wait(either_ended, deadline=tasks.now() + _LAST_WORDS_SECONDS)
        # A link sends on its next turn, and a reset would empty its queue.
        await tasks.sleep(0)
        raise
    finally:
        either_ended.fire()


class MemoryStream:
    """One end of a pipe within this process."""

    def __init__(self, peer: MemoryStream | None = None) -> None:
        self.hung_up = tasks.Latch()
        self.peer: MemoryStream = peer or MemoryStream(self)
        self._changed = tasks.Signal()
        self._inbox: deque[bytes] = deque()
        self._unread = 0
        self._closed = False
        self._reset = False

    async def read(self) -> bytes:
        while not self._inbox and not self.hung_up.fired:
            await tasks.wait(self._changed, self.hung_up)
        if self._inbox:
            data = self._inbox.popleft()
            self._unread -= len(data)
            self._changed.fire()
            return data
        if self._reset:
            raise ConnectionResetError
        return b""

    def write(self, data: bytes) -> None:
        peer = self.peer
        if data and not peer.hung_up.fired:
            peer._inbox.append(data)
            peer._unread += len(data)
            peer._changed.fire()

    async def drain(self) -> None:
        while self.peer._unread > _PIPE_BYTES and not (self._closed or self.peer._closed):
            await tasks.wait(self.peer._changed)
        if self._closed or self.peer._closed:
            raise BrokenPipeError

    def write_eof(self) -> None:
        self.peer.hung_up.fire()

    def close(self) -> None:
        self._closed = True
        # The two ends hold each other until the collector comes.
        self._inbox.clear()
        for end in (self, self.peer):
            end.hung_up.fire()
            end._changed.fire()

    def abort(self) -> None:
        if not self._closed:
            self._reset = self.peer._reset = True
        self.close()
