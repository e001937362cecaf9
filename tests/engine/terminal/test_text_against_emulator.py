"""Text has a fast path and reads in pieces. One emulator that draws everything is the judge."""

import itertools
import re
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.engine.terminal.emulator import Emulator
from tests.support.tape import Tape

COLS, ROWS = SIZE = 20, 6
STEP = "strixcore.engine.terminal.transcript._STEP_BYTES"
RECORDINGS = Path(__file__).parents[2] / "fixtures" / "recordings"

PRINTING = ["a", "word ", "日本", "é", "x" * 27, "\x1b[1;31m", "\x1b[m", "\x1b]0;title\x07", "\x07"]
LINES = ["\r\n", "line\r\n", "".join(f"row {n}\r\n" for n in range(ROWS + 2)), "\r\f"]
IN_A_ROW = ["\r", "\b", "\x1b[2C", "\x1b[D", "\x1b[3G", "\r\x1b[K", "\r\x1b[2K", "\r\x1b[J"]
EDITS = ["\x1b[P", "\x1b[2@", "\x1b[3X", "\x1b[L", "\x1b[M", "-\x1b[4b", "\x1b(0lqk\x1b(B"]
MOTIONS = ["\x1b[A", "\x1b[3A", "\x1b[B", "\x1b[2F", "\x1b[E", "\x1bM", "\x1b[H", "\x1b[3;4H"]
STATES = [
    *("\x1b7", "\x1b8", "\x1b[s", "\x1b[u", "\x1b[?7l", "\x1b[?7h", "\x1b[4h", "\x1b[4l"),
    *("\x1b[?25l", "\x1b[?2004h", "\x1b[?2026h", "\x1b[?2026l", "\x1b[S", "\x1b[5d"),
    f"\r\n\x1b7\x1b[0;{ROWS - 1}r\x1b8\x1b[1A",
    f"\x1b7\x1b[{ROWS};0fProgress\x1b8",
    f"\x1b7\x1b[0;{ROWS}r\x1b8",
    "\x1b[?1049h\x1b[H\x1b[2J~\r\n~\x1b[6;1H:q\x1b[?1049l",
]
ANY = st.sampled_from([PRINTING, LINES, LINES, IN_A_ROW, EDITS, MOTIONS, STATES, STATES]).flatmap(
    st.sampled_from
)


def drawn(output, size=SIZE):
    emulator = Emulator(size, 100_000)
    emulator.write(output)
    return emulator.text(-emulator.history_rows, size[1])


def characters(text):
    """Where a wrapped row was erased, the two may differ on spaces and line ends."""
    return "".join(text.split())


def lines(text):
    return [line.rstrip() for line in text.rstrip().split("\n")]


@settings(max_examples=300)
@given(st.lists(ANY, min_size=4, max_size=30), st.sampled_from([7, 64, 8192]))
def test_text_has_the_lines_that_the_emulator_shows(tokens, step):
    output = "".join(tokens).replace("x" * 27, "xx").encode()
    size = 200, ROWS
    with Tape(output, size=size) as tape, mock.patch(STEP, step):
        assert lines(tape.text().text) == lines(drawn(output, size))


@settings(max_examples=300)
@given(st.lists(ANY, min_size=4, max_size=30), st.sampled_from([7, 64, 8192]))
def test_text_has_the_characters_that_the_emulator_shows_when_lines_wrap(tokens, step):
    output = "".join(tokens).encode()
    with Tape(output, size=SIZE) as tape, mock.patch(STEP, step):
        assert characters(tape.text().text) == characters(drawn(output))


BARS = [
    "{}\r\n",
    "10%\r\x1b[K{}\r\n",
    "\x1b710%\x1b8\x1b[K{}\r\n",
    "a 1%\r\nb 1%\r\n\x1b[2A\x1b[J{}\r\n",
    f"{{}}\r\n\x1b7\x1b[{ROWS};0fProgress [###]\x1b8",
    "\x1b[?1049h\x1b[H\x1b[2J~\r\n\x1b[H\x1b[2J~\x1b[6;1H:q\x1b[?1049l{}\r\n",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(BARS), min_size=1, max_size=20), st.data())
