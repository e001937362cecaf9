"""Sockets and pipes as byte streams, with a bounded buffer each way."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from abc import ABC, abstractmethod
from collections import deque

from strixcore.engine import tasks
from strixcore.engine.tasks.scheduler import Timer
from strixcore.limits import KIB
from strixcore.system import widen

from . import loop

_BUFFER_BYTES = 256 * KIB
# Below malloc's threshold for mapping pages, which would cost more than the read.
_READ_BYTES = 120 * KIB
# After a full read more is waiting, and fewer turns are worth more than the mapping.
_BULK_READ_BYTES = 512 * KIB
# A peer that takes none of its last bytes for this long is cut off.
_STALLED_CLOSE_SECONDS = 60


class _Buffered(ABC):
    """Reads ahead until its buffer is full, so that a hang-up is seen while nobody reads."""

    def __init__(self, read_fd: int | None, write_fd: int | None) -> None:
        self.hung_up = tasks.Latch()
        self.closed = tasks.Latch()
        self._loop = loop.current()
        self._read_fd, self._write_fd = read_fd, write_fd
        self._readable, self._drained = tasks.Signal(), tasks.Signal()
        self._inbox: list[bytes] = []
        self._unread = 0
        self._read_size = _READ_BYTES
        self._most_unread = self._most_unsent = _BUFFER_BYTES
        self._outbox: deque[memoryview] = deque()
        self.unsent = 0
        self._read_error: OSError | None = None
        self._write_error: OSError | None = None
        self._ending = False
        self._closing: Timer | None = None
        if read_fd is None:
            self.hung_up.fire()
        else:
            self._loop.on_readable(read_fd, self._receive)

    @abstractmethod
    def _shut_writing(self, fd: int) -> None: ...

    @abstractmethod
    def _release(self, reset: bool) -> None: ...

    async def read(self) -> bytes:
        while not self._inbox and not self.hung_up.fired:
            await tasks.wait(self._readable)
        if not self._inbox and self._read_error:
            raise ConnectionResetError(self._read_error.errno, self._read_error.strerror)
        data = b"".join(self._inbox)
        was_full = self._unread >= self._most_unread
        if was_full and self._read_fd is not None and not self.hung_up.fired:
            self._loop.on_readable(self._read_fd, self._receive)
        self._inbox.clear()
        self._unread = 0
        return data

    async def peek(self) -> bytes:
        """The next byte, which stays to be read, or none at the end."""
        while not self._inbox and not self.hung_up.fired:
            await tasks.wait(self._readable)
        return self._inbox[0][:1] if self._inbox else b""

    def narrow(self, read_bytes: int) -> None:
        """Read only so far ahead, and drain to the last byte."""
        self._most_unread = self._read_size = read_bytes
        self._most_unsent = 0

    def read_further(self, most: int) -> int:
        """If the buffer is full, add up to `most` bytes that are waiting. Gives how many."""
        before = self._unread
        if most and before >= self._most_unread and not self.hung_up.fired:
            self._receive(most)
        return self._unread - before

    def write(self, data: bytes) -> None:
        if data and self._write_fd is not None and not (self._ending or self._write_error):
            self._outbox.append(memoryview(data))
            self.unsent += len(data)
            if len(self._outbox) == 1:
                self._send()

    async def drain(self) -> None:
        while self.unsent > self._most_unsent:
            await tasks.wait(self._drained)
        if self._write_error:
            raise BrokenPipeError(self._write_error.errno, self._write_error.strerror)

    def write_eof(self) -> None:
        if not self._ending:
            self._ending = True
            self._send()

    def close(self) -> None:
        if self._closing is None and not self.closed.fired:
            self._stop_reading()
            self._ending = True
            self._closing = tasks.call_later(_STALLED_CLOSE_SECONDS, self._cut_if_stalled)
            self._unsent_at_last_look = self.unsent
            self._send()

    def abort(self) -> None:
        if not self.closed.fired:
            self._read_error = self._read_error or ConnectionAbortedError(0, "closed here")
            self._finish(reset=True)

    def _receive(self, size: int = 0) -> None:
        assert self._read_fd is not None
        try:
            data = os.read(self._read_fd, size or self._read_size)
        except BlockingIOError:
            return
        except OSError as error:
            self._read_error, data = _without_frames(error), b""
        if not data:
            self._stop_reading()
            return
        if self._most_unread == _BUFFER_BYTES:
            self._read_size = _BULK_READ_BYTES if len(data) >= _READ_BYTES else _READ_BYTES
        self._inbox.append(data)
        self._unread += len(data)
        if self._unread >= self._most_unread:
            self._loop.on_readable(self._read_fd, None)
        self._readable.fire()

    def _stop_reading(self) -> None:
        if self._read_fd is not None and not self.hung_up.fired:
            self._loop.on_readable(self._read_fd, None)
            self.hung_up.fire()
            self._readable.fire()

    def _send(self) -> None:
        fd = self._write_fd
        if fd is not None:
            self._flush(fd)
            self._loop.on_writable(fd, self._send if self._outbox else None)
        if self.unsent <= self._most_unsent:
            self._drained.fire()
        if self._outbox:
            return
        if self._closing is not None:
            self._finish(reset=False)
        elif self._ending and fd is not None:
            self._write_fd = None
            self._shut_writing(fd)

    def _flush(self, fd: int) -> None:
        outbox = self._outbox
        try:
            while outbox:
                sent = os.write(fd, outbox[0])
                self.unsent -= sent
                if sent < len(outbox[0]):
                    outbox[0] = outbox[0][sent:]
                    return
                outbox.popleft()
        except BlockingIOError:
            pass
        except OSError as error:
            # The kernel reports a reset once, and a later read would look like a clean end.
            if isinstance(error, ConnectionResetError):
                self._read_error = _without_frames(error)
            self._fail_writes(_without_frames(error))

    def _fail_writes(self, error: OSError) -> None:
        self._write_error = self._write_error or error
        self._outbox.clear()
        self.unsent = 0
        self._drained.fire()

    def _cut_if_stalled(self) -> None:
        if self.unsent == self._unsent_at_last_look:
            self.abort()
        else:
            self._unsent_at_last_look = self.unsent
            self._closing = tasks.call_later(_STALLED_CLOSE_SECONDS, self._cut_if_stalled)

    def _finish(self, reset: bool) -> None:
        if self.closed.fired:
            return
        self._stop_reading()
        self._fail_writes(BrokenPipeError(0, "closed here"))
        if self._closing is not None:
            self._closing.cancel()
        if self._write_fd is not None:
            self._loop.forget(self._write_fd)
        self._release(reset)
        self._read_fd = self._write_fd = None
        self.closed.fire()


def _without_frames(error: OSError) -> OSError:
    """A stream that kept the error itself would lie in a cycle, with its callers' buffers."""
    return OSError(error.errno, error.strerror)


class SocketStream(_Buffered):
    """A connected socket, which it closes in the end."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        connected.setblocking(False)
        if connected.family == socket.AF_UNIX:
            widen(connected)
        else:
            with contextlib.suppress(OSError):
                connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(connected.fileno(), connected.fileno())

    def _shut_writing(self, fd: int) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def _release(self, reset: bool) -> None:
        reset_on_close(self.socket, reset)
        self.socket.close()


def reset_on_close(connection: socket.socket, reset: bool = True) -> None:
    """Left to itself, the kernel ends a dead process's connections as if they were complete."""
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))


class PipeStream(_Buffered):
    """A pipe to read, a pipe to write, or both. It owns the descriptors."""

    def __init__(self, read_fd: int | None = None, write_fd: int | None = None) -> None:
        for fd in (read_fd, write_fd):
            if fd is not None:
                os.set_blocking(fd, False)
        super().__init__(read_fd, write_fd)

    def _shut_writing(self, fd: int) -> None:
        os.close(fd)

    def _release(self, reset: bool) -> None:
        for fd in (self._read_fd, self._write_fd):
            if fd is not None:
                os.close(fd)
