"""Meeting another device at the relay. What comes of it is a bare stream, which anyone may have
tampered with: put `trust.pinning` on it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable

from strixcore import tasks
from strixcore.errors import StrixError
from strixcore.limits import STRANGERS
from strixcore.wire import relay, timing
from strixcore.wire.relay import Ask, Done
from strixcore.wire.stream import ByteStream

from ...runtime.websocket import WebSocket
from .account import Account

Serve = Callable[[ByteStream], tasks.Work[None]]

_log = logging.getLogger(__name__)


async def dial(account: Account, peer_id: str, wait: float = 0) -> ByteStream:
    """The relay holds the call for up to `wait` seconds if the peer is not there yet."""
    ask = Ask(verb="dial", device=peer_id, wait=min(wait, relay.LONGEST_HOLD_SECONDS))
    return (await account.open(peer_id, ask, Done)).socket


class Receiver:
    """Takes the calls to one address. `serve` runs as a task for each, and the stream is closed
    after it."""

    def __init__(self, account: Account, address: str, serve: Serve) -> None:
        self._account = account
        self._address = address
        self._serve = serve
        self._calls: set[tasks.Task[None]] = set()

    async def attend(self, line: WebSocket) -> None:
        """Keep a listening line alive and answer its rings, until it fails with an `OSError`."""
        ping = min(timing.configured().ping, relay.PING_SECONDS)
        # A dead line must be noticed before the links that ran beside it are, which then redial.
        patience = max(0.8 * ping, 2)
        try:
            while True:
                if (ring := await _next_ring(line, ping)) is None:
                    line.send_text("{}")
                    if (ring := await _next_ring(line, patience)) is None:
                        raise TimeoutError
                if ring.ticket and len(self._calls) < STRANGERS:
                    self._start(ring.ticket)
        finally:
            line.abort()

    def hang_up(self) -> None:
        for call in self._calls:
            call.cancel()

    def _start(self, ticket: str) -> None:
        call = tasks.Task(self._take(ticket))
        self._calls.add(call)
        call.done.listen(lambda: self._calls.discard(call))

    async def _take(self, ticket: str) -> None:
        try:
            answer = await self._account.open(
                self._address, Ask(verb="accept", ticket=ticket), Done
            )
            with contextlib.closing(answer.socket) as stream:
                await self._serve(stream)
        except (StrixError, ConnectionError, TimeoutError) as error:
            _log.info("a call through the relay ended: %s", error)


async def _next_ring(line: WebSocket, seconds: float) -> relay.Ring | None:
    try:
        with tasks.timeout(seconds):
            return relay.unpack(relay.Ring, await line.receive_message(relay.REQUEST_BYTES))
    except TimeoutError:
        return None
