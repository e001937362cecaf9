"""The cheap pass over all output: it finds marks, modes, notices and queries, and draws nothing."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from .escapes import OSC_BODY, STRING_BODY, Joiner
from .modes import NO_MODES, Modes
from .queries import QUERY

BELL = "bell"

_KEPT_MARKS = 64
_SAVED_MARKS = 8
_NOTICE_CHARS = 200
_CHECKPOINT_VERSION = 1

# Colours are most of all sequences, so the look-ahead turns them away first.
_EVENT = re.compile(
    rb"\x1b(?!\[[\d;]*+[mKH])(?:(?P<query>" + QUERY + rb")"
    rb"|\[\?(?P<modes>[\d;]{1,64}[hl])"
    rb"|\](?P<osc>" + OSC_BODY + rb")(?:\x07|\x1b\\)"
    rb"|[PX^_]" + STRING_BODY + rb"|(?P<switch>[c=>]|\[!p))"
)
_MARK = re.compile(rb"([A-Z])(?:;(-?\d{1,9})?)?")
# ConEmu took OSC 9 with a number for progress bars and the like.
_NOTICE = re.compile(rb"9;(?!\d{1,2}(?:;|\Z))(.*)|777;notify;([^;]*);?(.*)", re.DOTALL)


class Mark(NamedTuple):
    """A shell's own word on where it is. It fills the offsets from `start` to `end`."""

    letter: str
    status: int | None
    start: int
    end: int


class Notice(NamedTuple):
    text: str
    offset: int
    """Of its last byte."""


class Query(NamedTuple):
    sequence: bytes
    """Without its ESC."""
    end: int


class Scanner:
    """Takes output cut anywhere, and ends in the same state however it was cut."""

    __slots__ = ("_joiner", "_marks", "_nonce", "alt_since", "modes", "notice", "scanned")

    def __init__(self, nonce: str) -> None:
        self.scanned = 0
        self.modes = NO_MODES
        self.notice: Notice | None = None
        self.alt_since = 0
        """Where the alternate screen was last entered."""
        self._nonce = f"7843;{nonce};".encode()
        self._joiner = Joiner(0)
        self._marks: deque[Mark] | None = None

    @property
    def marks(self) -> deque[Mark]:
        # An empty deque takes 600 bytes.
        if self._marks is None:
            self._marks = deque(maxlen=_KEPT_MARKS)
        return self._marks

    @property
    def whole(self) -> int:
        """The last offset scanned that is inside no sequence or character."""
        return self._joiner.offset

    def state(self) -> object:
        """A value that differs whenever a new checkpoint is worth saving."""
        return self.modes, self.notice, self._marks and self._marks[-1]

    def scan(self, data: bytes, start: int) -> Iterator[Query]:
        """Take in `data`, found at offset `start`. At each query, the modes are as it saw them."""
        if start != self.scanned:
            self._joiner = Joiner(start)
        self.scanned = start + len(data)
        data = self._joiner.join(data, self.scanned)
        base, after = self.whole - len(data), 0
        has_bell = b"\x07" in data
        for event in _EVENT.finditer(data) if b"\x1b" in data else ():
            if has_bell:
                self._find_bell(data, after, event.start(), base)
            after = event.end()
            if event.lastgroup == "query":
                yield Query(event["query"], base + after)
            elif event.lastgroup == "osc":
                self._take_osc(event["osc"], base + event.start(), base + after)
            elif event.lastgroup:
                self._take_modes(event[event.lastgroup], base + after)
        if has_bell:
            self._find_bell(data, after, len(data), base)

    def checkpoint(self) -> dict[str, Any]:
        return {
            "version": _CHECKPOINT_VERSION,
            "scanned": self.whole,
            "modes": sorted(self.modes.on),
            "altSince": self.alt_since,
            "marks": [list(mark) for mark in list(self._marks or ())[-_SAVED_MARKS:]],
            "notice": self.notice and list(self.notice),
        }

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Go on from a checkpoint. With another version's, the ring is scanned again."""
        if checkpoint.get("version") != _CHECKPOINT_VERSION:
            return
        self.scanned = checkpoint["scanned"]
        self._joiner = Joiner(self.scanned)
        self.modes = Modes(frozenset(checkpoint["modes"]))
        self.alt_since = checkpoint["altSince"]
        self.marks.extend(Mark(*mark) for mark in checkpoint["marks"])
        self.notice = checkpoint["notice"] and Notice(*checkpoint["notice"])

    def _find_bell(self, data: bytes, start: int, stop: int, base: int) -> None:
        if (at := data.rfind(b"\x07", start, stop)) >= 0:
            # Programs ring right after they notify, and the words say more than the bell.
            worded = self.notice and self.notice.text != BELL and self.notice.offset
            if worded != base + at - 1:
                self.notice = Notice(BELL, base + at)

    def _take_osc(self, body: bytes, start: int, end: int) -> None:
        if body.startswith(self._nonce):
            if mark := _MARK.fullmatch(body, len(self._nonce)):
                status = int(mark[2]) if mark[2] else None
                self.marks.append(Mark(mark[1].decode(), status, start, end))
        elif notice := _NOTICE.match(body[: 4 * _NOTICE_CHARS]):
            words = b": ".join(filter(None, notice.groups())).decode(errors="replace")
            text = "".join(c if c.isprintable() else " " for c in words[:_NOTICE_CHARS])
            self.notice = Notice(text.strip() or BELL, end - 1)

    def _take_modes(self, switch: bytes, end: int) -> None:
        before = self.modes
        if switch == b"c":
            self.modes = NO_MODES
        elif switch == b"[!p":
            self.modes = before.soft_reset()
        elif switch in (b"=", b">"):
            self.modes = before.with_keypad(switch == b"=")
        elif switch[:-1] not in (b"25", b"2026"):  # these two come with every frame
            numbers = [int(number) for number in switch[:-1].split(b";") if number]
            self.modes = before.switched(numbers, switch.endswith(b"h"))
            if self.modes.alt_screen and not before.alt_screen:
                self.alt_since = end
