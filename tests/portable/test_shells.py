"""The shells that a Mac comes with. Elsewhere /bin/bash is newer, so its pastes are turned off."""

import pytest

from tests.engine.shells.hub.conftest import Driven
from tests.support.conditions import eventually, need
from tests.support.shells import furnish

NO_PASTES = r"bind 'set enable-bracketed-paste off'; bind -u bracketed-paste-begin 2>/dev/null"
# As /etc/zprofile there: the system's folders go first.
PATH_HELPER = "path=(/usr/bin /bin ${path:#(/usr|)/bin})"
CARGO = "[[ :$PATH: == *:~/.cargo/bin:* ]] || PATH=$HOME/.cargo/bin:$PATH"


@pytest.fixture
def old_bash(local, tmp_path):
    def old_bash(rc="", command=None):
        env = furnish(tmp_path, "bash", f"{rc}\n{NO_PASTES}")
        return Driven(local, local.spawn(command, shell="/bin/bash", env=env))

    return old_bash


@pytest.mark.parametrize("rc", ["", "set -o vi"])
def test_a_prefill_of_several_lines_runs_none_until_enter(old_bash, tmp_path, rc):
    shell = old_bash(rc, "echo one >> ran\necho 'a\tb' >> ran ")
    eventually(lambda: shell.session.view().state == "prompt" and "b'" in shell.session.text())
    assert not (tmp_path / "ran").exists()
    assert shell.type("").reason == "prompt"
    eventually(lambda: (tmp_path / "ran").read_text() == "one\na\tb\n")


def test_a_shell_that_has_lost_our_hook_takes_runs(old_bash):
    shell = old_bash()
    assert shell.wait().reason == "prompt"
    assert shell.type("PROMPT_COMMAND=true").reason == "prompt"
    assert shell.run("echo hi; false") == ("hi\n", 1)
    assert shell.type("echo 'open").reason == "needs_input"


def test_zshs_login_files_run_once_so_path_keeps_its_order(ready, tmp_path):
    (tmp_path / ".zprofile").write_text(f"{PATH_HELPER}\n{CARGO}\necho login >>~/read")
    assert ready("zsh").run("echo $path[1]; cat ~/read") == (f"{tmp_path}/.cargo/bin\nlogin\n", 0)


def test_tcsh_gives_its_login_environment(sandbox):
    sandbox.env["SHELL"] = need("tcsh")
    (sandbox.home / ".login").write_text("setenv FROM_LOGIN yes\n")
    (sandbox.home / ".logout").write_text("touch ~/left\n")
    (ran,) = sandbox.call("sessions_run", command="printenv FROM_LOGIN")["results"]
    assert ran["text"] == "yes\n"
    assert not (sandbox.home / "left").exists()


def test_an_rc_file_that_reads_with_no_prompt_gets_its_answer(spawn):
    shell = spawn("bash", "read answer")
    assert shell.wait().reason == "needs_input"
    assert shell.type("yes").reason == "prompt"
    assert shell.run("echo $answer") == ("yes\n", 0)
