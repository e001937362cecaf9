"""A shell has what a login gives it, and its history and hooks stay the user's."""

import pytest

from strixcore.engine.shells import launch
from tests.support.shells import spelled

PROFILES = {"bash": ".bash_profile", "zsh": ".zprofile", "dash": ".profile"}
OLD_HISTORY = "".join(f"echo {number}\n" for number in range(5000))
KEEPS_HISTORY = {
    "bash": ("", ".bash_history"),
    "zsh": ("HISTFILE=~/history HISTSIZE=99 SAVEHIST=99; setopt inc_append_history", "history"),
    "fish": ("", ".local/share/fish/fish_history"),
}
# As bash-preexec: the last prompt hook raises a flag, and the DEBUG trap lowers it and tells the
# hooks of the history's last line, unless output is redirected.
PREEXEC = """
on_debug() {
    [[ -t 1 && -n $armed ]] || return 0
    armed=
    local hook this_command=$(history 1 | sed 's/^ *[0-9]* *//')
    for hook in "${preexec_functions[@]}"; do "$hook" "$this_command"; done
}
hear() { echo "$1" >>~/heard; }
preexec_functions+=(hear) PROMPT_COMMAND=armed=1
trap on_debug DEBUG
"""
HOOKS = {"bash": PREEXEC, "zsh": "preexec() { echo $1 >>~/heard }"}


def leave(shell):
    assert shell.type("exit").reason == "exited"


def test_the_profile_and_the_rc_file_are_each_read_once(ready, machine, tmp_path, name):
    profile = "echo profile >>~/read; alias early='echo early'; umask 077"
    rc = "echo rc >>~/read; alias late='echo late'"
    if name in PROFILES:
        (tmp_path / PROFILES[name]).write_text(profile)
    else:
        rc = f"if status is-login; {profile}; end; {rc}"
    shell = ready(name, rc, on=machine)
    assert shell.run("early; late; sh -c umask") == ("early\nlate\n0077\n", 0)
    assert (tmp_path / "read").read_text() == "profile\nrc\n"


@pytest.mark.parametrize("way", [". ~/.bashrc", 'load() { source "$1"; }; load ~/link'])
def test_an_rc_file_that_the_profile_reads_is_not_read_again(ready, tmp_path, way):
    (tmp_path / "link").symlink_to(".bashrc")
    (tmp_path / ".profile").write_text(f": kept; echo $_ >~/read\n{way}\necho after >>~/read")
    shell = ready("bash", "shopt -q login_shell && echo rc >>~/read")
    assert (tmp_path / "read").read_text() == "kept\nrc\nafter\n"
    assert shell.run("trap -p DEBUG; shopt -qo functrace || shopt -qo posix") == ("", 1)


def test_dash_reads_the_rc_file_that_its_profile_names(ready, tmp_path):
    (tmp_path / ".profile").write_text("export ENV=~/chosen")
    (tmp_path / "chosen").write_text("alias greet='echo hello'")
    assert ready("dash").type("greet; (exit 4)").exit_code == 4


@pytest.mark.parametrize("rc", ["", "HISTSIZE=1000 HISTFILESIZE=2000"])
def test_the_history_keeps_the_size_that_the_profile_gives_it(ready, tmp_path, rc):
    (tmp_path / ".bash_profile").write_text("HISTSIZE=100000 HISTFILESIZE=100000")
    (history := tmp_path / ".bash_history").write_text(OLD_HISTORY)
    leave(ready("bash", rc))
    assert history.read_text() == OLD_HISTORY + "exit\n"


