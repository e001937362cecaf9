"""The end of a program's output, read roughly and at once, to tell a question from a prompt."""

from __future__ import annotations

import re
from typing import NamedTuple

from strixcore.limits import KIB
from strixcore.ring import Ring

from .escapes import OSC_BODY, STRING_BODY, whole_length
from .modes import Modes

# A screenful with its colours.
_READ_BYTES = 16 * KIB
_TEXT_BYTES = 2 * KIB
_LINES = 20
_FOCUS_REPORTS = 1004
_PLACES_CURSOR = re.compile(rb"\x1b\[(?:[\d;]*[Hf]|\d+d|2J)")
_TO_LINE_START = re.compile(rb"\x1b\[[01]?G")
_TO_ANOTHER_LINE = re.compile(rb"\x1b\[[\d;]*[ABEFHdf]")
_UNPRINTED = re.compile(
    rb"\x1b(?:\[[ -?]*+[@-~]|\]" + OSC_BODY + rb"|[PX^_]" + STRING_BODY + rb"|[ -/]*+[0-~])"
    rb"|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
)
_ERASED = re.compile(r"[^\x08]\x08")


class LastLines(NamedTuple):
    lines: tuple[str, ...] = ("",)
    cursor_hidden: bool = False
    painted: bool = False
    """It puts the cursor at places on the screen, as `top` does."""
    takes_screen: bool = False
    """It has set the terminal up as editors, pagers and agents' interfaces do."""
    new_line: bool = False
    """A line has ended since the last input."""
    takes_pastes: bool = False
    """It has asked for bracketed pastes, as a line editor does for as long as it reads."""

    @property
    def last(self) -> str:
        """Empty after a line's end."""
        return self.lines[-1]


def read_last_lines(
    ring: Ring, span: tuple[int, int, int], modes: Modes, cursor_hidden: bool
) -> LastLines:
    """`span` is where the program's output starts, where its last input was sent, and its end."""
    start, typed_at, end = span
    start = max(start, end - _READ_BYTES)
    data = ring.read(start, end - start).data if end > start else b""
    new_line = data.find(b"\n", max(0, typed_at - start)) >= 0
    painted = b"\x1b" in data and bool(_PLACES_CURSOR.search(data))
    data = data[-_TEXT_BYTES:]
    data = data[: whole_length(data)]
    if b"\x1b" in data:
        data = _TO_ANOTHER_LINE.sub(b"\n", _TO_LINE_START.sub(b"\r", data))
    rows = _UNPRINTED.sub(b"", data).decode(errors="replace").split("\n")[-_LINES:]
    return LastLines(
        tuple(_as_shown(row) for row in rows),
        cursor_hidden=cursor_hidden,
        painted=painted,
        takes_screen=modes.alt_screen
        or modes.application_cursor
        or _FOCUS_REPORTS in modes.changed,
        new_line=new_line,
        takes_pastes=modes.bracketed_paste,
    )


def _as_shown(row: str) -> str:
    row = row.rstrip("\r").rpartition("\r")[2]
    row = _ERASED.sub("", row) if "\x08" in row else row
    return row if row.isprintable() else "".join(c if c.isprintable() else " " for c in row)
