"""A session's input: who may send it, when it is let through, and where it was last sent."""

from __future__ import annotations

import contextlib
import weakref
from pathlib import Path
from typing import Any, Protocol

from strixcore.errors import BadRequest, Forbidden, Unavailable
from strixcore.formats.keeper_protocol import SHELL_NAMES, Notes, OnTerminal, WriteInput, Written
from strixcore.keys import ENTER, PASTE_END, PASTE_START
from strixcore.limits import MIB, QUEUED_INPUT_BYTES

from .. import tasks
from ..caller import Caller
from ..shells.launch import prepare_owed_line
from ..terminal.terminal import Terminal
from .adoption import Writer
from .observer import Observer
from .record import Record
from .status import Status, Typed, Typing

_ECHO_BYTES = 64 * 1024
_NOTED_ECHO_BYTES = 4096
_INTERRUPT = b"\x03"


class Session(Protocol):
    """What input needs of the session that it belongs to."""

    uuid: str
    folder: Path
    record: Record
    observer: Observer
    changed: tasks.Signal

    @property
    def writer(self) -> Writer | None: ...

    @property
    def ended(self) -> bool: ...

    @property
    def exit_code(self) -> int | None: ...

    @property
    def terminal(self) -> Terminal: ...

    def grown(self, end: int) -> None: ...

    def shell_in_front(self, foreground: str | None) -> str: ...

    async def ask(self, request: OnTerminal[Written]) -> Written: ...


class SessionEnded(BadRequest):
    def __init__(self, session: Session) -> None:
        how = "is lost" if session.exit_code is None else f"exited with {session.exit_code}"
        super().__init__(
            "session_exited",
            f"{session.record.name or session.uuid} {how}, and its output stays readable; "
            "spawn with keepOpen: true (--keep-open) to keep the shell after a command",
        )


