"""Ending every process of a terminal session, gently at first."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable

from strixcore.engine import tasks

from . import procfs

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
        last_pid, now = _newest_pid(), time.monotonic()
        before = self._last_pid
        if last_pid and before and before <= last_pid and now - self._made_at < _INDEX_SECONDS:
            newer = range(max(1, before - _UNFINISHED_FORKS), last_pid + 1)
            found = _by_session({*self._by_session.get(leader, ()), *newer}).get(leader, [])
            return [pid for pid in found if not _is_extra_thread(pid)]
        self._by_session, self._last_pid, self._made_at = _by_session(_all_pids()), last_pid, now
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


def _by_session(pids: Iterable[int]) -> dict[int, list[int]]:
    sessions: dict[int, list[int]] = {}
    for pid in pids:
        try:
            sessions.setdefault(os.getsid(pid), []).append(pid)
        except OSError:
            continue
    return sessions


def _newest_pid() -> int | None:
    """The one most recently given to a process or a thread, where the system says."""
    try:
        with open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
            return int(file.read(32))
    except (OSError, ValueError):
        return None


def _is_extra_thread(pid: int) -> bool:
    """Threads have pids too, though /proc does not list them."""
    try:
        return b"\nTgid:\t%d\n" % pid not in procfs.read(pid, "status")
    except OSError:
        return False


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
