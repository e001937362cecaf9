"""Output that is costly to draw. The clock here is the number of bytes that were drawn."""

from unittest import mock

import pytest

from strixcore.engine.terminal.emulator import Emulator
from strixcore.engine.terminal.expressions import compile_pattern
from strixcore.engine.terminal.patterns import PatternWatch
from strixcore.engine.terminal.text import read_text
from tests.support.tape import Tape

FRAMES = "".join(f"..\r\n\x1b[Astep {n}\r\n" for n in range(5_000))
STEPS = {f"step {n}" for n in range(5_000)}


@pytest.fixture
def clock():
    clock, write = mock.Mock(), Emulator.write
    clock.now.return_value, clock.sleep = 0.0, mock.AsyncMock()

    def slowly(emulator, data):
        clock.now.return_value += len(data) / 20_000
        write(emulator, data)

    with (
        mock.patch("strixcore.engine.terminal.pacing.tasks", clock),
        mock.patch.object(Emulator, "write", slowly),
    ):
        yield clock


@pytest.mark.parametrize("max_chars", [200, 10**9])
def test_text_that_runs_out_of_time_keeps_its_ends_and_names_the_rest(clock, max_chars):
    with Tape(FRAMES) as tape:
        asked = {"size": tape.size, "max_chars": max_chars, "final": True, "deadline": 1}
        text, omitted, cursor, _ = tape.loop.run(read_text(tape.ring, 0, tape.end, **asked))
        assert clock.now() < 3
        assert text.startswith("step 0\n")
        assert text.endswith("step 4999\n")
        assert cursor == tape.end
        middle = tape.text(omitted.cursor, omitted.cursor + omitted.bytes).text
        assert {*text.splitlines(), *middle.splitlines()} >= STEPS


def test_a_pattern_that_runs_out_of_time_is_found_from_where_it_stopped(clock):
    with Tape(FRAMES) as tape:
        cursor, tries = 0, 0
        while cursor is not None:
            watch = PatternWatch(compile_pattern("step 4999"), tape.ring, cursor, size=tape.size)
            began = clock.now()
            found = tape.loop.run(watch.advance(tape.end, began + 1))
            assert clock.now() - began < 2
            cursor, tries = watch.stopped_at, tries + 1
        assert (found.text, tries > 1) == ("step 4999", True)
