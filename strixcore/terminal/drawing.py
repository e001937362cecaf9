"""Text from output that moves between rows, by way of the emulator."""

from __future__ import annotations

import re
from collections import deque

from .emulator import Emulator
from .escapes import Joiner
from .pacing import Pace
from .passage import Passage
from .row import EARLIER

HISTORY_ROWS = 10_000

_PADDING = re.compile(r"(?<! ) ++\n")
_ERASE_HISTORY = b"\x1b[3J"


class Drawing:
    """A screen whose rows become passages as they scroll off its top."""

    def __init__(self, emulator: Emulator, shown: str, start: int) -> None:
        """`shown` is what the screen already holds, all of it written from `start` on."""
        self._emulator = emulator
        self._scrolled = 0
        self._progress = deque([(0, start)])
        """Rows scrolled off, and the offset at which that was so."""
        self._under_alt_screen = ""
        emulator.write(b"\x1bc" + _ERASE_HISTORY + shown.replace("\n", "\r\n").encode())

    @property
    def at_end(self) -> bool:
        """Whether nothing lies beyond the cursor, so that plain lines can take over."""
        emulator = self._emulator
        row, col = emulator.cursor
        return not (emulator.alt_screen or col or emulator.text(row, emulator.size[1]))

    @property
    def alt_screen(self) -> bool:
        return self._emulator.alt_screen

    def keep_main_screen(self) -> None:
        """Call this before a switch to the alternate screen hides it."""
        if not self.alt_screen:
            self._under_alt_screen = self._screen_text()

    async def write(self, output: bytes, end: int, pace: Pace) -> Passage:
        """Draw `output`, which ends at offset `end`. Returns what has scrolled off."""
        emulator, start, gone = self._emulator, self._progress[0][1], []
        # The erasing must not land inside a sequence that a slice has cut.
        joiner = Joiner(0)
        for piece in emulator.slices(output):
            emulator.write(joiner.join(piece, 0))
            if rows := emulator.history_rows:
                gone.append(self._rows_text(-rows, 0))
                emulator.write(_ERASE_HISTORY)
                self._scrolled += rows
            await pace.breathe()
        if self._scrolled > self._progress[-1][0]:
            self._progress.append((self._scrolled, end))
        # A row was not yet on the screen while more than a screenful lay above it.
        oldest = self._scrolled - emulator.size[1]
        while len(self._progress) > 1 and self._progress[1][0] <= oldest:
            self._progress.popleft()
        return Passage("".join(gone), start, end)

    def shown(self, end: int) -> Passage:
        """What is still on the screen."""
        text = self._screen_text()
        if self.alt_screen:
            main = self._under_alt_screen
            text = main + ("\n" if main and not main.endswith("\n") else "") + text
        return Passage(text, self._progress[0][1], end)

    def _screen_text(self) -> str:
        emulator = self._emulator
        row, rows = emulator.cursor[0], emulator.size[1]
        rest = _tidy(emulator.text(row, rows))
        return (self._rows_text(0, row) if row else "") + rest

    def _rows_text(self, first: int, stop: int) -> str:
        """The rows' text with each line's end, also where the last rows are blank."""
        emulator = self._emulator
        text = emulator.text(first, stop)
        lines = emulator.lines(first, stop)
        blank = next((count for count, line in enumerate(reversed(lines)) if line), len(lines))
        if not blank and emulator.wraps(stop - 1):
            return _tidy(text)
        text = text.rstrip(" \n")
        return _tidy(text) + "\n" * (blank + bool(text))


def _tidy(text: str) -> str:
    return _PADDING.sub("\n", text.replace(EARLIER, ""))
