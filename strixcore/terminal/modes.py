"""The terminal modes that a program has turned on, and how to turn them on or off elsewhere."""

from __future__ import annotations

from typing import NamedTuple

_APPLICATION_CURSOR = 1
_APPLICATION_KEYPAD = 66
_BRACKETED_PASTE = 2004
_ALT_SCREEN = 1049
_OLDER_ALT_SCREENS = (47, 1047)
_MOUSE_AND_FOCUS = (9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016)

TRACKED = frozenset(
    (_APPLICATION_CURSOR, _APPLICATION_KEYPAD, _BRACKETED_PASTE, _ALT_SCREEN, *_MOUSE_AND_FOCUS)
)


class Modes(NamedTuple):
    """DEC private modes, by number."""

    on: frozenset[int] = frozenset()

    @property
    def application_cursor(self) -> bool:
        return _APPLICATION_CURSOR in self.on

    @property
    def bracketed_paste(self) -> bool:
        return _BRACKETED_PASTE in self.on

    @property
    def alt_screen(self) -> bool:
        return _ALT_SCREEN in self.on

    def switched(self, numbers: list[int], on: bool) -> Modes:
        named = TRACKED.intersection(_ALT_SCREEN if n in _OLDER_ALT_SCREENS else n for n in numbers)
        return Modes(self.on | named if on else self.on - named)

    def with_keypad(self, on: bool) -> Modes:
        return self.switched([_APPLICATION_KEYPAD], on)

    def on_screen(self, *, alt: bool) -> Modes:
        return self.switched([_ALT_SCREEN], alt)

    def soft_reset(self) -> Modes:
        return self.switched([_APPLICATION_CURSOR, _APPLICATION_KEYPAD], False)

    def sequence(self) -> bytes:
        """What puts a fresh terminal in these modes."""
        return b"".join(
            b"\x1b=" if number == _APPLICATION_KEYPAD else b"\x1b[?%dh" % number
            for number in sorted(self.on)
        )


NO_MODES = Modes()
