"""The cheap pass over all output: it finds marks, modes, notices, reports and queries."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from strixcore.limits import EVENT_BACKLOG

from .escapes import OSC_BODY, STRING_BODY, Joiner
from .modes import NO_MODES, SETTING, Modes
from .queries import QUERY
from .reports import PREFIX, Records, Report

BELL = "bell"

_KEPT_MARKS = 64
_SAVED_MARKS = 8
_NOTICE_CHARS = 200
# Of a flood of bells or reports, only so many of each piece's last are handed on.
_MOST_BELLS = 40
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


class Title(NamedTuple):
    text: str


Finding = Mark | Notice | Title | Report
"""Something in the output that bears on a session's status."""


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
        *("_findings", "_records", "_reported_at", "scanned"),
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
        self._findings: list[Finding] = []
        self._records: Records | None = None
        self._reported_at = 0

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
        return self.modes, self.notice, self._marks and self._marks[-1], self._reported_at

    @property
    def records(self) -> Records:
        if self._records is None:
            self._records = Records()
        return self._records

    def take_findings(self) -> list[Finding]:
        """Those since the last call, in order."""
        findings, self._findings = self._findings, []
        early = findings[:-EVENT_BACKLOG]
        return [each for each in early if isinstance(each, Mark)] + findings[len(early) :]

    def standing_findings(self) -> list[Finding]:
        """What still holds of all that has been found, in order."""
        reports = [Report(self._records.status(), self._reported_at)] if self._records else []
        notices = [self.notice] if self.notice else []
        placed = sorted([*(self._marks or ()), *reports], key=lambda each: each.end)
        return [*placed, *notices, Title(self.modes.title)]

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
                self._find_bells(data, after, event.start(), base)
            after = event.end()
            if event.lastgroup == "query":
                yield Query(event["query"], base + after)
            elif event.lastgroup == "osc":
                self._take_osc(event["osc"], base + event.start(), base + after)
            elif event.lastgroup:
                self._take_modes(event, base)
        if has_bell:
            self._find_bells(data, after, len(data), base)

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
            "records": self._records.saved() if self._records else [],
            "reportedAt": self._reported_at,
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
        if records := checkpoint.get("records"):
            self._records, self._reported_at = Records(records), checkpoint["reportedAt"]

    def _find_bells(self, data: bytes, start: int, stop: int, base: int) -> None:
        places: list[int] = []
        while len(places) < _MOST_BELLS and (stop := data.rfind(b"\x07", start, stop)) >= 0:
            places.append(base + stop)
        for offset in reversed(places):
            # Programs ring right after they notify, and the words say more than the bell.
            if not (self.notice and self.notice.text != BELL and self.notice.offset == offset - 1):
                self._take_notice(Notice(BELL, offset))

    def _take_notice(self, notice: Notice) -> None:
        self.notice = notice
        self._findings.append(notice)

    def _take_report(self, report: Report | None) -> None:
        if report:
            self._reported_at = report.end
            self._findings.append(report)

    def _take_osc(self, body: bytes, start: int, end: int) -> None:
        if body.startswith(self._nonce):
            if mark := _MARK.fullmatch(body, len(self._nonce)):
                status = int(mark[2]) if mark[2] else None
                self.marks.append(Mark(mark[1].decode(), status, start, end))
                # The shell is back, so whoever began a frame will not end it.
                self.frame = None
                self._findings.append(self.marks[-1])
                if mark[1] in b"DE":
                    self._records = None
        elif body.startswith(PREFIX):
            self._take_report(self.records.take(body[len(PREFIX) :], end))
        elif body.startswith((b"0;", b"2;")):
            self.modes = self.modes.with_title(_as_text(body[2 : 2 + _TITLE_BYTES]))
        elif len(body) <= _SETTING_BYTES and _OSC_SETTING.fullmatch(body):
            self.modes = self.modes.with_osc(_as_text(body))
        elif notice := _NOTICE.match(body[: 4 * _NOTICE_CHARS]):
            words = b": ".join(filter(None, notice.groups())).decode(errors="replace")
            text = "".join(c if c.isprintable() else " " for c in words[:_NOTICE_CHARS])
            self._take_notice(Notice(text.strip() or BELL, end - 1))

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
            if self._records:
                self._records = None
                self._take_report(Report(None, base + event.end()))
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
