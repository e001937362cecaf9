"""Output as the text that a person would have read, made as it is read from a ring."""

from __future__ import annotations

import os
import re
from collections import deque

from strixcore.formats.timeline import SIZES_FILE, read_moments
from strixcore.limits import KIB
from strixcore.ring import Ring

from .drawing import HISTORY_ROWS, Drawing
from .emulator import Emulator, new_emulator
from .escapes import Joiner, whole_length
from .lookback import PROMPT_MARK, Position, alt_screen_start, output_before, position_at
from .pacing import Pace, first_drawable
from .row import EARLIER, Row
from .text_span import TextSpan

_STEP_BYTES = 8 * KIB
_SKIP_BYTES = 96 * KIB
LOOK_BACK_BYTES = 2 * KIB

# What a `Row` cannot follow: moves between rows, edits, and whatever changes how later ones act.
_MOTION = re.compile(
    rb"\x1b(?:\[(?![\d;]*+[mK])(?:[\d;]*+[ABEFHILMPSTXZabdefgjkrsu@`]|[12]J|4h"
    rb"|\?(?:(?:104[789]|47)[hl]|6h|7l|\d*+[JK]))|[78DEHMc]|[()]0|#8)"
)
_SCREEN_CHANGE = re.compile(
    rb"\x1b(?:(?P<alt_on>\[\?(?:1049|1047|47)h)|(?P<alt_off>\[\?(?:1049|1047|47)l)|\[3J"
    rb"|(?P<reset>c)|(?P<clear>\[2J|\[[01]?;?[01]?[Hf]\x1b\[[02]?J)"
    rb"|(?P<prompt>" + PROMPT_MARK + rb"[^\x07\x18\x1a\x1b]*+\x07?))"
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
        moments = read_moments(os.path.join(os.path.dirname(ring.path), SIZES_FILE))
        self._resizes = deque(moment for moment in moments if moment.offset > start)
        if earlier := moments[: len(moments) - len(self._resizes)]:
            size = earlier[-1].cols, earlier[-1].rows
        self._size = size
        before = output_before(ring, start, LOOK_BACK_BYTES)
        whole = whole_length(before)
        # A character or sequence that `start` splits belongs to the read in which it ends.
        self._joiner = Joiner(start)
        self._joiner.join(before[whole:], start)
        line = before[:whole].rpartition(b"\n")[2]
        self._row = Row(size[0], _column_after(line, size[0]))
        self._unsure_column_at = start - len(before) + whole if _MOTION.search(line) else None
        self._indent = self._row.col
        """Cells before the first text, until that has settled."""
        self._knows_position = self._knows_screen = start == 0
        """Whether what was read shows where the cursor is, and which screen is up."""
        self._at_bottom = False
        self._settled: list[TextSpan] = []
        self._open: deque[TextSpan] = deque()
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
        if self._unsure_column_at is not None:
            self._indent = (await self._position_at(self._unsure_column_at)).col
            self._row, self._unsure_column_at = Row(self._size[0], self._indent), None
        await self._follow_resizes()
        end = min(end, self._resizes[0].offset) if self._resizes else end
        chunk = self._ring.read(self.position, min(_STEP_BYTES, end - self.position))
        data = chunk.data[: max(0, end - chunk.cursor)]
        is_plain = False
        if self._drawing:
            data = first_drawable(data, self._size)
        elif b"\x1b" in data and (motion := _MOTION.search(data)):
            data = data[: motion.start()] + first_drawable(data[motion.start() :], self._size)
        else:
            is_plain = self.cursor == self.position
        if chunk.dropped_before:
            resume = min(chunk.cursor, end)
            self.lost += resume - self.position
            self.position, self._joiner = resume, Joiner(resume)
            self._knows_position = self._knows_screen = False
            whole = data.lstrip(bytes(range(0x80, 0xC0)))
            self.position += len(data) - len(whole)
            data = whole
        self.position += len(data)
        output = self._joiner.join(data, self.position)
        await self._pace.breathe()
        if is_plain and output:
            self._write_lines(output, self.cursor)
            return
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
        self._knows_position = False
        return True

    def finish(self) -> None:
        """No more will come: half a character is now a bad one."""
        rest, self._joiner = self._joiner.rest(), Joiner(self.position)
        if rest and not self._drawing:
            self._write_lines(rest, self.position)

    def take_settled(self) -> list[TextSpan]:
        settled, self._settled = self._settled, []
        return settled

    def unsettled(self) -> list[TextSpan]:
        if self._drawing:
            return [self._drawing.shown(self.cursor)]
        if not self._open:
            return []
        *earlier, last = self._open
        return [*earlier, last._replace(text=last.text + self._row.text())]

    async def _follow_resizes(self) -> None:
        """Output is read at the size that it was written for."""
        size = self._size
        while self._resizes and self._resizes[0].offset <= self.position:
            moment = self._resizes.popleft()
            size = moment.cols, moment.rows
        if size == self._size:
            return
        if not (self._drawing or self._row.resize(size[0])):
            await self._enter_drawing(self.cursor)
        self._size = size
        if self._emulator:
            self._emulator.resize(size)
        if self._drawing:
            await self._draw_piece(self._drawing, b"\0", b"")

    async def _write(self, output: bytes) -> bytes:
        """Take output up to its first motion, and return the rest."""
        motion = _MOTION.search(output) if b"\x1b" in output else None
        if not motion:
            self._write_lines(output, self.cursor)
            return b""
        rest = output[motion.start() :]
        self._write_lines(output[: motion.start()], self.cursor - len(rest))
        await self._enter_drawing(self.cursor - len(rest))
        return rest

    async def _enter_drawing(self, offset: int) -> None:
        shown, start = self._reopen_screenful() if self._open else ("", offset)
        position = None if self._knows_position else await self._position_at(offset)
        await self._start_drawing(shown + self._row.redraw(), start, position)

    async def _start_drawing(self, shown: str, start: int, position: Position | None) -> Drawing:
        emulator = await self._get_emulator()
        self._drawing, self._calm_lines, self._knows_position = Drawing(emulator, start), 0, True
        if position:
            emulator.write(b"\x1b[%d;%dH\x1b7" % (position.saved[0] + 1, position.saved[1] + 1))
            self._drawing.restore(shown, position.row, position.margins)
        else:
            self._drawing.restore(shown, self._size[1] - 1 if self._at_bottom else None, b"")
        return self._drawing

    async def _get_emulator(self) -> Emulator:
        self._emulator = self._emulator or await new_emulator(self._size, HISTORY_ROWS)
        return self._emulator

    async def _position_at(self, offset: int) -> Position:
        emulator = await self._get_emulator()
        return await position_at(emulator, self._ring, offset)

    def _write_lines(self, output: bytes, end: int) -> None:
        before = self._row.copy()
        # A row that is carried over was begun by an earlier span.
        start = self._row_start() if before.text() else end - len(output)
        span = TextSpan(self._row.write(output), start, end, output, before)
        if self._open and not self._open[-1].text:
            self._open.pop()
        self._add_open(span)

    def _add_open(self, span: TextSpan) -> None:
        self._open.append(span)
        self._open_lines += span.text.count("\n")
        self._open_chars += len(span.text)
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
        text = "".join(span.text for span in self._open)
        kept = len("\n".join(text[-cols * rows :].split("\n")[-rows:]))
        settling, start = len(text) - kept, self._row_start()
        for span in self._open:
            if settling < len(span.text):
                start = span.offset_before(settling)
                self._settled.append(span._replace(text=span.text[:settling]))
                break
            self._settled.append(span)
            settling -= len(span.text)
        indent = self._indent if 0 < kept == len(text) else 0
        self._open.clear()
        self._open_lines = self._open_chars = self._indent = 0
        return EARLIER * indent + text[len(text) - kept :], start

    async def _draw(self, output: bytes) -> bytes:
        """Draw output up to the next point where something must be done, and return the rest."""
        drawing, rows = self._drawing, self._size[1]
        assert drawing
        if change := _SCREEN_CHANGE.match(output):
            rest = output[change.end() :]
            await self._change_screen(drawing, change.lastgroup, change[0], rest)
            return rest
        change = _SCREEN_CHANGE.search(output)
        piece = output[: change.start()] if change else output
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
            self._add_open(drawing.shown(self.cursor - len(rest)))
            self._leave_drawing(at_bottom=drawing.at_bottom)
        return rest

    async def _change_screen(
        self, drawing: Drawing, kind: str | None, sequence: bytes, rest: bytes
    ) -> None:
        end = self.cursor - len(rest)
        if kind in ("alt_off", "clear") and not (self._knows_screen or drawing.alt_screen):
            self._knows_screen = True
            began = await alt_screen_start(self._ring, end - len(sequence))
            if began is not None:
                # What has been drawn so far was a full-screen program's.
                position = await self._position_at(began)
                drawing = await self._start_drawing(EARLIER * position.col, end, position)
                await self._change_screen(drawing, "alt_on", b"\x1b[?1049h", rest)
        if kind == "alt_on":
            self._knows_screen = True
            drawing.keep_main_screen()
            await self._draw_piece(drawing, sequence, rest)
        elif kind == "reset" or (kind == "clear" and not drawing.alt_screen):
            await self._clear(drawing, sequence, end)
        elif kind and drawing.alt_screen:
            await self._draw_piece(drawing, b"\x1b[?1049l" if kind == "prompt" else sequence, rest)

    async def _clear(self, drawing: Drawing, sequence: bytes, end: int) -> None:
        """What a person has read stays in the text."""
        shown, emulator = drawing.shown(end), await self._get_emulator()
        if shown.text and not shown.text.endswith("\n"):
            shown = shown._replace(text=shown.text + "\n")
        self._settled.append(shown)
        emulator.write(sequence + b"\x1b[3J")
        self._drawing = Drawing(emulator, end)
        if emulator.cursor == (0, 0) and emulator.prints_plainly:
            self._leave_drawing(at_bottom=False)

    async def _draw_piece(self, drawing: Drawing, piece: bytes, rest: bytes) -> None:
        gone = await drawing.write(piece, self.cursor - len(rest), self._pace)
        if gone.text:
            self._settled.append(gone)

    def _leave_drawing(self, *, at_bottom: bool) -> None:
        self._drawing, self._row, self._at_bottom = None, Row(self._size[0]), at_bottom


def _column_after(line: bytes, cols: int) -> int:
    """Where on its row the cursor stood, which decides where a typed line wraps."""
    row = Row(cols)
    row.write(line)
    return row.col
