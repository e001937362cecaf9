"""The guess where no wait can be seen, and the keeper's parts, with no hub."""

import os
import pty
import tty

import pytest

from strix_frontends.keeper.system import portable, procfs
from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import Probe
from tests.engine.sessions.test_judge import PROMPT, RAW, Story

ASLEEP = Probe("python", waiting="unseen")


@pytest.mark.parametrize(
    ("shown", "modes", "seconds"),
    [
        ("Continue? ", {}, 0.5),
        ("Press Enter to go on...", {}, 0.5),
        ("name", {}, 2.1),
        ("", {"echo": False}, 0.1),
        ("42\n>>> ", RAW, 0),
        ("Go on?\n", RAW, 0.5),
        ("Downloading... ", {}, None),
        ("[###   ] 45%", {}, None),
        ("Continue?\n", {}, None),
        ("", RAW, None),
        ("working\n", RAW, None),
    ],
)
def test_what_is_shown_sets_how_long_quiet_must_last(shown, modes, seconds):
    probe = ASLEEP._replace(**modes)
    story, given = Story().prints(shown), None
    for quiet in (0, 0.1, 0.5, 2.1, 60):
        story.now = 100 + quiet
        if story.shows(probe).status.state == "needs_input" and given is None:
            given = quiet
    assert given == seconds
    assert story.status.guessed


def test_a_program_that_computes_is_not_asking():
    story = Story().prints("Result: ").shows(ASLEEP)
    for used in (1, 2, 3):
        assert story.after(1).shows(ASLEEP._replace(cpu_seconds=used)).status.state == "running"
    assert story.after(1).shows(ASLEEP._replace(cpu_seconds=3.01)).status.state == "needs_input"


def test_a_question_is_over_once_its_line_has_ended():
    story = Story().prints("Go on? ").after(1).shows(ASLEEP)
    assert story.status.attention == "question"
    story.prints("no answer\n").after(0.1).shows(ASLEEP)
    assert (story.status.state, story.status.attention) == ("running", None)


@pytest.mark.parametrize(("shown", "state"), [("bash-3.2$ ", "prompt"), ("> ", "needs_input")])
def test_an_old_bash_that_has_lost_our_hook_still_prompts(shown, state):
    story = Story(interactive=True).marks("D", 0).prints("$ ").shows(PROMPT)
    story.types().prints(f"line\n{shown}", new_line=True).after(1).shows(PROMPT)
    assert story.status.state == state


def test_discarding_input_keeps_the_output():
    master, slave = pty.openpty()
    system = portable.Portable()
    try:
        tty.setraw(slave)
        os.write(slave, b"shown")
        os.write(master, b"x" * 1000)
        assert system.is_readable(slave)
        system.discard_input(master)
        assert not system.is_readable(slave)
        assert os.read(master, 99) == b"shown"
    finally:
        os.close(master)
        os.close(slave)


def test_the_last_terminals_are_left_for_other_programs(monkeypatch):
    monkeypatch.setattr(portable, "_most_terminals", lambda: 10**6)
    portable.Portable().check_spare_terminals()
    monkeypatch.setattr(portable, "_most_terminals", lambda: portable.SPARE_TERMINALS)
    with pytest.raises(Unavailable, match=r"kern\.tty\.ptmx_max"):
        portable.Portable().check_spare_terminals()


def test_the_table_of_calls_is_the_kernels_whatever_uname_says(tmp_path, monkeypatch):
    calls = procfs.CALLS
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "", "", "", "emulated")))
    assert procfs.kernel_calls() == calls != {}
    (own := tmp_path / "syscall").write_text("63 0x3 0x7f 0x100\n")
    assert procfs.kernel_calls(str(own))[76] == "readv"
    own.write_text("3 0x3 0x7f 0x100\n")
    assert procfs.kernel_calls(str(own)) == procfs.kernel_calls(str(tmp_path / "none")) == {}
