"""`sessions_run` on nodes through a relay, beside ssh with a ControlMaster."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.relay import Relay
from tests.support.sshd import Sshd

from .rows import TENFOLD, Row, benchmark, faster, kilobytes, medians, within


class _Machines:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._relay = stack.enter_context(Relay(folder / "relay", "--default-plan", "team"))
        self._fleet = stack.enter_context(Fleet(folder))
        self._sshd = stack.enter_context(Sshd(folder / "sshd", self._fleet.new_node("home").env))
        self._hub = stack.enter_context(self._fleet.hub.library())
        self._names: list[str] = []
        self._logins: list[list[str]] = []

    def grow_to(self, count: int) -> None:
        while len(self._names) < count:
            self._names.append(name := f"node{len(self._names)}")
            self._fleet.add_relayed_node(self._relay, name, email=self._relay.new_email())
            host = self._sshd.start_master(f"shared-{name}")
            self._logins.append([*self._sshd.ssh, host, "true"])

    def by_strix(self) -> None:
        results = self._hub.call("sessions_run", command="true", nodeIds=self._names)["results"]
        assert [result["exitCode"] for result in results] == [0] * len(self._names), results

    def by_ssh(self) -> None:
        started = [subprocess.Popen(login, stdin=subprocess.DEVNULL) for login in self._logins]
        assert not any([process.wait() for process in started])  # noqa: C419 (reap them all)

    def hub_megabytes(self) -> float:
        return kilobytes([self._hub.status().pid], "VmHWM") / 1000


@benchmark
def run_by_relay(short: bool) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        (machines := _Machines(stack)).grow_to(1)
        ours, peer = medians(machines.by_strix, machines.by_ssh, times=2 if short else 40)
    work = "`sessions_run` of `true` through a relay, beside `ssh` with a ControlMaster"
    yield faster(work, ours, peer, "ms", 1.5)


@benchmark
def more_nodes(short: bool) -> Iterator[Row]:
    few, many = (1, 3) if short else (5, 50)
    with contextlib.ExitStack() as stack:
        (machines := _Machines(stack)).grow_to(few)
        (on_few,), before = medians(machines.by_strix, times=8), machines.hub_megabytes()
        machines.grow_to(many)
        ours, peer = medians(machines.by_strix, machines.by_ssh, times=3)
        after = machines.hub_megabytes()
    work = f"`sessions_run` of `true` on {many} nodes, beside as many `ssh` at once"
    yield faster(work, ours, peer, "ms", 1.5)
    yield within(f"The same, beside our own on {few}", ours, on_few, "ms", TENFOLD)
    yield within("The hub's peak memory", after, before, "MB", 10)
