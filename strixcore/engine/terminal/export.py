"""A session's retained output as a file: text, exact bytes, or an asciicast v2 recording."""

from __future__ import annotations

import codecs
import json
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from pathlib import Path

from strixcore.formats.timeline import SIZES_FILE, TIMES_FILE, Moment, read_moments
from strixcore.limits import KIB
from strixcore.ring import RING_FILE, Ring, resolve_cursor

from .escapes import passable_length
from .queries import fit_to_show
from .transcript import Transcript

Write = Callable[[bytes], Awaitable[None]]

_READ_BYTES = 64 * KIB


class Export:
    """Covers the output from `cursor` up to the moment that it was made."""

    def __init__(self, folder: Path, size: tuple[int, int], write: Write, cursor: int = 0) -> None:
        self.lost = 0
        """Bytes that the ring no longer had."""
        self._folder = folder
        self._ring = Ring(folder / RING_FILE)
        self._extent = self._ring.extent()
        self._size = size
        self._write = write
        self.position = resolve_cursor(cursor, self._extent.end)
        """The file covers the output up to here."""

    async def raw(self) -> None:
        while self.position < self._extent.end:
            await self._write(self._read(self._extent.end))

    async def text(self) -> None:
        transcript = Transcript(self._ring, self.position, self._size)
        while transcript.position < self._extent.end:
            await transcript.step(self._extent.end)
            await self._write("".join(each.text for each in transcript.take_settled()).encode())
        if self._extent.ended_at:
            transcript.finish()
        rest = [*transcript.take_settled(), *transcript.unsettled()]
        await self._write("".join(each.text for each in rest).encode())
        self.lost, self.position = transcript.lost, transcript.cursor

    async def cast(self, title: str | None, created_at: float) -> None:
        moments, end = self._moments(created_at), self._extent.end
        began, size = moments[0].time, (moments[0].cols, moments[0].rows)
        header = {"version": 2, "width": size[0], "height": size[1], "timestamp": int(began)}
        about = {"env": {"TERM": "xterm-256color"}, **({"title": title} if title else {})}
        await self._write_line({**header, **about})
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        seconds, held = 0.0, b""
        stops = [min(moment.offset, end) for moment in moments[1:]] + [end]
        for moment, stop in zip(moments, stops, strict=True):
            # The wall clock can be set back, and a recording's cannot.
            seconds = max(seconds, round(moment.time - began, 6))
            if (moment.cols, moment.rows) != size:
                size = moment.cols, moment.rows
                await self._write_line([seconds, "r", f"{moment.cols}x{moment.rows}"])
            while self.position < stop:
                output, last = held + self._read(stop), self.position >= end
                whole = len(output) if last else passable_length(output)
                held = output[whole:]
                # A player's terminal would type its answers at the viewer's prompt.
                if text := decoder.decode(fit_to_show(output[:whole]), last):
                    await self._write_line([seconds, "o", text])

    def _moments(self, created_at: float) -> list[Moment]:
        """From the last one before the retained output on."""
        files = (read_moments(str(self._folder / name)) for name in (SIZES_FILE, TIMES_FILE))
        moments = sorted(moment for file in files for moment in file)
        if start := max(self._extent.start, self.position):
            del moments[: max(0, bisect_right(moments, start, key=lambda each: each.offset) - 1)]
        return moments or [Moment(0, created_at, *self._size)]

    def _read(self, stop: int) -> bytes:
        chunk = self._ring.read(self.position, min(_READ_BYTES, stop - self.position))
        start, data = min(chunk.cursor, stop), chunk.data[: max(0, stop - chunk.cursor)]
        self.lost += start - self.position
        self.position = start + len(data)
        return data

    async def _write_line(self, value: object) -> None:
        await self._write(json.dumps(value).encode() + b"\n")