class Input:
    """The keeper has a copy of what is known here, for the next daemon."""

    __slots__ = (
        "_held",
        "_in_flight",
        "_owed",
        "_session",
        "_untypable",
        "count",
        "cursor",
        "echo",
        "starting",
        "submit_cursor",
        "unsubmitted",
    )

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held = self._owed = self._untypable = False
        self._in_flight = 0
        self.starting = False
        """Start-up files are running, and may throw away what is typed ahead."""
        self.count = 0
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
        self._held, self._owed = held, notes.get("owed", False)
        if self.starting or self._owed:
            tasks.Task(self._follow_start_up())

    @property
    def is_held(self) -> bool:
        return self._held

    @property
    def goes_to_a_program(self) -> bool:
        """The session's command has begun, or a program has taken the screen."""
        terminal = self._session.terminal
        return terminal.modes.alt_screen or any(mark.letter == "S" for mark in terminal.marks)

    def last(self) -> Typed:
        return Typed(self.count, self.cursor, not self.unsubmitted, self.submit_cursor)

    def let_go(self) -> None:
        """Its session is removed. In a cycle, both would wait for a full collection."""
        self._session = weakref.proxy(self._session)

    @property
    def owes_command(self) -> bool:
        """Whether start-up files have yet to get to the session's `execCmd`."""
        if self._owed and any(mark.letter == "S" for mark in self._session.terminal.marks):
            self._owed = False
        return self._owed

    @property
    def is_due_at_prompt(self) -> bool:
        """Whether something is to be typed as soon as a shell prompts."""
        return self._held or (self.owes_command and not self._untypable)

    def overtakes(self, count: int) -> bool:
        """Whether there is input that a probe, begun at that count, may not have seen."""
        return self.count != count or self._in_flight > 0

    def check_live(self) -> None:
        if self._session.ended:
            raise SessionEnded(self._session)

    def check_writer(self, caller: Caller | None) -> None:
        """The dispatcher asks this for every operation that writes."""
        session, writer = self._session, self._session.writer
        if writer and caller and not writer.is_caller(caller):
            raise Forbidden(
                "not_writer",
                f"{writer.name} has adopted this session; wait until they detach, or run "
                f"`strix sessions release {session.uuid[:8]}`",
            )

    async def send(self, data: bytes, caller: Caller | None, *, goes_on: bool = False) -> int:
        """Queue input as it is, and give the output's end just before it.

        `goes_on` makes it part of the last input, as with an Enter that follows its text.
        """
        self.check_live()
        # Someone may have adopted it while this input waited its turn, or during an attach.
        self.check_writer(caller)
        if len(data) > QUEUED_INPUT_BYTES:
            raise Unavailable(
                "input_full",
                f"input is limited to {QUEUED_INPUT_BYTES // MIB} MiB; none of it was sent",
            )
        return await tasks.shield(self._send(data, goes_on))

    async def prefill(self, data: bytes) -> None:
        """Type at the first prompt, whatever start-up files ask before it."""
        await self._deliver(data, hold=self.starting)

    async def _follow_start_up(self) -> None:
        """Some shells give no marks, and start-up files may `exec` something else."""
        session = self._session
        while (self.starting or self.is_due_at_prompt) and not session.ended:
            self._go_on_from(session.observer.status)
            with session.observer.watched() if self._held else contextlib.nullcontext():
                if self.starting or self.is_due_at_prompt:
                    await tasks.wait(session.observer.changed)

    def _go_on_from(self, status: Status) -> None:
        at_prompt = status.ready or (status.state == "prompt" and status.current)
        if at_prompt and not self._in_flight:
            if not (self.owes_command and self._type_owed_command(status.foreground)):
                self.release()
        elif self.starting:
            # No prompt is coming once start-up files have handed the terminal to tmux or ssh.
            takes_keys = status.state == "needs_input" and status.guessed
            is_program = not status.probe.canonical and status.foreground not in SHELL_NAMES
            if self.goes_to_a_program or (takes_keys and is_program):
                self.release()

    def _type_owed_command(self, foreground: str | None) -> bool:
        session, record = self._session, self._session.record
        shell = session.shell_in_front(foreground)
        try:
            line = prepare_owed_line(
                session.folder, shell, record.nonce, keep_open=record.interactive
            )
        except (OSError, BadRequest):
            self._untypable = True
            return False
        self._owed = False
        self.count += 1
        self._in_flight += 1
        tasks.Task(self._type_ahead_of_held(line + ENTER))
        return True

    def release(self) -> None:
        """The shell is ready."""
        if self.starting:
            self.starting = False
            self._in_flight += 1
            tasks.Task(self._release())

    async def _send(self, data: bytes, goes_on: bool) -> int:
        hold = False
        if self.starting and data != _INTERRUPT:
            status = await self._session.observer.refresh()
            self._go_on_from(status)
            hold = status.state == "running" and self.starting
        return await self._deliver(data, hold=hold, goes_on=goes_on)

    async def _deliver(self, data: bytes, *, hold: bool, goes_on: bool = False) -> int:
        is_paste = data.startswith(PASTE_START) and data.endswith(PASTE_END)
        # A held line is submitted when it is released. Until then the prompt must still count.
        submits = (b"\r" in data or b"\n" in data) and not (is_paste or hold)
        goes_on = goes_on or (hold and self._held)
        echo = ((self.echo if goes_on else b"") + data[:_ECHO_BYTES])[:_ECHO_BYTES]
        unsubmitted = not data.endswith((b"\r", b"\n", _INTERRUPT, b"\x04"))
        self.count += 1
        notes = {
            "count": self.count,
            "echo": echo[:_NOTED_ECHO_BYTES].decode("latin-1"),
            "unsubmitted": unsubmitted,
            "owed": self.owes_command,
        }
        if hold:
            # The release may come before the keeper's reply.
            self._held, self.unsubmitted = True, unsubmitted
        self._in_flight += 1
        self._session.observer.observe_quietly(Typing(not unsubmitted))
        cursor, hidden = await self._ask(data, not goes_on, submits, hold=hold, notes=notes)
        self.echo, self.unsubmitted = b"" if hidden else echo, unsubmitted
        self._tell_observer()
        return cursor

    async def _type_ahead_of_held(self, line: bytes) -> None:
        with contextlib.suppress(SessionEnded):
            await self._ask(line, False, True, notes={"owed": False, "count": self.count})
            self._tell_observer()

    async def _release(self) -> None:
        # The first prompt came before the held input, though after the call that sent it.
        held, self._held = self._held, False
        submits = held and not self.unsubmitted
        notes = {"starting": False, "owed": self.owes_command}
        if held:
            self._session.observer.observe_quietly(Typing(submits))
        with contextlib.suppress(SessionEnded):
            await self._ask(b"", held, submits, notes=notes)
            if held:
                self._tell_observer()

    def _tell_observer(self) -> None:
        self._session.observer.observe(self.last())
        self._session.changed.fire()

    async def _ask(
        self, data: bytes, starts: bool, submits: bool, *, notes: Notes, hold: bool = False
    ) -> tuple[int, bool]:
        """Where the input was sent, and whether it will leave no echo."""
        names = ["cursor"] * starts + ["submitCursor"] * submits
        request = WriteInput(self._session.uuid, data, notes, names, hold, not self.starting)
        try:
            written = await self._session.ask(request)
        finally:
            self._in_flight -= 1
        cursor = written.cursor
        if starts:
            self.cursor = cursor
        if submits:
            self.submit_cursor = cursor
        self._session.grown(cursor)
        return cursor, written.hidden
