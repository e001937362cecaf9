"""What a command leaves behind lives on, and Ctrl-Z loses nothing."""

import os
import signal

import pytest

from tests.support.conditions import eventually, is_running, need
from tests.support.machine import Gate
from tests.support.shells import furnish, shell_path, spelled

LAUNCHES = [("sh job >/dev/null 2>&1 &\nexit 3", 3), ("env ./launch", 0)]
# It prints only after its command has ended, and not at once.
LATE = "sleep 0.1; tee log"


@pytest.fixture
def job(tmp_path):
    """A job that never gets as far as `nohup` in time, and a check that it lives all the same."""
    gate, pid = Gate(tmp_path), tmp_path / "pid"
    (tmp_path / "job").write_text(f"{gate.waits}; echo $$ >{pid}; exec nohup sleep 99")

    def lives():
        def release():
            try:
                os.close(os.open(tmp_path / "gate", os.O_WRONLY | os.O_NONBLOCK))
            except OSError:
                return False
            return True

        eventually(release, seconds=10)
        number = int(eventually(lambda: pid.exists() and pid.read_text()))
        assert is_running(number)
        os.kill(number, signal.SIGKILL)
        pid.unlink()

    (tmp_path / "launch").write_text("#!/bin/sh\nsh job >/dev/null 2>&1 &")
    (tmp_path / "launch").chmod(0o700)
    return lives


def test_a_job_outlives_the_run_that_started_it(machine, job):
    for command, status in LAUNCHES:
        assert machine.run(command)["exitCode"] == status
        job()


def test_a_job_outlives_the_shell_that_ran_one_command(spawn, job, name):
    for command, status in LAUNCHES:
        waited = spawn(name, command=command).wait()
        assert (waited.exit_code, waited.text) == (status, "")
        job()


def test_what_a_filter_prints_late_is_in_a_runs_text(local, spawn, tmp_path):
    command = f"exec > >({LATE}); echo one; exit 3"
    result = local.run(f"bash -c '{command}'")
    assert (result["exitCode"], result["text"]) == (3, "one\n")
    assert (tmp_path / "log").read_text() == "one\n"
    waited = spawn("bash", command=command).wait()
    assert (waited.exit_code, waited.text) == (3, "one\n")


def test_a_run_in_a_shell_waits_for_its_filters(ready, name):
    shell = ready(name)
    assert shell.run(f"bash -c 'exec > >({LATE}); echo one; exit 3'") == ("one\n", 3)
    if name in ("bash", "zsh"):
        shell.run("exec > >(exec perl -e '$| = 1; while (<>) { for (1..1e6) {} print }')")
        assert shell.run("echo two") == ("two\n", 0)


def test_a_command_that_makes_a_group_of_its_own_has_the_terminal(local):
    result = local.run("timeout 99 sh -c 'printf Sure?; head -n 1'")
    assert result["state"] == "needs_input"
    local.call("sessions_send_input", uuid=result["uuid"], keys=["ctrl-c"])
    waited = local.call("sessions_wait", uuid=result["uuid"], pattern="never")
    assert waited["exitCode"] == 128 + signal.SIGINT


@pytest.mark.parametrize("line", ["{}", "cd . && {}", "env A=1 {} && true", "{} | cat"])
@pytest.mark.parametrize("name", ["bash", "zsh", "dash"])
def test_timeout_in_a_shells_one_command_gets_keys(spawn, name, line):
    command = line.format("timeout 99 sh -c 'echo up; read x; echo got $x; read x'")
    shell = spawn(name, command=command)
    eventually(lambda: "up" in shell.session.text() and shell.session.view().state == "needs_input")
    shell.session.send("\x1aone\r")
    eventually(lambda: "got" in shell.session.text())
    shell.session.send(keys=["ctrl-c"])
    assert shell.wait("never").exit_code == 128 + signal.SIGINT


def test_beside_timeout_an_editor_goes_on_and_a_job_lives(spawn, tmp_path, name, job):
    shell = spawn(name, command=f"timeout 9 true; {need('vim')} -u NONE -N notes; exit 3")
    shell.wait("notes")
    shell.session.send("itext\x1b\x1a:wq\r")
    assert shell.wait("never").exit_code == 3
    assert (tmp_path / "notes").read_text() == "text\n"
    assert spawn(name, command=f"timeout 9 true; {LAUNCHES[0][0]}").wait().exit_code == 3
    job()


def test_a_signal_to_the_shells_pid_reaches_the_program_that_took_its_place(spawn):
    shell = spawn("bash", command="cat")
    assert shell.wait().reason == "needs_input"
    os.kill(shell.session.view().shell_pid, signal.SIGTERM)
    assert shell.wait("never").exit_code == 128 + signal.SIGTERM


