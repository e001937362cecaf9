"""Every row that has left a session's screen, for a person who reads back.

The rows of a full ring would not fit in memory. So the ring is drawn once, in parts, and of each
part only the emulator's state at its start is kept. A part is drawn again when its rows are wanted.
Rows are numbered from the first that was drawn. What a program cleared away counts as having left.
"""

from __future__ import annotations

import re
import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from strixcore.limits import HISTORY_PARTS, KIB
from strixcore.results.watching import Row
from strixcore.ring import Ring

from .emulator import Emulator
from .escapes import whole_length
from .pacing import Pace
from .replay import Replay
from .row_encoding import encode_history

EMULATOR_ROWS = 10_000
"""The history that its emulator needs: a part, and what one step can add to that."""

_STEP_BYTES = 4 * KIB
_PART_ROWS = 500
_PART_BYTES = 256 * KIB
_SEARCH_ROWS = 100
_ERASE_HISTORY = b"\x1b[3J"
_CLEAR = re.compile(rb"\x1b(?:c|\[[23]J|\[[01]?;?[01]?[Hf]\x1b\[0?J)")
_LONGEST_CLEAR = 16
_STRING_END = re.compile(rb"[\x07\x18\x1a\x1b]")


class _Part(NamedTuple):
    rows: range
    start: int
    end: int
    state: bytes | None
    """None for the newest, which is still in the emulator."""


class History:
    def __init__(
        self, ring: Ring, emulator: Emulator, replay_on: Callable[[Emulator], Replay]
    ) -> None:
        self._ring, self._replay_on = ring, replay_on
        self._replay = replay_on(emulator)
        self._parts: deque[_Part] = deque(maxlen=HISTORY_PARTS)
        self._first = 0
        """The number of the newest part's first row."""
        self._in_string = False
        self._begin_part()
        self.rows = range(0)
        """The numbers of the rows that can be read. The screen's own follow on."""

    async def advance(self, end: int) -> None:
        """Take in the output up to that offset."""
        pace = Pace()
        while self._replay.drawn < end:
            await self._step(end)
            await pace.breathe()
        await self._replay.advance(end)
        retained = self._ring.extent().start
        while self._parts and self._parts[0].start < retained:
            self._parts.popleft()
        oldest = self._parts[0].rows.start if self._parts else self._first
        self.rows = range(oldest, self._first + _count(self._replay.emulator, cleared=False))

    async def read(self, wanted: range) -> list[Row]:
        rows: list[Row] = []
        for part in self._all_parts():
            if shared := _overlap(part.rows, wanted):
                emulator, shift = await self._draw(part)
                drawn = await encode_history(emulator, _in_reach(emulator, shared, shift))
                rows += drawn + [[]] * (len(shared) - len(drawn))
        return rows

    async def find(
        self, text: str, within: range, *, backwards: bool, is_wanted: Callable[[], bool]
    ) -> range | None:
        """A few rows in or just after which the text stands, whatever its case."""
        text, pace, order = text.lower(), Pace(), -1 if backwards else 1
        for part in self._all_parts()[::order]:
            if (shared := _overlap(part.rows, within)) and is_wanted():
                emulator, shift = await self._draw(part)
                wrapped = 2 * len(text) // emulator.size[0] + 1
                for first in shared[::_SEARCH_ROWS][::order]:
                    rows = range(first, min(first + _SEARCH_ROWS, shared.stop))
                    near = _in_reach(emulator, range(first, rows.stop + wrapped), shift)
                    if near and text in emulator.text(near.start, near.stop).lower():
                        return rows
                    await pace.breathe()
        return None

    def _all_parts(self) -> list[_Part]:
        return [*self._parts, _Part(range(self._first, self.rows.stop), 0, 0, None)]

    async def _draw(self, part: _Part) -> tuple[Emulator, int]:
        """An emulator that holds the part, and what to add to a row's number to find it there."""
        emulator = self._replay.emulator
        if part.state is not None:
            replay = self._replay_on(emulator.restored(zlib.decompress(part.state)))
            replay.drawn = part.start
            if part.start >= self._ring.extent().start:
                await replay.advance(part.end)
            emulator = replay.emulator
        emulator = _main_screen(emulator)
        return emulator, -emulator.history_rows - part.rows.start

    async def _step(self, end: int) -> None:
        replay = self._replay
        at, data, dropped = self._ring.read(
            replay.drawn, min(_STEP_BYTES + _LONGEST_CLEAR, end - replay.drawn)
        )
        if dropped:
            self._end_part(cleared=True)
            await replay.advance(at + (data.find(b"\n") + 1 or len(data)))
            self._begin_part()
        elif clear := _CLEAR.search(data):
            await self._clear(clear, at)
        else:
            await self._scroll(data, at)

    async def _scroll(self, data: bytes, at: int) -> None:
        replay = self._replay
        whole = whole_length(data[:_STEP_BYTES])
        self._in_string = not whole or (self._in_string and not _STRING_END.search(data[:whole]))
        await replay.advance(at + (whole or len(data)))
        emulator = replay.emulator
        is_full = emulator.history_rows >= _PART_ROWS or replay.drawn - self._start >= _PART_BYTES
        if is_full and not (emulator.alt_screen or self._in_string):
            self._end_part(cleared=False)
            self._begin_part()

    async def _clear(self, clear: re.Match[bytes], at: int) -> None:
        replay = self._replay
        await replay.advance(at + clear.start())
        if ends_part := clear[0] == b"\x1bc" or not replay.emulator.alt_screen:
            self._end_part(cleared=clear[0] != _ERASE_HISTORY)
        await replay.advance(at + clear.end())
        if ends_part:
            self._begin_part()

    def _end_part(self, *, cleared: bool) -> None:
        if rows := range(self._first, self._first + _count(self._replay.emulator, cleared=cleared)):
            state = zlib.compress(self._state, 1)
            self._parts.append(_Part(rows, self._start, self._replay.drawn, state))
            self._first = rows.stop

    def _begin_part(self) -> None:
        emulator = self._replay.emulator
        emulator.write(_ERASE_HISTORY)
        self._start, self._state = self._replay.drawn, emulator.snapshot()


def _main_screen(emulator: Emulator) -> Emulator:
    if emulator.alt_screen:
        emulator = emulator.copy()
        emulator.write(b"\x1b[?47l")
    return emulator


def _count(emulator: Emulator, *, cleared: bool) -> int:
    """The rows that are out of sight. A full-screen program hides the main screen's too."""
    main = _main_screen(emulator)
    hidden = main.lines(0, main.size[1]) if cleared or emulator.alt_screen else []
    return main.history_rows + max((at + 1 for at, line in enumerate(hidden) if line), default=0)


def _overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _in_reach(emulator: Emulator, rows: range, shift: int) -> range:
    return range(rows.start + shift, min(rows.stop + shift, emulator.size[1]))
