"""A session's screen, searches of retained output, and exports."""

from __future__ import annotations

import dataclasses
from typing import Literal, Self

from .. import tasks
from ..dispatch.definition import Access, OnMachine, OnSession, arg, operation
from ..dispatch.directory import Origin
from ..dispatch.dispatcher import Call
from ..errors import Unavailable
from ..limits import SCROLLBACK_LINES, SEARCH_CONTEXT_LINES, SEARCH_MATCHES, SEARCH_RESULT_CHARS
from ..results.reading import Found, Matches, Screen
from ..ring import resolve_cursor
from ..sessions.session import Session
from ..terminal import export, search
from ..terminal.expressions import compile_pattern
from ..terminal.pacing import Pace


@operation("sessions_screen", access=Access.READ)
class ReadScreen(OnSession[Screen]):
    """What a person would see now, for full-screen programs.

    highlights has the reversed and dim ranges: a selected row, a greyed suggestion.
    """

    scrollback: int = arg(
        f"Earlier lines to give as history; {SCROLLBACK_LINES} are kept.", default=0, low=0
    )

    async def run(self, call: Call, session: Session) -> Screen:
        state = "exited" if session.ended else (await session.observer.refresh()).state
        screen = await session.terminal.screen(min(self.scrollback, SCROLLBACK_LINES), call.latest)
        return dataclasses.replace(screen, state=state)


@operation("sessions_search", access=Access.READ)
class Search(OnMachine[Matches]):
    """Find lines in the retained output of one session, or of all on a machine, newest first."""

    pattern: str = arg("Regular expression; (?i) ignores case.")
    uuid: str | None = arg("Session uuid, uuid prefix or name.", default=None)
    cursor: int = arg("Start at this offset; negative counts from the end.", default=0)
    context: int = arg("Lines before and after.", default=0, low=0, high=SEARCH_CONTEXT_LINES)
    max_matches: int = arg("", default=50, low=1, high=SEARCH_MATCHES)
    timeout_ms: int | None = arg("Then give what was found.", default=None, low=0, tool=False)

    async def run(self, call: Call) -> Matches:
        pattern, deadline = compile_pattern(self.pattern), call.deadline(self.timeout_ms)
        found: list[Found] = []
        chars = lost = 0
        truncated = False
        for session in self._sessions(call):
            try:
                end = session.ring.extent().end
                span = resolve_cursor(self.cursor if self.uuid else min(self.cursor, end), end), end
                lines = search.Search(
                    pattern,
                    session.uuid,
                    session.ring,
                    span,
                    size=session.size,
                    context=self.context,
                )
                while not (lines.done or truncated):
                    if deadline is not None and tasks.now() > deadline:
                        truncated = True
                    elif match := await lines.advance():
                        chars += sum(map(len, [match.line, *match.before, *match.after]))
                        truncated = len(found) == self.max_matches or chars > SEARCH_RESULT_CHARS
                        if not truncated:
                            found.append(match)
                lost += lines.lost
            except Unavailable:
                # Output that is damaged, or was pruned meanwhile, must not hide the others'.
                if self.uuid:
                    raise
            if truncated:
                break
            await tasks.sleep(0)
        return Matches(matches=found, truncated=truncated, dropped_before=lost)

    def _sessions(self, call: Call) -> list[Session]:
        if self.uuid:
            return [call.sessions.find(self.uuid)]
        return sorted(call.sessions.all(), key=lambda session: -session.record.created_at)

    def named_session(self) -> str | None:
        return self.uuid or None

    def cut_to(self, most_ms: int) -> Self:
        # One slow batch may still be under way at the deadline.
        return dataclasses.replace(self, timeout_ms=min(self.timeout_ms or most_ms, most_ms - 3000))

    def received(self, result: Matches, origin: Origin) -> Matches:
        own = [origin.vouch(match) for match in result.matches if origin.owns(match.uuid)]
        return dataclasses.replace(result, matches=own)


@operation("sessions_export", access=Access.READ, streams=True)
class Export(OnSession[None]):
    """Send a session's retained output as data frames.

    Then comes `{result: {droppedBefore, nextCursor}}`.
    """

    format: Literal["cast", "text", "raw"] = arg("", default="cast")
    cursor: int | None = arg("Start at this offset; negative counts from the end.", default=None)

    async def run(self, call: Call, session: Session) -> None:
        channel, pace = call.channel, Pace()

        async def write(data: bytes) -> None:
            if data:
                channel.send_data(data)
                await channel.stream.drain()
            await pace.breathe()

        file = export.Export(session.folder, session.size, write, self.cursor or 0)
        if self.format == "cast":
            await file.cast(session.name, session.record.created_at)
        else:
            await (file.text() if self.format == "text" else file.raw())
        channel.send_result({"droppedBefore": file.lost, "nextCursor": file.position})
