"""Where Strix keeps its files, and how a socket there is reached."""

from __future__ import annotations

import os

from .errors import HubUnavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HUB_SOCKET = "hub.sock"
NODE_SOCKET = "daemon.sock"

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_LONGEST_SOCKET_PATH = 100


def locate(home: str | os.PathLike[str] | None = None) -> str:
    """The absolute path of the home folder, which is made if it is missing."""
    path = os.path.abspath(os.path.expanduser(home or os.environ.get("STRIX_HOME") or "~/.strix"))
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
    except OSError as error:
        raise HubUnavailable(
            "bad_home", f"cannot make {path}: {error.strerror}; set STRIX_HOME to another folder"
        ) from None
    return path


def at_socket_path(path: str, bind_or_connect: Callable[[str], object]) -> None:
    """Bind or connect a Unix socket, however long its path is."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        bind_or_connect(path)
        return
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(os.path.dirname(path), f"{short}/d")
        bind_or_connect(f"{short}/d/{os.path.basename(path)}")
