"""Linux, where /proc shows the system call that each thread is blocked in."""

from __future__ import annotations

import fcntl
import functools
import os
import select
import termios
import time

from strixcore.engine.shells.leader import LEADER_NAME
from strixcore.formats.keeper_protocol import BIRTHMARK, SHELL_NAMES, Probe

from . import procfs
from .base import System, are_interactive, with_modes
from .procfs import Process

# These pass the keyboard on to a terminal of their own, so what matters is the program in there.
_RELAYS = frozenset({"apt", "apt-get", "aptitude", "doas", "runuser", "script", "su", "sudo"})
# These listen to the keyboard all the time, for a program that is out of our sight.
_REMOTES = frozenset({"docker", "incus", "kubectl", "lxc", "nerdctl", "oc", "podman", "ssh"})
# These hand the terminal to a server, which is none of ours to look at.
_CLIENTS = frozenset({"screen", "tmux: client"})
_TIOCGPTPEER = 0x5441
# Every other session waits while the keeper looks.
_MOST_PROCESSES = 256
_MOST_THREADS = 64


class Linux(System):
    longest_line = 4000

    def look(self, master: int, shell_pid: int, shell_argv: int | None) -> Probe:
        group = os.tcgetpgrp(master)
        return _inspect(procfs.process(shell_pid), group, master)

    def open_slave(self, master: int) -> int | None:
        try:
            flags = os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK | os.O_CLOEXEC
            return fcntl.ioctl(master, _TIOCGPTPEER, flags)
        except OSError:
            return None

    def is_readable(self, terminal: int) -> bool:
        return _is_readable(terminal)

    def discard_input(self, master: int) -> None:
        # Input that the kernel has taken is the master's output.
        termios.tcflush(master, termios.TCOFLUSH)
        if (slave := self.open_slave(master)) is not None:
            termios.tcflush(slave, termios.TCIFLUSH)
            os.close(slave)

    def check_spare_terminals(self) -> None:
        """There are 4,096, which is twice our own limit."""

    def all_pids(self) -> list[int]:
        return procfs.all_pids()

    def newest_pid(self) -> int | None:
        try:
            with open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
                return int(file.read(32))
        except (OSError, ValueError):
            return None

    def is_extra_thread(self, pid: int) -> bool:
        try:
            return b"\nTgid:\t%d\n" % pid not in procfs.read(pid, "status")
        except OSError:
            return False

    def start_time(self, pid: int) -> float | None:
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return next((booted + each.started for each in procfs.processes([pid])), None)

    def with_descendants(self, pids: list[int]) -> list[int]:
        family = procfs.processes(pids)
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


def _inspect(shell: Process, group: int, master_fd: int) -> Probe:
    family = _family(shell)
    while shell.name == LEADER_NAME and family[1:]:
        shell, family = family[1], family[1:]
    front = [each for each in family if each.group == group]
    front.sort(key=lambda each: each.pid != group)
    front = front or procfs.processes([group])
    if not front:
        return with_modes(Probe(waiting="no"), master_fd)
    found = _look_at(front, shell)
    if found.foreground in _RELAYS and found.waiting != "read":
        inner = [
            each
            for each in family
            if each.terminal not in (0, shell.terminal) and each.group == each.front_group
        ]
        if inner:
            behind = _look_behind([each for each in inner if each.group == inner[-1].group], shell)
            if behind.foreground in _REMOTES and behind.waiting != "no":
                behind = behind._replace(waiting="hidden", networked=True)
            return behind._replace(in_transit=True, busy=behind.busy or found.busy)
    found = with_modes(found, master_fd)
    if _listens_for_another(found, front[0]):
        return found._replace(waiting="hidden", networked=True)
    return found


def _listens_for_another(found: Probe, first: Process) -> bool:
    if found.foreground not in _REMOTES or (found.canonical and not found.echo):
        return False
    if found.foreground == "ssh":
        # A plain read is its own question. Through a shared connection it only sleeps.
        return found.waiting != "read" and first.state not in "Tt"
    return found.waiting != "no"


def _look_behind(front: list[Process], shell: Process) -> Probe:
    """The programs on a relay's own terminal. The relay has made ours raw, which says nothing."""
    fd = procfs.open_terminal(front[0])
    if fd is None:
        found = _look_at(front, shell)._replace(canonical=False)
        if found.waiting != "unknown":
            return found
        return found._replace(waiting="hidden", shell=found.shell if len(front) == 1 else None)
    try:
        unread = _is_readable(fd)
        return with_modes(_look_at(front, shell), fd)._replace(unread_input=unread)
    finally:
        os.close(fd)


