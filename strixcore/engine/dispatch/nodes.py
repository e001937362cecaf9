"""What the dispatcher needs of the fleet, and how a node is named."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol

from strixcore.errors import BadRequest, NotFound, Unavailable, did_you_mean
from strixcore.formats.shapes import JsonObject
from strixcore.limits import ID_PREFIX_CHARS

from .. import tasks
from ..link.channel import Channel

LOCAL = "local"


class NodeOffline(Unavailable):
    """The link is down, and the call did nothing."""


class Node(Protocol):
    @property
    def node_id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def online(self) -> bool: ...

    @property
    def version(self) -> str | None:
        """Its Strix, as last known."""

    @property
    def changed(self) -> tasks.Signal:
        """Fires when the node comes online, goes offline or is removed."""

    @property
    def failed(self) -> tasks.Signal:
        """Fires when a try at the link fails."""

    def ask_for(self) -> None:
        """Someone wants this very node, which is worth another login after ssh was refused."""

    async def call(self, request: JsonObject, *, changes: bool) -> JsonObject:
        """Get a request's result, across drops of the link. One that `changes` runs only once."""

    async def open(self, request: JsonObject) -> Channel:
        """Send a streaming request down a new stream."""


class Fleet(Protocol):
    @property
    def changed(self) -> tasks.Signal:
        """Fires when a node is added or removed."""

    def load(self) -> None:
        """Raises while the stored list of nodes is damaged, when `nodes` gives none."""

    def nodes(self) -> Sequence[Node]: ...


def no_answer(node: Node) -> NodeOffline:
    return NodeOffline("node_offline", f"node {node.name} did not answer; try again")


def predates(node: Node, version: str) -> bool:
    return node.version is not None and _numbers(node.version) < _numbers(version)


def too_old(node: Node, what: str) -> Unavailable:
    return Unavailable(
        "node_too_old",
        f"node {node.name} has Strix {node.version}, which lacks {what}; run `strix nodes update`",
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version[:40])[:3]]


def find_node(nodes: Sequence[Node], reference: str | None) -> Node | None:
    """The node with this id, name or id prefix, or None for the hub's own machine."""
    if not reference or reference == LOCAL:
        return None
    is_prefix = len(reference) >= ID_PREFIX_CHARS
    found = (
        [node for node in nodes if node.node_id == reference]
        or [node for node in nodes if node.name == reference]
        or [node for node in nodes if is_prefix and node.node_id.startswith(reference)]
    )
    if len(found) > 1:
        names = ", ".join(node.name for node in found[:10])
        raise BadRequest("ambiguous_node", f"{reference!r} fits {names}; give more of the id")
    if not found:
        hint = did_you_mean(reference, [node.name for node in nodes])
        raise NotFound(
            "node_not_found",
            f"no node is called {reference[:80]!r}{hint}; `strix nodes list` shows them",
        )
    return found[0]
