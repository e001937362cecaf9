"""Screens and search results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Position:
    row: int
    col: int


@dataclass(frozen=True, kw_only=True)
class Highlight:
    """Cells that stand out, from column `col` up to `end_col`."""

    row: int
    col: int
    end_col: int
    style: str
    """`reverse` or `dim`."""
    text: str


@dataclass(frozen=True, kw_only=True)
class Screen:
    lines: list[str]
    history: list[str]
    """Rows that have scrolled off the top, oldest first."""
    cursor: Position
    cols: int
    rows: int
    alt_screen: bool
    title: str
    highlights: list[Highlight]
    state: str = "running"
    stale: bool
    """It was rebuilt after lost output, and the program has not cleared it since."""
    next_cursor: int
    """The output offset that it shows."""


@dataclass(frozen=True, kw_only=True)
class Found:
    uuid: str
    node_id: str | None = None
    cursor: int
    """A read from here starts with `line`, or a little before it if it was redrawn."""
    line: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True, kw_only=True)
class Matches:
    matches: list[Found]
    truncated: bool
    """There are more matches, or time ran out before all output was searched."""
    dropped_before: int = 0
    """Bytes that were to be searched, and that the rings no longer had."""
