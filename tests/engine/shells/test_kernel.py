"""Looking at real terminals, and judging where the kernel says less."""

import json
import os
import time

import pytest

from strix_frontends.keeper.killing import session_processes
from strix_frontends.keeper.probe import probe
from strix_frontends.keeper.system import procfs
from strixcore.formats.keeper_protocol import Probe
from tests.support.conditions import eventually, need


def names(pids):
    return sorted(each.name for each in procfs.processes(pids))


def test_a_probe_survives_json(start):
    shell = start("bash")
    shell.settle()
    assert Probe(*json.loads(json.dumps(shell.probe))) == shell.probe


def test_a_probe_of_nothing_raises_nothing():
    assert probe(-1, 2**30) == Probe()
    assert session_processes(2**30) == []


def test_input_that_nobody_reads_is_seen(start):
    shell = start("bash", command="sleep 99")
    shell.until(lambda: shell.verdict() and shell.probe.foreground == "sleep")
    assert not shell.probe.unread_input
    shell.send("typed ahead\r")
    assert probe(shell.process.fd, shell.process.pid).unread_input


def test_a_session_has_its_jobs_its_orphans_and_their_children(start):
    shell = start("bash")
    shell.type("nohup sleep 300 & (tail -f /dev/null &); setsid -w sleep 301 &")
    expected = ["bash", "setsid", "sleep", "sleep", "tail"]
    eventually(lambda: names(session_processes(shell.process.pid)) == expected)


def test_an_ended_shells_number_is_not_trusted_without_a_survivor_from_then(start):
    before = time.time() - 1
    shell = start("bash", command="(trap '' HUP; sleep 300 <&- >&- 2>&- &); true")
    shell.finish()
    pid = shell.process.pid
    eventually(lambda: names(session_processes(pid, started_before=time.time())) == ["sleep"])
    assert session_processes(pid, started_before=before) == []


@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("sleep 99", "running"),
        ("stty -echo; head -n 1", "needs_input"),
        ("stty raw; head -c 1", "needs_input"),
    ],
)
def test_where_system_calls_are_hidden_the_modes_decide(start, monkeypatch, command, state):
    def refuse(pid, thread):
        raise PermissionError(pid)

    monkeypatch.setattr(procfs, "current_call", refuse)
    shell = start("bash", command=command, keep_open=True)
    shell.until(lambda: shell.verdict() == (state, True) and shell.probe.foreground != "bash")
    assert shell.probe.waiting == "unknown"


def test_behind_sudo_a_hidden_shell_that_sleeps_alone_is_taken_to_prompt(start, monkeypatch):
    def refuse(pid, thread):
        raise PermissionError(pid)

    monkeypatch.setattr(procfs, "current_call", refuse)
    monkeypatch.setattr(procfs, "open_terminal", lambda process: None)
    shell = start("bash", command=f"{need('script')} -qc 'bash --norc' /dev/null", keep_open=True)
    shell.until(lambda: shell.verdict() == ("prompt", True) and shell.probe.waiting == "hidden")
    shell.send("echo $(sleep 99)\r")
    shell.until(lambda: "sleep" in names(session_processes(shell.process.pid)))
    assert shell.verdict().state == "running"
    assert shell.probe.shell is None


def test_a_probe_leaves_no_descriptor_open(start):
    shell = start("bash")
    shell.settle()
    before = os.listdir("/proc/self/fd")
    probe(shell.process.fd, shell.process.pid)
    assert os.listdir("/proc/self/fd") == before


def test_a_shell_that_execs_itself_is_no_longer_taken_for_ours(start):
    shell = start("bash")
    shell.settle()
    assert shell.probe.shell == "own"
    shell.send("exec bash --norc\r")
    shell.until(lambda: shell.verdict() and shell.probe.shell == "other")
