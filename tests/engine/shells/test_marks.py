"""Marks and `prompt` stand up to what people do in rc files and at the prompt."""

import pytest

from tests.support.shells import FISHES, SHELLS, spelled

PROMPT, GUESSED_PROMPT = ("prompt", False), ("prompt", True)
FAIL = "sh -c 'exit 7'"

HABITS = [
    ("bash", "PROMPT_COMMAND='history -a; false'"),
    ("bash", "export PROMPT_COMMAND=true PS1='> '"),
    ("bash", "PROMPT_COMMAND=(true true)"),
    ("bash", "PROMPT_COMMAND+=(false)"),
    ("bash", "unset PROMPT_COMMAND"),
    ("bash", "unset PS0 PS1; set -u"),
    ("bash", "set -x"),
    ("bash", 'PROMPT_COMMAND=(true "${PROMPT_COMMAND[@]}")'),
    ("bash", "readonly PROMPT_COMMAND=true"),
    ("bash", "set -a -C -o vi"),
    ("bash", "set -o posix"),
    ("bash", "set +o emacs"),
    ("bash", "shopt -u promptvars; IFS=x"),
    ("bash", "trap true DEBUG; trap true ERR"),
    ("bash", "alias printf=false builtin=false eval=false; PATH=/usr/bin"),
    ("zsh", "precmd() { false }; PS1='> '"),
    ("zsh", "precmd_functions=() preexec_functions=()"),
    ("zsh", "unset precmd_functions preexec_functions; setopt no_unset"),
    ("zsh", "precmd() { : ${missing?} }"),
    ("zsh", "setopt ksh_arrays sh_word_split rc_quotes no_clobber warn_create_global"),
    ("zsh", "emulate sh"),
    ("zsh", "set -x"),
    ("zsh", "bindkey -v"),
    ("zsh", "unsetopt zle"),
    ("zsh", "alias printf=false eval=false"),
    *[(fish, "function fish_prompt; false; end") for fish in FISHES],
    *[(fish, "fish_vi_key_bindings") for fish in FISHES],
    ("dash", "set -u -C"),
    ("dash", "set -x"),
    ("dash", "alias printf=false eval=false"),
]


def test_a_typed_command_is_marked_with_its_status(start, name):
    shell = start(name)
    assert shell.settle() == PROMPT
    assert shell.marks == ["D;0"]
    assert shell.type(FAIL) == (["D;7"] if name == "dash" else ["C", "D;7"], PROMPT)
    assert shell.type("")[1] == PROMPT
    shell.send("half a line")
    assert shell.settle() == PROMPT
    shell.send("\x03")
    assert shell.settle() == PROMPT


@pytest.mark.parametrize(("name", "habit"), HABITS)
@pytest.mark.parametrize("where", ["rc", "prompt"])
def test_marks_survive(start, name, habit, where):
    shell = start(name, habit if where == "rc" else "")
    if where == "prompt":
        assert shell.type(habit)[1].state == "prompt"
    marks, verdict = shell.type(FAIL)
    assert (marks[-1], verdict) == ("D;7", PROMPT)
    text, status = shell.run('echo "it\'s"; ' + FAIL)
    assert status == 7
    assert text == "it's\n" or (habit == "set -x" and "__strix" not in text)


@pytest.mark.parametrize("name", ["bash", "zsh", "dash"])
def test_errexit_in_an_rc_file_ends_nothing_early(start, name):
    rc = "set -eu\n[ -n '' ] && echo never"
    assert start(name, rc).run("echo on") == ("on\n", 0)
    assert start(name, rc, command="echo on").finish() == ("on\n", 0)
    kept = start(name, rc, command="echo on", keep_open=True)
    assert kept.settle() == PROMPT
    assert kept.last_result() == ("on\n", 0)


@pytest.mark.parametrize("rc", ["if (", "return 3", "no-such-program"])
def test_a_broken_rc_file_still_gives_a_marked_shell(start, name, rc):
    shell = start(name, rc, command="echo on", keep_open=True)
    assert shell.settle() == PROMPT
    assert shell.last_result() == ("on\n", 0)


