import pytest

from strixcore import BadRequest
from tests.support.conditions import eventually, is_running, need
from tests.support.shells import furnish


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text()))


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "dash"])
def test_a_kill_leaves_no_job(machine, shell):
    session = machine.shell(need(shell), env=furnish(machine.folder, shell))
    session.send("nohup sh -c 'echo $$ > back; exec sleep 300' &", submit=True)
    behind = pid_in(machine.folder / "back")
    session.send("sh -c 'echo $$ > front; exec sleep 301'", submit=True)
    pids = [behind, pid_in(machine.folder / "front"), session.view().shell_pid]
    assert machine.call("sessions_kill", uuid=session.uuid) == {"killed": True}
    assert not any(map(is_running, pids))
    assert session.view().exited
    assert "sleep 301" in session.text()


def test_a_program_that_ignores_signals_is_killed_too(local):
    session = local.spawn("trap '' HUP TERM; echo ready; while :; do sleep 1; done")
    session.wait("ready")
    session.kill()
    view = session.view()
    assert (view.exit_code, view.signal) == (137, "SIGKILL")


def test_a_job_that_outlived_its_shell_can_still_be_killed(machine):
    script = "trap '' HUP; sh -c 'echo $$ > job; exec sleep 300' >/dev/null 2>&1 &"
    uuid = machine.run(script)["uuid"]
    job = pid_in(machine.folder / "job")
    assert machine.call("sessions_kill", uuid=uuid) == {"killed": True}
    assert not is_running(job)


def test_a_signal_goes_to_the_program_in_front_alone(machine):
    shell = machine.shell()
    shell.send("sh -c 'echo $$ > front; exec sleep 300'", submit=True)
    pid_in(machine.folder / "front")
    shell.kill("TERM")
    waited = shell.wait()
    assert (waited.reason, waited.exit_code) == ("prompt", 143)
    with pytest.raises(BadRequest, match="unknown_signal"):
        shell.kill("NOPE")


def test_death_by_a_signal_is_128_and_its_number(machine):
    view = machine.library.session(machine.run("kill -SEGV $$")["uuid"]).view()
    assert (view.exit_code, view.signal, view.state) == (139, "SIGSEGV", "exited")
