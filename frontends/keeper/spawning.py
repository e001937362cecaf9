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
from strixcore.engine.shells import leader
from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import BIRTHMARK, Spawn
from strixcore.limits import SPAWN_SECONDS

from ..runtime import loop
from .system import system

# Python's termios lacks this flag. Without it, backspace erases one byte of a character.
_IUTF8 = 0x4000
_PID_DIGITS = 10

_Limits = list[tuple[int, tuple[int, int]]]


class Child(NamedTuple):
    pid: int
    master: int
    report: int
    """A pipe that ends once the program runs. It may say why it does not run.

    A leader sends the program's pid instead, and later its status."""


def stop_ignoring_signals() -> None:
    """An exec resets a handler, but not a signal that is ignored, as Python has these."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, lambda *_: None)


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


async def started(child: Child, request: Spawn) -> int | None:
    """Wait until the child has become the program, or has started it and given its pid."""
    said = b""
    try:
        if not await _has_news(child, tasks.now() + SPAWN_SECONDS):
            os.kill(child.pid, signal.SIGKILL)
            raise Unavailable(
                "cannot_spawn",
                f"{request.argv[0]} did not start in {request.cwd} within {SPAWN_SECONDS} s; "
                "see whether either is on a mount that hangs",
            )
        said = os.read(child.report, _PID_DIGITS)
        if said and not said.isdigit():
            cause = said + os.read(child.report, 4096)
            raise _cannot_spawn(request, cause.decode(errors="replace"))
        return int(said) if said else None
    finally:
        if not said.isdigit():
            os.close(child.report)


async def led_to_its_end(child: Child) -> int | None:
    """The program's status, as its leader gives it, a millisecond before its own end."""
    try:
        await _has_news(child, None)
        return int(os.read(child.report, _PID_DIGITS))
    except ValueError:
        return None
    finally:
        os.close(child.report)


async def _has_news(child: Child, deadline: float | None) -> bool:
    reported = tasks.Latch()
    loop.current().on_readable(child.report, reported.fire)
    try:
        return await tasks.wait(reported, deadline=deadline)
    finally:
        loop.current().forget(child.report)


def _fork(request: Spawn, report: int, open_files: int) -> tuple[int, int]:
    keeper, limits = os.getpid(), _limits_to_set(request)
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
            preexec_fn=lambda: _become(request, limits, report, open_files),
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


def _become(request: Spawn, limits: _Limits, report: int, open_files: int) -> NoReturn:
    """In the child, where each page that Python touches is copied. So it does little."""
    try:
        signal.set_wakeup_fd(-1)
        modes = termios.tcgetattr(0)
        modes[0] |= _IUTF8
        termios.tcsetattr(0, termios.TCSANOW, modes)
        # The keeper goes on once the pipe that ptyprocess reads is closed.
        os.closerange(3, report)
        os.closerange(report + 1, open_files)
        os.chdir(request.cwd)
        if request.umask is not None:
            os.umask(request.umask)
        for kind, limit in limits:
            # macOS refuses some values that are within the hard limit, as for the stack.
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(kind, limit)
        if not request.led:
            os.execve(request.argv[0], request.argv, request.env)
        is_shell = request.env.get(BIRTHMARK) == request.argv[0]
        led = leader.start(request.argv, request.env, is_shell=is_shell)
        os.write(report, b"%0*d" % (_PID_DIGITS, led.command))
        status = leader.lead(led)
        os.write(report, b"%d" % status)
        leader.end_with(status)
    except Exception as error:
        os.write(report, (str(error) or type(error).__name__).encode(errors="replace"))
    finally:
        os._exit(127)


def _limits_to_set(request: Spawn) -> _Limits:
    limits = []
    for name, soft in {"RLIMIT_NOFILE": request.file_limit, **(request.limits or {})}.items():
        kind = getattr(resource, name)
        own, hard = resource.getrlimit(kind)
        if hard != resource.RLIM_INFINITY and (soft == resource.RLIM_INFINITY or soft > hard):
            soft = hard
        # The child starts with a lower limit on files than ours.
        if soft != own or kind == resource.RLIMIT_NOFILE:
            limits.append((kind, (soft, hard)))
    return limits


def _cannot_spawn(request: Spawn, cause: str) -> Unavailable:
    return Unavailable(
        "cannot_spawn",
        f"{request.argv[0]} did not start: {cause}; check the shell and the folder, or end "
        "some sessions if the machine is out of terminals, processes or open files",
    )
