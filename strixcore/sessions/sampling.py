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


class Sampler:
    """Backs off while nothing happens, and starts over when something does."""

    def __init__(self, session: Session) -> None:
        self._session = session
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
            wake, marked_at = earliest(tasks.now() + _BUSY_PAUSE, deadline), session.marked_at
            while not session.ended and await tasks.wait(session.changed, deadline=wake):
                if session.marked_at != marked_at:
                    self._pause, self._changes_in_a_row = _FIRST_PAUSE, 0
                    break
        self._seen = self._version()

    def _version(self) -> tuple[object, ...]:
        session = self._session
        return session.end, session.input.at, session.ended, session.size


def earliest(*deadlines: float | None) -> float | None:
    return min((deadline for deadline in deadlines if deadline is not None), default=None)
