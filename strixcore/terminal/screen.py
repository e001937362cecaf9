"""What an emulator shows, as a result."""

from __future__ import annotations

from ..results.reading import Highlight, Position, Screen
from .pacing import Pace
from .replay import Replay
from .styles import Run

_MOST_HIGHLIGHTS = 200


async def describe(replay: Replay, scrollback: int) -> Screen:
    emulator, pace = replay.emulator, Pace()
    cols, rows = emulator.size
    highlights: list[Highlight] = []
    for row, runs in enumerate(emulator.styled_rows()):
        highlights += _highlights(row, runs)
        if len(highlights) >= _MOST_HIGHLIGHTS:
            break
        await pace.breathe()
    return Screen(
        lines=emulator.lines(0, rows),
        history=emulator.lines(-min(scrollback, emulator.history_rows), 0),
        cursor=Position(*emulator.cursor),
        cols=cols,
        rows=rows,
        alt_screen=emulator.alt_screen,
        title=replay.modes.title,
        highlights=highlights[:_MOST_HIGHLIGHTS],
        stale=replay.stale,
        next_cursor=replay.drawn,
    )


def _highlights(row: int, runs: list[Run]) -> list[Highlight]:
    found: list[Highlight] = []
    for run in runs:
        if style := "reverse" if run.style.reverse else "dim" if run.style.dim else None:
            col, text = run.col, run.text
            if found and (found[-1].style, found[-1].end_col) == (style, col):
                joined = found.pop()
                col, text = joined.col, joined.text + text
            end_col = run.col + run.width
            found.append(Highlight(row=row, col=col, end_col=end_col, style=style, text=text))
    return found
