"""Sessions outlive their hub, and a hub outlives its keeper."""

import contextlib
import os
import random
import signal
import sys
from pathlib import Path

from tests.support.conditions import eventually, is_running
from tests.support.machine import Gate, raw_output

# Numbered lines, without a break until the file `stop` appears.
FLOOD = """
import os, sys, time
n = 0
while not os.path.exists("stop"):
    print("\\n".join(str(each) for each in range(n, n + 100)), flush=True)
    n += 100
    time.sleep(0.005)
sys.exit(9)
"""


def test_thirty_kills_of_the_hub_lose_no_byte_and_no_exit_code(sandbox):
    (sandbox.home / "flood.py").write_text(FLOOD)
    chance, output, quick = random.Random(1), b"", {}
    with sandbox.library() as hub:
        asked = {"command": f"exec {sys.executable} flood.py", "timeoutMs": 0}
        flood = hub.session(hub.call("sessions_run", asked)["results"][0]["uuid"])
        for code in range(30):
            page = flood.read(len(output), max_bytes=1 << 22, wait=60)
            assert [frame.dropped_before for frame in page.frames] == [0]
            output += page.data
            # It ends before the kill, or while no hub is up, or after the next has started.
            asked = {"command": f"sleep {chance.random() / 5:.3f}; exit {code}", "timeoutMs": 0}
            quick[hub.call("sessions_run", asked)["results"][0]["uuid"]] = code
            sandbox.kill()
        (sandbox.home / "stop").touch()
        output += b"".join(chunk.data for chunk in flood.follow(len(output)))
        lines = output.split(b"\r\n")
        assert lines == [*(b"%d" % n for n in range(len(lines) - 1)), b""]
        assert flood.view().exit_code == 9
        assert {uuid: hub.session(uuid).wait().exit_code for uuid in quick} == quick


def test_a_job_runs_to_its_end_while_no_hub_is_up(sandbox):
    gate = Gate(sandbox.home)
    with sandbox.library() as hub:
        job = hub.spawn(f"{gate.waits}; seq 300000; exit 5", cwd="/", name="job")
        keeper = sandbox.pid("hub/keeper.lock")
        sandbox.strix("hub", "stop")
        gate.open()
        eventually(lambda: not is_running(keeper))
        assert not (sandbox.strix_home / "hub.sock").exists()
        assert raw_output(job).count(b"\n") == 300000
        assert hub.session("job").view().exit_code == 5


def test_a_hub_that_stops_does_not_take_its_sessions_for_lost(sandbox):
    with sandbox.library() as hub:
        sent = hub.spawn(cwd=sandbox.home, name="work").send_script("echo kept", submit=False)
        pid = sandbox.pid("hub.lock")
        hub.stop()
        eventually(lambda: not is_running(pid))
        assert "keeper has gone" not in (sandbox.strix_home / "hub.log").read_text()
        assert Path(sent.path).read_text() == "echo kept"


def test_a_session_that_is_starting_as_the_hub_stops_keeps_its_output(sandbox):
    with sandbox.library() as hub, contextlib.closing(sandbox.connect()) as starting:
        hub.spawn(cwd="/")
        pid, keeper = sandbox.pid("hub.lock"), sandbox.pid("hub/keeper.lock")
        os.kill(keeper, signal.SIGSTOP)
        starting.request("sessions_spawn", {"cwd": "/", "execCmd": "echo kept", "name": "late"})
        eventually(lambda: len(list(sandbox.strix_home.glob("hub/sessions/*/session.json"))) == 2)
        hub.stop()
        eventually(lambda: not is_running(pid))
        os.kill(keeper, signal.SIGCONT)
        assert hub.session("late").wait("kept", cursor=0).reason == "matched"


def test_a_shell_goes_on_under_the_next_hub(sandbox):
    with sandbox.library() as hub:
        shell = hub.spawn(cwd="/", name="work")
        shell.run("x=kept")
        shell.resize(99, 33)
        sandbox.kill()
        view = hub.session("work").view()
        assert (view.state, view.cols, view.rows, view.cwd) == ("prompt", 99, 33, "/")
        assert shell.run("echo $x").text == "kept\n"


def test_input_that_is_held_for_a_slow_shell_survives_the_hub(sandbox):
    gate = Gate(sandbox.home)
    with sandbox.library() as hub:
        hub.run("true")
        (sandbox.home / ".bashrc").write_text(f'[ -n "$SLOW" ] && {gate.waits}\n')
        shell = hub.spawn(cwd=sandbox.home, env={"SLOW": "1"})
        shell.send("echo x >> count", submit=True)
        sandbox.kill()
        gate.open()
        assert shell.wait(timeout=60).reason == "prompt"
        assert (sandbox.home / "count").read_text() == "x\n"


def test_after_the_keeper_is_killed_sessions_are_lost_but_readable(sandbox):
    with sandbox.library() as hub:
        session = hub.spawn("echo before; sleep 300", cwd="/", name="job")
        session.wait("before")
        sandbox.kill("hub/keeper.lock")
        assert session.wait().reason == "lost"
        assert hub.run("echo new", name="job").text == "new\n"
        sandbox.kill()
        view = session.view()
        assert (view.liveness, view.exit_code, view.process_alive) == ("lost", None, False)
        assert session.text() == "before\n"
        assert session.read().exited


def test_an_ended_sessions_record_is_whole_for_the_next_hub(sandbox):
    (ran,) = sandbox.call("sessions_run", command="echo $$", name='a "name" 界')["results"]
    sandbox.kill()
    view = sandbox.call("sessions_get", uuid='a "name" 界')
    assert (view["shellPid"], view["execCmd"]) == (int(ran["text"]), "echo $$")
    record = sandbox.strix_home / "hub/sessions" / ran["uuid"] / "session.json"
    assert record.stat().st_mode & 0o777 == 0o600
