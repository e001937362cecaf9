"""One reverse tunnel: a node listens, and the hub dials the target that it alone knows."""

from __future__ import annotations

from collections.abc import Callable

from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import Call
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.link.stream import ByteStream, splice
from strixcore.engine.ops.listening import Bound, Listen
from strixcore.engine.ops.tunnels import TunnelRecord, dialling
from strixcore.errors import Unavailable
from strixcore.formats.addresses import Address, parse_endpoint
from strixcore.results.tunnels import TunnelView

from ...runtime.streams import SocketStream
from .allowance import Allowance
from .endpoints import SocketDialler
from .remote_listener import RemoteListener
from .targets import Targets
from .tunnel import Traffic

_LONGEST_MARK = 64


class ReverseTunnel(RemoteListener):
    def __init__(
        self,
        record: TunnelRecord,
        dispatcher: Dispatcher,
        allowance: Allowance,
        targets: Targets,
        record_changed: Callable[[], None],
    ) -> None:
        call = Call(dispatcher, Caller(f"tunnel {record.name}", SOCKET))
        super().__init__(call, record.node_id or "", allowance)
        self.record = record
        self._targets, self._record_changed = targets, record_changed
        self._traffic = Traffic(self.changed)

    def view(self) -> TunnelView:
        is_refused = self._failure is not None and self._online_node() is not None
        return self._traffic.view(
            self.record,
            state="listening" if self.listening else "failed" if is_refused else "offline",
            connections=len(self._connections),
            last_error=self.last_error,
            reverse=True,
        )

    def _request(self, listener_id: str) -> Listen:
        record = self.record
        return Listen(
            node_id=self._node_id,
            id=listener_id,
            remote=record.remote,
            socket_mark=record.socket_mark,
        )

    def _note_bound(self, bound: Bound) -> None:
        record, place = self.record, parse_endpoint(self.record.remote, "remote")
        if isinstance(place, str):
            record.socket_mark = (bound.socket_mark or "")[:_LONGEST_MARK]
        elif place.port:
            return
        elif bound.port in range(1, 2**16):
            record.remote = str(Address(place.host, bound.port or 0))
        else:
            raise Unavailable("bad_reply", "it named no port; update it")
        self._record_changed()

    async def _dial(self) -> SocketStream:
        target = parse_endpoint(self.record.local, "local")
        with dialling(self.record.local):
            stream = await SocketDialler().dial(target)
            try:
                self._targets.check_connected(target, stream.socket)
            except BaseException:
                stream.abort()
                raise
        return stream

    async def _carry(self, target: ByteStream, far: ByteStream) -> None:
        await splice(self._traffic.counted(target), far, last_words=True)
