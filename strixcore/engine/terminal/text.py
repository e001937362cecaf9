"""A range of output as bounded text."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from strixcore.formats import jsontext
from strixcore.limits import MIB, REPLY_BYTES
from strixcore.results.text import Omitted
from strixcore.ring import Ring

from .escapes import whole_length
from .lookback import last_output
from .pacing import TimeLimit
from .text_span import TextSpan
from .transcript import LOOK_BACK_BYTES, Transcript

_BYTES_FOR_A_CHAR = 8
_ELISION = "[...]\n"
_SMALLEST_WITH_ELISION = 8 * len(_ELISION)
_SHORT_BYTES = 8192
_REPLY_ROOM = REPLY_BYTES - MIB
_WIDEST_CHAR_BYTES = 4
_PLAIN_LINES = re.compile(rb"(?>(?:[ -~]++|\r?\n)*)")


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
    max_chars = min(max_chars, _REPLY_ROOM)
    # The middle of a long output will be left out, so it need not be made. What follows it must
    # then fill the text's end, with a screenful to spare for a cursor that moves up.
    needed = max_chars + size[0] * size[1]
    limit = TimeLimit(deadline)
    for skip_until in (end - _BYTES_FOR_A_CHAR * needed, start):
        transcript, ends, skipped_at = Transcript(ring, start, size), _Ends(max_chars), None
        while transcript.position < end:
            done = transcript.position - start - transcript.lost
            # Text that is cut anyway is not worth running late for.
            late = limit.is_over(done) if ends.chars > max_chars else limit.is_too_slow(done)
            if late and (resume := _last_lines_start(ring, end, size)) > transcript.position:
                tail, cursor = await _read_all(
                    Transcript(ring, resume, size), end, max_chars, final
                )
                ends.extend([*transcript.take_settled(), *transcript.unsettled()])
                text, gap = ends.join(tail, transcript.cursor, resume)
                gap = gap if max_chars else Omitted(start, cursor - start)
                return Text(text, gap, cursor, _missing(ring, start, end))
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


def _last_lines_start(ring: Ring, end: int, size: tuple[int, int]) -> int:
    """Where to go on once time is up. What lies before that is omitted."""
    last = last_output(ring, end, size)
    return end - len(last) + (last.find(b"\n", 0, len(last) // 2) + 1)


async def _read_all(transcript: Transcript, end: int, limit: int, final: bool) -> tuple[_Ends, int]:
    """The text up to `end`, and the cursor after it."""
    ends = _Ends(limit)
    while transcript.position < end:
        await transcript.step(end)
    if final:
        transcript.finish()
    ends.extend([*transcript.take_settled(), *transcript.unsettled()])
    return ends, transcript.cursor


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
    """Keeps enough of the first and the last spans for `limit` characters."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._head: list[TextSpan] = []
        self._tail: deque[TextSpan] = deque()
        self.chars = self._tail_chars = 0

    def extend(self, spans: Iterable[TextSpan]) -> None:
        for span in spans:
            if span.text:
                if self.chars <= self.limit:
                    self._head.append(span)
                self._tail.append(span)
                self._tail_chars += len(span.text)
                while self._tail_chars - len(self._tail[0].text) > self.limit:
                    self._tail_chars -= len(self._tail.popleft().text)
            self.chars += len(span.text)

    def cut(self, start: int, end: int) -> tuple[str, Omitted | None]:
        if self.chars <= self.limit and self._fits_a_reply():
            return "".join(span.text for span in self._head), None
        if not self.limit:
            return "", Omitted(start, end - start)
        return self.join(self, end, start)

    def join(self, last: _Ends, read_to: int, last_from: int) -> tuple[str, Omitted]:
        """This text's start and the end of `last`, which was read from offset `last_from`."""
        limit = min(self.limit, _REPLY_ROOM // _WIDEST_CHAR_BYTES)
        elision = _ELISION if limit >= _SMALLEST_WITH_ELISION else ""
        room = limit - (len(elision) + 1 if elision else 0)
        # Whole lines, unless that wastes over half of the room.
        whole = "".join(span.text for span in self._head)
        head = whole[: room // 2]
        if (line_end := head.rfind("\n") + 1) > len(head) // 2:
            head = head[:line_end]
        if len(head) < len(whole):
            span, index = locate(self._head, len(head))
            read_to = span.offset_before(index)
        tail = "".join(span.text for span in last._tail)
        if (resume := len(tail) - (room - len(head))) > 0:
            resume = tail.find("\n", resume - 1, (resume + len(tail)) // 2) + 1 or resume
            span, index = locate(last._tail, resume - 1)
            tail, last_from = tail[resume:], span.offset_after(index + 1)
        if elision and not head.endswith("\n"):
            elision = "\n" + elision
        return head + elision + tail, Omitted(read_to, last_from - read_to)

    def _fits_a_reply(self) -> bool:
        if self.chars * _WIDEST_CHAR_BYTES <= _REPLY_ROOM:
            return True
        return sum(len(jsontext.dump(span.text)) for span in self._head) <= _REPLY_ROOM


def locate(spans: Iterable[TextSpan], index: int) -> tuple[TextSpan, int]:
    """The span that holds a character of the joined text, and its index there."""
    for span in spans:
        if index < len(span.text):
            return span, index
        index -= len(span.text)
    raise IndexError(index)
