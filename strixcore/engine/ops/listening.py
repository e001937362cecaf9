"""A node listens for its hub, though only the hub opens streams.

The hub holds one `tunnels_listen` stream open. After `{result}`, the node sends a byte on it for
each connection that arrives. The hub answers each by opening `tunnels_accept`, or by a byte back,
which resets it. Nothing has been read from them yet, so either answer is about the oldest. The
node never learns where its connections lead.
"""

from __future__ import annotations

import contextlib
import ipaddress
from dataclasses import dataclass
from typing import Protocol

from strixcore.errors import BadRequest, Forbidden
from strixcore.formats.addresses import Address, parse_endpoint
from strixcore.formats.shapes import to_json

from .. import tasks
from ..dispatch import Access, Call, OnMachine, arg, operation
from ..link.stream import ByteStream, splice

WAY_BACK_SINCE = "0.2.0"
ONE_CONNECTION = b"."


@dataclass(frozen=True, kw_only=True)
class Bound:
    port: int | None = None
    socket_mark: str | None = None


class Backlog(Protocol):
    """A listener, and its connections that the hub has yet to answer for."""

    @property
    def bound(self) -> Bound: ...

    def reset_oldest(self) -> None: ...

    def close(self) -> None: ...


class Backlogs(Protocol):
    def open(self, key: str, place: str, socket_mark: str | None, tell: ByteStream) -> Backlog:
        """Listen, and announce each connection on `tell`."""

    def take_oldest(self, key: str) -> ByteStream | None: ...


@operation("tunnels_listen", access=Access.WRITE, streams=True, changes=False, since=WAY_BACK_SINCE)
class Listen(OnMachine[Bound]):
    """Listen on loopback or at a path, for as long as this stream is open."""

    id: str = arg("For tunnels_accept.")
    remote: str | None = arg("Default: as the ssh agent of this hub's sessions.", default=None)
    socket_mark: str | None = arg("Of a socket that may be left from last time.", default=None)

    async def run(self, call: Call) -> Bound:
        stream, hub_id = call.channel.stream, call.caller.hub_id
        agents = call.sessions.environments.ssh_agents
        if hub_id is None:
            raise BadRequest("bad_argument", "only a node listens for a hub; name one")
        place = on_loopback(self.remote) if self.remote else agents.free_socket_for(hub_id)
        backlog = call.service(Backlogs).open(_key(call, self.id), place, self.socket_mark, stream)
        with contextlib.ExitStack() as undo:
            undo.callback(backlog.close)
            if not self.remote:
                agents.set_forwarded(hub_id, True)
                undo.callback(agents.set_forwarded, hub_id, False)
            # At once, since the hub's next request may want the same place.
            stream.hung_up.listen(undo.close)
            call.channel.send_result(to_json(backlog.bound))
            while refusals := await stream.read():
                for _ in refusals:
                    backlog.reset_oldest()
                await tasks.sleep(0)
        return backlog.bound


@operation("tunnels_accept", access=Access.WRITE, streams=True, changes=False, since=WAY_BACK_SINCE)
class Accept(OnMachine[None]):
    """The stream is the bytes of the oldest connection that waits at a tunnels_listen."""

    id: str = arg("")

    async def run(self, call: Call) -> None:
        if not (client := call.service(Backlogs).take_oldest(_key(call, self.id))):
            raise ConnectionResetError
        client.write(call.channel.take_rest())
        await splice(call.channel.stream, client, last_words=True)


def on_loopback(remote: str) -> str:
    """Where a node may listen, as `IP:PORT` or a path."""
    place = parse_endpoint(remote, "remote")
    if isinstance(place, str):
        return place
    host = (place.host or "localhost").lower()
    with contextlib.suppress(ValueError):
        if (ip := ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)).is_loopback:
            return str(Address(str(ip), place.port))
    raise Forbidden(
        "public_bind", f"a node listens on loopback alone, not on {host[:80]}; give just the port"
    )


def _key(call: Call, listener_id: str) -> str:
    return f"{call.caller.hub_id} {listener_id}"
