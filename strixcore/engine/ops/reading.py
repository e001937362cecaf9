"""A session's raw output, its screen, searches of what is retained, and exports."""

from __future__ import annotations

import dataclasses
from typing import Literal, Self

from strixcore import codec
from strixcore.errors import Unavailable
from strixcore.limits import (
    KIB,
    READ_BYTES,
    SCROLLBACK_LINES,
    SEARCH_CONTEXT_LINES,
    SEARCH_MATCHES,
    SEARCH_RESULT_CHARS,
)
from strixcore.results.reading import Found, Matches, Screen
from strixcore.results.sessions import Frame, Output
from strixcore.ring import resolve_cursor

from .. import tasks
from ..dispatch import Access, Call, OnMachine, OnSession, Origin, arg, operation
from ..dispatch.nodes import Node, NodeOffline
from ..sessions.session import Session
from ..terminal import export, search
from ..terminal.expressions import compile_pattern
from ..terminal.pacing import Pace

_IDLE_SHELL = (
    "the shell is at its prompt and will print nothing more by itself; send input, or kill it"
)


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


@operation("sessions_read_output", access=Access.READ)
class ReadOutput(OnSession[Output]):
    """Raw terminal bytes as base64url frames. Pass back nextCursor until exited.

    For plain text use sessions_wait.
    """

    cursor: int = arg("Byte offset; negative counts from the end.", default=0)
    mode: Literal["raw"] = arg("", default="raw")
    max_bytes: int = arg("", default=16 * KIB, low=1, high=READ_BYTES)
    wait_ms: int = arg("Wait this long for output or an exit.", default=0, low=0)

    async def run(self, call: Call, session: Session) -> Output:
        chunk = session.ring.read(self.cursor, self.max_bytes)
        if self.wait_ms and not (chunk.data or chunk.dropped_before):
            deadline = tasks.now() + self.wait_ms / 1000
            while not session.ended and session.end <= chunk.end:
                if not await tasks.wait(session.changed, deadline=deadline):
                    break
        status = await session.observer.refresh()
        state = status.state
        if len(chunk.data) < self.max_bytes:
            chunk = session.ring.read(chunk.cursor - chunk.dropped_before, self.max_bytes)
        frame = Frame(
            cursor=chunk.cursor,
            data_base64=codec.encode(chunk.data),
            dropped_before=chunk.dropped_before,
        )
        at_end = chunk.end >= session.end
        return Output(
            frames=[frame] if chunk.data or chunk.dropped_before else [],
            next_cursor=chunk.end,
            exited=session.ended and at_end,
            exit_code=session.exit_code,
            liveness=session.liveness,
            process_alive=not session.ended,
            state="exited" if session.ended else state,
            last_exit_code=status.mark.status if status.mark and state == "prompt" else None,
            hint=_IDLE_SHELL if state == "prompt" and at_end else None,
        )

    def cut_to(self, most_ms: int) -> Self:
        return dataclasses.replace(self, wait_ms=most_ms) if self.wait_ms > most_ms else self

    def unreachable(self, node: Node, error: NodeOffline) -> Output:
        return Output(next_cursor=self.cursor, liveness="unreachable", hint=error.message)
