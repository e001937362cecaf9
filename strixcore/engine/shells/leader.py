"""Leads the terminal's session of a command, so that its jobs and its last output outlast it.

As a session's leader ends, the kernel hangs up the process group in front. That kills a job which
has not yet got as far as `nohup` or `setsid`, and a `tee` that has yet to print. So the keeper's
child starts the command, outlives it, waits for such filters, puts an empty group in front, and
then ends as the command did. It shares the command's group, which so stays orphaned, and cannot be
suspended.
"""

from __future__ import annotations

# `signal` makes an enum of each number, and a fork pays for every page that it touches.
import _signal as signal  # type: ignore[import-not-found]
import contextlib
import os
import resource
from typing import NoReturn

from strixcore.system import PORTABLE

from .filters import wait_for_filters

LEADER_NAME = "strix-leader"
FOLLOW: int = signal.SIGURG
"""Tells a leader that its command has made a process group of its own, as `timeout` does."""

_ALL_SIGNALS = signal.valid_signals()
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def start(argv: list[str], env: dict[str, str]) -> int:
    """Start the command, in a session that this process leads. Give the result to `lead`."""
    # What is sent to the group is for the command, which gets it too.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    return os.posix_spawn(argv[0], argv, env, setsigmask=())


def lead(child: int) -> int:
    """Gives the command's status, or its signal as a negative number, once this process may end."""
    if PORTABLE:
        status, emptied = _attend_portably(child), False
    else:
        with contextlib.suppress(OSError):
            os.write(os.open("/proc/self/comm", os.O_WRONLY), LEADER_NAME.encode())
        exited = _attend(child) == os.CLD_EXITED
        # Linux takes any pid of the session for a group, which saves a fork.
        emptied = exited and not _has_own_group(child) and _put_in_front(child)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        wait_for_filters(os.getpid())
    if status >= 0 and not emptied:
        _empty_the_front()
    return status


def end_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status)


def _attend(child: int) -> int:
    """Wait for the command's end, and say of which kind it is. The command is not reaped."""
    while True:
        got = signal.sigwaitinfo((signal.SIGCHLD, FOLLOW, *_PASSED_ON))
        change = os.waitid(os.P_PID, child, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        if change and change.si_code != os.CLD_STOPPED:
            return change.si_code
        if got.si_signo not in _PASSED_ON:
            _follow(child, got.si_signo == FOLLOW, change.si_status if change else None)
        # The loss of the terminal is told to the leader alone.
        elif (got.si_signo == signal.SIGHUP and not got.si_pid) or _has_own_group(child):
            _pass_on(child, got.si_signo)


def _attend_portably(child: int) -> int:
    """With neither `sigwaitinfo` nor `waitid`. Gives the command's status."""
    signal.signal(FOLLOW, lambda *_: _follow(child, True, None))
    signal.signal(signal.SIGHUP, lambda *_: _pass_on(child, signal.SIGHUP))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (FOLLOW, signal.SIGHUP))
    while os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
        _follow(child, False, os.WSTOPSIG(status))
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    return os.waitstatus_to_exitcode(status)


def _follow(child: int, told: bool, stopped_by: int | None) -> None:
    """In a group of its own, the command must still have the terminal and not be suspended."""
    with contextlib.suppress(OSError):
        moved = told and _has_own_group(child) and os.tcgetpgrp(0) == os.getpid()
        if (moved and _put_in_front(child)) or stopped_by == signal.SIGTSTP:
            os.killpg(child, signal.SIGCONT)


def _has_own_group(child: int) -> bool:
    return os.getpgid(child) == child


def _pass_on(child: int, number: int) -> None:
    # It may have become another user's.
    with contextlib.suppress(OSError):
        os.kill(child, number)


def _put_in_front(group: int) -> bool:
    try:
        os.tcsetpgrp(0, group)
    except OSError:
        return False
    return True


def _empty_the_front() -> None:
    # With no process to spare, the status matters more than the jobs.
    with contextlib.suppress(OSError):
        if not (child := os.fork()):
            try:
                os.setpgid(0, 0)
                os.tcsetpgrp(0, os.getpid())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
