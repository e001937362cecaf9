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
from strixcore.wire.relay import Ask, Joined
from strixcore.wire.stream import ByteStream

from ...runtime.shedding import DeviceEnd, can_shed
from ...runtime.websocket import WebSocket
from .account import Account

Serve = Callable[[ByteStream], tasks.Work[None]]

_log = logging.getLogger(__name__)


async def dial(
    account: Account, peer_id: str, wait: float = 0, *, for_tls: bool = False
) -> ByteStream:
    """The relay holds the call for up to `wait` seconds if the peer is not there yet.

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
            ask = Ask(verb="accept", ticket=ticket, sheds=_reaches_relay_itself(self._account))
            with contextlib.closing(await _join(self._account, self._address, ask)) as stream:
                await self._serve(stream)
        except (StrixError, ConnectionError, TimeoutError) as error:
            _log.info("a call through the relay ended: %s", error)


async def _next_ring(line: WebSocket, seconds: float) -> relay.Ring | None:
    try:
        with tasks.timeout(seconds):
            return relay.unpack(relay.Ring, await line.receive_message(relay.REQUEST_BYTES))
    except TimeoutError:
        return None
