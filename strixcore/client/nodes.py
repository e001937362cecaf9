"""The library's methods that add, list and remove machines."""

from __future__ import annotations

from ..formats.shapes import from_json
from ..results.nodes import Invitation, NodeList, NodeView, Removed
from .calls import Calls


class NodeCalls(Calls):
    def nodes(self) -> NodeList:
        """The paired machines, and the pair codes that are still open."""
        return self.typed(NodeList, "nodes_list")

    def add_node(self, name: str) -> Invitation:
        """Get a pair code. Run its `command` on the new machine, and see `await_node`."""
        return self.typed(Invitation, "nodes_add", name=name)

    def await_node(self, name: str) -> NodeView:
        """Wait until the code from `add_node` is redeemed. Raises once it is no longer good."""
        return self.typed(NodeView, "nodes_await", name=name)

    def withdraw_code(self, name: str) -> Removed:
        """End the open pair code for this name. `nodes().pending` lists them."""
        return self.typed(Removed, "nodes_withdraw", name=name)

    def add_ssh_node(
        self,
        name: str,
        destination: str,
        *,
        ssh_command: str | None = None,
        remote_command: str | None = None,
    ) -> NodeView:
        """Pair a machine that has strixd and that ssh reaches. ssh may prompt at the terminal."""
        from . import ssh

        route = ssh.route_to(destination, ssh_command, remote_command)
        return from_json(NodeView, ssh.add_node(self.call, name, route))

    def set_node(self, node: str, *, forward_agent: bool) -> NodeView:
        """With `forward_agent`, this hub's sessions on the node sign with your ssh agent."""
        return self.typed(NodeView, "nodes_set", nodeId=node, forwardAgent=forward_agent)

    def remove_node(self, node: str) -> Removed:
        """Forget a node, by name, id or id prefix. Its sessions go on there."""
        return self.typed(Removed, "nodes_remove", nodeId=node)
