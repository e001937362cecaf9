"""Children on pipes, for `sessions_pipe`."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import weakref

from strixcore import tasks
from strixcore.errors import Unavailable

from ..runtime.streams import PipeStream


class ChildPipes:
    def __init__(self) -> None:
        self._children: weakref.WeakSet[_Child] = weakref.WeakSet()

    def hang_up(self) -> None:
        """Unlike sessions, they cannot outlive their daemon."""
        for child in self._children:
            child.signal(signal.SIGHUP)

    async def start(self, argv: list[str], env: dict[str, str], cwd: str) -> _Child:
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (
            os.pipe() for _ in range(3)
        )
        streams = PipeStream(write_fd=to_stdin), PipeStream(from_stdout), PipeStream(from_stderr)
        try:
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
            for stream in streams:
                stream.abort()
            raise Unavailable(
                "cannot_spawn", f"{argv[0]} did not start: {error.strerror}; check the command"
            ) from None
        finally:
            for fd in (stdin, stdout, stderr):
                os.close(fd)
        self._children.add(child := _Child(process, *streams))
        return child


class _Child:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        stdin: PipeStream,
        stdout: PipeStream,
        stderr: PipeStream,
    ) -> None:
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self._process = process

    async def exit_code(self) -> int:
        """Its outputs have closed by now, so the exit is nearly always a moment away."""
        pause = 0.001
        while (status := self._process.poll()) is None:
            await tasks.sleep(pause)
            pause = min(2 * pause, 0.5)
        return status if status >= 0 else 128 - status

    def signal(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, number)

    def close(self) -> None:
        for stream in (self.stdin, self.stdout, self.stderr):
            stream.abort()
        if self._process.returncode is None:
            self.signal(signal.SIGHUP)
            tasks.Task(self.exit_code())
