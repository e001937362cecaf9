"""What a session's output has left switched on in the user's terminal, and how to undo it."""

from __future__ import annotations

import re

_SETTING = re.compile(
    rb"\x1b(?!\[[\d;]*+[mKH])(?:\[\?(?P<modes>[\d;]{1,64}[hl])|\[(?P<keys>[<>=][\d;]{0,16})u"
    rb"|\[(?P<title_stack>2[23])(?:;\d){0,2}t|\](?P<title>[012]);|(?P<reset>c)"
    rb"|(?P<other>=|H|\[(?:4|20)h|\[>4;[12]m|\[\d+ q|\[\d*;\d+r|\[[03]?g|[()]0"
    rb"|\](?:[48]|1[01279]|22|9;4|7501);))"
)
PUSH_TITLE, POP_TITLE = b"\x1b[22;0t", b"\x1b[23;0t"
_UNDO = {
    rb"=": b"\x1b>",
    rb"\[4h": b"\x1b[4l",
    rb"\[20h": b"\x1b[20l",
    # A tab stop at every eighth column.
    rb"H|\[\d?g": b"\x1b[?5W",
    rb"\)0": b"\x1b)B\x0f",
    rb"\]9;4;": b"\x1b]9;4;0\x07",
    rb"\]7501;": b"\x1b]7501;state=clear\x1b\\",
    rb"\]17;": b"\x1b]117\x07",
    rb"\]19;": b"\x1b]119\x07",
    rb"\]22;": b"\x1b]22;text\x07",
    rb"\[>4.*": b"\x1b[>4m",
    rb".* q": b"\x1b[0 q",
    # Setting the margins also moves the cursor.
    rb".*r": b"\x1b7\x1b[r\x1b8",
    rb"\(0": b"\x1b(B",
    rb"\]4;": b"\x1b]104\x07",
    rb"\]8;": b"\x1b]8;;\x07",
    rb"\]10;": b"\x1b]110\x07",
    rb"\]11;": b"\x1b]111\x07",
    rb"\]12;": b"\x1b]112\x07",
}
_ALT_SCREENS = frozenset((47, 1047, 1049))
# Wrapping, key repeat and the visible cursor.
_ON_AT_FIRST = frozenset((7, 8, 25))
_SAVES_CURSOR = 1048
_MOST_MODES = 256
_MOST_TITLES = 32


class Leftovers:
    """Takes output that is cut only between sequences."""

    def __init__(self) -> None:
        self._pushed_titles = 0
        self._forget()

    @property
    def alt_screen(self) -> bool:
        return bool(self._switched & _ALT_SCREENS)

    def watch(self, output: bytes) -> bytes:
        """Gives what must be written first, so that this output can be undone."""
        if b"\x1b" not in output:
            return b""
        self._styled, first = True, b""
        for setting in _SETTING.finditer(output):
            if setting.lastgroup == "modes":
                self._switch(setting["modes"])
            elif setting.lastgroup == "keys":
                self._stack_keys(setting["keys"])
            elif setting.lastgroup == "title":
                if not self._pushed_titles:
                    self._pushed_titles, first = 1, first + PUSH_TITLE
            elif setting.lastgroup == "title_stack":
                step = 1 if setting["title_stack"] == b"22" else -1
                self._pushed_titles = min(max(0, self._pushed_titles + step), _MOST_TITLES)
            elif setting.lastgroup == "reset":
                self._forget()
                self._styled = True
            else:
                self._undo.update(
                    undo for form, undo in _UNDO.items() if re.fullmatch(form, setting["other"])
                )
        return first

    def undo(self) -> bytes:
        """What puts the terminal back, after which nothing is left."""
        # Each screen has a stack of keyboard modes to itself.
        steps = [self._unstack_keys(True)] if self.alt_screen else []
        steps += (b"\x1b[?%dl" % mode for mode in sorted(self._switched & _ALT_SCREENS)[::-1])
        steps += (
            b"\x1b[?%d%s" % (mode, b"h" if mode in _ON_AT_FIRST else b"l")
            for mode in sorted(self._switched - _ALT_SCREENS)
        )
        steps += (self._unstack_keys(False), *sorted(self._undo), b"\x1b[m" * self._styled)
        steps.append(POP_TITLE * self._pushed_titles)
        self._pushed_titles = 0
        self._forget()
        return b"".join(steps)

    def _forget(self) -> None:
        self._switched: set[int] = set()
        self._pushed = {False: 0, True: 0}
        self._keys_set = {False: False, True: False}
        self._undo: set[bytes] = set()
        self._styled = False

    def _switch(self, modes: bytes) -> None:
        on = modes.endswith(b"h")
        for mode in map(int, filter(None, modes[:-1].split(b";"))):
            if on == (mode in _ON_AT_FIRST):
                self._switched -= _ALT_SCREENS if mode in _ALT_SCREENS else {mode}
            elif mode != _SAVES_CURSOR and len(self._switched) < _MOST_MODES:
                self._switched.add(mode)

    def _stack_keys(self, change: bytes) -> None:
        screen = self.alt_screen
        if change.startswith(b">"):
            self._pushed[screen] += 1
        elif change.startswith(b"<"):
            count = int(change[1:].partition(b";")[0] or 1)
            self._pushed[screen] = max(0, self._pushed[screen] - count)
        elif not self._pushed[screen]:
            self._keys_set[screen] = True

    def _unstack_keys(self, screen: bool) -> bytes:
        pushed = self._pushed[screen]
        return (b"\x1b[<%du" % pushed if pushed else b"") + b"\x1b[=0u" * self._keys_set[screen]