def test_forced_variables_beat_the_start_up_files(start, monkeypatch, name):
    prepare = launch.prepare_shell
    forced = {"A": "it's\n$mine", "PATH": "/usr/bin:/x y", "EMPTY": "", "UID": "7", "a-b": "c"}
    monkeypatch.setattr(launch, "prepare_shell", lambda *given: prepare(*given, forced=forced))
    rc = spelled(name, "export A=rc EMPTY=rc PATH=/bin", "set -gx A rc; set -gx PATH /bin")
    command, wanted = "printenv A PATH EMPTY; env | grep STRIX_", "it's\n$mine\n/usr/bin:/x y\n\n"
    assert start(name, rc).run(command) == (wanted, 1)
    assert start(name, rc, command=command).finish() == (wanted, 1)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *[(name, "") for name in KEEPS_HISTORY],
        ("bash", "HISTCONTROL=ignoreboth"),
        ("bash", "PROMPT_COMMAND='history -a'"),
        ("bash", "trap 'history -a' DEBUG"),
        ("bash", "[[ -n $INNER ]] || INNER=1 exec bash"),
        ("zsh", "[[ -n $INNER ]] || INNER=1 exec zsh"),
    ],
)
def test_the_history_has_what_was_typed_and_no_line_of_ours(ready, tmp_path, name, more):
    rc, file = KEEPS_HISTORY[name]
    shell = ready(name, f"{rc}\n{more}")
    shell.type("echo one")
    assert [shell.run("echo run") for _ in range(3)] == [("run\n", 0)] * 3
    shell.type("echo two")
    leave(shell)
    lines = (tmp_path / file).read_text().replace("- cmd: ", "").splitlines()
    assert [line for line in lines if "when:" not in line] == ["echo one", "echo two", "exit"]


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_the_up_arrow_finds_what_was_typed(ready, name):
    shell = ready(name, "bindkey -e" * (name == "zsh"))
    shell.type("(exit 6)")
    shell.run("true")
    shell.session.send(keys=["up", "enter"])
    assert shell.wait().exit_code == 6


@pytest.mark.parametrize("name", HOOKS)
def test_preexec_hooks_hear_each_command_once(ready, tmp_path, name):
    shell = ready(name, "HISTCONTROL=ignorespace\n" + HOOKS[name])
    shell.type("echo one")
    assert shell.run("echo run; false") == ("run\n", 1)
    assert shell.type("true; (exit 3)").exit_code == 3
    assert (tmp_path / "heard").read_text() == "echo one\necho run; false\ntrue; (exit 3)\n"


def test_a_debug_trap_does_not_hear_our_prompt_hook(ready, tmp_path):
    shell = ready("bash", "trap 'echo \"$BASH_COMMAND\" >>~/heard' DEBUG")
    (tmp_path / "heard").write_text("")
    assert [shell.type(line).exit_code for line in ("true", "false")] == [0, 1]
    assert (tmp_path / "heard").read_text() == "true\nfalse\n"


def test_a_commands_status_stands_when_the_prompt_hooks_run_again(start):
    # ble.sh runs them once as it attaches, and again for its own first prompt.
    again = 'eval "${PROMPT_COMMAND[7843]}"; unset "PROMPT_COMMAND[9000]"'
    rc = f"PROMPT_COMMAND[9000]='{again}'"
    shell = start("bash", rc, command="(exit 5)", keep_open=True)
    assert shell.settle() == ("prompt", False)
    assert shell.marks == ["S", "E;5", "D;5", "D;5"]
    assert shell.type("true")[0] == ["C", "D;0"]


def test_no_alias_or_function_changes_a_run(ready, tmp_path, name):
    words = {
        "bash": "cd printf eval source . type history unset",
        "zsh": "cd printf eval source . type export command",
        "dash": "cd printf type",
    }.get(name, "cd printf source")
    define = spelled(name, "{}() {{ echo taken; }}\n", "function {}; echo taken; end\n")
    rc = "".join(map(define.format, words.split()))
    if name in PROFILES:
        rc += "".join(f"alias {word}='echo taken'\n" for word in (*words.split(), ".", "builtin"))
    rc += "alias -g S='| cat' A='| cat'\n" * (name == "zsh") + "export CDPATH=/usr"
    shell = ready(name, rc)
    assert shell.run("pwd; printenv 'A'", cwd="/etc", env={"A": "b"}) == ("/etc\nb\n", 0)
    for missing in ("/no/such/folder", "share"):
        text, status = shell.run(f"touch {tmp_path}/ran", cwd=missing)
        assert status != 0
        assert missing in text
    assert not (tmp_path / "ran").exists()


def test_a_runs_variables_do_not_last_in_a_posix_zsh(ready):
    shell = ready("zsh", "setopt posix_builtins")
    assert shell.run("printenv A", env={"A": "b"}) == ("b\n", 0)
    assert shell.run("printenv A") == ("", 1)
