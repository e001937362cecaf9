"""What has happened to sessions and nodes."""

from dataclasses import dataclass
from typing import Literal

EventKind = Literal[
    "started",
    "prompt",
    "question",
    "blocked",
    "done",
    "failed",
    "notice",
    "exited",
    "lost",
    "node_offline",
    "node_online",
]


@dataclass(frozen=True, kw_only=True)
class Event:
    kind: str
    """One of `EventKind`, or a kind that a newer node knows."""
    time: str
    node: str | None = None
    """The machine's name."""
    node_id: str | None = None
    uuid: str | None = None
    name: str | None = None
    message: str | None = None
    exit_code: int | None = None


@dataclass(frozen=True, kw_only=True)
class Events:
    events: list[Event]
    next: int
    """Pass it as `after` to go on."""
    missed: bool
    """The log no longer had some of the events since `after`."""
