"""`sessions_run` in a shell that is already there, and waits on commands that are typed."""

import subprocess
import sys

import pytest

from strixcore.errors import BadRequest
from tests.support.conditions import eventually, need
from tests.support.shells import FISHES, SHELLS, spelled

FAIL = "sh -c 'exit 7'"
GETPASS = f"{sys.executable} -ISc 'import getpass; print(len(getpass.getpass()))'"

HABITS = [
    ("bash", "PROMPT_COMMAND='history -a; false'"),
    ("bash", "unset PROMPT_COMMAND PS0"),
    ("bash", "PROMPT_COMMAND='sleep 0.1; PS1=\"$(date)\\n> \"'"),
    ("bash", "hook() { PS0=; PS1='> '; }; trap hook DEBUG"),
    ("bash", "PROMPT_COMMAND='printf \"\\e]133;D;9\\a\\e]0;title\\a\\e]133;A\\a\"'"),
    ("bash", "PROMPT_COMMAND='printf \"\\e[6n\"; read -rsdR row'"),
    ("zsh", "precmd_functions=() preexec_functions=()"),
    ("zsh", "emulate sh"),
    ("zsh", "setopt correct_all; precmd() { sleep 0.1 }"),
    (
        "zsh",
        "later() { zle -F $1; zle reset-prompt }; precmd() { exec {fd}< <(:); zle -F $fd later }",
    ),
    ("zsh", "TMOUT=1; TRAPALRM() { zle reset-prompt }"),
    ("fish", "function fish_prompt; sleep 0.1; echo '> '; false; end"),
    *[(fish, "set -g fish_transient_prompt 1") for fish in FISHES],
]


@pytest.fixture
def repository(tmp_path):
    """Its log is longer than a screen."""

    def git(*arguments):
        subprocess.run([need("git"), *arguments], cwd=tmp_path, check=True, capture_output=True)

    git("init")
    for key, value in {"user.name": "A", "user.email": "a@example.com"}.items():
        git("config", key, value)
    git("config", "core.editor", need("vim"))
    git("config", "core.pager", need("less"))
    git("commit", "--allow-empty", "-m", "\n".join(f"line {n}" for n in range(100)))


def test_the_folder_and_variables_last(spawn, name):
    shell = spawn(name)
    assert (
        shell.run(spelled(name, "cd /usr; v=1; export E=2", "cd /usr; set v 1; export E=2"))[1] == 0
    )
    assert shell.run('echo "$PWD $v a!b"; printenv E; ' + FAIL) == ("/usr 1 a!b\n2\n", 7)
    assert shell.run("printenv A PAGER", env={"A": "a", "PAGER": "mine"}) == ("a\nmine\n", 0)
    assert shell.run("pwd; printenv A", cwd="/etc") == ("/etc\n", 1)


def test_a_typed_commands_status_is_right_in_every_dialect(ready, name):
    shell = ready(name)
    for line, status in ((FAIL, 7), ("true", 0), ("no-such-program", 127), ("false | true", 0)):
        waited = shell.type(line)
        assert (waited.reason, waited.exit_code, waited.guessed) == ("prompt", status, False)


def test_a_busy_shell_is_refused_and_nothing_is_typed(spawn, machine, tmp_path):
    shell = spawn("bash", on=machine)
    assert shell.result("sleep 99", timeoutMs=0)["state"] == "running"
    eventually(lambda: shell.is_running("sleep"))
    with pytest.raises(BadRequest, match="sleep is running"):
        shell.run("touch ran")
    assert shell.press("ctrl-c").exit_code == 130
    assert shell.result("head -n 1")["state"] == "needs_input"
    with pytest.raises(BadRequest, match="head is waiting for input"):
        shell.run("touch ran")
    assert shell.type("line").exit_code == 0
    assert not (tmp_path / "ran").exists()


def test_read_gets_only_what_is_sent(spawn, name):
    shell = spawn(name)
    asked = shell.result("read x")
    assert (asked["state"], asked["exitCode"]) == ("needs_input", None)
    assert shell.type("answer").exit_code == 0
    assert shell.run("echo $x") == ("answer\n", 0)


def test_exit_ends_the_shell_with_its_status(spawn, name):
    result = spawn(name).result("exit 3")
    # In fish it ends only the file that the command is read from.
    assert (result["state"], result["exitCode"]) == (spelled(name, "exited", "prompt"), 3)


@pytest.mark.usefixtures("repository")
def test_a_run_has_no_pager_and_what_is_typed_has_one(spawn, name):
    shell = spawn(name, env={"LESS": "R"})
    text, status = shell.run("git log")
    assert (status, "line 99" in text) == (0, True)
    assert shell.type("git log").reason == "needs_input"
    assert shell.session.view().foreground == "less"
    shell.session.send("q")
    assert shell.wait().reason == "prompt"


@pytest.mark.usefixtures("repository")
def test_a_run_in_a_new_terminal_skips_the_pager_and_stops_at_an_editor(machine):
    assert "line 99" in machine.run("git log")["text"]
    asked = machine.run("git commit --allow-empty")
    assert asked["state"] == "needs_input"
    assert machine.call("sessions_get", uuid=asked["uuid"])["foreground"] == "vim"


def test_a_password_is_asked_for_and_stored_nowhere(spawn, machine):
    shell = spawn("bash", on=machine)
    asked = shell.result(GETPASS)
    assert (asked["state"], asked["text"].strip()) == ("needs_input", "Password:")
    assert "\n13\n" in shell.type("correct-horse").text
    for home in {machine.hub.strix_home, machine.box.strix_home}:
        found = subprocess.run(["grep", "-rlD", "skip", "correct-horse", home], capture_output=True)
        assert found.stdout == b""


