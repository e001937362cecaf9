"""Waiting on one session for the first thing that a caller should hear of.

A wait only reads. What its caller has been told comes with the request: a cursor for the output,
and `seen` for an event that has no output of its own. So any wait can be repeated.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from strixcore.formats.shapes import arg
from strixcore.results.sessions import ENDED, NOTHING_SEEN, Reason, Waited
from strixcore.ring import resolve_cursor

from .. import tasks
from ..terminal.expressions import compile_pattern, find
from ..terminal.patterns import PatternWatch
from ..terminal.scanner import Mark
from ..terminal.text import read_text
from .session import Session
from .status import Status, Stop

# A prompt may take this long to appear after its mark.
_SLOW_PROMPT_SECONDS = 2.0
# So that a caller who keeps only the cursor does not spin on one question.
_REPEAT_SECONDS = 1.0
# A search for each piece of a stream would cost more than the stream.
_SEARCH_PAUSE_SECONDS = 0.02
_EAGER_SEARCHES = 16
_GO_ON = (
    "still going: call sessions_wait again with cursor: nextCursor, or run "
    "`strix sessions wait {}`, which has no time limit"
)
_NOT_RUN = "execCmd has not run: start-up files are holding the shell up, or have replaced it"


@dataclass(frozen=True, kw_only=True)
class Awaited:
    """What a wait is for."""

    cursor: int | None = None
    seen: str | None = None
    pattern: str | None = None
    idle_ms: int | None = None
    screen: bool = False
    timeout_ms: int = arg("", low=0)
    max_chars: int = arg("", low=0)


class Outcome(NamedTuple):
    reason: Reason
    end: int
    event: str | None = None
    """Set if a cursor cannot show that it was heard of."""
    exit_code: int | None = None
    match: str | None = None


class Wait:
    def __init__(self, session: Session, awaited: Awaited) -> None:
        self._session, self._awaited = session, awaited
        given = awaited.cursor
        if given is not None and given > session.end:
            # Raw reads and views go by the ring, which is ahead of the keeper's news in a flood.
            session.grown(session.ring.extent().end)
        self._start = session.input.cursor if given is None else resolve_cursor(given, session.end)
        self._began = tasks.now()
        self._deadline = self._began + awaited.timeout_ms / 1000
        self._pattern = compile_pattern(awaited.pattern) if awaited.pattern else None
        self._is_particular = bool(awaited.pattern) or awaited.idle_ms is not None
        self._watch: PatternWatch | None = None
        self._watched_input = -1

    async def result(self) -> Waited:
        session, awaited = self._session, self._awaited
        await session.observer.refresh()
        with session.observer.watched():
            outcome, status = await self._first_outcome()
        shown = 0 if awaited.screen else awaited.max_chars
        text = await read_text(
            session.ring,
            self._start,
            outcome.end,
            size=session.size,
            max_chars=shown,
            final=session.ended and outcome.end == session.end,
            deadline=self._deadline,
        )
        if outcome.reason == "matched" and not status.current:
            status = await session.observer.refresh()
        # A whole event must not be heard of twice, so only a read in mid-flow stops short.
        next_cursor = text.next_cursor if outcome.reason in ("timeout", "idle") else outcome.end
        return Waited(
            uuid=session.uuid,
            reason=outcome.reason,
            match=outcome.match,
            text=(await self._screen())[: awaited.max_chars] if awaited.screen else text.text,
            omitted=None if awaited.screen else text.omitted,
            dropped_before=text.dropped_before,
            next_cursor=next_cursor,
            cursors={session.uuid: next_cursor},
            state=status.state,
            guessed=status.guessed,
            status=status.report,
            exit_code=session.exit_code if outcome.exit_code is None else outcome.exit_code,
            notice=status.notice,
            event=outcome.event or awaited.seen or NOTHING_SEEN,
            hint=self._hint(outcome),
        )

    def _hint(self, outcome: Outcome) -> str | None:
        if outcome.reason == "timeout":
            return _GO_ON.format(self._session.uuid[:8])
        return _NOT_RUN if self._session.input.owes_command else None

    async def _first_outcome(self) -> tuple[Outcome, Status]:
        session, observer = self._session, self._session.observer
        signals = [observer.changed, *([session.changed] if self._is_particular else ())]
        if not observer.end_number:
            await session.scanned()
        standing, searches = None, 0
        while True:
            status, now = session.status, tasks.now()
            outcome = await self._match(status) or self._outcome(status)
            if not searches and outcome and self._may_be_known(outcome):
                standing = outcome.event
            repeat_at = min(self._deadline, self._began + _REPEAT_SECONDS)
            if outcome and not (standing and outcome.event == standing and now < repeat_at):
                return outcome, status
            if now >= self._deadline:
                return Outcome("timeout", self._end_of_settled_output(status)), status
            if session.status is status:
                wake = min(repeat_at if outcome else self._deadline, self._idle_at(status))
                if self._awaited.screen:
                    wake = min(wake, session.terminal.frame_deadline or wake)
                await tasks.wait(*signals, deadline=wake)
            searches += 1
            if self._is_particular and searches > _EAGER_SEARCHES:
                pause_until = min(now + _SEARCH_PAUSE_SECONDS, self._deadline)
                await tasks.wait(deadline=pause_until)

    def _may_be_known(self, outcome: Outcome) -> bool:
        """It stood at the caller's cursor already, and the caller has not said what it has seen."""
        bare = self._awaited.cursor is not None and self._awaited.seen is None
        stands = outcome.event is not None and outcome.reason != "idle"
        return bare and stands and (outcome.end == self._start or self._only_redrawn())

    def _only_redrawn(self) -> bool:
        stop = self._session.status.stop
        return stop is not None and stop.end <= self._start

    async def _match(self, status: Status) -> Outcome | None:
        session = self._session
        if self._pattern is None:
            return None
        if self._awaited.screen:
            # The screen from before the last input is not the answer to it.
            stale = self._awaited.cursor is None and status.inputs and not session.ended
            screen, terminal = await self._screen(), session.terminal
            if stale and terminal.shown <= self._start and tasks.now() < self._deadline:
                return None
            text = find(self._pattern, screen)
            # A prompt that has come as well is for the next wait.
            mark = self._prompt_mark(session.status)
            end = mark.start if mark and mark.start >= self._start else status.end
            return None if text is None else Outcome("matched", end, match=text)
        last = session.input
        if self._watch is None or self._watched_input != last.cursor:
            self._watched_input = last.cursor
            self._watch = PatternWatch(
                self._pattern,
                session.ring,
                self._start,
                size=session.size,
                echo=last.echo,
                echo_at=last.cursor,
            )
        found = await self._watch.advance(max(status.end, self._start), self._deadline)
        if not found and self._watch.stopped_at is not None:
            # The rest may hold a match, so no later event may take the cursor past it.
            return Outcome("timeout", self._watch.stopped_at)
        return found and Outcome("matched", found.end, match=found.text)

    def _outcome(self, status: Status) -> Outcome | None:
        session, end = self._session, max(status.end, self._start)
        if status.state == "exited":
            return Outcome("lost" if session.liveness == "lost" else "exited", session.end, ENDED)
        if status.state == "prompt" and status.current and (outcome := self._prompt(status)):
            return outcome
        if self._is_particular:
            if tasks.now() < self._idle_at(status) or end != session.end:
                return None
            name = Stop(status.end, status.inputs).event_name("idle")
            return Outcome("idle", self._end_of_settled_output(status), name)
        stop = status.stop if status.state == "needs_input" and status.current else None
        asking = stop and self._unless_seen("needs_input", stop, status)
        if self._is_notified(status) and not (asking and status.reporting):
            # A prompt comes first, and a cursor past its mark would hide it from the next wait.
            return None if self._coming_prompt(status) else Outcome("notified", end)
        return asking

    def _is_notified(self, status: Status) -> bool:
        """By a bell, or by the outcome that a tool has reported in a script that goes on."""
        since, notice = max(self._start, status.input_cursor), status.last_notice
        goes_on = status.state == "running" and status.probes > 0
        reported = goes_on and status.reporting in ("done", "error") and status.report_end > since
        return reported or bool(notice and since <= notice.offset < status.end)

    def _prompt(self, status: Status) -> Outcome | None:
        end, mark = max(status.end, self._start), status.mark
        ran_a_command = status.submit_cursor >= 0 or self._session.record.exec_cmd is not None
        if self._is_particular and not ran_a_command:
            return None
        if prompt := self._prompt_mark(status):
            # A slow prompt is drawn after waits have timed out past its mark.
            is_new = max(prompt.end, status.prompt_end or 0) > self._start
            return Outcome("prompt", end, exit_code=prompt.status) if is_new else None
        # No mark vouches for this prompt: it is a nested shell's, or one's that gives no marks.
        by_mark = mark and mark.letter == "D" and not status.submitted
        if by_mark or status.unsubmitted or end <= status.input_cursor or not status.stop:
            return None
        outcome = self._unless_seen("prompt", status.stop, status)
        has_ended = mark is not None and mark.start >= status.input_cursor
        return outcome and outcome._replace(exit_code=mark.status if mark and has_ended else None)

    def _prompt_mark(self, status: Status) -> Mark | None:
        """The mark of a prompt that the shell has reached since the last input."""
        mark = status.mark
        return mark if mark and mark.letter == "D" and mark.start >= status.input_cursor else None

    def _unless_seen(self, reason: Reason, stop: Stop, status: Status) -> Outcome | None:
        name = stop.event_name(reason)
        if name == self._awaited.seen and self._start >= stop.end:
            return None
        return Outcome(reason, max(status.end, self._start), name)

    def _idle_at(self, status: Status) -> float:
        """When there will have been enough quiet, if that is awaited and would be news."""
        idle_ms, quiet = self._awaited.idle_ms, Stop(status.end, status.inputs)
        if idle_ms is None or not self._unless_seen("idle", quiet, status):
            return math.inf
        return max(self._began, status.active_at) + idle_ms / 1000

    def _end_of_settled_output(self, status: Status) -> int:
        """Stop before the mark of a prompt that is still on its way, so the next wait finds it."""
        mark = self._coming_prompt(status)
        return max(self._start, mark.start if mark else status.end)

    def _coming_prompt(self, status: Status) -> Mark | None:
        """The mark of a prompt that the shell has announced, and is not yet seen to wait at."""
        is_fresh = tasks.now() - status.marked_at < _SLOW_PROMPT_SECONDS
        unsure = status.state == "prompt" and not status.current
        is_coming = is_fresh and (status.state == "running" or unsure)
        return self._prompt_mark(status) if is_coming else None

    async def _screen(self) -> str:
        screen = await self._session.terminal.screen(deadline=self._deadline)
        return "\n".join(screen.lines).rstrip("\n")
