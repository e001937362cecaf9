import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine import tasks
from strixcore.engine.terminal.expressions import compile_pattern, find, search
from strixcore.engine.terminal.patterns import PatternWatch
from strixcore.errors import BadRequest
from tests.support.tape import Tape
from tests.support.virtual import VirtualClock


@pytest.fixture
def tape():
    with Tape() as tape:
        yield tape


def test_a_match_spans_reads_colours_and_lines(tape):
    advance = tape.watch(r"^ready\non €\d+ ")
    *early, last = b"not ready\r\n\x1b[32mready\x1b[m\r\non \xe2\x82\xac80 "
    assert [advance(bytes([byte])) for byte in early] == [None] * len(early)
    assert advance(bytes([last])) == ("ready\non €80 ", tape.end)


def test_going_on_from_a_match_neither_repeats_nor_misses_one(tape):
    tape.write(
        "".join(f"\x1b[1mhit {n};\x1b[m{'.' * 9_000}\r\n" * 1 for n in range(9)) + "hit 9;hit 10;"
    )
    cursor, found = 0, []
    while match := tape.watch(r"hit \d+;", cursor)():
        cursor = match.end
        found.append(match.text)
    assert found == [f"hit {n};" for n in range(11)]


def test_a_line_start_is_not_invented_in_a_long_line(tape):
    assert tape.watch("^b")("a" + "b" * 200_000) is None


TYPED = "sleep 3; echo DONE # and a remark that wraps"


@pytest.mark.parametrize(
    "echo",
    [
        TYPED + "\r\n",
        TYPED[:38] + " \r" + TYPED[38:] + "\r\n",
        TYPED + "\r\x1b[A\x1b[2C\x1b[32m" + TYPED + "\x1b[m\r\n",
        "sleep 3; echo DONE\r\n  # and a remark that wraps\r\n",
        "\r│ > sleep 3; echo │\r\n│ DONE # and a remark that wraps │\r\n",
        f"{TYPED}\r\nearlier work ends\r\n$ {TYPED}\r\n",
    ],
    ids=["plain", "wrapped", "recoloured", "broken", "boxed", "typed ahead"],
)
@pytest.mark.parametrize("pattern", ["DONE", "(?m)^.*DONE", r"DONE\s*$"])
@pytest.mark.parametrize("step", [1, 999])
def test_the_echo_never_matches(tape, echo, pattern, step):
    tape.write("$ ")
    advance = tape.watch(pattern, 2, echo=TYPED.encode() + b"\r", echo_at=2)
    for at in range(0, len(echo.encode()), step):
        assert advance(echo.encode()[at : at + step]) is None
    assert advance("DONE\r\n").text.strip() == "DONE"


@pytest.mark.parametrize(
    ("typed", "output", "pattern"),
    [
        ("hello\r", "hello\r\nhello\r\n", "hello"),
        ("y", "ready\r\n", "ready"),
        ("y", "working\r\nready\r\n", "y$"),
        ("secret\r", "\r\ngot secret\r\n", "got secret"),
        ("a = 42\ra\r", "a = 42\r\n>>> a\r\n42\r\n", "42"),
        ("\x1b[A\r", "make\r\nA\r\n", "A"),
    ],
)
def test_output_that_resembles_the_input_matches(tape, typed, output, pattern):
    match = tape.watch(pattern, echo=typed.encode(), echo_at=0)(output)
    assert match.end == tape.end - 2


def test_a_wait_may_begin_before_or_inside_the_echo(tape):
    tape.write("DONE\r\n$ echo DONE\r\n")
    echo = {"echo": b"echo DONE\r", "echo_at": 8}
    assert tape.watch("DONE", 0, **echo)().end == 4
    assert tape.watch("DONE", 5, **echo)() is None
    assert tape.watch("DONE", 11, **echo)() is None


def test_the_echo_of_a_long_paste_never_matches(tape):
    typed = "".join(f"echo item {n}\r" for n in range(5_000))
    advance = tape.watch(r"item \d+", echo=typed.encode(), echo_at=0)
    assert advance(typed.replace("\r", "\r\n")) is None
    assert advance("item 0\r\n") == ("item 0", tape.end - 2)


@pytest.mark.parametrize(
    ("pattern", "code"),
    [
        ("a" * 4097, "pattern_too_long"),
        ("(", "bad_pattern"),
        ("(" * 2000 + ")" * 2000, "bad_pattern"),
        ("(?R)", "bad_pattern"),
        ("((a{999}){999}){999}", "pattern_too_large"),
        ("a{99999999999}", "pattern_too_large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_pattern_is_refused(pattern, code):
    with pytest.raises(BadRequest) as refusal:
        compile_pattern(pattern)
    assert refusal.value.code == code


def test_a_runaway_pattern_is_given_up_while_the_loop_turns(tape, monkeypatch):
    monkeypatch.setattr("strixcore.engine.terminal.expressions._ON_THREAD_SECONDS", 0.2)
    pattern, turns = compile_pattern(r"(a|aa)+\1$"), []
    tape.write("a" * 200 + "!")

    async def turn():
        while True:
            turns.append(await tasks.sleep(0))

    watch = PatternWatch(pattern, tape.ring, 0, size=tape.size)
    with pytest.raises(BadRequest, match="pattern_too_slow"):
        tape.loop.run(tasks.race(watch.advance(tape.end), turn()))
    assert len(turns) > 10
    with pytest.raises(BadRequest, match="pattern_too_slow"):
        find(pattern, "a" * 200 + "!")


PIECES = {
    "a": "a",
    "b+,": "bb,",
    r"\.": ".",
    r"\x41": "A",
    r"[[:alpha:]\d]": "7",
    "(?:c|d)": "d",
    r"(?#a \d note)": "",
    r"(e)?(?(1)f?|)": "",
    r"\N{EURO SIGN}": "€",
    "g{2}": "gg",
    "(?<!z)h": "h",
}


@given(st.lists(st.tuples(st.sampled_from(sorted(PIECES)), st.integers(1, 200)), max_size=4))
def test_a_long_pattern_keeps_its_meaning_when_its_literals_are_broken_up(runs):
    runs = [(piece, min(count, 900 // len(piece))) for piece, count in runs]
    source = "".join(piece * count for piece, count in runs)
    text = "".join(PIECES[piece] * count for piece, count in runs)
    pattern = compile_pattern(source)
    assert pattern.fullmatch(text)
    assert not pattern.fullmatch(text + "!")
    assert "a" * 260 not in pattern.pattern


def test_many_slow_patterns_leave_threads_for_other_work():
    class Slow:
        def search(self, *_, **__):
            raise TimeoutError

    class Busy(VirtualClock):
        taken = 0

        def in_thread(self, work, then):
            self.taken += 1

    async def crowd():
        with contextlib.suppress(TimeoutError), tasks.timeout(1):
            await tasks.gather(search(Slow(), "text") for _ in range(100))
        await tasks.sleep(1)

    (clock := Busy()).run(crowd())
    assert clock.taken == 8
