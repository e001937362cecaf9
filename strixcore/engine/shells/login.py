"""Capturing a login: running a shell's start-up files, and again when one of them changes."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from strixcore.limits import MIB

from .. import tasks
from .attributes import RESOURCES, Attributes
from .dialects import dialect_of
from .startup_files import Stamp, StartupFiles
from .variables import CAPTURING, OF_ONE_SHELL, SYSTEM_PATH

_GIVE_UP_SECONDS = 30
_RETRY_SECONDS = 5
_MOST_TRACE = 32 * MIB
_TRACE_MARK = "+strix-trace> "
_QUOTED_TRACE = re.compile(rf"(?:'|\\n){re.escape(_TRACE_MARK)}")
_PRINT_ATTRIBUTES = (
    "import os, resource; "
    f"print(os.umask(0), *(resource.getrlimit(n)[0] for n in {list(RESOURCES.values())}))"
)

_log = logging.getLogger(__name__)


class Login(NamedTuple):
    env: dict[str, str]
    attributes: Attributes


@dataclass
class _Capture:
    """One reading of a shell's start-up files, over or still going."""

    login: Login
    files: StartupFiles = field(default_factory=StartupFiles)
    stamp: Stamp = field(default_factory=dict)
    rewritten: set[str] = field(default_factory=set)
    """The files that changed while it ran."""
    done: tasks.Latch = field(default_factory=tasks.Latch)


class Logins:
    def __init__(self, start: Callable[[str], Login]) -> None:
        """`start` gives what a shell has before its start-up files."""
        self._start = start
        self._captures: dict[str, _Capture] = {}

    async def get(self, shell: str) -> Login:
        """What a command typed in a new terminal would have."""
        if capture := self._captures.get(shell):
            # One that is under way began before this call, and may have read a file too early.
            await tasks.wait(capture.done)
            if await tasks.offload(capture.files.stamp) == capture.stamp:
                return capture.login
        if self._captures.get(shell) is capture:
            fresh = self._captures[shell] = _Capture(self._start(shell))
            tasks.Task(_complete(fresh, shell, capture.rewritten if capture else set()))
        capture = self._captures[shell]
        await tasks.wait(capture.done)
        return capture.login


async def _complete(capture: _Capture, shell: str, rewritten_before: set[str]) -> None:
    def work() -> None:
        start, files, began = capture.login, capture.files, time.time_ns()
        capture.login = _read(shell, start, files)
        files.add_standard(shell, start.env)
        files.add_standard(shell, capture.login.env)
        files.add_written(capture.login.env)
        capture.stamp = files.stamp()
        # An edit made meanwhile counts as a change. If that file changed during the last capture
        # too, the login writes it itself.
        capture.rewritten = files.changed_since(began)
        capture.stamp |= dict.fromkeys(capture.rewritten - rewritten_before, "changed")

    try:
        await tasks.offload(work)
    finally:
        capture.done.fire()


def _read(shell: str, start: Login, files: StartupFiles) -> Login:
    """An rc file that hangs or starts another program costs only what it would have added."""
    sourced: set[str] = set()

    def after(flags: list[str], given: Login, seconds: float) -> Login | None:
        try:
            login, trace = _run(shell, flags, given, seconds, traced=True)
            sourced.update(files.add_traced(trace, os.path.normpath(start.env["HOME"])))
            # Only bash has a descriptor for its trace. In others, `$(f 2>&1)` takes it in.
            values = login.env.values() if login else ()
            if _QUOTED_TRACE.search(trace) or any(_TRACE_MARK in value for value in values):
                login, _ = _run(shell, flags, given, seconds, traced=False)
            if login is None:
                raise OSError(f"its start-up files left, or took more than {seconds:g} s")
        except OSError as error:
            _log.warning("could not read the login of `%s %s`: %s", shell, " ".join(flags), error)
            return None
        return login

    login = after(["-l", "-i"], start, _GIVE_UP_SECONDS)
    if login is None:
        login = after(["-l"], start, _RETRY_SECONDS) or after(["-i"], start, _RETRY_SECONDS)
    elif dialect_of(shell).name == "bash":
        rc = os.path.join(start.env["HOME"], ".bashrc")
        if os.path.exists(rc) and os.path.realpath(rc) not in map(os.path.realpath, sourced):
            login = after(["-i"], login, _GIVE_UP_SECONDS) or login
    env, attributes = login or start
    return Login({**env, "PATH": _merged_path(env.get("PATH", ""), start.env["PATH"])}, attributes)


