"""The hub's fleet: its nodes, how they come and go, and its account at a relay.

A hub that uses neither never loads the link or its cryptography.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, cast

from strixcore.engine import tasks
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import Access, Call
from strixcore.engine.dispatch.definition import Operation, Routed
from strixcore.engine.dispatch.nodes import find_node
from strixcore.engine.link import timing
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.ops.account import AccountSource
from strixcore.engine.ops.events import NodeFollower
from strixcore.engine.ops.nodes import Membership
from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.results.nodes import HubIdentity, Invitation, NodeList, NodeView, SshRoute

from ..access.auditor import Auditor
from ..daemon import Daemon
from .peers import NodeRecord, load_nodes, save_nodes
from .ssh_logins import Dials, SshAgent

if TYPE_CHECKING:
    from ..relaying.account import Account
    from .invitations import Invitations
    from .remote import LinkContext, RemoteNode

_SAVE_DELAY_SECONDS = 1
_log = logging.getLogger(__name__)


async def start(daemon: Daemon) -> None:
    daemon.dispatcher.services[AccountSource] = cache(lambda: _load_account(daemon))
    fleet = daemon.dispatcher.fleet = daemon.dispatcher.services[Membership] = Fleet(daemon)
    daemon.dispatcher.listeners.append(fleet.note_caller)
    daemon.process.stopping.listen(fleet.stop)
    try:
        fleet.load()
    except StrixError as error:
        _log.error("no node can be reached: %s", error.message)


def _load_account(daemon: Daemon) -> Account:
    from strixcore.trust.identity import Identity

    from ..relaying.account import Account

    account = Account(Identity(daemon.home / "hub.key"), daemon.home / "account.json")
    tasks.Task(account.keep_renewed())
    return account


class Fleet:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._path = daemon.folder / "nodes.json"
        self._nodes: dict[str, RemoteNode] = {}
        self.changed, self.codes_changed = tasks.Signal(), tasks.Signal()
        self._followers: dict[RemoteNode, tasks.Task[None]] = {}
        self._loaded = False
        self._save_due = False
        self._ssh_agent = SshAgent()
        self._invitations: Invitations | None = None

    def load(self) -> None:
        """Raises for as long as a file that it needs is damaged, so that none is overwritten."""
        if not self._loaded:
            self._set_nodes([self._link(record) for record in load_nodes(self._path)])
            self._loaded = True

    def nodes(self) -> Sequence[RemoteNode]:
        return list(self._nodes.values())

    def listing(self) -> NodeList:
        self.load()
        return NodeList(
            nodes=[node.view() for node in self._nodes.values()],
            pending=self._invitations.pending() if self._invitations else [],
        )

    def identity(self) -> HubIdentity:
        return HubIdentity(hub_id=self._context.identity.id, name=os.uname().nodename)

    def check_name_free(self, name: str, destination: str | None = None) -> None:
        """Adding a node again by the same ssh destination is how its pairing is mended."""
        self.load()
        for node in self._nodes.values():
            route = node.record.ssh
            if node.name == name and not (route and route.destination == destination):
                raise BadRequest(
                    "name_taken",
                    f"a node is already called {name!r}; pick another name, or remove that one",
                )

    async def invite(
        self, name: str, caller: Caller, until: tasks.Latch | None = None
    ) -> Invitation:
        self.check_name_free(name)
        return await self._open_invitations().invite(name, caller, until)

    async def withdraw(self, name: str) -> None:
        await self._open_invitations().withdraw(name)

    async def await_invited(self, name: str) -> NodeView:
        node = await self._open_invitations().outcome(name)
        # It is paired even if its strixd is not up yet.
        if not node.online:
            await tasks.wait(node.changed, deadline=tasks.now() + self._context.timing.retry)
        return node.view()

    async def enrol(self, name: str, node_id: str, route: SshRoute) -> NodeView:
        self.check_name_free(name, route.destination)
        # A node takes one link from each hub, so the old one would push the new one out.
        if old := self._nodes.get(node_id):
            old.close("it is being added again")
        node = self._link(NodeRecord(node_id=node_id, name=name, ssh=route))
        try:
            await tasks.wait(node.changed, node.failed)
            if not node.online:
                raise Unavailable(
                    "cannot_link",
                    f"the hub cannot reach {route.destination}: {node.last_error}; it runs ssh "
                    "with no prompts, so it needs a key (ssh-copy-id) that is unlocked or in "
                    "your agent",
                )
            self.check_name_free(name, route.destination)
            self._admit(node)
        except BaseException:
            node.close("it was not added")
            if old and self._nodes.get(node_id) is old:
                again = self._link(old.record)
                self._set_nodes([again if each is old else each for each in self.nodes()])
            raise
        return node.view()

    def remove(self, reference: str) -> None:
        self.load()
        node = find_node(self.nodes(), reference)
        if node is None:
            raise BadRequest("bad_argument", "name a paired node; the hub's own machine stays")
        self._keep([other for other in self._nodes.values() if other is not node])

    def forwarding_agent(self) -> set[str]:
        return {node.node_id for node in self._nodes.values() if node.record.forward_agent}

    def set_forward_agent(self, node_id: str, forward: bool) -> None:
        record = self._nodes[node_id].record
        before, record.forward_agent = record.forward_agent, forward
        try:
            save_nodes(self._path, [node.record for node in self._nodes.values()])
        except StrixError:
            record.forward_agent = before
            raise

    def note_caller(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """Learn the caller's ssh agent, and whether it asks for one node.

        A page and a watcher read by themselves, and a fleet-wide call names no node.
        """
        if outcome is not None:
            return
        if caller.ssh_agent:
            self._ssh_agent.use(caller.ssh_agent)
        watches = operation.spec.streams and operation.spec.access is Access.READ
        asks = not caller.front_end.live_view and not watches
        if asks and isinstance(operation, Routed) and operation.node_id in self._nodes:
            self._nodes[operation.node_id].ask_for()

    def stop(self) -> None:
        for follower in self._followers.values():
            follower.cancel()
        for node in self._nodes.values():
            node.close("the hub is stopping")
        if self._save_due:
            self._save_last_seen()

    @cached_property
    def _context(self) -> LinkContext:
        from strixcore.trust.identity import Identity

        from .remote import LinkContext

        identity = Identity(self._daemon.home / "hub.key")
        times = timing.configured()
        return LinkContext(
            identity, times, self._dial, self._save_soon, self._ssh_agent, Dials(times)
        )

    @cached_property
    def _account(self) -> Account:
        account = cast("Account", self._daemon.dispatcher.service(AccountSource)())

        def retry_at_each_change() -> None:
            self._retry_all()
            account.changed.listen(retry_at_each_change)

        account.changed.listen(retry_at_each_change)
        return account

    def _retry_all(self) -> None:
        for node in self._nodes.values():
            node.retry_soon()

    def _link(self, record: NodeRecord) -> RemoteNode:
        from .remote import RemoteNode

        return RemoteNode(record, self._context)

    async def _dial(self, record: NodeRecord, hold: float) -> ByteStream:
        if record.ssh:
            from . import ssh

            return await ssh.dial(record.ssh, self._ssh_agent)
        from ..relaying import peer_streams

        return await peer_streams.dial(self._account, record.node_id, wait=hold, for_tls=True)

    def _open_invitations(self) -> Invitations:
        if self._invitations is None:
            from .invitations import Invitations

            name, auditor = self.identity().name, self._daemon.dispatcher.service(Auditor)
            self._invitations = Invitations(
                self._account, name, self._admit_invited, auditor, self.codes_changed
            )
        return self._invitations

    def _admit_invited(self, name: str, node_id: str) -> RemoteNode:
        self.check_name_free(name)
        node = self._link(NodeRecord(node_id=node_id, name=name))
        try:
            self._admit(node)
        except StrixError:
            node.close("it was not added")
            raise
        return node

    def _admit(self, node: RemoteNode) -> None:
        node.record.forward_agent = node.node_id in self.forwarding_agent()
        others = [
            other
            for other in self._nodes.values()
            if other.node_id != node.node_id and other.name != node.name
        ]
        self._keep([*others, node])

    def _keep(self, nodes: list[RemoteNode]) -> None:
        save_nodes(self._path, [node.record for node in nodes])
        before = self._nodes
        self._set_nodes(nodes)
        for node in before.values():
            if node not in nodes:
                node.close("it was removed from this hub")

    def _set_nodes(self, nodes: list[RemoteNode]) -> None:
        self._nodes = {node.node_id: node for node in nodes}
        for gone in self._followers.keys() - set(nodes):
            self._followers.pop(gone).cancel()
        call = Call(self._daemon.dispatcher, Caller("events", SOCKET))
        for new in set(nodes) - self._followers.keys():
            self._followers[new] = tasks.Task(NodeFollower(call, new).run())
        self.changed.fire()

    def _save_soon(self) -> None:
        if not self._save_due:
            self._save_due = True
            tasks.call_later(_SAVE_DELAY_SECONDS, self._save_last_seen)

    def _save_last_seen(self) -> None:
        self._save_due = False
        try:
            save_nodes(self._path, [node.record for node in self._nodes.values()])
        except StrixError as error:
            _log.warning("cannot store when nodes were seen: %s", error.message)
