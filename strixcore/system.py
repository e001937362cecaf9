"""What kind of system this is, and what follows from that for every process of ours.

How processes and terminals are looked at is in `strix_frontends.keeper.system`.
"""

from __future__ import annotations

import os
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

_FIRST_PRIVATE_DARWIN = 24  # macOS 15


def is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower()


def guards_local_network() -> bool:
    """Whether Local Network Privacy may refuse us, which it does with `EHOSTUNREACH`."""
    system = os.uname()
    return system.sysname == "Darwin" and int(system.release.split(".")[0]) >= _FIRST_PRIVATE_DARWIN
