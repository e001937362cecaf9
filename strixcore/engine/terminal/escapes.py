"""Where escape sequences and characters begin and end. What they mean is for other modules."""

from __future__ import annotations

import re

# BEL ends only an OSC. ESC, CAN and SUB end any string, as they do in a terminal.
OSC_BODY = rb"[^\x07\x18\x1a\x1b]*+"
STRING_BODY = rb"[^\x18\x1a\x1b]*+"

_UNFINISHED = re.compile(
    rb"\x1b(?:\[[ -?]*+|\]" + OSC_BODY + rb"\x1b?|[PX^_]" + STRING_BODY + rb"\x1b?|[ -/]*+)\Z"
)
_PARTIAL_CHARACTER = re.compile(
    rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
_LONGEST_HELD = 4096


def whole_length(data: bytes) -> int:
    """How much of `data` comes before a sequence or character that its end cuts in two."""
    # A final ESC may be half of the terminator of the string before it.
    last = data.rfind(b"\x1b", 0, -1)
    found = _UNFINISHED.search(data, last if last >= 0 else max(0, len(data) - 1))
    found = found or _PARTIAL_CHARACTER.search(data, max(0, len(data) - 3))
    return found.start() if found else len(data)


def passable_length(data: bytes) -> int:
    """As `whole_length`, but a long string, such as an image, need not wait for its end."""
    whole = whole_length(data)
    return whole if len(data) - whole <= _LONGEST_HELD else len(data)


class Joiner:
    """Turns output that is cut anywhere into pieces that are cut only between sequences."""

    __slots__ = ("_held", "offset")

    def __init__(self, offset: int) -> None:
        self.offset = offset
        """Everything before this has been given out."""
        self._held = b""

    def join(self, data: bytes, end: int) -> bytes:
        """What is whole now that `data`, which ends at offset `end`, has come.

        The middle of a long string, such as an image, is left out. So places in the result
        count back from `offset`, not on from where it stood before.
        """
        data = self._held + data
        whole = whole_length(data)
        held = data[whole:]
        if whole:
            self.offset = end - len(held)
        self._held = held if len(held) <= _LONGEST_HELD else held[: _LONGEST_HELD - 1] + held[-1:]
        return data[:whole]

    def rest(self) -> bytes:
        """What was never finished."""
        return self._held
