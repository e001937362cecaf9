"""Ghostty's terminal emulator. No other module knows it, and nothing imports it until needed."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from .. import tasks
from ..limits import MIB

Colour = int | str | None
"""A palette index, `#rrggbb`, or None for the default."""

_SLICE_BYTES = 1024
_SLICE_CELLS = 2_000_000
_HISTORY_BYTES = 16 * MIB
# One of these can cost as much as a hundred kilobytes of text.
_LARGE_REPEAT = re.compile(rb"(?<=\d{3}[bSTLM@IZ])")
_HAS_LARGE_REPEAT = re.compile(rb"\x1b\[\d{3,}+[bSTLM@IZ]")


class Style(NamedTuple):
    fg: Colour = None
    bg: Colour = None
    bold: bool = False
    dim: bool = False
    italic: bool = False
    underline: bool = False
    strike: bool = False
    reverse: bool = False
    hidden: bool = False


class Run(NamedTuple):
    """Neighbouring cells of one style. A wide character is a run by itself."""

    col: int
    width: int
    text: str
    style: Style


PLAIN = Style()
_loaded = False


async def new_emulator(size: tuple[int, int], history: int) -> Emulator:
    """A blank terminal that keeps about `history` rows that have scrolled off."""
    global _loaded
    if not _loaded:
        await tasks.offload(_ghostty)
        _loaded = True
    return Emulator(size, history)


@cache
def _ghostty() -> Any:
    return importlib.import_module("pyghostty")


class Emulator:
    """Its memory is freed with the last reference to it."""

    def __init__(self, size: tuple[int, int], history: int) -> None:
        ghostty = _ghostty()
        self.size = size
        self._ffi, self._lib, self._core = ghostty.ffi, ghostty.lib, ghostty.core
        self._terminal = ghostty.Terminal(*size, scrollback=history)
        self._handle = self._terminal._t[0]
        self._set("SCROLLBACK_MAX_BYTES", "size_t*", _HISTORY_BYTES)
        self._set("KITTY_IMAGE_STORAGE_LIMIT", "uint64_t*", 0)

    def write(self, data: bytes) -> None:
        """Take a few bytes at once."""
        self._lib.ghostty_terminal_vt_write(self._handle, data, len(data))

    def slices(self, data: bytes) -> Iterator[bytes]:
        """`data` in pieces that each take a short time to draw, whatever they hold."""
        cols, rows = self.size
        step = max(16, min(_SLICE_BYTES, 4 * _SLICE_CELLS // (cols * rows)))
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
        return self._row_flag(self._ref(0, row), self._lib.GHOSTTY_ROW_DATA_WRAP)

    def repaint(self) -> bytes:
        """What draws this screen on a cleared one, with its cursor, pen and margins."""
        ffi, lib = self._ffi, self._lib
        options = self._core.init_sized("GhosttyFormatterTerminalOptions")
        options.emit = lib.GHOSTTY_FORMATTER_FORMAT_VT
        options.selection = selection = self._select(0, self.size[1])
        options.extra.scrolling_region = True
        extra = options.extra.screen
        extra.cursor = extra.style = extra.charsets = True
        formatter = ffi.new("GhosttyFormatter*")
        made = lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0])
        self._core.check(made, "formatter_new")
        try:
            drawn: str = self._core.read_buf(
                lambda *buffer: lib.ghostty_formatter_format_buf(formatter[0], *buffer)
            )
        finally:
            lib.ghostty_formatter_free(formatter[0])
            del selection
        return drawn.encode() + (b"" if self.cursor_visible else b"\x1b[?25l")

    def styled(self, row: int) -> str:
        """A row with its escapes: a cheap way to tell whether it has changed."""
        return self._format(row, row + 1, unwrap=False, styled=True)

    def has_styles(self, row: int) -> bool:
        """False only if no character in the row has a style."""
        return self._row_flag(self._ref(0, row), self._lib.GHOSTTY_ROW_DATA_STYLED)

    def runs(self, row: int) -> list[Run]:
        """A row's cells, up to the last that shows anything."""
        lib, ref = self._lib, self._ref(0, row)
        cell = self._ffi.new("GhosttyCell*")
        # Equal cells of a row look the same, unless they have combining characters.
        seen: dict[int, tuple[str, int, Style]] = {}
        styles: dict[int, Style] = {0: PLAIN}
        runs: list[Run] = []
        joinable = False
        for col in range(self.size[0]):
            ref.x = col
            lib.ghostty_grid_ref_cell(ref, cell)
            text, width, style = look = seen.get(cell[0]) or self._look(ref, cell[0], styles)
            if len(text) == 1:
                seen[cell[0]] = look
            simple = width == len(text) == 1
            if simple and joinable and (last := runs[-1]).style == style:
                runs[-1] = Run(last.col, last.width + 1, last.text + text, style)
            elif width:
                runs.append(Run(col, width, text, style))
            joinable = simple
        if runs and runs[-1].style == PLAIN and runs[-1].text.endswith(" "):
            last = runs.pop()
            if text := last.text.rstrip(" "):
                runs.append(Run(last.col, len(text), text, PLAIN))
        return runs

    def _look(self, ref: Any, cell: int, styles: dict[int, Style]) -> tuple[str, int, Style]:
        lib = self._lib
        wide = self._cell(cell, lib.GHOSTTY_CELL_DATA_WIDE, "GhosttyCellWide*")
        if wide == lib.GHOSTTY_CELL_WIDE_SPACER_TAIL:
            return " ", 0, PLAIN
        content = self._cell(cell, lib.GHOSTTY_CELL_DATA_CONTENT_TAG, "GhosttyCellContentTag*")
        if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
            index = self._cell(cell, lib.GHOSTTY_CELL_DATA_COLOR_PALETTE, "uint8_t*")
            return " ", 1, Style(bg=index)
        if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
            rgb = self._cell(cell, lib.GHOSTTY_CELL_DATA_COLOR_RGB, "GhosttyColorRgb*")
            return " ", 1, Style(bg=_hex(rgb))
        points, count = self._ffi.new("uint32_t[]", 128), self._ffi.new("size_t*")
        failed = lib.ghostty_grid_ref_graphemes(ref, points, len(points), count)
        text = "\ufffd" if failed else "".join(map(chr, points[0 : count[0]]))
        style_id = self._cell(cell, lib.GHOSTTY_CELL_DATA_STYLE_ID, "uint16_t*")
        if style_id not in styles:
            styles[style_id] = self._style(ref)
        return text or " ", 2 if wide == lib.GHOSTTY_CELL_WIDE_WIDE else 1, styles[style_id]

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
        )

    def _colour(self, colour: Any) -> Colour:
        if colour.tag == self._lib.GHOSTTY_STYLE_COLOR_PALETTE:
            return int(colour.value.palette)
        return _hex(colour.value.rgb) if colour.tag == self._lib.GHOSTTY_STYLE_COLOR_RGB else None

    def _cell(self, cell: int, key: int, pointer_type: str) -> Any:
        value = self._ffi.new(pointer_type)
        self._lib.ghostty_cell_get(cell, key, value)
        return value[0]

    def _row_flag(self, ref: Any, key: int) -> bool:
        row, flag = self._ffi.new("GhosttyRow*"), self._ffi.new("bool*")
        self._lib.ghostty_grid_ref_row(ref, row)
        self._lib.ghostty_row_get(row[0], key, flag)
        return bool(flag[0])

    def _ref(self, col: int, row: int) -> Any:
        if row < 0:
            return self._terminal.ref(col, self.history_rows + row, "screen")
        return self._terminal.ref(col, row)

    def _select(self, first: int, stop: int) -> Any:
        selection = self._ffi.new("GhosttySelection*")
        selection.size = self._ffi.sizeof("GhosttySelection")
        selection.start = self._ref(0, first)[0]
        selection.end = self._ref(self.size[0] - 1, stop - 1)[0]
        return selection

    def _format(self, first: int, stop: int, *, unwrap: bool, styled: bool = False) -> str:
        lib = self._lib
        options = self._core.init_sized("GhosttyTerminalSelectionFormatOptions")
        options.emit = lib.GHOSTTY_FORMATTER_FORMAT_VT if styled else 0
        options.unwrap = unwrap
        options.selection = selection = self._select(first, stop)
        text: str = self._core.read_buf(
            lambda *buffer: lib.ghostty_terminal_selection_format_buf(
                self._handle, options[0], *buffer
            )
        )
        del selection  # the options only point to it
        return text

    def _set(self, option: str, pointer_type: str, value: int) -> None:
        key = getattr(self._lib, f"GHOSTTY_TERMINAL_OPT_{option}")
        self._lib.ghostty_terminal_set(self._handle, key, self._ffi.new(pointer_type, value))


def _hex(rgb: Any) -> str:
    return f"#{rgb.r:02x}{rgb.g:02x}{rgb.b:02x}"
