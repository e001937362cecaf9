"""Results about tokens, browsers and the audit log."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class TokenView:
    name: str
    read_only: bool
    nodes: list[str] | None
    """The ids of the nodes in reach, with `local` for the hub's machine. None means all."""
    created_at: str


@dataclass(frozen=True, kw_only=True)
class NewToken(TokenView):
    token: str
    """Given this once: the hub keeps only a hash."""


@dataclass(frozen=True)
class TokenList:
    tokens: list[TokenView]


@dataclass(frozen=True, kw_only=True)
class BrowserView:
    id: str
    name: str | None
    """What it says that it is, such as `Safari on iPhone`."""
    origin: str | None
    """The front that it came through. None for a tab on the hub's own port."""
    signed_in_at: str | None
    last_used_at: str | None
    expires_at: str


@dataclass(frozen=True, kw_only=True)
class BrowserList:
    browsers: list[BrowserView]
    """The last used first."""
    origins: list[str]
    """The fronts that the page is served to, on `port`."""
    port: int | None
    error: str | None
    """Why those are not as `settings.toml` says."""


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    number: int
    time: str
    caller: str
    door: str
    """How the call came in: `socket`, `mcp` or `page`."""
    operation: str
    node_id: str | None = None
    node: str | None = None
    """The node's name at the time."""
    uuid: str | None = None
    name: str | None = None
    """The session's name at the time."""
    arguments: dict[str, Any]
    """Typed input and other secrets stand here as `{"length": N}`."""
    outcome: str
    """`ok`, `started` (it was still going on), `refused`, `failed`, or `partial` for a fan-out."""
    error: str | None = None
    """The error's code."""
    skipped: int = 0
    """How many of this caller's refusals came too fast to be recorded, before this one."""


@dataclass(frozen=True, kw_only=True)
class AuditPage:
    entries: list[AuditEntry]
    """Oldest first."""
    last: int
    """Pass it as `after` to go on."""