def test_bash_keeps_its_traps_and_options_for_a_command(spawn):
    command = "kill -USR1 $$; shopt -p execfail; echo too far"
    waited = spawn("bash", "trap 'echo got' USR1; set -e", command).wait()
    assert (waited.exit_code, waited.text) == (1, "got\nshopt -u execfail\n")


def test_a_shell_that_runs_one_command_dies_of_term(spawn):
    assert spawn("bash", command="kill $$; sleep 99").wait().exit_code == 128 + signal.SIGTERM


def test_a_kill_ends_the_jobs_of_a_run_that_is_over(local):
    result = local.run("sleep 99 >/dev/null 2>&1 & echo $!")
    assert is_running(int(result["text"]))
    local.call("sessions_kill", uuid=result["uuid"])
    eventually(lambda: not is_running(int(result["text"])))


def test_the_users_exit_trap_still_runs(spawn):
    waited = spawn("bash", "trap 'echo bye $?' EXIT", "true; (exit 3)").wait()
    assert (waited.exit_code, waited.text) == (3, "bye 3\n")


def test_log_out_files_add_nothing_to_a_commands_output(spawn, tmp_path):
    for name, file in [("bash", ".bash_logout"), ("zsh", ".zlogout")]:
        (tmp_path / file).write_text("echo goodbye")
        assert spawn(name, command="echo one; echo two").wait().text == "one\ntwo\n"


def test_a_script_gets_its_signals_and_its_locale(local, tmp_path):
    (tmp_path / "serve.sh").write_text("trap 'echo tidy; exit 7' TERM; echo up$LC_CTYPE; read x")
    result = local.run("sh serve.sh", env={"LANG": "C"})
    assert (result["state"], result["text"]) == ("needs_input", "up\n")
    local.call("sessions_kill", uuid=result["uuid"], signal="TERM")
    waited = local.call("sessions_wait", uuid=result["uuid"], cursor=0, pattern="never")
    assert (waited["exitCode"], waited["text"]) == (7, "up\ntidy\n")
    killed = local.run("sh -c 'kill -USR1 $$'")
    assert local.call("sessions_get", uuid=killed["uuid"])["signal"] == "SIGUSR1"


@pytest.mark.parametrize("by_exec", [False, True])
def test_an_editor_goes_on_after_ctrl_z(spawn, tmp_path, name, by_exec):
    command = f"{need('vim')} -u NONE -N notes; echo {spelled(name, '$?', '$status')} >after"
    if by_exec:
        furnish(tmp_path, name)
        first = "zsh" if name == "bash" else "bash"
        shell = spawn(first, f"exec {shell_path(name)}", command)
    else:
        shell = spawn(name, command=command)
    shell.wait("notes")
    shell.session.send("itext\x1b\x1a:wq\r")
    eventually(lambda: shell.session.view().exited)
    assert (tmp_path / "notes").read_text() == "text\n"
    assert (tmp_path / "after").read_text() == "0\n"


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
def test_a_command_may_turn_job_control_on(spawn, shell):
    ended = spawn(shell, command="set -m; stty sane; sh -c 'exit 7'").wait()
    assert (ended.reason, ended.exit_code) == ("exited", 7)


def test_a_script_can_end_its_own_group(local, spawn, tmp_path):
    (tmp_path / "tidy").write_text(
        "#!/bin/bash\nsleep 99 & echo $!; trap '' TERM; trap 'kill -- -$$' EXIT"
    )
    (tmp_path / "tidy").chmod(0o700)
    for text in local.run("exec ./tidy")["text"], spawn("bash", command="./tidy").wait().text:
        eventually(lambda job=int(text): not is_running(job))


def test_an_editor_in_a_run_goes_on_after_ctrl_z(local, tmp_path):
    result = local.run(f"{need('vim')} -u NONE -N notes; echo $? >after")
    session = local.library.session(result["uuid"])
    session.send("itext\x1b\x1a:wq\r")
    eventually(lambda: session.view().exited)
    assert (tmp_path / "notes").read_text() + (tmp_path / "after").read_text() == "text\n0\n"


def test_a_program_that_stops_itself_late_goes_on_after_ctrl_z(local, tmp_path):
    # A handler might never run: the resume discards a SIGTSTP that is still pending.
    (tmp_path / "pager").write_text(
        '$SIG{TSTP} = "IGNORE"; $| = 1; print "More?"; <STDIN>;'
        'select undef, undef, undef, 0.1; kill "STOP", $$; exit 7'
    )
    session = local.library.session(local.run("perl pager; exit $?")["uuid"])
    session.send(keys=["ctrl-z", "enter"])
    assert session.wait("never").exit_code == 7
