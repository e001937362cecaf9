"""Results about paired machines."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class NodeView:
    node_id: str
    name: str
    online: bool
    via: Literal["relay", "ssh"]
    version: str | None
    os: str | None
    last_seen: str | None
    rtt_ms: float | None
    last_error: str | None
    """Why it is offline."""
    forward_agent: bool = False


@dataclass(frozen=True, kw_only=True)
class PendingNode:
    name: str
    expires_at: str
    caller: str | None = None
    """Who asked for the code."""


@dataclass(frozen=True, kw_only=True)
class NodeList:
    nodes: list[NodeView]
    pending: list[PendingNode]


@dataclass(frozen=True, kw_only=True)
class MachineNames:
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class Invitation:
    name: str
    code: str
    expires_at: str
    command: str
    """What to run on the node."""


@dataclass(frozen=True)
class Removed:
    removed: bool = True


@dataclass(frozen=True, kw_only=True)
class HubIdentity:
    hub_id: str
    name: str
    """What nodes list this hub as."""


@dataclass(frozen=True, kw_only=True)
class SshRoute:
    """How the hub reaches a node without a relay."""

    destination: str
    ssh_command: list[str]
    remote_command: str
    """Shell text that runs strixd there."""
    cwd: str = "/"
    """What relative paths in `ssh_command` start from."""


@dataclass(frozen=True, kw_only=True)
class StrixdStatus:
    running: bool
    version: str
    pid: int
    foreground: bool
    """Whether it is the child of a terminal or a supervisor, and not detached."""
    node_id: str
    session_count: int
    connected_peers: list[str]
    relay: str | None
    email: str | None
    """Whom it is signed in as."""
    relay_online: bool
    relay_error: str | None
