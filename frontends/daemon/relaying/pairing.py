"""Pairing through a relay: the hub offers a code, and the node redeems it.

The two connect by the code's first part, open TLS to whoever is there, and then use the rest of
the code to prove to each other whose keys those are.
"""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass

from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Forbidden, StrixError, Unavailable
from strixcore.formats import frames
from strixcore.formats.relay_protocol import Ask, Done
from strixcore.trust.codes import PairCode
from strixcore.trust.pairing import HubSide, NodeSide, Offer

from ...runtime.websocket import WebSocket
from .account import Account
from .peer_streams import Acceptor

_EXCHANGE_SECONDS = 15
_LOCATOR_DRAWS = 5


@dataclass(frozen=True)
class Paired:
    peer_id: str
    channel: Channel
    """Encrypted, and known to end at that peer. Whoever gets it closes it."""


class OpenOffer:
    """A code that is waiting at the relay. Await `paired`, which also withdraws it in the end."""

    def __init__(self, account: Account, code: PairCode, socket: WebSocket) -> None:
        self._account = account
        self._socket = socket
        self._offer = Offer(code, account.identity.id, tasks.now())
        self._settled = tasks.Latch()
        self._paired: Paired | None = None
        self.code = code
        self.expires_at = time.time() + self._offer.expires - tasks.now()

    async def paired(self) -> Paired:
        """The node that redeemed the code. Expiry and a third wrong try are raised."""
        acceptor = Acceptor(self._account, self.code.locator, self._check_code)
        listening = tasks.Task(acceptor.listen(self._socket), watched=True)
        try:
            await tasks.wait(self._settled, listening.done, deadline=self._offer.expires)
        finally:
            listening.cancel()
            self._socket.abort()
            if self._paired is None:
                acceptor.close_streams()
        if self._paired is not None:
            return self._paired
        self._offer.check_open(tasks.now())
        raise Unavailable("relay_unreachable", "the relay went away; run `strix nodes add` again")

    async def _check_code(self, stream: ByteStream) -> None:
        with tasks.timeout(_EXCHANGE_SECONDS):
            secured = await pinning.accept(stream, self._account.identity, lambda _: True)
            channel = Channel(secured.stream)
            attempt = HubSide(self._offer, secured.peer_id)
            channel.send_data(attempt.opening)
            answer = await _receive(channel)
        try:
            channel.send_data(attempt.judge(answer, tasks.now()))
        except Forbidden as error:
            channel.send_error(error)
            if not self._offer.tries_left:
                self._settled.fire()
            return
        self._paired = Paired(secured.peer_id, channel)
        self._settled.fire()
        # Returning would close the stream under its new owner.
        await tasks.wait(stream.hung_up)


async def offer(account: Account) -> OpenOffer:
    for draws_left in reversed(range(_LOCATOR_DRAWS)):
        code = PairCode.generate()
        try:
            answer = await account.open(code.locator, Ask(verb="offer", code=code.locator), Done)
            break
        except StrixError as error:
            if error.code != "locator_taken" or not draws_left:
                raise
    return OpenOffer(account, code, answer.socket)


async def redeem(account: Account, code: PairCode) -> Paired:
    """The hub that knows the code."""
    answer = await account.open(code.locator, Ask(verb="redeem", code=code.locator), Done)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(answer.socket.abort)
        try:
            with tasks.timeout(_EXCHANGE_SECONDS):
                secured = await pinning.connect(answer.socket, account.identity, None)
                channel = Channel(secured.stream)
                attempt = NodeSide(code, secured.peer_id, account.identity.id)
                channel.send_data(attempt.answer(await _receive(channel)))
                attempt.check(await _receive(channel))
        except (ConnectionError, TimeoutError):
            raise Unavailable(
                "pairing_cut", "the hub broke off; get a new code with `strix nodes add`"
            ) from None
        on_failure.pop_all()
    return Paired(secured.peer_id, channel)


async def _receive(channel: Channel) -> bytes:
    kind, payload = await channel.receive_frame() or (None, b"")
    if kind == frames.MESSAGE:
        frames.parse_message(payload)
    if kind != frames.DATA:
        raise frames.FrameError("the peer does not follow the pairing exchange")
    return payload
