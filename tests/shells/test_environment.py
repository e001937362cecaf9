"""The environment comes from the user's start-up files, and not from the daemon's launcher."""

import os
import pwd
from unittest import mock

import pytest

from strix_frontends.runtime.loop import Loop
from strixcore import tasks
from strixcore.shells import environment
from strixcore.shells.environment import LoginEnvironment, user_shell
from tests.support.conditions import eventually, is_running
from tests.support.shells import furnish, shell_path

PROFILES = {"bash": ".profile", "dash": ".profile", "zsh": ".zprofile"}


@pytest.fixture
def run():
    loop = Loop()
    yield loop.run
    loop.close()


@pytest.fixture
def launched(tmp_path):
    """A LoginEnvironment in a daemon that was started with just these variables."""

    def launched(**variables):
        with mock.patch.dict(os.environ, {"HOME": str(tmp_path), **variables}, clear=True):
            return LoginEnvironment()

    return launched


def test_it_has_what_the_profile_and_the_rc_file_export(run, launched, tmp_path, name):
    variables = furnish(tmp_path, name, "echo noise; export FROM_RC='a=b\nc'")
    profile = tmp_path / PROFILES.get(name, ".config/fish/conf.d/profile.fish")
    profile.parent.mkdir(exist_ok=True)
    profile.write_text('export PATH="$HOME/bin:$PATH"\n')
    env = run(launched(**variables).get(shell_path(name)))
    assert env["FROM_RC"] == "a=b\nc"
    assert env["PATH"].startswith(f"{tmp_path}/bin:")
    assert env["SHELL"] == shell_path(name)
    assert not {"SHLVL", "PWD", "_", "PS1", "STRIX_READING_ENVIRONMENT"} & set(env)


def test_a_shell_that_reads_its_rc_file_does_not_get_it_twice(run, launched, tmp_path):
    (tmp_path / ".profile").write_text("export FROM_PROFILE=1")
    (tmp_path / ".bashrc").write_text("export FROM_RC=1")
    env = run(launched().at_login("/bin/bash"))
    assert "FROM_PROFILE" in env
    assert "FROM_RC" not in env


def test_a_bare_environment_is_made_whole(run, launched):
    env = run(launched(LC_CTYPE="C.UTF-8", LANG="C").get("/bin/bash"))
    assert "/usr/bin" in env["PATH"].split(":")
    assert env["LANG"].endswith("UTF-8")
    assert env["TERM"] == "xterm-256color"
    assert env["USER"] == pwd.getpwuid(os.getuid()).pw_name


def test_the_launchers_own_variables_go_and_the_users_stay(run, launched):
    leftovers = {"CLAUDECODE": "1", "TMUX": "x", "VSCODE_PID": "1", "GIT_EDITOR": "true"}
    kept = {"SSH_AUTH_SOCK": "/s", "STRIX_HOME": "/h", "LANG": "de_DE.UTF-8", "PAGER": "most"}
    login = launched(TERM="dumb", PATH="/opt/tool/bin:/usr/bin:/bin", **leftovers, **kept)
    env = run(login.get("/bin/bash"))
    assert not set(leftovers) & set(env)
    assert kept.items() <= env.items()
    assert env["TERM"] == "xterm-256color"
    assert env["PATH"].split(":").index("/opt/tool/bin") < env["PATH"].split(":").index("/usr/bin")


def test_start_up_files_run_once_and_again_when_they_change(run, launched, tmp_path):
    rc, login = tmp_path / ".bashrc", launched()
    rc.write_text("echo >> ~/runs; export V=1")
    results = run(tasks.gather(login.get("/bin/bash") for _ in range(5)))
    results[0]["V"] = "a caller's own copy"
    assert run(login.get("/bin/bash"))["V"] == "1"
    assert (tmp_path / "runs").read_text() == "\n"
    rc.write_text("export V=22")
    assert run(login.get("/bin/bash"))["V"] == "22"
    (tmp_path / ".profile").write_text("export W=1")
    assert run(login.get("/bin/bash"))["W"] == "1"
    rc.unlink()
    assert "V" not in run(login.get("/bin/bash"))


def test_a_change_is_seen_in_a_zdotdir_that_zshenv_chose(run, launched, tmp_path):
    (tmp_path / "z").mkdir()
    (tmp_path / ".zshenv").write_text("export ZDOTDIR=~/z")
    login, zsh = launched(), shell_path("zsh")
    for value in ("1", "22"):
        (tmp_path / "z/.zshrc").write_text(f"export V={value}")
        assert run(login.get(zsh))["V"] == value


@pytest.mark.parametrize("rc", ["read x", "read x </dev/tty", "exit 1", "exec sh", "set -C"])
def test_an_rc_file_that_asks_or_leaves_costs_only_its_own_exports(run, launched, tmp_path, rc):
    (tmp_path / ".profile").write_text("export FROM_PROFILE=1")
    (tmp_path / ".bashrc").write_text(rc)
    assert run(launched().get("/bin/bash"))["FROM_PROFILE"] == "1"


def test_a_slow_rc_file_holds_no_call_up_and_counts_once_done(run, launched, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "gate")
    (tmp_path / ".bashrc").write_text("read x < ~/gate; export V=1")
    monkeypatch.setattr(environment, "PATIENCE_S", 0.1)
    login = launched()
    assert "V" not in run(login.get("/bin/bash"))

    async def read_later():
        opening = tasks.Task(tasks.offload(lambda: (tmp_path / "gate").write_text("\n")))
        while "V" not in await login.get("/bin/bash"):
            await tasks.sleep(0.01)
        await opening

    run(read_later())


def test_an_rc_file_that_never_ends_is_ended(run, launched, tmp_path, monkeypatch):
    (tmp_path / ".bashrc").write_text("sh -c 'echo $$ > ~/pid; exec sleep 999'")
    monkeypatch.setattr(environment, "_GIVE_UP_S", 1.5)
    assert "PATH" in run(launched().get("/bin/bash"))
    eventually(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_missing_shell_gives_the_inherited_environment(run, launched):
    assert run(launched(V="1").get("/no/such/shell"))["V"] == "1"


@pytest.mark.parametrize("unusable", ["", "/no/such/shell", "/usr/sbin/nologin", "bash"])
def test_the_users_shell_is_one_that_runs(monkeypatch, unusable):
    monkeypatch.setenv("SHELL", "/bin/sh")
    assert user_shell() == "/bin/sh"
    monkeypatch.setenv("SHELL", unusable)
    assert user_shell() != unusable
    assert os.access(user_shell(), os.X_OK)
