"""A small process beside each command on pipes, so that a cut input never looks whole.

When a daemon dies, the kernel closes its end of the command's stdin, which reads as an EOF. So the
guard holds that end too, and lets go only when told that all input has been written. If its
orders end without that, it hangs up on the command, and holds on while anyone could still read.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys

from strixcore.engine import tasks

from ..runtime.streams import PipeStream

# A shell starts in a millisecond. Its stdout is the command's stdin.
_GUARD = """
trap '' HUP INT TERM
pid= fed= whole=
while read -r order; do
    case $order in
    fed) fed=1 ;;
    whole) whole=1; exec >/dev/null ;;
    exited) pid= ;;
    *) pid=$order ;;
    esac
done
if [ "$pid" ]; then kill -s HUP -- "-$pid"; kill -s CONT -- "-$pid"; fi
[ "$whole" ] || "$0" -I -S -c "$1" ${fed:+$pid} &
"""
# Only poll() says when a pipe has lost its last reader. A command that has part of its input and
# outlasts the hang-up would wait for the rest for ever. One that got none may be a nohup job.
_HOLD = """
import os, select, signal, sys
pipe = select.poll()
pipe.register(1, select.POLLHUP)
if sys.argv[1:] and not pipe.poll(3000):
    try:
        os.killpg(int(sys.argv[1]), signal.SIGKILL)
    except OSError:
        pass
pipe.poll()
"""


class GuardedInput(PipeStream):
    """The writing end of a command's stdin. It owns the descriptor."""

    def __init__(self, fd: int) -> None:
        self._fed = False
        try:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, sys.executable, _HOLD],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=fd,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        except OSError:
            os.close(fd)
            raise
        super().__init__(write_fd=fd)

    def note_start(self, pid: int) -> None:
        self._order(str(pid))

    def write(self, data: bytes) -> None:
        if not self._fed:
            self._fed = True
            self._order("fed")
        super().write(data)

    def leave(self, *, exited: bool) -> None:
        """A command that has not exited is hung up on."""
        if exited:
            self._order("exited")
        assert self._guard.stdin is not None
        self._guard.stdin.close()
        self.abort()
        tasks.Task(exit_status(self._guard))

    def _shut_writing(self, fd: int) -> None:
        self._order("whole")
        super()._shut_writing(fd)

    def _order(self, order: str) -> None:
        assert self._guard.stdin is not None
        with contextlib.suppress(OSError):
            self._guard.stdin.write(f"{order}\n".encode())


async def exit_status(process: subprocess.Popen[bytes]) -> int:
    """For a process whose exit is nearly always a moment away."""
    pause = 0.001
    while (status := process.poll()) is None:
        await tasks.sleep(pause)
        pause = min(2 * pause, 0.5)
    return status
