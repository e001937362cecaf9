"""Leads the terminal's session of a command, so that its jobs and its last output outlast it.

As a session's leader ends, the kernel hangs up the process group in front. That kills a job which
has not yet got as far as `nohup` or `setsid`, and a `tee` that has yet to print. So the keeper's
child starts the command, outlives it, waits for such filters, goes in front itself, and then ends
as the command did. The command leads a group of its own, as `kill -- -$$` and `timeout` expect.
"""

from __future__ import annotations

# `signal` makes an enum of each number, and a fork pays for every page that it touches.
import _signal as signal  # type: ignore[import-not-found]
import contextlib
import os
import resource
import time
from typing import NamedTuple, NoReturn

from strixcore.system import PORTABLE

from .filters import wait_for_filters

LEADER_NAME = "strix-leader"

_ALL_SIGNALS = signal.valid_signals()
# At Ctrl-Z a pager tidies up and stops itself a moment later, unseen if it is not our child.
_RESUMES, _RESUME_GAP_SECONDS = 100, 0.02


class Started(NamedTuple):
    command: int
    child: int
    """The leader's own: the command, or its deputy."""


def start(argv: list[str], env: dict[str, str], *, is_shell: bool) -> Started:
    """Start the command, in a session that this process leads. Give the result to `lead`."""
    # What is sent to the whole session is for the command, which gets it too.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    if not PORTABLE:
        with contextlib.suppress(OSError):
            os.write(os.open("/proc/self/comm", os.O_WRONLY), LEADER_NAME.encode())
    if is_shell:
        return _start_by_deputy(argv, env)
    command = _start_in_front(argv, env)
    return Started(command, command)


def lead(started: Started) -> int:
    """Gives the command's status, or its signal as a negative number, once this process may end."""
    command, child = started
    signal.signal(signal.SIGHUP, lambda *_: _hang_up(command))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    status = _attend(child)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    if not PORTABLE:
        wait_for_filters(os.getpid())
    if status >= 0:
        _put_in_front(os.getpid())
    return status


def end_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status)


def _start_in_front(argv: list[str], env: dict[str, str]) -> int:
    command = os.posix_spawn(argv[0], argv, env, setpgroup=0, setsigmask=())
    _put_in_front(command)
    # It may have touched the terminal already, and been stopped for that.
    _resume(command)
    return command


def _start_by_deputy(argv: list[str], env: dict[str, str]) -> Started:
    """An interactive shell ignores Ctrl-Z, so we would not see its program stop.

    The kernel drops a request to suspend a group whose parent has left the session. A leader
    cannot leave, but a deputy can.
    """
    heard, said = os.pipe()
    if not (deputy := os.fork()):
        try:
            command = _start_in_front(argv, env)
            os.setsid()
            os.write(said, b"%d" % command)
            end_with(_attend(command))
        except OSError as error:
            os.write(said, str(error).encode(errors="replace"))
        finally:
            os._exit(127)
    os.close(said)
    if not (news := os.read(heard, 4096)).isdigit():
        raise OSError(news.decode(errors="replace"))
    return Started(int(news), deputy)


def _attend(child: int) -> int:
    """Wait for the child's status. No prompt could offer `fg`, so the terminal cannot stop it."""
    # The command may want to unmount the folder that it began in.
    os.chdir("/")
    resumes = 0
    while True:
        changed, status = os.waitpid(child, os.WUNTRACED | (os.WNOHANG if resumes else 0))
        if not changed:
            _resume(child)
            resumes -= 1
            time.sleep(_RESUME_GAP_SECONDS)
        elif not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        elif os.WSTOPSIG(status) == signal.SIGTSTP:
            resumes = _RESUMES
        # One that is behind another group would only stop again.
        elif os.WSTOPSIG(status) != signal.SIGSTOP and _in_front() in (child, None):
            _resume(child)


def _hang_up(command: int) -> None:
    """The loss of the terminal is told to the leader alone. Only Linux shows it at once."""
    if PORTABLE or _in_front() is None:
        # It may have become another user's.
        with contextlib.suppress(OSError):
            os.kill(command, signal.SIGHUP)
            # One that is stopped acts on the signal only once it runs.
            os.kill(command, signal.SIGCONT)


def _resume(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGCONT)


def _in_front() -> int | None:
    try:
        return os.tcgetpgrp(0)
    except OSError:
        return None


def _put_in_front(group: int) -> None:
    with contextlib.suppress(OSError):
        os.tcsetpgrp(0, group)
