"""The hub's end of the way back: it keeps a node listening, and takes what arrives there.

The node is untrusted. All that it can say is "one more connection", and its `Allowance` bounds
how many of those the hub holds and how fast it takes them.
"""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod

from strixcore.engine import tasks
from strixcore.engine.dispatch import Call
from strixcore.engine.dispatch.nodes import Node
from strixcore.engine.dispatch.retry import GLANCE_SECONDS
from strixcore.engine.link.link import LinkStream
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.ops.listening import ONE_CONNECTION, Accept, Bound, Listen
from strixcore.errors import StrixError, Unavailable
from strixcore.limits import REVERSE_CONNECTIONS_PER_NODE, TUNNEL_DIAL_SECONDS

from ...runtime.streams import SocketStream
from .allowance import Allowance, Metered

RETRY_PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 120)
LONGEST_ERROR = 400


class RemoteListener(ABC):
    _PLACES = 1
    """How many of the node's connections each of its own counts as."""

    def __init__(self, call: Call, node_id: str, allowance: Allowance) -> None:
        self.last_error: str | None = None
        self.changed = tasks.Signal()
        self._call, self._node_id, self._allowance = call, node_id, allowance
        self._announcements: ByteStream | None = None
        self._connections: set[tasks.Task[None]] = set()
        self._keeping: tasks.Task[None] | None = None
        self._failure: StrixError | None = None
        self._tried, self._wanted = tasks.Signal(), tasks.Signal()
        self._stopping = False

    @abstractmethod
    def _request(self, listener_id: str) -> Listen: ...

    @abstractmethod
    def _note_bound(self, bound: Bound) -> None: ...

    @abstractmethod
    async def _dial(self) -> SocketStream:
        """Connect to the one target."""

    @abstractmethod
    async def _carry(self, target: ByteStream, far: ByteStream) -> None: ...

    @property
    def listening(self) -> bool:
        return self._announcements is not None

    def listen(self) -> None:
        """Begin, or try again now if the node could not listen."""
        self._keeping = self._keeping or tasks.Task(self._keep_listening())
        self._wanted.fire()

    async def listen_or_fail(self) -> None:
        """As `listen`, and raise what the node says against it. One that is away listens later."""
        self.listen()
        if (node := self._online_node()) and not self.listening:
            await tasks.wait(self._tried, node.changed)
            if self._failure and node.online:
                raise self._failure

    async def stop(self) -> None:
        """As `close`, and give the node a moment to have stopped listening."""
        self._end_connections()
        try:
            if stream := self._announcements:
                stream.write_eof()
                await tasks.wait(stream.hung_up, deadline=tasks.now() + GLANCE_SECONDS)
        finally:
            self.close()

    def close(self) -> None:
        self._end_connections()
        if self._keeping:
            self._keeping.cancel()

    def _end_connections(self) -> None:
        self._stopping = True
        for connection in self._connections:
            connection.cancel()

    def _node(self) -> Node | None:
        return next((node for node in self._call.nodes() if node.node_id == self._node_id), None)

    def _online_node(self) -> Node | None:
        return node if (node := self._node()) and node.online else None

    async def _keep_listening(self) -> None:
        fleet, pauses = self._call.dispatcher.fleet, iter(RETRY_PAUSES)
        assert fleet
        while not self._stopping:
            if node := self._online_node():
                await self._listen_once(node)
            deadline = None
            if not self._online_node():
                pauses = iter(RETRY_PAUSES)
            elif pause := next(pauses, None):
                deadline = tasks.now() + pause
            changes = [node.changed] if (node := self._node()) else []
            await tasks.wait(fleet.changed, self._wanted, *changes, deadline=deadline)

    async def _listen_once(self, node: Node) -> None:
        request = self._request(os.urandom(8).hex())
        with contextlib.ExitStack() as closing:
            try:
                with tasks.timeout(TUNNEL_DIAL_SECONDS):
                    channel = await self._call.open(request)
                    closing.callback(channel.stream.abort)
                    reply = (await channel.receive()).get("result")
                self._note_bound(self._call.received(node, request, reply))
                self._announcements, self._failure, self.last_error = channel.stream, None, None
                self._tried.fire()
                self.changed.fire()
                with tasks.unless(channel.stream.hung_up):
                    await self._take_all(request.id, channel.stream, channel.take_rest())
            except StrixError as error:
                self._fail(type(error)(error.code, f"on {node.name}: {error.message}"))
            except (ConnectionError, TimeoutError):
                if node.online:
                    self._fail(Unavailable("bad_reply", f"{node.name} does not listen; update it"))
                elif self._connections:
                    self.last_error = "the link dropped, and open connections were reset"
            finally:
                self._announcements = None
                self.changed.fire()

    def _fail(self, error: StrixError) -> None:
        self._failure, self.last_error = error, error.message[:LONGEST_ERROR]
        self._tried.fire()

    async def _take_all(self, listener_id: str, stream: ByteStream, first: bytes) -> None:
        arrived = first or await stream.read()
        while arrived:
            for _ in arrived:
                if await self._allowance.take(self._PLACES):
                    self._start(listener_id, stream)
                else:
                    self.last_error = (
                        f"a node may have {REVERSE_CONNECTIONS_PER_NODE // self._PLACES} "
                        "connections to the hub's side at once, and more were reset"
                    )
                    stream.write(ONE_CONNECTION)
                self.changed.fire()
                await stream.drain()
            arrived = await stream.read()

    def _start(self, listener_id: str, announcements: ByteStream) -> None:
        def finish() -> None:
            self._connections.discard(connection)
            self._allowance.release(self._PLACES)
            self.changed.fire()

        connection = tasks.Task(self._serve(listener_id, announcements))
        self._connections.add(connection)
        connection.done.listen(finish)

    async def _serve(self, listener_id: str, announcements: ByteStream) -> None:
        if self._stopping:
            return
        with contextlib.ExitStack() as resetting, contextlib.suppress(ConnectionError):
            try:
                target = await self._dial()
                resetting.callback(target.abort)
                metered = Metered(target, self._allowance)
                resetting.callback(metered.give_back)
                far = await self._call.open(Accept(node_id=self._node_id, id=listener_id))
            except StrixError as error:
                self.last_error = error.message[:LONGEST_ERROR]
                announcements.write(ONE_CONNECTION)
                return
            resetting.callback(far.stream.abort)
            if isinstance(far.stream, LinkStream):
                far.stream.narrow()
            self.last_error = None
            self.changed.fire()
            await self._carry(metered, far.stream)
            # It counts against the node until its buffers are empty.
            await tasks.wait(target.closed)
            if isinstance(far.stream, LinkStream):
                await far.stream.await_gone()