def test_a_busy_job_from_an_rc_file_does_not_hide_the_prompt(ready, name):
    assert ready(name, "nice sha256sum /dev/zero &").run("echo on") == ("on\n", 0)


def test_a_question_that_is_only_printed_is_no_alarm(spawn, name):
    shell = spawn(name)
    shell.result("printf 'Continue? '; sleep 99", timeoutMs=0)
    eventually(lambda: shell.is_running("sleep"))
    waited = shell.session.wait(timeout=0.5)
    assert (waited.reason, waited.state) == ("timeout", "running")


@pytest.mark.parametrize("reader", ["{}", "cat | {}", "script -qc '{}' /dev/null"])
def test_needs_input_comes_only_after_the_answer_to_the_last_input(spawn, reader):
    need("script")
    shell = spawn("dash", command=reader.format("sed -u s/in/out/"))
    assert shell.wait().reason == "needs_input"
    for turn in range(200 if reader == "{}" else 15):
        waited = shell.type(f"in{turn}")
        assert (waited.reason, f"out{turn}\n" in waited.text) == ("needs_input", True), waited


@pytest.mark.parametrize(("name", "habit"), HABITS)
def test_exit_codes_stand_up_to_a_prompts_habits(ready, name, habit):
    shell = ready(name, habit)
    assert shell.run("echo on; " + FAIL) == ("on\n", 7)
    for _ in range(2):
        waited = shell.type(FAIL)
        assert (waited.reason, waited.exit_code) == ("prompt", 7)


def test_variables_for_one_run_do_not_last_in_posix_mode(ready):
    shell = ready("bash", "set -o posix")
    assert shell.run("printenv A", env={"A": "a"}) == ("a\n", 0)
    assert shell.type("printenv A GIT_PAGER | grep .").exit_code == 1


@pytest.mark.parametrize("name", ["bash", "zsh", "dash"])
def test_errexit_ends_the_shell_as_if_the_command_had_been_typed(ready, name):
    shell = ready(name, "set -eu")
    assert shell.run("false || echo on") == ("on\n", 0)
    result = shell.result(FAIL)
    assert (result["state"], result["exitCode"]) == ("exited", 7)


@pytest.mark.parametrize("name", SHELLS)
@pytest.mark.parametrize("other", ["bash --norc", "exec bash --norc"])
def test_a_run_that_starts_another_shell_says_so(spawn, name, other):
    shell = spawn(name)
    result = shell.result(other)
    assert (result["state"], result["exitCode"], result["guessed"]) == ("prompt", None, True)
    assert "another shell" in result["hint"]
    typed = shell.type(FAIL)
    assert (typed.reason, typed.exit_code, typed.guessed) == ("prompt", None, True)
    assert shell.run("echo on; " + FAIL) == ("on\n", 7)
    left = shell.type("exit 5")
    assert (left.reason, left.exit_code) == ("exited" if "exec" in other else "prompt", 5)


def test_a_shell_behind_a_relay_is_told_from_its_question(ready):
    shell = ready("bash")
    assert shell.result(f"{need('script')} -qc 'bash --norc' /dev/null")["state"] == "prompt"
    assert shell.result("read x")["state"] == "needs_input"
    assert shell.type("answer").reason == "prompt"
    assert shell.run("echo $x") == ("answer\n", 0)


@pytest.mark.parametrize(
    ("name", "rc"),
    [("bash", "set -o vi"), ("zsh", "bindkey -v"), *[(f, "fish_vi_key_bindings") for f in FISHES]],
)
def test_a_run_gets_past_vi_command_mode(ready, name, rc):
    shell = ready(name, rc)
    shell.session.send("echo half\x1b")
    shell.session.send("0")
    assert shell.run("echo whole") == ("whole\n", 0)


def test_a_shell_that_is_the_exec_cmd_takes_runs(ready, name):
    shell = ready(name, command="bash --norc")
    assert shell.run("echo on; " + FAIL) == ("on\n", 7)


def test_ctrl_c_on_an_unfinished_line_frees_the_shell(ready, name):
    shell = ready(name)
    assert shell.type("echo 'open").reason == "needs_input"
    assert shell.press("ctrl-c").reason == "prompt"
    assert shell.run("echo on") == ("on\n", 0)


def test_a_run_can_be_suspended_and_its_background_jobs_outlive_ctrl_c(spawn, name):
    shell = spawn(name)
    shell.run("sleep 99 &")
    assert shell.result("head -n 1")["state"] == "needs_input"
    assert shell.press("ctrl-c").exit_code == 130
    assert shell.result("cat")["state"] == "needs_input"
    assert shell.press("ctrl-z").reason == "prompt"
    jobs = shell.run("jobs")[0]
    assert "sleep 99" in jobs
    assert "cat" in jobs


def test_a_shell_that_does_not_take_the_command_is_an_error(ready):
    result = ready("bash", "enable -n .").result("echo never")
    assert result["exitCode"] is None
    assert "not_started" in result["error"]


def test_a_background_job_that_prints_does_not_hide_the_prompt(spawn):
    shell = spawn("bash")
    shell.run("while :; do echo tick; done &")
    assert shell.run(FAIL, maxChars=0)[1] == 7
    assert shell.type(FAIL).exit_code == 7
