"""What Linux's /proc says of one process. Every function may raise `OSError`: processes go.

A link in `fd` is only ever read. To follow it would ask the file's mount, which may hang.
"""

from __future__ import annotations

import os
import re
import select
import struct
import sys
from typing import NamedTuple

# By the number of `read`. splice counts as `readv`, since it also takes its source first.
_CALLS_BY_READ = {
    # x86_64
    0: {
        0: "read",
        19: "readv",
        275: "readv",
        43: "accept",
        288: "accept",
        23: "select",
        270: "select",
        7: "poll",
        271: "ppoll",
        232: "epoll",
        281: "epoll",
        441: "epoll2",
    },
    # aarch64 and riscv64
    63: {
        63: "read",
        65: "readv",
        76: "readv",
        202: "accept",
        242: "accept",
        72: "select",
        73: "ppoll",
        22: "epoll",
        441: "epoll2",
    },
}


def kernel_calls(own_call: str = "/proc/self/syscall") -> dict[int, str]:
    """Under emulation `uname` names another processor, so see what our own `read` is shown as.

    There are none on other processors, nor in sandboxes whose kernel lacks that file.
    """
    try:
        with open(own_call, "rb", buffering=0) as file:
            return _CALLS_BY_READ.get(int(file.read(256).partition(b" ")[0]), {})
    except (OSError, ValueError):
        return {}


CALLS = kernel_calls()

LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")

_MOST_DESCRIPTORS = 1024
_NO_TIMEOUT = 0xFFFFFFFF
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_READ_BYTES = 16_384
DEV_TTY = os.makedev(5, 0)
_PTS_MAJOR = 136
# A chroot's path is in front.
_TERMINAL_PATH = re.compile(r"/dev/(?:tty|pts/([0-9]{1,7}))$")


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int
    group: int
    session: int
    terminal: int
    """The controlling terminal's device number, or 0."""
    front_group: int
    """The foreground group of that terminal."""
    started: float
    """Seconds after boot."""
    thread_count: int = 0
    image: tuple[bytes, ...] = ()
    """Where its arguments and environment lie, which an `exec` changes."""


class Wait(NamedTuple):
    """A thread asleep until there is something to read."""

    descriptors: list[int]
    timed: bool = False
    size: int = 0
    """The bytes asked for, if the call is a plain read."""


def read(pid: int, name: str) -> bytes:
    """Without a file object, which would double the cost of a look."""
    fd = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        data = more = os.read(fd, _READ_BYTES)
        # A list comes a page at a time, less the entry that would not fit.
        while len(more) > 2048:
            data += (more := os.read(fd, _READ_BYTES))
        return data
    finally:
        os.close(fd)


def process(pid: int) -> Process:
    head, _, tail = read(pid, "stat").rpartition(b") ")
    fields = tail.split()
    if len(fields) < 20:
        raise ProcessLookupError(pid)
    name = head.partition(b"(")[2].decode(errors="replace")
    parent, group, session, terminal, front = map(int, fields[1:6])
    state, started, count = fields[0].decode(), int(fields[19]) / _TICKS_A_SECOND, int(fields[17])
    image = tuple(fields[45:49])
    return Process(pid, name, state, parent, group, session, terminal, front, started, count, image)


def processes(pids: list[int]) -> list[Process]:
    """Those that are still alive."""
    found = []
    for pid in pids:
        try:
            found.append(process(pid))
        except OSError:
            continue
    return [each for each in found if each.state not in "ZX" or len(threads(each.pid)) > 1]


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def folder(pid: int) -> str | None:
    """Its working folder, if that still exists. Reading the link asks nothing of a mount."""
    try:
        path = os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return None
    return None if path.endswith(" (deleted)") else path


def everyone() -> list[Process]:
    return processes(all_pids())


def threads(pid: int, count: int = 0) -> list[int]:
    """`count` is their number, if that is known."""
    if count == 1:
        return [pid]
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def children(pid: int, thread_count: int = 0) -> list[int]:
    found: list[int] = []
    for thread in threads(pid, thread_count):
        try:
            found += map(int, read(pid, f"task/{thread}/children").split())
        except OSError:
            continue
    return found


def terminal(pid: int, fd: int) -> int | None:
    """The device number of the terminal that a descriptor is open on, if it is on one."""
    try:
        found = _TERMINAL_PATH.search(os.readlink(f"/proc/{pid}/fd/{fd}"))
    except FileNotFoundError:
        return None
    if not found:
        return None
    return os.makedev(_PTS_MAJOR, int(found[1])) if found[1] else DEV_TTY


def open_terminal(process: Process) -> int | None:
    """A descriptor on its controlling terminal, if it has that open and we may."""
    for fd in range(3):
        try:
            if terminal(process.pid, fd) == process.terminal:
                flags = os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK
                return os.open(f"/proc/{process.pid}/fd/{fd}", flags)
        except OSError:
            continue
    return None


def is_tcp(pid: int, fd: int) -> bool:
    link = f"/proc/{pid}/fd/{fd}"
    try:
        is_socket = os.readlink(link).startswith("socket:")
        return is_socket and os.getxattr(link, "system.sockprotoname").startswith(b"TCP")
    except OSError:
        return False


def current_call(pid: int, thread: int) -> list[int] | None:
    """A sleeping thread's system call and its arguments. None while it runs."""
    words = read(pid, f"task/{thread}/syscall").split()
    return None if words == [b"running"] else [int(word, 0) for word in words]


def awaited_input(pid: int, call: list[int]) -> Wait | None:
    """What a call waits to read, if that is what it does."""
    kind = CALLS.get(call[0])
    if kind is None:
        return None
    first, second, third, fourth, fifth = call[1:6]
    if kind in ("read", "readv", "accept"):
        return Wait([first], size=third if kind == "read" else 0)
    if kind == "select":
        count = min(first, _MOST_DESCRIPTORS) if second else 0
        bits = int.from_bytes(_memory(pid, second, (count + 7) // 8), sys.byteorder)
        return Wait([fd for fd in range(count) if bits >> fd & 1], timed=fifth != 0)
    if kind in ("poll", "ppoll"):
        table = _memory(pid, first, 8 * min(second, _MOST_DESCRIPTORS))
        entries = struct.iter_unpack("ihh", table)
        wanted = [fd for fd, events, _ in entries if fd >= 0 and events & select.POLLIN]
        return Wait(wanted, timed=third != 0 if kind == "ppoll" else _is_timeout(third))
    rows = [line.split() for line in read(pid, f"fdinfo/{first}").splitlines()]
    wanted = [int(row[1]) for row in rows if row[0] == b"tfd:" and int(row[3], 16) & select.POLLIN]
    timed = fourth != 0 if kind == "epoll2" else _is_timeout(fourth)
    return Wait(sorted(wanted)[:_MOST_DESCRIPTORS], timed)


def _is_timeout(milliseconds: int) -> bool:
    return milliseconds & _NO_TIMEOUT != _NO_TIMEOUT


def _memory(pid: int, address: int, size: int) -> bytes:
    if not size:
        return b""
    fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(fd, size, address).ljust(size, b"\0")
    finally:
        os.close(fd)
