"""A session's screen, kept by drawing its ring into an emulator when someone needs it."""

from __future__ import annotations

import math
import re

from strixcore.formats.timeline import Moment, read_moments
from strixcore.limits import KIB, SCROLLBACK_LINES
from strixcore.results.reading import Highlight, Position, Screen
from strixcore.ring import Ring

from .emulator import Emulator, new_emulator
from .modes import NO_MODES
from .pacing import Pace, TimeLimit
from .scanner import Scanner
from .styles import Run

_READ_BYTES = 64 * KIB
_TAIL_BYTES = 128 * KIB
_CLEARS_SCREEN = re.compile(rb"\x1b(?:c|\[2J|\[H\x1b\[J|\[\?1049h)")
_LEAVES_ALT_SCREEN = b"\x1b[?1049l"
_BEGINS_FRAME, _ENDS_FRAME = b"\x1b[?2026h", b"\x1b[?2026l"


_MOST_HIGHLIGHTS = 200


class Replay:
    """One task at a time may advance it. Cancelling that task leaves it fit to go on."""

    def __init__(self, ring: Ring, sizes_path: str, scanner: Scanner, emulator: Emulator) -> None:
        self.emulator = emulator
        self.drawn = 0
        """The offset that the screen stands at."""
        self.modes = NO_MODES
        """As they were there. Whoever advances it to be shown sets them."""
        self.unfinished = False
        """The last advance ran out of time."""
        self._ring = ring
        self._sizes_path = sizes_path
        self._scanner = scanner
        self._sizes_taken = 0
        self._doubted: set[bool] = set()
        """The screens, by `alt_screen`, that lost output and have not been cleared since."""

    @classmethod
    async def start(
        cls, ring: Ring, sizes_path: str, scanner: Scanner, size: tuple[int, int]
    ) -> Replay:
        return cls(ring, sizes_path, scanner, await new_emulator(size, SCROLLBACK_LINES))

    @property
    def stale(self) -> bool:
        return self.unfinished or self.emulator.alt_screen in self._doubted

    async def advance(self, end: int, deadline: float = math.inf) -> None:
        """Draw up to `end`; further, if a flood has overwritten everything before it."""
        pace, limit, began = Pace(), TimeLimit(deadline), self.drawn
        sizes = read_moments(self._sizes_path)
        self._resize(sizes)
        lapped = self.unfinished = False
        while self.drawn < end and not self.unfinished:
            next_size = sizes[self._sizes_taken : self._sizes_taken + 1]
            stop = min(end, self.drawn + _READ_BYTES, *(moment.offset for moment in next_size))
            chunk = self._ring.read(self.drawn, stop - self.drawn)
            if chunk.dropped_before:
                start = chunk.cursor
                if lapped or start >= end:
                    # The writer is outrunning us, so only the newest output can be drawn whole.
                    newest = self._ring.extent().end
                    start = max(start, newest - _TAIL_BYTES)
                    end = self._end_of_frames(start, newest)
                lapped = True
                self._start_over(began := start)
            else:
                await self._draw(chunk.data, pace, limit, began)
            self._resize(sizes)

    def _end_of_frames(self, start: int, end: int) -> int:
        """As `end`, but not inside a frame that follows a whole one. The scanner is behind."""
        chunk = self._ring.read(start, end - start)
        ended = chunk.data.rfind(_ENDS_FRAME)
        begun = chunk.data.find(_BEGINS_FRAME, ended) if ended >= 0 else -1
        return end if begun < 0 else chunk.cursor + begun

    async def _draw(self, data: bytes, pace: Pace, limit: TimeLimit, began: int) -> None:
        clears = self._doubted and b"\x1b" in data and _CLEARS_SCREEN.search(data)
        for piece in self.emulator.slices(data):
            if limit.is_over(self.drawn - began):
                self.unfinished = True
                return
            self.emulator.write(piece)
            self.drawn += len(piece)
            if clears and _CLEARS_SCREEN.search(piece) and _LEAVES_ALT_SCREEN not in piece:
                self._doubted.discard(self.emulator.alt_screen)
            await pace.breathe()

    def _start_over(self, start: int) -> None:
        scanner, modes = self._scanner, self._scanner.modes
        in_alt_screen = modes.alt_screen and scanner.alt_since <= start
        self.emulator.write(
            b"\x18\x1bc"
            + modes.layout_sequence()
            + b"\x1b[?1049h" * in_alt_screen
            + b"\x1b[?25l" * scanner.cursor_hidden
        )
        self.drawn = start
        self._doubted = {False, True}

    def _resize(self, sizes: list[Moment]) -> None:
        self._sizes_taken = min(self._sizes_taken, len(sizes))
        due = [moment for moment in sizes[self._sizes_taken :] if moment.offset <= self.drawn]
        if due:
            self.emulator.resize((due[-1].cols, due[-1].rows))
            self._sizes_taken += len(due)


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
