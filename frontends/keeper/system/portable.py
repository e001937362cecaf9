"""Systems with no /proc, such as macOS: psutil and POSIX calls.

macOS does not show what a process waits for, nor the environment of Apple's own programs, and
its status of a process does not tell sleeping from running. So none of those is used here, and
Linux can take this path in its place.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import selectors
import sys
import termios
from typing import NamedTuple

import psutil

from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import SHELL_NAMES, Probe
from strixcore.limits import SPARE_TERMINALS

from .base import System, are_interactive, by_session, with_modes

# Every other session waits while the keeper looks.
_MOST_PROCESSES = 256
_MOST_FLUSHES = 256
_USUAL_TERMINALS = 511

_libc = ctypes.CDLL(None)
_libc.ptsname.restype = ctypes.c_char_p


class _Process(NamedTuple):
    pid: int
    name: str
    parent: int
    group: int
    stopped: bool
    cpu_seconds: float
    handle: psutil.Process


class Portable(System):
    longest_line = 1000

    def look(self, master: int, shell_pid: int, shell_argv: int | None) -> Probe:
        group = os.tcgetpgrp(master)
        session = _session(shell_pid)
        session.sort(key=lambda each: each.pid < shell_pid)  # in case pids have wrapped
        if session and _is_our_leader(session[0]):
            session = [each for each in session[1:3] if not _is_our_leader(each)] + session[3:]
            shell_pid = session[0].pid if session else shell_pid
        front = [each for each in session if each.group == group]
        front.sort(key=lambda each: each.pid != group)
        found = with_modes(Probe(waiting="no"), master)
        if not front:
            return found
        first = front[0]
        role = _shell_role(first, shell_pid, shell_argv)
        # What an interactive shell starts without job control stays in its group.
        if role == "other" and found.line_editor:
            front = [first]
        parents = {each.parent for each in session}
        programs = [each for each in front if each.name not in SHELL_NAMES]
        childless = [each for each in front if each.pid not in parents]
        chosen = (programs or childless or front)[0]
        return found._replace(
            foreground=chosen.name,
            waiting="no" if chosen.stopped else "unseen",
            shell=role if chosen is first else _shell_role(chosen, shell_pid, shell_argv),
            own_shell=first.name if role == "own" else None,
            childless=chosen.pid not in parents,
            cpu_seconds=sum(each.cpu_seconds for each in front),
            cwd=_folder(chosen.pid) or _folder(shell_pid),
        )

    def open_slave(self, master: int) -> int | None:
        try:
            flags = os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK
            return os.open(_libc.ptsname(master) or b"", flags)
        except OSError:
            return None

    def is_readable(self, terminal: int) -> bool:
        # On macOS, poll() does not take terminals.
        with selectors.DefaultSelector() as selector:
            selector.register(terminal, selectors.EVENT_READ)
            return bool(selector.select(0))

    def discard_input(self, master: int) -> None:
        # Systems differ on which way the master's queues face, and agree on the slave's.
        if (slave := self.open_slave(master)) is None:
            return
        try:
            for _ in range(_MOST_FLUSHES):
                termios.tcflush(slave, termios.TCIFLUSH)
                if not self.is_readable(slave):
                    break
        finally:
            os.close(slave)

    def check_spare_terminals(self) -> None:
        # A new terminal takes the lowest free number, so at least that many are in use.
        master, slave = os.openpty()
        name = _libc.ptsname(master)
        os.close(slave)
        os.close(master)
        used, most = int(name[len(name.rstrip(b"0123456789")) :]), _most_terminals()
        if used >= most - SPARE_TERMINALS:
            raise Unavailable(
                "too_many_sessions",
                f"{used} of this machine's {most} terminals are in use, and the rest are left for "
                "other programs; kill some sessions, or raise the sysctl kern.tty.ptmx_max",
            )

    def all_pids(self) -> list[int]:
        # To getsid(), 0 means the caller.
        return [pid for pid in psutil.pids() if pid]

    def start_time(self, pid: int) -> float | None:
        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
        except psutil.Error:
            return None

    def with_descendants(self, pids: list[int]) -> list[int]:
        # Asking for a parent is slow, and only one that leads a session can have left ours.
        children: dict[int, list[int]] = {}
        for leader, members in by_session(self.all_pids() if pids else ()).items():
            with contextlib.suppress(psutil.Error):
                if leader in members and leader not in pids:
                    children.setdefault(psutil.Process(leader).ppid(), []).extend(members)
        family = list(pids)
        for pid in family:
            family += children.pop(pid, ())
        return [pid for pid in dict.fromkeys(family) if self.start_time(pid) is not None]


def _session(leader: int) -> list[_Process]:
    """The live processes of a terminal's session, oldest first unless pids have wrapped."""
    pids = by_session(psutil.pids()).get(leader, [])
    # The newest are the likeliest to be in front.
    pids[1:] = pids[1:][-_MOST_PROCESSES:]
    return [each for pid in pids if (each := _process(pid))]


def _process(pid: int) -> _Process | None:
    try:
        handle, used = psutil.Process(pid), 0.0
        with handle.oneshot():
            if (status := handle.status()) == psutil.STATUS_ZOMBIE:
                return None
            with contextlib.suppress(psutil.AccessDenied):
                used = sum(handle.cpu_times()[:2])
            stopped = status == psutil.STATUS_STOPPED
            name, parent = handle.name(), handle.ppid()
        return _Process(pid, name, parent, os.getpgid(pid), stopped, used, handle)
    except (psutil.Error, OSError):
        return None


def _arguments(process: _Process) -> list[str]:
    try:
        return list(process.handle.cmdline())
    except (psutil.Error, OSError):
        return []


def _is_our_leader(process: _Process) -> bool:
    """`shells/leader.py`, in a fork of the keeper."""
    return _arguments(process)[1:] == sys.orig_argv[1:]


def _shell_role(process: _Process, shell_pid: int, shell_argv: int | None) -> str | None:
    is_shell = process.name in SHELL_NAMES
    if not (is_shell or process.pid == shell_pid) or not (arguments := _arguments(process)):
        return None
    # An `exec` keeps the pid, and changes the arguments.
    if process.pid == shell_pid and hash(tuple(arguments)) == shell_argv:
        return "own"
    return "other" if is_shell and are_interactive(arguments[1:]) else None


def _folder(pid: int) -> str | None:
    try:
        return psutil.Process(pid).cwd() or None
    except (psutil.Error, OSError):
        return None


def _most_terminals() -> int:
    most = ctypes.c_int(_USUAL_TERMINALS)
    if sys.platform == "darwin":
        size = ctypes.c_size_t(ctypes.sizeof(most))
        _libc.sysctlbyname(
            b"kern.tty.ptmx_max", ctypes.byref(most), ctypes.byref(size), None, ctypes.c_size_t(0)
        )
    return most.value
