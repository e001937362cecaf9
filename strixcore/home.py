"""Where Strix keeps its files, and how a socket there is reached."""

from __future__ import annotations

import os

from .errors import BadRequest, HubUnavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HUB_SOCKET = "hub.sock"
NODE_SOCKET = "daemon.sock"
HUB_SERVICE = "hub-service.json"
NODE_HOME = "STRIX_NODE_HOME"
"""In a session that strixd started, this variable names that daemon's home."""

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


def is_in_node(home: str) -> bool:
    """Whether we run in a session of that home's strixd, which then stands in for a hub."""
    node_home = os.environ.get(NODE_HOME)
    return bool(node_home and os.path.realpath(node_home) == os.path.realpath(home))


def own_socket(home: str) -> str:
    """The socket of the daemon that this process's calls go to."""
    return os.path.join(home, NODE_SOCKET if is_in_node(home) else HUB_SOCKET)


def require_hub(what: str) -> None:
    if is_in_node(locate()):
        raise needs_hub(what)


def needs_hub(what: str) -> BadRequest:
    return BadRequest(
        "hub_only",
        f"{what} needs a hub, and this is a session on a node; run it on your hub's machine",
    )


def at_socket_path(path: str, bind_or_connect: Callable[[str], object]) -> None:
    """Bind or connect a Unix socket, however long its path is."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        bind_or_connect(path)
        return
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(os.path.dirname(path), f"{short}/d")
        bind_or_connect(f"{short}/d/{os.path.basename(path)}")
