"""The owner's ssh agent, lent to the nodes that they have named.

An agent takes whoever connects to its socket for a local user, who may load libraries into it. So
a node may only list keys and have them sign.
"""

from __future__ import annotations

from collections import defaultdict

from strixcore.engine import tasks
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import Call
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.ops.listening import Bound, Listen
from strixcore.engine.ops.nodes import Membership
from strixcore.engine.ops.tunnels import dialling
from strixcore.limits import KIB

from ...runtime.sockets import connect_unix
from ...runtime.streams import SocketStream
from .allowance import Allowance
from .remote_listener import RemoteListener

# A message is a length of four bytes, a type, and a body (draft-ietf-sshm-ssh-agent).
_LIST_KEYS, _SIGN = b"\x0b", b"\x0d"
_NAME_THE_HOST = b"\x1b\0\0\0\x18session-bind@openssh.com"
_FAILURE = b"\0\0\0\x01\x05"
_LONGEST_MESSAGE = 256 * KIB


class ForwardedAgents:
    def __init__(self, dispatcher: Dispatcher, allowances: defaultdict[str, Allowance]) -> None:
        self._call = Call(dispatcher, Caller("ssh agent", SOCKET))
        self._membership, self._allowances = dispatcher.service(Membership), allowances
        self._agents: dict[str, _Agent] = {}

    def follow_fleet(self) -> None:
        wanted = self._membership.forwarding_agent()
        for gone in self._agents.keys() - wanted:
            self._agents.pop(gone).close()
        for new in wanted - self._agents.keys():
            self._agents[new] = _Agent(self._call, new, self._allowances[new])
            self._agents[new].listen()
        if fleet := self._call.dispatcher.fleet:
            fleet.changed.listen(self.follow_fleet)

    async def set(self, node_id: str, forward: bool) -> None:
        self._membership.set_forward_agent(node_id, forward)
        if forward:
            self.follow_fleet()
            await self._agents[node_id].listen_or_fail()
        elif agent := self._agents.pop(node_id, None):
            await agent.stop()


class _Agent(RemoteListener):
    # Each may hold whole messages.
    _PLACES = 8

    def _request(self, listener_id: str) -> Listen:
        return Listen(node_id=self._node_id, id=listener_id)

    def _note_bound(self, bound: Bound) -> None:
        """Only the node needs to know where."""

    async def _dial(self) -> SocketStream:
        environments = self._call.sessions.environments
        path = environments.ssh_agents.newest() or await environments.login_agent()
        with dialling("your ssh agent"):
            return await connect_unix(path)

    async def _carry(self, target: ByteStream, far: ByteStream) -> None:
        requests, answers = _Messages(far), _Messages(target)
        while request := await requests.next():
            if request.startswith((_LIST_KEYS, _SIGN, _NAME_THE_HOST), 4):
                target.write(request)
                if not (answer := await answers.next()):
                    break
            else:
                answer = _FAILURE
                await tasks.sleep(0)
            far.write(answer)
            await far.drain()
        target.close()
        far.close()


class _Messages:
    def __init__(self, stream: ByteStream) -> None:
        self._stream, self._unread = stream, bytearray()

    async def next(self) -> bytes:
        """A whole message with its length, or nothing at the end."""
        while len(self._unread) < (size := 4 + int.from_bytes(self._unread[:4])):
            if size > _LONGEST_MESSAGE or not (more := await self._stream.read()):
                return b""
            self._unread += more
        message = bytes(self._unread[:size])
        del self._unread[:size]
        return message
