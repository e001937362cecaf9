import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.errors import BadRequest
from strixcore.keys import PASTE_END, PASTE_START, bracket_paste, encode_input, encode_key

XTERM = {
    "ctrl-c CTRL-C ctrl+c C-c": b"\x03",
    "ctrl-[ esc escape": b"\x1b",
    "ctrl-\\": b"\x1c",
    "ctrl-]": b"\x1d",
    "enter Return": b"\r",
    "tab": b"\t",
    "shift-tab": b"\x1b[Z",
    "backspace": b"\x7f",
    "space": b" ",
    "up": b"\x1b[A",
    "left": b"\x1b[D",
    "home": b"\x1b[H",
    "end": b"\x1b[F",
    "pageup pgup": b"\x1b[5~",
    "delete": b"\x1b[3~",
    "insert": b"\x1b[2~",
    "f1": b"\x1bOP",
    "F5": b"\x1b[15~",
    "f12": b"\x1b[24~",
    "ctrl-right": b"\x1b[1;5C",
    "shift-pagedown": b"\x1b[6;2~",
    "alt-b M-b": b"\x1bb",
}


@pytest.mark.parametrize(("spellings", "sent"), XTERM.items())
def test_keys_are_what_xterm_sends(spellings, sent):
    assert {encode_key(key) for key in spellings.split()} == {sent}


def test_an_unknown_key_lists_the_known_ones():
    with pytest.raises(BadRequest, match=r"did you mean enter.*pagedown"):
        encode_key("entre")


def test_text_comes_first_and_enter_stays_outside_a_paste():
    assert encode_input("y", ["tab"], submit=True, paste=True) == b"\x1b[200~y\t\x1b[201~\r"


@given(st.lists(st.sampled_from([PASTE_END, PASTE_START, b"\x1b[", b"\x1b", b"201~", b"[", b"x"])))
def test_pasted_text_cannot_end_its_own_paste(pieces):
    pasted = bracket_paste(b"".join(pieces))
    assert pasted.find(PASTE_END) == len(pasted) - len(PASTE_END)
