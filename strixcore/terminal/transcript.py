"""Output as the text that a person would have read, made as it is read from a ring."""

from __future__ import annotations

import re
from collections import deque

from ..limits import KIB
from ..ring import Ring
from .drawing import HISTORY_ROWS, Drawing
from .emulator import Emulator, new_emulator
from .escapes import Joiner, whole_length
from .pacing import Pace
from .passage import Passage
from .row import EARLIER, Row

_STEP_BYTES = 8 * KIB
_SKIP_BYTES = 96 * KIB
LOOK_BACK_BYTES = 2 * KIB

# What a `Row` cannot follow.
_MOTION = re.compile(
    rb"\x1b(?:\[(?:[\d;]*+[ABEFHLMPSTXbdefu@`]|2J|\?(?:1049|1047|47)h)|[8DEMc]|\(0)"
)
_TURNING_POINT = re.compile(
    rb"\x1b(?:(?P<alt>\[\?(?:1049|1047|47)h)|\[3J|(?P<clear>c|\[2J|\[(?:1;1)?H\x1b\[[02]?J))"
)


class Transcript:
    """Lines take a fast path. An emulator takes over only while the cursor leaves its row.

    Text is open while the cursor could still go back to it, and settled after that.
    """

    def __init__(self, ring: Ring, start: int, size: tuple[int, int]) -> None:
        self.position = start
        """The ring has been read up to here."""
        self.lost = 0
        """Bytes that the ring no longer had."""
        self._ring = ring
        self._size = size
        before = _output_before(ring, start)
        whole = whole_length(before)
        # A character or sequence that `start` splits belongs to the read in which it ends.
        self._joiner = Joiner(start)
        self._joiner.join(before[whole:], start)
        self._row = Row(size[0], _column_after(before[:whole], size[0]))
        self._indent = self._row.col
        """Cells before the first text, until that has settled."""
        self._settled: list[Passage] = []
        self._open: deque[Passage] = deque()
        self._open_lines = self._open_chars = 0
        self._emulator: Emulator | None = None
        self._drawing: Drawing | None = None
        self._calm_lines = 0
        """Lines that the emulator has drawn since the last motion."""
        self._pace = Pace()

    @property
    def cursor(self) -> int:
        """The text covers the output up to here, which splits no character or sequence."""
        return self._joiner.offset

    async def step(self, end: int) -> None:
        """Read a little further towards `end`."""
        chunk = self._ring.read(self.position, min(_STEP_BYTES, end - self.position))
        data = chunk.data[: max(0, end - chunk.cursor)]
        if chunk.dropped_before:
            resume = min(chunk.cursor, end)
            self.lost += resume - self.position
            self.position, self._joiner = resume, Joiner(resume)
            whole = data.lstrip(bytes(range(0x80, 0xC0)))
            self.position += len(data) - len(whole)
            data = whole
        self.position += len(data)
        output = self._joiner.join(data, self.position)
        await self._pace.breathe()
        while output:
            take = self._draw if self._drawing else self._write
            output = await take(output)
            await self._pace.breathe()

    async def skip(self, until: int) -> bool:
        """Pass over whole lines before `until`, as far as none of them can affect a later one."""
        at = self.cursor
        while at < until and not self._drawing:
            chunk = self._ring.read(at, min(_SKIP_BYTES, until - at))
            lines = chunk.data[: chunk.data.rfind(b"\n") + 1]
            if chunk.dropped_before or not lines or (b"\x1b" in lines and _MOTION.search(lines)):
                break
            at += len(lines)
            await self._pace.breathe()
        if at <= self.position:
            return False
        self.position, self._joiner, self._row = at, Joiner(at), Row(self._size[0])
        self._open.clear()
        self._open_lines = self._open_chars = self._indent = 0
        return True

    def finish(self) -> None:
        """No more will come: half a character is now a bad one."""
        rest, self._joiner = self._joiner.rest(), Joiner(self.position)
        if rest and not self._drawing:
            self._write_lines(rest, self.position)

    def take_settled(self) -> list[Passage]:
        settled, self._settled = self._settled, []
        return settled

    def unsettled(self) -> list[Passage]:
        if self._drawing:
            return [self._drawing.shown(self.cursor)]
        if not self._open:
            return []
        *earlier, last = self._open
        return [*earlier, last._replace(text=last.text + self._row.text())]

    async def _write(self, output: bytes) -> bytes:
        """Take output up to its first motion, and return the rest."""
        motion = _MOTION.search(output) if b"\x1b" in output else None
        if not motion:
            self._write_lines(output, self.cursor)
            return b""
        rest = output[motion.start() :]
        self._write_lines(output[: motion.start()], self.cursor - len(rest))
        self._emulator = self._emulator or await new_emulator(self._size, HISTORY_ROWS)
        shown, start = self._reopen_screenful()
        self._drawing = Drawing(self._emulator, shown + self._row.redraw(), start)
        self._calm_lines = 0
        return rest

    def _write_lines(self, output: bytes, end: int) -> None:
        before = self._row.copy()
        # A row that is carried over was begun by an earlier passage.
        start = self._row_start() if before.text() else end - len(output)
        passage = Passage(self._row.write(output), start, end, output, before)
        if self._open and not self._open[-1].text:
            self._open.pop()
        self._open.append(passage)
        self._open_lines += passage.text.count("\n")
        self._open_chars += len(passage.text)
        cols, rows = self._size
        while len(self._open) > 1:
            lines, chars = self._open[0].text.count("\n"), len(self._open[0].text)
            if self._open_lines - lines < rows and self._open_chars - chars < cols * rows:
                break
            self._settled.append(self._open.popleft())
            self._indent = 0
            self._open_lines -= lines
            self._open_chars -= chars

    def _row_start(self) -> int:
        last = self._open[-1]
        newline = last.output.rfind(b"\n") if last.text else -1
        return last.start if newline < 0 else last.end - len(last.output) + newline + 1

    def _reopen_screenful(self) -> tuple[str, int]:
        """Take back the lines that would still be on the screen, and settle the others."""
        cols, rows = self._size
        text = "".join(passage.text for passage in self._open)
        kept = len("\n".join(text[-cols * rows :].split("\n")[-rows:]))
        settling, start = len(text) - kept, self._row_start()
        for passage in self._open:
            if settling < len(passage.text):
                start = passage.offset_before(settling)
                self._settled.append(passage._replace(text=passage.text[:settling]))
                break
            self._settled.append(passage)
            settling -= len(passage.text)
        indent = self._indent if 0 < kept == len(text) else 0
        self._open.clear()
        self._open_lines = self._open_chars = self._indent = 0
        return EARLIER * indent + text[len(text) - kept :], start

    async def _draw(self, output: bytes) -> bytes:
        """Draw output up to the next point where something must be done, and return the rest."""
        drawing, rows = self._drawing, self._size[1]
        assert drawing
        if turn := _TURNING_POINT.match(output):
            rest = output[turn.end() :]
            if turn.lastgroup == "clear" and not drawing.alt_screen:
                self._leave_drawing(drawing, self.cursor - len(rest))
                return rest
            if turn.lastgroup:
                drawing.keep_main_screen()
                await self._draw_piece(drawing, turn[0], rest)
            return rest
        turn = _TURNING_POINT.search(output)
        piece = output[: turn.start()] if turn else output
        calm_from = max((motion.end() for motion in _MOTION.finditer(piece)), default=0)
        calm = (0 if calm_from else self._calm_lines) + piece.count(b"\n", calm_from)
        if calm > rows and not drawing.alt_screen:
            # Stop at the line that ends a screenful without motion.
            lines = piece[: len(piece.rsplit(b"\n", calm - rows)[0]) + 1]
            piece = lines if whole_length(lines) == len(lines) else piece
        rest = output[len(piece) :]
        await self._draw_piece(drawing, piece, rest)
        self._calm_lines = calm if calm <= rows else 0
        if calm > rows and piece.endswith(b"\n") and drawing.at_end:
            self._leave_drawing(drawing, self.cursor - len(rest))
        return rest

    async def _draw_piece(self, drawing: Drawing, piece: bytes, rest: bytes) -> None:
        gone = await drawing.write(piece, self.cursor - len(rest), self._pace)
        if gone.text:
            self._settled.append(gone)

    def _leave_drawing(self, drawing: Drawing, end: int) -> None:
        shown = drawing.shown(end)
        if shown.text and not shown.text.endswith("\n"):
            shown = shown._replace(text=shown.text + "\n")
        self._settled.append(shown)
        self._drawing, self._row = None, Row(self._size[0])


def _output_before(ring: Ring, offset: int) -> bytes:
    if not offset:
        return b""
    back = min(offset, LOOK_BACK_BYTES)
    chunk = ring.read(offset - back, back)
    return chunk.data[: max(0, offset - chunk.cursor)]


def _column_after(output: bytes, cols: int) -> int:
    """Where on its row the cursor stood, which decides where a typed line wraps."""
    row = Row(cols)
    row.write(output.rpartition(b"\n")[2])
    return row.col
