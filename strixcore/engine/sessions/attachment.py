"""The daemon's side of an attached terminal.

It sends `{joined, cols, rows, counts}` first. Each data frame follows a `{cursor, repaint}`, which
gives the offset to resume from once the frame is shown. Between them come `{writer}`, when the
caller gains or loses the session; `{refused}`, when its keys were not taken; `{dropped}`;
`{took}`, the bytes of keys that have been dealt with; and `{ask}`, a list of colours.
It takes keys as data frames, `{cols, rows, repaint}`, and `{colours, truecolor}` for each `{ask}`.
Version 0.1 gives no `counts` or `{took}`, and neither asks nor answers.
"""

from __future__ import annotations

import contextlib
import signal
from typing import TYPE_CHECKING

from strixcore.errors import Forbidden, Unavailable
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject
from strixcore.limits import ATTACH_LAG_BYTES, KIB, TERMINAL_COLS, TERMINAL_ROWS

from .. import tasks
from ..terminal.escapes import passable_length
from ..terminal.pacing import Pace
from ..terminal.queries import Colours, fit_to_show
from ..terminal.repaint import repaint
from ..terminal.reports import CLEAR
from .input import SessionEnded
from .session import Session

if TYPE_CHECKING:
    from ..caller import Caller
    from ..link.channel import Channel
    from ..shells.ssh_agents import SshAgents

_FRAME_BYTES = 32 * KIB
_COLOUR_SECONDS = 1.0
_FULL_QUEUE_SECONDS = 0.1


class Viewer:
    """Reads the ring at its terminal's pace, so a stalled one holds nobody up."""

    def __init__(
        self, session: Session, caller: Caller, channel: Channel, *, unbroken: bool
    ) -> None:
        self._session, self._caller, self._channel = session, caller, channel
        self._unbroken = unbroken
        self._cursor = 0
        self.window: tuple[int, int] | None = None
        self._is_writer = False
        self._refusal: str | None = None
        self._refused = self._outdated = self._has_report = False

    async def show(self, cursor: int | None) -> None:
        """Until the session has ended and all of its output is sent."""
        session, pace = self._session, Pace()
        size = {"cols": session.cols, "rows": session.rows}
        self._channel.send({"joined": session.uuid, **size, "counts": True})
        if cursor is None:
            await self._repaint(joining=True)
        else:
            self._cursor = cursor
        while True:
            self._tell_news()
            if not self._unbroken and session.end - self._cursor > ATTACH_LAG_BYTES:
                await self._repaint()
            elif not await self._pass_on():
                if self._is_outdated():
                    await self._repaint()
                elif session.ended:
                    return
                elif not self._clear_reports():
                    await tasks.wait(session.changed)
                    continue
            await self._channel.stream.drain()
            await pace.breathe()

    def refuse(self, error: Forbidden) -> None:
        """It is told between frames, so that no repaint under way covers the news."""
        self._refusal = error.message
        self._session.changed.fire()

    def outdate(self) -> None:
        self._outdated = not self._unbroken
        self._session.changed.fire()

    def _tell_news(self) -> None:
        if self._refusal:
            self._channel.send({"refused": self._refusal})
            self._refusal, self._refused = None, True
        writer = self._session.writer
        if self._is_writer != bool(writer and writer.is_caller(self._caller)):
            self._is_writer = not self._is_writer
            self._channel.send({"writer": self._is_writer})

    def _clear_reports(self) -> bool:
        """A killed program clears nothing, and the terminal is not shown the prompt's mark."""
        had, self._has_report = self._has_report, self._session.status.report is not None
        if is_due := had and not (self._has_report or self._unbroken):
            self._send(CLEAR, self._cursor)
        return is_due

    def _is_outdated(self) -> bool:
        session = self._session
        if self._refused and not session.writer:
            self._refused, self._outdated = False, not self._unbroken
        return self._outdated

    async def _pass_on(self) -> bool:
        """Send some output. False, without suspending, if there is none."""
        session = self._session
        if self._cursor == session.end:
            return False
        chunk = session.ring.read(self._cursor, _FRAME_BYTES)
        if chunk.dropped_before and not self._unbroken:
            await self._repaint()
            return True
        if chunk.dropped_before:
            self._channel.send({"dropped": chunk.dropped_before})
        # Half a query would reach the terminal in two pieces, and be answered there too.
        no_more = chunk.end < session.end and len(chunk.data) < _FRAME_BYTES
        last = no_more or (session.ended and chunk.end == session.end)
        whole = len(chunk.data) if last else passable_length(chunk.data)
        if not (whole or chunk.dropped_before):
            return False
        self._send(fit_to_show(chunk.data[:whole]), chunk.cursor + whole)
        return True

    async def _repaint(self, *, joining: bool = False) -> None:
        self._outdated = False
        async with self._session.terminal.drawn() as replay:
            picture = await repaint(replay, joining=joining, window=self.window)
            picture += self._session.terminal.reports.sequence()
            self._send(picture, replay.drawn, repaint=True)
            incomplete = replay.stale and replay.emulator.alt_screen
        if joining and incomplete:
            # What it drew long ago is no longer kept. Told of a resize, it draws it again.
            await self._session.signal(signal.SIGWINCH)

    def _send(self, data: bytes, cursor: int, *, repaint: bool = False) -> None:
        self._cursor = cursor
        self._channel.send_with_data({"cursor": cursor, "repaint": repaint}, data)


