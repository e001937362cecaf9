"""The escapes that make a person's terminal as it would be had it seen all of a session."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

from strixcore.limits import SCROLLBACK_LINES

from .emulator import Emulator
from .modes import ORIGIN
from .pacing import Pace
from .replay import Replay
from .styles import PLAIN, Run

_CLEAR = b"\x1b[H\x1b[J"
_PLAIN_PEN = b"\x1b[m\x1b(B\x0f"
_PLACE = re.compile(rb"\x1b\[(\d+);(\d+)H")
_OTHER_CHARSET = re.compile(rb"\x1b[()*+]|\x0e")
_TAB_WIDTH = 8


async def repaint(replay: Replay, *, joining: bool, window: tuple[int, int] | None) -> bytes:
    """For a terminal in its usual modes. `window` is its size, if that is known.

    On `joining`, what it showed goes into its scrollback, followed by the session's history.
    """
    emulator, modes = replay.emulator, replay.modes
    window = window or emulator.size
    # Only by changing an emulator can its saved cursors and its hidden screen be seen.
    spare = emulator.copy()
    steps = [modes.layout_sequence()]
    if emulator.alt_screen:
        saved = _saved_cursor(spare)
        spare.write(b"\x1b[?47l")
        steps += await _cells(spare, joining, window), modes.keyboard_sequence(alt=False)
        steps += _saved_cursor(spare, by=b"\x1b[?1049h"), await _cells(emulator, False, window)
        steps += modes.keyboard_sequence(alt=True), saved
    else:
        steps += await _cells(emulator, joining, window), modes.keyboard_sequence(alt=False)
        steps.append(_saved_cursor(spare))
    steps += _tab_stops(emulator), _pen(emulator, ORIGIN in modes.changed), modes.other_sequence()
    return b"".join(steps)


async def _cells(emulator: Emulator, with_history: bool, window: tuple[int, int]) -> bytes:
    """Rows are printed as the lines they were, so that the terminal copies and reflows them so."""
    cols, rows = emulator.size
    past = range(-min(SCROLLBACK_LINES, emulator.history_rows) if with_history else 0, 0)
    start = b"\r\x1b[J" if with_history else _CLEAR
    history = emulator.styled_history(past)
    if window == (cols, rows):
        styled = chain(history, emulator.styled_rows())
        return start + await _lines(emulator, past.start, styled, padded=True)
    if with_history:
        start += await _lines(emulator, past.start, history, padded=False)
        start += b"\r\n" * (window[1] - (not past)) + _CLEAR
    placed, pace = [], Pace()
    for row, runs in zip(range(window[1]), emulator.styled_rows(), strict=False):
        placed.append(f"\x1b[{row + 1}H{_row(emulator, row, _clipped(runs, window[0]))}")
        await pace.breathe()
    return start + "".join(placed).encode()


async def _lines(
    emulator: Emulator, first: int, styled: Iterator[list[Run]], *, padded: bool
) -> bytes:
    """With no line end after the last. `padded` says that the terminal wraps where these did."""
    drawn, pace, continued = [], Pace(), False
    rows = pairwise(chain(styled, [None]))
    for row, (runs, following) in enumerate(rows, first):
        assert runs is not None
        wrap = 0 if following is None else emulator.wrapped_width(row)
        runs = _clipped(runs, wrap) if wrap else runs
        width = runs[-1].col + runs[-1].width if runs else 0
        # A row has wrapped only once something is printed on the next.
        spaces = max(wrap, continued) - width
        drawn.append(_row(emulator, row, runs) + " " * spaces)
        if continued and padded and not wrap and 0 < width < emulator.size[0]:
            # A wrap that scrolls fills the new row with the colour of its first character.
            drawn.append("\x1b[K")
        if following is not None and not wrap:
            drawn.append("\r\n")
        continued = bool(wrap)
        await pace.breathe()
    return "".join(drawn).encode()


def _clipped(runs: list[Run], cols: int) -> list[Run]:
    kept = [run for run in runs if run.col + run.width <= cols]
    for run in runs[len(kept) : len(kept) + 1]:
        if (room := cols - run.col) > 0 and len(run.text) == run.width:
            kept.append(run._replace(width=room, text=run.text[:room]))
    return kept


def _row(emulator: Emulator, row: int, runs: list[Run]) -> str:
    links, drawn, style = emulator.links(row), [], PLAIN
    for run in runs:
        if run.style != style:
            drawn.append((style := run.style).sequence())
        drawn.append(_linked(run, links) if links else run.text)
    return "".join(drawn) + "\x1b[m" * (style != PLAIN)


def _linked(run: Run, links: dict[int, str]) -> str:
    cells = list(run.text) if len(run.text) == run.width else [run.text]
    drawn = []
    for link, group in groupby(enumerate(cells, run.col), lambda cell: links.get(cell[0])):
        text = "".join(cell for _, cell in group)
        drawn.append(f"\x1b]8;;{link}\x1b\\{text}\x1b]8;;\x1b\\" if link else text)
    return "".join(drawn)


def _saved_cursor(spare: Emulator, by: bytes = b"\x1b7") -> bytes:
    spare.write(b"\x1b[r\x1b8\x1b[?25h")
    pen = _pen(spare, False)
    return pen + by + (_PLAIN_PEN if _OTHER_CHARSET.search(pen) else b"\x1b[m")


def _tab_stops(emulator: Emulator) -> bytes:
    stops, last = emulator.tab_stops(), emulator.size[0] - 1
    if [stop for stop in stops if stop < last] == list(range(_TAB_WIDTH, last, _TAB_WIDTH)):
        return b""
    return b"\x1b[3g" + b"".join(b"\x1b[%dG\x1bH" % (stop + 1) for stop in stops)


def _pen(emulator: Emulator, counts_from_margin: bool) -> bytes:
    pen, (row, col) = emulator.pen(), emulator.cursor
    if (link := emulator.links(row).get(col)) and (place := _PLACE.search(pen)):
        # At the end of a full row, the pen prints the last cell again.
        rest = pen[place.end() :]
        ends = b"" if b"\x1b]8;" in rest else b"\x1b]8;;\x1b\\"
        pen = pen[: place.end()] + f"\x1b]8;;{link}\x1b\\".encode() + rest + ends
    if not counts_from_margin:
        return pen
    top = int(emulator.margins[2:].partition(b";")[0] or 1)
    return _PLACE.sub(
        lambda place: b"\x1b[?6h\x1b[%d;%bH" % (int(place[1]) - top + 1, place[2]), pen, count=1
    )
