"""Listening and dialling, over TCP and Unix sockets."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import resource
import socket
import struct
import sys
import weakref
from collections.abc import Callable
from typing import Any

from strixcore import home
from strixcore.engine import tasks
from strixcore.engine.tasks.scheduler import Timer
from strixcore.system import with_network_advice

from . import loop
from .streams import SocketStream, reset_on_close

_BACKLOG = 4096
ACCEPTS_PER_TURN = 64
# Connections leave so many descriptors for serving them: for rings, state files and imports.
_SPARE_DESCRIPTORS = 16
# A keeper that is full of sessions must still take its next daemon.
_ALWAYS_SERVED = 2
_log = logging.getLogger(__name__)
_bound: weakref.WeakKeyDictionary[socket.socket, int | str] = weakref.WeakKeyDictionary()


class Listener:
    """Runs `serve` as a task for each connection, and closes the connection after it."""

    def __init__(
        self, listening: socket.socket, serve: Callable[[SocketStream], tasks.Work[None]]
    ) -> None:
        self.socket = listening
        self.serving: set[tasks.Task[None]] = set()
        self._serve = serve
        self._paused: Timer | None = None
        listening.setblocking(False)
        self.resume()

    def close(self) -> None:
        """Stop listening. Open connections go on."""
        if self.socket.fileno() >= 0:
            loop.current().forget(self.socket.fileno())
            self.socket.close()

    def pause(self, seconds: float) -> None:
        """Leave new connections in the kernel's queue for a while, or until `resume`."""
        if self.socket.fileno() >= 0 and self._paused is None:
            loop.current().forget(self.socket.fileno())
            self._paused = tasks.call_later(seconds, self.resume)

    def resume(self) -> None:
        if self._paused is not None:
            self._paused.cancel()
            self._paused = None
        if self.socket.fileno() >= 0:
            loop.current().on_readable(self.socket.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            try:
                if len(self.serving) >= _ALWAYS_SERVED:
                    _require_spare_descriptors(self.socket)
                connection, _ = self.socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                # Out of descriptors: the socket stays readable, so pause or spin.
                _log.warning("cannot accept a connection: %s", error.strerror)
                self.pause(0.5)
                return
            self._start(SocketStream(connection))

    def _start(self, stream: SocketStream) -> None:
        async def serve() -> None:
            with contextlib.suppress(ConnectionError, TimeoutError):
                await self._serve(stream)

        def finish() -> None:
            self.serving.discard(task)
            stream.close()

        task = tasks.Task(serve())
        self.serving.add(task)
        task.done.listen(finish)


def _require_spare_descriptors(open_socket: socket.socket) -> None:
    os.close(lowest_free := os.dup(open_socket.fileno()))
    if lowest_free + _SPARE_DESCRIPTORS >= resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


def bind_tcp(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listening = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    _bound[listening] = listening.getsockname()[1]
    return listening


def bind_unix(path: str) -> socket.socket:
    """Listen at a path that does not exist yet, for this user alone."""
    listening = socket.socket(socket.AF_UNIX)
    try:
        home.at_socket_path(path, listening.bind)
        os.chmod(path, 0o600)
        listening.listen(_BACKLOG)
    except OSError:
        listening.close()
        raise
    _bound[listening] = path
    return listening


def own_places() -> set[int | str]:
    """The ports and paths at which this process listens."""
    return {place for listening, place in _bound.items() if listening.fileno() >= 0}


def is_own_user(connection: socket.socket) -> bool:
    """Whether the other end of a Unix socket runs as this user."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(0, socket.LOCAL_PEERCRED, 76)
    # The uid is the second field of both struct ucred and struct xucred.
    return bool(struct.unpack_from("II", credentials)[1] == os.geteuid())


async def connect_unix(path: str) -> SocketStream:
    while True:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        try:
            home.at_socket_path(path, connection.connect)
            return SocketStream(connection)
        except OSError as error:
            connection.close()
            if error.errno != errno.EAGAIN:
                raise
        # The listener's backlog is full, and the kernel has no event for its emptying.
        await tasks.sleep(0.02)


async def connect_tcp(host: str, port: int, *, resets: bool = False) -> SocketStream:
    """Try each of the host's addresses in turn. Callers set their own timeout.

    With `resets`, a cancellation or this process's death resets the connection, however new.
    """

    def look_up(flags: int = 0) -> list[Any]:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=flags)

    try:
        addresses = look_up(socket.AI_NUMERICHOST)
    except socket.gaierror:
        addresses = await tasks.offload(look_up)
    for family, _, _, _, address in addresses[:-1]:
        try:
            with tasks.timeout(3):
                return await _connect(family, address, resets)
        except OSError:
            continue
    return await _connect(addresses[-1][0], addresses[-1][4], resets)


async def _connect(family: int, address: Any, resets: bool) -> SocketStream:
    connection = socket.socket(family)
    try:
        if resets:
            reset_on_close(connection)
        connection.setblocking(False)
        code = connection.connect_ex(address)
        if code == errno.EINPROGRESS:
            settled = tasks.Latch()
            loop.current().on_writable(connection.fileno(), settled.fire)
            try:
                await tasks.wait(settled)
            finally:
                loop.current().forget(connection.fileno())
            code = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, with_network_advice(os.strerror(code)))
    except BaseException:
        connection.close()
        raise
    return SocketStream(connection)
