"""Streams to other devices, through the relay.

Anyone may have tampered with one, so put `trust.pinning` on it.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable

from strixcore.engine import tasks
from strixcore.engine.link import timing
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import StrixError
from strixcore.formats import relay_protocol as relay
from strixcore.formats.relay_protocol import Ask, Joined
from strixcore.limits import STRANGERS

from ...runtime.shedding import DeviceEnd, can_shed
from ...runtime.websocket import WebSocket
from .account import Account

Serve = Callable[[ByteStream], tasks.Work[None]]

_log = logging.getLogger(__name__)


async def dial(
    account: Account, peer_id: str, wait: float = 0, *, for_tls: bool = False
) -> ByteStream:
    """The relay holds the dial for up to `wait` seconds if the peer is not there yet.

    `for_tls` promises that `trust.pinning` goes on it, which makes the relay's own TLS needless.
    """
    wait, sheds = min(wait, relay.LONGEST_HOLD_SECONDS), for_tls and _reaches_relay_itself(account)
    return await _join(account, peer_id, Ask(verb="dial", device=peer_id, wait=wait, sheds=sheds))


async def _join(account: Account, route: str, ask: Ask) -> ByteStream:
    answer = await account.open(route, ask, Joined)
    sheds = ask.sheds and answer.result.sheds and can_shed(answer.socket)
    return DeviceEnd(answer.socket) if sheds else answer.socket


def _reaches_relay_itself(account: Account) -> bool:
    """Without a pin, TLS ends at a proxy, which takes nothing after it."""
    return bool(account.require().pin)


class Acceptor:
    """Accepts the dials to one address. `serve` runs for each, and its stream is then closed."""

    def __init__(self, account: Account, address: str, serve: Serve) -> None:
        self._account = account
        self._address = address
        self._serve = serve
        self._serving: set[tasks.Task[None]] = set()

    async def listen(self, socket: WebSocket) -> None:
        """Keep the socket alive and accept its dials, until it fails with an `OSError`."""
        ping = min(timing.configured().ping, relay.PING_SECONDS)
        # Its death must be noticed before that of the links beside it, which then redial.
        answer_seconds = max(0.8 * ping, 2)
        try:
            while True:
                if (notice := await _next_notice(socket, ping)) is None:
                    socket.send_text("{}")
                    if (notice := await _next_notice(socket, answer_seconds)) is None:
                        raise TimeoutError
                if notice.ticket and len(self._serving) < STRANGERS:
                    self._start(notice.ticket)
        finally:
            socket.abort()

    def close_streams(self) -> None:
        for task in self._serving:
            task.cancel()

    def _start(self, ticket: str) -> None:
        task = tasks.Task(self._accept(ticket))
        self._serving.add(task)
        task.done.listen(lambda: self._serving.discard(task))

    async def _accept(self, ticket: str) -> None:
        try:
            ask = Ask(verb="accept", ticket=ticket, sheds=_reaches_relay_itself(self._account))
            with contextlib.closing(await _join(self._account, self._address, ask)) as stream:
                await self._serve(stream)
        except (StrixError, ConnectionError, TimeoutError) as error:
            _log.info("a stream through the relay ended: %s", error)


async def _next_notice(socket: WebSocket, seconds: float) -> relay.Incoming | None:
    try:
        with tasks.timeout(seconds):
            return relay.unpack(relay.Incoming, await socket.receive_message(relay.REQUEST_BYTES))
    except TimeoutError:
        return None
