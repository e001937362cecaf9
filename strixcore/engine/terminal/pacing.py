"""Long work on the loop: how it is cut into turns, and when it must stop."""

from __future__ import annotations

import itertools
import re

from .. import tasks

TURN_SECONDS = 0.001
_GRACE_SECONDS = 0.5
# Ordinary output is read many times faster, also on a busy machine.
_SLOWEST_BYTES_A_SECOND = 200_000
_LONGEST_OVERRUN_SECONDS = 2.0

# A few bytes can change every cell, so less is drawn at once on a large screen.
_BYTES_TIMES_CELLS = 64_000_000
_COSTLY_TIMES_CELLS = 500_000
_MOST_COSTLY = 100
_COSTLY = re.compile(rb"\x1b(?:c|#8|\[(?:\d\d++[bSTLM]|2J|\?(?:10)?4[79]h|[\d;]*+H\x1b\[0?J))")


def first_drawable(output: bytes, size: tuple[int, int]) -> bytes:
    """As much of the output's start as takes a short time to draw, whatever it holds."""
    most_bytes, most_costly = _allowance(size)
    output = output[:most_bytes]
    over = next(itertools.islice(_COSTLY.finditer(output), most_costly, None), None)
    return output[: over.start()] if over else output


def last_drawable(output: bytes, size: tuple[int, int]) -> bytes:
    """The same of its end."""
    most_bytes, most_costly = _allowance(size)
    output = output[-most_bytes:]
    starts = [found.start() for found in _COSTLY.finditer(output)]
    return output[starts[-most_costly] :] if len(starts) > most_costly else output


def _allowance(size: tuple[int, int]) -> tuple[int, int]:
    cells = size[0] * size[1]
    return _BYTES_TIMES_CELLS // cells, max(1, min(_MOST_COSTLY, _COSTLY_TIMES_CELLS // cells))


class TimeLimit:
    """When reading output for a call must stop.

    A call with no time left, such as a wait that only reads, still gets what ordinary output needs.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._began = tasks.now()

    def is_too_slow(self, bytes_read: int) -> bool:
        """Whether the deadline has passed over output that is costly to draw."""
        earned = _GRACE_SECONDS + bytes_read / _SLOWEST_BYTES_A_SECOND
        return tasks.now() >= max(self._deadline, self._began + earned)

    def is_over(self, bytes_read: int) -> bool:
        """The same, or over a great deal of ordinary output."""
        longest = _LONGEST_OVERRUN_SECONDS - _GRACE_SECONDS
        return self.is_too_slow(min(bytes_read, int(longest * _SLOWEST_BYTES_A_SECOND)))


class Pace:
    """`await pace.breathe()` between steps lets others run once a turn's time is used up."""

    __slots__ = ("_until",)

    def __init__(self) -> None:
        self._until = tasks.now() + TURN_SECONDS

    async def breathe(self) -> None:
        if tasks.now() >= self._until:
            await tasks.sleep(0)
            self._until = tasks.now() + TURN_SECONDS
