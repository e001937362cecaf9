"""Waiting on one session for the first thing that a caller should hear of.

It keeps no state between waits: a cursor says which output has been seen, and `seen` names an
event that came with no output of its own. So a wait can be repeated after a link drops.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .. import tasks
from ..dispatch.definition import arg
from ..results.sessions import Reason, Waited
from ..ring import resolve_cursor
from ..terminal.expressions import compile_pattern, find
from ..terminal.patterns import PatternWatch
from ..terminal.text import read_text
from .sampling import Sampler, earliest
from .session import Session, Sighting

if TYPE_CHECKING:
    from ..terminal.scanner import Mark

# A prompt may take this long to appear after its mark.
_SLOW_PROMPT_SECONDS = 2.0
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


class Event(NamedTuple):
    reason: Reason
    end: int
    name: str | None = None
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
        event, sighting = await self._first_event()
        session, awaited = self._session, self._awaited
        final = session.ended and event.end == session.end
        shown = 0 if awaited.screen else awaited.max_chars
        text = await read_text(
            session.ring,
            self._start,
            event.end,
            size=session.size,
            max_chars=shown,
            final=final,
            deadline=self._deadline,
        )
        # A whole event must not be heard of twice, so only a read in mid-flow stops short.
        next_cursor = text.next_cursor if event.reason in ("timeout", "idle") else event.end
        return Waited(
            uuid=session.uuid,
            reason=event.reason,
            match=event.match,
            text=(await self._screen())[: awaited.max_chars] if awaited.screen else text.text,
            omitted=None if awaited.screen else text.omitted,
            dropped_before=text.dropped_before,
            next_cursor=next_cursor,
            cursors={session.uuid: next_cursor},
            state=sighting.state,
            guessed=sighting.guessed,
            exit_code=session.exit_code if event.exit_code is None else event.exit_code,
            notice=session.notice,
            event=event.name,
            hint=self._hint(event),
        )

    def _hint(self, event: Event) -> str | None:
        if event.reason == "timeout":
            return _GO_ON.format(self._session.uuid[:8])
        return _NOT_RUN if self._session.input.owes_command else None

    async def _first_event(self) -> tuple[Event, Sighting]:
        session = self._session
        sampler = Sampler(session, follows_text=self._pattern is not None)
        while True:
            sighting = await session.look()
            await session.scanned()
            event = await self._match(sighting) or self._event(sighting)
            if event is None and tasks.now() >= self._deadline:
                event = Event("timeout", self._end_of_settled_output(sighting))
            if event is not None:
                return event, sighting
            await sampler.pause(earliest(self._deadline, self._idle_at(sighting)), sighting)

    async def _match(self, sighting: Sighting) -> Event | None:
        session = self._session
        if self._pattern is None:
            return None
        if self._awaited.screen:
            # The screen from before the last input is not the answer to it.
            stale = self._awaited.cursor is None and session.input.count and not session.ended
            if stale and sighting.end <= self._start and tasks.now() < self._deadline:
                return None
            text = find(self._pattern, await self._screen())
            # A prompt that has come as well is for the next wait.
            mark = self._prompt_mark()
            end = mark.start if mark and mark.start >= self._start else sighting.end
            return None if text is None else Event("matched", end, match=text)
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
        found = await self._watch.advance(max(sighting.end, self._start), self._deadline)
        if not found and self._watch.stopped_at is not None:
            # The rest may hold a match, so no later event may take the cursor past it.
            return Event("timeout", self._watch.stopped_at)
        return found and Event("matched", found.end, match=found.text)

    def _event(self, sighting: Sighting) -> Event | None:
        session, end = self._session, max(sighting.end, self._start)
        if sighting.state == "exited":
            return Event("lost" if session.liveness == "lost" else "exited", end, "ended")
        at_prompt = sighting.state == "prompt" and sighting.consumed
        if at_prompt and (event := self._prompt(sighting)):
            return event
        if self._is_particular:
            idle_at = self._idle_at(sighting)
            is_idle = idle_at is not None and tasks.now() >= idle_at and end == session.end
            event = self._unless_seen("idle", sighting) if is_idle else None
            return event and event._replace(end=self._end_of_settled_output(sighting))
        notice = session.terminal.notice
        if notice and max(self._start, session.input.cursor) <= notice.offset < end:
            # A prompt comes first, and a cursor past its mark would hide it from the next wait.
            return None if self._coming_prompt(sighting) else Event("notified", end)
        if sighting.state == "needs_input" and sighting.consumed:
            return self._unless_seen("needs_input", sighting)
        return None

    def _prompt(self, sighting: Sighting) -> Event | None:
        session, end = self._session, max(sighting.end, self._start)
        last, mark = session.input, self._prompt_mark()
        ran_a_command = last.submit_cursor >= 0 or session.record.exec_cmd is not None
        if self._is_particular and not ran_a_command:
            return None
        if mark is not None:
            # A slow prompt is drawn after waits have timed out past its mark.
            is_new = max(mark.end, session.prompt_end or 0) > self._start
            return Event("prompt", end, exit_code=mark.status) if is_new else None
        # No mark vouches for this prompt: it is a nested shell's, or one's that gives no marks.
        marks = session.terminal.marks
        by_mark = marks and marks[-1].letter == "D" and last.submit_cursor < marks[-1].end
        if by_mark or last.unsubmitted or end <= last.cursor:
            return None
        ended = marks[-1] if marks and marks[-1].start >= last.cursor else None
        event = self._unless_seen("prompt", sighting)
        return event and event._replace(exit_code=ended.status if ended else None)

    def _prompt_mark(self) -> Mark | None:
        """The mark of a prompt that the shell has reached since the last input."""
        marks = self._session.terminal.marks
        since_input = marks and marks[-1].start >= self._session.input.cursor
        return marks[-1] if since_input and marks[-1].letter == "D" else None

    def _unless_seen(self, reason: Reason, sighting: Sighting) -> Event | None:
        name = sighting.event_name(reason)
        if name == self._awaited.seen and self._start >= sighting.end:
            return None
        return Event(reason, max(sighting.end, self._start), name)

    def _idle_at(self, sighting: Sighting) -> float | None:
        session, idle_ms = self._session, self._awaited.idle_ms
        if idle_ms is None or not self._unless_seen("idle", sighting):
            return None
        return max(self._began, session.output_at, session.input.at) + idle_ms / 1000

    def _end_of_settled_output(self, sighting: Sighting) -> int:
        """Stop before the mark of a prompt that is still on its way, so the next wait finds it."""
        mark = self._coming_prompt(sighting)
        return max(self._start, mark.start if mark else sighting.end)

    def _coming_prompt(self, sighting: Sighting) -> Mark | None:
        """The mark of a prompt that the shell has announced, and is not yet seen to wait at."""
        is_fresh = tasks.now() - self._session.marked_at < _SLOW_PROMPT_SECONDS
        unsure = sighting.state == "prompt" and not sighting.consumed
        is_coming = is_fresh and (sighting.state == "running" or unsure)
        return self._prompt_mark() if is_coming else None

    async def _screen(self) -> str:
        return "\n".join((await self._session.terminal.screen()).lines).rstrip("\n")
