"""Results about coding agents."""

from dataclasses import dataclass, field
from typing import Literal

AgentName = Literal["claude", "codex", "gemini", "opencode"]
TurnState = Literal[
    "idle", "working", "blocked", "done", "interrupted", "error", "exited", "unreachable"
]
RequestKind = Literal["permission", "question", "auth", "trust"]
Decision = Literal["allow", "deny"]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a blocked agent asks."""

    id: str
    kind: RequestKind
    message: str
    options: list[str] = field(default_factory=list)
    multiple: bool | None = None
    """True if several options may be chosen. Join them with commas."""


@dataclass(frozen=True, kw_only=True)
class Rest:
    """The end of an answer that did not fit."""

    chars: int
    after: str
    """Give it to `agents_wait`, for the same turn with the answer's next part."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    uuid: str
    name: str | None = None
    node: str | None = None
    node_id: str | None = None
    agent: str | None = None
    state: TurnState
    delivered: bool = False
    """The agent has acknowledged this turn's prompt."""
    answer: str | None = None
    omitted: Rest | None = None
    request: Request | None = None
    error: str | None = None
    worktree: str | None = None
    branch: str | None = None
    next: str | None = None
    """Pass it back as `after`, and no turn or request is given twice or missed."""
    hint: str | None = None