class Keyboard:
    """Of several terminals, the session has the size and colours of the last that was used."""

    def __init__(
        self,
        session: Session,
        caller: Caller,
        channel: Channel,
        viewer: Viewer,
        ssh_agents: SshAgents,
        *,
        read_only: bool,
    ) -> None:
        self._session, self._caller, self._channel = session, caller, channel
        self._viewer, self._read_only = viewer, read_only
        self._ssh_agents = ssh_agents
        self._size: tuple[int, int] | None = None
        self._colours: Colours | None = Colours()
        """None while the last question is unanswered."""
        self._answered = tasks.Signal()

    async def listen(self) -> None:
        """It ends only by raising, when the caller has gone."""
        self._take_seat()
        try:
            while frame := await self._channel.receive_frame():
                if frame[0] != frames.DATA:
                    await self._hear(frames.parse_message(frame[1]))
                elif not self._read_only:
                    await self._take_keys(frame[1])
        finally:
            self._session.terminal.unseat(self)
            self._answered.fire()
        raise ConnectionResetError

    async def colours(self, names: list[str]) -> Colours:
        """A terminal that has not answered is not waited for again until it does."""
        if self._colours is not None:
            self._colours = None
            self._channel.send({"ask": names})
            await tasks.wait(self._answered, deadline=tasks.now() + _COLOUR_SECONDS)
        return self._colours or Colours()

    async def fit(self, cols: object, rows: object) -> None:
        if isinstance(cols, int) and isinstance(rows, int) and min(cols, rows) > 0:
            self._size = self._viewer.window = min(cols, TERMINAL_COLS), min(rows, TERMINAL_ROWS)
            if not self._read_only:
                with contextlib.suppress(Forbidden, SessionEnded):
                    await self._resize()

    def _take_seat(self) -> None:
        if not self._read_only:
            self._session.terminal.seat(self)

    async def _hear(self, message: JsonObject) -> None:
        if "colours" in message:
            self._colours = Colours.checked(message["colours"], message.get("truecolor"))
            self._answered.fire()
        await self.fit(message.get("cols"), message.get("rows"))
        if message.get("repaint"):
            self._viewer.outdate()

    async def _take_keys(self, keys: bytes) -> None:
        try:
            await self._type(keys)
        except Forbidden as error:
            self._viewer.refuse(error)
        except SessionEnded:
            pass
        self._channel.send({"took": len(keys)})

    async def _resize(self) -> None:
        self._session.input.check_writer(self._caller)
        if self._size and self._size != self._session.size:
            await self._session.resize(*self._size)

    async def _type(self, keys: bytes) -> None:
        await self._resize()
        self._take_seat()
        if b"\r" in keys:
            self._ssh_agents.refresh()
        while True:
            try:
                async with self._session.turn:
                    await self._session.input.send(keys, self._caller)
                return
            except Unavailable as error:
                if error.code != "input_full":
                    raise
            with tasks.unless(self._channel.stream.hung_up):
                await tasks.sleep(_FULL_QUEUE_SECONDS)
