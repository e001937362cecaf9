"""Runs a target's program, off the loop and for a limited time.

The program outlives a hub that stops. So it holds a lock on a receipt file, and writes its pid
there, and `sent` when it has succeeded. The next hub reads that, and knows whether to try again.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

from strixcore.engine import tasks
from strixcore.engine.shells.environment import Additions, Environments
from strixcore.engine.shells.variables import user_shell
from strixcore.errors import StrixError, Unavailable
from strixcore.limits import KIB, NOTIFY_SEND_SECONDS

from ...runtime.streams import PipeStream
from ..pipe_guard import exit_status
from .targets import Program, Target, desktop_program, plain

_WITH_RECEIPT = 'echo $$ 2>/dev/null; ("$@") >/dev/null || exit; echo sent 2>/dev/null; exit 0'
_KEPT_STDERR = 2 * KIB
_CAUSE_CHARS = 200


class Sender:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments

    async def attempt(
        self, target: Target, program: Program, receipt: Path | None = None
    ) -> str | None:
        """Gives the cause of a failure."""
        try:
            env = await self._variables(target) | program.env
            with tasks.timeout(NOTIFY_SEND_SECONDS):
                cwd = await tasks.offload(lambda: _folder(target, env))
                status, said = await _run(program, env, cwd, receipt)
        except TimeoutError:
            return f"it did not finish in {NOTIFY_SEND_SECONDS} s"
        except OSError as error:
            return f"it did not start: {error.strerror}"
        except UnicodeError:
            return "it did not start: it has characters that this machine cannot encode"
        except StrixError as error:
            return error.message
        if status == 0:
            return None
        return said if target.type == "url" and said else f"exit {status}{said and f': {said}'}"

    async def check_desktop(self, target: Target) -> None:
        path, program = (await self._variables(target)).get("PATH"), desktop_program()
        if not await tasks.offload(lambda: shutil.which(program, path=path)):
            raise Unavailable(
                "no_desktop",
                f"{program} is not installed; on Linux it comes with libnotify-bin or libnotify",
            )

    async def _variables(self, target: Target) -> dict[str, str]:
        """The login's, whoever started the hub."""
        added = Additions(callers={"PATH": target.path} if target.path else {}, lasting=True)
        start = await self._environments.for_command(user_shell(), added, pagers=False)
        # A hub that was started over ssh or by cron may not know where the desktop's bus is.
        runtime = f"/run/user/{os.getuid()}"
        return ({"XDG_RUNTIME_DIR": runtime} if os.path.isdir(runtime) else {}) | start.env


async def was_sent(receipt: Path) -> bool:
    """How the try ended that the last hub began. One that is still going gets its time."""
    deadline = tasks.now() + NOTIFY_SEND_SECONDS
    with contextlib.suppress(OSError), receipt.open("rb") as file:
        while (is_running := _is_locked(file.fileno())) and tasks.now() < deadline:
            await tasks.sleep(0.1)
        words = file.read(KIB).split()
        if is_running and words and words[0].isdigit():
            os.killpg(int(words[0]), signal.SIGKILL)
        return b"sent" in words
    return False


def _is_locked(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _folder(target: Target, env: dict[str, str]) -> str:
    return next(filter(os.path.isdir, (target.cwd or "", env.get("HOME", ""))), "/")


def _new_receipt(path: Path | None) -> int:
    """On a full disk the notification still goes, with none."""
    if path:
        with contextlib.suppress(OSError):
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return fd
    return os.open(os.devnull, os.O_WRONLY)


async def _run(
    program: Program, env: dict[str, str], cwd: str, receipt: Path | None
) -> tuple[int, str]:
    """Its exit status, and the last line of its stderr."""
    with contextlib.ExitStack() as ours:
        with contextlib.ExitStack() as theirs:
            stdin, to_stdin = os.pipe()
            theirs.callback(os.close, stdin)
            ours.callback((feed := PipeStream(write_fd=to_stdin)).abort)
            from_stderr, stderr = os.pipe()
            theirs.callback(os.close, stderr)
            ours.callback((errors := PipeStream(from_stderr)).abort)
            theirs.callback(os.close, stdout := _new_receipt(receipt))
            process = subprocess.Popen(
                ["/bin/sh", "-c", _WITH_RECEIPT, "strix-notify", *program.argv],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        ours.callback(_end, process)
        feed.write(program.stdin)
        feed.write_eof()
        said = bytearray()
        reading = tasks.Task(_keep_end(errors, said))
        ours.callback(reading.cancel)
        # What it leaves in the background may hold its stderr open.
        status = await exit_status(process)
        await tasks.wait(reading.done, deadline=tasks.now() + 0.1)
    last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
    return status, plain(last_line)[:_CAUSE_CHARS]


async def _keep_end(stream: PipeStream, said: bytearray) -> None:
    with contextlib.suppress(ConnectionError):
        while data := await stream.read():
            said += data
            del said[:-_KEPT_STDERR]


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        tasks.Task(exit_status(process))
