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
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from strixcore.system import PORTABLE

from .filters import wait_for_filters

LEADER_NAME = "strix-leader"
FOLLOW: int = signal.SIGURG
"""Tells a leader that its command has made a process group of its own, as `timeout` does."""

_ALL_SIGNALS = signal.valid_signals()
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Started(NamedTuple):
    command: int
    child: int
    """The leader's own: the command, or its deputy."""


def start(argv: list[str], env: dict[str, str], *, is_shell: bool) -> Started:
    """Start the command, in a session that this process leads. Give the result to `lead`."""
    # What is sent to the group is for the command, which gets it too.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    if not PORTABLE:
        with contextlib.suppress(OSError):
            os.write(os.open("/proc/self/comm", os.O_WRONLY), LEADER_NAME.encode())
    if is_shell:
        return _start_by_deputy(argv, env)
    command = os.posix_spawn(argv[0], argv, env, setsigmask=())
    return Started(command, command)


def lead(started: Started) -> int:
    """Gives the command's status, or its signal as a negative number, once this process may end."""
    command, child = started
    # The command may want to unmount the folder that it began in.
    os.chdir("/")
    if PORTABLE:
        status, emptied = _attend_portably(child, lambda: _follow(command)), False
    else:
        exited = _attend(command, child) == os.CLD_EXITED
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


def _start_by_deputy(argv: list[str], env: dict[str, str]) -> Started:
    """A shell that a start-up file execs keeps a group of its own, so it needs another way.

    That group is orphaned too once the shell's parent has left the session, which a leader cannot
    do. A deputy can, and does when scripts/last.sh sends it `FOLLOW`.
    """
    heard, said = os.pipe()
    if not (deputy := os.fork()):
        try:
            command = os.posix_spawn(argv[0], argv, env, setsigmask=())
            os.write(said, b"%d" % command)
            os.chdir("/")
            end_with(_attend_portably(command, os.setsid))
        except OSError as error:
            os.write(said, str(error).encode(errors="replace"))
        finally:
            os._exit(127)
    os.close(said)
    if not (news := os.read(heard, 4096)).isdigit():
        raise OSError(news.decode(errors="replace"))
    return Started(int(news), deputy)


def _attend(command: int, child: int) -> int:
    """Wait for the child's end, and say of which kind it is. The child is not reaped."""
    while True:
        got = signal.sigwaitinfo((signal.SIGCHLD, FOLLOW, *_PASSED_ON))
        change = os.waitid(os.P_PID, child, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        if change and change.si_code != os.CLD_STOPPED:
            return change.si_code
        if change:
            _resume(child, change.si_status)
        if got.si_signo == FOLLOW:
            _follow(command)
        # The loss of the terminal is told to the leader alone.
        if got.si_signo == signal.SIGHUP and not got.si_pid:
            _hang_up(command)
        elif got.si_signo in _PASSED_ON and _has_own_group(command):
            _pass_on(command, got.si_signo)


def _attend_portably(child: int, when_told: Callable[[], None]) -> int:
    """With neither `sigwaitinfo` nor `waitid`. Gives the child's status."""

    def told(*_: object) -> None:
        with contextlib.suppress(OSError):
            when_told()

    signal.signal(FOLLOW, told)
    heard = [FOLLOW]
    if PORTABLE:
        signal.signal(signal.SIGHUP, lambda *_: _hang_up(child))
        heard.append(signal.SIGHUP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, heard)
    while os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
        _resume(child, os.WSTOPSIG(status))
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    return os.waitstatus_to_exitcode(status)


def _follow(command: int) -> None:
    """In a group of its own, the command must still have the terminal."""
    with contextlib.suppress(OSError):
        if _has_own_group(command) and os.tcgetpgrp(0) == os.getpid() and _put_in_front(command):
            os.killpg(command, signal.SIGCONT)


def _resume(child: int, stopped_by: int) -> None:
    if stopped_by == signal.SIGTSTP:
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGCONT)


def _has_own_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == pid
    except OSError:
        return False


def _hang_up(child: int) -> None:
    _pass_on(child, signal.SIGHUP)
    # One that is stopped acts on the signal only once it runs.
    _pass_on(child, signal.SIGCONT)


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
