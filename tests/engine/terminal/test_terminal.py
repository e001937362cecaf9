import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine.terminal.emulator import Emulator
from strixcore.engine.terminal.queries import fit_to_show
from strixcore.engine.terminal.scanner import Scanner
from tests.support.tape import NONCE, Tape


def mark(body, nonce=NONCE):
    return f"\x1b]7843;{nonce};{body}\x07"


@pytest.fixture
def tape():
    with Tape(capacity=1 << 16) as tape:
        yield tape


def test_marks_carry_their_status_and_place_and_ring_no_bell(tape):
    terminal = tape.terminal()
    tape.scan(terminal, "ab" + mark("C") + mark("D;3", nonce="other") + "c" + mark("D;130"))
    first, second = terminal.marks
    assert first == ("C", None, 2, 2 + len(mark("C")))
    assert second == ("D", 130, tape.end - len(mark("D;130")), tape.end)
    assert terminal.notice is None


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("a\x07", "bell"),
        ("\x1b]9;Turn done\x07", "Turn done"),
        ("\x1b]9;Turn done\x1b\\\x07", "Turn done"),
        ("\x1b]777;notify;Build;passed\x1b\\", "Build: passed"),
        ("\x1b]9;a\nb" + "c" * 999 + "\x07", "a b" + "c" * 197),
        ("\x1b]9;4;1;50\x07", None),
        ("\x1b]0;title\x07", None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bells_and_notifications_are_notices(tape, output, text):
    terminal = tape.terminal()
    tape.scan(terminal, output)
    assert (terminal.notice and terminal.notice.text) == text


TOKENS = [
    *(mark("C"), mark("D;1"), "\x07", "\x1b]9;hi\x1b\\", "\x1b]0;x\x07", "\x1bPq\x07\x1b\\", "é"),
    *("\x1b[?1;2004h", "\x1b[?1l", "\x1b[?47h", "\x1bc", "\x1b[6n", "\x1b]11;?\x1b\\", "\x1b[m"),
    *("\x1b", "\x1b]", "\x1b[", "\x1bP", "\x18", "text"),
]


@given(st.lists(st.sampled_from(TOKENS), max_size=20), st.lists(st.integers(0, 200), max_size=30))
def test_scanning_does_not_depend_on_how_output_is_cut(tokens, cuts):
    output = "".join(tokens).encode()
    whole, pieces, queries = Scanner(NONCE), Scanner(NONCE), []
    edges = sorted({0, len(output), *(cut for cut in cuts if cut < len(output))})
    for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        queries += pieces.scan(output[start:stop], start)
    assert queries == list(whole.scan(output, 0))
    assert pieces.checkpoint() == whole.checkpoint()


@given(
    st.lists(st.sampled_from(["1h", "1l", "2004;1h", "2004l", "1049h", "1049l", "47h", "1047l"]))
)
def test_modes_agree_with_the_emulator(switches):
    output = "".join(f"\x1b[?{switch}" for switch in switches).encode()
    scanner, emulator = Scanner(NONCE), Emulator((10, 2), 0)
    list(scanner.scan(output, 0))
    emulator.write(output)
    assert scanner.modes.alt_screen == emulator.alt_screen
    assert scanner.modes.application_cursor == emulator._terminal.mode(1)
    assert scanner.modes.bracketed_paste == emulator._terminal.mode(2004)


def test_queries_are_answered_in_order_as_things_stood_when_asked(tape):
    asked = b"\x1b]11;?\x07ab\x1b[6n\r\n\x1b[?u\x1b[c\x1b[?2004$p\x1b[?2004h\x1b[6n\x1b[18t"
    tape.scan(tape.terminal(), asked)
    assert b"".join(tape.await_answers(2)) == b"".join(
        [
            b"\x1b]11;rgb:0000/0000/0000\x07",
            b"\x1b[1;3R",
            b"\x1b[?62;22c",
            b"\x1b[?2004;2$y",
            b"\x1b[2;1R",
            b"\x1b[8;6;40t",
        ]
    )
    assert fit_to_show(asked) == b"ab\r\n\x1b[?2004h"


def test_a_query_is_answered_once_across_restarts(tape):
    tape.scan(tape.terminal(), "\x1b[5n")
    tape.write("\x1b[c")
    tape.scan(tape.terminal())
    tape.scan(tape.terminal())
    assert tape.answers == [b"\x1b[0n", b"\x1b[?62;22c"]


def test_a_screen_read_does_not_move_the_cursor_under_an_open_query(tape):
    terminal = tape.terminal()
    tape.write("a\x1b[6nbcd")
    assert tape.screen(terminal).cursor.col == 4
    assert tape.answers == [b"\x1b[1;2R"]


def test_modes_and_marks_outlast_a_restart_after_the_ring_has_lapped(tape):
    tape.scan(tape.terminal(), "\x1b[?1h\x1b[?1049h" + mark("C") + "\x1b[?20")
    tape.checkpoint = json.loads(json.dumps(tape.checkpoint))
    tape.write("x" * 200_000 + "\r\nend")
    terminal = tape.terminal()
    screen = tape.screen(terminal)
    assert terminal.modes.application_cursor
    assert [mark.letter for mark in terminal.marks] == ["C"]
    assert (screen.lines[-1], screen.alt_screen, screen.stale) == ("end", True, True)
    tape.write("\x1b[H\x1b[2Jfresh")
    assert not tape.screen(terminal).stale
    tape.write("\x1b[?1049l")
    assert tape.screen(terminal).stale


def test_a_screen_has_history_title_cursor_and_highlights(tape):
    tape.write("".join(f"{n}\r\n" for n in range(9)))
    tape.write("\x1b]2;Menü\x07 \x1b[7m日\x1b[1mopen\x1b[m  \x1b[2mhint\x1b[m  ")
    screen = tape.screen(tape.terminal(), scrollback=2)
    assert (screen.history, screen.lines) == (["2", "3"], [*"45678", " 日open  hint"])
    assert (screen.title, screen.cursor.row, screen.cursor.col) == ("Menü", 5, 15)
    assert [(h.row, h.col, h.end_col, h.style, h.text) for h in screen.highlights] == [
        (5, 1, 7, "reverse", "日open"),
        (5, 9, 13, "dim", "hint"),
    ]


def test_the_whole_scrollback_limit_is_kept():
    with Tape("".join(f"{n}\r\n" for n in range(9_000)), size=(120, 40)) as tape:
        history = tape.screen(tape.terminal(), scrollback=1_000).history
        assert history == [str(n) for n in range(7_961, 8_961)]


def test_output_is_drawn_at_the_size_it_was_written_for(tape):
    live = tape.terminal()
    tape.write("\x1b[?1049h\x1b[99;99Ha")
    tape.screen(live)
    tape.resize(50, 8)
    live.resized(50, 8)
    tape.write("\x1b[99;99Hb")
    for terminal in (live, tape.terminal()):
        assert tape.screen(terminal).lines[5:] == [" " * 39 + "a", "", " " * 49 + "b"]


@pytest.mark.parametrize("cut", range(9))
def test_an_erase_spares_the_last_character_of_a_full_row(cut):
    emulator, output = Emulator((4, 2), 0), b"full\x1b[K\r\nhalf\r\x1b[2C\x1b[K"
    emulator.write(output[:cut])
    emulator.write(output[cut:])
    assert emulator.lines(0, 2) == ["full", "ha"]
