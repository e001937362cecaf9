"""Long work on the loop, cut into turns."""

from __future__ import annotations

from .. import tasks

TURN_SECONDS = 0.001


class Pace:
    """`await pace.breathe()` between steps lets others run once a turn's time is used up."""

    __slots__ = ("_until",)

    def __init__(self) -> None:
        self._until = tasks.now() + TURN_SECONDS

    async def breathe(self) -> None:
        if tasks.now() >= self._until:
            await tasks.sleep(0)
            self._until = tasks.now() + TURN_SECONDS
