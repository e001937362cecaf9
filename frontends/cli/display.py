"""Text for people: tables, colour, ages and sizes. Whatever it is given stays text."""

from __future__ import annotations

import os
import re
import select
import sys

from strixcore.formats.clock import span as span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

DIM, RED, GREEN, YELLOW = "2", "31", "32", "1;33"


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or set a title."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def has_full_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str | None) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return f"\x1b[{colour}m{text}\x1b[m" if colour and not plain and sys.stdout.isatty() else text


def without_escapes(text: str) -> str:
    """Spell out what would begin an escape sequence, but for the colours of `paint`."""
    ours = "|".join(["", DIM, RED, GREEN, YELLOW])
    return re.sub(rf"\x1b(?!\[({ours})m)|[\x80-\x9f]", lambda found: printable(found[0]), text)


def table(
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    colours: Mapping[str, str] | None = None,
) -> str:
    """Aligned columns. `colours` paints the cells that have those exact texts."""
    cells = [[printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(headings, *cells, strict=True)]

    def line(row: Sequence[str], colour: str | None = None) -> str:
        return "  ".join(
            paint(cell, colour or (colours or {}).get(cell)) + " " * (width - _width(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()

    return "\n".join([line(headings, DIM), *map(line, cells)])


def fields(**values: object) -> str:
    """One `name  value` line each."""
    width = max(map(len, values))
    return "\n".join(
        f"{name.replace('_', ' '):<{width}}  {printable('-' if value is None else str(value))}"
        for name, value in values.items()
    )


def ago(timestamp: str | None) -> str | None:
    """How long ago a result's timestamp was."""
    if not timestamp:
        return None
    from datetime import UTC, datetime

    return span((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()) + " ago"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
