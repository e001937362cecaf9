"""One viewer's updates of a screen: only when asked for, and only the rows that changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from strixcore.limits import SCROLLBACK_LINES
from strixcore.results.watching import Picture, Row

from .. import tasks
from ..terminal.emulator import Emulator
from ..terminal.pacing import Pace
from ..terminal.styles import PLAIN, Run
from .session import Session

_PICTURE_SECONDS = 0.015
_PREVIEW_SECONDS = 0.4
_REST_PER_PREVIEW = 4
_LONGEST_REST_SECONDS = 0.25
_TITLE_CHARS = 200

_preview_turn = tasks.Lock()
"""Previews are drawn one at a time, with rests, so that together they get a fifth of the loop."""


class ScreenUpdates:
    def __init__(self, session: Session, preview_rows: int | None) -> None:
        self._session = session
        self._preview_rows = preview_rows
        self._asked = tasks.Signal()
        self._wants_picture, self._wants_history = True, False
        self._drawn: object = None
        self._frame_due: float | None = None
        """When a frame that the last picture left out will be shown, whole or not."""
        self._not_before = 0.0
        self._rows: list[Row] = []
        self._last: Picture | None = None

    def ask(self, *, history: bool) -> None:
        self._wants_picture = True
        self._wants_history |= history
        self._asked.fire()

    async def next(self) -> Picture:
        session = self._session
        while True:
            while not self._wants_picture:
                await tasks.wait(self._asked)
            while self._drawn == self._version() and not self._wants_history:
                if not await tasks.wait(session.changed, self._asked, deadline=self._frame_due):
                    break
            if tasks.now() < self._not_before:
                await tasks.wait(deadline=self._not_before)
            picture = await (self._preview() if self._preview_rows else self._draw())
            before = self._last
            self._last = dataclasses.replace(picture, changed={}, history=None)
            if picture != before:
                self._wants_picture = False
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
        with_history, self._wants_history = self._wants_history, False
        async with terminal.drawn() as replay:
            emulator, self._frame_due = replay.emulator, terminal.frame_deadline
            shown = self._shown_rows(emulator)
            rows = await _encode(emulator, shown.start, emulator.styled_rows(shown))
            past = range(-min(SCROLLBACK_LINES, emulator.history_rows), 0)
            history = None
            if with_history:
                history = await _encode(emulator, past.start, emulator.styled_history(past))
            row, col = emulator.cursor
            before, self._rows = self._rows, rows
            return Picture(
                cols=emulator.size[0],
                rows=len(rows),
                changed={
                    str(at): runs
                    for at, runs in enumerate(rows)
                    if at >= len(before) or runs != before[at]
                },
                history=history,
                has_history=bool(past),
                cursor=[row - shown.start, col] if emulator.cursor_visible else None,
                title=replay.modes.title[:_TITLE_CHARS],
                alt_screen=emulator.alt_screen,
                bracketed_paste=terminal.modes.bracketed_paste,
                stale=replay.stale,
            )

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


async def _encode(emulator: Emulator, first: int, styled: Iterable[list[Run]]) -> list[Row]:
    rows, pace = [], Pace()
    for at, runs in enumerate(styled, first):
        row = [_encode_run(run) for run in runs]
        rows.append([*row, []] if runs and emulator.wraps(at) else row)
        await pace.breathe()
    return rows


def _encode_run(run: Run) -> list[object]:
    if run.style == PLAIN:
        return [run.text, run.width]
    bits = sum(1 << bit for bit, on in enumerate(run.style.attributes) if on)
    return [run.text, run.width, run.style.fg, run.style.bg, bits]
