"""One session as its daemon knows it: its output, its last input, and what it is doing now."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .. import tasks
from ..errors import NotFound, StrixError
from ..keeper_protocol import (
    SHELL_NAMES,
    OnTerminal,
    ProbeTerminal,
    Resize,
    SendSignal,
    StoreNotes,
    WriteInput,
)
from ..results.sessions import Liveness, SessionView, State
from ..ring import RING_FILE, Extent, Ring
from ..shells.state import Facts, Verdict, judge
from ..terminal.terminal import Terminal
from ..timeline import SIZES_FILE
from .input import Input, SessionEnded
from .keeper_link import KeeperGone, KeeperLink
from .record import Record
from .view import describe

if TYPE_CHECKING:
    from ..dispatch.caller import Caller

R = TypeVar("R")


class Sighting(NamedTuple):
    """What a session was doing when its output ended at `end`."""

    state: State
    end: int
    inputs: int
    foreground: str | None = None
    guessed: bool = False
    canonical: bool = False
    all_read: bool = True
    overtaken: bool = False
    """Input or output came during the look."""

    @property
    def consumed(self) -> bool:
        """Whether the state is the one that all input so far has led to."""
        return self.all_read and not self.overtaken

    def event_name(self, reason: str) -> str:
        """The same until there is more input or output."""
        return f"{reason}:{self.end}:{self.inputs}"

    @property
    def settled(self) -> bool:
        """A shell at its marked prompt does nothing more without input or output."""
        return self.state == "prompt" and self.consumed and not self.guessed


class Session:
    __slots__ = (
        "__weakref__",
        "_answered",
        "_checkpoint",
        "_last_look",
        "_scanning",
        "_terminal",
        "changed",
        "end",
        "final",
        "folder",
        "input",
        "keeper",
        "marked_at",
        "output_at",
        "prompt_end",
        "record",
        "ring",
        "turn",
        "uuid",
        "writer",
    )

    def __init__(self, folder: Path, record: Record) -> None:
        self.uuid = folder.name
        self.folder = folder
        self.record = record
        self.ring = Ring(f"{folder}/{RING_FILE}")
        self.changed = tasks.Signal()
        """Fires on output that has been scanned, on input, on a resize and at the end."""
        self.keeper: KeeperLink | None = None
        """Set while the session lives."""
        self.final: Extent | None = None
        self.end = 0
        self.output_at = self.marked_at = tasks.now()
        self.prompt_end: int | None = 0
        """Where output ended when the last mark's prompt was first seen. None until then."""
        self.input = Input(self)
        self.writer: Caller | None = None
        """Who has adopted it."""
        self.turn = tasks.Lock()
        """Held while one caller's input takes several steps."""
        self._terminal: Terminal | None = None
        self._answered = 0
        self._checkpoint: dict[str, Any] | None = None
        self._scanning = False
        self._last_look: Sighting | None = None

    @property
    def name(self) -> str | None:
        return self.record.name

    @property
    def cols(self) -> int:
        return self.record.cols

    @property
    def rows(self) -> int:
        return self.record.rows

    @property
    def size(self) -> tuple[int, int]:
        return self.record.cols, self.record.rows

    @property
    def ended(self) -> bool:
        """True once it has exited or is lost."""
        return self.final is not None

    @property
    def ended_at(self) -> float:
        return (self.final and self.final.ended_at) or self.record.lost_at or 0.0

    @property
    def liveness(self) -> Liveness:
        if self.final is None:
            return "live"
        return "exited" if self.final.ended_at else "lost"

    @property
    def exit_code(self) -> int | None:
        if self.final is None or not self.final.ended_at:
            return None
        return self.final.status if self.final.status >= 0 else 128 - self.final.status

    @property
    def terminal(self) -> Terminal:
        if self._terminal is None:
            self._terminal = Terminal(
                self.ring,
                f"{self.folder}/{SIZES_FILE}",
                self.record.nonce,
                size=self.size,
                answered=self.end if self.ended else self._answered,
                checkpoint=self._checkpoint,
                answer=self._answer,
                save=self._save_checkpoint,
            )
            self._checkpoint = None
        return self._terminal

    def join(self, keeper: KeeperLink, notes: dict[str, Any], *, held: bool) -> None:
        """Take over a live terminal, with what the last daemon noted about it."""
        self.keeper = keeper
        self._answered = notes.get("answered", 0)
        self._checkpoint = notes.get("checkpoint")
        self.input.restore(notes, held=held)

    def grown(self, end: int) -> None:
        if end > self.end:
            self.end, self.output_at = end, tasks.now()
            # Damaged output is for this session's readers to hear of.
            with contextlib.suppress(StrixError):
                if not self._scanning and self._scan():
                    self._scanning = True
                    tasks.Task(self._scan_rest())

    def finish(self, final: Extent) -> None:
        self.keeper, self.writer, self.final, self.end = None, None, final, final.end
        self.changed.fire()

    @property
    def notice(self) -> str | None:
        """A bell or notification since the last input."""
        notice = self._terminal.notice if self._terminal else None
        return notice.text if notice and notice.offset >= self.input.cursor else None

    def shell_in_front(self, foreground: str | None) -> str:
        """The shell whose prompt it is at, which may not be the one that it started with."""
        return foreground if foreground in SHELL_NAMES else self.record.shell

    def put_away(self) -> None:
        """Give up the memory of an ended session. Whoever reads it next scans it again."""
        if self._terminal is not None:
            self.input.echo = b""
            self._terminal.close()
            self._terminal = None

    async def scanned(self) -> int:
        """Wait until marks and modes are known for all the output so far, and give its end."""
        end = self.end
        while self.terminal.scanned < end and self._scan():
            await tasks.sleep(0)
        return end

    def still_waiting(self) -> Sighting | None:
        """The last look, if that found it blocked on the terminal and nothing has come or gone."""
        last = self._last_look
        if last is None or last.state == "running" or last.guessed or not last.consumed:
            return None
        unchanged = (last.end, last.inputs) == (self.end, self.input.count) and not self.ended
        return last if unchanged else None

    async def look(self) -> Sighting:
        """Ask the kernel what it is doing."""
        inputs, answered, known = self.input.count, self._answered, self.still_waiting()
        if known and known.settled:
            return known
        try:
            seen = await self.ask(ProbeTerminal(self.uuid))
        except SessionEnded:
            return Sighting("exited", self.end, inputs)
        self.grown(seen.end)
        await self.scanned()
        probe = seen.probe
        marks = self.terminal.marks
        last = marks[-1] if marks else None
        facts = Facts(
            interactive=self.record.interactive,
            marked=self.record.marked,
            last_mark=last.letter if last else None,
            submitted=self.input.submit_cursor >= (last.end if last else 0),
            quiet_s=tasks.now() - max(self.output_at, self.input.at),
        )
        verdict = judge(facts, probe)
        # A program that has asked the terminal something is waiting for us, not for a person.
        asked_us = self.terminal.owes_answer or self._answered != answered
        at_prompt = verdict.state == "prompt"
        if asked_us or (at_prompt and self.input.reach_prompt(probe.foreground, inputs)):
            verdict = Verdict("running")
        overtaken = seen.grew or self.end > seen.end or self.input.overtakes(inputs)
        sighting = Sighting(
            verdict.state,
            seen.end,
            inputs,
            foreground=probe.foreground,
            guessed=verdict.guessed,
            canonical=probe.canonical,
            all_read=not (seen.unwritten or probe.unread_input),
            overtaken=overtaken,
        )
        if sighting.settled and self.prompt_end is None:
            self.prompt_end = sighting.end
        self._last_look = sighting
        return sighting

    async def state(self) -> State:
        return (await self.look()).state

    async def view(self) -> SessionView:
        return describe(self, await self.look())

    async def resize(self, cols: int, rows: int) -> None:
        await tasks.shield(self._resize(cols, rows))

    async def signal(self, number: int) -> None:
        with contextlib.suppress(SessionEnded):
            await self.ask(SendSignal(self.uuid, number))

    def save_record(self) -> None:
        # On a full disk the session goes on, and the keeper knows what the record lacks.
        with contextlib.suppress(StrixError):
            self.record.save(self.folder)

    async def _resize(self, cols: int, rows: int) -> None:
        await self.ask(Resize(self.uuid, cols, rows))
        self.record.cols, self.record.rows = cols, rows
        self.terminal.resized(cols, rows)
        self.save_record()
        self.changed.fire()

    async def ask(self, request: OnTerminal[R]) -> R:
        """Have the keeper do something to this terminal."""
        try:
            if self.keeper is not None:
                return await self.keeper.ask(request)
        except (NotFound, KeeperGone):
            while not self.ended:
                await tasks.wait(self.changed)
        raise SessionEnded(self)

    def _scan(self) -> bool:
        """Take in one slice of new output. True if there is more."""
        terminal = self.terminal
        marks = terminal.marks
        before = marks[-1] if marks else None
        more = terminal.catch_up(self.end)
        if marks and marks[-1] is not before:
            self.marked_at, self.prompt_end = tasks.now(), None
            self.input.hear_mark()
        self.changed.fire()
        return more

    async def _scan_rest(self) -> None:
        try:
            while self._terminal is not None and self._scan():
                await tasks.sleep(0)
        finally:
            self._scanning = False

    def _answer(self, reply: bytes, offset: int) -> None:
        self._answered = offset
        if self.keeper is not None:
            self.keeper.tell(WriteInput(self.uuid, reply, {"answered": offset}))

    def _save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.keeper is not None:
            self.keeper.tell(StoreNotes(self.uuid, {"checkpoint": checkpoint}))
