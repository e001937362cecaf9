"""Results about tunnels."""

from dataclasses import dataclass
from typing import Literal

TunnelState = Literal["listening", "offline", "failed"]


@dataclass(frozen=True, kw_only=True)
class TunnelView:
    name: str
    kind: Literal["tcp", "unix"]
    local: str
    """`HOST:PORT`, or a socket's path."""
    remote: str
    node_id: str | None
    reverse: bool = False
    """The node listens at `remote`, and the hub dials `local`."""
    state: TunnelState
    """`offline`: its node is away. `failed` could not listen again after a restart."""
    connections: int
    """How many are open now."""
    bytes_in: int
    """From the node, since the hub started."""
    bytes_out: int
    last_error: str | None


@dataclass(frozen=True, kw_only=True)
class TunnelList:
    tunnels: list[TunnelView]
