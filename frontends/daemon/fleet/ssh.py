"""A pipe to a node: the system's ssh, running `strixd stdio` there."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess

from strixcore.client.ssh import command_line
from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Unavailable
from strixcore.formats.frames import STDIO_MARK
from strixcore.limits import KIB, MIB
from strixcore.results.nodes import SshRoute

from ...runtime.streams import PipeStream, SocketStream
from .ssh_logins import Keys, LoginRefused, SshAgent

_LONGEST_PREAMBLE = MIB
_KEPT_STDERR = 2 * KIB
_EXIT_SECONDS = 1
# ssh exits with 255 whatever went wrong, so only its words tell a refusal from an outage.
_KEY_REFUSED = re.compile(r".*(Permission denied \(|Too many authentication failures).*")
_HOST_REFUSED = re.compile(r".*(Host key verification failed|Unable to negotiate with).*")


async def dial(route: SshRoute, agent: SshAgent) -> ByteStream:
    """It never prompts. Closing the stream ends ssh."""
    keys = await agent.keys()
    ssh = _Ssh(route, agent.path)
    try:
        preamble = bytearray()
        with contextlib.suppress(ConnectionError):
            # strixd says nothing after its mark until we do.
            while len(preamble) < _LONGEST_PREAMBLE and (data := await ssh.stream.read()):
                preamble += data
                if preamble.find(STDIO_MARK, -len(data) - len(STDIO_MARK)) >= 0:
                    return ssh.stream
        raise _failure(await ssh.errors(), keys)
    except BaseException:
        ssh.stream.abort()
        raise


def _failure(errors: str, keys: Keys) -> Unavailable:
    """A jump host's refusal comes before ssh's last lines."""
    if found := _KEY_REFUSED.search(errors):
        refusal = LoginRefused("ssh_failed", found[0].strip())
        refusal.agent_keys = keys
        return refusal
    if found := _HOST_REFUSED.search(errors):
        return LoginRefused("ssh_failed", found[0].strip())
    last_lines = " ".join(errors.strip().splitlines()[-2:])
    return Unavailable("ssh_failed", last_lines or "ssh ended before strixd answered")


class _Ssh:
    def __init__(self, route: SshRoute, agent: str | None) -> None:
        ours, theirs = socket.socketpair()
        stderr_reader, stderr = os.pipe()
        try:
            self._process = subprocess.Popen(
                command_line(route, f"{route.remote_command} stdio", prompts=False),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=stderr,
                cwd=route.cwd if os.path.isdir(route.cwd) else "/",
                env={**os.environ, "SSH_AUTH_SOCK": agent} if agent else None,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            ours.close()
            os.close(stderr_reader)
            raise Unavailable("ssh_failed", f"cannot run {route.ssh_command[0]}: {error}") from None
        finally:
            theirs.close()
            os.close(stderr)
        self.stream = SocketStream(ours)
        self._stderr = PipeStream(stderr_reader)
        self._errors = b""
        self._listening = tasks.Task(self._listen())
        self.stream.closed.listen(lambda: tasks.Task(self._end()))

    async def errors(self) -> str:
        await tasks.wait(self._listening.done, deadline=tasks.now() + _EXIT_SECONDS)
        return self._errors.decode(errors="replace")

    async def _listen(self) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await self._stderr.read():
                self._errors = (self._errors + data)[-_KEPT_STDERR:]

    async def _end(self) -> None:
        self._stderr.close()
        # The group holds any ProxyCommand too. It is not reaped yet, so the id is still its own.
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGTERM)
        deadline = tasks.now() + _EXIT_SECONDS
        while self._process.poll() is None:
            if tasks.now() > deadline:
                self._process.kill()
            await tasks.sleep(0.05)
