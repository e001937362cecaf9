"""Questions that programs put to their terminal, and the answers that need no emulator."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from strixcore import __version__

from .modes import REPORTED, Modes
from .reports import PREFIX, QUERY_REPLY

# Each follows an ESC. Those without an answer below are listed so that no attached terminal
# answers them either: it would promise features, such as kitty's keys, that other clients lack.
QUERY = (
    rb"\[(?:[>=]?0?c|\??\d{1,3}n|\??\d{1,5}\$p|>0?q|\?u|\?\d{1,2}m|(?:1[1345689]|2[01])(?:;\d)?t"
    rb"|\?\d;\d;\d{1,5}S)"
    rb"|\](?:1\d|4;\d{1,3}|52;\w{0,12});\?[\d;?]{0,2048}+(?:\x07|\x1b\\)"
    rb"|\]7501;\?(?:\x07|\x1b\\)"
    rb"|P[+$]q[ -~]{0,2048}+\x1b\\"
    rb"|_G(?:\w=\w{1,10},){0,16}a=q[ -~]{0,2048}+\x1b\\"
)
CURSOR_QUERIES = (b"[6n", b"[?6n")

_QUERY_OR_MARK = re.compile(rb"\x1b(?:" + QUERY + rb"|\]7843;[\w;-]{1,80}\x07)")
_MODE_QUERY = re.compile(rb"\[(\??)(\d+)\$p")
_COLOUR_QUERY = re.compile(rb"\](1[012]|4;\d+)(;\?[\d;?]*)(\x07|\x1b\\)")
_SCHEME_QUERY = b"[?996n"
# XTGETTCAP for RGB and Tc.
_TRUECOLOR_QUERY = re.compile(rb"P\+q(524742|5463)\x1b\\")
_COLOUR = re.compile(r"rgba?:(?:[0-9a-fA-F]{1,4}/){2,3}[0-9a-fA-F]{1,4}")
_ENDS = (b"\x07", b"\x1b\\")
_FIXED = {
    **dict.fromkeys((b"[c", b"[0c"), b"\x1b[?62;22c"),
    **dict.fromkeys((b"[>c", b"[>0c"), b"\x1b[>1;10;0c"),
    **dict.fromkeys((b"[=c", b"[=0c"), b"\x1bP!|00000000\x1b\\"),
    **dict.fromkeys((b"[>q", b"[>0q"), b"\x1bP>|Strix(%s)\x1b\\" % __version__.encode()),
    **{b"]%b?%b" % (PREFIX, end): b"\x1b]" + PREFIX + QUERY_REPLY + end for end in _ENDS},
    b"[5n": b"\x1b[0n",
    b"[16t": b"\x1b[6;16;8t",
}
# Text, background and cursor of a dark theme.
_DARK = {"10": "rgb:e5e5/e5e5/e5e5", "11": "rgb:0000/0000/0000", "12": "rgb:e5e5/e5e5/e5e5"}
_BACKGROUND = "11"
_SYNCHRONIZED_OUTPUT = 2026


class Colours(NamedTuple):
    """What a person's terminal has said of itself."""

    named: Mapping[str, str] = {}
    """By what follows OSC in the query: `11`, or `4;1`."""
    truecolor: bool = False

    @classmethod
    def checked(cls, named: object, truecolor: object) -> Colours:
        """They will be typed into a program, so nothing else may pass for a colour."""
        given = named if isinstance(named, dict) else {}
        kept = {k: v for k, v in given.items() if isinstance(v, str) and _COLOUR.fullmatch(v)}
        return cls(kept, truecolor is True)


def is_about_colours(query: bytes) -> bool:
    return query == _SCHEME_QUERY or bool(
        _COLOUR_QUERY.match(query) or _TRUECOLOR_QUERY.match(query)
    )


def colours_in(query: bytes) -> list[str]:
    """The colours that its answer depends on."""
    if not (asked := _COLOUR_QUERY.fullmatch(query)):
        return [_BACKGROUND] if query == _SCHEME_QUERY else []
    if asked[1].startswith(b"4"):
        return [f"4;{int(index)}" for index in re.findall(rb"(?<!\d)(\d{1,3});\?", query)]
    return list(map(str, range(int(asked[1]), 13)[: asked[2].count(b"?")]))


def colour_reply(query: bytes, colours: Colours) -> bytes:
    """Where the person's terminal has said nothing, the answer is a dark theme's."""
    known = {**_DARK, **colours.named}
    if query == _SCHEME_QUERY:
        parts = known[_BACKGROUND].partition(":")[2].split("/")
        red, green, blue = (int(part, 16) / (16 ** len(part) - 1) for part in parts[:3])
        return b"\x1b[?997;%dn" % (2 if 0.299 * red + 0.587 * green + 0.114 * blue > 0.5 else 1)
    if asked := _TRUECOLOR_QUERY.fullmatch(query):
        return b"\x1bP1+r%s\x1b\\" % asked[1] if colours.truecolor else b"\x1bP0+r\x1b\\"
    end = "\x07" if query.endswith(b"\x07") else "\x1b\\"
    return "".join(f"\x1b]{n};{known[n]}{end}" for n in colours_in(query) if n in known).encode()


def reply_to(query: bytes, modes: Modes, size: tuple[int, int]) -> bytes:
    """The answer to any query but of the cursor or colours. Empty where an xterm gives none."""
    cols, rows = size
    if query in (b"[18t", b"[19t"):
        return b"\x1b[%c;%d;%dt" % (query[2], rows, cols)
    if query == b"[14t":
        return b"\x1b[4;%d;%dt" % (rows * 16, cols * 8)
    if asked := _MODE_QUERY.fullmatch(query):
        number = int(asked[2])
        known = asked[1] and (number in REPORTED or number == _SYNCHRONIZED_OUTPUT)
        state = 0 if not known else 1 if number in modes.changed else 2
        return b"\x1b[%s%d;%d$y" % (asked[1], number, state)
    if query.startswith(b"P"):
        return b"\x1bP0%cr\x1b\\" % query[1]
    return _FIXED.get(query, b"")


def cursor_reply(query: bytes, row: int, col: int) -> bytes:
    return b"\x1b[%s%d;%dR" % (b"?" if b"?" in query else b"", row + 1, col + 1)


def fit_to_show(output: bytes) -> bytes:
    """Output for a second terminal, which must not answer too, and has no use for marks."""
    return _QUERY_OR_MARK.sub(b"", output)
