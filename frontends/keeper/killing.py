"""Ending every process of a terminal session, gently at first."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

from strixcore import tasks

from . import procfs

Sessions = dict[int, list[int]]
"""The pids in each terminal session, by the pid that leads or led it."""

_STAGES = (
    (signal.SIGHUP, 1.0),
    (signal.SIGTERM, 1.0),
    (signal.SIGKILL, 0.3),
    (signal.SIGKILL, 0.3),
)


class Killer:
    """Only a pass over every process finds a session's orphans, so kills share their passes."""

    def __init__(self) -> None:
        self._next_pass: tasks.Task[Sessions] | None = None
        self._rested_at = 0.0

    async def end(self, shell_pid: int, started_before: float | None) -> int:
        """Gives the number that are left, such as another user's."""
        pids = session_processes(shell_pid, started_before, await self._sessions())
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
            found = session_processes(shell_pid, started_before, await self._sessions())
            # A child whose parent has gone may no longer be found from the shell.
            pids = list({*filter(_runs, pids), *found})
        return len(pids)

    async def _sessions(self) -> Sessions:
        """From a pass that begins after this call."""
        self._next_pass = self._next_pass or tasks.Task(self._make_pass(), watched=True)
        return await self._next_pass

    async def _make_pass(self) -> Sessions:
        await tasks.wait(deadline=self._rested_at)
        self._next_pass, began = None, tasks.now()
        sessions = all_sessions()
        # Passes take at most half of the keeper's time.
        self._rested_at = 2 * tasks.now() - began
        return sessions


def all_sessions() -> Sessions:
    """By one system call for each process. Reading its `stat` takes far longer."""
    sessions: Sessions = {}
    for pid in _all_pids():
        try:
            sessions.setdefault(os.getsid(pid), []).append(pid)
        except OSError:
            continue
    return sessions


def session_processes(
    shell_pid: int, started_before: float | None = None, sessions: Sessions | None = None
) -> list[int]:
    """Every live process of the shell's terminal session, and their descendants.

    Once the shell has gone and its session is empty, its number can be given out again.
    For a shell that has ended, pass the time of its end (`time.time()`) as `started_before`.
    """
    pids = (sessions or all_sessions()).get(shell_pid, [])
    if sys.platform != "linux":
        return pids if started_before is None else []
    members = procfs.processes(pids)
    if started_before is not None:
        end = started_before - time.time() + time.clock_gettime(time.CLOCK_BOOTTIME)
        # One survivor from back then proves that the number has been in use ever since.
        if not any(each.started <= end for each in members):
            return []
    return _with_descendants(members)


def _with_descendants(family: list[procfs.Process]) -> list[int]:
    by_parent: dict[int, list[int]] = {}
    if family and not procfs.LISTS_CHILDREN:
        for each in procfs.everyone():
            by_parent.setdefault(each.parent, []).append(each.pid)
    seen = {each.pid for each in family}
    for each in family:
        children = by_parent.get(each.pid) or procfs.children(each.pid, each.thread_count)
        family += procfs.processes([pid for pid in children if pid not in seen])
        seen.update(children)
    return [each.pid for each in family]


def _all_pids() -> list[int]:
    if sys.platform == "linux":
        return procfs.all_pids()
    import subprocess

    listing = subprocess.run(["/bin/ps", "-axo", "pid="], capture_output=True, timeout=2)
    return [int(pid) for pid in listing.stdout.split()]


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
