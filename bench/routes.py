"""Two ways to one machine, each with a hop between: a relay, and OpenSSH with ProxyJump."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path

from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.relay import Relay
from tests.support.sshd import Sshd, free_port

from .rows import kilobytes


class Routes(contextlib.ExitStack):
    def __enter__(self) -> Routes:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            self._start_strix()
            self._start_ssh()
            on_failure.pop_all()
        return self

    def ssh_forward(self, remote_port: int) -> tuple[str, int]:
        """Where `ssh -L` listens."""
        local = free_port()
        forward = ["-O", "forward", "-L", f"127.0.0.1:{local}:127.0.0.1:{remote_port}"]
        subprocess.run([need("ssh"), *self._shared, *forward, "jumped"], check=True)
        return "127.0.0.1", local

    def ssh_reverse(self, local_port: int) -> tuple[str, int]:
        """Where `ssh -R` listens."""
        remote = free_port()
        forward = ["-O", "forward", "-R", f"127.0.0.1:{remote}:127.0.0.1:{local_port}"]
        subprocess.run([need("ssh"), *self._shared, *forward, "jumped"], check=True)
        return "127.0.0.1", remote

    def scp(self, source: Path, target: Path) -> None:
        subprocess.run([need("scp"), *self._config, "-qr", source, f"jumped:{target}"], check=True)

    def peak_megabytes(self) -> float:
        """The most memory that the hub, the relay or the node has held so far."""
        return max(kilobytes([pid], "VmHWM") for pid in self._pids) / 1000

    def _start_strix(self) -> None:
        relay = self.enter_context(Relay(self.folder / "relay"))
        fleet = self.enter_context(Fleet(self.folder))
        node = fleet.add_relayed_node(relay, "web")
        self.box = fleet.hub
        self.hub = self.enter_context(self.box.library())
        self._pids = [self.box.pid("hub.lock"), relay.process.pid, node.pid("daemon.lock")]

    def _start_ssh(self) -> None:
        sshd = self.enter_context(Sshd(self.folder / "ssh", {"HOME": str(self.folder / "ssh")}))
        control = self.folder / "control"
        self._config = ["-F", str(sshd.config)]
        self._shared = [*self._config, "-o", f"ControlPath={control}"]
        command = [need("ssh"), *self._shared, "-M", "-N", "jumped"]
        master = self.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        self.callback(master.terminate)
        eventually(control.exists)
