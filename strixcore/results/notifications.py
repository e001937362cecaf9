"""Results about the targets that notifications go to."""

from dataclasses import dataclass
from typing import Literal

from .events import EventKind

TargetType = Literal["url", "command", "desktop"]
DEFAULT_KINDS: tuple[EventKind, ...] = ("blocked", "question", "done", "failed", "node_offline")


@dataclass(frozen=True, kw_only=True)
class NotifyTarget:
    name: str
    type: TargetType
    detail: str | None
    """The command, or a URL's scheme. The rest of a URL is a secret, and is never given back."""
    kinds: list[str]
    with_text: bool
    """It is told a session's message too."""
    pending: int
    """The events that wait for their few seconds, or for another try."""
    last_sent_at: str | None
    last_error: str | None
    """Why the last try failed. None once one has worked."""


@dataclass(frozen=True)
class NotifyTargets:
    targets: list[NotifyTarget]
