"""Finds where typed input shows up in the text that follows it."""

from __future__ import annotations

import re
from bisect import bisect_left

_KEYS = re.compile(r"\x1b(?:\[[ -?]*[@-~]|O.|.)?|[\x00-\x08\x0a-\x1f\x7f]")
# Line editors wrap and indent what is typed, and some draw a box round it.
_LAYOUT = r"\s\u2500-\u259f"
_SPACING = re.compile(f"[{_LAYOUT}]+")
_VISIBLE = re.compile(f"[^{_LAYOUT}]")
_PROMPT_END = re.compile(r"(?<!=)[$#%>)\u276f\u203a\u279c] ")

_PIECE_CHARS = 256
_SHORTEST_PART = 4
_MISSING_PIECES = 8
_REPEATED_LINES = 64
_LONGEST_GAP_CHARS = 65_536

Range = tuple[int, int]


class Echo:
    """Input is echoed once, in order. Places count characters from where it was sent."""

    def __init__(self, typed: bytes) -> None:
        lines = _KEYS.split(typed.decode(errors="replace"))
        self.typed = "\n".join(lines)
        self._lines = [_SPACING.sub("", line) for line in lines[:_REPEATED_LINES]]
        self._source = iter(lines)
        self._pieces: list[str] = []
        """What is expected next, without its spacing."""
        self._ranges: list[Range] = []
        self._from = 0
        """The rest of the echo lies past here."""

    def ranges(self, text: str, base: int) -> list[Range]:
        """The echo in `text`, which begins at place `base`, counted from the text's start."""
        known = [(start - base, stop - base) for start, stop in self._ranges]
        return known + [part for part, _ in self._find(text, base)]

    def settle(self, text: str, base: int, dropped: int) -> None:
        """The first `dropped` characters of `text` will not be shown again."""
        used = 0
        for (start, stop), count in self._find(text, base):
            if start >= dropped:
                break
            self._ranges.append((base + start, base + stop))
            self._from, used = base + stop, count
        del self._pieces[:used]
        self._ranges = [part for part in self._ranges if part[1] > base + dropped]
        if base + dropped - self._from > _LONGEST_GAP_CHARS:
            self._pieces, self._source = [], iter(())

    def is_retyped(self, line: str) -> bool:
        """Whether a line is a prompt and then typed text: input sent early is echoed twice."""
        for prompt in _PROMPT_END.finditer(line, 0, _PIECE_CHARS):
            visible = _SPACING.sub("", line[prompt.end() :])
            if len(visible) >= _SHORTEST_PART and any(
                typed.startswith(visible) for typed in self._lines
            ):
                return True
        return False

    def _piece(self, index: int) -> str | None:
        while index >= len(self._pieces):
            if (line := next(self._source, None)) is None:
                return None
            visible = _SPACING.sub("", line)
            self._pieces += (
                visible[at : at + _PIECE_CHARS] for at in range(0, len(visible), _PIECE_CHARS)
            )
        return self._pieces[index]

    def _find(self, text: str, base: int) -> list[tuple[Range, int]]:
        """Each stretch of echo, with the number of pieces that are used up by its end."""
        if self._piece(0) is None:
            return []
        first = max(0, self._from - base)
        places = [found.start() for found in _VISIBLE.finditer(text, first)]
        visible = _SPACING.sub("", text[first:])
        ranges, at, index, missing = [], 0, 0, 0
        while missing < _MISSING_PIECES and (piece := self._piece(index)):
            index += 1
            shown = _longest_shown(piece, visible, at)
            start = visible.index(shown, at)
            stop = start + len(shown)
            part = (places[start], places[stop - 1] + 1) if shown else None
            # A few letters turn up anywhere, so they count only next in line or as a word.
            if part and (
                len(shown) >= _SHORTEST_PART
                or (start == at and (shown == piece or stop == len(visible)))
                or (shown == piece and _stands_alone(text, part))
            ):
                ranges.append((part, index))
                at, missing = stop, 0
            else:
                missing += 1
        return ranges


def _stands_alone(text: str, part: Range) -> bool:
    start, stop = part
    return not (text[max(0, start - 1) : start].isalnum() or text[stop : stop + 1].isalnum())


def _longest_shown(piece: str, visible: str, start: int) -> str:
    """The longest beginning of `piece` there: its echo may be half done, or completed by Tab."""
    if visible.find(piece, start) >= 0:
        return piece
    absent = bisect_left(range(len(piece)), True, key=lambda n: visible.find(piece[:n], start) < 0)
    return piece[: absent - 1]
