"""A session's input: who may send it, when it is let through, and where it was last sent."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from .. import tasks
from ..errors import BadRequest, Forbidden, Unavailable
from ..limits import MIB, QUEUED_INPUT_BYTES
from .sampling import Sampler

if TYPE_CHECKING:
    from ..dispatch.caller import Caller
    from .session import Session

_ECHO_BYTES = 64 * 1024
_NOTED_ECHO_BYTES = 4096
_INTERRUPT = b"\x03"


class SessionEnded(BadRequest):
    def __init__(self, session: Session) -> None:
        how = "is lost" if session.exit_code is None else f"exited with {session.exit_code}"
        super().__init__(
            "session_exited",
            f"{session.name or session.uuid} {how}, and its output stays readable; "
            "spawn with keepOpen: true to keep the shell after a command",
        )


class Input:
    """The keeper has a copy of what is known here, for the next daemon."""

    __slots__ = (
        "_held",
        "_in_flight",
        "_session",
        "at",
        "count",
        "cursor",
        "echo",
        "starting",
        "submit_cursor",
        "unsubmitted",
    )

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held = False
        self._in_flight = 0
        self.starting = False
        """Start-up files are running, and may throw away what is typed ahead."""
        self.count = 0
        self.at = 0.0
        self.cursor = 0
        self.submit_cursor = -1
        """Where the last input with an Enter in it was sent."""
        self.echo = b""
        self.unsubmitted = False

    def restore(self, notes: dict[str, Any], *, held: bool) -> None:
        self.starting = notes.get("starting", False)
        self.count = notes.get("count", 0)
        self.cursor = notes.get("cursor", 0)
        self.submit_cursor = notes.get("submitCursor", -1)
        self.echo = notes.get("echo", "").encode("latin-1")
        self.unsubmitted = notes.get("unsubmitted", False)
        if held:
            self._hold()

    def overtakes(self, count: int) -> bool:
        """Whether there is input that a look, begun at that count, may not have seen."""
        return self.count != count or self._in_flight > 0

    def check(self, caller: Caller | None) -> None:
        session, writer = self._session, self._session.writer
        if session.ended:
            raise SessionEnded(session)
        if writer and caller and not (caller.client and caller.client == writer.client):
            raise Forbidden(
                "not_writer",
                f"{writer.name} has adopted this session; wait until they detach, or run "
                f"`strix sessions release {session.uuid[:8]}`",
            )

    async def send(self, data: bytes, caller: Caller | None, *, goes_on: bool = False) -> int:
        """`goes_on` makes it part of the last input, as with an Enter that follows its text."""
        self.check(caller)
        if len(data) > QUEUED_INPUT_BYTES:
            raise Unavailable(
                "input_full",
                f"input is limited to {QUEUED_INPUT_BYTES // MIB} MiB; none of it was sent",
            )
        return await tasks.shield(self._send(data, goes_on))

    async def prefill(self, data: bytes) -> None:
        """Type at the first prompt, whatever start-up files ask before it."""
        await self._deliver(data, hold=self.starting)

    def release(self) -> None:
        """The shell is ready."""
        if self.starting:
            self.starting = False
            self._in_flight += 1
            tasks.Task(self._release())

    async def _send(self, data: bytes, goes_on: bool) -> int:
        hold = False
        if self.starting and data != _INTERRUPT:
            state = (await self._session.look()).state
            if state == "prompt":
                self.release()
            hold = self.starting and state == "running"
        return await self._deliver(data, hold=hold, goes_on=goes_on)

    async def _deliver(self, data: bytes, *, hold: bool, goes_on: bool = False) -> int:
        submits = b"\r" in data or b"\n" in data
        goes_on = goes_on or (hold and self._held)
        echo = ((self.echo if goes_on else b"") + data[:_ECHO_BYTES])[:_ECHO_BYTES]
        unsubmitted = not data.endswith((b"\r", b"\n", _INTERRUPT, b"\x04"))
        self.count += 1
        notes = {
            "count": self.count,
            "echo": echo[:_NOTED_ECHO_BYTES].decode("latin-1"),
            "unsubmitted": unsubmitted,
        }
        if hold:
            self._hold()
        self._in_flight += 1
        cursor = await self._ask(data, not goes_on, submits, hold=hold, notes=notes)
        self.echo, self.unsubmitted = echo, unsubmitted
        return cursor

    async def _release(self) -> None:
        # The first prompt came before the held input, though after the call that sent it.
        held, self._held = self._held, False
        submits = held and not self.unsubmitted
        with contextlib.suppress(SessionEnded):
            await self._ask(b"", held, submits, notes={"starting": False})

    async def _ask(self, data: bytes, starts: bool, submits: bool, **request: object) -> int:
        names = ["cursor"] * starts + ["submitCursor"] * submits
        try:
            accepted = await self._session.ask(
                "input", data, noteCursorAs=names, release=not self.starting, **request
            )
        finally:
            self._in_flight -= 1
        cursor: int = accepted["cursor"]
        self.at = tasks.now()
        if starts:
            self.cursor = cursor
        if submits:
            self.submit_cursor = cursor
        self._session.grown(cursor)
        self._session.changed.fire()
        return cursor

    def _hold(self) -> None:
        if not self._held:
            self._held = True
            tasks.Task(self._release_without_a_mark())

    async def _release_without_a_mark(self) -> None:
        """Some shells give no marks, and start-up files may `exec` something else."""
        session = self._session
        sampler = Sampler(session)
        while self.starting and not session.ended:
            sighting = await session.look()
            full_screen = sighting.state == "needs_input" and session.terminal.modes.alt_screen
            if sighting.state == "prompt" or full_screen:
                self.release()
            else:
                await sampler.pause(None, sighting)
