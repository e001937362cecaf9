"""Ending every process of a terminal session, gently at first."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from strixcore.engine import tasks

from .system import system
from .system.base import by_session

_STAGES = (
    (signal.SIGHUP, 1.0),
    (signal.SIGTERM, 1.0),
    (signal.SIGKILL, 0.3),
    (signal.SIGKILL, 0.3),
)
_INDEX_SECONDS = 1
# A fork takes its pid a moment before the process can be seen, so this many are asked for again.
_UNFINISHED_FORKS = 64


class ProcessIndex:
    """Finds the processes of a terminal session, orphans too.

    That takes a pass over every process, and one for each kill would be quadratic. But only a fork
    joins a session, so a recent pass and the pids given out since then are as good.
    """

    def __init__(self) -> None:
        self._by_session: dict[int, list[int]] = {}
        self._last_pid: int | None = None
        self._made_at = 0.0

    def members(self, leader: int) -> list[int]:
        last_pid, now = system.newest_pid(), time.monotonic()
        before = self._last_pid
        if last_pid and before and before <= last_pid and now - self._made_at < _INDEX_SECONDS:
            newer = range(max(1, before - _UNFINISHED_FORKS), last_pid + 1)
            found = by_session({*self._by_session.get(leader, ()), *newer}).get(leader, [])
            return [pid for pid in found if not system.is_extra_thread(pid)]
        self._by_session = by_session(system.all_pids())
        self._last_pid, self._made_at = last_pid, now
        return self._by_session.get(leader, [])


async def end_processes(shell_pid: int, started_before: float | None, index: ProcessIndex) -> int:
    """Gives the number that are left, such as another user's."""
    pids = session_processes(shell_pid, started_before, index)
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
        pids = list({*filter(_runs, pids), *session_processes(shell_pid, started_before, index)})
    return len(pids)


def session_processes(
    shell_pid: int, started_before: float | None = None, index: ProcessIndex | None = None
) -> list[int]:
    """Every live process of the shell's terminal session, and their descendants.

    Once the shell has gone and its session is empty, its number can be given out again.
    For a shell that has ended, pass the time of its end (`time.time()`) as `started_before`.
    """
    pids = (index or ProcessIndex()).members(shell_pid)
    if started_before is not None:
        # One survivor from back then proves that the number has been in use ever since.
        starts = map(system.start_time, pids)
        if not any(start is not None and start <= started_before for start in starts):
            return []
    return system.with_descendants(pids)


def _runs(pid: int) -> bool:
    return system.start_time(pid) is not None
