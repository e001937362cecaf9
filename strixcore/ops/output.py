"""Reading a session's raw output."""

from __future__ import annotations

import dataclasses
from typing import Literal, Self

from .. import codec, tasks
from ..dispatch.definition import Access, OnSession, arg, operation
from ..dispatch.dispatcher import Call
from ..dispatch.nodes import Node, NodeOffline
from ..limits import KIB, READ_BYTES
from ..results.sessions import Frame, Output
from ..sessions.session import Session

_IDLE_SHELL = (
    "the shell is at its prompt and will print nothing more by itself; send input, or kill it"
)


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
