"""The switcher's loop: the terminal, keys and the mouse, and news of the fleet."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import urwid

from strixcore.client.live_fleet import LiveFleet
from strixcore.errors import StrixError
from strixcore.results.sessions import SessionView

from ..attach import attach
from ..attach.console import FATAL_SIGNALS, exit_by_signal
from ..invocation import OK, Invocation
from .background import Background, Result
from .dialogs import Drawn, step_of
from .layout import Hint
from .listing import HOLD_SECONDS
from .screen import Hints, Screen, own_uuid

# The first selection waits so long for a slow node, which may have the session that needs you.
_LOADING_SECONDS = 1.0
_DOUBLE_CLICK_SECONDS = 0.5
_ESCAPE_SECONDS = 0.05
_WHEEL = {4: "up", 5: "down"}


class Key(NamedTuple):
    """One thing that the switcher does. It is shown, and works, only where it `applies`."""

    key: str
    label: str
    help: str
    act: Callable[..., None]
    """It is given the switcher, and the selected session if there is an `applies`."""
    applies: Callable[[Switcher, SessionView], object] | None = None


class _Canvas(urwid.Widget):
    _sizing = frozenset([urwid.BOX])

    def __init__(self, draw: Callable[[int, int], Drawn]) -> None:
        super().__init__()
        self._draw = draw

    def render(self, size: Any, focus: bool = False) -> urwid.Canvas:
        cols, rows = size
        lines = []
        for line in self._draw(cols, rows):
            if isinstance(line, urwid.Edit):
                lines.append((line.render((cols,), focus=True), None, True))
            else:
                lines.append((urwid.Text([*line] or "", wrap="clip").render((cols,)), None, False))
        return urwid.CanvasCombine(lines)

    def redraw(self) -> None:
        self._invalidate()


class Switcher:
    def __init__(self, cli: Invocation, fleet: LiveFleet, keys: Sequence[Key]) -> None:
        self.background = Background(cli.reconnect)
        self.screen = Screen(self.background)
        self.listing, self.keys = self.screen.listing, keys
        self.awaited: str | None = None
        """A session to select once it is listed, unless a key comes first."""
        self.presses = 0
        self._cli, self._fleet = cli, fleet
        self._next: Callable[[], None] | None = None
        self._pasted: list[str] | None = None
        self._clicked = "", 0.0
        self._alarm: Any = None
        urwid.set_encoding("utf-8")
        # Other modes would be asked for, and a late answer would be typed into a session.
        terminal = urwid.display.raw.Screen(
            bracketed_paste_mode=True, focus_reporting=False, in_band_resize=False
        )
        terminal.set_input_timeouts(complete_wait=_ESCAPE_SECONDS, resize_wait=_ESCAPE_SECONDS)
        terminal.tty_signal_keys(intr="undefined", stop="undefined", keep=True)
        self._canvas = _Canvas(lambda cols, rows: self.screen.draw(cols, rows, self._hints))
        self._loop = urwid.MainLoop(
            self._canvas,
            screen=terminal,
            input_filter=self._take_input,
            event_loop=urwid.SelectEventLoop(),
        )

    def run(self) -> int:
        for number in FATAL_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, exit_by_signal)
        self._loop.watch_file(self._fleet.fileno(), self._hear_fleet)
        self._loop.watch_file(self.background.ready, self._hear_background)
        self._loop.set_alarm_in(_LOADING_SECONDS, lambda *_: self._list(is_due=True))
        self._hear_fleet()
        while True:
            try:
                self._loop.run()
            except urwid.InputClosedError:
                return 128 + signal.SIGHUP
            finally:
                self.screen.put_away()
            step, self._next = self._next, None
            if step is None:
                return OK
            try:
                step()
            except StrixError as error:
                self.report(error)
            self._canvas.redraw()

    def leave(self, then: Callable[[], None] | None = None) -> None:
        """Give the terminal back: for good, or until `then` returns."""
        self._next = then
        raise urwid.ExitMainLoop

    def attach(self, uuid: str) -> None:
        """For use after `leave`. Back in the list, the first that needs a person is selected."""
        attach(self._cli, uuid, fleet=self._fleet)
        self.listing.held_until, self.awaited = 0, None
        self.listing.set_filter("")
        self._hear_fleet()
        if not self.listing.select_needy(0, other_than=uuid):
            self.listing.select(uuid)

    def act(self, name: str) -> None:
        if key := next(
            (each for each in self.keys if each.key == name and self._works(each)), None
        ):
            key.act(self, *([self.listing.selected] if key.applies else []))

    def call(
        self, operation: str, arguments: dict[str, object], done: Callable[[Result], object]
    ) -> None:
        self.background.call(operation, arguments, done, self.report)

    def report(self, error: StrixError) -> None:
        self.screen.say(error.message or error.code, is_error=True)

    def select_when_listed(self, uuid: str) -> None:
        self.awaited = None if self.listing.select(uuid) else uuid

    def _hear_fleet(self) -> None:
        self._fleet.update()
        self._list()

    def _hear_background(self) -> None:
        self.background.finish()
        self._canvas.redraw()

    def _list(self, *, is_due: bool = False) -> None:
        fleet, screen, now = self._fleet, self.screen, time.monotonic()
        if screen.is_loading and not (is_due or fleet.loaded or fleet.error):
            return
        screen.trouble = fleet.error.message if fleet.error else ""
        self.listing.take(fleet.machines, fleet.sessions, now)
        if screen.is_loading:
            screen.is_loading = False
            self.listing.select_needy(0, other_than=own_uuid())
        if self.awaited:
            self.select_when_listed(self.awaited)
        if self._alarm:
            self._loop.remove_alarm(self._alarm)
        is_held = self.listing.sessions != fleet.sessions
        left = min(self.listing.held_until - now, HOLD_SECONDS)
        self._alarm = is_held and self._loop.set_alarm_in(left, lambda *_: self._list())
        self._canvas.redraw()

    def _hints(self) -> Hints:
        shown = [key for key in self.keys if self._works(key)]
        own = [Hint(key.key, key.label) for key in shown if key.applies]
        return own, [Hint(key.key, key.label) for key in shown if not key.applies]

    def _works(self, key: Key) -> bool:
        view = self.listing.selected
        return not key.applies or bool(view and key.applies(self, view))

    def _take_input(self, events: list[Any], raw: list[int]) -> list[Any]:
        for event in events:
            if event == "begin paste":
                self._pasted = []
            elif self._pasted is not None:
                self._take_pasted(event, self._pasted)
            elif isinstance(event, str) and event != "window resize":
                self._press(event)
            elif event[0] == "mouse press":
                self._click(*event[1:])
        self._canvas.redraw()
        return [event for event in events if event == "window resize"]

    def _take_pasted(self, event: object, pasted: list[str]) -> None:
        if event == "end paste":
            self._pasted = None
            if self.screen.dialog:
                self.screen.dialog.paste("".join(pasted).strip())
        elif isinstance(event, str):
            pasted.append(" " if event in ("enter", "tab") else event * (len(event) == 1))

    def _note_input(self) -> None:
        self.listing.hold(time.monotonic())
        self.screen.say("")
        self.awaited, self.presses = None, self.presses + 1

    def _press(self, name: str) -> None:
        self._note_input()
        listing, dialog = self.listing, self.screen.dialog
        if name == "ctrl l":
            self._loop.screen.clear()
        elif dialog:
            try:
                dialog.cancel() if name in ("esc", "ctrl c") else dialog.press(name)
            finally:
                if dialog.is_closed and self.screen.dialog is dialog:
                    self.screen.dialog = None
        elif name == "ctrl c":
            raise KeyboardInterrupt
        elif name == "esc":
            listing.set_filter("")
        elif step := step_of(name, self.screen.page_rows, len(listing.rows)):
            listing.move_to(listing.position + step)
        else:
            self.act(name)

    def _click(self, button: int, col: int, row: int) -> None:
        found = self.screen.at(col, row) if button == 1 else None
        if button in _WHEEL:
            self._press(_WHEEL[button])
        elif isinstance(found, Hint):
            self._press(found.key)
        elif found and self.listing.select(found.uuid):
            self._note_input()
            (uuid, then), now = self._clicked, time.monotonic()
            self._clicked = found.uuid, now
            if uuid == found.uuid and now - then < _DOUBLE_CLICK_SECONDS:
                self._press("enter")