def test_a_read_from_any_byte_has_every_later_line(bars, data):
    pieces = [f"\r\n\x1b7\x1b[0;{ROWS - 1}r\x1b8\x1b[1A"]
    pieces += (bar.format(f"<{n}>") for n, bar in enumerate(bars))
    output = "".join(pieces) + f"\x1b7\x1b[0;{ROWS}r\x1b8\x1b[J"
    start = data.draw(st.integers(0, len(output)))
    later = [f"<{n}>" for n in range(len(bars)) if output.index(f"<{n}>") >= start]
    with Tape(output, size=SIZE) as tape:
        shown = [line for line in lines(tape.text(start).text) if line]
        assert shown[len(shown) - len(later) :] == later
        assert "~" not in shown


# Each was recorded on a terminal of 80 by 24, with packages and repositories made for it.
@pytest.mark.parametrize(
    ("program", "line", "count"),
    [
        ("apt", r"(Unpacking|Setting up) demo-\d\d \(1.0\) \.\.\.", 24),
        ("pip", r"Collecting demo\d|  Downloading .*\(900 kB\)", 12),
        ("npm", r"built demo\d|[├└]── demo\d@1.0.0", 8),
        ("cargo", r"   Compiling \w+ v1.0.0 \(.*\)|warning: unused variable: `\w+`", 12),
        ("git", r" f\d+ +\| 2 \+\+|Successfully rebased .*", 31),
        ("pytest", r"test_demo.py::test_small\[\d+\] (PASSED|FAILED) +\[ *\d+%\]", 30),
    ],
    ids=["apt", "pip", "npm", "cargo", "git", "pytest"],
)
def test_a_recording_of_a_real_program_loses_no_line(program, line, count):
    def wanted(text):
        return [each for each in lines(text) if re.fullmatch(line, each)]

    output, size = (RECORDINGS / f"{program}.raw").read_bytes(), (80, 24)
    with Tape(output, size=size) as tape:
        text = tape.text().text
        assert lines(text) == lines(drawn(output, size))
        assert len(wanted(text)) == count
        # Waits read a running program in pieces.
        ends = [found.end() for found in re.finditer(b"\r\n", output)]
        for stride in (3, 17):
            cuts = [0, *ends[::stride], len(output)]
            pieces = [tape.text(*each, final=False).text for each in itertools.pairwise(cuts)]
            assert [each for piece in pieces for each in wanted(piece)] == wanted(text)


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("one\r\ntwo\r\n\x1b710%\x1b8done\r\n", "one\ntwo\ndone\n"),
        ("one\r\ntwo\r\n\x1b[s10%\x1b[udone\r\n", "one\ntwo\ndone\n"),
        ("one\r\n\x1b[A\x1b[B\x1b[?1049ltwo\r\n", "one\ntwo\n"),
        ("one\r\n\x1b[?1049h\x1b[Hvi\x1bctwo\r\n", "one\nvi\ntwo\n"),
        ("a" + "x" * 47 + "\r\x1b[K\x1b[Pb", "a" + "x" * 39 + "b"),
    ],
    ids=ascii,
)
def test_no_sequence_sends_later_text_over_earlier_lines(output, text):
    with Tape(output) as tape:
        assert tape.text().text == text


def test_lines_are_kept_after_a_full_screen_program_was_killed():
    numbers = "".join(f"{n}\r\n" for n in range(50))
    with Tape(f"$ vi\r\n\x1b[?1049h\x1b[H~\x1b]7843;n;D;137\x07$ seq\r\n{numbers}") as tape:
        assert lines(tape.text().text) == ["$ vi", "$ seq", *numbers.split()]


def test_lines_that_scroll_below_a_fixed_heading_are_kept():
    printed = [f"{n} " + "x" * n for n in range(1, 90)]
    with Tape("heading\x1b[2;6r\x1b[2H" + "\r\n".join(printed) + "\r\nend") as tape:
        shown = lines(tape.text().text)
        assert characters("".join(shown).replace("heading", "")) == characters(
            "".join(printed) + "end"
        )
        assert shown[:80] == printed[:80]


@pytest.mark.parametrize("later", [(12, 4), (200, 50)])
def test_output_is_read_at_the_size_that_it_was_written_for(later):
    with Tape(f"kept\r\n{'a' * 50}\r\n\x1b[2A\x1b[J{'1' * 30}\r{'2' * 30}\r\n") as tape:
        tape.resize(*later)
        tape.write("b" * 20 + "\rc\r\n")
        last = "b" * 12 + "c" + "b" * 7 if later[0] == 12 else "c" + "b" * 19
        assert lines(tape.text().text) == ["kept", "2" * 30, last]
