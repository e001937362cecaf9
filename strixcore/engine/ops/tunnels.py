"""Tunnels: a listener on the hub's side, whose connections come out on a node, or the reverse."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from strixcore.errors import BadRequest, Forbidden, NotFound, Unavailable, did_you_mean
from strixcore.formats.addresses import Address, parse_endpoint
from strixcore.limits import NODE_NAME_CHARS, TUNNEL_DIAL_SECONDS
from strixcore.results.nodes import Removed
from strixcore.results.tunnels import TunnelList, TunnelView

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, arg, operation
from ..dispatch.nodes import LOCAL, Node, predates, too_old
from ..link.stream import ByteStream, splice
from .listening import WAY_BACK_SINCE, on_loopback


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
    def views(self, *, retry: bool = True) -> list[TunnelView]:
        """With `retry`, those that could not listen try again first."""

    def changes(self) -> list[tasks.Signal]:
        """One fires when a view changes, unless its node's coming or going is the cause."""

    def add(self, record: TunnelRecord) -> TunnelView: ...

    async def add_reverse(self, record: TunnelRecord, agents: Iterable[str | None]) -> TunnelView:
        """`agents` are ssh agents' paths, which it may not lead to."""

    async def remove(self, name: str) -> None: ...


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
    reverse: bool = arg("The node listens on remote; this machine dials local.", default=False)
    public: bool = arg("Listen beyond loopback.", default=False, tool=False)

    async def run(self, call: Call) -> TunnelView:
        call.caller.check_machine(None)
        node = call.machine(self.node_id)
        if self.public and not call.caller.front_end.is_owner:
            raise Forbidden("socket_only", "only `strix tunnels add --public` goes beyond loopback")
        local, remote = parse_endpoint(self.local, "local"), parse_endpoint(self.remote, "remote")
        self._check_ends(local, remote)
        if self.reverse:
            return await self._add_reverse(call, node, local)
        return call.service(Tunnels).add(
            TunnelRecord(
                name=self._name(call, node, remote),
                kind=self.kind,
                local=os.path.expanduser(local) if isinstance(local, str) else self._bind(local),
                remote=str(remote),
                node_id=node.node_id if node else None,
            )
        )

    async def _add_reverse(self, call: Call, node: Node | None, local: Address | str) -> TunnelView:
        if node is None:
            raise BadRequest("bad_argument", "a reverse tunnel listens on a node; name one")
        if self.public:
            raise BadRequest("bad_argument", "a node listens on loopback alone; leave out --public")
        if predates(node, WAY_BACK_SINCE):
            raise too_old(node, "reverse tunnels")
        agents = [call.caller.ssh_agent]
        if isinstance(local, str):
            local = os.path.expanduser(local)
            agents.append(await call.sessions.environments.login_agent())
        record = TunnelRecord(
            name=self._name(call, node, local),
            kind=self.kind,
            local=str(local),
            remote=on_loopback(self.remote),
            node_id=node.node_id,
        )
        node.ask_for()
        return await call.service(Tunnels).add_reverse(record, agents)

    def _check_ends(self, local: Address | str, remote: Address | str) -> None:
        if self.kind == "tcp" and isinstance(local, str) and not self.reverse:
            raise BadRequest("bad_address", "local is a path, so kind must be unix")
        if self.kind == "unix" and not (isinstance(local, str) or isinstance(remote, str)):
            raise BadRequest("bad_address", "neither end is a socket's path, so kind must be tcp")
        end, target = ("local", local) if self.reverse else ("remote", remote)
        if isinstance(target, Address) and not target.port:
            raise BadRequest("bad_address", f"{end} needs the port that the server listens on")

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

    def _name(self, call: Call, node: Node | None, target: Address | str) -> str:
        taken = {view.name for view in call.service(Tunnels).views()}
        if self.name is None:
            end = os.path.basename(target) if isinstance(target, str) else target.port
            stem = f"{node.name if node else LOCAL}-{end}"
            return free_name("".join(filter(str.isprintable, stem)), taken)
        name = self.name.strip()
        if not (0 < len(name) <= NODE_NAME_CHARS and name.isprintable()):
            raise BadRequest(
                "bad_name", f"a tunnel's name takes 1 to {NODE_NAME_CHARS} printable characters"
            )
        check_name_free(name, taken)
        return name


def check_name_free(name: str, taken: Container[str]) -> None:
    if name in taken:
        raise BadRequest(
            "name_taken",
            f"a tunnel called {name!r} already exists; pick another name, or remove that one",
        )


def free_name(stem: str, taken: Container[str]) -> str:
    stem = stem[: NODE_NAME_CHARS - 4]
    names = (f"{stem}-{n}" if n > 1 else stem for n in itertools.count(1))
    return next(name for name in names if name not in taken)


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
        await tunnels.remove(self.name)
        return Removed()


@operation("tunnels_dial", access=Access.WRITE, streams=True, changes=False)
class Dial(OnMachine[None]):
    """Connect to a port or socket. After `{connected}`, the stream is that connection's bytes."""

    remote: str = arg("")

    async def run(self, call: Call) -> None:
        with dialling(self.remote):
            server = await call.service(Dialler).dial(parse_endpoint(self.remote, "remote"))
        call.channel.send({"connected": True})
        server.write(call.channel.take_rest())
        await splice(call.channel.stream, server, last_words=True)


@contextlib.contextmanager
def dialling(target: str) -> Iterator[None]:
    try:
        with tasks.timeout(TUNNEL_DIAL_SECONDS):
            yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "no answer"
        raise Unavailable(
            "cannot_connect", f"{target}: {cause}; check that the server listens there"
        ) from None


def _in_reach(call: Call) -> list[TunnelView]:
    grant = call.caller.grant
    views = call.service(Tunnels).views()
    return [view for view in views if grant.reaches(None) and grant.reaches(view.node_id)]
