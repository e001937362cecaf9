"""The environment comes from the user's start-up files, and not from the daemon's launcher."""

import os
import pwd
from unittest import mock

import pytest

from strix_frontends.runtime.loop import Loop
from strixcore.engine import tasks
from strixcore.engine.shells import login as capturing
from strixcore.engine.shells.attributes import Attributes
from strixcore.engine.shells.environment import Additions, Environments
from strixcore.engine.shells.variables import user_shell
from tests.support.conditions import eventually, is_running
from tests.support.shells import furnish, shell_path, spelled

PROFILES = {"bash": ".profile", "dash": ".profile", "zsh": ".zprofile"}


@pytest.fixture
def run():
    loop = Loop()
    yield loop.run
    loop.close()


@pytest.fixture
def launched(tmp_path):
    """Gives a run's variables, in a daemon that was started on purpose with just these."""

    def launched(**variables):
        with mock.patch.dict(os.environ, {"HOME": str(tmp_path), **variables}, clear=True):
            environments = Environments(tmp_path, Attributes.current(), on_purpose=True)

        async def login(shell):
            return (await environments.for_command(shell, Additions(), pagers=True)).env

        return login

    return launched


def test_it_has_what_the_profile_and_the_rc_file_export(run, launched, tmp_path, name):
    variables = furnish(tmp_path, name, "echo noise; export FROM_RC='a=b\nc'")
    profile = tmp_path / PROFILES.get(name, ".config/fish/conf.d/profile.fish")
    profile.parent.mkdir(exist_ok=True)
    profile.write_text('export PATH="$HOME/bin:$PATH"\n')
    env = run(launched(**variables)(shell_path(name)))
    assert env["FROM_RC"] == "a=b\nc"
    assert env["PATH"].startswith(f"{tmp_path}/bin:")
    assert env["SHELL"] == shell_path(name)
    assert not {"SHLVL", "PWD", "_", "PS1", "STRIX_READING_ENVIRONMENT"} & set(env)


@pytest.mark.parametrize("profile", ["", ". ~/.bashrc"])
def test_the_rc_file_counts_once_whether_or_not_the_profile_reads_it(
    run, launched, tmp_path, profile
):
    (tmp_path / ".profile").write_text(f"umask 027; {profile}")
    (tmp_path / ".bashrc").write_text("export COUNT=$COUNT+$(umask); HISTFILESIZE=1")
    (tmp_path / ".bash_history").write_text("one\ntwo\n")
    env = run(launched()("/bin/bash"))
    assert (env["COUNT"], env.get("HISTFILE")) == ("+0027", None)
    assert (tmp_path / ".bash_history").read_text() == "one\ntwo\n"


def test_a_bare_environment_is_made_whole(run, launched):
    env = run(launched(LC_CTYPE="C.UTF-8", LANG="C")("/bin/bash"))
    assert "/usr/bin" in env["PATH"].split(":")
    assert env["LANG"].endswith("UTF-8")
    assert env["TERM"] == "xterm-256color"
    assert env["USER"] == pwd.getpwuid(os.getuid()).pw_name


def test_the_launchers_own_variables_go_and_the_users_stay(run, launched):
    leftovers = {"CLAUDECODE": "1", "TMUX": "x", "VSCODE_PID": "1", "GIT_EDITOR": "true"}
    kept = {"STRIX_HOME": "/h", "LANG": "de_DE.UTF-8", "PAGER": "most"}
    login = launched(TERM="dumb", PATH="/opt/tool/bin:/usr/bin:/bin", **leftovers, **kept)
    env = run(login("/bin/bash"))
    assert not set(leftovers) & set(env)
    assert kept.items() <= env.items()
    assert env["TERM"] == "xterm-256color"
    assert env["PATH"].split(":").index("/opt/tool/bin") < env["PATH"].split(":").index("/usr/bin")


def test_start_up_files_run_once_and_again_when_they_change(run, launched, tmp_path):
    rc, login = tmp_path / ".bashrc", launched()
    rc.write_text("echo >> ~/runs; export V=1")
    results = run(tasks.gather(login("/bin/bash") for _ in range(5)))
    results[0]["V"] = "a caller's own copy"
    assert run(login("/bin/bash"))["V"] == "1"
    assert (tmp_path / "runs").read_text() == "\n"
    rc.write_text("export V=22")
    assert run(login("/bin/bash"))["V"] == "22"
    (tmp_path / ".profile").write_text("export W=1")
    assert run(login("/bin/bash"))["W"] == "1"
    rc.unlink()
    assert "V" not in run(login("/bin/bash"))