def _run(
    shell: str, flags: list[str], start: Login, seconds: float, *, traced: bool
) -> tuple[Login | None, str]:
    """With no terminal and no input, so a question is answered by end-of-file."""
    import subprocess
    import tempfile
    import threading

    dialect = dialect_of(shell)
    # Files and not pipes: an agent that the rc file starts would hold a pipe open for ever.
    with (
        tempfile.NamedTemporaryFile(prefix="strix-env-") as dump,
        tempfile.TemporaryFile() as log,
        contextlib.ExitStack() as pipe,
    ):
        ours, stderr = {CAPTURING: "1"}, subprocess.DEVNULL
        if dialect.name == "bash":
            # Assigning HISTFILESIZE cuts the history file at once.
            ours |= {"HISTFILE": os.devnull, "BASH_XTRACEFD": str(log.fileno())}
            if traced:
                # Before 4.1, as on a Mac, bash has no such descriptor either.
                ours["PS4"], stderr, flags = _TRACE_MARK, log.fileno(), ["-x", *flags]
        elif traced and dialect.name == "fish":
            ours["fish_trace"], stderr = "1", log.fileno()
        elif traced and (dialect.name != "other" or shell.endswith(("/sh", "ksh", "/ash"))):
            ours["PS4"], stderr, flags = _TRACE_MARK, log.fileno(), ["-x", *flags]
        python = f"{dialect.quote(sys.executable)} -ISc {dialect.quote(_PRINT_ATTRIBUTES)}"
        into = f">> {dialect.quote(dump.name)}"
        script = f"/usr/bin/env -0 {into}; /usr/bin/env {python} {into}"
        argv, stdin = [shell, *flags, "-c", script], subprocess.DEVNULL
        if "-l" in flags and os.path.basename(shell) in ("csh", "tcsh"):
            # These take `-l` only alone. With `exec` they read no log-out file.
            argv, (stdin, feed) = [shell, "-l"], os.pipe()
            os.write(feed, os.fsencode(f"{script}; exec /bin/sh -c :\n"))
            os.close(feed)
            pipe.callback(os.close, stdin)
        child = subprocess.Popen(
            start.attributes.around(argv),
            env=start.env | ours,
            cwd=start.env["HOME"] if os.path.isdir(start.env["HOME"]) else "/",
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[log.fileno()],
            start_new_session=True,
        )
        # `wait(timeout)` polls, which would add milliseconds to the first call.
        watchdog = threading.Timer(seconds, _end_group, [child.pid])
        watchdog.daemon = True
        watchdog.start()
        child.wait()
        watchdog.cancel()
        trace = os.fsdecode(os.pread(log.fileno(), min(log.tell(), _MOST_TRACE), 0))
        # It shows secrets, and a program that the rc file started may keep it open.
        log.truncate(0)
        return _parsed(dump.read(), start, ours), trace


def _parsed(dump: bytes, start: Login, ours: dict[str, str]) -> Login | None:
    *entries, numbers = dump.split(b"\0")
    pairs = (os.fsdecode(entry).partition("=") for entry in entries)
    env = {
        name: value
        for name, _, value in pairs
        if name and name not in OF_ONE_SHELL and ours.get(name) != value
    }
    if "SHELLOPTS" in env:
        env["SHELLOPTS"] = ":".join(o for o in env["SHELLOPTS"].split(":") if o != "xtrace")
    attributes = start.attributes
    with contextlib.suppress(ValueError):
        umask, *limits = map(int, numbers.split())
        attributes = Attributes(umask, dict(zip(RESOURCES, limits, strict=True)))
    return Login(env, attributes) if env else None


def _end_group(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _merged_path(login: str, given: str) -> str:
    """Debian's /etc/profile starts PATH afresh. Put back what it lost, ahead of the system's."""
    folders = [folder for folder in login.split(":") if folder]
    lost = [each for each in given.split(":") if os.path.isabs(each) and each not in folders]
    system = next((i for i, each in enumerate(folders) if each in SYSTEM_PATH), len(folders))
    own = [each for each in lost if each not in SYSTEM_PATH]
    return ":".join(dict.fromkeys([*folders[:system], *own, *folders[system:], *lost]))
