"""The user's terminal: raw while a session has it, and as it was afterwards."""

from __future__ import annotations

import contextlib
import os
import signal
import termios
import tty
from collections.abc import Iterator
from typing import Any, NoReturn

from strixcore.limits import TERMINAL_COLS, TERMINAL_ROWS

from ..display import printable, write_all
from .leftovers import Leftovers

KEYBOARD, SCREEN = 0, 1

_FATAL = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_REPORTED = (signal.SIGWINCH, signal.SIGCONT)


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
            for number in (*_FATAL, *_REPORTED):
                if signal.getsignal(number) != signal.SIG_IGN:
                    handler = _exit if number in _FATAL else _wake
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
        write_all(SCREEN, self._leftovers.watch(output) + output)
        self._line_open = not output.endswith(b"\n") if output else self._line_open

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


def _exit(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def _wake(number: int, frame: object) -> None:
    """Python writes the number to the wake-up descriptor."""
