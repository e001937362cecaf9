"""The lines of retained output that a pattern matches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strixcore.limits import MATCH_CHARS, SEARCH_LINE_CHARS
from strixcore.results.reading import Found
from strixcore.ring import Ring

from .expressions import search
from .pacing import Pace
from .text import locate
from .text_span import TextSpan
from .transcript import Transcript

if TYPE_CHECKING:
    from .expressions import Pattern

_BATCH_STEPS = 4
_LEAD_CHARS = SEARCH_LINE_CHARS // 4


class Search:
    """Reads one session's output a batch at a time, so that its caller may stop at any point."""

    def __init__(
        self,
        pattern: Pattern,
        uuid: str,
        ring: Ring,
        span: tuple[int, int],
        *,
        size: tuple[int, int],
        context: int,
    ) -> None:
        self.done = False
        self._pattern = pattern
        self._uuid = uuid
        self._transcript = Transcript(ring, span[0], size)
        self._end = span[1]
        self._context = context
        self._margin = MATCH_CHARS + context * SEARCH_LINE_CHARS
        """Text that is kept on both sides of what is searched."""
        self._window: list[TextSpan] = []
        self._text = ""
        self._place = 0
        self._pace = Pace()

    @property
    def lost(self) -> int:
        """Bytes so far that the ring no longer had."""
        return self._transcript.lost

    async def advance(self) -> Found | None:
        """The next match, or None if this batch has no more."""
        text, last = self._text, self._transcript.position >= self._end
        stop = len(text) if last else len(text) - self._margin
        hit = await search(self._pattern, text, self._place) if self._place < stop else None
        await self._pace.breathe()
        if hit and hit.start() < stop:
            return self._take(hit.start())
        self._place, self.done = max(self._place, stop), last
        if not last:
            await self._read_on()
        return None

    async def _read_on(self) -> None:
        transcript, window = self._transcript, self._window
        while window and self._place - len(window[0].text) > self._margin:
            self._place -= len(window.pop(0).text)
        for _ in range(_BATCH_STEPS):
            if transcript.position < self._end:
                await transcript.step(self._end)
        spans = transcript.take_settled()
        if transcript.position >= self._end:
            spans += transcript.unsettled()
        window += (span for span in spans if span.text)
        self._text = "".join(span.text for span in window)

    def _take(self, at: int) -> Found:
        """The line at that place; of a long one, the part around it."""
        text, context = self._text, self._context
        line_start = text.rfind("\n", 0, at) + 1
        line_end = text.find("\n", at) % (len(text) + 1)
        fits = line_end - line_start <= SEARCH_LINE_CHARS
        start = line_start if fits else max(line_start, at - _LEAD_CHARS)
        stop = min(line_end, start + SEARCH_LINE_CHARS)
        self._place = stop + (stop == line_end)
        before = text[max(0, line_start - self._margin) : line_start].rsplit("\n", context + 1)
        following = text[line_end + 1 : line_end + self._margin]
        after = following.removesuffix("\n").split("\n", context) if following else []
        span, index = locate(self._window, start)
        return Found(
            uuid=self._uuid,
            cursor=span.offset_before(index),
            line=text[start:stop],
            before=[line[:SEARCH_LINE_CHARS] for line in before[-context - 1 : -1]],
            after=[line[:SEARCH_LINE_CHARS] for line in after[:context]],
        )
