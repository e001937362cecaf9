"""Children on pipes, for `sessions_pipe`."""

from __future__ import annotations

import contextlib
import os
import subprocess

from strixcore.engine import tasks
from strixcore.errors import Unavailable

from ..runtime.streams import PipeStream
from .pipe_guard import GuardedInput, exit_status


class ChildPipes:
    async def start(self, argv: list[str], env: dict[str, str], cwd: str) -> _Child:
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (
            os.pipe() for _ in range(3)
        )
        outputs, guarded = (PipeStream(from_stdout), PipeStream(from_stderr)), None
        try:
            guarded = GuardedInput(to_stdin)
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            if guarded:
                guarded.leave(exited=True)
            for stream in outputs:
                stream.abort()
            raise Unavailable(
                "cannot_spawn", f"{argv[0]} did not start: {error.strerror}; check the command"
            ) from None
        finally:
            for fd in (stdin, stdout, stderr):
                os.close(fd)
        guarded.note_start(process.pid)
        return _Child(process, guarded, *outputs)


class _Child:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        stdin: GuardedInput,
        stdout: PipeStream,
        stderr: PipeStream,
    ) -> None:
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self._process = process

    async def exit_code(self) -> int:
        """Its outputs have closed by now, so the exit is nearly always a moment away."""
        status = await exit_status(self._process)
        return status if status >= 0 else 128 - status

    def signal(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, number)

    def close(self) -> None:
        exited = self._process.returncode is not None
        self.stdin.leave(exited=exited)
        self.stdout.abort()
        self.stderr.abort()
        if not exited:
            tasks.Task(self.exit_code())
