"""Who is calling, and what they may do."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from strixcore.errors import Forbidden

from .dispatch.definition import Access, Spec
from .tasks import Latch


class Door(enum.Enum):
    """The way that a call came in."""

    SOCKET = "socket"
    MCP = "mcp"
    PAGE = "page"
    LINK = "link"


@dataclass(frozen=True)
class Grant:
    read_only: bool = False
    machines: frozenset[str | None] | None = None
    """The node ids in reach, with None for the hub's machine. Unset, it is all of them."""

    def reaches(self, node_id: str | None) -> bool:
        return self.machines is None or node_id in self.machines


@dataclass(frozen=True)
class Caller:
    name: str
    """For people: it shows as a session's writer and in the audit log."""
    door: Door
    grant: Grant = Grant()
    client: str = ""
    """A random id that tells an adopter's own input from everyone else's."""
    ssh_agent: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The environment of a caller on this machine. It may hold secrets, so nothing stores it."""
    revoked: Latch = field(default_factory=Latch, compare=False)
    """Fires when its token is revoked. Work that outlasts its call must stop then."""
    nested: bool = False
    """The call is a step of another, or of a tunnel, so observers do not hear of it."""

    def check_access(self, spec: Spec) -> None:
        if spec.access is Access.READ:
            return
        if spec.access is Access.OWNER and self.door is not Door.SOCKET:
            raise Forbidden("socket_only", f"{spec.name} is offered by the strix command alone")
        if self.grant.read_only:
            raise Forbidden("read_only", f"this token is read-only, and {spec.name} needs more")
        if spec.access is not Access.WRITE and self.grant.machines is not None:
            raise Forbidden("full_token_required", f"{spec.name} needs the token in mcp.token")

    def check_machine(self, node_id: str | None) -> None:
        if not self.grant.reaches(node_id):
            where = f"node {node_id}" if node_id else "the hub's machine"
            raise Forbidden(
                "node_not_allowed", f"this token does not reach {where}; pass a nodeId that it does"
            )
