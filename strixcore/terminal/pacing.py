"""Long work on the loop, cut into turns."""

from __future__ import annotations

from .. import tasks

TURN_SECONDS = 0.001
_GRACE_SECONDS = 0.5
# Ordinary output is read many times faster, also on a busy machine.
_SLOWEST_BYTES_A_SECOND = 200_000
_LONGEST_OVERRUN_SECONDS = 2.0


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
