"""One session as its daemon knows it: its terminal, its input, and its observer."""

from __future__ import annotations

import contextlib
import weakref
from pathlib import Path
from typing import Any, TypeVar

from strixcore.errors import NotFound, StrixError
from strixcore.formats.keeper_protocol import (
    SHELL_NAMES,
    OnTerminal,
    ProbeTerminal,
    Resize,
    SendSignal,
    StoreNotes,
    WriteInput,
)
from strixcore.formats.timeline import SIZES_FILE
from strixcore.results.sessions import Liveness
from strixcore.ring import RING_FILE, Extent, Ring

from .. import tasks
from ..terminal.last_lines import LastLines, read_last_lines
from ..terminal.scanner import Finding
from ..terminal.terminal import Terminal
from .adoption import Adoption, Writer
from .input import Input, SessionEnded
from .keeper_link import KeeperGone, KeeperLink
from .observer import Observer, Shared
from .record import Record
from .status import Dismissed, Ended, Killed, Printed, Probed, Status

R = TypeVar("R")


class Session:
    __slots__ = (
        "__weakref__",
        "_answered",
        "_checkpoint",
        "_launches",
        "_scanning",
        "_terminal",
        "adoption",
        "changed",
        "end",
        "final",
        "folder",
        "input",
        "keeper",
        "observer",
        "record",
        "ring",
        "turn",
        "uuid",
    )

    def __init__(self, folder: Path, record: Record, shared: Shared) -> None:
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
        self.observer = Observer(self.uuid, record, shared)
        self.input = Input(self)
        self.adoption: Adoption = _adoption_of(self)
        self.turn = tasks.Lock()
        """Held while one caller's input takes several steps."""
        self._terminal: Terminal | None = None
        self._answered = 0
        self._checkpoint: dict[str, Any] | None = None
        self._scanning = False
        self._launches = shared.launches

    @property
    def name(self) -> str | None:
        return self.record.name

    @property
    def writer(self) -> Writer | None:
        """Who has adopted it."""
        return self.adoption.writer

    @property
    def status(self) -> Status:
        return self.observer.status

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
                observe=self._observe_output,
            )
            if self._checkpoint:
                self._checkpoint = None
                self._observe_output(self._terminal.restored(), self._terminal.scanned)
        return self._terminal

    def join(self, keeper: KeeperLink, notes: dict[str, Any], *, held: bool) -> None:
        """Take over a live terminal, with what the last daemon noted about it."""
        self.keeper = keeper
        self._answered = notes.get("answered", 0)
        self._checkpoint = notes.get("checkpoint")
        self.input.restore(notes, held=held)
        self.adoption.restore(notes)
        self.observer.start(self._probe, self.input.last() if self.input.count else None)

    def grown(self, end: int) -> None:
        if end > self.end:
            self.end = end
            # Damaged output is for this session's readers to hear of.
            with contextlib.suppress(StrixError):
                if not self._scanning and self._scan():
                    self._scanning = True
                    tasks.Task(self._scan_rest())

    def finish(self, final: Extent) -> None:
        self.keeper, self.final, self.end = None, final, final.end
        self.adoption.release()
        self._launches.drop(self.folder)
        if self.status.state != "exited" and self.status.end < final.end:
            tasks.Task(self._observe_end())
        else:
            self.observer.observe(Ended(self.exit_code))
        self.changed.fire()

    def shell_in_front(self, foreground: str | None) -> str:
        """The shell whose prompt it is at, which may not be the one that it started with."""
        return foreground if foreground in SHELL_NAMES else self.record.shell

    def put_away(self) -> None:
        """Give up the memory of an ended session. Whoever reads it next scans it again."""
        if self._terminal is not None and self.status.state == "exited":
            self.input.echo = b""
            self._terminal.close()
            self._terminal = None

    async def scanned(self) -> int:
        """Wait until marks and modes are known for all the output so far, and give its end."""
        end = self.end
        while self.terminal.scanned < end and self._scan():
            await tasks.sleep(0)
        return end

    async def dismiss_end(self) -> None:
        """A caller is being given its exit code."""
        while self.ended and self.status.state != "exited":
            await tasks.wait(self.observer.changed)
        self.observer.observe(Dismissed(only_result=True))

    async def resize(self, cols: int, rows: int) -> None:
        await tasks.shield(self._resize(cols, rows))

    async def signal(self, number: int) -> None:
        self.observer.observe(Killed())
        with contextlib.suppress(SessionEnded):
            await self.ask(SendSignal(self.uuid, number))

    def save_record(self) -> None:
        # On a full disk the session goes on, and the keeper knows what the record lacks.
        with contextlib.suppress(StrixError):
            self.record.save(self.folder)
        if not self.ended:
            self._launches.keep(self.folder, self.record)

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
        more = self.terminal.catch_up(self.end)
        self.changed.fire()
        return more

    async def _scan_rest(self) -> None:
        try:
            while self._terminal is not None and self._scan():
                await tasks.sleep(0)
        finally:
            self._scanning = False

    def _observe_output(self, findings: list[Finding], scanned: int) -> None:
        if findings:
            self.observer.observe(Printed(scanned), *findings)
        elif scanned > self.status.end:
            self.observer.observe_quietly(Printed(scanned))

    async def _observe_end(self) -> None:
        """Its last bells and reports come before its end."""
        with contextlib.suppress(StrixError):
            await self.scanned()
        self.observer.observe(Ended(self.exit_code))

    async def _probe(self) -> Probed | None:
        inputs, held, answered = self.input.count, self.input.is_held, self._answered
        try:
            seen = await self.ask(ProbeTerminal(self.uuid))
        except SessionEnded:
            return None
        self._note_folder(seen.probe.cwd)
        self.grown(seen.end)
        await self.scanned()
        terminal = self._terminal
        if terminal and self.status.sender == "":
            # A prompt with no mark has followed them, which the scanner cannot know.
            terminal.reports.clear()
        return Probed(
            seen.probe,
            seen.end,
            overtaken=seen.grew or self.end > seen.end or self.input.overtakes(inputs),
            unwritten=bool(seen.unwritten) or (held and self.input.goes_to_a_program),
            asked_us=bool(terminal and terminal.owes_answer) or self._answered != answered,
            starting=self.input.is_due_at_prompt,
            lines=self._last_lines,
        )

    def _note_folder(self, folder: str | None) -> None:
        record = self.record
        if record.interactive and folder and folder != (record.last_dir or record.cwd):
            record.last_dir = folder
            self.save_record()

    def _last_lines(self) -> LastLines:
        """Those of the program in front: what came before the shell's last mark is another's."""
        status, terminal = self.status, self.terminal
        span = status.mark.end if status.mark else 0, status.input_cursor, self.end
        try:
            return read_last_lines(self.ring, span, terminal.modes, terminal.cursor_hidden)
        except StrixError:
            return LastLines()

    def _answer(self, reply: bytes, offset: int) -> None:
        self._answered = offset
        if self.keeper is not None:
            self.keeper.tell(WriteInput(self.uuid, reply, {"answered": offset}))

    def _save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.keeper is not None:
            self.keeper.tell(StoreNotes(self.uuid, {"checkpoint": checkpoint}))


def _adoption_of(owner: Session) -> Adoption:
    # In a cycle, a session that is removed would wait for a full collection.
    session = weakref.proxy(owner)

    def store(notes: dict[str, Any]) -> None:
        if session.keeper is not None:
            session.keeper.tell(StoreNotes(session.uuid, notes))
        session.changed.fire()

    return Adoption(store)


def extent_or_empty(ring: Ring) -> Extent:
    """One damaged ring must not spoil a listing. Reading that session says what is wrong."""
    try:
        return ring.extent()
    except StrixError:
        return Extent(0)
