"""What earlier output says about the terminal, for a read that begins in the middle."""

from __future__ import annotations

import re
from typing import NamedTuple

from strixcore.limits import KIB, MIB
from strixcore.ring import Ring

from .emulator import Emulator
from .pacing import Pace, last_drawable

_SEARCH_BYTES = 8 * MIB
_DRAWN_BYTES = 8 * KIB
_READ_BYTES = 64 * KIB
_LONGEST_SEQUENCE = 128

PROMPT_MARK = rb"\]7843;[^;\x07\x1b]*+;D"
"""A shell that prompts is not a full-screen program, even if one has died on its screen."""
_SCREEN_SWITCH = re.compile(rb"\x1b(?:\[\?(?:1049|1047|47)[hl]|c|" + PROMPT_MARK + rb")")
_MARGINS = re.compile(rb"\x1b(?:\[[\d;]*+r|c)")
_STATUS_LINE = re.compile(rb"\x1b(?:7|\[s)\x1b\[\d++;\d++[Hf]")


class Position(NamedTuple):
    """Where output goes next. Rows and columns count from 0."""

    row: int
    col: int
    saved: tuple[int, int]
    margins: bytes
    """What sets the rows that scroll, if they are not all."""


def output_before(ring: Ring, offset: int, most: int) -> bytes:
    if not offset:
        return b""
    back = min(offset, most)
    chunk = ring.read(offset - back, back)
    return chunk.data[: max(0, offset - chunk.cursor)]


def last_output(ring: Ring, offset: int, size: tuple[int, int]) -> bytes:
    """A screenful or so from before `offset`, which takes a short time to draw."""
    return last_drawable(output_before(ring, offset, _DRAWN_BYTES), size)


async def position_at(emulator: Emulator, ring: Ring, offset: int) -> Position:
    """Draw the last output before `offset` to find out. The emulator is left blank."""
    output, pace = last_output(ring, offset, emulator.size), Pace()
    emulator.reset()
    if len(output) < offset:
        # After that much output, the cursor has most likely reached the last row.
        margins = _STATUS_LINE.search(output) and await _last(ring, _MARGINS, offset - len(output))
        emulator.write((margins[1] if margins else b"") + f"\x1b[{emulator.size[1]}B".encode())
        emulator.write(b"\x1b7")
    for piece in emulator.slices(output):
        emulator.write(piece)
        await pace.breathe()
    cursor, in_force = emulator.cursor, emulator.margins
    emulator.write(b"\x18\x1b8")
    saved = emulator.cursor
    emulator.reset()
    return Position(*cursor, saved, in_force)


async def alt_screen_start(ring: Ring, offset: int) -> int | None:
    """Where the full-screen program that is up at `offset` took the screen, if one is."""
    switch = await _last(ring, _SCREEN_SWITCH, offset)
    return switch[0] if switch and switch[1].endswith(b"h") else None


async def _last(ring: Ring, pattern: re.Pattern[bytes], offset: int) -> tuple[int, bytes] | None:
    """The offset and the bytes of the last match before `offset`."""
    first, pace = max(0, offset - _SEARCH_BYTES), Pace()
    while offset > first:
        output = output_before(ring, offset, _READ_BYTES)
        if b"\x1b" in output and (found := list(pattern.finditer(output))):
            return offset - len(output) + found[-1].start(), found[-1][0]
        if len(output) < _READ_BYTES:
            break
        offset -= _READ_BYTES - _LONGEST_SEQUENCE
        await pace.breathe()
    return None
