"""The hub's stored list of nodes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from strixcore import stored
from strixcore.results.nodes import SshRoute


@dataclass(kw_only=True)
class NodeRecord:
    node_id: str
    name: str
    ssh: SshRoute | None = None
    """Without it, the node is met at the relay."""
    version: str | None = None
    os: str | None = None
    last_seen: float | None = None


@dataclass(frozen=True)
class _Roster:
    nodes: list[NodeRecord] = field(default_factory=list)


def load(path: Path) -> list[NodeRecord]:
    return (stored.load(path, _Roster) or _Roster()).nodes


def save(path: Path, records: list[NodeRecord]) -> None:
    stored.save(path, _Roster(records))
