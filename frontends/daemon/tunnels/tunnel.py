"""One forward tunnel: its listener, its connections and its counts."""

from __future__ import annotations

from collections import Counter

from strixcore.engine import tasks
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import Call
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.stream import ByteStream, pump, splice
from strixcore.engine.ops.tunnels import Dial, TunnelRecord
from strixcore.errors import StrixError, Unavailable
from strixcore.formats.addresses import Address
from strixcore.limits import TUNNEL_CONNECTIONS_PER_NODE
from strixcore.results.tunnels import TunnelState, TunnelView

from ...runtime.sockets import Listener
from ...runtime.streams import SocketStream
from . import endpoints
from .remote_listener import LONGEST_ERROR


class Tunnel:
    def __init__(
        self, record: TunnelRecord, dispatcher: Dispatcher, load: Counter[str | None]
    ) -> None:
        """`load` counts the open connections of all tunnels, by node."""
        self.record = record
        self.last_error: str | None = None
        self.changed = tasks.Signal()
        self._traffic = Traffic(self.changed)
        self._call = Call(dispatcher, Caller(f"tunnel {record.name}", SOCKET))
        self._dial = Dial(node_id=record.node_id, remote=record.remote)
        self._load = load
        self._listener: Listener | None = None
        self._clients: set[SocketStream] = set()

    @property
    def listening(self) -> bool:
        return self._listener is not None

    def listen(self) -> None:
        record = self.record
        listening, record.socket_mark = endpoints.bind(record.local, record.socket_mark)
        if not record.socket_mark:
            record.local = str(Address(*listening.getsockname()[:2]))
        self._listener = Listener(listening, self._serve)
        self.last_error = None
        self.changed.fire()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            for client in self._clients:
                client.abort()
            for connection in self._listener.serving:
                connection.cancel()
        endpoints.remove_own_socket(self.record.local, self.record.socket_mark)

    def view(self) -> TunnelView:
        record = self.record
        online = record.node_id is None or any(
            node.node_id == record.node_id and node.online for node in self._call.nodes()
        )
        return self._traffic.view(
            record,
            state="failed" if not self.listening else "listening" if online else "offline",
            connections=len(self._clients),
            last_error=self.last_error,
        )

    async def _serve(self, client: SocketStream) -> None:
        self._clients.add(client)
        self._load[self.record.node_id] += 1
        self.changed.fire()
        try:
            await self._carry(self._traffic.counted(client))
        except (StrixError, ConnectionError) as error:
            client.abort()
            self._note(error)
        finally:
            self._clients.discard(client)
            self._load[self.record.node_id] -= 1
            self.changed.fire()

    async def _carry(self, client: ByteStream) -> None:
        if self._load[self.record.node_id] > TUNNEL_CONNECTIONS_PER_NODE:
            raise Unavailable(
                "too_many_connections",
                f"a node's tunnels carry {TUNNEL_CONNECTIONS_PER_NODE:,} connections at once",
            )
        if node := self._call.machine(self.record.node_id):
            node.ask_for()
        far = await self._call.open(self._dial)
        await _await_connected(client, far)
        self.last_error = None
        self.changed.fire()
        client.write(far.take_rest())
        await splice(client, far.stream, last_words=True)

    def _note(self, error: StrixError | ConnectionError) -> None:
        if isinstance(error, StrixError):
            self.last_error = (error.message or error.code)[:LONGEST_ERROR]
        # Clients and servers reset their own connections all the time.
        elif self.view().state == "offline":
            self.last_error = "the link dropped, and open connections were reset"
        for node in self._call.nodes():
            if node.node_id == self.record.node_id and not node.online:
                node.changed.listen(self._forget_outage)

    def _forget_outage(self) -> None:
        """An offline node changes only by coming back, or by being removed."""
        if self.listening:
            self.last_error = None


async def _await_connected(client: ByteStream, far: Channel) -> None:
    """The client's first bytes go ahead meanwhile, which saves a round trip."""
    ahead = tasks.Task(pump(client, far.stream), watched=True)
    try:
        await far.receive()
    except BaseException:
        far.stream.abort()
        raise
    finally:
        ahead.cancel()


class Traffic:
    """What has passed through a tunnel's sockets on the hub's side."""

    def __init__(self, changed: tasks.Signal) -> None:
        self.bytes_in = self.bytes_out = 0
        self.changed = changed

    def counted(self, near: ByteStream) -> ByteStream:
        return _Counted(near, self)

    def view(
        self,
        record: TunnelRecord,
        *,
        state: TunnelState,
        connections: int,
        last_error: str | None,
        reverse: bool = False,
    ) -> TunnelView:
        return TunnelView(
            name=record.name,
            kind=record.kind,
            local=record.local,
            remote=record.remote,
            node_id=record.node_id,
            reverse=reverse,
            state=state,
            connections=connections,
            bytes_in=self.bytes_in,
            bytes_out=self.bytes_out,
            last_error=last_error,
        )


class _Counted:
    def __init__(self, client: ByteStream, traffic: Traffic) -> None:
        self._client, self._traffic = client, traffic
        self.hung_up = client.hung_up
        self.drain, self.write_eof = client.drain, client.write_eof
        self.close, self.abort = client.close, client.abort

    async def read(self) -> bytes:
        data = await self._client.read()
        self._traffic.bytes_out += len(data)
        self._traffic.changed.fire()
        return data

    def write(self, data: bytes) -> None:
        self._traffic.bytes_in += len(data)
        self._traffic.changed.fire()
        self._client.write(data)
