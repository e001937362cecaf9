"""Who is calling, and what they may do."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from strixcore.errors import Forbidden

from .tasks import Latch


class Access(enum.Enum):
    """The least that a caller needs."""

    READ = enum.auto()
    """Any token. The operation changes nothing, so it is safe to repeat."""
    WRITE = enum.auto()
    """A token that is not read-only."""
    ADMIN = enum.auto()
    """The full token."""
    OWNER = enum.auto()
    """The Unix socket."""


@dataclass(frozen=True)
class FrontEnd:
    """A way in. Each front end describes itself with one of these; the core has no list of them."""

    name: str
    """For the audit log."""
    is_owner: bool = False
    """Its callers have proved to be the account's owner."""
    is_link: bool = False
    """Its calls come from a hub on another machine."""
    longest_wait_ms: int | None = None
    """Its clients give up on a call soon after this."""
    long_lived: bool = False
    """Its process may be days old, and the variables that it sends with it."""
    live_view: bool = False
    """It reads by itself for as long as it is open, and sends each key in a call of its own."""


SOCKET = FrontEnd("socket", is_owner=True)
"""The daemon's Unix socket, and what the daemon does by itself."""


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
    front_end: FrontEnd
    grant: Grant = Grant()
    client: str = ""
    """A random id that tells an adopter's own input from everyone else's."""
    hub_id: str | None = None
    """On a node, the hub whose link the call came by."""
    link_closed: Latch | None = field(default=None, compare=False)
    """On a node, it fires when that link ends."""
    ssh_agent: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The environment of a caller on this machine. It may hold secrets, so nothing stores it."""
    revoked: Latch = field(default_factory=Latch, compare=False)
    """Fires when its token is revoked. Work that outlasts its call must stop then."""
    nested: bool = False
    """The call is a step of another, or of a tunnel, so listeners do not hear of it."""

    @property
    def is_cut_off(self) -> bool:
        return self.link_closed is not None and self.link_closed.fired

    def check_access(self, access: Access, operation: str) -> None:
        if access is Access.READ:
            return
        if access is Access.OWNER and not self.front_end.is_owner:
            raise Forbidden("socket_only", f"{operation} is offered by the strix command alone")
        if self.grant.read_only:
            raise Forbidden("read_only", f"this token is read-only, and {operation} needs more")
        if access is not Access.WRITE and self.grant.machines is not None:
            raise Forbidden("full_token_required", f"{operation} needs the token in mcp.token")

    def check_machine(self, node_id: str | None) -> None:
        if not self.grant.reaches(node_id):
            where = f"node {node_id}" if node_id else "the hub's machine"
            raise Forbidden(
                "node_not_allowed", f"this token does not reach {where}; pass a nodeId that it does"
            )
