"""Questions that programs put to their terminal, and the answers that need no emulator."""

from __future__ import annotations

import re

from .. import __version__
from .modes import TRACKED, Modes

# Each follows an ESC. Those without an answer below are listed so that no attached terminal
# answers them either: it would promise features, such as kitty's keys, that other clients lack.
QUERY = (
    rb"\[(?:[>=]?0?c|\??\d{1,3}n|\??\d{1,5}\$p|>0?q|\?u|\?\d{1,2}m|(?:1[1345689]|2[01])(?:;\d)?t"
    rb"|\?\d;\d;\d{1,5}S)"
    rb"|\](?:1\d|4;\d{1,3}|52;\w{0,12});\?[\d;?]{0,2048}+(?:\x07|\x1b\\)"
    rb"|P[+$]q[ -~]{0,2048}+\x1b\\"
    rb"|_G(?:\w=\w{1,10},){0,16}a=q[ -~]{0,2048}+\x1b\\"
)
CURSOR_QUERIES = (b"[6n", b"[?6n")

_QUERY_OR_MARK = re.compile(rb"\x1b(?:" + QUERY + rb"|\]7843;[\w;-]{1,80}\x07)")
_MODE_QUERY = re.compile(rb"\[(\??)(\d+)\$p")
_COLOUR_QUERY = re.compile(rb"\](1[012])((?:;\?)+)(\x07|\x1b\\)")
_FIXED = {
    **dict.fromkeys((b"[c", b"[0c"), b"\x1b[?62;22c"),
    **dict.fromkeys((b"[>c", b"[>0c"), b"\x1b[>1;10;0c"),
    **dict.fromkeys((b"[=c", b"[=0c"), b"\x1bP!|00000000\x1b\\"),
    **dict.fromkeys((b"[>q", b"[>0q"), b"\x1bP>|Strix(%s)\x1b\\" % __version__.encode()),
    b"[5n": b"\x1b[0n",
    b"[?996n": b"\x1b[?997;1n",
    b"[16t": b"\x1b[6;16;8t",
}
# Text, background and cursor of a dark theme.
_COLOURS = {10: b"e5e5/e5e5/e5e5", 11: b"0000/0000/0000", 12: b"e5e5/e5e5/e5e5"}
_SYNCHRONIZED_OUTPUT = 2026


def reply_to(query: bytes, modes: Modes, size: tuple[int, int]) -> bytes:
    """The answer to any query but the cursor's; empty if a plain terminal would give none."""
    cols, rows = size
    if query in (b"[18t", b"[19t"):
        return b"\x1b[%c;%d;%dt" % (query[2], rows, cols)
    if query == b"[14t":
        return b"\x1b[4;%d;%dt" % (rows * 16, cols * 8)
    if asked := _MODE_QUERY.fullmatch(query):
        number = int(asked[2])
        known = asked[1] and (number in TRACKED or number == _SYNCHRONIZED_OUTPUT)
        state = 0 if not known else 1 if number in modes.on else 2
        return b"\x1b[%s%d;%d$y" % (asked[1], number, state)
    if asked := _COLOUR_QUERY.fullmatch(query):
        numbers = range(int(asked[1]), 13)[: asked[2].count(b"?")]
        return b"".join(b"\x1b]%d;rgb:%s%s" % (n, _COLOURS[n], asked[3]) for n in numbers)
    if query.startswith(b"P"):
        return b"\x1bP0%cr\x1b\\" % query[1]
    return _FIXED.get(query, b"")


def cursor_reply(query: bytes, row: int, col: int) -> bytes:
    return b"\x1b[%s%d;%dR" % (b"?" if b"?" in query else b"", row + 1, col + 1)


def fit_to_show(output: bytes) -> bytes:
    """Output for a second terminal, which must not answer too, and has no use for marks."""
    return _QUERY_OR_MARK.sub(b"", output)
