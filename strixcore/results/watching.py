"""What a live viewer is sent."""

from dataclasses import dataclass, field
from typing import Any

from .sessions import SessionView

Row = list[list[Any]]
"""Runs of cells: `[text, width]`, and for a styled one `foreground, background, attributes` too.

A colour is a palette index, `#rrggbb` or null. The attributes' bits, from the lowest, are bold,
dim, italic, underline, strike, reverse and hidden. A link's run has its http or https address
after them. A row that goes on in the next ends in `[]`.
"""


@dataclass(frozen=True, kw_only=True)
class SessionChanges:
    sessions: list[SessionView]
    """Those that are new or have changed. The first message has them all."""
    gone: list[str]


@dataclass(frozen=True, kw_only=True)
class Machine:
    node_id: str | None
    """Null for the hub's own."""
    name: str
    online: bool
    last_error: str | None = None
    """Why it is offline, or gives no list. While this is set, its sessions are as last known."""
    last_seen: str | None = None
    """Set while it is offline."""


@dataclass(frozen=True, kw_only=True)
class FleetChanges:
    """Either all the machines, as the first message has, or changes to one machine's sessions."""

    machines: list[Machine] | None = None
    node_id: str | None = None
    whole: bool = False
    """These sessions replace all that the machine had."""
    sessions: list[SessionView] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class HistoryPlace:
    """Where some rows lie among all that have left the screen. Numbers hold for one stream."""

    request: int
    first: int
    oldest: int
    stop: int
    """The number of the screen's top row."""


@dataclass(frozen=True, kw_only=True)
class Picture:
    cols: int
    rows: int
    changed: dict[str, Row]
    """By row number, those that differ from the last picture."""
    history: list[Row] | None
    """Rows that have left the screen, oldest first, if they were asked for."""
    place: HistoryPlace | None = None
    """Version 0.1 gives none, and always the last 1,000 rows."""
    has_history: bool
    cursor: list[int] | None
    """Row and column, or null while it is hidden."""
    title: str
    alt_screen: bool
    bracketed_paste: bool
    stale: bool
    mouse: int = 0
    """The mode by which the program has asked for the mouse: 9, 1000, 1002 or 1003."""
    extended_keys: bool = False
    """It has asked for kitty's keyboard protocol."""


@dataclass(frozen=True, kw_only=True)
class PageLink:
    url: str
    """It opens the page once."""
    expires_at: str
