"""The mouse, as the reports that a program has asked for. Ghostty's encoder writes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .emulator import load_ghostty
from .modes import Modes

_TRACKING = {9: "X10", 1000: "NORMAL", 1002: "BUTTON", 1003: "ANY"}
_FORMATS = {1005: "UTF8", 1006: "SGR", 1015: "URXVT", 1016: "SGR_PIXELS"}
_BUTTONS = {"up": "FOUR", "down": "FIVE"}
_SHIFT, _CTRL, _ALT = 1, 2, 4
# For the programs that ask for pixels.
_CELL_WIDTH, _CELL_HEIGHT = 8, 16


@dataclass(frozen=True, kw_only=True)
class MouseEvent:
    action: Literal["press", "release", "motion"]
    button: Literal["left", "middle", "right", "up", "down"] | None = None
    """`up` and `down` are the wheel's, which are only pressed."""
    row: int
    col: int
    shift: bool = False
    ctrl: bool = False
    alt: bool = False


def tracking_mode(modes: Modes) -> int:
    """The number of the mode by which the program has asked for the mouse, or 0."""
    return next((number for number in _TRACKING if number in modes.changed), 0)


async def encode_mouse(events: Sequence[MouseEvent], modes: Modes, size: tuple[int, int]) -> bytes:
    """It leaves out the events that the program has not asked for."""
    ghostty = await load_ghostty()
    ffi, lib, check = ghostty.ffi, ghostty.lib, ghostty.core.check
    new_encoder, new_event = ffi.new("GhosttyMouseEncoder*"), ffi.new("GhosttyMouseEvent*")
    check(lib.ghostty_mouse_encoder_new(ffi.NULL, new_encoder), "mouse_encoder_new")
    encoder = ffi.gc(new_encoder[0], lib.ghostty_mouse_encoder_free)
    check(lib.ghostty_mouse_event_new(ffi.NULL, new_event), "mouse_event_new")
    event = ffi.gc(new_event[0], lib.ghostty_mouse_event_free)

    def named(name: str) -> int:
        return int(getattr(lib, f"GHOSTTY_MOUSE_{name.upper()}"))

    def choose(option: str, kind: str, value: object) -> None:
        lib.ghostty_mouse_encoder_setopt(
            encoder, named(f"ENCODER_OPT_{option}"), ffi.new(f"GhosttyMouse{kind}*", value)
        )

    cols, rows = size
    tracking = _TRACKING.get(tracking_mode(modes), "NONE")
    form = next((name for number, name in _FORMATS.items() if number in modes.changed), "X10")
    pixels = [cols * _CELL_WIDTH, rows * _CELL_HEIGHT, _CELL_WIDTH, _CELL_HEIGHT]
    choose("EVENT", "TrackingMode", named(f"TRACKING_{tracking}"))
    choose("FORMAT", "Format", named(f"FORMAT_{form}"))
    choose("SIZE", "EncoderSize", [ffi.sizeof("GhosttyMouseEncoderSize"), *pixels])
    reports, report, length = [], ffi.new("char[]", 64), ffi.new("size_t*")
    for each in events:
        lib.ghostty_mouse_event_set_action(event, named(f"ACTION_{each.action}"))
        lib.ghostty_mouse_event_clear_button(event)
        if each.button:
            button = _BUTTONS.get(each.button, each.button)
            lib.ghostty_mouse_event_set_button(event, named(f"BUTTON_{button}"))
        held = _SHIFT * each.shift | _CTRL * each.ctrl | _ALT * each.alt
        lib.ghostty_mouse_event_set_mods(event, held)
        col, row = min(max(each.col, 0), cols - 1), min(max(each.row, 0), rows - 1)
        middle = (col + 0.5) * _CELL_WIDTH, (row + 0.5) * _CELL_HEIGHT
        lib.ghostty_mouse_event_set_position(event, middle)
        check(lib.ghostty_mouse_encoder_encode(encoder, event, report, 64, length), "mouse_encode")
        reports.append(ffi.buffer(report, length[0])[:])
    return b"".join(reports)
