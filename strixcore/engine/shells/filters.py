"""Waits for a filter, as in `cmd > >(tee log)`, that has yet to print what its command gave it.

It needs Linux's /proc. Shells run it as a script, `filters.py PID`, so it imports little.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would double the start-up
import os
import select
import stat
import sys
import time

_FILTER_SECONDS = 2
_PAUSE_SECONDS = 0.002
_MOST_NEW_PIDS = 512
_FORKED_AND_NO_EXEC = 0x40
_DEV_TTY = os.makedev(5, 0)


def wait_for_filters(after: int) -> None:
    """Wait while a process of this session, newer than the pid `after`, has output to pass on."""
    deadline, was_quiet = time.monotonic() + _FILTER_SECONDS, False
    while (pids := _members(after)) and time.monotonic() < deadline:
        is_quiet = not any(map(_is_filtering, pids))
        # One look can miss a line that is passing from one filter to the next.
        if is_quiet and was_quiet:
            return
        was_quiet = is_quiet
        time.sleep(_PAUSE_SECONDS)


def _members(after: int) -> list[int]:
    try:
        newest = int(_read("/proc/loadavg").split()[-1])
    except OSError:
        return []
    if after and 0 <= newest - after < _MOST_NEW_PIDS:
        pids = [*range(after + 1, newest + 1)]
    else:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        pids = [pid for pid in pids if pid > after or newest < after]
    found, session, own = [], os.getsid(0), os.getpid()
    for pid in pids:
        try:
            if pid != own and os.getsid(pid) == session:
                found.append(pid)
        except OSError:
            continue
    return found


def _is_filtering(pid: int) -> bool:
    """Whether it prints to the terminal, and has yet to finish with what a pipe has brought it."""
    folder = f"/proc/{pid}"
    try:
        fields = _read(f"{folder}/stat").rpartition(b") ")[2].split()
        ours, runs = (int(fields[4]), _DEV_TTY), fields[0] in b"RD"
        if not any(os.stat(f"{folder}/fd/{fd}").st_rdev in ours for fd in (1, 2)):
            return False
        if not stat.S_ISFIFO(os.stat(f"{folder}/fd/0").st_mode):
            # A shell's new child has yet to take up its pipe.
            return runs and bool(int(fields[6]) & _FORKED_AND_NO_EXEC)
        pipe = os.open(f"{folder}/fd/0", os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, IndexError):
        return False
    try:
        return runs or bool(select.select([pipe], [], [], 0)[0])
    finally:
        os.close(pipe)


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 4096)
    finally:
        os.close(file)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    wait_for_filters(int(sys.argv[1]))
