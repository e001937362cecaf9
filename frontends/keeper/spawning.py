"""Starting a program on a new terminal, with nothing of the keeper's left in it.

The program's folder, or the program itself, may be on a mount that hangs. So only the child
touches them, and the keeper hears how that went through a pipe, on its loop.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import termios
from typing import NamedTuple, NoReturn

from ptyprocess import PtyProcess

from strixcore.engine import tasks
from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import Spawn
from strixcore.limits import SPAWN_SECONDS

from ..runtime import loop
from .system import system

# Python's termios lacks this flag. Without it, backspace erases one byte of a character.
_IUTF8 = 0x4000
_OUR_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Child(NamedTuple):
    pid: int
    master: int
    report: int
    """A pipe that ends once the program runs, or says why it does not."""


def fork(request: Spawn, open_files: int) -> Child:
    """`open_files` is above the number of every descriptor that the keeper has."""
    try:
        system.check_spare_terminals()
        report, report_end = os.pipe()
        try:
            pid, master = _fork(request, report_end, open_files)
        except BaseException:
            os.close(report)
            raise
        finally:
            os.close(report_end)
    except OSError as error:
        raise _cannot_spawn(request, str(error)) from None
    return Child(pid, master, report)


async def started(child: Child, request: Spawn) -> None:
    """Wait until the child has become the program."""
    reported = tasks.Latch()
    loop.current().on_readable(child.report, reported.fire)
    try:
        if not await tasks.wait(reported, deadline=tasks.now() + SPAWN_SECONDS):
            os.kill(child.pid, signal.SIGKILL)
            raise Unavailable(
                "cannot_spawn",
                f"{request.argv[0]} did not start in {request.cwd} within {SPAWN_SECONDS} s; "
                "see whether either is on a mount that hangs",
            )
        if cause := os.read(child.report, 4096):
            raise _cannot_spawn(request, cause.decode(errors="replace"))
    finally:
        loop.current().forget(child.report)
        os.close(child.report)


def _fork(request: Spawn, report: int, open_files: int) -> tuple[int, int]:
    keeper = os.getpid()
    # ptyprocess leaks a pipe if it cannot fork. That pipe will have these numbers.
    its_pipe = os.pipe()
    _close(its_pipe)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # ptyprocess closes every number up to the limit, one by one where there is no close_range.
    open_files = min(open_files, soft)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, hard))
    try:
        # ptyprocess would look at the program and wait for its exec, so it is given a stand-in.
        child = PtyProcess.spawn(
            ["/bin/sh"],
            preexec_fn=lambda: _become(request, report, open_files),
            dimensions=(request.rows, request.cols),
            pass_fds=[report],
        )
    except OSError:
        _close(its_pipe)
        raise
    finally:
        if os.getpid() != keeper:
            os._exit(127)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    # ptyprocess sleeps when it closes, so take the descriptor and tell it that it has.
    child.closed = True
    with child.fileobj:
        master = os.dup(child.fd)
    os.set_blocking(master, False)
    return child.pid, master


def _close(pipe: tuple[int, int]) -> None:
    for end in pipe:
        with contextlib.suppress(OSError):
            os.close(end)


def _become(request: Spawn, report: int, open_files: int) -> NoReturn:
    """In the child."""
    try:
        signal.set_wakeup_fd(-1)
        for number in _OUR_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        modes = termios.tcgetattr(0)
        modes[0] |= _IUTF8
        termios.tcsetattr(0, termios.TCSANOW, modes)
        # The keeper goes on once the pipe that ptyprocess reads is closed.
        os.closerange(3, report)
        os.closerange(report + 1, open_files)
        os.chdir(request.cwd)
        if request.umask is not None:
            os.umask(request.umask)
        for name, soft in {"RLIMIT_NOFILE": request.file_limit, **(request.limits or {})}.items():
            _set_soft_limit(getattr(resource, name), soft)
        os.execve(request.argv[0], request.argv, request.env)
    except Exception as error:
        os.write(report, (str(error) or type(error).__name__).encode(errors="replace"))
    finally:
        os._exit(127)


def _set_soft_limit(kind: int, soft: int) -> None:
    hard = resource.getrlimit(kind)[1]
    if hard != resource.RLIM_INFINITY and (soft == resource.RLIM_INFINITY or soft > hard):
        soft = hard
    # macOS refuses some values that are within the hard limit, as for the stack.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(kind, (soft, hard))


def _cannot_spawn(request: Spawn, cause: str) -> Unavailable:
    return Unavailable(
        "cannot_spawn",
        f"{request.argv[0]} did not start: {cause}; check the shell and the folder, or end "
        "some sessions if the machine is out of terminals, processes or open files",
    )
