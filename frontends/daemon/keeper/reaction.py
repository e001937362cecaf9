"""Holding the reply to an input for a moment, so that it can tell of the program's answer too.

Most answers are out within that moment. The daemon then wakes once, where it would have woken for
the reply, for the echo, for the answer and for its own probe.
"""

from __future__ import annotations

from collections.abc import Callable

from strixcore import tasks

from .pty import Pty

_LONGEST_HOLD_SECONDS = 0.001


class Reaction:
    """Calls `conclude` once: when there is more output than the echo, or time is up."""

    __slots__ = ("_conclude", "_echo_end", "_timer", "pty")

    def __init__(self, pty: Pty, typed: bytes, conclude: Callable[[], None]) -> None:
        self.pty = pty
        self._echo_end = pty.ring.extent.end + len(typed) + typed.count(b"\r")
        self._conclude = conclude
        self._timer = tasks.call_later(_LONGEST_HOLD_SECONDS, conclude)

    def note_growth(self) -> None:
        if self.pty.ring.extent.end > self._echo_end:
            self.hurry()

    def hurry(self) -> None:
        if self._timer.callback is not None:
            self._timer.cancel()
            self._conclude()
