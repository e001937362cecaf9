import json
import random
import signal
import subprocess

import pytest

from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import Fleet
from tests.support.machine import Gate
from tests.support.shells import furnish
from tests.support.window import Window

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def run(machine, *arguments, **options):
    return machine.hub.strix("run", *machine.flags, *arguments, **options)


def start(machine, *arguments):
    return machine.hub.popen("strix", "run", *machine.flags, *arguments, **PIPES)


def test_a_pipeline_is_byte_exact_with_its_own_stderr_and_status(machine):
    data = random.Random(1).randbytes(20_000_000)
    done = run(machine, "--", "cat; echo oops >&2; exit 3", input=data, text=False, status=3)
    assert (done.stdout == data, done.stderr) == (True, b"oops\n")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "dash"])
def test_several_words_are_an_argv(sandbox, shell):
    sandbox.env.update(furnish(sandbox.home, shell), SHELL=need(shell))
    words = ["a b", "", "$HOME", "it's", "\\'", "*", "--", "--json", "=ls", "%1", "é\n!", "~", "#"]
    done = sandbox.strix("run", "--", "printf", "[%s]", *words)
    assert done.stdout == "".join(f"[{word}]" for word in words)


def test_it_runs_in_the_callers_folder_or_a_nodes_home(machine):
    folder = machine.box.home if machine.node else machine.folder
    assert run(machine, "--", "pwd", cwd=machine.folder).stdout == f"{folder}\n"
    assert "cwd is required" in run(machine, "--cwd", "/no/such", "--", "pwd", status=1).stderr


def test_a_command_that_ignores_its_input_does_not_wait_for_it(machine):
    with start(machine, "--", "echo done") as client:
        assert (client.stdout.read(), client.wait()) == (b"done\n", 0)


@pytest.mark.parametrize("mode", [[], ["--tty"], ["--json"]], ids=str)
def test_ctrl_c_reaches_the_command(machine, mode):
    mark = machine.folder / "ready"
    command = f"trap 'exit 42' INT; sleep 0.5; touch {mark}; while :; do sleep 0.05; done"
    with start(machine, *mode, "--", command) as client:
        eventually(mark.exists)
        client.send_signal(signal.SIGINT)
        assert client.wait() == 42


def test_a_closed_pipe_ends_it_quietly_and_the_command_with_it(machine):
    with start(machine, "--", "echo $$; exec yes") as client:
        pid = int(client.stdout.readline())
        client.stdout.close()
        assert (client.wait(), client.stderr.read()) == (141, b"")
    eventually(lambda: not is_running(pid))


def test_with_tty_it_is_a_session_that_outlives_its_client(machine):
    gate, name = Gate(machine.folder), machine.folder.name
    command = f"tty; {gate.waits}; echo late; exit 6"
    with start(machine, "--tty", "--name", name, "--", command) as client:
        assert client.stdout.readline().startswith(b"/dev/pts/")
        client.kill()
    gate.open()
    assert machine.hub.strix("sessions", "wait", name, status=6).stdout.endswith("late\n")


def test_with_tty_piped_input_is_typed_and_ended(machine):
    assert run(machine, "--tty", "--", "wc -c", input="abc").stdout.split() == ["abc3"]


def test_json_is_the_tools_result(machine):
    [result] = json.loads(run(machine, "--json", "--", "echo a; exit 2", status=2).stdout)[
        "results"
    ]
    assert (result["text"], result["exitCode"], result["nodeId"]) == ("a\n", 2, machine.node)


def test_at_a_terminal_it_asks_and_is_answered_there(machine):
    command = 'stty size; read -r -p "Name? " n; echo "hi $n"; exit 4'
    with Window(
        machine.hub, "strix", "run", *machine.flags, "--", command, size=(70, 20)
    ) as window:
        window.shows("Name?")
        window.type("Ann\r")
        assert window.status() == 4
        assert window.lines[:4] == ["20 70", "Name? Ann", "hi Ann", ""]
        assert window.modes == window.modes_before


def test_leaving_a_run_is_not_success(local):
    with Window(local.hub, "strix", "run", "--", "echo begun; sleep 99") as window:
        window.shows("begun")
        window.type("\x1d")
        assert window.status() == 148
        window.shows("strix sessions attach")


def test_a_run_on_pipes_is_hung_up_on_when_the_hub_stops(sandbox):
    with sandbox.popen("strix", "run", "--", "echo $$; exec sleep 99", **PIPES) as client:
        pid = int(client.stdout.readline())
        sandbox.strix("hub", "stop")
        assert client.wait()
        eventually(lambda: not is_running(pid))


def test_a_run_in_a_session_rides_out_a_hub_restart(sandbox):
    gate = Gate(sandbox.home)
    command = ("strix", "run", "--tty", "--", f"echo one; {gate.waits}; echo two; exit 3")
    with sandbox.popen(*command, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"one\r\n"
        sandbox.kill()
        gate.open()
        assert (client.stdout.read(), client.wait()) == (b"two\r\n", 3)


def test_a_run_on_pipes_says_that_a_hub_restart_cut_it(sandbox):
    with sandbox.popen("strix", "run", "--", "echo one; sleep 99", **PIPES) as client:
        assert client.stdout.readline() == b"one\n"
        sandbox.kill()
        assert client.wait() == 1
        assert b"output is incomplete" in client.stderr.read()


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("two")) as fleet:
        for name, status in (("web", "0"), ("store", "7")):
            (fleet.add_node(name).home / "status").write_text(status)
        yield fleet.hub


@pytest.mark.parametrize("mode", [[], ["--tty"]], ids=str)
def test_on_several_nodes_each_line_is_marked_and_any_failure_counts(two_nodes, mode):
    command = "printf 'a\\nb'; exit $(cat status)"
    done = two_nodes.strix("run", "--all-nodes", *mode, "--", command, status=7)
    assert sorted(done.stdout.splitlines()) == ["store | a", "store | b", "web   | a", "web   | b"]
    assert done.stderr == "store | strix: exit 7\n"


@pytest.mark.parametrize("order", [[], ["--serial"]], ids=str)
def test_every_node_gets_all_of_stdin(two_nodes, order):
    nodes = ["--node", "web", "--node", "store", "--node", "local", "--node", "web"]
    done = two_nodes.strix("run", *nodes, *order, "--", "wc -c", input="x" * 9_000_000)
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["9000000"] * 3


def test_serial_stops_at_the_first_failure(two_nodes):
    nodes = ["--node", "store", "--node", "web", "--serial"]
    done = two_nodes.strix("run", *nodes, "--", "echo x; exit $(cat status)", status=7)
    assert done.stdout == "store | x\n"
    assert "web   | strix: skipped" in done.stderr


def test_an_unknown_node_fails_alone(two_nodes):
    done = two_nodes.strix("run", "--node", "web", "--node", "nope", "--", "echo x", status=1)
    assert done.stdout == "web  | x\n"
    assert done.stderr.startswith("nope | strix: ")


def test_a_node_that_is_named_twice_runs_the_command_once(shared_fleet):
    prefix = shared_fleet.nodes["web"].node_id[:6]
    ran = shared_fleet.hub.strix("run", "--node", "web", "--node", prefix, "--", "echo once")
    assert ran.stdout == "once\n"
