"""Who is paired: a node's hubs in `peers.json`, and a hub's nodes in `nodes.json`."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from strixcore.errors import BadRequest, NotFound
from strixcore.formats import clock, stored
from strixcore.limits import ID_PREFIX_CHARS, NODE_NAME_CHARS
from strixcore.results.nodes import SshRoute

_DEVICE_ID = re.compile("[a-z2-7]{26}")


@dataclass(frozen=True, kw_only=True)
class Peer:
    node_id: str
    name: str = ""
    paired_at: str | None = None


@dataclass(frozen=True)
class _PeersFile:
    peers: list[Peer] = field(default_factory=list)


class Peers:
    """The hubs that may use this node. Nothing else grants a shell.

    Every question reads the file, so the `strixd` command and the daemon cannot disagree.
    """

    def __init__(self, home: Path) -> None:
        self._path = home / "peers.json"

    def all(self) -> list[Peer]:
        return (stored.load(self._path, _PeersFile) or _PeersFile()).peers

    def get(self, hub_id: str) -> Peer | None:
        return next((peer for peer in self.all() if peer.node_id.lower() == hub_id), None)

    def add(self, hub_id: str, name: str) -> Peer:
        if not _DEVICE_ID.fullmatch(hub_id):
            raise BadRequest("bad_id", f"{hub_id[:80]!r} is not a hub's id")
        peer = Peer(node_id=hub_id, name=name[:NODE_NAME_CHARS], paired_at=clock.iso(time.time()))
        with self._editing() as peers:
            peers[:] = [*(other for other in peers if other.node_id.lower() != hub_id), peer]
        return peer

    def remove(self, reference: str) -> Peer:
        """By id, id prefix or name."""
        prefix = reference.lower() if len(reference) >= ID_PREFIX_CHARS else None
        with self._editing() as peers:
            found = [peer for peer in peers if reference and peer.name == reference] or [
                peer for peer in peers if prefix and peer.node_id.lower().startswith(prefix)
            ]
            ids = sorted({peer.node_id.lower() for peer in found})
            if not ids:
                raise NotFound(
                    "peer_not_found", f"no peer fits {reference!r}; `strixd peers list` shows them"
                )
            if len(ids) > 1:
                raise BadRequest(
                    "ambiguous_peer", f"{reference!r} fits {', '.join(ids)}; give more of the id"
                )
            peers[:] = [peer for peer in peers if peer.node_id.lower() not in ids]
        return found[0]

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[Peer]]:
        with stored.locked(self._path):
            peers = self.all()
            yield peers
            stored.save(self._path, _PeersFile(peers), mode=0o644)


@dataclass(kw_only=True)
class NodeRecord:
    node_id: str
    name: str
    ssh: SshRoute | None = None
    """Without it, the node is reached through the relay."""
    version: str | None = None
    os: str | None = None
    wsl: bool = False
    last_seen: float | None = None
    forward_agent: bool = False


@dataclass(frozen=True)
class _NodesFile:
    nodes: list[NodeRecord] = field(default_factory=list)


def load_nodes(path: Path) -> list[NodeRecord]:
    return (stored.load(path, _NodesFile) or _NodesFile()).nodes


def save_nodes(path: Path, records: list[NodeRecord]) -> None:
    stored.save(path, _NodesFile(records))
