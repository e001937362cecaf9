"""Key names and pasted text, as the bytes that xterm would send."""

import re
from collections.abc import Iterable

from .errors import BadRequest, did_you_mean

ENTER = b"\r"
PASTE_START = b"\x1b[200~"
PASTE_END = b"\x1b[201~"

_SHIFT, _ALT, _CTRL = 1, 2, 4
_MODIFIERS = {
    **dict.fromkeys(("shift", "s"), _SHIFT),
    **dict.fromkeys(("alt", "meta", "m"), _ALT),
    **dict.fromkeys(("ctrl", "control", "c"), _CTRL),
}
_MODIFIER = re.compile(rf"({'|'.join(_MODIFIERS)})[-+](?=.)", re.IGNORECASE | re.ASCII)
_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_LOW_FUNCTION_KEYS = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_TILDE_KEYS = {
    "insert": 2,
    "delete": 3,
    "pageup": 5,
    "pagedown": 6,
    "f5": 15,
    "f6": 17,
    "f7": 18,
    "f8": 19,
    "f9": 20,
    "f10": 21,
    "f11": 23,
    "f12": 24,
}
_CHARACTER_KEYS = {"enter": "\r", "tab": "\t", "esc": "\x1b", "backspace": "\x7f", "space": " "}
_SPELLINGS = {
    "escape": "esc",
    "return": "enter",
    "del": "delete",
    "ins": "insert",
    "pgup": "pageup",
    "pgdn": "pagedown",
    "pgdown": "pagedown",
}
_CONTROL_CHARACTERS = {
    **{chr(code).lower(): chr(code - 64) for code in range(64, 96)},
    " ": "\0",
    "/": "\x1f",
    "?": "\x7f",
    "\x7f": "\b",
}
_NAMES = [*_CHARACTER_KEYS, *_CURSOR_KEYS, *_LOW_FUNCTION_KEYS, *_TILDE_KEYS]
# Terminals in 8-bit mode also take U+009B for ESC [.
_PASTE_MARKER = re.compile(rb"(?:\x1b\[|\xc2\x9b)(20[01]~)")


def encode_key(key: str, *, application_cursor: bool = False) -> bytes:
    """One key, such as `ctrl-c`, `shift-tab`, `F5` or `q`."""
    modifiers, rest = 0, key
    while (found := _MODIFIER.match(rest)) and not modifiers & _MODIFIERS[found[1].lower()]:
        modifiers |= _MODIFIERS[found[1].lower()]
        rest = rest[found.end() :]
    name = _SPELLINGS.get(rest.lower(), rest.lower())
    parameter = f";{modifiers + 1}" if modifiers else ""
    if name in _TILDE_KEYS:
        return f"\x1b[{_TILDE_KEYS[name]}{parameter}~".encode()
    if final := _CURSOR_KEYS.get(name) or _LOW_FUNCTION_KEYS.get(name):
        if modifiers:
            return f"\x1b[1{parameter}{final}".encode()
        single_shift = application_cursor or name in _LOW_FUNCTION_KEYS
        return f"\x1b{'O' if single_shift else '['}{final}".encode()
    typed = _character(_CHARACTER_KEYS.get(name, rest), modifiers)
    if typed is None:
        raise BadRequest(
            "unknown_key",
            f"{key[:40]!r}{did_you_mean(key, _NAMES)}; known keys: {', '.join(_NAMES)}, "
            "ctrl-a to ctrl-z, ctrl-[, ctrl-\\, ctrl-], shift-tab, any one character, "
            "alt- with any key, and ctrl- or shift- with navigation keys",
        )
    return encode_text("\x1b" + typed if modifiers & _ALT else typed)


def _character(character: str, modifiers: int) -> str | None:
    if len(character) != 1:
        return None
    if modifiers & _CTRL:
        return _CONTROL_CHARACTERS.get(character.lower())
    if modifiers & _SHIFT:
        if character == "\t":
            return "\x1b[Z"
        return character.upper() if character.isalpha() else None
    return character


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def bracket_paste(data: bytes) -> bytes:
    """Wrap `data` as one paste. Markers inside it are spelled out, so it cannot end itself."""
    return PASTE_START + _PASTE_MARKER.sub(rb"^[[\1", data) + PASTE_END


def encode_input(
    text: str = "",
    keys: Iterable[str] = (),
    *,
    submit: bool = False,
    paste: bool = False,
    application_cursor: bool = False,
) -> bytes:
    """`text`, then each key, wrapped as a paste if asked, then Enter if asked."""
    pressed = (encode_key(key, application_cursor=application_cursor) for key in keys)
    data = encode_text(text) + b"".join(pressed)
    return (bracket_paste(data) if paste else data) + (ENTER if submit else b"")
