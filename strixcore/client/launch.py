"""Starting a daemon in the background."""

from __future__ import annotations

import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence

from ..errors import HubUnavailable
from ..home import HUB_SOCKET
from .connection import Connection, connect_if_running

_START_SECONDS = 60


def launch(module: str, arguments: Sequence[str]) -> str:
    """Run a daemon's module until it is ready and has left us. Returns what it had to say."""
    # -P keeps the caller's folder from shadowing a module.
    command = [sys.executable, "-P", "-m", module, *arguments]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",
            start_new_session=True,
            timeout=_START_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stderr.decode(errors="replace").strip()


def start_hub(home: str, caller: str = "cli") -> Connection:
    path = os.path.join(home, HUB_SOCKET)
    folder = os.open(home, os.O_RDONLY)
    try:
        # Callers that race take turns, so one starts the hub and the rest find it.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if connection := connect_if_running(path, caller):
            return connection
        said = launch("strix_frontends.daemon.hub", [home])
        if connection := connect_if_running(path, caller):
            if said:
                print(f"strix: {said}", file=sys.stderr)
            return connection
    finally:
        os.close(folder)
    cause = said.splitlines()[-1] if said else "`strix hub logs` may say why"
    raise HubUnavailable("hub_unavailable", f"the hub did not start: {cause}")
