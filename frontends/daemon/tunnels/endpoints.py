"""A tunnel's two sockets: the listener, and the connection to the server at the far end."""

from __future__ import annotations

import contextlib
import errno
import os
import socket

from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.formats.addresses import Address, parse_endpoint

from ...runtime import sockets
from ...runtime.streams import SocketStream, reset_on_close


def bind(place: str, old_mark: str | None) -> tuple[socket.socket, str | None]:
    """Listen. A socket comes with a mark that tells it from any other file at its path."""
    local = parse_endpoint(place, "local")
    try:
        if isinstance(local, Address):
            listening = sockets.bind_tcp(local.host or "127.0.0.1", local.port)
            # Connections inherit this, so it holds from the moment that they are accepted.
            reset_on_close(listening)
            return listening, None
        remove_own_socket(local, old_mark)
        return sockets.bind_unix(local), _mark(local)
    except OSError as error:
        raise _explained(error, local) from None


def remove_own_socket(path: str, mark: str | None) -> None:
    with contextlib.suppress(OSError):
        if mark and mark == _mark(path):
            os.unlink(path)


def _mark(path: str) -> str:
    # An inode's number alone is soon given to another file.
    status = os.lstat(path)
    return f"{status.st_ino}-{status.st_mtime_ns}"


def _explained(error: OSError, local: Address | str) -> StrixError:
    if error.errno != errno.EADDRINUSE:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        return BadRequest("cannot_listen", f"cannot listen at {local}: {cause}; pick another")
    if isinstance(local, str):
        return Unavailable(
            "path_in_use", f"{local} already exists, and is left alone; remove it or pick another"
        )
    return Unavailable(
        "port_in_use", f"{local} is already in use; pick another port, or 0 for a free one"
    )


class SocketDialler:
    async def dial(self, endpoint: Address | str) -> SocketStream:
        if isinstance(endpoint, str):
            return await sockets.connect_unix(os.path.expanduser(endpoint))
        if endpoint.host is None:
            return await _connect_either_loopback(endpoint.port)
        return await sockets.connect_tcp(endpoint.host, endpoint.port, resets=True)


async def _connect_either_loopback(port: int) -> SocketStream:
    """A dev server that listens on `localhost` may have taken only one of the two."""
    try:
        return await sockets.connect_tcp("127.0.0.1", port, resets=True)
    except OSError as first:
        try:
            return await sockets.connect_tcp("::1", port, resets=True)
        except OSError:
            raise first from None
