"""One session as its daemon knows it: its output, its last input, and what it is doing now."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .. import tasks
from ..clock import iso
from ..errors import BadRequest, Forbidden, NotFound, StrixError, Unavailable
from ..limits import MIB, QUEUED_INPUT_BYTES
from ..results.sessions import Liveness, SessionView, State
from ..ring import RING_FILE, Extent, Ring
from ..shells.kernel import Probe
from ..shells.state import Facts, judge
from ..terminal.terminal import Terminal
from ..timeline import SIZES_FILE
from .keeper_link import KeeperGone, KeeperLink
from .record import Record

if TYPE_CHECKING:
    from ..dispatch.caller import Caller

_ECHO_BYTES = 16_384
_INTERRUPTS = (b"\x03", b"\x1a", b"\x1c")


class Sighting(NamedTuple):
    """What a session was doing when its output ended at `end`."""

    state: State
    end: int
    foreground: str | None = None
    guessed: bool = False
    canonical: bool = False
    consumed: bool = True
    """Whether all input had been read."""


@dataclasses.dataclass(slots=True)
class LastInput:
    """The keeper has a copy of this, for the next daemon."""

    count: int = 0
    cursor: int = 0
    submit_cursor: int = -1
    """Where the last input with an Enter in it was sent."""
    echo: str = ""
    unsubmitted: bool = False
    at: float = 0.0


class Session:
    __slots__ = (
        "_answered",
        "_at_prompt",
        "_checkpoint",
        "_held",
        "_scanning",
        "_terminal",
        "changed",
        "end",
        "final",
        "folder",
        "keeper",
        "last_input",
        "marked_at",
        "output_at",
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
        self.last_input = LastInput()
        self.writer: Caller | None = None
        """Who has adopted it."""
        self.turn = tasks.Lock()
        """Held while one caller's input takes several steps."""
        self._terminal: Terminal | None = None
        self._answered = 0
        self._checkpoint: dict[str, Any] | None = None
        self._scanning = False
        self._held = False
        self._at_prompt: Sighting | None = None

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

    @property
    def starting(self) -> bool:
        """Whether its start-up files are still running, so that input would be thrown away."""
        return self.record.starting

    def join(self, keeper: KeeperLink, notes: dict[str, Any], *, held: bool) -> None:
        """Take over a live terminal, with what the last daemon noted about it."""
        self.keeper = keeper
        self._answered = notes.get("answered", 0)
        self._checkpoint = notes.get("checkpoint")
        self.last_input = LastInput(
            cursor=notes.get("cursor", 0),
            submit_cursor=notes.get("submitCursor", -1),
            **notes.get("input", {}),
        )
        if held:
            self._hold()

    def grown(self, end: int) -> None:
        if end > self.end:
            self.end, self.output_at = end, tasks.now()
            if not self._scanning and self._scan():
                self._scanning = True
                tasks.Task(self._scan_rest())

    def finish(self, final: Extent) -> None:
        self.keeper, self.writer, self.final, self.end = None, None, final, final.end
        self.last_input.echo = self.last_input.echo and self.last_input.echo[:256]
        self.changed.fire()

    def put_away(self) -> None:
        """Give up the memory of an ended session. Whoever reads it next scans it again."""
        if self._terminal is not None:
            self._terminal.close()
            self._terminal = None

    async def scanned(self) -> int:
        """Wait until marks and modes are known for all the output so far, and give its end."""
        end = self.end
        while self.terminal.scanned < end and self._scan():
            await tasks.sleep(0)
        return end

    async def look(self) -> Sighting:
        """Ask the kernel what it is doing."""
        if self._at_prompt and self._at_prompt.end == self.end and not self.ended:
            return self._at_prompt
        inputs = self.last_input.count
        try:
            seen = await self._ask("probe")
        except SessionEnded:
            return Sighting("exited", self.end)
        self.grown(seen["end"])
        await self.scanned()
        probe = Probe(**{key: seen["probe"][key] for key in Probe._fields if key in seen["probe"]})
        last = self.terminal.marks[-1] if self.terminal.marks else None
        facts = Facts(
            interactive=self.record.interactive,
            marked=self.record.marked,
            last_mark=last.letter if last else None,
            submitted=self.last_input.submit_cursor >= (last.end if last else 0),
            quiet_s=tasks.now() - max(self.output_at, self.last_input.at),
        )
        verdict = judge(facts, probe)
        overtaken = seen["grew"] or self.end > seen["end"] or self.last_input.count != inputs
        consumed = not (overtaken or seen["unwritten"] or probe.unread_input)
        state = cast(State, verdict.state)
        sighting = Sighting(
            state, seen["end"], probe.foreground, verdict.guessed, probe.canonical, consumed
        )
        settled = state == "prompt" and consumed and not facts.submitted and not verdict.guessed
        self._at_prompt = sighting if settled else None
        return sighting

    async def state(self) -> State:
        return (await self.look()).state

    async def view(self, sighting: Sighting | None = None) -> SessionView:
        sighting = sighting or await self.look()
        extent, record = self.final or read_extent(self.ring), self.record
        notice = self._terminal.notice if self._terminal else None
        return SessionView(
            uuid=self.uuid,
            name=record.name,
            cwd=record.cwd,
            exec_cmd=record.exec_cmd,
            shell_pid=record.shell_pid,
            cols=record.cols,
            rows=record.rows,
            created_at=iso(record.created_at),
            last_output_at=iso(extent.last_output_at) if extent.end else None,
            ended_at=iso(self.ended_at) if self.ended else None,
            end_cursor=extent.end,
            input_cursor=self.last_input.cursor,
            exited=self.ended,
            exit_code=self.exit_code,
            signal=_signal_name(-extent.status) if self.ended and extent.status < 0 else None,
            liveness=self.liveness,
            process_alive=not self.ended,
            state="exited" if self.ended else sighting.state,
            foreground=None if self.ended else sighting.foreground,
            writer=self.writer.name if self.writer else None,
            notice=notice.text if notice and notice.offset >= self.last_input.cursor else None,
        )

    def check_writer(self, caller: Caller | None) -> None:
        if self.ended:
            raise SessionEnded(self)
        writer = self.writer
        if writer and caller and not (caller.client and caller.client == writer.client):
            raise Forbidden(
                "not_writer",
                f"{writer.name} has adopted this session; wait until they detach, or run "
                f"`strix sessions release {self.uuid[:8]}`",
            )

    async def send(self, data: bytes, caller: Caller | None, *, goes_on: bool = False) -> int:
        """Queue input, and give the output's end just before it.

        `goes_on` makes it part of the last input, as an Enter that follows its text.
        """
        self.check_writer(caller)
        if len(data) > QUEUED_INPUT_BYTES:
            raise Unavailable(
                "input_full",
                f"input is limited to {QUEUED_INPUT_BYTES // MIB} MiB; none of it was sent",
            )
        return await tasks.shield(self._send(data, goes_on))

    async def resize(self, cols: int, rows: int) -> None:
        await tasks.shield(self._resize(cols, rows))

    async def signal(self, number: int) -> None:
        with contextlib.suppress(SessionEnded):
            await self._ask("signal", signal=number)

    def save_record(self) -> None:
        # On a full disk the session goes on, and the keeper knows what the record lacks.
        with contextlib.suppress(StrixError):
            self.record.save(self.folder)

    async def _send(self, data: bytes, goes_on: bool) -> int:
        hold = False
        if self.starting and data not in _INTERRUPTS:
            hold = (await self.look()).state == "running" or (self._held and goes_on)
        hold = hold and self.starting
        last, submits = self.last_input, b"\r" in data or b"\n" in data
        echo = data[:_ECHO_BYTES].decode("latin-1")
        noted = {
            "count": last.count + 1,
            "echo": last.echo + echo if goes_on else echo,
            "unsubmitted": not data.endswith((b"\r", b"\n", b"\x03", b"\x04")),
        }
        last.count += 1
        self._at_prompt = None
        cursor_names = ["cursor"] * (not goes_on) + ["submitCursor"] * submits
        if hold:
            self._hold()
        accepted = await self._ask(
            "input", data, hold=hold, notes={"input": noted}, noteCursorAs=cursor_names
        )
        cursor: int = accepted["cursor"]
        self._at_prompt = None
        self.last_input = LastInput(
            count=self.last_input.count,
            cursor=self.last_input.cursor if goes_on else cursor,
            submit_cursor=cursor if submits else self.last_input.submit_cursor,
            echo=str(noted["echo"]),
            unsubmitted=bool(noted["unsubmitted"]),
            at=tasks.now(),
        )
        self.grown(cursor)
        self.changed.fire()
        return cursor

    async def _resize(self, cols: int, rows: int) -> None:
        await self._ask("resize", cols=cols, rows=rows)
        self.record.cols, self.record.rows = cols, rows
        self.terminal.resized(cols, rows)
        self.save_record()
        self.changed.fire()

    async def _ask(self, do: str, data: bytes | None = None, /, **request: object) -> Any:
        try:
            if self.keeper is not None:
                return await self.keeper.ask(do, data, uuid=self.uuid, **request)
        except (NotFound, KeeperGone):
            while not self.ended:
                await tasks.wait(self.changed)
        raise SessionEnded(self)
