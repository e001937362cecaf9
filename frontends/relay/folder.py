"""The relay's data folder, and the socket there by which it hears that the database has changed."""

from __future__ import annotations

import socket
from collections.abc import Callable
from pathlib import Path

from strixcore import home
from strixcore.errors import Unavailable

from ..runtime import sockets
from ..runtime.streams import SocketStream

KEY = "relay.key"
DATABASE = "accounts.db"

_SOCKET = "changed.sock"
_DONE = b"1"
_RECHECK_SECONDS = 30


def listen_for_changes(folder: Path, recheck: Callable[[], None]) -> None:
    """Only the holder of the folder's lock calls this. Root may connect too, as under sudo."""

    async def serve(stream: SocketStream) -> None:
        recheck()
        stream.write(_DONE)

    (folder / _SOCKET).unlink(missing_ok=True)
    sockets.Listener(sockets.bind_unix(str(folder / _SOCKET)), serve)


def announce_change(folder: Path) -> None:
    """Returns once a running relay has closed what the database no longer allows."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_RECHECK_SECONDS)
        try:
            home.at_socket_path(str(folder / _SOCKET), connection.connect)
            if connection.recv(1) != _DONE:
                raise ConnectionResetError
        except (FileNotFoundError, ConnectionRefusedError):
            pass
        except OSError:
            raise Unavailable(
                "relay_not_told",
                "the change is stored, but the running relay did not answer; "
                "restart it to close the connections that it affects",
            ) from None
