"""Results of restoring sessions."""

from dataclasses import dataclass, field

from .sessions import SessionView


@dataclass(frozen=True, kw_only=True)
class Restored(SessionView):
    """The new session."""

    node: str | None = None
    restored_from: str
    """The old session, which keeps its output."""
    started: bool
    """False if an earlier restore had started it."""
    conversation: str | None = None
    """The id of the one that its agent resumes."""
    missing_variables: list[str] = field(default_factory=list)
    """The names of those that the old session was given, and that this one lacks."""
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class LostSession:
    uuid: str
    name: str | None = None
    node: str | None = None
    node_id: str | None = None
    exec_cmd: str | None = None
    reason: str | None = None
    """Why it was not restored."""


@dataclass(frozen=True, kw_only=True)
class LostSessions:
    sessions: list[LostSession]


@dataclass(frozen=True, kw_only=True)
class MissedNode:
    node: str
    node_id: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class RestoredAll:
    restored: list[Restored] = field(default_factory=list)
    skipped: list[LostSession] = field(default_factory=list)
    """Those that are restored only when they are named, or never."""
    failed: list[LostSession] = field(default_factory=list)
    missed_nodes: list[MissedNode] = field(default_factory=list)
    """Those that are offline or too old."""
