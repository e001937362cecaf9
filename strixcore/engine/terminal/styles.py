"""How cells look, and the escapes that draw them so."""

from __future__ import annotations

from typing import NamedTuple

Colour = int | str | None
"""A palette index, `#rrggbb`, or None for the default."""

_ATTRIBUTE_CODES = ("1", "2", "3", "4", "9", "7", "8")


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
    rare: str = ""
    """The codes of what only a real terminal draws: blinking, overlines and fancy underlines."""

    @property
    def attributes(self) -> tuple[bool, ...]:
        return self[2:-1]

    def sequence(self) -> str:
        codes = [code for code, on in zip(_ATTRIBUTE_CODES, self.attributes, strict=True) if on]
        codes += filter(None, [self.rare])
        return f"\x1b[{';'.join(['0', *codes, *_colour(self.fg, 30), *_colour(self.bg, 40)])}m"


PLAIN = Style()


class Run(NamedTuple):
    """Neighbouring cells of one style. A wide or combined character is a run by itself."""

    col: int
    width: int
    text: str
    style: Style


def rare_codes(blink: bool, overline: bool, underline: int, underline_colour: Colour) -> str:
    codes = ["5"] * blink + ["53"] * overline + [f"4:{underline}"] * (underline > 1)
    if isinstance(underline_colour, str):
        codes.append("58:2::{}:{}:{}".format(*bytes.fromhex(underline_colour[1:])))
    elif underline_colour is not None:
        codes.append(f"58:5:{underline_colour}")
    return ";".join(codes)


def _colour(colour: Colour, base: int) -> list[str]:
    if colour is None:
        return []
    if isinstance(colour, str):
        return [str(base + 8), "2", *map(str, bytes.fromhex(colour[1:]))]
    if colour < 16:
        return [str(base + colour if colour < 8 else base + 52 + colour)]
    return [str(base + 8), "5", str(colour)]
