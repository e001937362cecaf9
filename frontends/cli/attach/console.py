"""The user's terminal: raw while a session has it, and as it was afterwards."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import termios
import tty
from collections.abc import Iterator
from typing import Any, NoReturn

from strixcore.engine.terminal.escapes import whole_length
from strixcore.limits import TERMINAL_COLS, TERMINAL_ROWS

from ..display import printable, write_all
from .leftovers import POP_TITLE, PUSH_TITLE, Leftovers

KEYBOARD, SCREEN = 0, 1

FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_REPORTED = (signal.SIGWINCH, signal.SIGCONT)
_USES_TITLE = re.compile(rb"\x1b(?:\][012];|\[2[23][;t]|c)")


def window_size() -> dict[str, int]:
    """The terminal's `cols` and `rows`, or nothing if there is none or it has no size."""
    for fd in (SCREEN, KEYBOARD):
        with contextlib.suppress(OSError):
            cols, rows = os.get_terminal_size(fd)
            if cols and rows:
                return {"cols": min(cols, TERMINAL_COLS), "rows": min(rows, TERMINAL_ROWS)}
    return {}


class Console:
    def __init__(self) -> None:
        self.signals = -1
        """A descriptor that gives a byte for each signal."""
        self._leftovers = Leftovers()
        self._line_open = False
        self._unfinished = b""
        """The start of a long sequence, such as an image, that the output is in the middle of."""
        self._wanted_title = self._shown_title = self._news = ""
        self.signature = b"\x1b]7844;%s\x1b\\" % os.urandom(8).hex().encode()
        """Written before each repaint. Terminals ignore it, and sessions pass it on."""

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            self.signals, wakeup = os.pipe()
            os.set_blocking(wakeup, False)
            stack.callback(os.close, self.signals)
            stack.callback(os.close, wakeup)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup))
            for number in (*FATAL_SIGNALS, *_REPORTED):
                if signal.getsignal(number) != signal.SIG_IGN:
                    handler = exit_by_signal if number in FATAL_SIGNALS else _wake
                    stack.callback(signal.signal, number, signal.signal(number, handler))
            stack.callback(_set_modes, termios.tcgetattr(KEYBOARD))
            stack.callback(self._put_back)
            self.make_raw()
            yield

    def make_raw(self) -> None:
        tty.setraw(KEYBOARD, termios.TCSANOW)

    def show(self, output: bytes, *, repaint: bool = False) -> None:
        if repaint:
            write_all(SCREEN, self._leftovers.undo() + self.signature)
            self._shown_title, self._unfinished = "", b""
        self._line_open = not output.endswith(b"\n") if output else self._line_open
        if self._shown_title and (use := _USES_TITLE.search(output)):
            # The program works on its own title, which ours then covers again.
            output = output[: use.start()] + POP_TITLE + output[use.start() :]
            self._shown_title = ""
        self._write(output)
        output = self._unfinished + output
        self._unfinished = output[whole_length(output) :][:2]
        self._show_alert()

    def alert(self, title: str, news: str) -> None:
        """Cover the window's title, or uncover it. `news` rings. No cell of the screen changes."""
        self._wanted_title, self._news = title, news or self._news
        self._show_alert()

    def _show_alert(self) -> None:
        if self._unfinished:
            return
        if self._wanted_title != self._shown_title:
            # A terminal that cannot save a title is left with none.
            uncover = b"\x1b]2;\x1b\\" + POP_TITLE if self._shown_title else b""
            self._shown_title = title = self._wanted_title
            cover = PUSH_TITLE + f"\x1b]2;● {printable(title)}\x1b\\".encode() if title else b""
            self._write(uncover)
            self._write(cover)
        if news := self._news:
            self._news = ""
            write_all(SCREEN, f"\x1b]9;Strix: {printable(news)}\x1b\\\a".encode())

    def _write(self, output: bytes) -> None:
        write_all(SCREEN, self._leftovers.watch(output) + output)

    def ask(self, queries: bytes) -> None:
        write_all(SCREEN, queries)

    def overlay(self, note: str) -> None:
        """Over the top row, until the next repaint."""
        text = f" strix: {printable(note)} "[: window_size().get("cols", 80)]
        write_all(SCREEN, f"\x1b7\x1b[H\x1b[0;7m{text}\x1b[m\x1b[K\x1b8".encode())

    def interject(self, note: str) -> None:
        """On a line of its own, on stderr."""
        os.write(2, b"\r\n" * self._line_open + f"strix: {printable(note)}\r\n".encode())
        self._line_open = False

    def make_room(self) -> None:
        """Put the cursor where the user's prompt can follow."""
        newline = self._line_open and not self._leftovers.alt_screen
        # CAN ends a sequence that the session is in the middle of.
        write_all(SCREEN, b"\x18" + self._leftovers.undo() + b"\r\n" * newline + b"\r\x1b[J")
        self._line_open = False

    def _put_back(self) -> None:
        with contextlib.suppress(OSError):
            write_all(SCREEN, self._leftovers.undo())


def _set_modes(modes: list[Any]) -> None:
    # It fails if the window was closed.
    with contextlib.suppress(termios.error):
        termios.tcsetattr(KEYBOARD, termios.TCSANOW, modes)


def exit_by_signal(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def _wake(number: int, frame: object) -> None:
    """Python writes the number to the wake-up descriptor."""
