"""Keys on their way to a session.

A command with a hole in it is another command. So once any key may have been lost, none is sent
until the person has acknowledged that.
"""

from __future__ import annotations

import re
import time

# Ctrl-G, also as kitty's and xterm's extended keyboards send it. Nobody presses it blindly.
_ACKNOWLEDGE = re.compile(rb"\x07|\x1b\[(?:103(?::\d*)*;(?:5|69|133|197)(?::1)?u|27;5;103~)")
# Nobody typed these: focus, the mouse, the window's size, the theme, and keys going up.
_REPORT = re.compile(
    rb"\x1b\[(?:[IO]|<[\d;]+[Mm]|M...|48;[\d;:]+t|\?997;\dn|[\d:]*;\d+:3[u~A-Z])", re.DOTALL
)
_STALE_SECONDS = 10.0


class Typed:
    def __init__(self) -> None:
        self.lost = False
        self.unsent = b""
        self._typed_at = 0.0
        self._unconfirmed = bytearray()
        self._in_a_line = False

    def add(self, keys: bytes) -> None:
        if self.lost:
            if not (acknowledged := _ACKNOWLEDGE.search(keys)):
                return
            self.lost, keys = False, keys[acknowledged.end() :]
        if not self.unsent:
            self._typed_at = time.monotonic()
        self.unsent += keys

    def note_sent(self) -> None:
        self._unconfirmed += self.unsent
        if keys := _REPORT.sub(b"", self.unsent):
            self._in_a_line = not keys.endswith((b"\r", b"\n"))
        self.unsent = b""

    def confirm(self, count: int | None = None) -> None:
        """The daemon has dealt with so many bytes, or with all."""
        del self._unconfirmed[:count]

    def note_drop(self) -> None:
        """The connection has ended."""
        if _REPORT.sub(b"", self._unconfirmed):
            self.lost, self.unsent = True, b""
        self._unconfirmed.clear()

    def note_refusal(self) -> None:
        """Someone has adopted the session. The rest of a refused line must not follow later."""
        if self._in_a_line:
            self.lost, self.unsent, self._in_a_line = True, b"", False

    def discard(self) -> None:
        self.lost |= bool(_REPORT.sub(b"", self.unsent))
        self.unsent = b""

    def discard_if_stale(self) -> None:
        if time.monotonic() - self._typed_at > _STALE_SECONDS:
            self.discard()
