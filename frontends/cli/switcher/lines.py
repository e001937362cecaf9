"""Styled lines of text. All that a session or a node wrote becomes a line here, and stays text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any, Literal

import urwid
from urwid import AttrSpec

from strixcore.errors import spell_out_controls
from strixcore.results.watching import Row

from ..display import printable

Line = list[tuple[AttrSpec, str]]


def _style(foreground: str) -> AttrSpec:
    return AttrSpec(foreground, "default", 16)


# Only the terminal's own colours, on its own background, so that every theme suits them.
PLAIN, BOLD, FAINT = _style("default"), _style("default,bold"), _style("default,faint")
SELECTED = _style("default,standout")
RED, GREEN, CYAN = _style("dark red"), _style("dark green"), _style("dark cyan")
URGENT = _style("dark magenta,bold")

_ATTRIBUTES = ("bold", "faint", "italics", "underline", "strikethrough", "standout")
_HIDDEN = 1 << len(_ATTRIBUTES)
_BASIC_COLOURS = (
    *("black", "dark red", "dark green", "brown", "dark blue", "dark magenta", "dark cyan"),
    *("light gray", "dark gray", "light red", "light green", "yellow", "light blue"),
    *("light magenta", "light cyan", "white"),
)
_DIFF_STYLES = (
    (("diff ", "+++ ", "--- "), BOLD),
    (("@@",), CYAN),
    (("+",), GREEN),
    (("-",), RED),
    (("",), PLAIN),
)
_BREAKS = re.compile("[\n\u2028\u2029\ud800-\udfff]")


def width(text: str) -> int:
    return len(text) if text.isascii() else urwid.calc_width(text, 0, len(text))


def fit(text: str, cols: int) -> str:
    """Exactly so wide, with an ellipsis if it is cut."""
    text = harmless(text[: 8 * cols + 1])
    if width(text) > cols:
        text = text[: urwid.calc_text_pos(text, 0, len(text), max(cols - 1, 0))[0]] + "…"
    return text + " " * (cols - width(text))


def harmless(text: str) -> str:
    if text.isprintable():
        return text
    return _BREAKS.sub(lambda found: printable(found[0]), spell_out_controls(text))


def wrapped(
    text: str, cols: int, style: AttrSpec = PLAIN, at: Literal["space", "any"] = "space"
) -> list[Line]:
    """All of it, with whatever would not be seen spelled out."""
    room, rows = max(cols - 2, 2), []
    for line in text.split("\n"):
        line = printable(line.expandtabs(4))
        if width(line) <= room:
            rows.append(line)
        else:
            rows += (row.decode() for row in urwid.Text(line, wrap=at).render((room,)).text)
    return [[(style, f" {row}")] for row in rows]


def diff_lines(text: str, cols: int) -> list[Line]:
    rows: list[Line] = []
    for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        style = next(style for starts, style in _DIFF_STYLES if line.startswith(starts))
        rows += [[]] * line.startswith("diff ") + wrapped(line, cols, style, "any")
    return rows


def rule(cols: int, title: Iterable[tuple[AttrSpec, str]] = ()) -> Line:
    parts = [(style, f" {harmless(text)} ") for style, text in title if text]
    return [(FAINT, "─"), *parts, (FAINT, "─" * cols)]


def screen_line(row: Row) -> Line:
    """A row of a session's screen. A node may have put anything in it."""
    line = []
    for run in row:
        if run and isinstance(text := run[0], str):
            foreground, background, bits = run[2:] if len(run) == 5 else (None, None, 0)
            bits = bits if isinstance(bits, int) else 0
            style = _cell_style(_colour(foreground), _colour(background), bits % _HIDDEN)
            text = harmless(text)
            line.append((style, " " * width(text) if bits & _HIDDEN else text))
    return line


def _colour(given: Any) -> str:
    if isinstance(given, int) and 0 <= given < 256:
        return _BASIC_COLOURS[given] if given < len(_BASIC_COLOURS) else f"h{given}"
    return given if isinstance(given, str) and re.fullmatch("#[0-9a-f]{6}", given) else "default"


@functools.lru_cache(1024)
def _cell_style(foreground: str, background: str, bits: int) -> AttrSpec:
    settings = [name for bit, name in enumerate(_ATTRIBUTES) if bits >> bit & 1]
    return AttrSpec(",".join([foreground, *settings]), background, 16777216)
