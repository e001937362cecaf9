"""A session's screen as styled rows, for a viewer that is sent only what has changed."""

from __future__ import annotations

from typing import NamedTuple

from .pacing import Pace
from .styles import Run
from .terminal import Terminal


class Update(NamedTuple):
    rows: dict[int, list[Run]]
    """The rows that differ from the last update: all of them at first, and after a resize."""
    size: tuple[int, int]
    cursor: tuple[int, int] | None
    """Row and column, or None while it is hidden."""
    title: str
    stale: bool


class RowFeed:
    """One viewer's picture of one session."""

    def __init__(self) -> None:
        self._rows: list[list[Run]] = []
        self._last: Update | None = None

    async def update(self, terminal: Terminal) -> Update | None:
        """What the viewer lacks, or None if that is nothing."""
        async with terminal.drawn() as replay:
            emulator, pace, rows = replay.emulator, Pace(), []
            for runs in emulator.styled_rows():
                rows.append(runs)
                await pace.breathe()
            cursor = emulator.cursor if emulator.cursor_visible else None
            now = Update({}, emulator.size, cursor, emulator.title, replay.stale)
        last, before = self._last, self._rows
        self._last, self._rows = now, rows
        resized = last is None or last.size != now.size
        changed = {row: runs for row, runs in enumerate(rows) if resized or runs != before[row]}
        return now._replace(rows=changed) if changed or now != last else None
