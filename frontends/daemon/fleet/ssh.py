"""A pipe to a node: the system's ssh, running `strixd stdio` there."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess

from strixcore import tasks
from strixcore.client.ssh import command_line
from strixcore.errors import Unavailable
from strixcore.limits import KIB, MIB
from strixcore.results.nodes import SshRoute
from strixcore.wire.frames import STDIO_MARK
from strixcore.wire.stream import ByteStream

from ...runtime.streams import PipeStream, SocketStream
from .ssh_logins import Keys, LoginRefused, SshAgent

_MOST_CHATTER = MIB
_KEPT_COMPLAINT = 2 * KIB
_EXIT_SECONDS = 1
# ssh exits with 255 whatever went wrong, so only its words tell a refusal from an outage.
_KEY_REFUSED = re.compile(r".*(Permission denied \(|Too many authentication failures).*")
_HOST_REFUSED = re.compile(r".*(Host key verification failed|Unable to negotiate with).*")


async def dial(route: SshRoute, agent: SshAgent) -> ByteStream:
    """It never prompts. Closing the stream ends ssh."""
    keys = await agent.keys()
    ssh = _Ssh(route, agent.path)
    try:
        chatter = bytearray()
        with contextlib.suppress(ConnectionError):
            # strixd says nothing after its mark until we do.
            while len(chatter) < _MOST_CHATTER and (data := await ssh.stream.read()):
                chatter += data
                if chatter.find(STDIO_MARK, -len(data) - len(STDIO_MARK)) >= 0:
                    return ssh.stream
        raise _failure(await ssh.complaint(), keys)
    except BaseException:
        ssh.stream.abort()
        raise


def _failure(complaint: str, keys: Keys) -> Unavailable:
    """A jump host's refusal comes before ssh's last words."""
    if found := _KEY_REFUSED.search(complaint):
        refusal = LoginRefused("ssh_failed", found[0].strip())
        refusal.agent_keys = keys
        return refusal
    if found := _HOST_REFUSED.search(complaint):
        return LoginRefused("ssh_failed", found[0].strip())
    last_words = " ".join(complaint.strip().splitlines()[-2:])
    return Unavailable("ssh_failed", last_words or "ssh ended before strixd answered")


class _Ssh:
    def __init__(self, route: SshRoute, agent: str | None) -> None:
        ours, theirs = socket.socketpair()
        complaints, stderr = os.pipe()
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
            os.close(complaints)
            raise Unavailable("ssh_failed", f"cannot run {route.ssh_command[0]}: {error}") from None
        finally:
            theirs.close()
            os.close(stderr)
        self.stream = SocketStream(ours)
        self._stderr = PipeStream(complaints)
        self._complaint = b""
        self._listening = tasks.Task(self._listen())
        self.stream.closed.listen(lambda: tasks.Task(self._end()))

    async def complaint(self) -> str:
        await tasks.wait(self._listening.done, deadline=tasks.now() + _EXIT_SECONDS)
        return self._complaint.decode(errors="replace")

    async def _listen(self) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await self._stderr.read():
                self._complaint = (self._complaint + data)[-_KEPT_COMPLAINT:]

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
