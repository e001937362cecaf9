"""One tunnel: its listener, its connections and its counts."""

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
from strixcore.limits import TUNNEL_CONNECTIONS_PER_NODE
from strixcore.results.tunnels import TunnelView

from ...runtime.sockets import Listener
from ...runtime.streams import SocketStream
from . import endpoints

_LONGEST_ERROR = 400


class Tunnel:
    def __init__(
        self, record: TunnelRecord, dispatcher: Dispatcher, load: Counter[str | None]
    ) -> None:
        """`load` counts the open connections of all tunnels, by node."""
        self.record = record
        self.last_error: str | None = None
        self.bytes_in = self.bytes_out = 0
        self._call = Call(dispatcher, Caller(f"tunnel {record.name}", SOCKET))
        self._dial = Dial(node_id=record.node_id, remote=record.remote)
        self._load = load
        self._listener: Listener | None = None
        self._clients: set[SocketStream] = set()

    @property
    def listening(self) -> bool:
        return self._listener is not None

    def listen(self) -> None:
        self._listener = Listener(endpoints.bind(self.record), self._serve)
        self.last_error = None

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            for client in self._clients:
                client.abort()
            for connection in self._listener.serving:
                connection.cancel()
        endpoints.remove_own_socket(self.record)

    def view(self) -> TunnelView:
        record = self.record
        online = record.node_id is None or any(
            node.node_id == record.node_id and node.online for node in self._call.nodes()
        )
        return TunnelView(
            name=record.name,
            kind=record.kind,
            local=record.local,
            remote=record.remote,
            node_id=record.node_id,
            state="failed" if not self.listening else "listening" if online else "offline",
            connections=len(self._clients),
            bytes_in=self.bytes_in,
            bytes_out=self.bytes_out,
            last_error=self.last_error,
        )

    async def _serve(self, client: SocketStream) -> None:
        self._clients.add(client)
        self._load[self.record.node_id] += 1
        try:
            await self._carry(_Counted(client, self))
        except (StrixError, ConnectionError) as error:
            client.abort()
            self._note(error)
        finally:
            self._clients.discard(client)
            self._load[self.record.node_id] -= 1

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
        client.write(far.take_rest())
        await splice(client, far.stream, last_words=True)

    def _note(self, error: StrixError | ConnectionError) -> None:
        if isinstance(error, StrixError):
            self.last_error = (error.message or error.code)[:_LONGEST_ERROR]
        # Clients and servers reset their own connections all the time.
        elif self.view().state == "offline":
            self.last_error = "the link dropped, and open connections were reset"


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


class _Counted:
    """A client's stream, which adds what passes to its tunnel's counts."""

    def __init__(self, client: SocketStream, tunnel: Tunnel) -> None:
        self._client, self._tunnel = client, tunnel
        self.hung_up = client.hung_up
        self.drain, self.write_eof = client.drain, client.write_eof
        self.close, self.abort = client.close, client.abort

    async def read(self) -> bytes:
        data = await self._client.read()
        self._tunnel.bytes_out += len(data)
        return data

    def write(self, data: bytes) -> None:
        self._tunnel.bytes_in += len(data)
        self._client.write(data)
