"""Starting a daemon in the background."""

from __future__ import annotations

import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Literal

from ..errors import HubUnavailable
from ..home import HUB_SOCKET
from .connection import Connection, connect_if_running

KEEP_ENVIRONMENT = "STRIX_KEEP_ENVIRONMENT"
"""Tells a daemon in the background that it is run on purpose, with what sessions should have."""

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
    return start_daemon("hub", os.path.join(home, HUB_SOCKET), caller)


def start_daemon(kind: Literal["hub", "node"], path: str, caller: str = "cli") -> Connection:
    """Start the daemon whose socket is `path`, and connect to it."""
    home = os.path.dirname(path)
    folder = os.open(home, os.O_RDONLY)
    try:
        # Callers that race take turns, so one starts it and the rest find it.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if connection := connect_if_running(path, caller):
            return connection
        said = launch(f"strix_frontends.daemon.{kind}", [home])
        if connection := connect_if_running(path, caller):
            if said:
                print(f"strix: {said}", file=sys.stderr)
            return connection
    finally:
        os.close(folder)
    log = "`strix hub logs`" if kind == "hub" else f"{home}/daemon.log"
    cause = said.splitlines()[-1] if said else f"{log} may say why"
    raise HubUnavailable(f"{kind}_unavailable", f"the {kind} did not start: {cause}")
