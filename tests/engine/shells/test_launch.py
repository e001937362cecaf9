"""Commands reach real shells unchanged."""

import os
import subprocess

import pytest

from strixcore.engine.shells.launch import prepare_command, prepare_line
from strixcore.errors import BadRequest
from tests.support.shells import FISHES, furnish, shell_path, spelled

RC = "alias greet='echo hello'"
AWKWARD = "greet \"a!b\" 'it'\\''s' '@RUN@ é\t#'\n\necho two # three"
AWKWARD_OUTPUT = "hello a!b it's @RUN@ é\t#\ntwo\n"
LONG = "printf %s '" + "x" * 200_000 + "' | wc -c"


def asleep(shell):
    shell.until(lambda: shell.verdict() and shell.probe.foreground == "sleep")


def test_a_command_has_the_aliases_and_ends_the_shell_with_its_status(start, name):
    text, status = start(name, RC, command=AWKWARD + "\nsh -c 'exit 7'").finish()
    assert (text, status) == (AWKWARD_OUTPUT, 7)


def test_a_command_may_exit_or_be_longer_than_an_argument(start, name):
    assert start(name, command="exit 3").finish() == ("", 3)
    assert start(name, command=LONG).finish() == ("200000\n", 0)


@pytest.mark.parametrize("command", ["echo (", "-x"])
def test_a_bad_command_ends_the_shell(start, name, command):
    text, status = start(name, command=command).finish()
    assert status not in (0, None)
    assert text


@pytest.mark.parametrize("command", ["sleep 99", "sleep 99; sleep 98", "nap"])
def test_ctrl_c_ends_a_command_and_its_shell(start, name, command):
    shell = start(name, "alias nap='sleep 99; sleep 98'", command=command)
    asleep(shell)
    shell.send("\x03")
    assert shell.finish()[1] == 130


@pytest.mark.parametrize(
    ("name", "rc"),
    [
        ("bash", "PROMPT_COMMAND='echo noise; export TOOL=1'"),
        ("zsh", "hook() { echo noise; export TOOL=1 }; precmd_functions=(hook)"),
        *[
            (fish, "function hook -e fish_prompt; echo noise; set -gx TOOL 1; end")
            for fish in FISHES
        ],
    ],
)
def test_a_command_sees_what_prompt_hooks_export(start, name, rc):
    assert start(name, rc, command="printenv TOOL").finish() == ("1\n", 0)


def test_a_commands_shell_dies_of_sigterm(start, name):
    command = spelled(name, "kill $$; sleep 99", "kill $fish_pid; sleep 99")
    assert start(name, command=command).finish()[1] == 143


def test_a_kept_shell_runs_its_command_once_and_keeps_its_effects(start, name):
    assign = spelled(name, "v=kept" if name == "dash" else "typeset v=kept", "set v kept")
    command = f"{AWKWARD}\ncd /usr; {assign}; sh -c 'exit 7'"
    shell = start(name, RC, command=command, keep_open=True)
    assert shell.settle() == ("prompt", False)
    assert shell.marks == ["S", "E;7", "D;7"]
    assert shell.last_result() == (AWKWARD_OUTPUT, 7)
    assert shell.run("echo $PWD $v") == ("/usr kept\n", 0)
    assert shell.marks.count("S") == 2


def test_a_kept_shell_outlives_ctrl_c_and_a_syntax_error(start, name):
    shell = start(name, command="sleep 99", keep_open=True)
    asleep(shell)
    shell.send("\x03")
    assert shell.settle() == ("prompt", False)
    assert shell.marks[-1] == "D;130"
    assert shell.run("echo on") == ("on\n", 0)
    broken = start(name, command="echo (", keep_open=True)
    assert broken.settle() == ("prompt", False)
    assert broken.last_result()[1] != 0


def test_a_kept_shells_command_can_be_suspended_and_resumed(start, name):
    shell = start(name, command="head -n 1", keep_open=True)
    assert shell.settle().state == "needs_input"
    shell.send("\x1a")
    shell.until(lambda: shell.verdict().state == "prompt")
    assert shell.type("fg")[1].state == "needs_input"
    assert shell.type("line")[0][-1] == "D;0"


def test_a_line_runs_in_that_very_shell(start, name):
    shell = start(name, RC)
    assert shell.run(AWKWARD) == (AWKWARD_OUTPUT, 0)
    assert shell.run(LONG) == ("200000\n", 0)
    assert shell.run(spelled(name, "cd /usr; v=1", "cd /usr; set v 1") + "; false") == ("", 1)
    assert shell.marks[-2:] == ["E;1", "D;1"]
    assert shell.run("echo $PWD $v") == ("/usr 1\n", 0)
    assert shell.run("pwd; printenv A", cwd="/etc", env={"A": "'b' $c"}) == ("/etc\n'b' $c\n", 0)
    assert shell.run("pwd; printenv A") == ("/etc\n", 1)
    assert shell.run("") == ("", 0)
    assert shell.run("# nothing") == ("", 0)


def test_a_line_that_fails_leaves_the_shell_usable(start, name):
    shell = start(name)
    for command in ("echo (", "echo 'open", "-x", "no-such-program"):
        assert shell.run(command)[1] != 0
    text, status = shell.run("echo ran", cwd="/no/such/folder")
    assert "ran" not in text
    assert status != 0
    shell.start("sleep 99")
    asleep(shell)
    shell.send("\x03")
    assert shell.settle() == ("prompt", False)
    assert shell.marks[-1] == "D;130"


def test_a_line_replaces_what_was_half_typed(start, name):
    shell = start(name)
    shell.settle()
    shell.send("echo half\x02\x02")
    assert shell.run("echo whole") == ("whole\n", 0)


def test_a_line_that_reads_gets_only_what_is_sent(start, name):
    shell = start(name)
    shell.start("read x")
    assert shell.settle().state == "needs_input"
    assert shell.type("answer")[0][-2:] == ["E;0", "D;0"]
    assert shell.run("echo $x") == ("answer\n", 0)


def test_programs_see_none_of_our_variables(start, name, tmp_path):
    text, _ = start(name).run("env")
    assert "STRIX_" not in text
    assert "ZDOTDIR" not in text
    assert f"ENV={tmp_path}/.shrc\n" in text


@pytest.mark.parametrize(
    ("command", "output"), [("echo 'a!b'", "a!b\n"), (LONG, "200000\n")], ids=len
)
def test_a_plain_command_may_have_any_length(tmp_path, name, command, output):
    env = {"PATH": os.environ["PATH"], **furnish(tmp_path, name)}
    argv, env, marked, *_ = prepare_command(tmp_path / "session", shell_path(name), env, command)
    assert subprocess.check_output(argv, env=env, text=True) == output
    assert not marked


def test_what_no_shell_can_take_is_refused(tmp_path):
    with pytest.raises(BadRequest, match="NUL"):
        prepare_command(tmp_path, "bash", {}, "echo \0")
    with pytest.raises(BadRequest, match="Unicode"):
        prepare_line(tmp_path, "bash", "n", "echo \ud800", None, {})
    with pytest.raises(BadRequest, match="variable named 'a b'"):
        prepare_line(tmp_path, "bash", "n", "true", None, {"a b": "c"})
