"""Joining with a code: the hub's open codes, and what both sides do once a code has held.

The hub gives its name, the node stores the hub and says so, and the hub stores the node. In that
order, the hub's first link is already let in.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.formats import clock
from strixcore.results.nodes import Invitation, PendingNode
from strixcore.trust.codes import PairCode

from ..access.auditor import Auditor
from ..relaying import pairing
from ..relaying.account import Account
from .peers import Peer, Peers
from .remote import RemoteNode

_CLOSING_SECONDS = 15
_MOST_OPEN = 64
_log = logging.getLogger(__name__)


class _Withdrawn(Exception):
    pass


@dataclass
class _Invited:
    offer: pairing.OpenOffer
    caller: Caller
    until: tasks.Latch
    """Fires when whoever shows the code has left."""
    withdrawn: tasks.Latch = field(default_factory=tasks.Latch)
    settled: tasks.Latch = field(default_factory=tasks.Latch)
    outcome: RemoteNode | StrixError = field(
        default_factory=lambda: Unavailable(
            "code_withdrawn", "the pair code was withdrawn; get a new one"
        )
    )


class Invitations:
    def __init__(
        self,
        account: Account,
        hub_name: str,
        admit: Callable[[str, str], RemoteNode],
        auditor: Auditor,
        changed: tasks.Signal,
    ) -> None:
        self._account = account
        self._hub_name = hub_name
        self._admit = admit
        self._auditor = auditor
        self._changed = changed
        self._invited: dict[str, _Invited] = {}

    def pending(self) -> list[PendingNode]:
        return [
            PendingNode(
                name=name, expires_at=clock.iso(each.offer.expires_at), caller=each.caller.name
            )
            for name, each in self._invited.items()
            if not each.settled.fired
        ]

    async def invite(self, name: str, caller: Caller, until: tasks.Latch | None) -> Invitation:
        """A new code for a name withdraws the one before."""
        if len(self.pending()) >= _MOST_OPEN:
            raise BadRequest("too_many_codes", f"{_MOST_OPEN} pair codes are open; wait a minute")
        offer = await pairing.offer(self._account)
        if (older := self._invited.get(name)) and not older.settled.fired:
            older.outcome = Unavailable("code_replaced", "a newer code was made for this name")
            older.withdrawn.fire()
        invited = self._invited[name] = _Invited(offer, caller, until or tasks.Latch())
        tasks.Task(self._await_pairing(name, invited))
        self._changed.fire()
        return Invitation(
            name=name,
            code=str(offer.code),
            expires_at=clock.iso(offer.expires_at),
            command=f"strixd pair {offer.code}",
        )

    async def withdraw(self, name: str) -> None:
        invited = self._invited.get(name)
        if invited is None or invited.settled.fired:
            raise NotFound("no_code", f"no code is open for {name!r}; see `strix nodes list`")
        invited.withdrawn.fire()
        await tasks.wait(invited.settled)

    async def outcome(self, name: str) -> RemoteNode:
        if (invited := self._invited.get(name)) is None:
            raise NotFound("no_code", f"no code is open for {name!r}; `strix nodes add` makes one")
        await tasks.wait(invited.settled)
        if isinstance(invited.outcome, StrixError):
            raise invited.outcome
        return invited.outcome

    async def _await_pairing(self, name: str, invited: _Invited) -> None:
        """The audit log hears how each code ended, under the name of whoever asked for it."""
        record = partial(self._auditor.record_change, invited.caller, "nodes_pair", {"name": name})
        try:
            with contextlib.ExitStack() as conditions:
                for end in (invited.withdrawn, invited.until, invited.caller.revoked):
                    conditions.enter_context(tasks.unless(end, _Withdrawn))
                node = invited.outcome = await self._finish_pairing(
                    name, await invited.offer.paired()
                )
            record(node_id=node.node_id)
        except _Withdrawn:
            assert isinstance(invited.outcome, StrixError)
            record(error=invited.outcome)
        except StrixError as error:
            _log.info("%s was not paired: %r", name, error.message[:200])
            invited.outcome = error
            record(error=error)
        finally:
            invited.settled.fire()
            self._changed.fire()
            # Whoever asked for the code may not be waiting yet.
            tasks.call_later(_CLOSING_SECONDS, lambda: self._forget(name, invited))

    async def _finish_pairing(self, name: str, paired: pairing.Paired) -> RemoteNode:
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
        if self._invited.get(name) is invited:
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
