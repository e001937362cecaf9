"""An emulator's rows as the page takes them: styled runs, with their links."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from strixcore.results.watching import Row

from .emulator import Emulator
from .pacing import Pace
from .styles import PLAIN, Run

_WEB = re.compile(r"https?://", re.IGNORECASE)
_ADDRESS = re.compile(r"\bhttps?://[\w\[][\w.~:/?#\[\]@!$&'()*+,;=%-]*+", re.IGNORECASE)
_BRACKETS = {")": "(", "]": "["}
_LINK_CHARS = 4096
"""A row is given no more than so many characters of addresses."""


async def encode_screen(emulator: Emulator, rows: range, *, linked: bool) -> list[Row]:
    return await _encode(emulator, rows.start, emulator.styled_rows(rows), linked)


async def encode_history(emulator: Emulator, rows: range) -> list[Row]:
    # An address that begins in these rows must not be cut off with them.
    stop, last = rows.stop, min(emulator.size[1], rows.stop + _LINK_CHARS // emulator.size[0] + 1)
    while rows and stop < last and emulator.wraps(stop - 1):
        stop += 1
    styled = emulator.styled_history(range(rows.start, stop))
    return (await _encode(emulator, rows.start, styled, True))[: len(rows)]


async def _encode(
    emulator: Emulator, first: int, styled: Iterable[list[Run]], linked: bool
) -> list[Row]:
    rows, pace = [], Pace()
    for line in await _lines(emulator, first, styled):
        addresses = _addresses("".join(run.text for _, runs, _ in line for run in runs))
        for at, runs, wraps in line:
            given = emulator.links(at) if linked else {}
            row = _linked_row(runs, given, addresses if linked else None)
            rows.append([*row, []] if wraps else row)
            await pace.breathe()
    return rows


async def _lines(
    emulator: Emulator, first: int, styled: Iterable[list[Run]]
) -> list[list[tuple[int, list[Run], bool]]]:
    """Rows by the line that they are of. One that wraps keeps the spaces at its end."""
    lines: list[list[tuple[int, list[Run], bool]]] = [[]]
    pace = Pace()
    for at, runs in enumerate(styled, first):
        width, used = emulator.wrapped_width(at), runs[-1].col + runs[-1].width if runs else 0
        if width > used:
            runs.append(Run(used, width - used, " " * (width - used), PLAIN))
        lines[-1].append((at, runs, bool(width)))
        if not width:
            lines.append([])
        await pace.breathe()
    return lines


def _addresses(line: str) -> Iterator[str | None] | None:
    """For each of a line's characters, the address that it is part of. None if there is none."""
    if "://" not in line:
        return None
    each: list[str | None] = [None] * len(line)
    for found in _ADDRESS.finditer(line):
        if len(found[0]) <= _LINK_CHARS:
            address = _without_punctuation(found[0])
            each[found.start() : found.start() + len(address)] = [address] * len(address)
    return iter(each)


def _without_punctuation(address: str) -> str:
    """A full stop after an address, or a bracket around it, belongs to the sentence."""
    while True:
        address = address.rstrip(".,;:!?'*")
        opening = _BRACKETS.get(address[-1])
        if not opening or address.count(opening) >= address.count(address[-1]):
            return address
        address = address[:-1]


def _linked_row(
    runs: list[Run], given: dict[int, str], addresses: Iterator[str | None] | None
) -> Row:
    if not (given or addresses):
        return [_encode_run(run) for run in runs]
    row, room = [], _LINK_CHARS
    for run in runs:
        is_cells = len(run.text) == run.width
        printed = [next(addresses) if addresses else None for _ in run.text]
        links = [given.get(run.col + at * is_cells, link) for at, link in enumerate(printed)]
        done = 0
        for link, group in groupby(links if is_cells else links[:1]):
            width = len(list(group))
            part = run._replace(text=run.text[done : done + width], width=width)
            done, room = done + width, room - len(link or "")
            opens = link and room >= 0 and _WEB.match(link)
            row.append(_encode_run(part if is_cells else run, link if opens else None))
    return row


def _encode_run(run: Run, link: str | None = None) -> list[object]:
    if run.style == PLAIN and not link:
        return [run.text, run.width]
    bits = sum(1 << bit for bit, on in enumerate(run.style.attributes) if on)
    return [run.text, run.width, run.style.fg, run.style.bg, bits, *([link] if link else [])]
