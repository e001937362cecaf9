"""Ghostty's terminal emulator. Only `mouse` knows it too, and it is imported when needed."""

from __future__ import annotations

import copy
import importlib
import re
import weakref
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from strixcore.limits import MIB, TERMINAL_COLS

from .. import tasks
from .styles import PLAIN, Colour, Run, Style, rare_codes

_SLICE_BYTES = 1024
_SLICE_CELLS = 8_000_000
_CELL_BYTES = 10
_KNOWN_CELLS = 4096
_ERASE_LINE = b"\x1b[K"
_NOTHING = b"\x1b\\"
_UNFINISHED_COUNT = re.compile(rb"\x1b(?:\[\d{0,20})?\Z")
_LONG_REPEAT = re.compile(rb"\x1b\[(\d{4,20})b")
_MARGINS = re.compile(rb"\x1b\[\d+;\d+r")
_OTHER_CHARSET = re.compile(rb"\x1b[()*+][^B]")
_TAB_STOP = re.compile(rb"\x1b\[(\d+)G")
_LINK_BYTES = 2048
_INSERT_MODE, _ORIGIN_MODE, _WRAP_MODE = 4, 6, 7
# One of these can cost as much as a hundred kilobytes of text.
_LARGE_REPEAT = re.compile(rb"(?<=\d{3}[bSTLM@IZ])")
_HAS_LARGE_REPEAT = re.compile(rb"\x1b\[\d{3,}+[bSTLM@IZ]")


class _Cell(NamedTuple):
    text: str | None
    """None if it has combining characters, which are stored elsewhere."""
    width: int
    style: Style | int
    """A number stands for one of its row's styles."""


_loaded = False


async def new_emulator(size: tuple[int, int], history: int) -> Emulator:
    """A blank terminal that keeps at least `history` rows that have scrolled off."""
    await load_ghostty()
    return Emulator(size, history)


async def load_ghostty() -> Any:
    global _loaded
    if not _loaded:
        await tasks.offload(_ghostty)
        _loaded = True
    return _ghostty()


@cache
def _ghostty() -> Any:
    return importlib.import_module("pyghostty")


