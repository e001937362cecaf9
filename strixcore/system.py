"""What kind of system this is, and what follows from that for every process of ours.

How processes and terminals are looked at is in `strix_frontends.keeper.system`.
"""

from __future__ import annotations

import errno
import os
import socket
import sys

PORTABLE = sys.platform != "linux" or os.environ.get("STRIX_PORTABLE") == "1"
"""Use only what macOS has too. `STRIX_PORTABLE=1` makes Linux do so, for tests."""

LOCAL_NETWORK_ADVICE = (
    "macOS may be keeping Strix off the local network: allow it under System Settings > "
    "Privacy & Security > Local Network, where it has the name of Python or of your terminal"
)
WSL_ADVICE = (
    "WSL stops soon after its last window closes, service or not; keep a window open, or set "
    "instanceIdleTimeout=-1 under [general] in Windows' .wslconfig"
)

_FIRST_DARWIN = 22  # macOS 13, the oldest that the emulator has a wheel for
_FIRST_PRIVATE_DARWIN = 24  # macOS 15
_SOCKET_BYTES = 256 * 1024


def is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower()


def is_old_macos() -> bool:
    return 0 < _darwin_release() < _FIRST_DARWIN


def widen(unix_socket: socket.socket) -> None:
    """macOS buffers 8 KB, so a long answer would take hundreds of turns."""
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF) if PORTABLE else ():
        try:
            unix_socket.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BYTES)
        except OSError:  # The other end has gone.
            return


def with_network_advice(cause: str) -> str:
    """`cause` is why a connection failed, in the system's words or in ssh's."""
    blocked = os.strerror(errno.EHOSTUNREACH) in cause and guards_local_network()
    return f"{cause.partition('; ')[0]}; {LOCAL_NETWORK_ADVICE}" if blocked else cause


def guards_local_network() -> bool:
    """Whether Local Network Privacy may refuse us, which it does with `EHOSTUNREACH`."""
    return _darwin_release() >= _FIRST_PRIVATE_DARWIN


def _darwin_release() -> int:
    """0 on other systems."""
    system = os.uname()
    return int(system.release.split(".")[0]) if system.sysname == "Darwin" else 0
