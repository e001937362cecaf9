"""Tunnels: a listener on the hub's machine, whose connections come out on a node."""

from __future__ import annotations

import ipaddress
import os
from dataclasses import dataclass
from typing import Literal, Protocol

from strixcore.errors import BadRequest, Forbidden, NotFound, Unavailable, did_you_mean
from strixcore.formats.addresses import Address, parse_endpoint
from strixcore.limits import NODE_NAME_CHARS, TUNNEL_DIAL_SECONDS
from strixcore.results.nodes import Removed
from strixcore.results.tunnels import TunnelList, TunnelView

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, arg, operation
from ..dispatch.nodes import LOCAL
from ..link.stream import ByteStream, splice


@dataclass
class TunnelRecord:
    name: str
    kind: Literal["tcp", "unix"]
    local: str
    remote: str
    node_id: str | None
    socket_mark: str | None = None
    """Tells the socket that we made from any other file at its path."""


class Tunnels(Protocol):
    def views(self) -> list[TunnelView]: ...

    def add(self, record: TunnelRecord) -> TunnelView: ...

    def remove(self, name: str) -> None: ...


class Dialler(Protocol):
    async def dial(self, endpoint: Address | str) -> ByteStream: ...


@operation("tunnels_list", access=Access.READ, hub_only=True)
class List(OnHub[TunnelList]):
    """Tunnels, with their state, traffic and last error."""

    async def run(self, call: Call) -> TunnelList:
        return TunnelList(tunnels=_in_reach(call))


@operation("tunnels_add", access=Access.WRITE, hub_only=True)
class Add(OnHub[TunnelView]):
    """Listen on this machine, and carry each connection to a port or socket on a node.
    It lasts until removed."""

    kind: Literal["tcp", "unix"] = arg("")
    local: str = arg("PORT (0 picks one), HOST:PORT on loopback, or a socket path.")
    remote: str = arg("The same forms, as the node sees them.")
    node_id: str = arg("Node id, id prefix or name.")
    name: str | None = arg("", default=None)
    public: bool = arg("Listen beyond loopback.", default=False, tool=False)

    async def run(self, call: Call) -> TunnelView:
        call.caller.check_machine(None)
        node = call.machine(self.node_id)
        if self.public and not call.caller.front_end.is_owner:
            raise Forbidden("socket_only", "only `strix tunnels add --public` goes beyond loopback")
        local, remote = parse_endpoint(self.local, "local"), parse_endpoint(self.remote, "remote")
        self._check_ends(local, remote)
        tunnels = call.service(Tunnels)
        taken = {view.name for view in tunnels.views()}
        return tunnels.add(
            TunnelRecord(
                name=self._name(node.name if node else LOCAL, remote, taken),
                kind=self.kind,
                local=os.path.expanduser(local) if isinstance(local, str) else self._bind(local),
                remote=str(remote),
                node_id=node.node_id if node else None,
            )
        )

    def _check_ends(self, local: Address | str, remote: Address | str) -> None:
        if self.kind == "tcp" and isinstance(local, str):
            raise BadRequest("bad_address", "local is a path, so kind must be unix")
        if self.kind == "unix" and not (isinstance(local, str) or isinstance(remote, str)):
            raise BadRequest("bad_address", "neither end is a socket's path, so kind must be tcp")
        if isinstance(remote, Address) and not remote.port:
            raise BadRequest("bad_address", "remote needs the port that the server listens on")

    def _bind(self, local: Address) -> str:
        named = {"localhost": "127.0.0.1", "*": "0.0.0.0"}
        host = (local.host or "localhost").lower()
        try:
            ip = ipaddress.ip_address(named.get(host, host))
        except ValueError:
            raise BadRequest(
                "bad_address", f"local needs localhost or an IP address, not {host[:80]!r}"
            ) from None
        if not (ip.is_loopback or self.public):
            raise Forbidden(
                "public_bind",
                f"other machines could connect to {ip}; listen on 127.0.0.1, "
                "or run `strix tunnels add --public`",
            )
        return str(Address(str(ip), local.port))

    def _name(self, machine: str, remote: Address | str, taken: set[str]) -> str:
        if self.name is None:
            end = os.path.basename(remote) if isinstance(remote, str) else remote.port
            stem = "".join(filter(str.isprintable, f"{machine}-{end}"))[: NODE_NAME_CHARS - 4]
            names = (f"{stem}-{n}" if n > 1 else stem for n in range(1, len(taken) + 2))
            return next(name for name in names if name not in taken)
        name = self.name.strip()
        if not (0 < len(name) <= NODE_NAME_CHARS and name.isprintable()):
            raise BadRequest(
                "bad_name", f"a tunnel's name takes 1 to {NODE_NAME_CHARS} printable characters"
            )
        if name in taken:
            raise BadRequest(
                "name_taken",
                f"a tunnel called {name!r} already exists; pick another name, or remove that one",
            )
        return name


@operation("tunnels_remove", access=Access.WRITE, hub_only=True)
class Remove(OnHub[Removed]):
    """Stop a tunnel, reset its connections and forget it."""

    name: str = arg("")

    async def run(self, call: Call) -> Removed:
        tunnels = call.service(Tunnels)
        found = next((view for view in tunnels.views() if view.name == self.name), None)
        if found is None:
            hint = did_you_mean(self.name, [view.name for view in _in_reach(call)])
            raise NotFound(
                "tunnel_not_found",
                f"no tunnel is called {self.name[:80]!r}{hint}; `strix tunnels list` shows them",
            )
        call.caller.check_machine(None)
        call.caller.check_machine(found.node_id)
        tunnels.remove(self.name)
        return Removed()


@operation("tunnels_dial", access=Access.WRITE, streams=True, changes=False)
class Dial(OnMachine[None]):
    """Connect to a port or socket. After `{connected}`, the stream is that connection's bytes."""

    remote: str = arg("")

    async def run(self, call: Call) -> None:
        try:
            with tasks.timeout(TUNNEL_DIAL_SECONDS):
                server = await call.service(Dialler).dial(parse_endpoint(self.remote, "remote"))
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "no answer"
            raise Unavailable(
                "cannot_connect", f"{self.remote}: {cause}; check that the server listens there"
            ) from None
        call.channel.send({"connected": True})
        server.write(call.channel.take_rest())
        await splice(call.channel.stream, server, last_words=True)


def _in_reach(call: Call) -> list[TunnelView]:
    grant = call.caller.grant
    views = call.service(Tunnels).views()
    return [view for view in views if grant.reaches(None) and grant.reaches(view.node_id)]
