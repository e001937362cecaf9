"""A repaint, against a terminal that saw all of the output."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from strixcore.engine.terminal.emulator import Emulator
from strixcore.engine.terminal.repaint import repaint
from tests.support.tape import Tape

SIZE = 12, 5
CELLS = [
    *("ab", "日", "e\u0301", " ", "\r\n", "\r\n\r\n\r\n", "a long line that wraps", "\t"),
    *("\x1b[m", "\x1b[7m", "\x1b[1;4;92m", "\x1b[44m", "\x1b[38;5;99m", "\x1b[48;2;1;2;3m"),
    *("\x1b[5;4:3;58;5;9m", "\x1b]8;;http://a\x07link\x1b]8;;\x07", "\x1b[K"),
]
STATE = [
    *("\x1b[H", "\x1b[3;9H", "\x1b[2;4r", "\x1b[?25l", "\x1b7", "\x1b[?1049h", "\x1b[?1049l"),
    *("\x1b[>1u", "\x1b[>5u", "\x1b[<u", "\x1b[=3u", "\x1b]2;title\x07", "\x1b[4h", "\x1b[?7l"),
    *("\x1b[?1003h", "\x1b[?1003l", "\x1b[?2031h", "\x1b[3g", "\x1bH", "\x1b(0", "\x1b(B"),
]


def painted(output, window=SIZE):
    async def paint(terminal):
        async with terminal.drawn() as replay:
            return replay.emulator, await repaint(replay, joining=True, window=window)

    with Tape(output, size=SIZE) as tape:
        original, drawn = tape.loop.run(paint(tape.terminal()))
    twin = Emulator(window, 1000)
    twin.write(drawn)
    return original, twin


def look(emulator):
    past, terminal = range(-emulator.history_rows, 0), emulator._terminal
    return {
        "rows": [*emulator.styled_history(past), *emulator.styled_rows()],
        "links": [emulator.links(row) for row in range(past.start, emulator.size[1])],
        "cursor": (emulator.cursor, emulator.cursor_visible),
        "keyboard": terminal.get("kitty_keyboard_flags", "uint8_t"),
        "modes": [terminal.mode(number) for number in (6, 7, 1003, 2031)],
        "others": (emulator.title, emulator.alt_screen, terminal.mode(4, ansi=True)),
    }


@settings(max_examples=300)
@given(st.lists(st.sampled_from(CELLS + STATE), max_size=25))
@example(["\x1b[2;4r", "\x1b[?6h", "\x1b[2;3H"])
def test_a_repaint_makes_a_terminal_that_goes_on_alike(tokens):
    original, twin = painted("".join(tokens))
    for more in ("", "q\tx\r\n\r\n\r\ny", "\x1b[<u", "\x1b8z", "\x1b[?1049lw"):
        original.write(more.encode())
        twin.write(more.encode())
        assert look(twin) == look(original)


@given(st.lists(st.sampled_from(CELLS[:7]), max_size=25))
def test_lines_that_wrapped_are_still_one_line(tokens):
    original, twin = painted("".join(tokens))
    for emulator in (original, twin):
        emulator.resize((200, 60))
    assert twin.lines(-twin.history_rows, 60) == original.lines(-original.history_rows, 60)


def test_a_window_of_another_size_has_the_history_and_the_screen_at_its_top():
    original, twin = painted("a long line that wraps\r\n" + "x\r\n" * 6 + "end", window=(30, 9))
    assert twin.lines(-twin.history_rows, 0) == ["a long line that wraps", "x", "x"]
    assert (twin.lines(0, 5), twin.cursor) == (original.lines(0, 5), original.cursor)
