"""Operations that add, list and remove paired machines."""

from __future__ import annotations

from typing import Protocol

from strixcore.errors import BadRequest, NotFound, StrixError
from strixcore.formats.shapes import to_json
from strixcore.home import needs_hub
from strixcore.limits import NODE_NAME_CHARS
from strixcore.results.nodes import (
    HubIdentity,
    Invitation,
    MachineNames,
    NodeList,
    NodeView,
    Removed,
    SshRoute,
)

from .. import tasks
from ..caller import Caller
from ..dispatch import Access, Call, OnHub, arg, operation
from ..dispatch.nodes import LOCAL, predates, too_old
from .listening import WAY_BACK_SINCE


class Membership(Protocol):
    """Which machines belong to the fleet."""

    codes_changed: tasks.Signal

    def listing(self) -> NodeList: ...

    def identity(self) -> HubIdentity: ...

    async def invite(
        self, name: str, caller: Caller, until: tasks.Latch | None = None
    ) -> Invitation:
        """The code is withdrawn when `until` fires, or when the caller's token is revoked."""

    async def withdraw(self, name: str) -> None: ...

    async def await_invited(self, name: str) -> NodeView: ...

    async def enrol(self, name: str, node_id: str, route: SshRoute) -> NodeView: ...

    def check_name_free(self, name: str, destination: str | None = None) -> None: ...

    def remove(self, reference: str) -> None: ...

    def forwarding_agent(self) -> set[str]:
        """The ids of the nodes that get the owner's ssh agent."""

    def set_forward_agent(self, node_id: str, forward: bool) -> None: ...


class AgentForwarding(Protocol):
    async def set(self, node_id: str, forward: bool) -> None:
        """Store the choice, and return once a node that is online has followed it."""


@operation("nodes_list", access=Access.READ, hub_only=True)
class List(OnHub[NodeList]):
    """Paired machines, whether each is online and if not why, and pair codes still open."""

    async def run(self, call: Call) -> NodeList:
        everything, grant = call.service(Membership).listing(), call.caller.grant
        return NodeList(
            nodes=[node for node in everything.nodes if grant.reaches(node.node_id)],
            pending=everything.pending if grant.machines is None else [],
        )


@operation("nodes_resolve", access=Access.READ, tool=False)
class Resolve(OnHub[MachineNames]):
    """The machines that these mean, each once. What fits none stays, to fail when it is used."""

    node_ids: list[str] = arg('Node ids, id prefixes or names. "*" is every node.')

    async def run(self, call: Call) -> MachineNames:
        names = []
        for reference in expand_nodes(call, self.node_ids):
            try:
                node = call.machine(reference)
            except StrixError:
                names.append(reference)
            else:
                names.append(node.name if node else LOCAL)
        return MachineNames(names=list(dict.fromkeys(names)))


def expand_nodes(call: Call, references: list[str]) -> list[str]:
    """With every node in the caller's reach in place of the first `*`."""
    if "*" not in references:
        return references
    if not call.dispatcher.fleet:
        raise needs_hub("naming a machine")
    call.dispatcher.fleet.load()
    every = [node.node_id for node in call.nodes() if call.caller.grant.reaches(node.node_id)]
    at, named = references.index("*"), [each for each in references if each != "*"]
    if not (every or named):
        raise BadRequest("no_nodes", "no node is paired; `strix nodes add` pairs one")
    return [*named[:at], *every, *named[at:]]


@operation("nodes_add", access=Access.ADMIN, hub_only=True)
class Add(OnHub[Invitation]):
    """Get a 60 s pair code. Run `command` on the new machine; it then shows in nodes_list."""

    name: str = arg("3 characters or more.")

    async def run(self, call: Call) -> Invitation:
        return await call.service(Membership).invite(_checked(self.name), call.caller)


