"""Dialogs that an agent opens in mid-turn and tells nobody of, such as one about a used-up quota.

Only the screen shows them, so it is looked at once a second while a turn runs. What hides the input
box is a request if the adapter can read it, or if nothing is drawn any more. A menu that a person
has opened is none: the agent works on behind it.
"""

from __future__ import annotations

from strixcore.results.sessions import ProgramStatus

from .. import tasks
from ..sessions.session import Session
from .adapter import Adapter, Asked, screen_text
from .turns import STILL_S, UNREPORTED, UNTAKEN_S, Turns

_LOOK_S = 1.0
# A screen that is half drawn reads as something else.
_STEADY_S = 0.4
# An answer that sends the agent back to work has done so by then.
_RESUME_S = 2.0


class DialogWatch:
    """It sets `turns.showing` for such a dialog, and `adapter.in_dialog`."""

    def __init__(self, session: Session, turns: Turns, adapter: Adapter) -> None:
        self._session, self._turns, self._adapter = session, turns, adapter
        self._due: float | None = None
        self._inputs = 0
        """How many the session had had when a person last had no menu open."""
        self._seen: Asked | None = None
        self._seen_at = self._held_until = 0.0

    async def look(self, report: ProgramStatus | None, answered_at: float) -> float | None:
        """Gives the seconds after which to look again."""
        turns, inputs, now = self._turns, self._session.input.count, tasks.now()
        if not self._is_watched(report):
            self._due, self._seen, self._adapter.in_dialog = None, None, False
            return None
        if self._due is None:
            self._due, self._inputs = now + _LOOK_S, inputs
        if turns.unreported:
            self._inputs, self._held_until = inputs, now + _RESUME_S
        elif now < self._due:
            return self._due - now
        if (asked := await self._on_screen()) != self._seen:
            self._seen, self._seen_at = asked, now
        is_steady, showing = now - self._seen_at >= _STEADY_S, turns.unreported
        if showing and asked != showing.asked and (is_steady or inputs != showing.inputs):
            turns.showing = showing = None
        is_untaken = showing and showing.answered_by and now - answered_at >= UNTAKEN_S
        if asked and is_steady and (is_untaken or not showing):
            turns.show(asked, UNREPORTED, inputs)
            showing = turns.showing
        self._adapter.in_dialog = bool(asked) or now < self._held_until
        if showing and is_steady and not showing.answered_by:
            # Only a key closes it, and a key makes the agent catch up.
            return _STEADY_S if now - self._session.status.input_at < _RESUME_S else None
        self._due = now + (_STEADY_S if self._adapter.in_dialog else _LOOK_S)
        return self._due - now

    def _is_watched(self, report: ProgramStatus | None) -> bool:
        turns, state = self._turns, report and report.state
        if not turns.running or (state == "blocked" if turns.reports else turns.asked):
            return False
        # A server that it has left running may keep it so for days.
        return not (turns.running.is_in_background and state == "working" and not turns.showing)

    async def _on_screen(self) -> Asked | None:
        session, turns = self._session, self._turns
        screen = await session.terminal.screen()
        if self._adapter.draft(screen) is not None:
            self._inputs = session.input.count
        elif self._inputs == session.input.count:
            if asked := self._adapter.request(None, turns.asked, screen):
                return asked
            if turns.has_box and tasks.now() - session.status.output_at >= STILL_S:
                return Asked("question", screen_text(screen))
        return None