def _family(shell: Process) -> list[Process]:
    """The shell and its descendants, parents first."""
    if not procfs.LISTS_CHILDREN:
        return [each for each in procfs.everyone() if each.session == shell.pid]
    family, room = [shell], _MOST_PROCESSES - 1
    for each in family:
        # The newest children are the likeliest to be in front.
        if pids := procfs.children(each.pid, each.thread_count)[::-1][:room]:
            family += procfs.processes(pids)
            room -= len(pids)
    return family[1:] if shell.state in "ZX" else family


def _look_at(front: list[Process], shell: Process) -> Probe:
    """The process of a foreground group that says most, or else the group's leader."""
    looks = [(_look_at_threads(each), each) for each in front]
    order = ("read", "poll", "unknown", "unseen", "no")
    found, chosen = min(looks, key=lambda look: order.index(look[0].waiting))
    if found.waiting in ("no", "unseen") and chosen.name in SHELL_NAMES:
        chosen = next((each for each in front if each.name not in SHELL_NAMES), chosen)
    role = _shell_role(chosen, shell)
    # What a shell starts without job control stays in its group, as fish's indexer of man pages.
    only_the_shell_counts = role and chosen.name in SHELL_NAMES and found.waiting == "poll"
    if not only_the_shell_counts and any(look.busy for look, _ in looks):
        # In `cat | tr a b`, cat is back at its read before the answer is out.
        found = found._replace(in_transit=True, busy=found.busy or found.waiting != "read")
    return found._replace(
        foreground=chosen.name,
        shell=role,
        cwd=procfs.folder(chosen.pid) or procfs.folder(shell.pid),
    )


def _look_at_threads(process: Process) -> Probe:
    waiting, size, busy, networked = "no", 0, process.state in "RD", False
    if process.state in "Tt":
        return Probe(waiting="no")
    if process.name in _CLIENTS:
        return Probe(busy=busy)
    if not procfs.CALLS:
        return Probe(waiting="unseen", busy=busy)
    awaited: list[int] = []
    for thread in procfs.threads(process.pid, process.thread_count)[:_MOST_THREADS]:
        try:
            call = procfs.current_call(process.pid, thread)
            busy = busy or call is None
            wait = call and procfs.awaited_input(process.pid, call)
            awaited += wait.descriptors if wait and not wait.size else ()
            if not wait or waiting == "read":
                continue
            ours = (process.terminal, procfs.DEV_TTY)
            if any(procfs.terminal(process.pid, fd) in ours for fd in wait.descriptors):
                alone = len(wait.descriptors) == 1 and not wait.timed
                waiting, size = "read" if alone else "poll", wait.size
                others = wait.descriptors if len(wait.descriptors) > 1 else ()
                networked = any(procfs.is_tcp(process.pid, fd) for fd in others)
        except PermissionError:
            return Probe(busy=busy)
        except FileNotFoundError:
            continue
        except OSError:
            busy = True
    if waiting == "read":
        # A server may keep one thread at the terminal while the others serve.
        networked = any(procfs.is_tcp(process.pid, fd) for fd in awaited)
    return Probe(waiting=waiting, busy=busy, read_size=size, networked=networked)


def _shell_role(process: Process, shell: Process) -> str | None:
    is_first, is_shell = process.pid == shell.pid, process.name in SHELL_NAMES
    if not (is_first or is_shell):
        return None
    # Another user's process does not show its image, so its `exec` would go unnoticed.
    find_role = _role if b"0" not in process.image else _role.__wrapped__
    try:
        return find_role(process.pid, is_first, is_shell, (process.started, process.image))
    except OSError:
        return None


@functools.lru_cache(maxsize=64)
def _role(pid: int, is_first: bool, is_shell: bool, _until_this_changes: object) -> str | None:
    program, *arguments = procfs.read(pid, "cmdline").rstrip(b"\0").split(b"\0")
    birthmark = b"%s=%s" % (BIRTHMARK.encode(), program)
    if is_first and birthmark in procfs.read(pid, "environ").split(b"\0"):
        return "own"
    return "other" if is_shell and are_interactive([*map(os.fsdecode, arguments)]) else None


def _is_readable(fd: int) -> bool:
    # Unlike FIONREAD, a poll first delivers the bytes that are on their way through the PTY.
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    ready = poller.poll(0)
    return bool(ready and ready[0][1] & select.POLLIN)
