"""The table of real programs, where no wait can be seen. docs/shells.md gives the score."""

from pathlib import Path

from strixcore.engine.sessions.probes import STEADY_S
from tests.engine.shells.hub.test_programs import BLOCKED, BUSY, ids, start  # noqa: F401
from tests.support.conditions import eventually

# They wait with nothing shown, or after a whole line, just as a busy program does.
MISSED = (
    "cat",
    "awk",
    "bc",
    "perl",
    "make",
    "timeout",
    "script",
    "python -uc 'import threading",
    "node -e",
)
# It takes the screen and no keys.
MISTAKEN = ("watch",)


def test_the_manual_says_how_many_are_right(start, tmp_path):  # noqa: F811
    rows = [(row, "needs_input", MISSED) for row in BLOCKED]
    rows += [(row, "running", MISTAKEN) for row in BUSY]
    sessions, expected, right = [], [], 0
    # All run at once, since each that stays `running` must be given seconds to do otherwise.
    for number, (row, truth, wrong) in enumerate(rows):
        program, command, shown = row
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "file").write_text("text\n")
        sessions.append((start(program, f"cd {number}; {command}").session, shown))
        is_right = not ids([row])[0].startswith(wrong)
        right += is_right
        expected.append((command, (truth == "needs_input") == is_right))
    for session, shown in sessions:
        eventually(lambda: shown in session.text())  # noqa: B023
    sessions[-1][0].wait("never", timeout=STEADY_S + 0.5)

    def given():
        states = [session.view().state for session, _ in sessions]
        assert "exited" not in states
        return [(row[1], s == "needs_input") for (row, *_), s in zip(rows, states, strict=True)]

    try:
        eventually(lambda: given() == expected)
    except AssertionError:
        assert given() == expected
    for session, _ in sessions:
        session.kill("KILL")
    manual = (Path(__file__).parents[2] / "docs/shells.md").read_text()
    assert f"{right} of {len(rows)}" in " ".join(manual.split())
