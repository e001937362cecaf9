"""When to look at a session again. A program that blocks raises no event, so it is sampled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import tasks

if TYPE_CHECKING:
    from .session import Session, Sighting

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.5
# After this many changes in a row it is a stream of output, and each look would say "running".
_EAGER_LOOKS = 8
_BUSY_PAUSE = 0.02
# Whatever prints this much in one such pause is not waiting, and looks would only slow it.
_FLOOD_BYTES = 64 * 1024


class Sampler:
    """Backs off while nothing happens, and starts over when something does."""

    def __init__(self, session: Session, *, follows_text: bool = True) -> None:
        """Unless the caller reads the output as it comes, it sleeps through a flood."""
        self._session = session
        self._follows_text = follows_text
        self._seen = self._version()
        self._pause = _FIRST_PAUSE
        self._changes_in_a_row = 0

    async def pause(self, deadline: float | None, last: Sighting) -> None:
        """Until the next look is due."""
        session = self._session
        if self._version() == self._seen:
            wake = None if last.settled else tasks.now() + self._pause
            if not await tasks.wait(session.changed, deadline=earliest(wake, deadline)):
                self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
                self._changes_in_a_row = self._changes_in_a_row if self._pause < _BUSY_PAUSE else 0
                return
        self._pause = _FIRST_PAUSE
        self._changes_in_a_row += 1
        if self._changes_in_a_row > _EAGER_LOOKS:
            self._pause = _BUSY_PAUSE / 2
            await self._let_output_pass(deadline)
        self._seen = self._version()

    async def _let_output_pass(self, deadline: float | None) -> None:
        session = self._session
        latest = earliest(tasks.now() + _LONGEST_PAUSE, deadline)
        wake, end, marked_at = tasks.now() + _BUSY_PAUSE, session.end, session.marked_at
        while not session.ended and await tasks.wait(
            session.changed, deadline=earliest(wake, latest)
        ):
            if session.marked_at != marked_at:
                self._pause, self._changes_in_a_row = _FIRST_PAUSE, 0
                return
            if not self._follows_text and session.end - end >= _FLOOD_BYTES:
                wake, end = tasks.now() + _BUSY_PAUSE, session.end

    def _version(self) -> tuple[object, ...]:
        session = self._session
        return session.end, session.input.at, session.ended, session.size


def earliest(*deadlines: float | None) -> float | None:
    return min((deadline for deadline in deadlines if deadline is not None), default=None)