@operation("nodes_invite", access=Access.ADMIN, streams=True, hub_only=True)
class Invite(OnHub[None]):
    """As nodes_add and then nodes_await, with a code that is withdrawn if its caller leaves.

    It sends `{invitation}`, and then the node as `{result}`.
    """

    name: str = arg("3 characters or more.")

    async def run(self, call: Call) -> None:
        membership, channel, name = call.service(Membership), call.channel, _checked(self.name)
        left = tasks.Latch()
        try:
            with tasks.unless(channel.stream.hung_up):
                invitation = await membership.invite(name, call.caller, left)
                channel.send({"invitation": to_json(invitation)})
                channel.send_result(to_json(await membership.await_invited(name)))
        finally:
            left.fire()


@operation("nodes_withdraw", access=Access.ADMIN, tool=False, hub_only=True)
class Withdraw(OnHub[Removed]):
    """End a pair code that is still open. nodes_list has them, as `pending`."""

    name: str = arg("The name that the code was made for.")

    async def run(self, call: Call) -> Removed:
        await call.service(Membership).withdraw(_checked(self.name))
        return Removed()


@operation("nodes_remove", access=Access.ADMIN, hub_only=True)
class Remove(OnHub[Removed]):
    """Forget a node, and close its link and tunnels. Its sessions go on there."""

    node_id: str = arg("Node id, id prefix or name.")

    async def run(self, call: Call) -> Removed:
        call.service(Membership).remove(self.node_id)
        return Removed()


@operation("nodes_set", access=Access.OWNER, tool=False, hub_only=True)
class Set(OnHub[NodeView]):
    """Change a node's settings."""

    node_id: str = arg("Node id, id prefix or name.")
    forward_agent: bool = arg("Let this hub's sessions there sign with your ssh agent.")

    async def run(self, call: Call) -> NodeView:
        if (node := call.machine(self.node_id)) is None:
            raise BadRequest("bad_argument", "name a paired node; sessions here have your agent")
        if self.forward_agent and predates(node, WAY_BACK_SINCE):
            raise too_old(node, "--forward-agent")
        await call.service(AgentForwarding).set(node.node_id, self.forward_agent)
        for view in call.service(Membership).listing().nodes:
            if view.node_id == node.node_id:
                return view
        raise NotFound("node_not_found", f"{node.name} has just been removed; add it again")


@operation("nodes_await", access=Access.ADMIN, tool=False, changes=False, hub_only=True)
class Await(OnHub[NodeView]):
    """Wait until the code from nodes_add is redeemed, or is no longer good."""

    name: str = arg("The name that nodes_add was given.")

    async def run(self, call: Call) -> NodeView:
        return await call.service(Membership).await_invited(_checked(self.name))


@operation("nodes_prepare_ssh", access=Access.OWNER, tool=False, changes=False, hub_only=True)
class PrepareSsh(OnHub[HubIdentity]):
    """Check a new node's name, and give the identity that it must allow."""

    name: str = arg("3 characters or more.")
    destination: str = arg("As ssh takes it.")

    async def run(self, call: Call) -> HubIdentity:
        membership = call.service(Membership)
        membership.check_name_free(_checked(self.name), self.destination)
        return membership.identity()


@operation("nodes_add_ssh", access=Access.OWNER, tool=False, hub_only=True)
class AddSsh(OnHub[NodeView]):
    """Add a node that already allows this hub, once a link to it over ssh has worked."""

    name: str = arg("3 characters or more.")
    node_id: str = arg("The id that the node gave.")
    route: SshRoute = arg("How to reach it.")

    async def run(self, call: Call) -> NodeView:
        if not self.route.ssh_command:
            raise BadRequest("bad_argument", "route.sshCommand must name a program")
        return await call.service(Membership).enrol(_checked(self.name), self.node_id, self.route)


def _checked(name: str) -> str:
    name = name.strip()
    if not 3 <= len(name) <= NODE_NAME_CHARS:
        raise BadRequest("bad_name", f"a node's name takes 3 to {NODE_NAME_CHARS} characters")
    if name == LOCAL:
        raise BadRequest("bad_name", f"{LOCAL!r} means the hub's own machine; pick another name")
    if not name.isprintable() or {":", "/"} & set(name):
        raise BadRequest(
            "bad_name", "a node's name cannot hold control characters, or the : and / of NODE:PATH"
        )
    return name
