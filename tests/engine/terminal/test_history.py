"""What the page is given of a terminal: all its past rows, their links, and the mouse's reports."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.engine.terminal.modes import NO_MODES
from strixcore.engine.terminal.mouse import MouseEvent, encode_mouse
from tests.support.tape import Tape

SCROLL_OFF = "\r\n" * 6
VIM = "\x1b[?1049h\x1b[2J" + "tilde\r\n" * 900


def history_of(tape):
    terminal = tape.terminal()
    tape.loop.run(terminal.screen())
    history = tape.loop.run(terminal.history())
    tape.loop.run(history.advance(tape.end))
    return history


def lines_of(tape, history, rows=None):
    drawn = tape.loop.run(history.read(rows or history.rows))
    return ["".join(run[0] for run in row if run) for row in drawn]


def numbers(first, stop):
    return "".join(f"{n}\r\n" for n in range(first, stop))


# Each leaves the lines that are printed around it as they are.
BETWEEN = [
    "",
    "\x1b[H\x1b[2J\x1b[3J",
    "\x1b[H\x1b[J",
    "\x1bc",
    "\x1b[3J",
    VIM + "\x1b[?1049l",
    "spinner\r\n\x1b[A\x1b[2K" * 500,
    "\x1b]1337;" + "image" * 60_000 + "\x07",
]


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from([1, 7, 1100]), st.sampled_from(BETWEEN)), max_size=4))
def test_every_line_is_kept_once_whatever_is_drawn_between(steps):
    with Tape() as tape:
        history, count = history_of(tape), 0
        for lines, between in steps:
            tape.write(numbers(count, count + lines) + between)
            count += lines
            tape.loop.run(history.advance(tape.end))
        tape.write(SCROLL_OFF)
        tape.loop.run(history.advance(tape.end))
        assert list(filter(None, lines_of(tape, history))) == [str(n) for n in range(count)]


def test_a_full_screen_program_hides_no_line():
    with Tape(numbers(0, 20) + VIM) as tape:
        assert lines_of(tape, history_of(tape)) == [str(n) for n in range(20)]


def test_a_ring_that_has_lapped_gives_what_it_retains():
    with Tape(numbers(10_000, 14_000), capacity=14_000) as tape:
        history = history_of(tape)
        assert lines_of(tape, history) == [str(n) for n in range(12_000, 13_995)]
        tape.write(numbers(14_000, 14_500))
        tape.loop.run(history.advance(tape.end))
        lines = lines_of(tape, history)
        assert 12_500 <= int(lines[0]) < 13_100
        assert lines == [str(n) for n in range(int(lines[0]), 14_495)]


def test_rows_keep_the_width_that_they_were_printed_at():
    with Tape("a" * 30 + "\r\n" + numbers(0, 2000)) as tape:
        tape.resize(20, 10)
        tape.write(numbers(2000, 4000))
        lines = lines_of(tape, history_of(tape))
        assert lines == ["a" * 30, *map(str, range(3991))]


@pytest.mark.parametrize("backwards", [True, False])
def test_text_is_found_across_a_wrap_in_any_case(backwards):
    line = "x" * 36 + "Ünïcode needle\r\n"
    with Tape(numbers(0, 899) + line + numbers(0, 2000) + line + numbers(0, 2000)) as tape:
        history = history_of(tape)

        def find(text):
            how = {"backwards": backwards, "is_wanted": lambda: True}
            return tape.loop.run(history.find(text, history.rows, **how))

        assert (2901 if backwards else 899) in find("ünïcode NEEDLE")
        assert find("haystack") is None


@pytest.mark.parametrize(
    ("printed", "links"),
    [
        ("(see https://a.example/x_(y)).", ["https://a.example/x_(y)"]),
        ("http://[::1]:80/, \x1b[1mhttp://b\x1b[m.c", ["http://[::1]:80/", *["http://b.c"] * 2]),
        ("日本 http://a/" + "b" * 40, ["http://a/" + "b" * 40] * 2),
        ("\x1b]8;;https://a\x07text\x1b]8;;\x07 more", ["https://a"]),
        ("\x1b]8;;javascript:x\x07text\x1b]8;;\x07 ftp://a file:///b", []),
    ],
)
def test_only_web_addresses_are_links(printed, links):
    with Tape(printed + SCROLL_OFF) as tape:
        history = history_of(tape)
        rows = tape.loop.run(history.read(history.rows))
        assert [run[5] for row in rows for run in row if len(run) == 6] == links


@pytest.mark.parametrize(
    ("modes", "reports"),
    [
        ([], b""),
        ([9], b'\x1b[M #"'),
        ([1000], b'\x1b[M0#"\x1b[M##"'),
        ([1002, 1006], b"\x1b[<16;3;2M\x1b[<32;3;2M\x1b[<0;3;2m"),
        ([1003, 1006], b"\x1b[<16;3;2M\x1b[<32;3;2M\x1b[<0;3;2m\x1b[<35;40;1M"),
    ],
)
def test_a_program_hears_of_the_mouse_what_it_asked_for(modes, reports):
    events = [
        MouseEvent(action="press", button="left", row=1, col=2, ctrl=True),
        MouseEvent(action="motion", button="left", row=1, col=2),
        MouseEvent(action="release", button="left", row=1, col=2),
        MouseEvent(action="motion", row=-5, col=10**12),
    ]
    with Tape() as tape:
        encoding = encode_mouse(events, NO_MODES.switched(modes, True), tape.size)
        assert tape.loop.run(encoding) == reports
