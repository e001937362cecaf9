"""Ending every process of a terminal session, gently at first."""

from __future__ import annotations

import contextlib
import os
import signal

from strixcore import tasks

from .probe import session_processes

_STAGES = (
    (signal.SIGHUP, 1.0),
    (signal.SIGTERM, 1.0),
    (signal.SIGKILL, 0.3),
    (signal.SIGKILL, 0.3),
)


async def end_processes(shell_pid: int, started_before: float | None) -> int:
    """Gives the number that are left, such as another user's."""
    pids = session_processes(shell_pid, started_before)
    for number, seconds in _STAGES:
        if not pids:
            break
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
                # A stopped job acts on the signal only once it runs.
                os.kill(pid, signal.SIGCONT)
        deadline, pause = tasks.now() + seconds, 0.002
        while any(map(_runs, pids)) and tasks.now() < deadline:
            await tasks.sleep(pause)
            pause = min(2 * pause, 0.05)
        # A child whose parent has gone may no longer be found from the shell.
        pids = list({*filter(_runs, pids), *session_processes(shell_pid, started_before)})
    return len(pids)


def _runs(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        pass
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
