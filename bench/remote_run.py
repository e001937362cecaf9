"""`sessions_run` on nodes through a relay, beside ssh with a ControlMaster."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from strixcore import Hub
from tests.support.fleet import Fleet
from tests.support.relay import Relay
from tests.support.sshd import Sshd

from .rows import Row, medians

NODES = 50


def run(nodes: int = NODES) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(Path(folder, "relay"), "--default-plan", "team") as relay,
        Fleet(Path(folder)) as fleet,
        Sshd(Path(folder, "sshd"), fleet.new_node("ssh-home").env) as sshd,
        fleet.hub.library() as hub,
    ):
        names: list[str] = []
        logins: list[list[str]] = []

        def on(count: int, times: int) -> list[float]:
            while len(names) < count:
                names.append(name := f"node{len(names)}")
                fleet.add_relayed_node(relay, name, email=relay.new_email())
                logins.append([*sshd.ssh, sshd.start_master(f"shared-{name}"), "true"])
            return medians(lambda: _ours(hub, names), lambda: _theirs(logins), times=times)

        one, one_by_ssh = on(1, times=40)
        tenth, _ = on(nodes // 10, times=8)
        every, every_by_ssh = on(nodes, times=3)
    return [
        Row(
            "`sessions_run` of `true` through a relay, beside `ssh` with ControlMaster",
            *(one, one_by_ssh, "ms", "1.5x faster", 1.5 * one <= one_by_ssh),
        ),
        Row(
            f"One command on {nodes} nodes, beside {nodes} parallel `ssh` with ControlMaster",
            *(every, every_by_ssh, "ms", "2x faster", 2 * every <= every_by_ssh),
        ),
        Row(
            f"The same for each node, beside our own time for each of {nodes // 10}",
            *(every / nodes, tenth / (nodes // 10), "ms", "within 1.5x", every <= 15 * tenth),
        ),
    ]


def _ours(hub: Hub, names: list[str]) -> None:
    results = hub.call("sessions_run", command="true", nodeIds=names)["results"]
    assert [result["exitCode"] for result in results] == [0] * len(names), results


def _theirs(logins: list[list[str]]) -> None:
    started = [subprocess.Popen(login, stdin=subprocess.DEVNULL) for login in logins]
    assert not any([process.wait() for process in started])  # noqa: C419 (reap them all)
