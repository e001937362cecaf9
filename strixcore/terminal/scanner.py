"""The cheap pass over all output: it finds marks, modes, notices and queries, and draws nothing."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from .escapes import OSC_BODY, STRING_BODY, Joiner
from .modes import NO_MODES, SETTING, Modes
from .queries import QUERY

BELL = "bell"

_KEPT_MARKS = 64
_SAVED_MARKS = 8
_NOTICE_CHARS = 200
_TITLE_BYTES = 1024
_SETTING_BYTES = 8192
_CHECKPOINT_VERSION = 1
_CURSOR, _FRAME = 25, 2026

# Colours are most of all sequences, so the look-ahead turns them away first.
_EVENT = re.compile(
    rb"\x1b(?!\[[\d;]*+[mKH])(?:(?P<query>" + QUERY + rb")"
    rb"|\[\?(?P<modes>[\d;]{1,64}[hl])"
    rb"|\[(?P<keyboard>[<>=]\d{0,4}(?:;\d?)?)u"
    rb"|(?P<setting>" + SETTING + rb")"
    rb"|\](?P<osc>" + OSC_BODY + rb")(?:\x07|\x1b\\)"
    rb"|[PX^_]" + STRING_BODY + rb"|(?P<switch>[c=>]|\[!p|\[2[23](?:;[02](?:;0)?)?t))"
)
_MARK = re.compile(rb"([A-Z])(?:;(-?\d{1,9})?)?")
# ConEmu took OSC 9 with a number for progress bars and the like.
_NOTICE = re.compile(rb"9;(?!\d{1,2}(?:;|\Z))(.*)|777;notify;([^;]*);?(.*)", re.DOTALL)
_OSC_SETTING = re.compile(
    rb"4(?:;\d{1,3};[ -:<-~]{1,32})+|104(?:;\d{0,3})*|11[01279];?"
    rb"|(?:1[01279]|22|9;4);[ -~]{0,64}|7;[^\0- ][^\0-\x1f]{0,1024}"
)
_CONTROLS = re.compile(r"[\0-\x1f\x7f-\x9f]")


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


class Frame(NamedTuple):
    """A redraw that a program has asked its terminal not to show until it is whole (mode 2026)."""

    start: int
    modes: Modes
    """As they were before it."""


class Scanner:
    """Takes output cut anywhere, and ends in the same state however it was cut."""

    __slots__ = (
        *("_joiner", "_marks", "_nonce", "alt_since", "cursor_hidden", "frame", "modes", "notice"),
        "scanned",
    )

    def __init__(self, nonce: str) -> None:
        self.scanned = 0
        self.modes = NO_MODES
        self.cursor_hidden = False
        self.frame: Frame | None = None
        """The one that is being drawn."""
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
                self._take_modes(event, base)
        if has_bell:
            self._find_bell(data, after, len(data), base)

    def checkpoint(self) -> dict[str, Any]:
        return {
            "version": _CHECKPOINT_VERSION,
            "scanned": self.whole,
            **self.modes.to_json(),
            "cursorHidden": self.cursor_hidden,
            "frame": self.frame and {"start": self.frame.start, **self.frame.modes.to_json()},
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
        self.modes = Modes.from_json(checkpoint)
        self.cursor_hidden = checkpoint.get("cursorHidden", False)
        if frame := checkpoint.get("frame"):
            self.frame = Frame(frame["start"], Modes.from_json(frame))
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
                # The shell is back, so whoever began a frame will not end it.
                self.frame = None
        elif body.startswith((b"0;", b"2;")):
            self.modes = self.modes.with_title(_as_text(body[2 : 2 + _TITLE_BYTES]))
        elif len(body) <= _SETTING_BYTES and _OSC_SETTING.fullmatch(body):
            self.modes = self.modes.with_osc(_as_text(body))
        elif notice := _NOTICE.match(body[: 4 * _NOTICE_CHARS]):
            words = b": ".join(filter(None, notice.groups())).decode(errors="replace")
            text = "".join(c if c.isprintable() else " " for c in words[:_NOTICE_CHARS])
            self.notice = Notice(text.strip() or BELL, end - 1)

    def _take_modes(self, event: re.Match[bytes], base: int) -> None:
        kind, modes = event.lastgroup or "", self.modes
        switch = event[kind].decode()
        if kind == "modes":
            numbers = [int(number) for number in switch[:-1].split(";") if number]
            self._switch(numbers, switch.endswith("h"), base + event.start(), base + event.end())
        elif kind == "keyboard":
            first, _, how = switch[1:].partition(";")
            self.modes = modes.with_keyboard(switch[0], int(first or 0), int(how or 1))
        elif kind == "setting":
            self.modes = modes.with_csi(switch)
        elif switch == "c":
            self.modes, self.frame, self.cursor_hidden = NO_MODES, None, False
        elif switch == "[!p":
            self.modes, self.cursor_hidden = modes.soft_reset(), False
        elif switch in ("=", ">"):
            self.modes = modes.with_keypad(switch == "=")
        else:
            pushes = switch.startswith("[22")
            self.modes = modes.with_title_pushed() if pushes else modes.with_title_popped()

    def _switch(self, numbers: list[int], on: bool, start: int, end: int) -> None:
        before = self.modes
        if _CURSOR in numbers:
            self.cursor_hidden = not on
        if _FRAME in numbers:
            self.frame = (self.frame or Frame(start, before)) if on else None
        if numbers not in ([_CURSOR], [_FRAME]):
            self.modes = before.switched(numbers, on)
            if self.modes.alt_screen and not before.alt_screen:
                self.alt_since = end


def _as_text(data: bytes) -> str:
    return _CONTROLS.sub("", data.decode(errors="replace"))
