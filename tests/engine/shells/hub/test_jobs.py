"""What a command leaves behind lives on, and Ctrl-Z loses nothing."""

import contextlib
import os
import signal

import pytest
from ptyprocess import PtyProcess

from strixcore.engine.shells.launch import prepare_command
from tests.support.conditions import eventually, is_running, need
from tests.support.machine import Gate
from tests.support.shells import furnish, shell_path, spelled

LAUNCHES = [("sh job >/dev/null 2>&1 &\nexit 3", 3), ("./launch", 0)]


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


def test_a_job_outlives_a_run_in_any_shell(job, tmp_path, name):
    env = {"PATH": os.environ["PATH"], **furnish(tmp_path, name)}
    for command, status in LAUNCHES:
        plan = prepare_command(tmp_path, shell_path(name), env, command)
        with contextlib.closing(PtyProcess.spawn(plan.argv, cwd=tmp_path, env=plan.env)) as shell:
            assert shell.wait() == status
        job()


def test_a_job_outlives_the_shell_that_ran_one_command(spawn, job, name):
    for command, status in LAUNCHES:
        waited = spawn(name, command=command).wait()
        assert (waited.exit_code, waited.text) == (status, "")
        job()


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


@pytest.mark.parametrize("before", ["cd .", "sh -c :"])
def test_an_editor_goes_on_after_ctrl_z(spawn, tmp_path, name, before):
    status = spelled(name, "$?", "$status")
    shell = spawn(name, command=f"{before} && {need('vim')} -u NONE -N notes; echo {status} >after")
    shell.wait("notes")
    shell.session.send("itext\x1b\x1a:wq\r")
    eventually(lambda: shell.session.view().exited)
    assert (tmp_path / "notes").read_text() == "text\n"
    assert (tmp_path / "after").read_text() == "0\n"
