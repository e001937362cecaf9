"""Joining with a code: the hub's open codes, and what both sides do once a code has held.

The hub gives its name, the node stores the hub and says so, and the hub stores the node. In that
order, the hub's first link is already let in.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from strixcore import clock, tasks
from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.results.nodes import Invitation, PendingNode
from strixcore.trust.codes import PairCode

from ..relaying import pairing
from ..relaying.account import Account
from .peers import Peer, Peers
from .remote import RemoteNode

_CLOSING_SECONDS = 15
_MOST_OPEN = 64
_log = logging.getLogger(__name__)


@dataclass
class _Invited:
    offer: pairing.OpenOffer
    settled: tasks.Latch = field(default_factory=tasks.Latch)
    outcome: RemoteNode | StrixError = field(
        default_factory=lambda: Unavailable("code_replaced", "a newer code was made for this name")
    )


class Invitations:
    def __init__(
        self, account: Account, hub_name: str, admit: Callable[[str, str], RemoteNode]
    ) -> None:
        self._account = account
        self._hub_name = hub_name
        self._admit = admit
        self._invited: dict[str, tuple[_Invited, tasks.Task[None]]] = {}

    def pending(self) -> list[PendingNode]:
        return [
            PendingNode(name=name, expires_at=clock.iso(invited.offer.expires_at))
            for name, (invited, _) in self._invited.items()
            if not invited.settled.fired
        ]

    async def invite(self, name: str) -> Invitation:
        """A new code for a name withdraws the one before."""
        if len(self.pending()) >= _MOST_OPEN:
            raise BadRequest("too_many_codes", f"{_MOST_OPEN} pair codes are open; wait a minute")
        invited = _Invited(offer := await pairing.offer(self._account))
        if older := self._invited.get(name):
            older[1].cancel()
        self._invited[name] = invited, tasks.Task(self._see_through(name, invited))
        return Invitation(
            name=name,
            code=str(offer.code),
            expires_at=clock.iso(offer.expires_at),
            command=f"strixd pair {offer.code}",
        )

    async def outcome(self, name: str) -> RemoteNode:
        if name not in self._invited:
            raise NotFound("no_code", f"no code is open for {name!r}; `strix nodes add` makes one")
        invited, _ = self._invited[name]
        await tasks.wait(invited.settled)
        if isinstance(invited.outcome, StrixError):
            raise invited.outcome
        return invited.outcome

    async def _see_through(self, name: str, invited: _Invited) -> None:
        try:
            invited.outcome = await self._welcome(name, await invited.offer.paired())
        except StrixError as error:
            _log.info("%s was not paired: %r", name, error.message[:200])
            invited.outcome = error
        finally:
            invited.settled.fire()
            # Whoever asked for the code may not be waiting yet.
            tasks.call_later(_CLOSING_SECONDS, lambda: self._forget(name, invited))

    async def _welcome(self, name: str, paired: pairing.Paired) -> RemoteNode:
        with contextlib.closing(paired.channel.stream), _closing_steps("node"):
            paired.channel.send({"name": self._hub_name})
            await paired.channel.receive()
            try:
                node = self._admit(name, paired.peer_id)
            except StrixError as error:
                paired.channel.send_error(error)
                raise
            paired.channel.send({})
            return node

    def _forget(self, name: str, invited: _Invited) -> None:
        if name in self._invited and self._invited[name][0] is invited:
            del self._invited[name]


async def accept(account: Account, peers: Peers, code: PairCode) -> Peer:
    """The node's side: let in the hub that shows this code."""
    peers.all()  # A damaged file is better found before the code is spent.
    paired = await pairing.redeem(account, code)
    known = peers.get(paired.peer_id)
    with contextlib.closing(paired.channel.stream), contextlib.ExitStack() as on_failure:
        with _closing_steps("hub"):
            peer = peers.add(paired.peer_id, str((await paired.channel.receive()).get("name", "")))
            if not known:
                on_failure.callback(peers.remove, peer.node_id)
            paired.channel.send({})
            await paired.channel.receive()
        on_failure.pop_all()
    return peer


@contextlib.contextmanager
def _closing_steps(other: str) -> Iterator[None]:
    try:
        with tasks.timeout(_CLOSING_SECONDS):
            yield
    except (ConnectionError, TimeoutError):
        raise Unavailable(
            "pairing_cut", f"the {other} broke off; get a new code with `strix nodes add`"
        ) from None