class Emulator:
    """Its memory is freed with the last reference to it."""

    def __init__(self, size: tuple[int, int], history: int) -> None:
        ghostty = _ghostty()
        self.size = size
        self._ffi, self._lib, self._core = ghostty.ffi, ghostty.lib, ghostty.core
        self._history = history
        self._terminal = ghostty.Terminal(*size, scrollback=2**31)
        self._handle = self._terminal._t[0]
        self._cells: dict[int, _Cell] = {}
        self._held = b""
        """What may be the start of an erase or a repeat."""
        self._row_is_full = self._ffi.new("bool*")
        self._limit_history()
        self._set("KITTY_IMAGE_STORAGE_LIMIT", "uint64_t*", 0)

    def write(self, data: bytes) -> None:
        """Take a few bytes at once."""
        # Other terminals ignore DEL, where Ghostty would give it a cell.
        data = self._held + data.replace(b"\x7f", b"")
        unfinished = _UNFINISHED_COUNT.search(data, max(0, len(data) - 22))
        cut = unfinished.start() if unfinished else len(data)
        data, self._held = _LONG_REPEAT.sub(self._shorter_repeat, data[:cut]), data[cut:]
        lib, handle, is_full = self._lib, self._handle, self._row_is_full
        first, *after_erases = data.split(_ERASE_LINE)
        lib.ghostty_terminal_vt_write(handle, first, len(first))
        for piece in after_erases:
            # Ghostty would erase a full row's last character, which top and grep mean to show.
            lib.ghostty_terminal_get(handle, lib.GHOSTTY_TERMINAL_DATA_CURSOR_PENDING_WRAP, is_full)
            piece = (_NOTHING if is_full[0] else _ERASE_LINE) + piece
            lib.ghostty_terminal_vt_write(handle, piece, len(piece))

    def copy(self) -> Emulator:
        return self.restored(self.snapshot())

    def snapshot(self) -> bytes:
        ffi, lib = self._ffi, self._lib
        data, length = ffi.new("uint8_t**"), ffi.new("size_t*")
        made = lib.ghostty_snapshot_encode_alloc(self._handle, ffi.NULL, data, length)
        self._core.check(made, "snapshot")
        try:
            return bytes(ffi.buffer(data[0], length[0]))
        finally:
            lib.ghostty_free(ffi.NULL, data[0], length[0])

    def restored(self, snapshot: bytes) -> Emulator:
        """Another emulator, as this one was then."""
        ffi, lib, check = self._ffi, self._lib, self._core.check
        decoder, made = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
        try:
            new = lib.ghostty_snapshot_decoder_new_buf
            check(new(ffi.NULL, decoder, snapshot, len(snapshot)), "decoder_new")
            check(lib.ghostty_snapshot_decoder_decode(decoder[0], made), "decode")
        finally:
            lib.ghostty_snapshot_decoder_free(decoder[0])
        twin = copy.copy(self)
        twin._terminal, twin._handle, twin._held = copy.copy(self._terminal), made[0], b""
        twin._terminal._t = made
        twin._terminal._free = weakref.finalize(twin._terminal, lib.ghostty_terminal_free, made[0])
        twin.size = twin._terminal.get("cols", "uint16_t"), twin._terminal.get("rows", "uint16_t")
        return twin

    def reset(self) -> None:
        """Make it as new, whatever sequence it was in the middle of."""
        self.write(b"\x18\x1bc\x1b[3J")

    def _shorter_repeat(self, repeat: re.Match[bytes]) -> bytes:
        """Programs repeat a character within a row. Whole rows past the widest are left out."""
        count = int(repeat[1])
        if count > TERMINAL_COLS:
            count = TERMINAL_COLS + (count - TERMINAL_COLS) % self.size[0]
        return b"\x1b[%db" % count

    def slices(self, data: bytes) -> Iterator[bytes]:
        """`data` in pieces that each take a short time to draw, whatever they hold."""
        cols, rows = self.size
        step = max(16, min(_SLICE_BYTES, _SLICE_CELLS // (cols * rows)))
        costly = _HAS_LARGE_REPEAT.search(data)
        for at in range(0, len(data), step):
            if costly:
                yield from _LARGE_REPEAT.split(data[at : at + step])
            else:
                yield data[at : at + step]

    def resize(self, size: tuple[int, int]) -> None:
        if size != self.size:
            self._terminal.resize(*size)
            self.size = size
            self._limit_history()

    @property
    def cursor(self) -> tuple[int, int]:
        """Row and column, from 0."""
        col, row = self._terminal.cursor
        return row, col

    @property
    def cursor_visible(self) -> bool:
        return bool(self._terminal.get("cursor_visible", "bool"))

    @property
    def alt_screen(self) -> bool:
        return bool(self._terminal.get("active_screen", "GhosttyTerminalScreen"))

    @property
    def margins(self) -> bytes:
        """What sets the rows that scroll. Empty if all do."""
        found = _MARGINS.search(self.pen())
        return found[0] if found else b""

    @property
    def prints_plainly(self) -> bool:
        """Whether text wraps, scrolls and reads as it does on a new terminal."""
        mode, pen = self._terminal.mode, self.pen()
        if mode(_INSERT_MODE, ansi=True) or mode(_ORIGIN_MODE) or not mode(_WRAP_MODE):
            return False
        return not (_MARGINS.search(pen) or _OTHER_CHARSET.search(pen))

    @property
    def history_rows(self) -> int:
        return int(self._terminal.get("scrollback_rows", "size_t"))

    @property
    def title(self) -> str:
        title = self._terminal.get("title", "GhosttyString")
        return bytes(self._ffi.buffer(title.ptr, title.len)).decode(errors="replace")

    def lines(self, first: int, stop: int) -> list[str]:
        """Rows as shown, right-trimmed. The screen's top row is 0, and history is below 0."""
        if first >= stop:
            return []
        lines = [line.rstrip(" ") for line in self._format(first, stop, unwrap=False).split("\n")]
        return lines + [""] * (stop - first - len(lines))

    def text(self, first: int, stop: int) -> str:
        """The same rows with wrapped lines joined, and without the blank rows at their end."""
        return self._format(first, stop, unwrap=True)

    def wraps(self, row: int) -> bool:
        """Whether this row's line goes on in the next."""
        return self._row_has(row, self._lib.GHOSTTY_ROW_DATA_WRAP)

    def wrapped_width(self, row: int) -> int:
        """0 if it does not wrap. One short of all, if a wide character did not fit at its end."""
        if not self.wraps(row):
            return 0
        cols, lib, cell = self.size[0], self._lib, self._ffi.new("GhosttyCell*")
        lib.ghostty_grid_ref_cell(self._ref(cols - 1, row), cell)
        wide = self._cell(cell[0], lib.GHOSTTY_CELL_DATA_WIDE, "GhosttyCellWide*")
        return cols - int(wide == lib.GHOSTTY_CELL_WIDE_SPACER_HEAD)

    def links(self, row: int) -> dict[int, str]:
        """The addresses that a row's cells link to, by column."""
        if not self._row_has(row, self._lib.GHOSTTY_ROW_DATA_HYPERLINK):
            return {}
        uri, length = self._ffi.new("uint8_t[]", _LINK_BYTES), self._ffi.new("size_t*")
        found, ref = {}, self._ref(0, row)
        for ref.x in range(self.size[0]):
            failed = self._lib.ghostty_grid_ref_hyperlink_uri(ref, uri, len(uri), length)
            if length[0] and not failed:
                found[ref.x] = self._ffi.buffer(uri, length[0])[:].decode(errors="replace")
        return {col: link for col, link in found.items() if link.isprintable()}

    def tab_stops(self) -> list[int]:
        return [int(col) - 1 for col in _TAB_STOP.findall(self._state("tabstops"))]

    def pen(self) -> bytes:
        """What gives a terminal that shows this screen its cursor, style and margins too."""
        pen = self._state("scrolling_region", "cursor", "style", "hyperlink", "charsets")
        return pen.removeprefix(self._state()) + (b"" if self.cursor_visible else b"\x1b[?25l")

    def _state(self, *parts: str) -> bytes:
        """The formatter must draw something, so it draws the first cell too."""
        ffi, lib = self._ffi, self._lib
        options = self._core.init_sized("GhosttyFormatterTerminalOptions")
        options.emit = lib.GHOSTTY_FORMATTER_FORMAT_VT
        options.selection = selection = self._select(0, 1)
        selection.end = selection.start
        for part in parts:
            setattr(
                options.extra if hasattr(options.extra, part) else options.extra.screen, part, 1
            )
        formatter = ffi.new("GhosttyFormatter*")
        made = lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0])
        self._core.check(made, "formatter_new")
        with ffi.gc(formatter[0], lib.ghostty_formatter_free) as handle:
            drawn: str = self._core.read_buf(partial(lib.ghostty_formatter_format_buf, handle))
        return drawn.encode()

    def _row_has(self, row: int, key: int) -> bool:
        packed, has = self._ffi.new("GhosttyRow*"), self._ffi.new("bool*")
        self._lib.ghostty_grid_ref_row(self._ref(0, row), packed)
        self._lib.ghostty_row_get(packed[0], key, has)
        return bool(has[0])

    def styled_history(self, rows: range) -> Iterator[list[Run]]:
        """As `styled_rows`, also for rows below 0. It is slower, since it asks for each cell."""
        cols, read = self.size[0], self._lib.ghostty_grid_ref_cell
        cells = self._ffi.new("GhosttyCell[]", cols)
        places = [cells + col for col in range(cols)]
        for row in rows:
            ref = self._ref(0, row)
            for ref.x, place in enumerate(places):
                read(ref, place)
            yield self._runs(row, self._ffi.unpack(cells, cols))

    def styled_rows(self, only: range | None = None) -> Iterator[list[Run]]:
        """Each row's cells, up to the last that shows anything."""
        ffi, lib, check = self._ffi, self._lib, self._core.check
        state, rows = ffi.new("GhosttyRenderState*"), ffi.new("GhosttyRenderStateRowIterator*")
        view = ffi.new("GhosttyCellsView*")
        check(lib.ghostty_render_state_new(ffi.NULL, state), "render_state_new")
        check(lib.ghostty_render_state_row_iterator_new(ffi.NULL, rows), "row_iterator_new")
        try:
            check(lib.ghostty_render_state_update(state[0], self._handle), "render_state_update")
            lib.ghostty_render_state_get(state[0], lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, rows)
            for row in range(self.size[1]):
                lib.ghostty_render_state_row_iterator_next(rows[0])
                if only is not None and row not in only:
                    continue
                raw = lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW
                check(lib.ghostty_render_state_row_get(rows[0], raw, view), "row_get")
                yield self._runs(row, ffi.unpack(view.ptr, view.len))
        finally:
            lib.ghostty_render_state_row_iterator_free(rows[0])
            lib.ghostty_render_state_free(state[0])

    def _runs(self, row: int, packed: list[int]) -> list[Run]:
        known = self._cells
        if len(known) > _KNOWN_CELLS:
            known.clear()
        known.update({cell: self._unpack(cell) for cell in set(packed).difference(known)})
        cells = [known[cell] for cell in packed]
        while cells and cells[-1] == (" ", 1, PLAIN):
            cells.pop()
        runs: list[Run] = []
        col, joins = 0, False
        styles: dict[Style | int, Style] = {}
        for (joinable, key), group in groupby(cells, _kind):
            if key not in styles:
                styles[key] = self._style(self._ref(col, row)) if isinstance(key, int) else key
            if joinable:
                text = "".join([cell.text or "" for cell in group])
                col += len(text)
                # Erased cells hold their colour themselves, where written ones have a number.
                if joins and runs[-1].style == styles[key]:
                    text = runs.pop().text + text
                runs.append(Run(col - len(text), len(text), text, styles[key]))
                joins = True
                continue
            joins = False
            for cell in group:
                if cell.width:
                    text = cell.text or self._combined(col, row)
                    runs.append(Run(col, cell.width, text, styles[key]))
                col += 1
        return runs

    def _unpack(self, cell: int) -> _Cell:
        lib = self._lib
        content = self._cell(cell, lib.GHOSTTY_CELL_DATA_CONTENT_TAG, "GhosttyCellContentTag*")
        if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
            index = self._cell(cell, lib.GHOSTTY_CELL_DATA_COLOR_PALETTE, "uint8_t*")
            return _Cell(" ", 1, Style(bg=index))
        if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
            rgb = self._cell(cell, lib.GHOSTTY_CELL_DATA_COLOR_RGB, "GhosttyColorRgb*")
            return _Cell(" ", 1, Style(bg=_hex(rgb)))
        wide = self._cell(cell, lib.GHOSTTY_CELL_DATA_WIDE, "GhosttyCellWide*")
        widths = {lib.GHOSTTY_CELL_WIDE_WIDE: 2, lib.GHOSTTY_CELL_WIDE_SPACER_TAIL: 0}
        text = chr(self._cell(cell, lib.GHOSTTY_CELL_DATA_CODEPOINT, "uint32_t*") or 32)
        return _Cell(
            text if content == lib.GHOSTTY_CELL_CONTENT_CODEPOINT else None,
            widths.get(wide, 1),
            self._cell(cell, lib.GHOSTTY_CELL_DATA_STYLE_ID, "uint16_t*") or PLAIN,
        )

    def _combined(self, col: int, row: int) -> str:
        points, count = self._ffi.new("uint32_t[]", 128), self._ffi.new("size_t*")
        if self._lib.ghostty_grid_ref_graphemes(self._ref(col, row), points, len(points), count):
            return "\ufffd"
        return "".join(map(chr, points[0 : count[0]]))

    def _style(self, ref: Any) -> Style:
        style = self._ffi.new("GhosttyStyle*", {"size": self._ffi.sizeof("GhosttyStyle")})
        self._lib.ghostty_grid_ref_style(ref, style)
        return Style(
            fg=self._colour(style.fg_color),
            bg=self._colour(style.bg_color),
            bold=style.bold,
            dim=style.faint,
            italic=style.italic,
            underline=bool(style.underline),
            strike=style.strikethrough,
            reverse=style.inverse,
            hidden=style.invisible,
            rare=rare_codes(
                style.blink, style.overline, style.underline, self._colour(style.underline_color)
            ),
        )

    def _colour(self, colour: Any) -> Colour:
        if colour.tag == self._lib.GHOSTTY_STYLE_COLOR_PALETTE:
            return int(colour.value.palette)
        return _hex(colour.value.rgb) if colour.tag == self._lib.GHOSTTY_STYLE_COLOR_RGB else None

    def _cell(self, cell: int, key: int, pointer_type: str) -> Any:
        value = self._ffi.new(pointer_type)
        self._lib.ghostty_cell_get(cell, key, value)
        return value[0]

    def _ref(self, col: int, row: int) -> Any:
        ffi, lib = self._ffi, self._lib
        tag = lib.GHOSTTY_POINT_TAG_SCREEN if row < 0 else lib.GHOSTTY_POINT_TAG_ACTIVE
        point = ffi.new("GhosttyPointS*", [tag, [col, row + self.history_rows if row < 0 else row]])
        ref = ffi.new("GhosttyGridRef*", [ffi.sizeof("GhosttyGridRef")])
        find = self._core.union_fn(
            "ghostty_terminal_grid_ref",
            "GhosttyResult(*)(GhosttyTerminal, GhosttyPointS, GhosttyGridRef*)",
        )
        self._core.check(find(self._handle, point[0], ref), "grid_ref")
        return ref

    def _select(self, first: int, stop: int) -> Any:
        selection = self._ffi.new("GhosttySelection*")
        selection.size = self._ffi.sizeof("GhosttySelection")
        selection.start = self._ref(0, first)[0]
        selection.end = self._ref(self.size[0] - 1, stop - 1)[0]
        return selection

    def _format(self, first: int, stop: int, *, unwrap: bool) -> str:
        ffi, lib = self._ffi, self._lib
        options = ffi.new("GhosttyTerminalSelectionFormatOptions*")
        options.size, options.unwrap = ffi.sizeof(options[0]), unwrap
        options.selection = selection = self._select(first, stop)
        fill = partial(lib.ghostty_terminal_selection_format_buf, self._handle, options[0])
        text: str = self._core.read_buf(fill)
        del selection  # the options only point to it
        return text

    def _limit_history(self) -> None:
        # Under a limit in bytes Ghostty reuses its pages, and scrolls several times faster than
        # under one in lines. It drops a whole page at a time, hence the margin.
        cols, rows = self.size
        room = (self._history + rows) * (cols + 1) * _CELL_BYTES + MIB
        self._set("SCROLLBACK_MAX_BYTES", "size_t*", room)

    def _set(self, option: str, pointer_type: str, value: int) -> None:
        key = getattr(self._lib, f"GHOSTTY_TERMINAL_OPT_{option}")
        self._lib.ghostty_terminal_set(self._handle, key, self._ffi.new(pointer_type, value))


def _kind(cell: _Cell) -> tuple[bool, Style | int]:
    return cell.width == 1 and cell.text is not None, cell.style


def _hex(rgb: Any) -> str:
    return f"#{rgb.r:02x}{rgb.g:02x}{rgb.b:02x}"
