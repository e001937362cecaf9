"""Waiting for a pattern in output as it comes."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from strixcore.limits import MATCH_CHARS
from strixcore.ring import Ring

from .echo import Echo, Range
from .expressions import search
from .pacing import Pace, TimeLimit
from .text import locate
from .text_span import TextSpan
from .transcript import Transcript

if TYPE_CHECKING:
    from .expressions import Hit, Pattern


_ECHO_CHECK_CHARS = 65_536
_LOOK_BACK_BYTES = 65_536


class Match(NamedTuple):
    text: str
    end: int
    """The offset just past it."""


class PatternWatch:
    """Searches the text from `start` on, but not the echo of the input sent at `echo_at`."""

    def __init__(
        self,
        pattern: Pattern,
        ring: Ring,
        start: int,
        *,
        size: tuple[int, int],
        echo: bytes = b"",
        echo_at: int = 0,
    ) -> None:
        near = bool(echo) and start - echo_at <= _LOOK_BACK_BYTES
        self.stopped_at: int | None = None
        """How far the last `advance` had searched, if its time ran out."""
        self._pattern = pattern
        # A wait may begin halfway through the echo, which is known only from its beginning.
        self._transcript = Transcript(ring, min(start, echo_at) if near else start, size)
        self._echo = Echo(echo) if near else None
        self._start, self._echo_at = start, echo_at if near else start
        self._places: dict[int, int] = {}
        """Those two offsets as places in the whole text, once it has been read that far."""
        self._window: deque[TextSpan] = deque()
        """The last settled text, kept so that a match may span reads."""
        self._dropped = 0
        self._matches_input: bool | None = None

    @property
    def _echo_place(self) -> int | None:
        return self._places.get(self._echo_at)

    async def advance(self, end: int, deadline: float = math.inf) -> Match | None:
        """The first match in the output up to `end`."""
        transcript, limit, self.stopped_at = self._transcript, TimeLimit(deadline), None
        first = transcript.position
        while transcript.position < end:
            if limit.is_over(transcript.position - first) and transcript.cursor > self._start:
                self.stopped_at = transcript.cursor
                break
            stop = end
            for offset in {self._start, self._echo_at}.difference(self._places):
                if offset > transcript.position:
                    stop = min(stop, offset)
                else:
                    self._places[offset] = self._dropped + len(_joined(self._text_spans()))
            await transcript.step(stop)
            text_spans = self._text_spans()
            text = _joined(text_spans)
            if hit := await self._first_hit(text):
                if not hit.end():
                    return Match("", text_spans[0].start if text_spans else transcript.cursor)
                text_span, index = locate(text_spans, hit.end() - 1)
                return Match(hit[0], text_span.offset_after(index + 1))
            self._slide(text)
        return None

    def _text_spans(self) -> list[TextSpan]:
        self._window += self._transcript.take_settled()
        return [*self._window, *self._transcript.unsettled()]

    def _slide(self, text: str) -> None:
        kept, dropped = sum(len(text_span.text) for text_span in self._window), 0
        while self._window and kept - len(self._window[0].text) > MATCH_CHARS:
            chars = len(self._window.popleft().text)
            kept, dropped = kept - chars, dropped + chars
        if dropped and self._echo and self._echo_place is not None:
            skip = max(0, self._echo_place - self._dropped)
            self._echo.settle(text[skip:], self._echo_base(skip), dropped - skip)
        self._dropped += dropped

    def _echo_base(self, skip: int) -> int:
        return self._dropped + skip - (self._echo_place or 0)

    async def _first_hit(self, text: str) -> Hit | None:
        if (place := self._places.get(self._start)) is None:
            return None
        # The window's first character is only there to tell `^` and `\b` what came before.
        hit = await search(self._pattern, text, max(place - self._dropped, bool(self._dropped)))
        if not hit or not self._echo or self._echo_place is None:
            return hit if text else None
        skip = max(0, self._echo_place - self._dropped)
        ranges = self._echo.ranges(text[skip:], self._echo_base(skip))
        ranges = [(start + skip, stop + skip) for start, stop in ranges]
        if self._matches_input is None:
            typed = self._echo.typed[:_ECHO_CHECK_CHARS] + "\n"
            too_long = len(typed) > _ECHO_CHECK_CHARS
            self._matches_input = too_long or bool(await search(self._pattern, typed))
        pace = Pace()
        while (
            hit and hit.end() > skip and (past := self._echo_around(self._echo, hit, text, ranges))
        ):
            hit = await search(self._pattern, text, past) if past < len(text) else None
            await pace.breathe()
        return hit

    def _echo_around(self, echo: Echo, hit: Hit, text: str, ranges: list[Range]) -> int | None:
        """If the hit is in the echo, where that ends."""
        start, stop = hit.span()
        if visible := hit[0].strip():
            start += hit[0].index(visible)
            stop = start + len(visible)
        index = bisect_right(ranges, start, key=lambda each: each[1])
        if index < len(ranges):
            first, past = ranges[index]
            # A pattern that the input alone does not match has found more than its echo.
            if (first < stop and self._matches_input) or first <= start <= stop <= past:
                return past
        line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", start)
        line_end = len(text) if line_end < 0 else line_end
        typed = self._matches_input or visible in echo.typed
        if typed and echo.is_retyped(text[line_start:line_end]):
            return line_end + 1
        return None


def _joined(text_spans: list[TextSpan]) -> str:
    return "".join(text_span.text for text_span in text_spans)
