"""What a program has set in its terminal beside the cells, and how to set the same elsewhere."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

ORIGIN = 6
_APPLICATION_CURSOR = 1
_APPLICATION_KEYPAD = 66
_BRACKETED_PASTE = 2004
_ALT_SCREEN = 1049
_OLDER_ALT_SCREENS = (47, 1047)
# Of each group, a terminal obeys only the last that was named.
_MOUSE_EVENTS = (9, 1000, 1002, 1003)
_MOUSE_FORMATS = (1005, 1006, 1015, 1016)
# Left and right margins, and grapheme clusters.
_OF_LAYOUT = (69, 2027)
# These act once, or come with every frame: 132 columns, the cursor, saving it, and frames.
_NOT_KEPT = (3, 25, 1048, 2026)
ON_AT_FIRST = frozenset((7, 8, 25))
"""Wrapping, key repeat and the visible cursor."""

REPORTED = frozenset(
    (_APPLICATION_CURSOR, _APPLICATION_KEYPAD, _BRACKETED_PASTE, _ALT_SCREEN, 1004)
).union(_MOUSE_EVENTS, _MOUSE_FORMATS)
"""The modes that a program is told exist."""

# Each follows an ESC: insert and newline modes, xterm's extended keys, and the cursor's shape.
SETTING = rb"\[(?:4[hl]|20[hl]|>4(?:;\d)?m|\d? q)"
_SETS = re.compile(r"\[(?:(4|20)h|(>4);[1-9]m|[1-9]( q))")
_UNSETS = re.compile(r"\[(?:(4|20)l|(>4)(?:;0)?m|0?( q))")

_MOST_MODES = 64
_MOST_SETTINGS = 300
_KEYBOARD_DEPTH = 8
_TITLE_DEPTH = 10


class Modes(NamedTuple):
    changed: tuple[int, ...] = ()
    """The DEC private modes that differ from a fresh terminal's."""
    keyboards: tuple[tuple[int, ...], ...] = ((0,), (0,))
    """The stacks of kitty's keyboard flags, for the main screen and the alternate one."""
    titles: tuple[str, ...] = ("",)
    """Those that were pushed, and then the window's."""
    settings: tuple[tuple[str, str], ...] = ()
    """Names, each with the sequence that last set it."""

    @property
    def application_cursor(self) -> bool:
        return _APPLICATION_CURSOR in self.changed

    @property
    def bracketed_paste(self) -> bool:
        return _BRACKETED_PASTE in self.changed

    @property
    def alt_screen(self) -> bool:
        return _ALT_SCREEN in self.changed

    @property
    def title(self) -> str:
        return self.titles[-1]

    def switched(self, numbers: list[int], on: bool) -> Modes:
        changed = set(self.changed)
        for number in numbers:
            number = _ALT_SCREEN if number in _OLDER_ALT_SCREENS else number
            if number in _MOUSE_EVENTS:
                changed.difference_update(_MOUSE_EVENTS)
            elif number in _MOUSE_FORMATS and on:
                changed.difference_update(_MOUSE_FORMATS)
            if on == (number in ON_AT_FIRST):
                changed.discard(number)
            elif number in REPORTED or (number not in _NOT_KEPT and len(changed) < _MOST_MODES):
                changed.add(number)
        return self._replace(changed=tuple(sorted(changed)))

    def with_keypad(self, on: bool) -> Modes:
        return self.switched([_APPLICATION_KEYPAD], on)

    def soft_reset(self) -> Modes:
        modes = self.switched([_APPLICATION_CURSOR, _APPLICATION_KEYPAD, ORIGIN], False)
        return modes.switched([7], True).with_csi("[4l")

    def with_keyboard(self, change: str, flags: int, how: int) -> Modes:
        """After `CSI change flags ; how u`, where `change` is `>`, `<` or `=`."""
        stack = self.keyboards[self.alt_screen]
        if change == ">":
            stack = (*stack, flags)[-_KEYBOARD_DEPTH:]
        elif change == "<":
            stack = stack[: -(flags or 1)] or (0,)
        else:
            flags = stack[-1] | flags if how == 2 else stack[-1] & ~flags if how == 3 else flags
            stack = (*stack[:-1], flags)
        main, alt = self.keyboards
        return self._replace(keyboards=(main, stack) if self.alt_screen else (stack, alt))

    def with_title(self, title: str) -> Modes:
        return self._replace(titles=(*self.titles[:-1], title))

    def with_title_pushed(self) -> Modes:
        return self._replace(titles=(*self.titles, self.title)[-_TITLE_DEPTH:])

    def with_title_popped(self) -> Modes:
        return self._replace(titles=self.titles[:-1] or self.titles)

    def with_csi(self, setting: str) -> Modes:
        """After a sequence that `SETTING` matches."""
        sets = _SETS.fullmatch(setting)
        found = sets or _UNSETS.fullmatch(setting)
        assert found is not None
        return self._with(f"[{found[found.lastindex or 0]}", f"\x1b{setting}" if sets else None)

    def with_osc(self, body: str) -> Modes:
        """After an OSC of colours, the folder, the pointer's shape or a progress bar."""
        number, _, rest = body.partition(";")
        modes, values = self, rest.split(";")
        if number == "4":
            for index, colour in zip(values[::2], values[1::2], strict=False):
                modes = modes._with_osc(f"4;{index}", colour)
        elif number == "104" and not rest:
            kept = tuple(each for each in self.settings if not each[0].startswith("]4;"))
            modes = self._replace(settings=kept)
        elif number == "104":
            for index in values:
                modes = modes._with(f"]4;{index}", None)
        elif len(number) == 3:
            modes = self._with(f"]{number[1:]}", None)
        elif number == "9" and rest.startswith("4;0"):
            modes = self._with("]9", None)
        else:
            modes = self._with_osc(number, rest)
        return modes

    def layout_sequence(self) -> bytes:
        """The modes that a fresh terminal needs before cells are drawn on it."""
        return b"".join(b"\x1b[?%dh" % number for number in _OF_LAYOUT if number in self.changed)

    def keyboard_sequence(self, *, alt: bool) -> bytes:
        """What gives one screen its keyboard, while that screen is up."""
        base, *pushed = self.keyboards[alt]
        return (b"\x1b[=%du" % base if base else b"") + b"".join(b"\x1b[>%du" % n for n in pushed)

    def other_sequence(self) -> bytes:
        """All the rest that can be set with no change to the cells or the cursor."""
        steps = [
            "\x1b=" if n == _APPLICATION_KEYPAD else f"\x1b[?{n}{'l' if n in ON_AT_FIRST else 'h'}"
            for n in self.changed
            if n not in (_ALT_SCREEN, ORIGIN, *_OF_LAYOUT)
        ]
        steps += (sequence for _, sequence in self.settings)
        steps.append("\x1b[22;2t".join(title and f"\x1b]2;{title}\x07" for title in self.titles))
        return "".join(steps).encode()

    def to_json(self) -> dict[str, Any]:
        others = {"keyboards": self.keyboards, "titles": self.titles, "settings": self.settings}
        return {"modes": self.changed, **others}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Modes:
        """Version 0.1 saved only `modes`."""
        return cls(
            tuple(saved["modes"]),
            tuple(map(tuple, saved.get("keyboards", NO_MODES.keyboards))),
            tuple(saved.get("titles", NO_MODES.titles)),
            tuple((name, sequence) for name, sequence in saved.get("settings", ())),
        )

    def _with_osc(self, name: str, value: str) -> Modes:
        if "?" in value.split(";"):
            return self
        return self._with(f"]{name}", f"\x1b]{name};{value}\x07")

    def _with(self, name: str, sequence: str | None) -> Modes:
        settings = dict(self.settings)
        if sequence is None:
            settings.pop(name, None)
        elif name in settings or len(settings) < _MOST_SETTINGS:
            settings[name] = sequence
        return self._replace(settings=tuple(settings.items()))


NO_MODES = Modes()
