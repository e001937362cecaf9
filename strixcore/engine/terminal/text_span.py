"""A stretch of text, and the way back from a place in it to an offset in the output."""

from __future__ import annotations

from typing import NamedTuple

from .escapes import whole_length
from .row import Row


class TextSpan(NamedTuple):
    """Text that was written between the offsets `start` and `end`."""

    text: str
    start: int
    end: int
    output: bytes = b""
    """The bytes that end at `end`."""
    row: Row | None = None
    """The row as `output` found it. None if an emulator drew the text."""

    def offset_before(self, index: int) -> int:
        """An offset from which a read gives all of `text[index:]`."""
        if self.row is None or index == 0:
            return self.start
        return self._offset(self.row, index)

    def offset_after(self, index: int) -> int:
        """An offset up to which a read gives all of `text[:index]`."""
        return self.end if self.row is None else self._offset(self.row, index)

    def _offset(self, row: Row, index: int) -> int:
        """Bisect for the shortest output that shows `text[:index]`, in linear time."""
        wanted, output = self.text[:index], self.output
        drawn, low, high = 0, -1, len(output)
        while high - low > 1:
            middle = (low + high) // 2
            piece = output[drawn:middle]
            piece = piece[: whole_length(piece)]
            trial = row.copy()
            done = trial.write(piece)
            if (done + trial.text()).startswith(wanted) or len(done) >= len(wanted):
                high = middle
            else:
                low, drawn, row, wanted = middle, drawn + len(piece), trial, wanted[len(done) :]
        return max(self.start, self.end - len(output) + high)
