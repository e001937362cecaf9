"""Frames (mode 2026), and floods of what makes a terminal answer or save."""

import pytest

from strixcore.engine import tasks
from tests.support.conditions import eventually
from tests.support.tape import NONCE, Tape

BEGIN, END = "\x1b[?2026h\x1b[2J\x1b[H", "\x1b[?2026l"


@pytest.fixture
def tape():
    with Tape() as tape:
        # On a busy machine, loading the emulator could outlast a frame.
        tape.screen(tape.terminal())
        yield tape


@pytest.mark.parametrize("begin", [BEGIN, "\x1b[?25;2026h\x1b[2J\x1b[H", BEGIN + BEGIN])
def test_a_screen_is_the_last_whole_frame(tape, begin):
    live, whole = tape.terminal(), f"{BEGIN}one{END}"
    tape.scan(live, f"{whole}{begin}\x1b]2;later\x07tw")
    for terminal in (live, tape.terminal()):
        screen = tape.screen(terminal)
        assert (screen.lines[0], screen.title, screen.next_cursor) == ("one", "", len(whole))
    tape.write(f"o{END}")
    assert tape.screen(live).lines[0] == "two"


def test_a_frame_that_never_ends_is_shown_after_all(tape):
    terminal = tape.terminal()
    tape.write(f"old{BEGIN}half")
    assert tape.screen(terminal).lines[0] == "old"
    eventually(lambda: tape.screen(terminal).lines[0] == "half")


def test_a_prompt_ends_a_frame(tape):
    tape.write(f"old{BEGIN}crash\x1b]7843;{NONCE};D;1\x07")
    assert tape.screen(tape.terminal()).lines[0] == "crash"


def test_a_query_inside_a_frame_is_answered_and_shows_no_half(tape):
    terminal = tape.terminal()

    async def program():
        while not tape.answers:
            await tasks.sleep(0.001)
        tape.scan(terminal, f"o{END}{BEGIN}th")

    async def both():
        tape.scan(terminal, f"{BEGIN}one{END}{BEGIN}tw\x1b[6n")
        return (await tasks.gather([terminal.screen(), program()]))[0]

    assert tape.loop.run(both()).lines[0] == "two"
    assert tape.answers == [b"\x1b[1;3R"]


def test_a_flood_of_queries_gets_few_answers_and_the_next_question_gets_its_own(tape):
    tape.scan(tape.terminal(), "\x1b[c" * 100_000 + "\x1b[5n")
    assert len(tape.answers) < 100
    assert len(b"".join(tape.answers)) < 300_000
    assert tape.answers[-1].endswith(b"\x1b[0n")


def test_a_program_that_waits_for_its_answers_gets_them_all(tape):
    terminal = tape.terminal()
    for _ in range(4):
        tape.scan(terminal, "\x1b[5n" * 4000)
    assert b"".join(tape.answers) == b"\x1b[0n" * 16_000


def test_a_flood_of_changes_is_saved_seldom_and_its_end_is_saved(tape):
    terminal, saved = tape.terminal(), []
    for number in range(300):
        tape.scan(terminal, f"\x07\x1b]2;{number}\x07")
        if tape.checkpoint not in saved:
            saved.append(tape.checkpoint)
    assert len(saved) < 100
    eventually(lambda: tape.loop.run(tasks.sleep(0.01)) or tape.checkpoint["scanned"] == tape.end)


def test_a_checkpoint_of_the_first_release_restores(tape):
    tape.write("12345")
    tape.checkpoint = {
        "version": 1,
        "scanned": 5,
        "modes": [1, 2004],
        "altSince": 0,
        "marks": [["D", 3, 0, 5]],
        "notice": ["bell", 2],
    }
    terminal = tape.terminal()
    assert terminal.modes.application_cursor
    assert terminal.modes.bracketed_paste
    assert (terminal.marks[-1].status, terminal.notice.text) == (3, "bell")
