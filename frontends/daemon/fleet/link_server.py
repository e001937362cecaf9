"""The node's end of links: it admits paired hubs, and runs what they ask."""

from __future__ import annotations

import contextlib
import logging

from strixcore.engine import tasks
from strixcore.engine.caller import Caller, FrontEnd
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.dispatch.serving import parse_request
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import receive_hello, send_hello
from strixcore.engine.link.ledger import Ledger, Ledgers
from strixcore.engine.link.link import Link, LinkStream
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.link.timing import Timing
from strixcore.errors import StrixError
from strixcore.formats import frames
from strixcore.trust.identity import Identity

from ...runtime.unauthenticated import Unauthenticated
from .peers import Peers

_log = logging.getLogger(__name__)
LINK = FrontEnd("link", is_link=True)


class LinkServer:
    def __init__(
        self, dispatcher: Dispatcher, identity: Identity, peers: Peers, timing: Timing
    ) -> None:
        self.links: dict[str, Link] = {}
        """By hub id. A hub's new link ends its old one."""
        self._dispatcher = dispatcher
        self._identity = identity
        self._peers = peers
        self._timing = timing
        self._ledgers: dict[str, Ledgers] = {}
        self._unauthenticated = Unauthenticated()

    async def serve(self, pipe: ByteStream, ssh_agent: str | None = None) -> None:
        """Carry one link until it drops. `ssh_agent` is the one that its ssh has forwarded."""
        try:
            hub_id, channel, hub_boot = await self._handshake(pipe)
            # It may have been removed during the handshake.
            if self._admits(hub_id):
                if ssh_agent:
                    self._dispatcher.sessions.environments.ssh_agents.bring(hub_id, ssh_agent)
                await self._carry(hub_id, channel, hub_boot)
        except (StrixError, OSError) as error:
            _log.info("a link was not made: %r", str(error)[:200] or type(error).__name__)
        finally:
            pipe.close()

    def drop_removed_peers(self) -> None:
        for hub_id in list(self._ledgers):
            if not self._admits(hub_id):
                self._ledgers.pop(hub_id).cancel_all()
                if link := self.links.get(hub_id):
                    link.close("the peer was removed")

    def _admits(self, hub_id: str) -> bool:
        try:
            return self._peers.get(hub_id) is not None
        except StrixError as error:
            _log.error("nobody is let in: %s", error.message)
            return False

    async def _handshake(self, pipe: ByteStream) -> tuple[str, Channel, str]:
        with self._unauthenticated.holding(pipe):
            secured = await pinning.accept(pipe, self._identity, self._admits)
            channel = Channel(secured.stream)
            try:
                return secured.peer_id, channel, (await receive_hello(channel)).boot
            except StrixError as error:
                channel.send_error(error)
                raise

    async def _carry(self, hub_id: str, channel: Channel, hub_boot: str) -> None:
        if older := self.links.get(hub_id):
            older.close("the hub made a new link")
        ledger = self._ledgers.setdefault(hub_id, Ledgers()).for_boot(hub_boot)

        def accept(stream: LinkStream) -> None:
            tasks.Task(self._serve_stream(hub, ledger, link, stream))

        link = self.links[hub_id] = Link(channel.stream, self._timing, accept)
        hub = Caller(f"hub {hub_id[:8]}", LINK, hub_id=hub_id, link_closed=link.closed)
        for session in self._dispatcher.sessions.live.values():
            session.adoption.note_link(hub)
        send_hello(channel, ledger.boot)
        _log.info("hub %s connected", hub_id)
        try:
            await link.run(channel.take_rest())
        finally:
            _log.info("hub %s left: %s", hub_id, link.cause)
            if self.links.get(hub_id) is link:
                del self.links[hub_id]

    async def _serve_stream(
        self, hub: Caller, ledger: Ledger, link: Link, stream: LinkStream
    ) -> None:
        channel = Channel(stream)

        async def answer() -> bytes:
            try:
                result = await self._dispatcher.answer(operation, caller)
                return frames.pack_reply({"result": result})
            except StrixError as error:
                return frames.pack_reply({"error": error.to_json()})

        with contextlib.closing(stream):
            try:
                request = await channel.receive()
                operation, caller = parse_request(self._dispatcher, request, hub)
                if not operation.spec.streams:
                    stream.write(await ledger.reply(request, answer, link, stream))
                elif not link.closed.fired:
                    await self._dispatcher.stream(operation, caller, channel)
            except StrixError as error:
                channel.send_error(error)
            except ConnectionError:
                stream.abort()
