"""The far end of a tunnel: a connection to the server that it is for."""

from __future__ import annotations

import os

from strixcore.endpoints import Address
from strixcore.wire.stream import ByteStream

from ...runtime import sockets
from ...runtime.streams import SocketStream


class SocketDialler:
    async def dial(self, endpoint: Address | str) -> ByteStream:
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
