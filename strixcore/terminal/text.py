"""A range of output as bounded text."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from ..results.text import Omitted
from ..ring import Ring
from .escapes import whole_length
from .pacing import TimeLimit
from .passage import Passage
from .transcript import LOOK_BACK_BYTES, Transcript

_BYTES_FOR_A_CHAR = 8
_ELISION = "[...]\n"
_SMALLEST_WITH_ELISION = 8 * len(_ELISION)
_SHORT_BYTES = 8192
_PLAIN_LINES = re.compile(rb"(?:[ -~]++|\r?\n)*+")


class Text(NamedTuple):
    text: str
    omitted: Omitted | None
    next_cursor: int
    dropped_before: int = 0
    """Bytes of the range that the ring no longer had."""


async def read_text(
    ring: Ring,
    start: int,
    end: int,
    *,
    size: tuple[int, int],
    max_chars: int,
    final: bool,
    deadline: float = math.inf,
) -> Text:
    """The text from `start` to `end`. Unless `final`, it stops before what `end` splits."""
    if start >= end:
        return Text("", None, end)
    if max_chars == 0 and final:
        return Text("", Omitted(start, end - start), end, _missing(ring, start, end))
    if end - start <= min(max_chars, _SHORT_BYTES) and (plain := _plain_text(ring, start, end)):
        return Text(plain, None, end)
    # The middle of a long output will be left out, so it need not be made. What follows it must
    # then fill the text's end, with a screenful to spare for a cursor that moves up.
    needed = max_chars + size[0] * size[1]
    limit = TimeLimit(deadline)
    for skip_until in (end - _BYTES_FOR_A_CHAR * needed, start):
        transcript, ends, skipped_at = Transcript(ring, start, size), _Ends(max_chars), None
        while transcript.position < end:
            if limit.is_too_slow(transcript.position - start - transcript.lost):
                ends.extend([*transcript.take_settled(), *transcript.unsettled()])
                text, cut = ends.cut(start, transcript.cursor)
                first = cut.cursor if cut else transcript.cursor
                return Text(text, Omitted(first, end - first), end, _missing(ring, start, end))
            await transcript.step(end)
            ends.extend(transcript.take_settled())
            if ends.chars > max_chars and skip_until > transcript.position:
                skipped_at = ends.chars if await transcript.skip(skip_until) else None
                skip_until = start
        if final:
            transcript.finish()
        ends.extend([*transcript.take_settled(), *transcript.unsettled()])
        if skipped_at is None or ends.chars - skipped_at > needed:
            break
    text, omitted = ends.cut(start, transcript.cursor)
    if transcript.lost and not omitted:
        omitted = Omitted(start, transcript.lost)
    return Text(text, omitted, transcript.cursor, transcript.lost)


def _missing(ring: Ring, start: int, end: int) -> int:
    extent = ring.extent()
    gaps = [(0, extent.start), *((max(first, extent.start), stop) for first, stop in extent.gaps)]
    return sum(max(0, min(stop, end) - max(first, start)) for first, stop in gaps)


def _plain_text(ring: Ring, start: int, end: int) -> str | None:
    """Most answers are a few lines with nothing in them to act out."""
    back = min(start, LOOK_BACK_BYTES)
    _, data, dropped = ring.read(start - back, back + end - start)
    if dropped or len(data) < back + end - start or not _PLAIN_LINES.fullmatch(data, back):
        return None
    return data[back:].replace(b"\r", b"").decode() if whole_length(data[:back]) == back else None


class _Ends:
    """Keeps enough of the first and the last passages for `limit` characters."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head: list[Passage] = []
        self._tail: deque[Passage] = deque()
        self.chars = self._tail_chars = 0

    def extend(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            if passage.text:
                if self.chars <= self._limit:
                    self._head.append(passage)
                self._tail.append(passage)
                self._tail_chars += len(passage.text)
                while self._tail_chars - len(self._tail[0].text) > self._limit:
                    self._tail_chars -= len(self._tail.popleft().text)
            self.chars += len(passage.text)

    def cut(self, start: int, end: int) -> tuple[str, Omitted | None]:
        head = "".join(passage.text for passage in self._head)
        if self.chars <= self._limit:
            return head, None
        if not self._limit:
            return "", Omitted(start, end - start)
        elision = _ELISION if self._limit >= _SMALLEST_WITH_ELISION else ""
        room = self._limit - (len(elision) + 1 if elision else 0)
        # Whole lines, unless that wastes over half of the room.
        head = head[: room // 2]
        if (line_end := head.rfind("\n") + 1) > len(head) // 2:
            head = head[:line_end]
        tail = "".join(passage.text for passage in self._tail)
        resume = len(tail) - (room - len(head))
        resume = tail.find("\n", resume - 1, (resume + len(tail)) // 2) + 1 or resume
        passage, index = locate(self._head, len(head))
        first = passage.offset_before(index)
        passage, index = locate(self._tail, resume - 1)
        stop = passage.offset_after(index + 1)
        if elision and not head.endswith("\n"):
            elision = "\n" + elision
        return head + elision + tail[resume:], Omitted(first, stop - first)


def locate(passages: Iterable[Passage], index: int) -> tuple[Passage, int]:
    """The passage that holds a character of the joined text, and its index there."""
    for passage in passages:
        if index < len(passage.text):
            return passage, index
        index -= len(passage.text)
    raise IndexError(index)
