"""Starting a daemon in the background."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence

KEEP_ENVIRONMENT = "STRIX_KEEP_ENVIRONMENT"
"""Whether sessions get a daemon's own environment: 1 or 0. Unset, only one in the foreground."""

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
