"""Ways in which reading a terminal goes wrong, each on a real one."""

import pytest

from tests.support.conditions import eventually, need

SHELLS = ["bash", "zsh", "fish", "dash"]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [(r"\342\202", r"\254", "€"), (r"\033[3", "1mred", "red"), (r"\033]0;ti", r"tle\007x", "x")],
)
def test_a_read_in_the_middle_of_a_character_or_escape_loses_nothing(machine, first, second, text):
    session = machine.spawn(f"stty -echo; printf 'a{first}'; read; printf '{second}'")
    early = session.wait(timeout=30)
    assert (early.reason, early.text) == ("needs_input", "a")
    session.send(submit=True)
    assert session.wait(idle=30).text == session.text(early.next_cursor) == text


def test_progress_bars_leave_only_their_last_state(machine):
    one_line = r"printf '\r%d%%' $(seq 9999); echo"
    two_lines = (
        r"printf 'a\nb\n'; for n in $(seq 300); do printf '\e[2A\e[Ka %d\n\e[Kb %d\n' $n $n; done"
    )
    assert machine.run(f"{one_line}; {two_lines}")["text"] == "9999%\na 300\nb 300\n"


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("padding", [0, 150], ids=["short", "wrapped"])
def test_a_pattern_waits_for_the_output_and_not_the_echo(local, shell, padding):
    # Without this folder, fish first spends a minute on the manual pages.
    (local.folder / "fish/generated_completions").mkdir(parents=True)
    folders = dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME"), str(local.folder))
    session = local.shell(need(shell), cols=50, env=folders)
    session.send(f"head -n1 >/dev/null; true {'x' * padding}; echo DONE", submit=True)
    assert session.wait(timeout=30).reason == "needs_input"
    asked = {"uuid": session.uuid, "pattern": "DONE"}
    assert local.call("sessions_wait", **asked, timeoutMs=50)["reason"] == "timeout"
    start = session.view().input_cursor
    assert local.call("sessions_send_input", **asked, submit=True)["reason"] == "matched"
    assert "\nDONE\n" in session.text(start)


@pytest.mark.parametrize(
    ("query", "last", "answer"),
    [
        (r"\e[3;7H\e[6n", "R", "[3;7"),
        (r"\e[c", "c", "[?62;22"),
        (r"\e]10;?\a", r"$'\a'", "]10;rgb:e5e5/e5e5/e5e5"),
        (r"\e]11;?\a", r"$'\a'", "]11;rgb:0000/0000/0000"),
    ],
)
def test_queries_are_answered_with_nobody_attached(machine, query, last, answer):
    asking = f"stty -echo; printf '{query}'; read -rd {last} reply; echo \"${{reply:1}}\" > reply"
    session = machine.spawn(asking)
    eventually(lambda: session.view().exited)
    assert (machine.folder / "reply").read_text() == f"{answer}\n"


def test_no_query_is_answered_twice_or_missed_across_a_restart(sandbox):
    with sandbox.library() as hub:
        later = r"until [ -e go ]; do sleep .02; done; printf '\e[5n'; touch asked"
        command = rf"stty -echo; printf '\e[6n'; read -rdR; echo up; {later}; cat -v"
        session = hub.spawn(command, cwd=sandbox.home)
        session.wait("up", timeout=30)
        sandbox.kill()
        (sandbox.home / "go").touch()
        eventually((sandbox.home / "asked").exists)
        session.screen()
        session.send(submit=True)
        assert session.wait("\n", timeout=30).text == "^[[0n\n"


@pytest.mark.parametrize(("mode", "sent"), [("h", "^[OA"), ("h\\e[?1l", "^[[A")])
def test_cursor_keys_follow_the_programs_mode(machine, mode, sent):
    session = machine.spawn(rf"stty -echo; printf '\e[?1{mode}'; cat -v")
    session.wait(timeout=30)
    session.send(keys=["up"], submit=True)
    assert session.wait("\n", timeout=30).text == f"{sent}\n"


def test_with_echo_off_an_answer_that_repeats_the_input_matches(machine):
    session = machine.spawn("stty -echo; cat")
    session.wait(timeout=30)
    session.send("hello", submit=True)
    assert session.wait("hello", timeout=10).reason == "matched"
