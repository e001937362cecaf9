"""A command on pipes in place of a terminal, for `strix run` in a pipeline.

The caller sends stdin as data frames, never more than the window ahead of `{took}`, so `{eof}`,
`{signal}` and a hang-up always get through. It gets both outputs, then `{result: {exitCode}}`.
"""

from __future__ import annotations

from collections import deque

from strixcore.errors import BadRequest
from strixcore.formats import frames
from strixcore.limits import STDIN_WINDOW_BYTES

from .. import tasks
from ..dispatch import Access, Call, OnMachine, arg, operation
from ..link.channel import Channel
from ..link.stream import ByteStream, Child, Pipes
from ..sessions.starting import command_environment, existing_folder
from ..shells.variables import user_shell
from .sessions import signal_number


@operation("sessions_pipe", access=Access.WRITE, streams=True)
class Pipe(OnMachine[None]):
    """Run a command with exact bytes in and out. It ends with its caller."""

    command: str = arg("")
    cwd: str = arg("", default="~")
    env: dict[str, str] | None = arg("", default=None, private=True)

    async def run(self, call: Call) -> None:
        if "\0" in self.command:
            raise BadRequest("invalid_command", "a shell cannot take a NUL character")
        shell, cwd, channel = user_shell(), await existing_folder(self.cwd), call.channel
        start = await command_environment(call.sessions, shell, call.caller, self.env)
        env, command = start.for_command(shell, f" {self.command}")
        argv = start.attributes.around([shell, "-c", command])
        child = await call.service(Pipes).start(argv, env | {"PWD": cwd}, cwd)
        try:
            channel.send({"took": 0})
            status = await tasks.race(_outputs(child, channel), _Feeder(child, channel).run())
        finally:
            child.close()
        channel.send_result({"exitCode": status})
        await channel.leave()


async def _outputs(child: Child, channel: Channel) -> int:
    async def forward(output: ByteStream, kind: int) -> None:
        while data := await output.read():
            channel.send_data(data, kind)
            await channel.stream.drain()

    await tasks.gather(
        [forward(child.stdout, frames.DATA), forward(child.stderr, frames.ERROR_DATA)]
    )
    return await child.exit_code()


class _Feeder:
    def __init__(self, child: Child, channel: Channel) -> None:
        self._child, self._channel = child, channel
        self._queue: deque[bytes] = deque()
        self._queued = 0
        self._arrived = tasks.Signal()

    async def run(self) -> int:
        """It ends only by raising, when the caller has gone."""
        writer = tasks.Task(self._write())
        try:
            while frame := await self._channel.receive_frame():
                if frame[0] == frames.DATA:
                    if frame[1]:
                        self._add(frame[1])
                elif "signal" in (message := frames.parse_message(frame[1])):
                    self._child.signal(signal_number(str(message["signal"])))
                elif message.get("eof"):
                    self._add(b"")
            raise ConnectionResetError
        finally:
            writer.cancel()

    def _add(self, data: bytes) -> None:
        self._queued += len(data) or 1
        if self._queued > 2 * STDIN_WINDOW_BYTES:
            raise frames.FrameError("more input came than the window allows")
        self._queue.append(data)
        self._arrived.fire()

    async def _write(self) -> None:
        stdin = self._child.stdin
        while True:
            while not self._queue:
                await tasks.wait(self._arrived)
            if not (data := self._queue.popleft()):
                return stdin.write_eof()
            stdin.write(data)
            try:
                await stdin.drain()
            except BrokenPipeError:
                return None
            self._queued -= len(data)
            self._channel.send({"took": len(data)})