def test_an_rc_file_that_asks_needs_input_before_the_first_mark(start, name):
    shell = start(name, "read answer")
    assert shell.settle().state == "needs_input"
    assert shell.marks == []
    assert shell.type("yes") == (["D;0"], PROMPT)
    assert shell.run("echo $answer") == ("yes\n", 0)


def test_ctrl_c_in_a_slow_rc_file_gives_a_usable_prompt(start, name):
    shell = start(name, "sleep 99")
    shell.until(lambda: shell.verdict() and shell.probe.foreground == "sleep")
    shell.send("\x03")
    assert shell.settle().state == "prompt"
    assert shell.run("echo on") == ("on\n", 0)


@pytest.mark.parametrize("name", ["bash", "zsh", *FISHES])
def test_the_prompt_and_the_last_status_are_the_users(start, name):
    shell = start(name, spelled(name, "PS1='mine> '", "function fish_prompt; echo 'mine> '; end"))
    shell.type(FAIL)
    shell.type(spelled(name, 'echo "<$?$PS1>"', 'echo -n "<$status"; echo (fish_prompt)">"'))
    assert b"<7mine> >" in shell.output


@pytest.mark.parametrize("name", ["bash", "zsh", "dash"])
def test_marks_reach_the_terminal_when_output_is_redirected(start, name):
    shell = start(name)
    shell.type("exec >log")
    assert shell.type(FAIL)[0][-1] == "D;7"
    assert shell.run("echo logged") == ("", 0)


def test_zsh_reads_the_users_zdotdir(start, tmp_path):
    (tmp_path / "given").mkdir()
    (tmp_path / "chosen").mkdir()
    (tmp_path / "given/.zshenv").write_text("export ZDOTDIR=~/chosen; first=env")
    (tmp_path / "chosen/.zshrc").write_text("second=rc")
    shell = start("zsh", env={"ZDOTDIR": str(tmp_path / "given")})
    assert shell.run("echo $first $second $ZDOTDIR") == (f"env rc {tmp_path}/chosen\n", 0)
    assert shell.verdict() == PROMPT


@pytest.mark.parametrize(
    ("name", "line"),
    [
        *[(name, "exec bash --norc") for name in SHELLS],
        ("bash", "exec zsh -f"),
        ("bash", "exec dash"),
        ("bash", "exec fish --no-config"),
        ("zsh", "exec zsh -f"),
        ("bash", "bash --norc"),
    ],
)
@pytest.mark.parametrize("where", ["rc", "prompt"])
def test_another_shells_prompt_is_a_guess_and_takes_commands(start, name, line, where):
    shell = start(name, line if where == "rc" else "")
    assert (shell.settle() if where == "rc" else shell.type(line)[1]) == GUESSED_PROMPT
    assert shell.run("echo on; " + FAIL) == ("on\n", 7)
    assert shell.type("head -n 1")[1].state == "needs_input"


@pytest.mark.parametrize(
    ("name", "rc", "line"),
    [("bash", "unset PROMPT_COMMAND; readonly PROMPT_COMMAND", "true"), ("dash", "", "PS1='> '")],
)
def test_a_prompt_that_cannot_be_marked_is_a_guess(start, name, rc, line):
    shell = start(name, rc)
    assert shell.type(line)[1] == GUESSED_PROMPT
    assert shell.run(FAIL) == ("", 7)


def test_an_unfinished_line_needs_input(start, name):
    shell = start(name)
    assert shell.type("echo 'open")[1].state == "needs_input"
    assert shell.type("shut'")[1] == PROMPT


@pytest.mark.parametrize(
    ("name", "line"),
    [
        *[(name, "read x") for name in SHELLS],
        *[("bash", f"read {flag} x") for flag in ("-s", "-n 1", "-t 99")],
        ("bash", "select x in a b; do break; done"),
        ("zsh", "read -q x"),
        ("zsh", "x=; vared x"),
    ],
)
def test_a_shells_own_question_is_not_its_prompt(start, name, line):
    assert start(name).type(line)[1].state == "needs_input"
