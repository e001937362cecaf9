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
_MARGINS = re.compile(rb"(\x1b\[[\d;]*+r)")
_ONE_MOVE = re.compile(rb"(?P<text>[^\x00-\x1f]{1,8})|\x1b\[[ -?]*+[@-~]|\x1b.|.", re.DOTALL)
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
        self._has_margins = True
        """False once the emulator is known to have none."""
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
        emulator, start = self._emulator, self._progress[0][1]
        gone: list[str] = []
        # The erasing must not land inside a sequence that a slice has cut.
        joiner = Joiner(0)
        for piece in emulator.slices(output):
            for part in _MARGINS.split(joiner.join(piece, 0)):
                gone += self._draw(part), self._take_history()
            await pace.breathe()
        if self._scrolled > self._progress[-1][0]:
            self._progress.append((self._scrolled, end))
        # A row was not yet on the screen while more than a screenful lay above it.
        oldest = self._scrolled - emulator.size[1]
        while len(self._progress) > 1 and self._progress[1][0] <= oldest:
            self._progress.popleft()
        return TextSpan("".join(gone), start, end)

    def _take_history(self) -> str:
        if not (rows := self._emulator.history_rows):
            return ""
        text = self._without_rows_above(self._rows_text(-rows, 0))
        self._emulator.write(_ERASE_HISTORY)
        self._scrolled += rows
        self._rows_above = max(0, self._rows_above - rows)
        return text

    def _draw(self, output: bytes) -> str:
        """Returns the rows that scrolled out below a fixed heading, which no history takes."""
        emulator, gone = self._emulator, []
        margins = emulator.margins if self._has_margins else b""
        self._has_margins = bool(margins or _MARGINS.match(output))
        top, bottom = (int(row) - 1 for row in margins[2:-1].split(b";")) if margins else (0, 0)
        if not top or emulator.alt_screen:
            emulator.write(output)
            return ""
        for move in _ONE_MOVE.finditer(output):
            row, col = emulator.cursor
            may_scroll = row == bottom and (
                move[0] == b"\n" or (move["text"] and col + len(move[0]) >= emulator.size[0])
            )
            first = self._rows_text(top, top + 1) if may_scroll else ""
            emulator.write(move[0])
            if first and (move[0] == b"\n" or emulator.cursor[1] < col):
                gone.append(first)
                self._scrolled += 1
        return "".join(gone)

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
