"""What a live viewer is sent."""

from dataclasses import dataclass
from typing import Any

from .sessions import SessionView

Row = list[list[Any]]
"""Runs of cells: `[text, width]`, and for a styled one `foreground, background, attributes` too.

A colour is a palette index, `#rrggbb` or null. The attributes' bits, from the lowest, are bold,
dim, italic, underline, strike, reverse and hidden. A row that goes on in the next ends in `[]`.
"""


@dataclass(frozen=True, kw_only=True)
class SessionChanges:
    sessions: list[SessionView]
    """Those that are new or have changed. The first message has them all."""
    gone: list[str]


@dataclass(frozen=True, kw_only=True)
class Picture:
    cols: int
    rows: int
    changed: dict[str, Row]
    """By row number, those that differ from the last picture."""
    history: list[Row] | None
    """What has scrolled off the top, oldest first, if it was asked for."""
    has_history: bool
    cursor: list[int] | None
    """Row and column, or null while it is hidden."""
    title: str
    alt_screen: bool
    bracketed_paste: bool
    stale: bool


@dataclass(frozen=True, kw_only=True)
class PageLink:
    url: str
    """It opens the page once."""
    expires_at: str
