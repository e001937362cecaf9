"""One viewer's updates of a screen: only when asked for, and only the rows that changed."""

from __future__ import annotations

import dataclasses

from strixcore.results.watching import HistoryPlace, Picture, Row

from .. import tasks
from ..terminal.emulator import Emulator
from ..terminal.history import History
from ..terminal.mouse import tracking_mode
from ..terminal.row_encoding import encode_screen
from .session import Session

_PICTURE_SECONDS = 0.015
_PREVIEW_SECONDS = 0.4
_REST_PER_PREVIEW = 4
_LONGEST_REST_SECONDS = 0.25
_TITLE_CHARS = 200
_HISTORY_ROWS = 300
_AROUND_A_MATCH = 100

_preview_turn = tasks.Lock()
"""Previews are drawn one at a time, with rests, so that together they get a fifth of the loop."""


@dataclasses.dataclass(frozen=True)
class HistoryRequest:
    """For some rows from `first` on, or else for the last before `stop` or the screen."""

    history: bool = False
    first: int | None = None
    stop: int | None = None
    find: str = ""
    """Go that way until this text, and give the rows around it, or none."""
    request: int = 0
    """The answer repeats it. A request that a newer one overtakes may get none, or no rows."""


class ScreenUpdates:
    def __init__(self, session: Session, preview_rows: int | None) -> None:
        self._session = session
        self._preview_rows = preview_rows
        self._asked = tasks.Signal()
        self._wants_picture = True
        self._request: HistoryRequest | None = None
        self._history: History | None = None
        self._drawn: object = None
        self._frame_due: float | None = None
        """When a frame that the last picture left out will be shown, whole or not."""
        self._not_before = 0.0
        self._rows: list[Row] = []
        self._last: Picture | None = None

    def ask(self, request: HistoryRequest) -> None:
        self._wants_picture = True
        if request.history:
            self._request = request
        self._asked.fire()

    async def next(self) -> Picture:
        session = self._session
        while True:
            while not self._wants_picture:
                await tasks.wait(self._asked)
            while self._drawn == self._version() and not self._request:
                if not await tasks.wait(session.changed, self._asked, deadline=self._frame_due):
                    break
            if tasks.now() < self._not_before:
                await tasks.wait(deadline=self._not_before)
            picture = await (self._preview() if self._preview_rows else self._draw())
            before = self._last
            self._last = dataclasses.replace(picture, changed={}, history=None, place=None)
            if picture != before:
                self._wants_picture = self._request is not None
                return picture

    def _version(self) -> object:
        return self._session.end, self._session.size, self._session.ended

    async def _preview(self) -> Picture:
        async with _preview_turn:
            started = tasks.now()
            picture = await self._draw()
            # A new grid fills without rests.
            if self._last is not None:
                spent = tasks.now() - started
                await tasks.sleep(min(spent * _REST_PER_PREVIEW, _LONGEST_REST_SECONDS))
        self._not_before = tasks.now() + _PREVIEW_SECONDS
        return picture

    async def _draw(self) -> Picture:
        terminal, self._drawn = self._session.terminal, self._version()
        self._not_before = tasks.now() + _PICTURE_SECONDS
        request, self._request = self._request, None
        async with terminal.drawn() as replay:
            emulator, self._frame_due = replay.emulator, terminal.frame_deadline
            shown, modes, end = self._shown_rows(emulator), terminal.modes, replay.drawn
            rows = await encode_screen(emulator, shown, linked=not self._preview_rows)
            row, col = emulator.cursor
            before, self._rows = self._rows, rows
            picture = Picture(
                cols=emulator.size[0],
                rows=len(rows),
                changed={
                    str(at): runs
                    for at, runs in enumerate(rows)
                    if at >= len(before) or runs != before[at]
                },
                history=None,
                has_history=bool(emulator.history_rows),
                cursor=[row - shown.start, col] if emulator.cursor_visible else None,
                title=replay.modes.title[:_TITLE_CHARS],
                alt_screen=emulator.alt_screen,
                bracketed_paste=modes.bracketed_paste,
                stale=replay.stale,
                mouse=tracking_mode(modes),
                extended_keys=bool(modes.keyboards[modes.alt_screen][-1]),
            )
        return await self._with_history(picture, request, end) if request else picture

    async def _with_history(self, picture: Picture, request: HistoryRequest, end: int) -> Picture:
        history = self._history = self._history or await self._session.terminal.history()
        await history.advance(end)
        kept = history.rows
        first = kept.start if request.first is None else max(request.first, kept.start)
        stop = kept.stop if request.stop is None else min(request.stop, kept.stop)
        wanted, backwards = range(first, stop), request.first is None
        if request.find:
            found = await history.find(
                request.find, wanted, backwards=backwards, is_wanted=lambda: not self._request
            )
            wanted = range(0)
            if found:
                first = max(found.start - _AROUND_A_MATCH, kept.start)
                wanted = range(first, min(found.stop + _AROUND_A_MATCH, kept.stop))
        wanted = wanted[-_HISTORY_ROWS:] if backwards else wanted[:_HISTORY_ROWS]
        place = HistoryPlace(
            request=request.request, first=wanted.start, oldest=kept.start, stop=kept.stop
        )
        return dataclasses.replace(picture, history=await history.read(wanted), place=place)

    def _shown_rows(self, emulator: Emulator) -> range:
        """A preview ends at the last text, unless that would leave out the cursor."""
        rows, wanted = emulator.size[1], self._preview_rows
        if wanted is None or wanted >= rows:
            return range(rows)
        lines = emulator.lines(0, rows)
        last = max((at for at, line in enumerate(lines) if line), default=0)
        first = last + 1 - wanted
        if emulator.cursor_visible:
            cursor = emulator.cursor[0]
            first = cursor - wanted // 2 if cursor < first else max(first, cursor + 1 - wanted)
        return range(max(first, 0), max(first, 0) + wanted)
