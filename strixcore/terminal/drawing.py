"""Text from output that moves between rows, by way of the emulator."""

from __future__ import annotations

import math
import re
from collections import deque

from .emulator import Emulator
from .escapes import Joiner
from .pacing import Pace
from .row import EARLIER
from .text_span import TextSpan

HISTORY_ROWS = 10_000

_PADDING = re.compile(r"(?<! ) ++\n")
_ERASE_HISTORY = b"\x1b[3J"
_BLANK = b"\x1b[H\x1b[J" + _ERASE_HISTORY


class Drawing:
    """A screen whose rows become text as they scroll off its top."""

    def __init__(self, emulator: Emulator, start: int) -> None:
        """Begin on a cleared screen, at offset `start`. Modes and the saved cursor stay."""
        self._emulator = emulator
        self._scrolled = 0
        self._progress = deque([(0, start)])
        """Rows scrolled off, and the offset at which that was so."""
        self._under_alt_screen = ""
        self._rows_above = emulator.cursor[0]
        """Rows at the top that lie before the text. They count only if something is drawn there."""

    def restore(self, shown: str, row: int | None, margins: bytes) -> None:
        """Put text on the screen so that it ends in `row`, if that is known."""
        emulator, output = self._emulator, shown.replace("\n", "\r\n").encode()
        emulator.write(_BLANK + output)
        self._rows_above = max(0, (row or 0) - emulator.cursor[0])
        if self._rows_above:
            emulator.write(_BLANK + b"\n" * self._rows_above + output)
        if margins and row is not None:
            lowest, col = emulator.cursor
            scroll = b"\x1b[%dH" % emulator.size[1] + b"\n" * (lowest - row)
            emulator.write(scroll + margins + b"\x1b[%d;%dH" % (row + 1, col + 1))

    @property
    def at_end(self) -> bool:
        """Whether nothing lies beyond the cursor, so that plain lines can take over."""
        emulator = self._emulator
        row, col = emulator.cursor
        if emulator.alt_screen or col or emulator.text(row, emulator.size[1]):
            return False
        return emulator.prints_plainly

    @property
    def at_bottom(self) -> bool:
        return self._emulator.cursor[0] == self._emulator.size[1] - 1

    @property
    def alt_screen(self) -> bool:
        return self._emulator.alt_screen

    def keep_main_screen(self) -> None:
        """Call this before a switch to the alternate screen hides it."""
        if not self.alt_screen:
            self._under_alt_screen = self._screen_text()

    async def write(self, output: bytes, end: int, pace: Pace) -> TextSpan:
        """Draw `output`, which ends at offset `end`. Returns what has scrolled off."""
        emulator, start, gone = self._emulator, self._progress[0][1], []
        # The erasing must not land inside a sequence that a slice has cut.
        joiner = Joiner(0)
        for piece in emulator.slices(output):
            emulator.write(joiner.join(piece, 0))
            if rows := emulator.history_rows:
                gone.append(self._without_rows_above(self._rows_text(-rows, 0)))
                self._rows_above = max(0, self._rows_above - rows)
                emulator.write(_ERASE_HISTORY)
                self._scrolled += rows
            await pace.breathe()
        if self._scrolled > self._progress[-1][0]:
            self._progress.append((self._scrolled, end))
        # A row was not yet on the screen while more than a screenful lay above it.
        oldest = self._scrolled - emulator.size[1]
        while len(self._progress) > 1 and self._progress[1][0] <= oldest:
            self._progress.popleft()
        return TextSpan("".join(gone), start, end)

    def shown(self, end: int) -> TextSpan:
        """What is still on the screen."""
        text = self._screen_text()
        if self.alt_screen:
            main = self._under_alt_screen
            text = main + ("\n" if main and not main.endswith("\n") else "") + text
        return TextSpan(text, self._progress[0][1], end)

    def _screen_text(self) -> str:
        emulator = self._emulator
        row, rows = emulator.cursor[0], emulator.size[1]
        rest = _tidy(emulator.text(row, rows))
        text = (self._rows_text(0, row) if row else "") + rest
        return text if self.alt_screen else self._without_rows_above(text)

    def _without_rows_above(self, text: str) -> str:
        kept, at, rows = [], 0, self._rows_above
        while rows > 0 and (stop := text.find("\n", at) + 1):
            if stop - at > 1:
                kept.append(text[at:stop])
            rows -= max(1, math.ceil((stop - at - 1) / self._emulator.size[0]))
            at = stop
        return "".join(kept) + text[at:]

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
