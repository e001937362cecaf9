"""Operations that the `strixd` command asks of the running node."""

from __future__ import annotations

from typing import Protocol

from strixcore.results.hub import Stopping
from strixcore.results.nodes import StrixdStatus

from ..dispatch import Access, Call, OnStrixd, operation
from ..link.stream import ByteStream


class NodeProcess(Protocol):
    def status(self) -> StrixdStatus: ...

    def reload(self) -> None: ...

    def stop(self) -> None: ...

    async def serve_link(self, stream: ByteStream, ssh_agent: str | None) -> None: ...


@operation("strixd_status", access=Access.READ, tool=False)
class Status(OnStrixd[StrixdStatus]):
    """The node's version, sessions, connected hubs and relay."""

    async def run(self, call: Call) -> StrixdStatus:
        return call.service(NodeProcess).status()


@operation("strixd_reload", access=Access.OWNER, tool=False)
class Reload(OnStrixd[StrixdStatus]):
    """Read peers.json and strixd.json again, and close the links of hubs that have gone."""

    async def run(self, call: Call) -> StrixdStatus:
        node = call.service(NodeProcess)
        node.reload()
        return node.status()


@operation("strixd_stop", access=Access.OWNER, tool=False)
class Stop(OnStrixd[Stopping]):
    """Stop strixd. Sessions live on, and the next one has them."""

    async def run(self, call: Call) -> Stopping:
        call.service(NodeProcess).stop()
        return Stopping()


@operation("strixd_link", access=Access.OWNER, streams=True)
class CarryLink(OnStrixd[None]):
    """After one empty message, carry a hub's link, which still has to prove who it is."""

    async def run(self, call: Call) -> None:
        call.channel.send({})
        await call.service(NodeProcess).serve_link(call.channel.stream, call.caller.ssh_agent)
