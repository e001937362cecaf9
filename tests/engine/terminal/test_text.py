from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.engine.terminal.emulator import Emulator
from tests.support.tape import Tape

LINES = "".join(f"line {n}\r\n" for n in range(20))
CLEAN_LINES = LINES.replace("\r", "")


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("a\r\n\r\nb  \r\nName: ", "a\n\nb  \nName: "),
        ("\x1b[1;31mred\x1b[m\x1b(B\x1b[38:2::1:2:3m!\r\n", "red!\n"),
        ("\x1b]0;title\x07a\x1b]8;;http://x\x1b\\b\x1bPq#0\x1b\\c\x07\x00", "abc"),
        ("abcdef\rXY\r\n", "XYcdef\n"),
        ("abcdef\r\x1b[KXY\r\n", "XY\n"),
        ("abcdef\x1b[2K\x1b[1GXY", "XY"),
        ("abcdef\r      \rXY\r\n", "XY\n"),
        ("abc\b \b\b \bd", "ad"),
        ("b\bbo\bo_\bl", "bol"),
        ("a\x1b[3Cb", "a   b"),
        ("a\tb\r\n\tc\td", "a\tb\n\tc\td"),
        ("twice\r\r\nbare\nend", "twice\nbare\nend"),
        ("日本語\b\bx\x1b[K e\u0301", "日本x e\u0301"),
        ("日本語\r x", " x本語"),
        ("日本語\rx", "x 本語"),
        ("日本語\r\x1b[Cx", " x本語"),
        ("x" * 500 + "\r\n" + "é" * 500, "x" * 500 + "\n" + "é" * 500),
        ("x" * 40 + " \ryz\r\n", "x" * 40 + "yz\n"),
        ("cut%" + " " * 39 + "\r \r$ ", "cut%\n$ "),
        ("%" + " " * 39 + "\r \r$ ", "$ "),
        (b"a\xffb\xe2\x82", "a\ufffdb\ufffd"),
        ("".join(f"\r{n}/9999" for n in range(1, 10_000)) + "\r\n", "9999/9999\n"),
        ("a 0\r\nb 0\r\n" + "\x1b[2Aa 1\r\nb 1\r\n" * 999 + "done\r\n", "a 1\nb 1\ndone\n"),
        (LINES + "0%\r\n\x1b[A9%\r\n" + LINES + "a\tb", f"{CLEAN_LINES}9%\n{CLEAN_LINES}a\tb"),
        ("0\r\n\x1b[A" + "x" * 500 + "\r\n\r\n\r\ny", "x" * 500 + "\n\n\ny"),
        ("0\r\n\x1b[A" + "\r\n" * 30 + "y", "0" + "\n" * 30 + "y"),
        ("before\r\n\x1b[H\x1b[2J\x1b[3Jafter", "before\nafter"),
        ("$ vi\r\n\x1b[?1049h\x1b[H\x1b[2J~\x1b[2;1H~", "$ vi\n~\n~"),
        ("$ vi\r\n\x1b[?1049h\x1b[H\x1b[2J~\x1b[?1049l$ ", "$ vi\n$ "),
        ("\x1b[Ha\x7fb", "ab"),
        ("\x1b(0lqk\x1b(B", "┌─┐"),
        ("a\x1b]52;c;" + "A" * 100_000 + "\x1b\\b", "ab"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_is_what_a_person_would_have_read(output, text):
    with Tape(output) as tape:
        assert tape.text() == (text, None, tape.end, 0)


@pytest.mark.parametrize(
    "whole", ["€", "😀", "\x1b[31m", "\x1b]0;é\x1b\\", "\x1bPq\x1b\\", "\x1b(B"]
)
def test_a_read_stops_before_a_split_character_or_escape(whole):
    for cut in range(1, len(whole.encode())):
        with Tape(b"a" + whole.encode()[:cut]) as tape:
            assert tape.text(final=False) == ("a", None, 1, 0)
            tape.write(whole.encode()[cut:] + b"b")
            assert tape.text(1).text == ("b" if whole[0] == "\x1b" else whole + "b")


def test_a_typed_line_that_wraps_is_whole_when_read_from_after_the_prompt():
    with Tape("prompt$ " + "x" * 32 + " \ryz\r\n") as tape:
        assert tape.text(8).text == "x" * 32 + "yz\n"


@pytest.mark.parametrize("line", ["{}\r\n", "\x1b[32mé{}\x1b[m\r\n", "..\r\x1b[K{}\r\n", "{},"])
@pytest.mark.parametrize("limit", [1, 10, 100, 30_000])
def test_omitted_names_exactly_the_middle(line, limit):
    with Tape("".join(line.format(n) for n in range(10_000))) as tape:
        text, omitted, *_ = tape.text(max_chars=limit)
        stop = omitted.cursor + omitted.bytes
        head, middle, tail = (
            tape.text(0, omitted.cursor),
            tape.text(omitted.cursor, stop),
            tape.text(stop),
        )
        assert 0.7 * limit <= len(text) <= limit
        assert head.text + middle.text + tail.text == tape.text().text
        assert text.replace("[...]\n", "").replace("\n", "") == (head.text + tail.text).replace(
            "\n", ""
        )


def test_omitted_covers_the_middle_of_redrawn_output():
    frames = "".join(f"..\r\n\x1b[Astep {n}\r\n" for n in range(5_000))
    with Tape(frames) as tape:
        text, omitted, *_ = tape.text(max_chars=200)
        middle = tape.text(omitted.cursor, omitted.cursor + omitted.bytes).text
        assert {*text.splitlines(), *middle.splitlines()} >= {f"step {n}" for n in range(5_000)}


def test_no_characters_asked_gives_no_text():
    with Tape("hello") as tape:
        for final in (True, False):
            text, omitted, cursor, _ = tape.text(max_chars=0, final=final)
            assert (text, omitted.cursor, omitted.bytes, cursor) == ("", 0, 5, 5)


def test_output_that_the_ring_has_lost_is_counted_as_omitted():
    with Tape("€" * 100, capacity=100) as tape:
        text, omitted, *_ = tape.text()
        assert (text, omitted.cursor, omitted.bytes) == ("€" * 33, 0, 200)


ROW_TOKENS = [
    "a",
    "bc",
    "日",
    "é",
    "\r",
    "\b",
    "\r\n",
    "\x1b[2C",
    "\x1b[D",
    "\x1b[3G",
    "\x1b[2K",
    "\x1b[31m",
]
MOTIONS = ["\x1b[A", "\x1b[2A", "\x1b[B", "\x1b[P", "\x1b[2@"]


@given(st.lists(st.sampled_from([*ROW_TOKENS, "\r\x1b[K", *MOTIONS]), max_size=40))
def test_text_agrees_with_the_emulator(tokens):
    output = "".join(tokens).encode()
    with Tape(output, size=(200, 6)) as tape:
        emulator = Emulator(tape.size, 1000)
        emulator.write(output)
        shown = emulator.lines(-emulator.history_rows, 6)
        text = [line.rstrip(" ") for line in tape.text().text.split("\n")]
        assert "\n".join(text).rstrip("\n") == "\n".join(shown).rstrip("\n")


NOISE = [
    b"\x1b",
    b"[",
    b"]",
    b"\x07",
    b"\\",
    b"?1049h",
    b"H",
    b"2J",
    b"A",
    b"9",
    b"\r\n" * 4,
    b"\t",
]


@given(st.lists(st.sampled_from(NOISE) | st.binary(max_size=3), max_size=60), st.integers(0, 20))
def test_any_bytes_give_bounded_text_without_controls(pieces, limit):
    with Tape(b"".join(pieces), size=(9, 3)) as tape:
        text, omitted, cursor, _ = tape.text(max_chars=limit)
        assert len(text) <= limit
        assert cursor == tape.end
        assert not omitted or 0 <= omitted.cursor <= omitted.cursor + omitted.bytes <= tape.end
        assert not [
            c for c in tape.text().text if (c < " " and c not in "\n\t") or "\x7f" <= c <= "\x9f"
        ]


STRETCHES = [
    "".join(f"line {n}\r\n" for n in range(2500)),
    "".join(f"\x1b[3{n % 8}m界 {n}\x1b[m\r\n" for n in range(1500)),
    "".join(f"\r{n}%" for n in range(4000)) + "\r\n",
    "a\r\nb\r\n\x1b[2Ac\r\n",
    "\x1b[?1049h",
    "\x1b[?1049l",
    "no end of line " * 900,
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STRETCHES), min_size=3, max_size=6), st.integers(1, 400))
def test_skipping_the_middle_changes_nothing(stretches, limit):
    with Tape("".join(stretches)) as tape:
        skipping = tape.text(max_chars=limit)
        with mock.patch("strixcore.engine.terminal.text._BYTES_FOR_A_CHAR", 10**9):
            assert skipping == tape.text(max_chars=limit)


PLAIN = ["word ", " ", "x" * 11, "\r\n", "\n", "31m"]


@given(
    st.lists(st.sampled_from([*PLAIN, "\x1b[", "\x1b]0;", "\r", "界", "\t"]), max_size=4),
    st.lists(st.sampled_from(PLAIN), max_size=12),
    st.integers(0, 60),
    st.sampled_from([16, 4096]),
)
def test_the_short_way_for_plain_lines_changes_nothing(before, lines, limit, capacity):
    with Tape("".join(before), size=(9, 3), capacity=capacity) as tape:
        start = tape.end
        tape.write("".join(lines))
        short = tape.text(start, max_chars=limit)
        with mock.patch("strixcore.engine.terminal.text._SHORT_BYTES", 0):
            assert short == tape.text(start, max_chars=limit)