def test_a_change_is_seen_in_a_zdotdir_that_zshenv_chose(run, launched, tmp_path):
    (tmp_path / "z").mkdir()
    (tmp_path / ".zshenv").write_text("export ZDOTDIR=~/z")
    login, zsh = launched(), shell_path("zsh")
    for value in ("1", "22"):
        (tmp_path / "z/.zshrc").write_text(f"export V={value}")
        assert run(login(zsh))["V"] == value


@pytest.mark.parametrize("rc", ["read x", "read x </dev/tty", "exit 1", "exec sh", "set -C"])
def test_an_rc_file_that_asks_or_leaves_costs_only_its_own_exports(run, launched, tmp_path, rc):
    (tmp_path / ".profile").write_text("export FROM_PROFILE=1")
    (tmp_path / ".bashrc").write_text(rc)
    assert run(launched()("/bin/bash"))["FROM_PROFILE"] == "1"


def test_every_file_that_is_sourced_read_or_looked_for_is_followed(run, launched, tmp_path, name):
    posix = """echo >> ~/runs; d=$HOME/it\\'s; . "$d/a b"; [ -f "$d/late" ] && . "$d/late"
    for f in "$HOME"/parts/*; do . "$f"; done; t=$HOME/token; export READ="$(cat "$t")"
    { . ~/quiet; } 2>/dev/null"""
    fish = """echo >> ~/runs; set d $HOME/it\\'s; . "$d/a b"; test -f $d/late; and source $d/late
    for f in ~/parts/*; source $f; end; set t ~/token; export READ=(cat $t); source ~/quiet"""
    login = launched(**furnish(tmp_path, name, spelled(name, posix, fish)))
    edits = {
        "it's/nested": ("NESTED", "export NESTED="),
        "token": ("READ", ""),
        "quiet": ("QUIET", "export QUIET="),
        "parts/1": ("PART", "export PART="),
    }
    for file, (_, text) in edits.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(f"{text}1")
    (tmp_path / "it's/a b").write_text('. "$d/nested"')
    assert run(login(shell_path(name)))["NESTED"] == "1"
    edits |= {"it's/late": ("LATE", "export LATE="), "parts/2": ("MORE", "export MORE=")}
    for file, (variable, text) in edits.items():
        (tmp_path / file).write_text(f"{text}2")
        assert run(login(shell_path(name)))[variable] == "2", file
    runs = (tmp_path / "runs").read_text()
    (tmp_path / "unrelated").touch()
    run(login(shell_path(name)))
    assert (tmp_path / "runs").read_text() == runs


@pytest.mark.parametrize("name", ["bash", "zsh", "dash"])
def test_our_trace_does_not_end_up_in_a_value(run, launched, tmp_path, name):
    variables = furnish(tmp_path, name, 'f() { echo plain; }; export V="$(f 2>&1)"')
    assert run(launched(**variables)(shell_path(name)))["V"] == "plain"


def test_an_edit_during_a_capture_counts_but_a_logins_own_cache_does_not(run, launched, tmp_path):
    (tmp_path / "secrets").write_text("export V=old")
    (tmp_path / ".bashrc").write_text(
        ". ~/secrets; [ -e ~/runs ] || echo export V=new > ~/secrets\n"
        "echo : > ~/cache; . ~/cache; echo >> ~/runs"
    )
    login = launched()
    assert [run(login("/bin/bash"))["V"] for _ in range(4)] == ["old", "new", "new", "new"]
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_an_rc_file_that_never_ends_is_ended(run, launched, tmp_path, monkeypatch):
    (tmp_path / ".bashrc").write_text("sh -c 'echo $$ > ~/pid; exec sleep 999'")
    monkeypatch.setattr(capturing, "_GIVE_UP_SECONDS", 1.5)
    assert "PATH" in run(launched()("/bin/bash"))
    eventually(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_missing_shell_gives_the_inherited_environment(run, launched):
    assert run(launched(V="1")("/no/such/shell"))["V"] == "1"


@pytest.mark.parametrize("unusable", ["", "/no/such/shell", "/usr/sbin/nologin", "bash"])
def test_the_users_shell_is_one_that_runs(monkeypatch, unusable):
    monkeypatch.setenv("SHELL", "/bin/sh")
    assert user_shell() == "/bin/sh"
    monkeypatch.setenv("SHELL", unusable)
    assert user_shell() != unusable
    assert os.access(user_shell(), os.X_OK)
