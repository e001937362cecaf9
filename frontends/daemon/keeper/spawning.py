"""Starting a program on a new terminal, with nothing of the keeper's left in it."""

from __future__ import annotations

import os
import resource
import signal
import sys
import termios
from typing import NamedTuple

from strixcore.errors import Unavailable

# Python's termios lacks this flag. Without it, backspace erases one byte of a character.
_IUTF8 = 0x4000
_OUR_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Program(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    size: tuple[int, int]
    file_limit: int


def spawn(program: Program) -> tuple[int, int]:
    """The program's pid, and its terminal's master."""
    try:
        pid, master = (without_fork if sys.platform == "linux" else by_fork)(program)
    except Exception as error:
        raise Unavailable(
            "cannot_spawn",
            f"{program.argv[0]} did not start: {error}; check the shell and the folder, or end "
            "some sessions if the machine is out of terminals or processes",
        ) from None
    os.set_blocking(master, False)
    return pid, master


def without_fork(program: Program) -> tuple[int, int]:
    """A third of a fork's time. On Linux, a session leader that opens a terminal controls it."""
    master, slave = os.openpty()
    our_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        _set_modes(slave, program.size)
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, 0, 2),
        ]
        # The child takes these two from us. The keeper has one thread, so nothing else sees them.
        _enter(program.cwd, program.file_limit)
        argv, env = program.argv, program.env
        pid = os.posix_spawn(
            argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=_OUR_SIGNALS
        )
        return pid, master
    except BaseException:
        os.close(master)
        raise
    finally:
        _enter("/", our_limit)
        os.close(slave)


def by_fork(program: Program) -> tuple[int, int]:
    from ptyprocess import PtyProcess

    def prepare() -> None:
        # ptyprocess's own chdir is outside its error handling, and would leave a second keeper.
        _enter(program.cwd, program.file_limit)
        signal.set_wakeup_fd(-1)
        for number in _OUR_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        _set_modes(0, program.size)

    cols, rows = program.size
    child = PtyProcess.spawn(
        program.argv, env=program.env, preexec_fn=prepare, dimensions=(rows, cols)
    )
    # ptyprocess sleeps when it closes, so take the descriptor and tell it that it has.
    master = os.dup(child.fd)
    child.fileobj.close()
    child.closed = True
    return child.pid, master


def _enter(cwd: str, file_limit: int) -> None:
    os.chdir(cwd)
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, hard_limit))


def _set_modes(terminal: int, size: tuple[int, int]) -> None:
    modes = termios.tcgetattr(terminal)
    modes[0] |= _IUTF8
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    termios.tcsetwinsize(terminal, size[::-1])
